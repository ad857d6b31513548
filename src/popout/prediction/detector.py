"""Photo in, saliency out."""

import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from popout.data.depth import DepthOptions, Intrinsics, Near, settled
from popout.data.images import ImageLike
from popout.data.scene import Scene, read_scene
from popout.models.inputs import input_planes
from popout.models.sampling import MOST_STEPS, sample
from popout.prediction.choice import Choice, Pick
from popout.prediction.loading import load_backend
from popout.prediction.result import Prediction
from popout.prediction.stream import Stream
from popout.runtime.cache import digest, seed_from
from popout.runtime.errors import PopoutError, SetupError

if TYPE_CHECKING:
    from popout.models.base import SaliencyModel


class Detector:
    """Finds the main object in photos. Make one once, and call it many times.

    Args:
        model: None or "shipped" for the model that comes with popout, or an `.onnx` file from
            `export`. With the train extra, also a run folder, a hub name or a PyTorch model.
        steps: overrides a diffusion model's number of sampling steps.
        device: "cpu", "cuda" or "cuda:1". By default a GPU, if the model's runtime has one.
    """

    def __init__(
        self,
        model: "str | Path | SaliencyModel | None" = None,
        *,
        steps: int | None = None,
        device: str | None = None,
    ) -> None:
        if steps is not None and not (type(steps) is int and 1 <= steps <= MOST_STEPS):
            raise PopoutError(f"--steps must be a whole number from 1 to {MOST_STEPS}, not {steps}")
        self.backend = load_backend(model, device)
        own_steps = self.backend.interface.steps
        self._steps = (steps or own_steps) if own_steps else 1
        self._running = threading.Lock()

    @classmethod
    def from_pretrained(
        cls, model: str | Path | None = None, *, steps: int | None = None, device: str | None = None
    ) -> "Detector":
        """The same as `Detector(model)`."""
        return cls(model, steps=steps, device=device)

    def __call__(
        self,
        rgb: ImageLike,
        depth: ImageLike | None = None,
        *,
        pick: Pick = "all",
        max_distance: float | None = None,
        min_height: float | None = None,
        depth_near: Near | None = None,
        depth_scale: float | None = None,
        intrinsics: Intrinsics | None = None,
    ) -> Prediction:
        """Finds the object in one photo. The same pixels give the same result.

        Args:
            rgb: a path, a file's bytes, a PIL image, or an array [H, W, 3] in RGB order, in
                0..255 or 0..1.
            depth: likewise, [h, w] with the photo's aspect ratio: metres as floats, millimetres
                as integers, or a relative map. 0 and NaN are holes.
            pick: keeps "all" objects, the "nearest" or the "largest". The map follows.
            max_distance: drops objects farther from the camera, in metres.
            min_height: drops objects that stand less proud of their table or wall, in metres.
            depth_near: "bright" or "dark", for a relative map. By default it is decided.
            depth_scale: metres per unit of `depth`.
            intrinsics: fx, fy, cx, cy in the photo's pixels.

        Example:
            >>> Detector()("photo.jpg", "depth.png").cutout.save("cutout.png")
        """
        choice = Choice(pick, max_distance, min_height)
        options = DepthOptions(depth_near, depth_scale, intrinsics)
        return choice.apply(self.predict_scene(_own_scene(rgb, depth, options)))

    def stream(
        self,
        frames: Iterable[ImageLike | tuple[ImageLike, ImageLike | None]],
        *,
        pick: Pick = "all",
        max_distance: float | None = None,
        min_height: float | None = None,
        depth_near: Near | None = None,
        depth_scale: float | None = None,
        intrinsics: Intrinsics | None = None,
    ) -> Iterator[Prediction]:
        """Yields a result for each frame as it comes, steadied by the frames before it.

        Each frame is a photo, or a photo and its depth; these and the options are as for a call.
        The first depth map settles how all are read. An object keeps its `id` until a cut.

        Example:
            >>> for found in Detector().stream(zip(photos, depths), pick="nearest"):
            ...     print([(each.id, each.position) for each in found.objects])
        """
        choice, stream = Choice(pick, max_distance, min_height), Stream(self.logits)
        options = DepthOptions(depth_near, depth_scale, intrinsics)
        for frame in frames:
            rgb, depth = frame if isinstance(frame, tuple | list) else (frame, None)
            if depth is not None and options.verdict is None:
                options = settled(depth, options)
            yield choice.apply(stream(_own_scene(rgb, depth, options)))

    def fingerprint(self) -> str:
        """Changes with the model's settings and weights."""
        return digest(self.backend.fingerprint(), self._steps)

    def predict_scene(self, scene: Scene) -> Prediction:
        nearness = scene.depth.nearness() if scene.depth else None
        logits = self.logits(scene.rgb, nearness, seed_from(scene.rgb[::4, ::4]))
        return Prediction.from_logits(logits, scene)

    def logits(self, rgb: np.ndarray, nearness: np.ndarray | None, seed: int) -> np.ndarray:
        """The network's square answer [S, S] to what `input_planes` takes."""
        size, geometry = self.backend.interface.size, self.backend.interface.geometry
        colour, depth = input_planes(rgb, nearness, size, geometry)
        with self._running:
            denoiser = self.backend.denoiser(colour[None], depth[None])
            logits = sample(denoiser, size, self._steps, [seed])[0, 0]
        if np.isnan(logits).any():
            raise SetupError("the model gives values that are not numbers; its weights are damaged")
        return logits


def _own_scene(rgb: ImageLike, depth: ImageLike | None, options: DepthOptions) -> Scene:
    """The result keeps the photo, and the caller may fill its array with the next frame."""
    return read_scene(rgb.copy() if isinstance(rgb, np.ndarray) else rgb, depth, None, options)
