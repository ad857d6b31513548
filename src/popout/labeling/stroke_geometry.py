"""Splitting a scribble into strokes, and choosing prompt points on them."""

import cv2
import numpy as np

_MOST_POINTS = 400


def split_strokes(drawn: np.ndarray, most: int) -> list[np.ndarray]:
    """The centre line of each connected stroke as points [N, 2] in (x, y), longest first.

    Beyond `most` strokes, the shortest join their nearest neighbour, which bounds the work.
    """
    drawn = np.pad(drawn, 1).view(np.uint8)
    _, owner = cv2.connectedComponents(drawn, connectivity=8)
    # A wide brush spills over the object's edge; its middle does not.
    inset = cv2.distanceTransform(drawn, cv2.DIST_L2, 3)
    ridge = (inset > 0) & (inset >= cv2.dilate(inset, np.ones((3, 3), np.uint8)) - 0.5)
    rows, columns = np.divmod(np.flatnonzero(ridge), ridge.shape[1])
    if len(rows) == 0:
        return []
    owners = owner[rows, columns]
    order = np.argsort(owners, kind="stable")
    points = np.stack([columns, rows], axis=1)[order] - 1
    strokes = sorted(np.split(points, np.flatnonzero(np.diff(owners[order])) + 1), key=len)[::-1]
    kept = strokes[:most]
    centres = np.array([stroke.mean(axis=0) for stroke in kept])
    for extra in strokes[most:]:
        nearest = distances(centres, extra.mean(axis=0)).argmin()
        kept[nearest] = np.concatenate([kept[nearest], extra])
    return [stroke[:: 1 + len(stroke) // _MOST_POINTS] for stroke in kept]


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
