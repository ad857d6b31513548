"""Photo in, saliency out."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.images import ImageLike, Size, resize
from popout.data.scene import Scene, read_scene
from popout.models.inputs import input_planes
from popout.models.sampling import MOST_STEPS, sample
from popout.prediction.loading import load_backend
from popout.prediction.result import Prediction
from popout.runtime.cache import digest, seed_from
from popout.runtime.errors import PopoutError, SetupError

if TYPE_CHECKING:
    from popout.models.base import SaliencyModel

_LOGITS = np.linspace(-6.4, 6.4, 256)  # beyond these a probability rounds to 0 or 255
_SALIENCY_OF_LOGIT = np.rint(255 / (1 + np.exp(-_LOGITS))).astype(np.uint8)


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
        depth_near: Near | None = None,
        depth_scale: float | None = None,
        intrinsics: Intrinsics | None = None,
    ) -> Prediction:
        """Finds the object in one photo. The same pixels give the same result.

        Args:
            rgb: a path, a PIL image, or an array [H, W, 3] in RGB order, in 0..255 or 0..1.
            depth: likewise, [h, w] with the photo's aspect ratio: metres as floats, millimetres
                as integers, or a relative map. 0 and NaN are holes.
            depth_near: "bright" or "dark", for a relative map. By default it is decided.
            depth_scale: metres per unit of `depth`.
            intrinsics: fx, fy, cx, cy in the photo's pixels.

        Example:
            >>> Detector()("photo.jpg", "depth.png").cutout.save("cutout.png")
        """
        scene = read_scene(rgb, depth, None, DepthOptions(depth_near, depth_scale, intrinsics))
        # The result keeps the photo, and the caller may fill its array with the next frame.
        return self.predict_scene(replace(scene, photo=scene.photo.copy()))

    def fingerprint(self) -> str:
        """Changes with the model's settings and weights."""
        return digest(self.backend.fingerprint(), self._steps)

    def predict_scene(self, scene: Scene) -> Prediction:
        size, geometry = self.backend.interface.size, self.backend.interface.geometry
        nearness = scene.depth.nearness() if scene.depth else None
        rgb, depth = input_planes(scene.rgb, nearness, size, geometry)
        seed = seed_from(scene.rgb[::4, ::4])
        with self._running:
            denoiser = self.backend.denoiser(rgb[None], depth[None])
            logits = sample(denoiser, size, self._steps, [seed])[0, 0]
        if np.isnan(logits).any():
            raise SetupError("the model gives values that are not numbers; its weights are damaged")
        return Prediction(scene.photo, _saliency(logits, scene.size))


def _saliency(logits: np.ndarray, size: Size) -> np.ndarray:
    """Resizes logits rather than probabilities, which keeps edges crisp at any size."""
    levels = (logits - np.float32(_LOGITS[0])) * np.float32(255 / np.ptp(_LOGITS))
    return cv2.LUT(resize(np.rint(levels).clip(0, 255).astype(np.uint8), size), _SALIENCY_OF_LOGIT)
