"""Cas-GNN (Luo et al. 2020): graphs over RGB and depth features, chained from deep to shallow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from popout.models.base import Inputs, ModelConfig, SaliencyModel, Targets
from popout.models.casgnn.graph import Graph
from popout.models.layers import resized
from popout.models.losses import saliency_loss
from popout.models.pretrained import architecture
from popout.runtime.errors import PopoutError
from popout.runtime.settings import bounded


@dataclass(frozen=True)
class CasGnnConfig(ModelConfig):
    """Each field is described in docs/settings.md."""

    backbone: str = "vgg16.tv_in1k"
    size: int = bounded(256, 32, 2048)
    reasoning: Literal["cascade", "independent", "single", "concatenate"] = "cascade"
    merge: Literal["concatenate", "sum"] = "concatenate"
    nodes: int = bounded(3, 1, 8)
    rounds: int = bounded(3, 1)
    channels: int = bounded(32, 4)
    strides: tuple[int, ...] | None = bounded(None, 1, 32)

    def __post_init__(self) -> None:
        if self.strides is not None and (
            not self.strides or list(self.strides) != sorted(self.strides)
        ):
            raise PopoutError("model.strides lists the levels' strides from fine to coarse")

    def level_strides(self) -> tuple[int, ...]:
        """VGG's stages 2, 3 and 5 (dilated), or their like in a backbone that starts coarser."""
        strides = self.strides or (
            (2, 4, 8) if architecture(self.backbone).startswith("vgg") else (4, 16, 32)
        )
        return strides if self.reasoning in ("cascade", "independent") else strides[-1:]


class CasGnn(SaliencyModel):
    config: CasGnnConfig

    def __init__(self, config: CasGnnConfig, pretrained: bool) -> None:
        strides, width = config.level_strides(), 2 * config.channels
        super().__init__(config, pretrained, strides, [width] * len(strides), dilated=True)
        self.graphs = nn.ModuleList()
        if config.reasoning != "concatenate":
            self.graphs.extend(
                Graph(width, config.channels, config.nodes, config.rounds) for _ in strides
            )
            width = config.channels * (len(strides) if config.merge == "concatenate" else 1)
        self.readout = nn.Sequential(
            nn.Conv2d(2 * width, 2 * config.channels, 1),
            nn.ReLU(),
            nn.Conv2d(2 * config.channels, 1, 1),
        )

    def loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        return saliency_loss(self.logits(inputs), targets)

    def denoiser(self, inputs: Inputs) -> Callable[[Tensor, Tensor], Tensor]:
        logits = self.logits(inputs)
        return lambda noisy, level: logits

    def logits(self, inputs: Inputs) -> Tensor:
        rgb, depth = self.rgb_backbone(inputs.rgb), self.depth_backbone(inputs.depth)
        levels = [list(pair) for pair in zip(rgb, depth, strict=True)]
        guidance = None
        for index in reversed(range(len(self.graphs))):
            levels[index] = self.graphs[index](levels[index], guidance)
            guidance = levels[index] if self.config.reasoning == "cascade" else None
        merged = []
        for modality in zip(*levels, strict=True):
            maps = [resized(level, rgb[0].shape[-2:]) for level in modality]
            merged += maps if self.config.merge == "concatenate" else [sum(maps[1:], maps[0])]
        return resized(self.readout(torch.cat(merged, dim=1)).float(), inputs.rgb.shape[-2:])
