"""Scenes that saliency sets lack: no object, and two objects that only depth tells apart."""

import cv2
import numpy as np

from popout.data.images import resize
from popout.training.augment import smooth_field
from popout.training.examples import Planes


def empty_scene(planes: Planes, rng: np.random.Generator) -> Planes:
    """A bare surface: a plain patch of the background, enlarged, or a shaded wall of its colour."""
    size = len(planes.rgb)
    rgb = plain_backdrop(planes, rng, size // 6).astype(np.float32)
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
    if min(cv2.boundingRect(planes.label)[2:]) < 4:
        return planes
    rgb, opacities = (_pasted if rng.random() < 0.5 else _doubled)(planes, rng)
    near, far = rng.permutation(opacities)
    ground = np.linspace(0, rng.uniform(0, 0.45), size, dtype=np.float32)[:, None]
    nearness = (ground + smooth_field(size, 3, rng) * 0.03).clip(0, 1)
    nearness[near > 128], nearness[far > 128] = rng.uniform(0.9, 1), rng.uniform(0.1, 0.5)
    return Planes(rgb, nearness, near if has_depth else near + far, np.zeros_like(near))


def _pasted(planes: Planes, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The object twice on a plain backdrop, and each copy's opacity."""
    size = len(planes.rgb)
    x, y, width, height = cv2.boundingRect(planes.label)
    scale = rng.uniform(0.22, 0.42) * size / max(width, height / 1.8)
    shape = max(int(height * scale), 1), max(int(width * scale), 1)
    piece, opacity = (
        resize(p[y : y + height, x : x + width], shape) for p in (planes.rgb, planes.label)
    )
    rgb = plain_backdrop(planes, rng, int(size * rng.uniform(0.15, 0.4)))
    opacities, top = np.zeros((2, size, size), np.uint8), rng.integers(size - shape[0] + 1)
    for side in range(2):
        left = side * size // 2 + rng.integers(size // 2 - shape[1] + 1)
        row = int(np.clip(top + rng.integers(-size // 10, size // 10 + 1), 0, size - shape[0]))
        place, alpha = np.s_[row : row + shape[0], left : left + shape[1]], opacity[..., None] / 255
        rgb[place] = piece * alpha + rgb[place] * (1 - alpha)
        opacities[side][place] = opacity
    return rgb, opacities


def _doubled(planes: Planes, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The object twice with its own surroundings, and each copy's opacity."""
    size, half = len(planes.rgb), len(planes.rgb) // 2
    x, _, width, _ = cv2.boundingRect(planes.label)
    margin = int(size * rng.uniform(0.05, 0.3))
    columns = np.s_[:, max(x - margin, 0) : x + width + margin]
    panel, opacity = (resize(p[columns], (size, half)) for p in (planes.rgb, planes.label))
    rgb, opacities = planes.rgb.copy(), np.zeros((2, size, size), np.uint8)
    for side, direction in enumerate(rng.choice([1, -1], 2)):
        place = np.s_[:, side * half : (side + 1) * half]
        rgb[place], opacities[side][place] = panel[:, ::direction], opacity[:, ::direction]
    return rgb, opacities


def plain_backdrop(planes: Planes, rng: np.random.Generator, side: int) -> np.ndarray:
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
