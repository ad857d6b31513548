"""HHA (Gupta et al. 2014): disparity, height above the ground, and angle to gravity."""

import cv2
import numpy as np
from numba import prange

from popout.ops.holes import fill_holes
from popout.ops.kernels import serial, threaded

_MOMENTS = 9
_GRAVITY_SAMPLES = 40_000


def hha(metres: np.ndarray, camera: tuple[float, float, float, float]) -> np.ndarray:
    """Encodes depth [H, W] with NaN holes as uint8 [H, W, 3]. `camera` is fx, fy, cx, cy.

    Holes take no part in the normals, and get the depth of the nearest measured pixel.
    """
    fx, fy, cx, cy = camera
    known = np.isfinite(metres)
    z = fill_holes(metres, known) * np.float32(100)
    u, v = (np.arange(z.shape[1]) - cx) / fx, (np.arange(z.shape[0]) - cy) / fy
    # Gravity is one vector, so a lattice of its wide windows is enough to find it.
    stride = max(int((z.size / _GRAVITY_SAMPLES) ** 0.5), 1)
    gravity = _gravity(_normals(z, known, u, v, 10, stride).reshape(3, -1))
    height = -(gravity[0] * u[None] + (gravity[1] * v + gravity[2])[:, None]).astype(np.float32) * z
    floor = height.min() if height.min() < -90 else np.float32(-130)
    cosine = cv2.transform(cv2.merge(list(_normals(z, known, u, v, 3, 1))), gravity[None])
    angle = np.degrees(np.arccos(cosine.clip(-1, 1))) + 38
    channels = cv2.merge([31000 / np.maximum(z, 100), height - floor, angle])
    return cv2.convertScaleAbs(channels)  # rounds and clips; nothing here is negative


def _gravity(normals: np.ndarray) -> np.ndarray:
    """The downward direction: along the floors' normals, and across the walls'."""
    gravity = np.array([0.0, 1.0, 0.0])
    for degrees in [45] * 5 + [15] * 5:
        scatter, walls, floors = _scatter(normals, gravity, np.radians(degrees))
        if min(walls, floors) < 5:
            break
        smallest = np.linalg.eigh(scatter)[1][:, 0]
        gravity = smallest * np.copysign(1, smallest @ gravity)
    return gravity


@serial
def _scatter(normals: np.ndarray, gravity: np.ndarray, limit: float) -> tuple[np.ndarray, int, int]:
    """The walls' scatter matrix minus the floors', and how many there are of each."""
    xx = xy = xz = yy = yz = zz = 0.0
    walls = floors = 0
    across, along = np.sin(limit), np.cos(limit)
    for i in range(normals.shape[1]):
        x, y, z = normals[0, i], normals[1, i], normals[2, i]
        cosine = abs(x * gravity[0] + y * gravity[1] + z * gravity[2])
        is_wall, is_floor = (cosine < across) & (x * x + y * y + z * z > 0.5), cosine > along
        walls, floors = walls + is_wall, floors + is_floor
        sign = np.float64(is_wall) - np.float64(is_floor)
        xx, xy, xz = xx + sign * x * x, xy + sign * x * y, xz + sign * x * z
        yy, yz, zz = yy + sign * y * y, yz + sign * y * z, zz + sign * z * z
    return np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]), walls, floors


@threaded
def _normals(
    z: np.ndarray, known: np.ndarray, u: np.ndarray, v: np.ndarray, radius: int, stride: int
) -> np.ndarray:
    """Unit normals [3, H, W] that point away from the camera, or 0 where too little is known.

    A plane is n . (u, v, 1) = 1/z, fitted by least squares over a square window.
    """
    height, width = z.shape
    normals = np.empty((3, -(-height // stride), -(-width // stride)), np.float32)
    for band in prange(-(-height // 64)):
        first = np.int64(band) * 64
        columns, sums = np.zeros((_MOMENTS, width)), np.zeros((_MOMENTS, width + 1))
        for y in range(first - 2 * radius, min(first + 64, height)):
            if 0 <= y + radius < height:
                _add_row(columns, z[y + radius], known[y + radius], u, v[y + radius], 1.0)
            if y > first and y - radius > 0:
                _add_row(
                    columns, z[y - radius - 1], known[y - radius - 1], u, v[y - radius - 1], -1.0
                )
            if y >= first and y % stride == 0:
                _fit_row(columns, sums, u, v[y], radius, stride, normals[:, y // stride])
    return normals


@serial
def _add_row(
    columns: np.ndarray, z: np.ndarray, known: np.ndarray, u: np.ndarray, v: float, sign: float
) -> None:
    for x in range(len(z)):
        weight = sign * known[x]
        w = weight / z[x]
        terms = (
            weight * u[x] * u[x],
            weight * u[x] * v,
            weight * u[x],
            weight * v * v,
            weight * v,
            weight,
            w * u[x],
            w * v,
            w,
        )
        for moment in range(_MOMENTS):
            columns[moment, x] += terms[moment]


@serial
def _fit_row(
    columns: np.ndarray, sums: np.ndarray, u: np.ndarray, v: float, radius: int, stride: int,
    normals: np.ndarray,
) -> None:  # fmt: skip
    width = len(u)
    for x in range(width):
        for moment in range(_MOMENTS):
            sums[moment, x + 1] = sums[moment, x] + columns[moment, x]
    for x in range(0, width, stride):
        left, right = np.uint64(max(x - radius, 0)), np.uint64(min(x + radius + 1, width))
        uu, uv = sums[0, right] - sums[0, left], sums[1, right] - sums[1, left]
        su, vv = sums[2, right] - sums[2, left], sums[3, right] - sums[3, left]
        sv, count = sums[4, right] - sums[4, left], sums[5, right] - sums[5, left]
        wu, wv = sums[6, right] - sums[6, left], sums[7, right] - sums[7, left]
        sw, share = sums[8, right] - sums[8, left], 1 / max(count, 1.0)
        uu, uv, vv = uu - su * su * share, uv - su * sv * share, vv - sv * sv * share
        wu, wv = wu - sw * su * share, wv - sw * sv * share
        nx, ny = vv * wu - uv * wv, uu * wv - uv * wu
        nz = (sw * (uu * vv - uv * uv) - nx * su - ny * sv) * share
        length = np.sqrt(nx * nx + ny * ny + nz * nz)
        scale = 0.0
        if count > 2.5 and length > 0:
            scale = (1 if nx * u[x] + ny * v + nz > 0 else -1) / length
        column = x // stride
        normals[0, column], normals[1, column], normals[2, column] = (
            nx * scale,
            ny * scale,
            nz * scale,
        )
