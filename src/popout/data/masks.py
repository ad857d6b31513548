"""Dense masks and saliency maps."""

import cv2
import numpy as np

from popout.data.images import ImageLike, name_of, read_pixels, to_8_bit
from popout.runtime.errors import PopoutError


def read_map(source: ImageLike, kind: str = "saliency map") -> np.ndarray:
    """A uint8 map [H, W]: the grey values, the brightest channel, or a cut-out's opacity."""
    pixels = to_8_bit(read_pixels(source, kind), name_of(source, kind))
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] == 4 and pixels[..., 3].min() < 255:
        return np.ascontiguousarray(pixels[..., 3])
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def read_mask(source: ImageLike) -> np.ndarray:
    """The object as booleans [H, W]: above 128, or the one value that is not 0."""
    values = read_map(source, "mask")
    top = int(values.max())
    if top > 128 or top == 0:
        return values > 128
    mask = values == top
    if np.count_nonzero(values) != np.count_nonzero(mask):
        raise PopoutError(
            f"{name_of(source, 'mask')}: has several values from 1 to {top}, like a scribble or a "
            "class map; save the object as 255 on 0"
        )
    return mask


def looks_like_strokes(mask: np.ndarray) -> bool:
    """Whether a mask is thin everywhere, as lines drawn with a pen are."""
    thickest = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).max()
    return bool(0 < thickest <= max(0.025 * max(mask.shape), 3) and mask.mean() < 0.25)
