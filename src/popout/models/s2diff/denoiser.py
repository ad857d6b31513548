"""The denoising network: an encoder of the noisy mask with a CIM a level, and a decoder."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from popout.models.layers import SubPixel, conv_block, group_norm
from popout.models.s2diff.cim import Cim
from popout.models.s2diff.config import S2DiffConfig

_FREQUENCIES = 16
_TIME_WIDTH = 128


class _TimedBlock(nn.Module):
    """A residual block whose features the noise level scales and shifts."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), group_norm(width))
        self.modulation = nn.Linear(_TIME_WIDTH, 2 * width)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, maps: Tensor, time: Tensor) -> Tensor:
        scale, shift = self.modulation(time)[..., None, None].chunk(2, dim=1)
        return maps + self.second(F.silu(self.first(maps) * (1 + scale) + shift))


class NoiseEncoder(nn.Module):
    def __init__(self, config: S2DiffConfig) -> None:
        super().__init__()
        widths, stride = config.widths, config.first_stride
        self.time = nn.Sequential(nn.Linear(2 * _FREQUENCIES, _TIME_WIDTH), nn.SiLU())
        self.downsamples = nn.ModuleList(
            [nn.Conv2d(1, widths[0], 2 * stride - 1, stride, stride - 1)]
            + [nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(widths)]
        )
        self.blocks = nn.ModuleList(_TimedBlock(width) for width in widths)
        attention = config.cim_attention if config.cim else "none"
        self.cims = nn.ModuleList(
            Cim(sizes, attention=attention, ssm=config.cim and config.cim_ssm)
            for sizes in config.scan_sizes()
        )

    def forward(self, noisy: Tensor, log_snr: Tensor, conditions: list[Tensor]) -> list[Tensor]:
        angles = log_snr[:, None] * torch.logspace(-1.5, 0.5, _FREQUENCIES, device=noisy.device)
        time = self.time(torch.cat([angles.sin(), angles.cos()], dim=1))
        maps, levels = noisy, []
        for down, block, cim, condition in zip(
            self.downsamples, self.blocks, self.cims, conditions, strict=True
        ):
            maps = down(maps).contiguous(memory_format=torch.channels_last)
            maps = cim(block(maps, time), condition)
            levels.append(maps)
        return levels


class Decoder(nn.Module):
    """Pixel-shuffles from the coarsest level to full-size logits, adding each finer level."""

    def __init__(self, config: S2DiffConfig) -> None:
        super().__init__()
        widths = [*upsampling_widths(config), *config.widths]
        self.stages = nn.ModuleList(
            nn.Sequential(conv_block(wide, wide), SubPixel(wide, narrow, 2))
            for narrow, wide in reversed(list(zip([1, *widths], widths, strict=False)))
        )

    def forward(self, levels: list[Tensor]) -> Tensor:
        """`levels` are finest first, and may stop short of the finest strides."""
        maps, *skips = reversed(levels)
        for index, stage in enumerate(self.stages):
            maps = stage(maps) + skips[index] if index < len(skips) else stage(maps)
        return maps


def upsampling_widths(config: S2DiffConfig) -> list[int]:
    """The decoder's widths at strides 2, 4, ... below the first level."""
    finest = config.detail_width or max(config.widths[0] // 2, 4)
    return [finest * (2 + index) // 2 for index in range(config.first_stride.bit_length() - 2)]
