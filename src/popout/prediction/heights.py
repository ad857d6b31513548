"""How far objects stand out from the table, floor or wall that holds them."""

from collections.abc import Sequence

import numpy as np

from popout.data.depth import Depth
from popout.data.images import resize_nearest, size_of
from popout.data.objects import Object, ids_of
from popout.data.space import rays
from popout.ops.planes import largest_plane

_SAMPLES_ACROSS = 120
_MOST_PLANES, _LEAST_SHARE = 5, 0.04  # of the background
_TOLERANCE = 0.006  # in 1 / metres, since a sensor's noise grows with the square of the distance
_TOUCHING = 0.02  # metres


def heights(objects: Sequence[Object], depth: Depth) -> list[float | None]:
    """Each object's top above its supporting plane, in metres; None if either is not measured.

    That plane is the one which the object's nearest side touches, so a poster's is its wall.
    """
    planes, found = _planes(objects, depth), list[float | None]()
    for each in objects:
        if each.points is None or not len(planes):
            found.append(None)
            continue
        # A plane is n . point = 1, and the camera is on its upper side.
        above = (1 - each.points @ planes.T) / np.linalg.norm(planes, axis=1)
        bottoms, tops = np.percentile(above, (3, 97), axis=0)
        gaps = np.abs(bottoms)
        found.append(float(tops[gaps <= gaps.min() + _TOUCHING].min()))
    return found


def _planes(objects: Sequence[Object], depth: Depth) -> np.ndarray:
    """The large planes [P, 3] of the background."""
    is_free = np.isfinite(depth.metres)
    if objects:
        is_free &= resize_nearest(ids_of(objects, objects[0].photo_size), size_of(is_free)) == 0
    stride = 1 + max(is_free.shape) // _SAMPLES_ACROSS
    rows, columns = (stride * axis for axis in np.nonzero(is_free[::stride, ::stride]))
    places = np.stack([*rays(depth, rows, columns), np.ones(len(rows))], axis=1)
    values, planes = 1 / depth.metres[rows, columns], list[np.ndarray]()
    least = max(_LEAST_SHARE * len(values), 3)
    while len(planes) < _MOST_PLANES and len(values) >= least:
        plane = largest_plane(places, values, _TOLERANCE)
        is_off = np.abs(places @ plane - values) > _TOLERANCE
        if np.count_nonzero(~is_off) < least:
            break
        planes.append(plane)
        places, values = places[is_off], values[is_off]
    return np.reshape(planes, (-1, 3))
