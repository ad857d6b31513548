"""Depth maps. Past this module, depth is metres in float32 with NaN for holes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from popout.data.decoding import ImageLike, name_of
from popout.data.depth_values import StoredDepth, read_values
from popout.data.images import Size, fit_within, require_same_shape, resize_nearest, size_of
from popout.data.notices import warn_once
from popout.runtime.errors import PopoutError

Near = Literal["bright", "dark"]
Intrinsics = tuple[float, float, float, float]  # fx, fy, cx, cy in pixels, counted from 0

RELATIVE_RANGE = (1.2, 6.0)  # metres that a relative map is taken to span, in inverse depth
FOCAL_LENGTH = 0.81  # times the long side, when no camera is given
_THUMBNAIL = (48, 48)
_TOP, _BOTTOM, _CENTRE = np.s_[:12], np.s_[36:], np.s_[14:34, 14:34]
_CLEAR_EVIDENCE = 0.3  # nine in ten of NLPR's metric maps stay below this


@dataclass(frozen=True)
class Verdict:
    """Which end of a relative map is near, and whether floats of no known unit are disparity.

    Either is None if no map of that kind was seen.
    """

    near: Near | None
    floats_are_disparity: bool | None

    def covers(self, stored: StoredDepth) -> bool:
        if stored.unit is None:
            return self.near is not None
        return self.floats_are_disparity is not None or not stored.may_be_disparity


@dataclass(frozen=True)
class DepthOptions:
    """What files do not say: which end is near, metres per unit, and the photo's camera.

    `verdict` is what a data set's own maps say. Without it, each map is judged alone.
    """

    near: Near | None = None
    scale: float | None = None
    intrinsics: Intrinsics | None = None
    verdict: Verdict | None = None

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
    """`metres` is float32 [H, W] with NaN for holes, and `camera` is for that size.

    Unless `is_metric`, the metres are assumed and only their order is known. Unless
    `is_camera_given`, the camera is assumed.
    """

    metres: np.ndarray
    camera: Intrinsics
    is_metric: bool = False
    is_camera_given: bool = False

    def inverse_range(self) -> tuple[float, float]:
        """The least and greatest inverse depth in 1 / metres, outliers aside."""
        sparse = self.metres[:: 1 + len(self.metres) // 96, :: 1 + self.metres.shape[1] // 96]
        sparse = 1 / sparse[np.isfinite(sparse)]
        low, high = np.percentile(sparse, (0.5, 99.5)) if sparse.size else (0, 0)
        if high <= low:
            low, high = 1 / np.nanmax(self.metres), 1 / np.nanmin(self.metres)
        return low, high

    def nearness(self, inverse_range: tuple[float, ...] | None = None) -> np.ndarray:
        """Inverse depth stretched to 0..1, by default within this map. Holes stay NaN."""
        low, high = inverse_range or self.inverse_range()
        return np.clip((1 / self.metres - np.float32(low)) / np.float32(high - low), 0, 1)


def read_depth(
    source: ImageLike, photo: Size, long_side: int, options: DepthOptions
) -> Depth | None:
    """The map at the photo's size, shrunk to `long_side`; None if it is constant or all holes."""
    stored = read_stored(source, options)
    require_same_shape(size_of(stored.values), photo, name_of(source, "depth map"))
    verdict = options.verdict
    if verdict is None or not verdict.covers(stored):
        verdict = _judge_alone(stored, options)
    is_disparity = _is_disparity(stored, verdict, options)
    size = fit_within(photo, long_side)
    values = resize_nearest(stored.values, size)
    low, high = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=-np.inf)
    if not low < high:
        return None
    if stored.unit is None or is_disparity:
        is_bright = is_disparity or (options.near or verdict.near) == "bright"
        nearness = (values - low if is_bright else high - values) / (high - low)
        closest, farthest = RELATIVE_RANGE
        metres = 1 / (1 / farthest + nearness * (1 / closest - 1 / farthest))
    else:
        metres = (values * np.float64(stored.unit)).astype(np.float32)
    return Depth(
        metres,
        _camera(options.intrinsics, photo, size),
        is_metric=stored.unit is not None and not is_disparity,
        is_camera_given=options.intrinsics is not None,
    )


