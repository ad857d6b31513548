"""Gaussian filtering in five dimensions on the permutohedral lattice (Adams et al. 2010)."""

from typing import NamedTuple

import numpy as np

from popout.ops.kernels import serial

_D = 5  # x, y and three colours
_CORNERS = _D + 1
_KEY_BITS = 12  # for each of a lattice point's five free coordinates, divided by six
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Lattice(NamedTuple):
    """Each pixel's six enclosing points and weights, and each point's neighbours along six axes.

    Point 0 stands for every point that no pixel touches, and always holds 0.
    """

    corners: np.ndarray
    weights: np.ndarray
    neighbours: np.ndarray


def build_lattice(image: np.ndarray, spatial: float, colour: float) -> Lattice:
    """For the kernel with these standard deviations on a uint8 image [H, W, 3]."""
    if max(max(image.shape) / spatial, 255 / colour) > 600:
        raise ValueError("the kernel is too narrow for a lattice key; widen it")
    spread = np.sqrt(2 / 3) * _CORNERS / np.sqrt(np.arange(1, 6) * np.arange(2, 7))
    scales = (spread / np.array([spatial] * 2 + [colour] * 3)).astype(np.float32)
    return Lattice(*_build(np.ascontiguousarray(image), scales))


@serial
def _unit(axis: int) -> int:
    """What a key gains when one coordinate gains six. The last follows from the rest."""
    return (1 << (3 + _KEY_BITS * axis)) if axis < _D else 0


@serial
def _slot(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    """Where a key is, or belongs, in an open-addressed table of point numbers."""
    mask = np.uint64(len(table) - 1)
    mixed = np.uint64(key) * _MIX
    slot = (((mixed ^ (mixed >> np.uint64(32))) * _MIX) >> np.uint64(32)) & mask
    while table[slot] != 0 and keys[np.uint32(table[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot  # type: ignore[return-value]


@serial
def _enclose_row(
    row: np.ndarray, y: int, scales: np.ndarray, weights: np.ndarray, keys: np.ndarray
) -> None:
    """The simplex around each pixel of a row. Pixels are innermost so that the loops vectorise.

    A key holds a point's remainder modulo six, and then each coordinate's quotient.
    """
    width = len(row)
    offset, rank = np.empty((_CORNERS, width), np.float32), np.zeros((_CORNERS, width), np.int32)
    cell, running = np.empty((_CORNERS, width), np.int32), np.zeros(width, np.float32)
    excess, feature = np.zeros(width, np.int32), np.zeros(width, np.float32)
    for axis in range(_D, -1, -1):
        for x in range(width):
            value = row[x, axis - 3] if axis > 2 else y if axis == 2 else x * axis
            feature[x] = np.float32(value) * scales[max(axis - 1, 0)]
        for x in range(width):
            lifted = (running[x] - np.float32(axis) * feature[x]) * np.float32(1 / _CORNERS)
            nearest = np.rint(lifted)
            offset[axis, x], cell[axis, x] = lifted - nearest, np.int32(nearest)
            excess[x] += np.int32(nearest)
            running[x] += feature[x]
    for i in range(_D):
        for j in range(i + 1, _CORNERS):
            for x in range(width):
                smaller = np.int32(offset[i, x] < offset[j, x])
                rank[i, x] += smaller
                rank[j, x] += 1 - smaller
    ordered, units = np.empty(_CORNERS, np.float32), np.empty(_CORNERS, np.int64)
    for x in range(width):
        key = 0
        for axis in range(_CORNERS):
            place = rank[axis, x] + excess[x]
            wrap = np.int64(place < 0) - np.int64(place > _D)
            place = np.uint64(_D - place - wrap * _CORNERS)
            ordered[place], units[place] = offset[axis, x] - np.float32(wrap), _unit(axis)
            key += (cell[axis, x] + wrap) * _unit(axis)
        weights[x, 0], keys[x, 0] = np.float32(1) + ordered[0] - ordered[_D], key
        for corner in range(1, _CORNERS):
            key += 1 - units[corner - 1]
            weights[x, corner], keys[x, corner] = ordered[corner] - ordered[corner - 1], key


@serial
def _build(image: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    height, width, _ = image.shape
    corners = np.empty((height * width, _CORNERS), np.uint32)
    weights = np.empty((height * width, _CORNERS), np.float32)
    keys, count = np.empty(corners.size + 1, np.int64), 1
    table, row_keys = np.zeros(1 << 16, np.int32), np.empty((width, _CORNERS), np.int64)
    for y in range(height):
        while 3 * (count + row_keys.size) > len(table):
            table = np.zeros(4 * len(table), np.int32)
            for point in range(1, count):
                table[_slot(table, keys, keys[point])] = point
        _enclose_row(image[y], y, scales, weights[y * width : (y + 1) * width], row_keys)
        for x in range(width):
            for corner in range(_CORNERS):
                slot = _slot(table, keys, row_keys[x, corner])
                if table[slot] == 0:
                    table[slot], keys[count] = count, row_keys[x, corner]
                    count += 1
                corners[y * width + x, corner] = table[slot]
    neighbours = np.zeros((_CORNERS, count, 2), np.uint32)
    every_axis = 0
    for axis in range(_D):
        every_axis += _unit(axis)
    for axis in range(_CORNERS):
        for point in range(1, count):
            step = 1 if keys[point] & 7 < _D else every_axis - _D
            other = table[_slot(table, keys, keys[point] + step - _unit(axis))]
            neighbours[axis, point, 0], neighbours[axis, other, 1] = other, point
        neighbours[axis, 0, 1] = 0
    return corners, weights, neighbours


@serial
def smooth(lattice: Lattice, values: np.ndarray, scale: np.ndarray, result: np.ndarray) -> None:
    """Writes scale * filter(scale * values), for flat float32 arrays of one value a pixel."""
    corners, weights, neighbours = lattice
    points = np.zeros(neighbours.shape[1], np.float32)
    blurred = np.zeros_like(points)
    for pixel in range(len(values)):
        value = values[pixel] * scale[pixel]
        for corner in range(_CORNERS):
            points[corners[pixel, corner]] += weights[pixel, corner] * value
    for axis in range(_CORNERS):
        for point in range(len(points)):
            around = points[neighbours[axis, point, 0]] + points[neighbours[axis, point, 1]]
            blurred[point] = points[point] + np.float32(0.5) * around
        points, blurred = blurred, points
    for pixel in range(len(values)):
        value = np.float32(0)
        for corner in range(_CORNERS):
            value += weights[pixel, corner] * points[corners[pixel, corner]]
        result[pixel] = value * scale[pixel]
