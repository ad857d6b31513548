"""Photos, and what is done to any image: scaling to 8 bits, resizing and encoding."""

from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from PIL import Image

from popout.data.decoding import ImageLike, decode, name_of, pixels_of
from popout.runtime.errors import PopoutError
from popout.runtime.files import write_bytes

Size: TypeAlias = tuple[int, int]  # height, width

_OVERSHOOT = 0.25  # how far resampling and sharpening push floats past their range
_PROFILE_SPACE = slice(16, 20)  # where an ICC profile names its colour space
_SENSOR_BITS = (10, 12, 14, 16)  # cameras store any of these in a 16-bit file


class Photo(NamedTuple):
    """Upright uint8 `colours` [H, W, 3] in RGB order, and `opacity` [H, W] if any is lacking.

    `notes` hold its colour profile and resolution as Pillow saves them, and never its location.
    """

    colours: np.ndarray
    opacity: np.ndarray | None
    notes: dict[str, Any]

    def over(self, grey: int) -> np.ndarray:
        """As it looks on a backdrop of this level."""
        if self.opacity is None:
            return self.colours
        backdrop = Image.new("RGB", size_of(self.colours)[::-1], (grey,) * 3)
        backdrop.paste(Image.fromarray(self.colours), mask=Image.fromarray(self.opacity))
        return np.asarray(backdrop)


def decode_photo(source: ImageLike) -> Photo:
    decoded, name = decode(source, "photo"), name_of(source, "photo")
    pixels, notes = pixels_of(decoded), _notes(getattr(decoded, "info", {}))
    if pixels.ndim == 2:
        return Photo(cv2.cvtColor(_exposed(pixels, name), cv2.COLOR_GRAY2RGB), None, notes)
    colours = np.ascontiguousarray(_exposed(pixels[..., :3], name))
    if pixels.shape[2] == 3:
        return Photo(colours, None, notes)
    opacity = np.array(to_8_bit(pixels[..., 3], name))
    return Photo(colours, opacity if opacity.min() < 255 else None, notes)


def read_photo(source: ImageLike) -> np.ndarray:
    """An upright uint8 photo [H, W, 3] in RGB order. What is transparent becomes white."""
    return decode_photo(source).over(255)


def _notes(info: dict[str, Any]) -> dict[str, Any]:
    notes: dict[str, Any] = {}
    if (info.get("icc_profile") or b"")[_PROFILE_SPACE] == b"RGB ":  # the pixels are no longer CMYK
        notes["icc_profile"] = info["icc_profile"]
    if "dpi" in info and all(1 <= float(dots) < 2**16 for dots in info["dpi"]):
        notes["dpi"] = tuple(float(dots) for dots in info["dpi"])
    return notes


def _exposed(pixels: np.ndarray, name: str) -> np.ndarray:
    """Like `to_8_bit`, but white is the top of the fewest sensor bits that hold the values."""
    if pixels.dtype == np.uint8 or pixels.dtype.kind not in "ui":
        return to_8_bit(pixels, name)
    top = int(pixels.max())
    if not 255 < top < 2 ** _SENSOR_BITS[-2] or is_widened(pixels):
        return to_8_bit(pixels, name)
    bits = next(bits for bits in _SENSOR_BITS if top < 2**bits)
    return to_8_bit(pixels, name, white=2**bits - 1)


def is_widened(pixels: np.ndarray) -> bool:
    """Whether these integers are 8-bit values that were spread over 16 bits."""
    top = int(pixels.max())
    return top > 255 and top % 257 == 0 and not (pixels % 257).any()


def to_8_bit(pixels: np.ndarray, name: str, white: int | None = None) -> np.ndarray:
    """Scales 0..`white` to 0..255. By default that is 1, 255 or 65535, as the values suggest."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return pixels * np.uint8(255)
    low, high = float(pixels.min()), float(pixels.max())
    is_float = pixels.dtype.kind == "f"
    if white is None:
        white = _float_white(pixels, high) if is_float else 255 if high <= 255 else 65535
    slack = _OVERSHOOT if is_float else 0
    if white is None or not -slack * white <= low <= high:
        raise _out_of_range(name, low, high)
    if high > (1 + slack) * white and white > 1:
        raise _out_of_range(name, low, high)
    return np.rint(pixels * np.float32(255 / white)).clip(0, 255).astype(np.uint8)


def _float_white(pixels: np.ndarray, top: float) -> int | None:
    """None if the values are too large for 0..1, and would be all but black in 0..255."""
    if top <= 1 + _OVERSHOOT:
        return 1
    if top >= 16 or (pixels == np.rint(pixels)).all():
        return 255
    has_only_highlights_above = (pixels > 1).mean() < 0.1
    return 1 if has_only_highlights_above else None


def _out_of_range(name: str, low: float, high: float) -> PopoutError:
    return PopoutError(f"{name}: has values from {low:g} to {high:g}; scale them to 0..255")


def channel_spread(pixels: np.ndarray) -> np.ndarray:
    """How far each pixel of [H, W, 3] is from grey."""
    red, green, blue = (pixels[..., channel] for channel in range(3))
    return np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)


def size_of(image: np.ndarray) -> Size:
    return image.shape[0], image.shape[1]


def fit_within(size: Size, long_side: int) -> Size:
    """`size`, shrunk if need be so that neither side passes `long_side`."""
    scale = min(long_side / max(size), 1.0)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Resizes continuous values: by area when shrinking, else bilinearly."""
    if size_of(image) == size:
        return image
    shrinks = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(
        image, size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    )


def resize_nearest(image: np.ndarray, size: Size) -> np.ndarray:
    """Resizes without making up values between the stored ones."""
    if size_of(image) == size:
        return image
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def shrink(image: np.ndarray, long_side: int) -> np.ndarray:
    return resize(image, fit_within(size_of(image), long_side))


def require_same_shape(size: Size, photo: Size, name: str) -> None:
    """Refuses a map whose aspect ratio is not the photo's, beyond rounding to whole pixels."""
    slack = 1.5 / min(*size, *photo) + 0.005
    if abs(np.log(size[0] * photo[1] / (size[1] * photo[0]))) > slack:
        raise PopoutError(
            f"{name}: is {size[1]}x{size[0]}, another aspect ratio than the upright photo's "
            f"{photo[1]}x{photo[0]}; crop or rotate it to match"
        )


def encode(pixels: np.ndarray, suffix: str = ".png") -> bytes:
    """Grey, RGB or RGBA pixels as the bytes of a PNG or JPEG file."""
    if pixels.ndim == 3:
        order = cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA
        pixels = cv2.cvtColor(pixels, order)
    return cv2.imencode(suffix, pixels)[1].tobytes()


def write_png(path: Path, pixels: np.ndarray) -> None:
    write_bytes(path, encode(pixels))