def settled(first: ImageLike, options: DepthOptions) -> DepthOptions:
    """The options that read every map of a stream as its `first` is read.

    They stay open if that map is blank, as a camera's first often is.
    """
    stored = read_stored(first, options)
    if _is_blank(stored):
        return options
    verdict = _judge_alone(stored, options)
    is_metric = stored.unit is not None and not _is_disparity(stored, verdict, options)
    near = options.near or verdict.near or ("dark" if is_metric else "bright")
    return replace(options, verdict=verdict, near=near, scale=stored.unit if is_metric else None)


def read_stored(source: ImageLike, options: DepthOptions) -> StoredDepth:
    return read_values(source, options.scale, is_relative=options.near == "bright")


def thumbnail(stored: StoredDepth) -> StoredDepth:
    """As much of a map as `judge` looks at."""
    return replace(stored, values=resize_nearest(stored.values, _THUMBNAIL))


def judge(maps: Sequence[StoredDepth], options: DepthOptions) -> tuple[Verdict, str]:
    """Decides what the files leave open, from one map or a sample, and words it for the user."""
    relative = _evidence([each for each in maps if each.unit is None])
    near: Near = "bright" if relative.sum() >= 0 else "dark"
    unsure = _evidence([each for each in maps if each.may_be_disparity])
    verdict = Verdict(
        near if relative.size else None,
        bool(unsure.mean() > _CLEAR_EVIDENCE) if unsure.size else None,
    )

    kinds = {"disparity" if _is_disparity(m, verdict, options) else m.describe() for m in maps}
    note = f"depth is read as {' and '.join(sorted(kinds))}"
    if all(map(_is_blank, maps)):
        note += ", but is constant or empty, so colour alone is used"
    elif options.near or options.scale:
        note += f"; near is {options.near or 'dark'}, as asked"
    elif relative.size:
        agreeing = ((relative >= 0) == (near == "bright")).sum()
        votes = f"{agreeing} of {relative.size} maps say so"
        note += f"; near is {near} ({votes}; --depth-near overrides this)"
    elif "disparity" in kinds:
        note += ", so large values are near (if they are distances, add --depth-near dark)"
    elif _evidence(maps).sum() >= 0:
        note += ", but large values look near; if they are disparity, add --depth-near bright"
    else:
        note += " (--depth-scale overrides this)"
    return verdict, note


def _judge_alone(stored: StoredDepth, options: DepthOptions) -> Verdict:
    """For a map that no data set speaks for. The log hears the verdict once."""
    verdict, note = judge([stored], options)
    warn_once(_in_python(note))
    return verdict


def _is_blank(stored: StoredDepth) -> bool:
    return not np.nanmin(stored.values, initial=np.inf) < np.nanmax(stored.values, initial=0)


def _is_disparity(stored: StoredDepth, verdict: Verdict, options: DepthOptions) -> bool:
    looks_so = stored.may_be_disparity and bool(verdict.floats_are_disparity)
    return options.near is None and (stored.is_named_disparity or looks_so)


def _evidence(maps: Sequence[StoredDepth]) -> np.ndarray:
    return np.array([bright_evidence(each.values) for each in maps])


def bright_evidence(values: np.ndarray) -> float:
    """Above 0 if high values look near: the ground and the middle are nearer than the top."""
    small = resize_nearest(values, _THUMBNAIL)
    known = np.sort(small[np.isfinite(small)])
    if known.size == 0:
        return 0.0
    rank = (np.searchsorted(known, small) + np.searchsorted(known, small, "right")) / known.size - 1
    rank[np.isnan(small)] = 0
    return float(rank[_BOTTOM].mean() + rank[_CENTRE].mean() - 2 * rank[_TOP].mean()) / 2


def _in_python(note: str) -> str:
    """What a command prints about depth, with the options spelt as Python's arguments."""
    note = re.sub(r"--depth-near (bright|dark)", r'depth_near="\1"', note)
    return note.replace("--depth-", "depth_")


def _camera(given: Intrinsics | None, photo: Size, size: Size) -> Intrinsics:
    focal = FOCAL_LENGTH * max(photo)
    fx, fy, cx, cy = given or (focal, focal, (photo[1] - 1) / 2, (photo[0] - 1) / 2)
    y, x = size[0] / photo[0], size[1] / photo[1]
    return fx * x, fy * y, (cx + 0.5) * x - 0.5, (cy + 0.5) * y - 0.5
