"""Depth as other cameras give it, and depth that is plain wrong. Maps are square nearness."""

import cv2
import numpy as np

from popout.data.images import resize, resize_nearest
from popout.training.augment import blurred, log_uniform, smooth_field, stretched

_EDGE = 0.04  # a jump in nearness that casts a shadow


def with_depth_faults(nearness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """On another curve, and then with the faults of stereo matching or of an active sensor."""
    if np.isnan(nearness).all():
        return nearness
    nearness = stretched(nearness) ** np.float32(np.exp(rng.uniform(-0.6, 0.6)))
    size, kind = len(nearness), rng.random()
    if kind < 0.3:
        nearness = _as_stereo(nearness, rng)
    elif kind < 0.65:
        nearness = _as_active_sensor(nearness, rng)
    if rng.random() < 0.25:  # not quite aligned with the photo
        shift = rng.uniform(-size / 64, size / 64, 2).astype(np.float32)
        nearness = _displaced(nearness, *shift)
    if rng.random() < 0.4:
        levels = 255 if rng.random() < 0.6 else int(log_uniform(24, 255, rng))
        nearness = np.rint(nearness * levels) / levels
    return stretched(nearness)


def wrong_depth(nearness: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of no use for its photo: reversed, turned over, noise, or the `other` photo's."""
    kind = rng.random()
    if kind < 0.35:
        return 1 - nearness
    if kind < 0.65:
        return np.ascontiguousarray(nearness[::-1, :: rng.choice([1, -1])])
    if kind < 0.9 and np.isfinite(other).any():
        return other
    return stretched(smooth_field(len(nearness), int(log_uniform(3, 96, rng)), rng))


def _as_stereo(nearness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Swollen, blurred and wavy, with patches that were matched wrongly."""
    size = len(nearness)
    holes, nearness = np.isnan(nearness), np.nan_to_num(nearness)
    swelling = int(rng.integers(1, size // 48 + 2))
    nearness = cv2.dilate(nearness, np.ones((swelling, swelling), np.uint8))
    reach = rng.uniform(0, size / 100)
    nearness = _displaced(nearness, *(smooth_field(size, 20, rng) * reach for _ in range(2)))
    nearness += smooth_field(size, 8, rng) * rng.uniform(0, 0.06)
    if rng.random() < 0.3:
        nearness += (smooth_field(size, 12, rng) > 1.7) * np.float32(rng.uniform(-0.3, 0.3))
    return np.where(holes, np.nan, blurred(nearness, log_uniform(0.5, size / 70, rng)))


def _as_active_sensor(nearness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ragged and grainy, with holes beside edges, on dark or shiny patches and along the frame."""
    size = len(nearness)
    rag = rng.uniform(0, size / 256)
    nearness = _displaced(nearness, *(smooth_field(size, size // 5, rng) * rag for _ in range(2)))
    grain = smooth_field(size, int(size * rng.uniform(0.15, 0.6)), rng)
    nearness += grain * log_uniform(0.0005, 0.012, rng)
    if rng.random() < 0.7:
        width = int(rng.integers(2, size // 40 + 4))
        across, down = (int(rng.integers(width)) for _ in range(2))
        kernel = np.ones((width, width), np.uint8)
        nearest = cv2.dilate(np.nan_to_num(nearness), kernel, anchor=(across, down))
        is_patchy = smooth_field(size, 24, rng) > rng.uniform(-1.5, 0.5)
        nearness[(nearest - nearness > _EDGE) & is_patchy] = np.nan
    if rng.random() < 0.6:
        blots = (
            smooth_field(size, int(log_uniform(10, 80, rng)), rng) + smooth_field(size, 4, rng) / 2
        )
        nearness[blots > rng.uniform(1.2, 2.6)] = np.nan
    if rng.random() < 0.5:
        top, left, bottom, right = rng.integers(size // 14 + 1, size=4)
        inner = nearness[top : size - bottom, left : size - right]
        nearness = np.pad(inner, ((top, bottom), (left, right)), constant_values=np.nan)
    if rng.random() < 0.15:  # few pixels, as a phone's or a time-of-flight camera has
        coarse = resize_nearest(nearness, (int(size * rng.uniform(0.2, 0.5)),) * 2)
        nearness = (resize if rng.random() < 0.5 else resize_nearest)(coarse, (size, size))
    return nearness


def _displaced(nearness: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Each pixel takes the value that lies so many pixels away."""
    rows, columns = np.indices(nearness.shape, np.float32)
    return cv2.remap(
        nearness, columns + across, rows + down, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
    )
