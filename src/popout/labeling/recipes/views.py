"""The four views of SAM-PAG's image transformation branch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from popout.data.images import Size, resize


class View(NamedTuple):
    """How an image and its (x, y) points enter the view, and how a map that spans it comes back."""

    image: Callable[[np.ndarray], np.ndarray]
    points: Callable[[np.ndarray, Size], np.ndarray]
    restore: Callable[[np.ndarray], np.ndarray]


def _halved(size: tuple[int, ...]) -> Size:
    return max(size[0] // 2, 1), max(size[1] // 2, 1)


VIEWS = {
    "original": View(np.asarray, lambda points, size: points, np.asarray),
    "scaled": View(
        lambda image: resize(image, _halved(image.shape)),
        lambda points, size: (points + 0.5) * np.divide(_halved(size), size)[::-1] - 0.5,
        np.asarray,
    ),
    "rotated": View(
        lambda image: np.ascontiguousarray(np.rot90(image)),
        lambda points, size: np.stack([points[:, 1], size[1] - 1 - points[:, 0]], axis=1),
        lambda grid: np.rot90(grid, -1),
    ),
    "flipped": View(
        lambda image: np.ascontiguousarray(np.fliplr(image)),
        lambda points, size: np.stack([size[1] - 1 - points[:, 0], points[:, 1]], axis=1),
        np.fliplr,
    ),
}
