"""A photo with its depth and strokes, decoded and at one size."""

from dataclasses import dataclass

import numpy as np

from popout.data.decoding import ImageLike
from popout.data.depth import Depth, DepthOptions, read_depth
from popout.data.images import Size, read_photo, shrink, size_of
from popout.data.scribbles import ScribbleLike, read_scribble

WORKING_SIDE = 1024  # no model looks at more, so time and memory stop growing here


@dataclass(frozen=True)
class Scene:
    """`photo` and `scribble` are at full size; `rgb` and `depth` at most `WORKING_SIDE` long."""

    photo: np.ndarray
    rgb: np.ndarray
    depth: Depth | None = None
    scribble: np.ndarray | None = None

    @property
    def size(self) -> Size:
        return size_of(self.photo)


def read_scene(
    photo: ImageLike,
    depth: ImageLike | None = None,
    scribble: ScribbleLike | None = None,
    options: DepthOptions | None = None,
) -> Scene:
    pixels = read_photo(photo)
    size = size_of(pixels)
    return Scene(
        pixels,
        shrink(pixels, WORKING_SIDE),
        None if depth is None else read_depth(depth, size, WORKING_SIDE, options or DepthOptions()),
        None if scribble is None else read_scribble(scribble, size, size),
    )
