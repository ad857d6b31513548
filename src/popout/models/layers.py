"""Small layers that several models use. Maps are [B, C, H, W], stored channels last."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(maps.shape[-2:]) == tuple(size):
        return maps
    return F.interpolate(maps, size=tuple(size), mode="bilinear")


class _GroupNorm(nn.GroupNorm):
    def forward(self, maps: Tensor) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            return super().forward(maps)
        # ONNX Runtime has a kernel for this form, and spells the other out in twenty operators.
        groups = maps.reshape(len(maps), self.num_groups, -1)
        normed = F.instance_norm(groups, eps=self.eps).view(maps.shape)
        return normed * self.weight[:, None, None] + self.bias[:, None, None]


def group_norm(width: int) -> nn.GroupNorm:
    """Unlike batch norm, it acts the same in training and at any batch size."""
    return _GroupNorm(math.gcd(width, max(min(width // 4, 8), 1)), width)


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    return nn.Sequential(convolution, group_norm(outputs), nn.ReLU())


class SubPixel(nn.Linear):
    """A 1x1 convolution and a pixel shuffle, without leaving the channels-last layout."""

    def __init__(self, inputs: int, outputs: int, zoom: int) -> None:
        super().__init__(inputs, outputs * zoom * zoom)
        self.zoom = zoom

    def forward(self, maps: Tensor) -> Tensor:
        count, _, height, width = maps.shape
        cells = super().forward(maps.permute(0, 2, 3, 1)).unflatten(3, (self.zoom, -1))
        zoomed = cells.transpose(2, 3).reshape(count, height * self.zoom, width * self.zoom, -1)
        return zoomed.permute(0, 3, 1, 2)
