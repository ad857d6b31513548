"""The table, floor or wall behind the objects, found in depth."""

import cv2
import numpy as np

from popout.data.images import fit_within, resize_nearest, size_of
from popout.data.scene import Scene
from popout.labeling.recipes.strokes.grid import Grid
from popout.ops.planes import largest_plane

_SIDE = 256  # as fine as SAM's masks
_TOLERANCE = 0.012  # of the scene's range of nearness
_LEAST_SHARE = 0.25  # of the measured pixels; a smaller plane may be an object's own face


def supporting_plane(scene: Scene, background: np.ndarray) -> tuple[np.ndarray, Grid] | None:
    """A map that is 1 on the largest plane and 0 elsewhere, and its grid.

    None without depth, or unless the plane is known to be a backdrop: the `background` points
    [N, 2] lie on it or, if there are none, much of the photo's frame does.
    """
    if scene.depth is None:
        return None
    nearness = scene.depth.nearness()
    nearness = resize_nearest(nearness, fit_within(size_of(nearness), _SIDE))
    on_plane = np.abs(nearness - _plane_map(nearness)) < _TOLERANCE
    grid, known = Grid.over(scene.size, size_of(nearness)), np.isfinite(nearness)
    if len(background):
        hits, measured = (grid.covers(each, background).sum() for each in (on_plane, known))
    else:
        inner = cv2.erode(known.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=0)
        hits, measured = (np.count_nonzero(each & (inner == 0)) for each in (on_plane, known))
    if on_plane.sum() < _LEAST_SHARE * known.sum() or hits <= measured / 3:
        return None
    return on_plane.astype(np.float32), grid


def _plane_map(nearness: np.ndarray) -> np.ndarray:
    """The nearness that the largest plane would have at each pixel."""
    rows, columns = np.nonzero(np.isfinite(nearness))
    if len(rows) < 3:
        return np.full_like(nearness, np.nan)
    places = np.stack([columns, rows, np.ones(len(rows))], axis=1)
    across, down, offset = largest_plane(places, nearness[rows, columns], _TOLERANCE)
    return across * np.arange(nearness.shape[1]) + down * np.arange(len(nearness))[:, None] + offset
