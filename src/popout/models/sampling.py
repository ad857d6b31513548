"""Sampling masks in -1..1 from a diffusion model. It is NumPy only, and knows no network."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# From a noisy mask [B, 1, S, S] and its log-SNR [B] to logits of the mask's shape.
Denoiser = Callable[[np.ndarray, np.ndarray], np.ndarray]

MOST_STEPS = 1000
_LIMIT = 15.0  # of the log-SNR
_SUREST = 1e-3  # the least probability of an averaged map, which keeps its logit finite


def log_snr(time: np.ndarray, size: int) -> np.ndarray:
    """The cosine schedule for time in 0..1, shifted for the size (Hoogeboom et al. 2023)."""
    first, last = math.atan(math.exp(-_LIMIT / 2)), math.atan(math.exp(_LIMIT / 2))
    angle = first + time.astype(np.float64) * (last - first)
    return -2 * np.log(np.tan(angle)) + 2 * math.log(64 / size)


def sample(denoise: Denoiser, size: int, steps: int, seeds: Sequence[int]) -> np.ndarray:
    """Logits [B, 1, size, size] by ancestral sampling, one image for each seed.

    They are those of the steps' mean probability, kept where most steps say object.
    """
    noise = np.stack([normal_noise(seed, (steps, 1, size, size)) for seed in seeds], axis=1)
    levels = log_snr(np.linspace(1, 0, steps + 1), size).tolist()
    noisy, estimates = noise[0], []
    for step in range(steps):
        logits = denoise(noisy, np.full(len(seeds), levels[step], np.float32))
        if steps == 1:
            return logits  # one step has nobody to outvote, and keeps its soft edge
        estimates.append(clean := np.tanh(logits / 2))
        if step + 1 < steps:
            noisy = posterior_draw(noisy, clean, levels[step], levels[step + 1], noise[step + 1])
    is_object = 2 * (np.array(estimates) > 0).sum(axis=0) >= steps
    probability = ((np.mean(estimates, axis=0) + 1) / 2 * is_object).clip(_SUREST, 1 - _SUREST)
    return np.log(probability / (1 - probability))


def posterior_draw(noisy: Any, clean: Any, now: float, then: float, noise: Any) -> Any:
    """A draw from q(x_then | x_now, clean), between two log-SNRs (Kingma et al. 2021)."""
    alpha_now, alpha_then = ((1 + math.exp(-level)) ** -0.5 for level in (now, then))
    fresh = -math.expm1(now - then)
    mean = noisy * (alpha_then * (1 - fresh) / alpha_now) + clean * (alpha_then * fresh)
    return mean + noise * math.sqrt(fresh / (1 + math.exp(then)))


def normal_noise(seed: int, shape: tuple[int, ...]) -> np.ndarray:
    """Standard normal float32 values, by Box and Muller's method.

    They are those of `torch.randn` on a CPU, with which stored models' maps were first sampled.
    """
    count = max(math.prod(shape), 16)  # they are made in blocks of 16
    words = np.random.RandomState(seed % 2**32).randint(2**32, size=count + 16, dtype=np.uint32)
    uniform = (words & np.uint32(2**24 - 1)).astype(np.float32) / 2**24
    whole = count - count % 16
    blocks = np.concatenate([uniform[:whole], uniform[count:]]).reshape(-1, 2, 8)
    radius, angle = np.sqrt(-2 * np.log(1 - blocks[:, 0])), 2 * np.pi * blocks[:, 1]
    values = np.hstack([radius * np.cos(angle), radius * np.sin(angle)]).ravel()
    if whole < count:  # a last, overlapping block covers the rest
        values[count - 16 : count] = values[-16:].copy()
    return values[: math.prod(shape)].reshape(shape)
