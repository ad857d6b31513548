"""Running a stored model in PyTorch."""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import nn

from popout.models.base import Inputs, SaliencyModel
from popout.models.low_rank import fold_updates
from popout.models.sampling import Denoiser
from popout.models.store import find_model
from popout.prediction.backends import Backend
from popout.runtime.cache import digest
from popout.runtime.device import autocast, fast_dtype, pick_device


class TorchBackend(Backend):
    def __init__(self, model: SaliencyModel | str | Path | None, device: str | None = None) -> None:
        """Loads a stored model by name, or copies one that is loaded."""
        self.device = pick_device(device)
        if isinstance(model, SaliencyModel):
            self.model = copy.deepcopy(model)
        else:
            with torch.random.fork_rng([]):
                self.model = find_model(model).load()
        self.interface = self.model.config.interface
        fold_updates(self.model)
        self.model.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in self.model.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):  # or autocast would do it on every call
                layer.to(fast_dtype(self.device))

    def denoiser(self, rgb: np.ndarray, depth: np.ndarray) -> Denoiser:
        fast = autocast(self.device)
        with torch.inference_mode(), fast:
            inputs = Inputs(*(torch.from_numpy(plane).to(self.device) for plane in (rgb, depth)))
            denoise = self.model.array_denoiser(inputs)
        return torch.inference_mode()(fast(denoise))

    def fingerprint(self) -> str:
        weights = (weight.float().cpu().numpy() for weight in self.model.state_dict().values())
        return digest(self.model.config, [digest(weight) for weight in weights])
