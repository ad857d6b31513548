"""Noising and sampling of masks in -1..1. Nothing here knows the network."""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from popout.models.layers import resized

_LIMIT = 15.0


def log_snr(time: Tensor, size: int) -> Tensor:
    """The cosine schedule for time in 0..1, shifted for the size (Hoogeboom et al. 2023)."""
    first, last = math.atan(math.exp(-_LIMIT / 2)), math.atan(math.exp(_LIMIT / 2))
    return -2 * torch.tan(first + time * (last - first)).log() + 2 * math.log(64 / size)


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


def sample(
    denoise: Callable[[Tensor, Tensor], Tensor],
    size: int,
    steps: int,
    seeds: Sequence[int],
    device: torch.device,
) -> Tensor:
    """Ancestral sampling of `denoise(noisy, log_snr) -> logits`, one image for each seed.

    Gives the mean of the steps' probabilities, kept where most steps say object. The noise is
    drawn beforehand on the CPU, so every device gets the same and the loop never waits for one.
    """
    draws = [
        torch.randn(steps, 1, size, size, generator=torch.Generator().manual_seed(seed))
        for seed in seeds
    ]
    noise = torch.stack(draws, dim=1).to(device)
    levels = log_snr(torch.linspace(1, 0, steps + 1, dtype=torch.float64), size).tolist()
    noisy, estimates = noise[0], []
    for step in range(steps):
        logits = denoise(noisy, noisy.new_full((len(seeds),), levels[step]))
        estimates.append(logits.float().sigmoid())
        if step + 1 < steps:
            clean = 2 * estimates[-1] - 1
            noisy = posterior_draw(noisy, clean, levels[step], levels[step + 1], noise[step + 1])
    stacked = torch.stack(estimates)
    if steps == 1:
        return stacked[0]  # one step has nobody to outvote, and keeps its soft edge
    return stacked.mean(0) * (2 * (stacked > 0.5).sum(0) >= steps)


def posterior_draw(noisy: Tensor, clean: Tensor, now: float, then: float, noise: Tensor) -> Tensor:
    """A draw from q(x_then | x_now, clean), between two log-SNRs (Kingma et al. 2021)."""
    alpha_now, alpha_then = ((1 + math.exp(-level)) ** -0.5 for level in (now, then))
    fresh = -math.expm1(now - then)
    mean = noisy * (alpha_then * (1 - fresh) / alpha_now) + clean * (alpha_then * fresh)
    return mean + noise * math.sqrt(fresh / (1 + math.exp(then)))
