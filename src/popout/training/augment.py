"""Random changes to an example's geometry, colours and depth."""

import cv2
import numpy as np

from popout.data.images import resize, resize_nearest
from popout.data.scribbles import resize_scribble
from popout.training.config import TrainConfig
from popout.training.examples import Planes


def squared(planes: Planes, size: int) -> Planes:
    shape = size, size
    return Planes(
        resize(planes.rgb, shape),
        resize_nearest(planes.nearness, shape),
        resize(planes.label, shape),
        resize_scribble(planes.scribble, shape),
    )


def moved(planes: Planes, config: TrainConfig, flip: bool, rng: np.random.Generator) -> Planes:
    """Flips, rotates and zooms a square example."""
    size = len(planes.rgb)
    angle = rng.uniform(-1, 1) * config.rotation * (rng.random() < 0.5)
    kept = 1 - rng.uniform(0, config.zoom)
    warp: np.ndarray = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, angle, 1 / kept)
    warp[:, 2] += rng.uniform(-0.5, 0.5, 2) * size * (1 / kept - 1)
    if config.flip and flip:
        warp[0] = (0, 0, size - 1) - warp[0]
    blending = cv2.INTER_LINEAR, cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_NEAREST
    return Planes(
        *(
            cv2.warpAffine(plane, warp, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)
            for plane, flags in zip(planes, blending, strict=True)
        )
    )


def jittered(rgb: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Brightness, contrast and saturation, as one colour matrix."""
    brightness, contrast, saturation = 1 + rng.uniform(-strength, strength, 3)
    mix = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    offset = np.full((3, 1), (1 - contrast) * rgb[::8, ::8].mean())
    return cv2.transform(rgb, brightness * np.hstack([contrast * mix, offset]))


def smooth_field(size: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def with_faults(nearness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Depth as other cameras give it: on another curve, blurred, misaligned, wavy or holed."""
    size = len(nearness)
    if np.isnan(nearness).all():
        return nearness
    nearness = nearness ** np.float32(np.exp(rng.uniform(-0.6, 0.6)))
    if rng.random() < 0.4:
        nearness = cv2.blur(nearness, (int(rng.integers(2, size // 24 + 3)),) * 2)
    if rng.random() < 0.3:
        nearness = np.roll(nearness, rng.integers(-size // 64, size // 64 + 1, 2), (0, 1))
    if rng.random() < 0.3:
        nearness = (nearness + smooth_field(size, 8, rng) * rng.uniform(0, 0.08)).clip(0, 1)
    if rng.random() < 0.25:
        nearness[smooth_field(size, 16, rng) > rng.uniform(0.7, 1.8)] = np.nan
    return nearness
