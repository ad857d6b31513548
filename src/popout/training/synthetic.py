"""Scenes that saliency sets lack: no object, and two objects that only depth tells apart."""

import cv2
import numpy as np

from popout.data.images import resize
from popout.training.augment import smooth_field
from popout.training.examples import Planes


def empty_scene(planes: Planes, rng: np.random.Generator) -> Planes:
    """A bare surface: a plain patch of the background, enlarged, or a shaded wall of its colour."""
    size = len(planes.rgb)
    rgb = _backdrop(planes, rng, size // 6).astype(np.float32)
    if rng.random() < 0.5:
        shade = smooth_field(size, 2, rng)[..., None] * rng.choice([0, 4, 12])
        rgb = (
            rgb.mean(axis=(0, 1))
            + shade
            + rng.standard_normal(rgb.shape, np.float32) * rng.choice([0, 2, 6])
        )
    nothing = np.zeros((size, size), np.uint8)
    slope = smooth_field(size, 2, rng) + rng.standard_normal(
        (size, size), np.float32
    ) * rng.uniform(0, 0.2)
    nearness = (slope - slope.min()) / np.ptp(slope)
    return Planes(rgb.clip(0, 255).astype(np.uint8), nearness, nothing, nothing)


def twin_scene(planes: Planes, rng: np.random.Generator, has_depth: bool) -> Planes:
    """Two copies of the object side by side. The nearer is salient; without depth, both are."""
    size = len(planes.rgb)
    x, y, width, height = cv2.boundingRect(planes.label)
    if min(width, height) < 4:
        return planes
    scale = rng.uniform(0.22, 0.42) * size / max(width, height / 1.8)
    shape = max(int(height * scale), 1), max(int(width * scale), 1)
    piece, opacity = (
        resize(p[y : y + height, x : x + width], shape) for p in (planes.rgb, planes.label)
    )
    rgb = _backdrop(planes, rng, int(size * rng.uniform(0.15, 0.4)))
    ground = np.linspace(0, rng.uniform(0, 0.45), size, dtype=np.float32)[:, None]
    nearness = (ground + smooth_field(size, 3, rng) * 0.03).clip(0, 1)
    label, top = np.zeros((size, size), np.uint8), rng.integers(size - shape[0] + 1)
    for side, is_near in enumerate(rng.permutation([True, False])):
        left = side * size // 2 + rng.integers(size // 2 - shape[1] + 1)
        row = int(np.clip(top + rng.integers(-size // 10, size // 10 + 1), 0, size - shape[0]))
        place, alpha = np.s_[row : row + shape[0], left : left + shape[1]], opacity[..., None] / 255
        rgb[place] = piece * alpha + rgb[place] * (1 - alpha)
        nearness[place][opacity > 128] = rng.uniform(0.9, 1) if is_near else rng.uniform(0.1, 0.5)
        if is_near or not has_depth:
            label[place] = opacity
    return Planes(rgb, nearness, label, np.zeros_like(label))


def _backdrop(planes: Planes, rng: np.random.Generator, side: int) -> np.ndarray:
    """The emptiest and plainest of a few random squares, at the full size."""
    size = len(planes.rgb)
    squares = [
        np.s_[y : y + side, x : x + side] for y, x in rng.integers(size - side + 1, size=(8, 2))
    ]
    best = min(
        squares,
        key=lambda at: (
            10 * planes.label[at].mean() + planes.rgb[at][::4, ::4].std(axis=(0, 1)).sum()
        ),
    )
    return resize(planes.rgb[best], (size, size)).copy()
