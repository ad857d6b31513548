"""What the trainer and the detector know about a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from popout.models.backbones import Backbone
from popout.models.description import Interface
from popout.models.inputs import GEOMETRY_CHANNELS
from popout.models.sampling import Denoiser, sample
from popout.models.vit import Tuning
from popout.runtime.settings import bounded


@dataclass(frozen=True)
class ModelConfig:
    """Backbones are `timm` names; without a `depth_backbone`, depth gets a copy of `backbone`.

    `tuned_blocks` freezes a ViT except for that many blocks at its end. Those learn in full,
    or through low-rank updates if `tuned_rank` is not 0. With `geometry`, depth comes with its
    normals and relief.
    """

    backbone: str = "pvt_v2_b4"
    depth_backbone: str | None = None
    size: int = bounded(352, 32, 2048)
    tuned_blocks: int | None = bounded(None, 0)
    tuned_rank: int = bounded(0, 0)
    geometry: bool = False

    @property
    def interface(self) -> Interface:
        return Interface(self.size, self.geometry, steps=0)

    @property
    def depth_channels(self) -> int:
        return GEOMETRY_CHANNELS if self.geometry else 1

    @property
    def tuning(self) -> Tuning | None:
        return None if self.tuned_blocks is None else Tuning(self.tuned_blocks, self.tuned_rank)


class Inputs(NamedTuple):
    """`rgb` [B, 3, S, S] and `depth` [B, 1 or 5, S, S] come from `input_planes`."""

    rgb: Tensor
    depth: Tensor


class Targets(NamedTuple):
    """`label` [B, 1, S, S] in 0..1, `scribble` [B, 1, S, S] of 0, 1 and 2, and `weight` [B]."""

    label: Tensor
    scribble: Tensor
    weight: Tensor


class SaliencyModel(nn.Module, ABC):
    """Two backbones, a loss and a prediction."""

    def __init__(
        self,
        config: ModelConfig,
        pretrained: bool,
        strides: Sequence[int],
        widths: Sequence[int],
        dilated: bool = False,
    ) -> None:
        super().__init__()
        self.config = config
        backbone = partial(
            Backbone,
            size=config.size,
            strides=strides,
            widths=widths,
            pretrained=pretrained,
            dilated=dilated,
        )
        self.rgb_backbone = backbone(config.backbone, 3, tuning=config.tuning)
        self.depth_backbone = backbone(
            config.depth_backbone or config.backbone, config.depth_channels
        )

    @property
    def backbones(self) -> tuple[Backbone, Backbone]:
        return self.rgb_backbone, self.depth_backbone

    def forward(self, inputs: Inputs, targets: Targets) -> Tensor:
        """The loss. Wrappers for precision and for several processes only see `forward`."""
        return (self.loss(inputs, targets) * targets.weight).mean()

    @abstractmethod
    def loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        """Each image's loss, [B]."""

    @abstractmethod
    def denoiser(self, inputs: Inputs) -> Callable[[Tensor, Tensor], Tensor]:
        """A function from a noisy mask [B, 1, S, S] and its log-SNR [B] to logits [B, 1, S, S].

        What does not depend on those is computed once. Without diffusion, nothing does.
        """

    def array_denoiser(self, inputs: Inputs) -> Denoiser:
        """The same on NumPy arrays, as the sampler takes it."""
        denoise, device = self.denoiser(inputs), inputs.rgb.device

        def on_arrays(noisy: np.ndarray, level: np.ndarray) -> np.ndarray:
            tensors = (torch.from_numpy(array).to(device) for array in (noisy, level))
            return denoise(*tensors).detach().float().cpu().numpy()

        return on_arrays

    def predict(self, inputs: Inputs, seeds: Sequence[int]) -> Tensor:
        """Probabilities [B, 1, S, S] on the CPU. What is random follows from each image's seed."""
        size, steps = self.config.size, max(self.config.interface.steps, 1)
        return torch.from_numpy(sample(self.array_denoiser(inputs), size, steps, seeds)).sigmoid()
