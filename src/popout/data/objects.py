"""The separate objects of a label or a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from popout.data.images import Size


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
    """

    id: int
    score: float
    box: Box
    patch: np.ndarray = field(repr=False)
    photo_size: Size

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


def objects_from_ids(ids: np.ndarray, scores: Sequence[float]) -> list[Object]:
    """The objects of an integer map [H, W] that holds 0 for nothing and k for `scores[k - 1]`.

    They come best first and are numbered afresh from 1. One without a pixel is left out.
    """
    objects: list[Object] = []
    size = ids.shape[0], ids.shape[1]
    boxes = _boxes(ids, len(scores))
    for index in np.argsort(np.negative(scores), kind="stable").tolist():
        box = boxes[index]
        if box.left < box.right:
            patch = ids[box.window] == index + 1
            objects.append(Object(len(objects) + 1, float(scores[index]), box, patch, size))
    return objects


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
