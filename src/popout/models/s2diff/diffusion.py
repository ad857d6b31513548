"""Noising masks in -1..1 for training. `models/sampling.py` is the way back."""

import torch
import torch.nn.functional as F
from torch import Tensor

from popout.models.layers import resized


def add_noise(clean: Tensor, level: Tensor) -> Tensor:
    """Noises each of [B, 1, H, W] to its log-SNR in `level` [B]."""
    level = level.view(-1, 1, 1, 1)
    return level.sigmoid().sqrt() * clean + (-level).sigmoid().sqrt() * torch.randn_like(clean)


def damage(label: Tensor, reach: float) -> Tensor:
    """Moves a label's boundary by a smooth random field, of about `reach` times its side."""
    count, _, height, width = label.shape
    shifts = torch.randn(count, 2, 6, 6, device=label.device) * torch.rand_like(label[:, :, :1, :1])
    axes = ((torch.arange(n, device=label.device) * 2 + 1) / n - 1 for n in (width, height))
    grid = torch.stack(torch.meshgrid(*axes, indexing="xy")) + resized(
        shifts * 2 * reach, (height, width)
    )
    return F.grid_sample(
        label, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False
    )
