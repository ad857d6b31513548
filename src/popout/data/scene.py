"""A photo with its depth and strokes, decoded and at one size."""

from dataclasses import dataclass

import cv2
import numpy as np

from popout.data.decoding import ImageLike
from popout.data.depth import Depth, DepthOptions, read_depth
from popout.data.images import Photo, Size, decode_photo, shrink, size_of
from popout.data.masks import THRESHOLD
from popout.data.scribbles import ScribbleLike, read_scribble

WORKING_SIDE = 1024  # no model looks at more, so time and memory stop growing here
_PALE, _DARK = 200, 64  # grey levels


@dataclass(frozen=True)
class Scene:
    """`photo` and `scribble` are at full size; `rgb` and `depth` at most `WORKING_SIDE` long.

    `original` is the photo before its transparent parts were filled.
    """

    photo: np.ndarray
    rgb: np.ndarray
    depth: Depth | None = None
    scribble: np.ndarray | None = None
    original: Photo | None = None

    @property
    def size(self) -> Size:
        return size_of(self.photo)


def read_scene(
    photo: ImageLike,
    depth: ImageLike | None = None,
    scribble: ScribbleLike | None = None,
    options: DepthOptions | None = None,
) -> Scene:
    original = decode_photo(photo)
    pixels = original.over(255)
    size = size_of(pixels)
    return Scene(
        pixels,
        shrink(original.over(_DARK) if _is_lost_on_white(original) else pixels, WORKING_SIDE),
        None if depth is None else read_depth(depth, size, WORKING_SIDE, options or DepthOptions()),
        None if scribble is None else read_scribble(scribble, size, size),
        original,
    )


def _is_lost_on_white(photo: Photo) -> bool:
    """Whether the edge of what is opaque is mostly so pale that a model would not see it."""
    if photo.opacity is None:
        return False
    solid = (photo.opacity > THRESHOLD).view(np.uint8)
    edge = solid - cv2.erode(solid, np.ones((5, 5), np.uint8))
    return bool(min(cv2.mean(photo.colours, edge)[:3]) > _PALE)
