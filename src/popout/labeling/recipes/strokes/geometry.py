"""Splitting a scribble into strokes, and choosing prompt points on them."""

from dataclasses import dataclass

import cv2
import numpy as np

from popout.data.images import fit_within, size_of
from popout.data.objects import Box
from popout.data.scene import WORKING_SIDE
from popout.data.scribbles import resize_scribble
from popout.runtime.errors import PopoutError

MOST_STROKES = 500
_MOST_POINTS = 400  # of one stroke
_DOT_LENGTH = 1.5  # in pen widths; a shorter stroke says nothing of its object's size


class TooManyStrokes(PopoutError):
    """The message lacks the scribble's name, which the caller adds."""


@dataclass(frozen=True, eq=False)
class Stroke:
    """One connected stroke in the photo's pixels.

    `points` [N, 2] are its centre line as (x, y), and `ink` is the boolean mask inside `box`.
    """

    points: np.ndarray
    box: Box
    ink: np.ndarray
    pen: float

    @property
    def length(self) -> float:
        """From end to end, as the crow flies."""
        return float(np.hypot(*np.ptp(self.points, axis=0)))

    @property
    def is_dot(self) -> bool:
        return self.length < _DOT_LENGTH * self.pen


def split_strokes(drawn: np.ndarray) -> list[Stroke]:
    """The connected strokes of a boolean map [H, W], longest first."""
    if (bounds := Box.around(drawn)) is None:
        return []
    inked = np.ascontiguousarray(drawn[bounds.window]).view(np.uint8)
    count, owner, boxes, _ = cv2.connectedComponentsWithStats(inked, connectivity=8)
    if count - 1 > MOST_STROKES:
        raise TooManyStrokes(
            f"has {count - 1} separate object strokes, and the limit is {MOST_STROKES}; "
            "erase stray dots, or split the photo"
        )
    strokes = []
    for index, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        ink = owner[y : y + height, x : x + width] == index
        left, top = bounds.left + x, bounds.top + y
        points, pen = centre_line(ink, _MOST_POINTS)
        box = Box(left, top, left + width, top + height)
        strokes.append(Stroke(points + box[:2], box, ink, pen))
    return sorted(strokes, key=lambda stroke: -stroke.length)


def centre_line(ink: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """At most `most` points [N, 2] along the middle of what is drawn, and the pen's width.

    A wide brush spills over the object's edge; its middle does not.
    """
    small = resize_scribble(ink.view(np.uint8), fit_within(size_of(ink), WORKING_SIDE))
    inset = cv2.distanceTransform(np.pad(small, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    ridge = (inset > 0) & (inset >= cv2.dilate(inset, np.ones((3, 3), np.uint8)) - 0.5)
    rows, columns = np.divmod(np.flatnonzero(ridge), ridge.shape[1])
    scale = np.divide(ink.shape, small.shape)[::-1]
    points = (np.stack([columns, rows], axis=1) + 0.5) * scale - 0.5
    return points[:: 1 + len(points) // most], 2 * float(inset.max() * scale.max())


def distances(points: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - point, axis=-1)


def central_point(points: np.ndarray) -> np.ndarray:
    return points[distances(points, points.mean(axis=0)).argmin()]


def farthest_points(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct points, each as far as can be from the others, ends first."""
    chosen = [points[distances(points, points.mean(axis=0)).argmax()]]
    gaps = distances(points, chosen[0])
    while len(chosen) < count and gaps.max() > 0:
        chosen.append(points[gaps.argmax()])
        gaps = np.minimum(gaps, distances(points, chosen[-1]))
    return np.array(chosen)


def even_points(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` points in the middles of equal pieces, so none is on a stroke's tip."""
    centres = farthest_points(points, count)
    for _ in range(5):
        piece = distances(points[:, None], centres).argmin(axis=1)
        centres = np.array([central_point(points[piece == index]) for index in np.unique(piece)])
    return centres
