"""Frames of one sequence, each seen in the light of those before it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from popout.data.depth import Depth
from popout.data.images import resize, size_of
from popout.data.scene import Scene
from popout.prediction.motion import SIDE, Motion, MotionFinder
from popout.prediction.result import Prediction
from popout.prediction.tracking import Tracker

# From a photo, its nearness and a seed to logits [S, S].
Network = Callable[[np.ndarray, np.ndarray | None, int], np.ndarray]

_SEED = 0  # the same noise for every frame
_SUREST = 5.0  # a logit; no frame's word counts for more
# The past's share where it saw more object than this frame does, without and with depth to confirm
# that the thing is still there; and where it saw less.
_MEMORY, _MEMORY_WITH_DEPTH, _MEMORY_OF_ABSENCE = 0.7, 0.92, 0.92
_SHARPNESS = 1.3  # so that capped logits still reach 0 and 255
_RANGE_MEMORY = 0.9


class Stream:
    """Call it with each scene in turn. It holds one frame's worth of memory."""

    def __init__(self, network: Network) -> None:
        self._network, self._tracker = network, Tracker()
        self.restart()

    def restart(self) -> None:
        """Forgets the past, as at a cut. Ids are not used again."""
        self._find_motion, self._size = MotionFinder(), (0, 0)
        self._evidence = np.zeros((SIDE, SIDE), np.float32)
        self._range: np.ndarray | None = None

    def __call__(self, scene: Scene) -> Prediction:
        if scene.size != self._size:
            self.restart()
            self._size = scene.size
        nearness = self._nearness(scene.depth)
        motion = self._find_motion(scene.rgb, nearness)
        if motion is None:
            self._range = None
            nearness = self._nearness(scene.depth)
        memory = _MEMORY if nearness is None else _MEMORY_WITH_DEPTH
        logits = self._with_the_past(self._network(scene.rgb, nearness, _SEED), motion, memory)
        found = Prediction.from_logits(logits, scene)
        return replace(found, known=self._tracker(found.objects, scene.size, motion))

    def _nearness(self, depth: Depth | None) -> np.ndarray | None:
        """On a range that follows the scene's slowly, so that a passing hand rescales nothing."""
        if depth is None:
            return None
        own = np.array(depth.inverse_range())
        past = own if self._range is None else self._range
        self._range = own + _RANGE_MEMORY * (past - own)
        return depth.nearness(tuple(self._range))

    def _with_the_past(
        self, logits: np.ndarray, motion: Motion | None, memory: float
    ) -> np.ndarray:
        """The past shifts the logits on a coarse grid, so edges stay this frame's own."""
        capped = logits.clip(-_SUREST, _SUREST)
        own = resize(capped, (SIDE, SIDE))
        if motion is None:
            self._evidence = own
            return logits
        surprise = motion.carry(self._evidence) - own
        shift = surprise * motion.trust * np.where(surprise > 0, memory, _MEMORY_OF_ABSENCE)
        self._evidence = (own + shift).astype(np.float32)
        return _SHARPNESS * (capped + resize(shift.astype(np.float32), size_of(logits)))
