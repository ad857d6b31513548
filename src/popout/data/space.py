"""Where the pixels of a mask are in space.

The camera's frame is in metres, with x to the right, y down and z forward.
"""

from typing import NamedTuple

import cv2
import numpy as np

from popout.data.depth import Depth
from popout.data.images import Size
from popout.data.notices import warn_once
from popout.ops.holes import fill_holes

_RIM = 2  # pixels inside a mask's edge, where a sensor mixes the object with what is behind it
_SPREADS = 5.0  # robust standard deviations; a point farther from the median depth is a stray
_MAD_TO_SIGMA = 1.48
_TAIL = 0.01  # of the depths at each end, left out of an object's extent in z


class Body(NamedTuple):
    """`position` is the middle of the visible surface, and `size` its extent in x, y and z."""

    position: tuple[float, float, float]
    size: tuple[float, float, float]
    points: np.ndarray


def rays(depth: Depth, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x / z for each of the map's `columns`, and y / z for each of its `rows`."""
    if not depth.is_camera_given:
        warn_once(
            "positions and sizes assume a usual camera; give its fx, fy, cx and cy as intrinsics"
        )
    fx, fy, cx, cy = depth.camera
    return ((columns - cx) / fx).astype(np.float32), ((rows - cy) / fy).astype(np.float32)


def measure(depth: Depth, mask: np.ndarray, window: tuple[slice, slice]) -> Body | None:
    """The body of a boolean `mask` over this `window` of the map. None if nothing is measured.

    Holes and doubtful pixels take the depth of the nearest sound one, so the outline alone decides
    how much each side counts. They are left out of `points`, [N, 3].
    """
    metres = depth.metres[window]
    sound = _sound_pixels(metres, mask, depth.camera[0])
    if not sound.any():
        return None
    z = cv2.medianBlur(fill_holes(metres, sound), 5)
    across, down = rays(depth, *(np.arange(axis.start, axis.stop) for axis in window))
    surface = np.stack([(across * z)[mask], (down[:, None] * z)[mask], z[mask]])
    areas = surface[2] ** 3  # what a pixel covers of a flat surface grows so
    x, y, centre = (surface @ areas / areas.sum()).tolist()
    width, height = np.ptp(surface[:2], axis=1) + centre / np.array(depth.camera[:2])
    depths, tail = np.sort(surface[2]), int(_TAIL * len(areas))
    points = np.stack([(across * metres)[sound], (down[:, None] * metres)[sound], metres[sound]], 1)
    size = float(width), float(height), float(depths[-1 - tail] - depths[tail])
    return Body((x, y, centre), size, points)


def depth_window(depth: Depth, photo: Size, window: tuple[slice, slice]) -> tuple[slice, slice]:
    """The part of the map, never empty, that shows this window of the photo."""
    rows, columns = (
        slice(axis.start * own // side, -(-axis.stop * own // side))
        for axis, own, side in zip(window, depth.metres.shape, photo, strict=True)
    )
    return rows, columns


def _sound_pixels(metres: np.ndarray, mask: np.ndarray, focal: float) -> np.ndarray:
    """Measured, clear of the rim if the object is wide enough, and not seen through a gap."""
    known = mask & np.isfinite(metres)
    for rim in range(_RIM, -1, -1):
        kernel = np.ones((2 * rim + 1,) * 2, np.uint8)
        core = known & cv2.erode(mask.view(np.uint8), kernel, borderValue=0).view(bool)
        if 4 * np.count_nonzero(core) > np.count_nonzero(known):
            break
    else:
        return known
    sample = metres[core]
    sample = sample[:: 1 + len(sample) // 500]
    median = _median(sample)
    spread = _SPREADS * _MAD_TO_SIGMA * _median(np.abs(sample - median))
    half_width = max(mask.shape) * median / focal / 2  # a thing may be as deep as it is wide
    return core & (np.abs(metres - median) <= max(spread, half_width))


def _median(values: np.ndarray) -> float:
    """Always one of the values, and without `np.median`'s overhead on small arrays."""
    return float(np.sort(values)[len(values) // 2])
