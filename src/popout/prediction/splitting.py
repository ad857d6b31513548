"""From a saliency map to its separate objects."""

from collections.abc import Iterator

import cv2
import numpy as np

from popout.data.depth import Depth
from popout.data.images import fit_within, resize_nearest, size_of
from popout.data.masks import THRESHOLD
from popout.data.objects import Box, Object, ranked
from popout.data.space import depth_window
from popout.ops.holes import fill_holes

_SPECK = 2e-4  # of the photo's area
_FAINT_SPECK, _FAINT = 2e-3, 0.75  # up to this area, a piece needs this mean probability
_SIDE = 96  # a piece is searched for jumps in depth at no more than this size
_JUMP = 0.035  # of the distance, between neighbouring pixels
_LEAST_PART = 0.06  # of a piece; a smaller part joins its neighbour
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def split_objects(saliency: np.ndarray, depth: Depth | None) -> list[Object]:
    """The objects of a uint8 map [H, W], best first: its pieces, cut apart where depth jumps."""
    size, objects = size_of(saliency), []
    for box, piece in _pieces(saliency > THRESHOLD):
        parts = [piece]
        if depth is not None:
            parts = _parts(piece, depth.metres[depth_window(depth, size, box.window)])
        for part in parts:
            area = np.count_nonzero(part) / saliency.size
            score = cv2.mean(saliency[box.window], part.view(np.uint8))[0] / 255
            if area >= (_SPECK if score >= _FAINT else _FAINT_SPECK):
                objects.append(Object.within(box, part, size, score, depth))
    return ranked(objects)


def _pieces(mask: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
    """Each connected piece that is no speck: its box, and its mask in there."""
    if (bounds := Box.around(mask)) is None:
        return
    inner = np.ascontiguousarray(mask[bounds.window]).view(np.uint8)
    _, owner, stats, _ = cv2.connectedComponentsWithStats(inner)
    for index, (x, y, width, height, area) in enumerate(stats.tolist()):
        if index and area >= _SPECK * mask.size:
            box = Box(x, y, x + width, y + height)
            yield box.shifted(bounds.left, bounds.top), owner[box.window] == index


def _parts(piece: np.ndarray, metres: np.ndarray) -> list[np.ndarray]:
    """The masks of the things in a piece that touch in the picture but not in depth."""
    size = fit_within(size_of(metres), _SIDE)
    inside = resize_nearest(piece.view(np.uint8), size).view(bool)
    metres = resize_nearest(metres, size)
    known = inside & np.isfinite(metres)
    readings = metres[known]
    if readings.size == 0 or np.ptp(readings) < _JUMP * readings.min():
        return [piece]
    z = cv2.medianBlur(fill_holes(metres, known), 3)
    is_smooth = cv2.morphologyEx(z, cv2.MORPH_GRADIENT, _NEIGHBOURS) < _JUMP * z
    # Eroding drops the strips of backdrop that a mask takes in along its edge.
    cores = cv2.erode((inside & is_smooth).view(np.uint8), _NEIGHBOURS)
    count, owner = cv2.connectedComponents(cores, connectivity=4)
    if count <= 2:
        return [piece]
    areas = np.bincount(owner.ravel())
    seeds = [k for k in range(1, count) if areas[k] >= _LEAST_PART * np.count_nonzero(inside)]
    if len(seeds) < 2:
        return [piece]
    # Cores that only a narrow neck parts, and no jump, are one thing.
    surface = cv2.connectedComponents((inside & is_smooth).view(np.uint8), connectivity=4)[1]
    things = np.unique(surface[np.isin(owner, seeds)])
    if len(things) < 2:
        return [piece]
    nearest = fill_holes(surface, np.isin(surface, things)).astype(np.float32)
    nearest = resize_nearest(nearest, size_of(piece))
    return [piece & (nearest == thing) for thing in things]
