"""Depth maps. Past this module, depth is metres in float32 with NaN for holes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from popout.data.images import (
    ImageLike,
    Size,
    channel_spread,
    fit_within,
    name_of,
    read_measurements,
    require_same_shape,
    resize_nearest,
    size_of,
)
from popout.runtime.errors import PopoutError

Near = Literal["bright", "dark"]
Intrinsics = tuple[float, float, float, float]  # fx, fy, cx, cy in pixels, counted from 0

RELATIVE_RANGE = (1.2, 6.0)  # metres that a relative map is taken to span, in inverse depth
FOCAL_LENGTH = 0.81  # times the long side, when no camera is given


@dataclass(frozen=True)
class DepthOptions:
    """What files do not say: which end is near, metres per unit, and the photo's camera.

    `guessed_near` is a data set's own verdict, and holds only for maps that look relative.
    """

    near: Near | None = None
    scale: float | None = None
    intrinsics: Intrinsics | None = None
    guessed_near: Near | None = None

    def __post_init__(self) -> None:
        if self.near not in (None, "bright", "dark"):
            raise PopoutError(f"--depth-near is bright or dark, not {self.near}")
        if self.scale is not None and not 0 < self.scale < np.inf:
            raise PopoutError(f"--depth-scale is metres per unit, above 0, not {self.scale}")
        if self.scale is not None and self.near == "bright":
            raise PopoutError("--depth-scale means that near is dark; drop --depth-near bright")
        camera = self.intrinsics
        if camera is not None and not (
            len(camera) == 4 and np.isfinite(camera).all() and min(camera[:2]) > 0
        ):
            raise PopoutError("--intrinsics is fx,fy,cx,cy in pixels, with fx and fy above 0")


@dataclass(frozen=True)
class Depth:
    metres: np.ndarray
    camera: Intrinsics

    def nearness(self) -> np.ndarray:
        """Inverse depth stretched to 0..1 within this map, so units cancel. Holes stay NaN."""
        inverse = 1 / self.metres
        sparse = inverse[:: 1 + inverse.shape[0] // 96, :: 1 + inverse.shape[1] // 96]
        sparse = sparse[np.isfinite(sparse)]
        low, high = np.percentile(sparse, (0.5, 99.5)) if sparse.size else (0, 0)
        if high <= low:
            low, high = np.nanmin(inverse), np.nanmax(inverse)
        return np.clip((inverse - np.float32(low)) / np.float32(high - low), 0, 1)


@dataclass(frozen=True)
class StoredDepth:
    """A file's values with NaN for holes. `unit` is metres per value, or None if relative."""

    values: np.ndarray
    unit: float | None

    def describe(self) -> str:
        if self.unit is None:
            return "relative"
        return {1.0: "metres", 0.001: "millimetres"}.get(self.unit, f"{self.unit:g} m a unit")


def read_stored(source: ImageLike, options: DepthOptions) -> StoredDepth:
    pixels = _one_channel(read_measurements(source, "depth map"), name_of(source, "depth map"))
    values = pixels.astype(np.float32)
    values[~np.isfinite(values)] = np.nan
    top = float(np.nanmax(values, initial=0))
    if pixels.dtype.kind == "f":
        relative = top in (1, 255)
    else:
        widened = top % 257 == 0 and not (pixels % 257).any()
        stretched = top == 65535 and ((pixels > 64000) & (pixels < top)).any()
        relative = bool(top <= 255 or widened or stretched)
    if options.scale is None and (relative or options.near == "bright"):
        if _zeros_are_holes(values, top):
            values[values == 0] = np.nan
        return StoredDepth(values, None)
    values[values <= 0] = np.nan
    if pixels.dtype == np.uint16:
        values[pixels == 65535] = np.nan  # what several sensors write for "no reading"
    in_metres = pixels.dtype.kind == "f" and (values < 100).sum() > (values >= 100).sum()
    return StoredDepth(values, options.scale or (1.0 if in_metres else 0.001))


def _one_channel(pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    with np.errstate(invalid="ignore"):
        coloured = (channel_spread(pixels) > 8).mean() > 0.01  # JPEG leaves grey a little tinted
    if coloured:
        raise PopoutError(
            f"{name}: is a colour-mapped picture, not depth values; export the raw depth instead"
        )
    return pixels[..., 1]


def _zeros_are_holes(values: np.ndarray, top: float) -> bool:
    """In a relative map 0 is also an end of the range, but a surface fades into that end."""
    zero = values == 0
    if not 0 < zero.mean() < 0.5 or len(np.unique(values[::4, ::4])) < 8:
        return False
    x, y, width, height = cv2.boundingRect(zero.view(np.uint8))
    is_inland = min(x, y) > 0 and x + width < zero.shape[1] and y + height < zero.shape[0]
    if is_inland and zero.mean() > 0.03 and cv2.connectedComponents(zero.view(np.uint8))[0] == 2:
        return False  # one large, solid shape is a flat object; sensors leave many holes
    rim = values[cv2.dilate(zero.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool) & ~zero]
    return bool((rim > top / 16).mean() > 0.75)


def bright_evidence(values: np.ndarray) -> float:
    """Above 0 if high values look near: the ground and the middle are nearer than the top."""
    small = resize_nearest(values, (48, 48))
    known = np.sort(small[np.isfinite(small)])
    if known.size == 0:
        return 0.0
    rank = (np.searchsorted(known, small) + np.searchsorted(known, small, "right")) / known.size - 1
    rank[np.isnan(small)] = 0
    return float(rank[36:].mean() + rank[14:34, 14:34].mean() - 2 * rank[:12].mean()) / 2


def decide_near(maps: Iterable[np.ndarray]) -> tuple[Near, int]:
    """The polarity of some relative maps, and how many of them agree. A tie is bright."""
    evidence = np.array([bright_evidence(values) for values in maps])
    if evidence.sum() >= 0:
        return "bright", int((evidence >= 0).sum())
    return "dark", int((evidence < 0).sum())


def read_depth(
    source: ImageLike, photo: Size, long_side: int, options: DepthOptions
) -> Depth | None:
    """The map at the photo's size, shrunk to `long_side`; None if it is constant or all holes."""
    stored = read_stored(source, options)
    require_same_shape(size_of(stored.values), photo, name_of(source, "depth map"))
    size = fit_within(photo, long_side)
    values = resize_nearest(stored.values, size)
    low, high = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=-np.inf)
    if not low < high:
        return None
    if stored.unit is None:
        near = options.near or options.guessed_near or decide_near([stored.values])[0]
        nearness = (values - low if near == "bright" else high - values) / (high - low)
        closest, farthest = RELATIVE_RANGE
        metres = 1 / (1 / farthest + nearness * (1 / closest - 1 / farthest))
    else:
        metres = (values * np.float64(stored.unit)).astype(np.float32)
    return Depth(metres, _camera(options.intrinsics, photo, size))


def _camera(given: Intrinsics | None, photo: Size, size: Size) -> Intrinsics:
    focal = FOCAL_LENGTH * max(photo)
    fx, fy, cx, cy = given or (focal, focal, (photo[1] - 1) / 2, (photo[0] - 1) / 2)
    y, x = size[0] / photo[0], size[1] / photo[1]
    return fx * x, fy * y, (cx + 0.5) * x - 0.5, (cy + 0.5) * y - 0.5
