"""From a photo and its depth to a network's input. It is NumPy only, and serves every caller."""

import cv2
import numpy as np

from popout.data.images import resize, resize_nearest
from popout.ops.holes import fill_holes

GEOMETRY_CHANNELS = 5
_EXPOSURE, _MOST_GAIN = 160, 40  # a dark photo's highlights are raised to this level, of 255
_UPRIGHT_SLOPE = 2.0  # nearness per image side at which a surface is drawn as tilted by 45 degrees
_RELIEF_SIDE, _RELIEF_GAIN = 12, 8.0  # relief is nearness less its mean over a 12th of the image


def input_planes(
    rgb: np.ndarray, nearness: np.ndarray | None, size: int, geometry: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The colour [3, size, size] and depth [1 or 5, size, size] that a model takes, in float32.

    Args:
        rgb: a uint8 photo [H, W, 3]. It is scaled to -1..1.
        nearness: [H, W] in 0..1 with NaN for holes, or None. It is scaled to 0.25..1, with 0
            wherever it is unknown.
        size: the side of the square that both are stretched to.
        geometry: the model's setting of that name. It brightens a dark photo, and adds the four
            channels of `surface_planes` to the depth.
    """
    colour = resize(rgb, (size, size))
    gain = _exposure_gain(colour) if geometry else 1.0
    colour = np.minimum(colour.transpose(2, 0, 1) * np.float32(gain / 127.5) - 1, 1)
    depth = np.zeros((GEOMETRY_CHANNELS if geometry else 1, size, size), np.float32)
    if nearness is not None:
        nearness = resize_nearest(nearness, (size, size))
        known = np.isfinite(nearness)
        np.copyto(depth[0], 0.25 + 0.75 * nearness, where=known)
        if geometry and known.any():
            depth[1:] = surface_planes(fill_holes(nearness, known))
    return np.ascontiguousarray(colour), depth


def surface_planes(nearness: np.ndarray) -> list[np.ndarray]:
    """Four maps in -1..1 of a square one without holes: nearness, a normal's x and y, and relief.

    They are shaded like a picture, which a network that was pretrained on photos can read.
    Nearness has no unit, so metric and relative depth look alike.
    """
    size = len(nearness)
    smooth = cv2.GaussianBlur(nearness, (0, 0), size / 384)
    per_side = size / 8 / _UPRIGHT_SLOPE  # Sobel's kernel multiplies a slope by 8
    across = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, scale=per_side)
    down = cv2.Sobel(smooth, cv2.CV_32F, 0, 1, scale=per_side)
    length = np.sqrt(across * across + down * down + 1)
    coarse = cv2.blur(resize(smooth, (_RELIEF_SIDE * 2,) * 2), (3, 3))
    relief = np.tanh(_RELIEF_GAIN * (smooth - resize(coarse, (size, size))))
    return [2 * nearness - 1, across / length, down / length, relief]


def _exposure_gain(rgb: np.ndarray) -> float:
    highlights = np.percentile(rgb[::8, ::8], 99)
    return float(np.clip(_EXPOSURE / max(highlights, 1), 1, _MOST_GAIN))
