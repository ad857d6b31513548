"""Drawing geometry over the photo, so that one pass of a pretrained backbone sees both."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from popout.models.inputs import GEOMETRY_CHANNELS
from popout.models.layers import resized

_GRAIN, _CELL = 4, 16  # pixels: what is finer than the first may be noise; the second is a patch
_CLUES, _HIDDEN = 5, 32
_FLOOR = 2e-3  # below half a grey level, contrast is no longer measured
# Red, green and blue from the depth channels: raw, nearness, the normal's x and y, and relief.
_FIRST_INKS = [[0, 0.3, 0, 0, 0.1], [0, 0, 0.3, 0, 0.1], [0, 0, 0, 0.3, 0.1]]


class GeometryOverlay(nn.Module):
    """Mixes a photo's shapes, its grain and a picture of its depth, by how far each is trusted.

    The three weights are learned for each patch from its contrast and the whole image's, so noise
    is turned down and depth turned up where there is no light. Untrained, and without depth, it
    returns the photo.
    """

    def __init__(self) -> None:
        super().__init__()
        self.inks = nn.Parameter(torch.tensor(_FIRST_INKS).view(3, GEOMETRY_CHANNELS, 1, 1))
        self.clues = nn.Conv2d(2 * _CLUES + 1, _HIDDEN, 1)
        self.trust = nn.Conv2d(_HIDDEN, 3, 1)
        for weight in self.trust.parameters():
            nn.init.zeros_(weight)

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        """[B, 3, S, S] from the planes of `input_planes`."""
        size = rgb.shape[-2:]
        small = F.avg_pool2d(rgb, _GRAIN)
        shapes = resized(small, size)
        grain = rgb - shapes
        trust = self.trust(F.silu(self.clues(_clues(small, grain, depth)))).float()
        on_shapes, on_grain, on_depth = resized(2 * trust.sigmoid(), size).chunk(3, dim=1)
        drawn = F.conv2d(depth, self.inks)
        return on_shapes * shapes + on_grain * grain + on_depth * on_depth * drawn


def _clues(small: Tensor, grain: Tensor, depth: Tensor) -> Tensor:
    """For each patch: how much each sense shows there and overall, and whether they agree."""
    step = _CELL // _GRAIN
    depth = F.avg_pool2d(depth, _GRAIN)
    colour_edges, depth_edges = _edges(small), _edges(depth[:, 1:2])
    noise = F.avg_pool2d(grain.abs().mean(1, keepdim=True), _GRAIN)
    contrasts = F.avg_pool2d(torch.cat([noise, colour_edges, depth_edges], dim=1), step)
    levels = F.avg_pool2d(torch.cat([small.mean(1, keepdim=True), depth[:, :1]], dim=1), step)
    local = torch.cat([(contrasts + _FLOOR).log() + 4, levels], dim=1)
    agreement = _standardised(colour_edges) * _standardised(depth_edges)
    overall = torch.cat([local.mean((2, 3), True), 4 * agreement.mean((2, 3), True)], dim=1)
    return torch.cat([local, overall.expand(-1, -1, *local.shape[-2:])], dim=1)


def _edges(maps: Tensor) -> Tensor:
    around = F.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)
    return (maps - around).abs().mean(1, keepdim=True)


def _standardised(maps: Tensor) -> Tensor:
    centred = maps - maps.mean((2, 3), True)
    return centred / (centred.square().mean((2, 3), True) + 1e-8).sqrt()
