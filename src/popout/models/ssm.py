"""The parts that every state-space block shares. Maps here are [B, H, W, C]."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from popout.ops.scan import four_directions, selective_scan

_DIRECTIONS = 4
_STEP_RANGE = 0.001, 0.1


class ScanSizes(NamedTuple):
    """A block's outer `width`, the `inner` width it scans at, and its `states` a channel."""

    width: int
    inner: int
    states: int


class Controls(NamedTuple):
    """Δ before its softplus [B, 4, L, C], and B and C [B, 4, L, N]."""

    delta: Tensor
    b: Tensor
    c: Tensor


class Lift(nn.Module):
    """Linear, depth-wise convolution and SiLU: what comes before a scan."""

    def __init__(self, sizes: ScanSizes) -> None:
        super().__init__()
        self.linear = nn.Linear(sizes.width, sizes.inner, bias=False)
        self.conv = nn.Conv2d(sizes.inner, sizes.inner, 3, padding=1, groups=sizes.inner)

    def forward(self, maps: Tensor) -> Tensor:
        return F.silu(self.conv(self.linear(maps).permute(0, 3, 1, 2))).permute(0, 2, 3, 1)


class Controller(nn.Module):
    """Projects a map to each direction's Δ, B and C."""

    def __init__(self, sizes: ScanSizes) -> None:
        super().__init__()
        rank = math.ceil(sizes.width / 16)
        self.parts = rank, sizes.states, sizes.states
        self.linear = nn.Linear(sizes.inner, _DIRECTIONS * sum(self.parts), bias=False)
        weight = torch.empty(_DIRECTIONS, rank, sizes.inner).uniform_(-(rank**-0.5), rank**-0.5)
        step = torch.empty(_DIRECTIONS, 1, sizes.inner).uniform_(*map(math.log, _STEP_RANGE)).exp()
        self.delta_weight, self.delta_bias = nn.Parameter(weight), nn.Parameter(step.expm1().log())

    def forward(self, maps: Tensor) -> Controls:
        projected = self.linear(maps.flatten(1, 2)).unflatten(2, (_DIRECTIONS, -1)).transpose(1, 2)
        low_rank, b, c = projected.float().split(self.parts, dim=3)
        with torch.autocast(maps.device.type, enabled=False):
            # The bias rides along in the product, which saves a pass over the largest tensor.
            weight = torch.cat([self.delta_weight, self.delta_bias], dim=1)
            return Controls(F.pad(low_rank, (0, 1), value=1.0) @ weight, b, c)


class CrossScan(nn.Module):
    """Holds A and D, and sums the scans of a map in four directions."""

    def __init__(self, sizes: ScanSizes) -> None:
        super().__init__()
        rates = torch.arange(1.0, sizes.states + 1).repeat(_DIRECTIONS, sizes.inner, 1)
        self.log_rates = nn.Parameter(rates.log())
        self.skip = nn.Parameter(torch.ones(_DIRECTIONS, sizes.inner))

    def forward(self, maps: Tensor, controls: Controls) -> Tensor:
        order = four_directions(maps.shape[1], maps.shape[2], maps.device)
        x = maps.flatten(1, 2).float()
        y = selective_scan(x, controls.delta, -self.log_rates.exp(), controls.b, controls.c, order)
        return torch.addcmul(y, x, self.skip.sum(0)).unflatten(1, maps.shape[1:3])


class Gate(nn.Module):
    """Normalises a scan's output and gates it by a block's input."""

    def __init__(self, sizes: ScanSizes) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(sizes.inner)
        self.linear = nn.Linear(sizes.width, sizes.inner, bias=False)

    def forward(self, scanned: Tensor, source: Tensor) -> Tensor:
        gate = F.silu(self.linear(source))
        return self.norm(scanned).to(gate.dtype) * gate
