"""Photo in, saliency out."""

import threading
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.images import ImageLike, resize
from popout.data.scene import Scene, read_scene
from popout.models.base import Inputs, SaliencyModel
from popout.models.inputs import input_planes
from popout.models.low_rank import fold_updates
from popout.models.store import find_model
from popout.prediction.result import Prediction
from popout.runtime.cache import digest, seed_from
from popout.runtime.device import autocast, fast_dtype, pick_device
from popout.runtime.errors import SetupError
from popout.runtime.settings import given


class Detector:
    """Finds the main object in photos. Make one with `from_pretrained`, and call it many times."""

    def __init__(self, model: SaliencyModel) -> None:
        self.device = pick_device()
        fold_updates(model)
        self.model = model.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in model.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):  # or autocast would do it on every call
                layer.to(fast_dtype(self.device))
        self._running = threading.Lock()

    @classmethod
    def from_pretrained(
        cls, model: str | Path | None = None, *, steps: int | None = None
    ) -> "Detector":
        """Loads a run folder or a hub name, or by default the model that ships with popout.

        `steps` overrides a diffusion model's number of sampling steps.
        """
        with torch.random.fork_rng([]):
            return cls(find_model(model).load(given(steps=steps)))

    def __call__(
        self,
        rgb: ImageLike,
        depth: ImageLike | None = None,
        *,
        depth_near: Near | None = None,
        depth_scale: float | None = None,
        intrinsics: Intrinsics | None = None,
    ) -> Prediction:
        """Each input is a path, a PIL image or an array. The same pixels give the same result."""
        scene = read_scene(rgb, depth, None, DepthOptions(depth_near, depth_scale, intrinsics))
        # The result keeps the photo, and the caller may fill its array with the next frame.
        return self.predict_scene(replace(scene, photo=scene.photo.copy()))

    def fingerprint(self) -> str:
        """Changes with the model's settings and weights."""
        weights = (weight.float().cpu().numpy() for weight in self.model.state_dict().values())
        return digest(self.model.config, [digest(weight) for weight in weights])

    def predict_scene(self, scene: Scene) -> Prediction:
        config, nearness = self.model.config, scene.depth.nearness() if scene.depth else None
        planes = input_planes(scene.rgb, nearness, config.size, config.geometry)
        rgb, depth = (torch.from_numpy(plane) for plane in planes)
        seed = seed_from(scene.rgb[::4, ::4])
        with self._running, torch.inference_mode(), autocast(self.device):
            inputs = Inputs(rgb[None].to(self.device), depth[None].to(self.device))
            probability = self.model.predict(inputs, [seed])[0, 0].float().cpu().numpy()
        if not np.isfinite(probability).all():
            raise SetupError("the model gives values that are not numbers; its weights are damaged")
        return Prediction(scene.photo, _enlarged(probability, scene))


_LOGITS = np.linspace(-6.4, 6.4, 256)
_SALIENCY_OF_LOGIT = np.rint(255 / (1 + np.exp(-_LOGITS))).astype(np.uint8)


def _enlarged(probability: np.ndarray, scene: Scene) -> np.ndarray:
    """Resizes logits rather than probabilities, which keeps edges crisp at any size."""
    probability = probability.clip(1e-3, 1 - 1e-3)
    levels = (np.log(probability / (1 - probability)) - _LOGITS[0]) * (255 / np.ptp(_LOGITS))
    return cv2.LUT(
        resize(np.rint(levels).clip(0, 255).astype(np.uint8), scene.size), _SALIENCY_OF_LOGIT
    )
