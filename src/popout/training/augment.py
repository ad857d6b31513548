"""Random changes to an example's geometry and colours, and the random fields they use."""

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


def random_affine(
    planes: Planes, config: TrainConfig, flip: bool, rng: np.random.Generator
) -> Planes:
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


def log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return low * (high / low) ** rng.random()


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    """About a Gaussian blur, at a cost that does not grow with `sigma`."""
    return cv2.stackBlur(image, (2 * round(2 * sigma) + 1,) * 2)


def stretched(nearness: np.ndarray) -> np.ndarray:
    """Back to 0..1, as a map that is read from a file is."""
    sample = nearness[::3, ::3]
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, (0.5, 99.5)).tolist() if sample.size else (0, 0)
    return ((nearness - low) / max(high - low, 1e-4)).clip(0, 1)
