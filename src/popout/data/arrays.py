"""Files of numbers that Pillow cannot hold as they are: NumPy, OpenEXR, Netpbm and wide TIFF."""

import math
import re
import zipfile
from collections.abc import Collection
from contextlib import suppress
from typing import IO

import cv2
import numpy as np

MAX_PIXELS = 100_000_000
ORIENTATION_TAG = 0x0112  # in EXIF and TIFF alike
_DEPTH_KEY = re.compile(r"depth|disp|(^|\.)z$", re.IGNORECASE)


class Unfit(Exception):
    """A sound file that holds no usable image. The message goes after the file's name."""


def too_large() -> Unfit:
    return Unfit(f"is larger than {MAX_PIXELS // 10**6} megapixels; shrink it")


def require_within_limit(*sides: int) -> None:
    if math.prod(sides) > MAX_PIXELS:
        raise too_large()


def image_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    """`shape` as [H, W] or [H, W, 3 or 4], without a batch or channel axis of length 1."""
    sides = list(shape)
    while len(sides) > 2 and not (len(sides) == 3 and sides[2] in (3, 4)) and 1 in sides:
        del sides[-1 if sides[-1] == 1 else sides.index(1)]
    is_image = len(sides) == 2 or (len(sides) == 3 and sides[2] in (3, 4))
    if not is_image or 0 in sides or dtype.kind not in "buif":
        raise Unfit(
            f"holds {dtype} of shape {shape}; "
            "give numbers as height x width, or height x width x channels"
        )
    return tuple(sides)


def upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    """Turns and mirrors as the orientation tag, from 1 to 8, says."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def read_npy(file: IO[bytes]) -> np.ndarray:
    """The header is checked first, so that a huge array is refused without being loaded."""
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")
    require_within_limit(*image_shape(shape, dtype)[:2])
    file.seek(0)
    return np.lib.format.read_array(file)


def read_npz(file: IO[bytes]) -> np.ndarray:
    with zipfile.ZipFile(file) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        with archive.open(f"{_only_or_depth(keys, 'arrays')}.npy") as member:
            return read_npy(member)


def read_exr(file: IO[bytes]) -> np.ndarray:
    """The depth channel if there is one, as in a render, or else the grey or colour channels."""
    import OpenEXR

    first, last = OpenEXR.File(file, header_only=True).header()["dataWindow"]
    require_within_limit(*(last.astype(int) - first + 1).tolist())
    file.seek(0)
    image = OpenEXR.File(file, separate_channels=True)
    channels = {name: channel.pixels for name, channel in image.channels().items() if name != "A"}
    if channels.keys() == set("RGB"):
        return np.dstack([channels[name] for name in "RGB"])
    return channels[_only_or_depth(channels, "channels")]


def _only_or_depth(names: Collection[str], what: str) -> str:
    if len(names) == 1:
        return next(iter(names))
    exact = [name for name in names if name.lower() in ("depth", "z")]
    alike = exact or [name for name in names if _DEPTH_KEY.search(name)]
    if len(alike) != 1:
        raise Unfit(f"holds the {what} {', '.join(names)}; keep one, or name it depth")
    return alike[0]


def read_with_opencv(file: IO[bytes]) -> np.ndarray:
    """Values at their stored width, in RGB(A) order. Pillow would narrow or rescale them."""
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("OpenCV cannot decode it")
    require_within_limit(*pixels.shape[:2])
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def read_wide_tiff(file: IO[bytes]) -> np.ndarray | None:
    """The first page, upright. None for Pillow's share: 8 bits or fewer, palettes and CMYK."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        is_grey_or_rgb = page.photometric <= tifffile.PHOTOMETRIC.RGB
        if page.dtype is None or page.dtype in (np.uint8, np.bool_) or not is_grey_or_rgb:
            return None
        require_within_limit(page.imagelength, page.imagewidth)
        is_planar = page.axes == "SYX"
        image_shape((*page.shape[1:], page.shape[0]) if is_planar else page.shape, page.dtype)
        try:
            pixels = np.moveaxis(page.asarray(), 0, -1) if is_planar else page.asarray()
        except (ValueError, ImportError, NotImplementedError):
            # Without imagecodecs, which is large, tifffile lacks LZW and the float predictor.
            # OpenCV has them, but mixes up planes.
            if not is_planar and page.dtype != np.float16:
                with suppress(ValueError):
                    return read_with_opencv(file)
            raise Unfit(
                "is truncated, or has a rare compression; save it uncompressed, or "
                "pip install imagecodecs"
            ) from None
        return upright(pixels, page.tags.valueof(ORIENTATION_TAG))
