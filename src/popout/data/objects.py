"""The separate objects of a label or a prediction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from popout.data.depth import Depth
from popout.data.images import Size, resize_nearest
from popout.data.space import Body, depth_window, measure


class Box(NamedTuple):
    """In pixels. `right` and `bottom` are one past the object, as Pillow's `crop` takes them."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, mask: np.ndarray) -> "Box | None":
        """The smallest box that holds a boolean mask [H, W]; None if the mask is empty."""
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(x, y, x + width, y + height) if width else None

    @property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns, to index an image with."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def shifted(self, right: int, down: int) -> "Box":
        return Box(self.left + right, self.top + down, self.right + right, self.bottom + down)

    def padded(self, margin: int, size: Size) -> "Box":
        """Grown by `margin` pixels on each side, but not beyond an image of `size` (h, w)."""
        return Box(
            max(self.left - margin, 0),
            max(self.top - margin, 0),
            min(self.right + margin, size[1]),
            min(self.bottom + margin, size[0]),
        )


@dataclass(frozen=True, eq=False)
class Object:
    """One object in a photo of `photo_size` (h, w).

    `id` counts from 1, and `score` in 0..1 ranks the objects of a photo. `patch` is the boolean
    mask inside `box`, so that many objects cost no more memory than they cover.

    `distance`, `position`, `size` and `points` are in metres in the camera's frame: x right, y down
    and z forward. They are None unless `depth` is metric and has a reading on the object.
    """

    id: int
    score: float
    box: Box
    patch: np.ndarray = field(repr=False)
    photo_size: Size
    depth: Depth | None = field(default=None, repr=False)

    @classmethod
    def within(
        cls, box: Box, mask: np.ndarray, photo_size: Size, score: float, depth: Depth | None
    ) -> "Object":
        """From a mask, not empty, of the part of the photo in `box`. It has no `id` yet."""
        tight = Box.around(mask)
        assert tight is not None
        patch = np.ascontiguousarray(mask[tight.window])
        return cls(0, score, tight.shifted(box.left, box.top), patch, photo_size, depth)

    @property
    def mask(self) -> np.ndarray:
        """Boolean [H, W], at the photo's size."""
        mask = np.zeros(self.photo_size, bool)
        mask[self.box.window] = self.patch
        return mask

    @property
    def area(self) -> int:
        """In pixels."""
        return int(np.count_nonzero(self.patch))

    @property
    def position(self) -> tuple[float, float, float] | None:
        """The centroid (x, y, z) of the surface that the camera sees."""
        return self._body and self._body.position

    @property
    def distance(self) -> float | None:
        """From the camera to `position`, in a straight line."""
        return self._body and math.hypot(*self._body.position)

    @property
    def size(self) -> tuple[float, float, float] | None:
        """That surface's extent along x, y and z."""
        return self._body and self._body.size

    @property
    def points(self) -> np.ndarray | None:
        """Its sound readings, float32 [N, 3]: none from holes, the rim, or what lies behind."""
        return self._body and self._body.points

    def patch_at(self, shape: tuple[int, ...]) -> np.ndarray:
        return resize_nearest(self.patch.view(np.uint8), (shape[0], shape[1])).view(bool)

    @cached_property
    def _body(self) -> Body | None:
        if self.depth is None or not self.depth.is_metric:
            return None
        window = depth_window(self.depth, self.photo_size, self.box.window)
        return measure(self.depth, self.patch_at(self.depth.metres[window].shape), window)


def ranked(objects: Sequence[Object]) -> list[Object]:
    """Best first, and numbered so from 1."""
    in_order = sorted(objects, key=lambda found: -found.score)
    return [replace(found, id=number) for number, found in enumerate(in_order, 1)]


def with_depth(objects: Sequence[Object], depth: Depth | None) -> list[Object]:
    return [replace(found, depth=depth) for found in objects]


def objects_from_ids(ids: np.ndarray, scores: Sequence[float]) -> list[Object]:
    """The objects of an integer map [H, W] that holds 0 for nothing and k for `scores[k - 1]`.

    They come best first and are numbered afresh from 1. One without a pixel is left out.
    """
    size = ids.shape[0], ids.shape[1]
    return ranked(
        [
            Object(0, float(score), box, ids[box.window] == number, size)
            for number, (score, box) in enumerate(
                zip(scores, _boxes(ids, len(scores)), strict=True), 1
            )
            if box.left < box.right
        ]
    )


def _boxes(ids: np.ndarray, count: int) -> list[Box]:
    """Around the ids 1 to `count`, in one pass: from the runs of equal ids along the rows."""
    height, width = ids.shape
    is_start = np.ones(ids.shape, bool)
    np.not_equal(ids[:, 1:], ids[:, :-1], out=is_start[:, 1:])
    starts = np.flatnonzero(is_start)
    rows, columns = np.divmod(starts, width)
    ends = columns + np.diff(starts, append=ids.size)
    owners = ids[rows, columns].astype(np.intp)
    first, last = np.full((count + 1, 2), (width, height)), np.zeros((count + 1, 2), int)
    np.minimum.at(first, owners, np.stack([columns, rows], axis=1))
    np.maximum.at(last, owners, np.stack([ends, rows + 1], axis=1))
    return [Box(*edges) for edges in np.hstack([first, last])[1:].tolist()]


def ids_of(objects: Sequence[Object], size: Size) -> np.ndarray:
    """A uint16 map [H, W] with each object's `id`, and 0 for nothing."""
    ids = np.zeros(size, np.uint16)
    for found in objects:
        ids[found.box.window][found.patch] = found.id
    return ids
