"""What the numbers in one depth file stand for: their unit, and which of them are holes."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from popout.data.decoding import ImageLike, name_of, read_pixels
from popout.data.images import channel_spread, is_widened
from popout.runtime.errors import PopoutError

_METRE, _MILLIMETRE = 1.0, 0.001
_SUN_RGBD_UNIT = _MILLIMETRE / 8
_UNIT_NAMES = {
    _METRE: "metres",
    _MILLIMETRE: "millimetres",
    _SUN_RGBD_UNIT: "millimetres in SUN RGB-D's bit order",
}
_SATURATED = 65535  # what several sensors write for "no reading"
_NEARLY_SATURATED = 64000
_SKY = 1e9  # renderers write 1e10, or the largest float, where a ray hits nothing
_DISPARITY_NAME = re.compile(r"(?<![a-z])disp(arity|arities|s)?(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class StoredDepth:
    """A file's values in float32 [H, W], with NaN for holes.

    `unit` is metres per value, or None if the map is relative. `may_be_disparity` says that
    nothing in the numbers confirms the unit, and `is_named_disparity` that the path denies it.
    """

    values: np.ndarray
    unit: float | None
    may_be_disparity: bool = False
    is_named_disparity: bool = False

    def describe(self) -> str:
        if self.unit is None:
            return "relative"
        return _UNIT_NAMES.get(self.unit, f"{self.unit:g} m a unit")


def read_values(source: ImageLike, scale: float | None, is_relative: bool) -> StoredDepth:
    """`scale` is metres per value and `is_relative` rules out any unit, if the user says so."""
    name = name_of(source, "depth map")
    pixels = _one_channel(read_pixels(source, "depth map"), name)
    is_float = pixels.dtype.kind == "f"
    values = _finite(pixels)
    top = float(np.nanmax(values, initial=0))
    if scale is None and _is_class_map(values, top, is_float):
        raise PopoutError(
            f"{name}: has only values from 0 to 2, like a scribble or a mask; give the depth map, "
            "in 16-bit millimetres or in floats"
        )
    is_sun_rgbd = not is_float and _has_rotated_bits(pixels, top)
    is_relative = is_relative or (not is_sun_rgbd and _looks_relative(pixels, values, top))
    if scale is None and is_relative:
        if _zeros_are_holes(values, top):
            values[values == 0] = np.nan
        return StoredDepth(values, None)
    values[values <= 0] = np.nan
    unit = _MILLIMETRE
    if is_float:
        unit = _METRE if (values < 100).sum() > (values >= 100).sum() else _MILLIMETRE
    elif is_sun_rgbd:
        values += (pixels & 7).astype(np.float32) * (2**16 - 1)  # the three bits go back on top
        unit = _SUN_RGBD_UNIT
    if top == _SATURATED:
        values[pixels >= (_SATURATED if _fills_16_bits(pixels) else _NEARLY_SATURATED)] = np.nan
    if scale is not None:
        return StoredDepth(values, scale)
    may_be_disparity = is_float and not _is_in_whole_millimetres(values, unit)
    return StoredDepth(values, unit, may_be_disparity, _is_named_disparity(source))


def _one_channel(pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    if pixels.dtype != np.uint8 and not pixels[..., 1:3].any():
        return pixels[..., 0]  # a renderer that fills only red
    tint = 1e-3 if pixels.dtype.kind == "f" else 8  # JPEG leaves grey a little tinted
    with np.errstate(invalid="ignore"):
        if (channel_spread(pixels) > tint).mean() > 0.01:
            raise PopoutError(
                f"{name}: is a colour-mapped picture, not depth values; export the raw depth"
            )
    return pixels[..., 1]


def _finite(pixels: np.ndarray) -> np.ndarray:
    """A float32 copy with NaN for what stands for infinity."""
    with np.errstate(over="ignore"):
        values = pixels.astype(np.float32, order="C")
    if pixels.dtype.kind == "f" or pixels.dtype.itemsize > 2:
        limit = np.finfo(np.float16).max if pixels.dtype == np.float16 else _SKY
        values[np.abs(values) >= float(limit)] = np.nan
    return values


def _is_class_map(values: np.ndarray, top: float, is_float: bool) -> bool:
    if top not in (1, 2) or not np.isin(values, (0, 1, 2)).all():
        return False
    low = values.min()
    return bool(low == 0 if is_float else low < top)  # floats of 1 and 2 are metres


def _looks_relative(pixels: np.ndarray, values: np.ndarray, top: float) -> bool:
    if pixels.dtype.kind == "f":
        negative = values[values < 0]  # one negative value only marks holes
        is_centred = negative.size > 0.1 * values.size and negative.min() < negative.max()
        return top in (1, 255) or bool(is_centred)
    return top <= 255 or is_widened(pixels) or (top == _SATURATED and _fills_16_bits(pixels))


def _fills_16_bits(pixels: np.ndarray) -> bool:
    """Whether surfaces climb to the top of the range, which a few saturated pixels do not."""
    upper = pixels[(pixels >= 2**15) & (pixels < _SATURATED)]
    is_surface = upper.size > 0.002 * pixels.size and len(np.unique(upper)) > 4
    return is_surface and bool(upper.max() > _NEARLY_SATURATED)


def _has_rotated_bits(pixels: np.ndarray, top: float) -> bool:
    """Whether these are SUN RGB-D's millimetres, whose three highest bits are stored lowest.

    Those count steps of 8.2 m, so indoors they are 0, 1 or 2. In plain depth they take any value.
    """
    if not 8000 < top <= _SATURATED:  # the farthest point would be nearer than 1 m
        return False
    sample = pixels.ravel()[:: 1 + pixels.size // 5000]
    sample = sample[(sample > 0) & (sample < _SATURATED)]
    steps = sample & 7
    if not (steps == 0).any() or (steps > 2).mean() > 0.001:
        return False
    millimetres = np.unique(sample >> 3)
    is_coarse = np.gcd.reduce(np.diff(millimetres)) > 1  # plain depth in steps of 16 or of 200
    return len(millimetres) >= 12 and bool((steps > 0).mean() > 0.001 or not is_coarse)


def _is_in_whole_millimetres(values: np.ndarray, unit: float) -> bool:
    """True of a sensor's depth that was turned into floats, and not of any disparity."""
    sample = values[::8, ::8]
    millimetres = sample[np.isfinite(sample)] * np.float64(unit / _MILLIMETRE)
    whole = np.rint(millimetres)
    is_whole = np.allclose(millimetres, whole, rtol=2e-7, atol=0)
    return is_whole and np.gcd.reduce(whole.astype(np.int64)) < 10


def _is_named_disparity(source: ImageLike) -> bool:
    if not isinstance(source, str | Path):
        return False
    path = Path(source)
    return bool(_DISPARITY_NAME.search(path.stem) or _DISPARITY_NAME.fullmatch(path.parent.name))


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
