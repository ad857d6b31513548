"""Pictures for people: strokes and masks over a photo, and depth in colour."""

import cv2
import numpy as np

from popout.data.depth import Depth
from popout.data.images import resize, size_of
from popout.data.scribbles import COLOURS, resize_scribble

_TINT = np.array([255, 214, 0], np.uint8)


def with_strokes(rgb: np.ndarray, scribble: np.ndarray | None) -> np.ndarray:
    if scribble is None:
        return rgb
    scribble = resize_scribble(scribble, size_of(rgb))
    return np.where(scribble[..., None] > 0, COLOURS[scribble], rgb)


def with_mask(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The photo with its background dimmed and the object outlined. `mask` is bool or 0..255."""
    opacity = resize(mask * np.uint8(255) if mask.dtype == bool else mask, size_of(rgb))
    light = cv2.convertScaleAbs(opacity, alpha=0.65, beta=255 * 0.35)
    picture = cv2.multiply(rgb, cv2.merge([light] * 3), scale=1 / 255)
    outlines, _ = cv2.findContours(
        (opacity > 128).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
    )
    cv2.drawContours(picture, outlines, -1, _TINT.tolist(), max(round(max(rgb.shape) / 400), 1))
    return picture


def depth_picture(depth: Depth) -> np.ndarray:
    """Near is yellow, far is purple, and holes are black."""
    nearness = depth.nearness()
    levels = (np.nan_to_num(nearness) * 255).astype(np.uint8)
    return (
        cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
        * np.isfinite(nearness)[..., None]
    )
