"""Photos in which the object is hard or impossible to see, so that depth has to find it."""

import cv2
import numpy as np

from popout.data.images import resize
from popout.data.masks import THRESHOLD
from popout.training.augment import blurred, log_uniform, smooth_field
from popout.training.examples import Planes
from popout.training.scenes.simple import plain_backdrop

_PAINTING_SIDE = 96  # holes are painted at this size, which is quick


def with_colour_fault(planes: Planes, rng: np.random.Generator) -> np.ndarray:
    """The photo blacked out, dimmed, obscured, or with its object camouflaged."""
    kind, rgb = rng.random(), planes.rgb.astype(np.float32)
    if kind < 0.27:
        level = rng.uniform(0, 20) if rng.random() < 0.7 else rng.uniform(0, 255)
        rgb = np.full_like(rgb, level) + _noise(len(rgb), log_uniform(0.1, 80, rng), rng)
    elif kind < 0.55:
        rgb = _dimmed(rgb, rng)
    elif kind < 0.67:
        rgb = _obscured(rgb, rng)
    else:
        return _camouflaged(planes, rng)
    return np.rint(rgb).clip(0, 255).astype(np.uint8)


def with_decoy(rgb: np.ndarray, label: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Paints out a patch of background, so that the marks of painting give no object away."""
    shifted = np.roll(label, rng.integers(len(label), size=2), (0, 1))
    return _painted_out(rgb, (shifted > THRESHOLD) & (label == 0), rng)


def _dimmed(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size, light = len(rgb), np.float32(log_uniform(0.005, 0.25, rng))
    rgb = rgb * light * rng.uniform(0.8, 1.2, 3).astype(np.float32)
    if rng.random() < 0.3:  # a lamp that reaches only a part
        rgb *= np.exp(smooth_field(size, 3, rng))[..., None]
    shot = np.sqrt(rgb) * rng.uniform(0, 1) * rng.standard_normal(rgb.shape, np.float32)
    rgb = rgb + shot + _noise(size, log_uniform(0.3, 10, rng), rng) + rng.choice([0.0, 4.0])
    return rgb * min(rng.uniform(0.3, 1) / light, 30) if rng.random() < 0.25 else rgb


def _obscured(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Out of focus, in smoke, or in glare."""
    size, kind = len(rgb), rng.random()
    if kind < 0.5:
        return blurred(rgb, log_uniform(size / 100, size / 10, rng))
    if kind < 0.8:
        clear = log_uniform(0.01, 0.2, rng)
        smoke = rng.uniform(80, 240) + smooth_field(size, 4, rng)[..., None] * rng.uniform(0, 20)
        return clear * rgb + (1 - clear) * smoke + _noise(size, rng.uniform(0, 4), rng)
    return rgb * log_uniform(3, 12, rng) + rng.uniform(0, 120)


def _camouflaged(planes: Planes, rng: np.random.Generator) -> np.ndarray:
    size = len(planes.rgb)
    if rng.random() < 0.15:  # one pattern over everything
        return plain_backdrop(planes, rng, int(size * rng.uniform(0.15, 0.5)))
    reach = int(rng.integers(3, size // 14 + 4))
    hidden = cv2.dilate(planes.label, np.ones((reach, reach), np.uint8)) > 32
    rgb = _painted_out(planes.rgb, hidden, rng)
    return with_decoy(rgb, planes.label, rng) if rng.random() < 0.5 else rgb


def _painted_out(rgb: np.ndarray, hidden: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With `hidden` filled from its surroundings: smoothly, with their texture, or by a copy."""
    size, small = len(rgb), (_PAINTING_SIDE,) * 2
    hole = (resize(hidden * np.uint8(255), small) > 0).view(np.uint8)
    method = cv2.INPAINT_TELEA if rng.random() < 0.5 else cv2.INPAINT_NS
    smooth = resize(cv2.inpaint(resize(rgb, small), hole, 2, method), (size, size))
    paint, kind = np.where(hidden[..., None], smooth, rgb), rng.random()
    if kind < 0.6:
        shifts = rng.integers(-size // 2, size // 2 + 1, (6, 2))
        shift = min(
            shifts, key=lambda by: (np.roll(hole, by * len(hole) // size, (0, 1)) & hole).sum()
        )
        copy = np.roll(paint, shift, (0, 1))
        texture = cv2.subtract(copy, blurred(copy, size / 24), dtype=cv2.CV_16S)
        paint = copy if kind < 0.2 else cv2.add(paint, texture, dtype=cv2.CV_8U)
    opacity = blurred(hidden.astype(np.float32), rng.uniform(0, 1.5))
    return cv2.blendLinear(paint, rgb, opacity, 1 - opacity)


def _noise(size: int, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """A sensor's: grey or coloured, fine or clumped, and sometimes in bands."""
    side = size if rng.random() < 0.5 else int(size * rng.uniform(0.3, 1.2))
    noise: np.ndarray = rng.standard_normal((side, side, 3), np.float32)
    noise = cv2.resize(noise, (size, size), interpolation=cv2.INTER_LINEAR)
    if rng.random() < 0.25:
        noise[...] = noise[..., :1]
    if rng.random() < 0.2:
        noise = noise + rng.standard_normal((size, 1, 1), np.float32) / 2
    return noise * np.float32(sigma)
