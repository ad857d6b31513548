"""How the picture has moved since the last frame, and where that can be trusted."""

from typing import NamedTuple

import cv2
import numpy as np

from popout.data.images import resize, resize_nearest

SIDE = 112  # motion is found on a square of this size
_COLOUR_CHANGE, _NEARNESS_CHANGE = 25.0, 0.12  # left after warping; at these, trust is 1 / e
_CUT_LIKENESS = 0.6  # correlation with the warped frame before, below which a scene is new
_CUT_CHANGE = 8.0  # grey levels; a flat, dark picture has no correlation, but is no cut
_SURE_CUT_CHANGE = 50.0
_PLACES = np.dstack(np.meshgrid(np.arange(SIDE), np.arange(SIDE))).astype(np.float32)


class Motion(NamedTuple):
    """`sources` [SIDE, SIDE, 2] say where each cell was, and `trust` is in 0..1."""

    sources: np.ndarray
    trust: np.ndarray

    def carry(self, values: np.ndarray, blend: bool = True) -> np.ndarray:
        """The last frame's map [SIDE, SIDE], moved to where things are now."""
        kind = cv2.INTER_LINEAR if blend else cv2.INTER_NEAREST
        return cv2.remap(values, self.sources, None, kind, borderMode=cv2.BORDER_REPLICATE)


class MotionFinder:
    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(0)
        self._last: tuple[np.ndarray, np.ndarray | None] | None = None

    def __call__(self, rgb: np.ndarray, nearness: np.ndarray | None) -> Motion | None:
        """From the last frame to this one. None at the first frame, and after a cut."""
        square = SIDE, SIDE
        small = resize(cv2.resize(rgb, (2 * SIDE,) * 2, interpolation=cv2.INTER_LINEAR), square)
        nearness = None if nearness is None else resize_nearest(nearness, square)
        last, self._last = self._last, (small, nearness)
        if last is None:
            return None
        flow = self._flow.calc(_grey(small), _grey(last[0]), None)  # type: ignore[call-overload]
        motion = Motion(_PLACES + flow, np.ones(square, np.float32))
        expected = motion.carry(last[0])
        red, green, blue = cv2.split(cv2.absdiff(small, expected))
        change = cv2.blur(cv2.max(cv2.max(red, green), blue).astype(np.float32), (3, 3))
        likeness = cv2.matchTemplate(_grey(small), _grey(expected), cv2.TM_CCOEFF_NORMED).item()
        is_unlike = likeness < _CUT_LIKENESS and change.mean() > _CUT_CHANGE
        if is_unlike or change.mean() > _SURE_CUT_CHANGE:
            return None
        doubt = (change / _COLOUR_CHANGE) ** 2
        if nearness is not None and last[1] is not None:  # in the dark, only depth shows motion
            jump = np.nan_to_num(nearness - motion.carry(last[1], blend=False))
            doubt += (jump / _NEARNESS_CHANGE) ** 2
        return motion._replace(trust=np.exp(-doubt))


def _grey(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
