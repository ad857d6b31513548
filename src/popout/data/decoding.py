"""From a file, a PIL image or an array to upright pixels, with their values as stored."""

import io
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from popout.data import arrays
from popout.runtime.errors import PopoutError, first_line

ImageLike: TypeAlias = str | Path | bytes | Image.Image | np.ndarray
Decoded: TypeAlias = Image.Image | np.ndarray

JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif"})
IMAGE_SUFFIXES = JPEG_SUFFIXES | {
    *(".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif", ".hif", ".avif", ".ppm", ".pgm")
}
MAP_SUFFIXES = IMAGE_SUFFIXES | {".npy", ".npz", ".exr", ".pfm"}

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF")
_ARRAY_READERS = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".exr": arrays.read_exr,
    ".pfm": arrays.read_with_opencv,
    ".pgm": arrays.read_with_opencv,
    ".ppm": arrays.read_with_opencv,
}
# What the libraries raise for a damaged file.
_DAMAGE = (
    *(OSError, EOFError, SyntaxError, ValueError, TypeError, LookupError, RuntimeError),
    *(
        ArithmeticError,
        tokenize.TokenError,
        struct.error,
        zlib.error,
        zipfile.BadZipFile,
        cv2.error,
    ),
)


def name_of(source: object, kind: str) -> str:
    """What a message calls this input: its path, or else its kind."""
    return str(source) if isinstance(source, str | Path) else f"the {kind}"


def decode(source: ImageLike, kind: str) -> Decoded:
    """An upright PIL image, which keeps its palette, or an array where Pillow would lose values.

    An array is [H, W] or [H, W, 3 or 4] in RGB(A) order. `kind` names the input in a message.
    """
    with _blaming(name_of(source, kind)):
        if isinstance(source, str | Path):
            with open(source, "rb") as file:
                source = _decode_file(file, Path(source).suffix.lower())
        elif isinstance(source, bytes):
            source = _decode_file(io.BytesIO(source), "")
        elif isinstance(source, Image.Image):
            source.load()
            if _orientation(source) != 1:
                source = _turn_upright(source.copy())
        elif not isinstance(source, np.ndarray):
            raise arrays.Unfit(f"is a {type(source).__name__}; give a path, bytes, image or array")
        if isinstance(source, Image.Image):
            return source
        return source.reshape(arrays.image_shape(source.shape, source.dtype))


def pixels_of(decoded: Decoded) -> np.ndarray:
    """[H, W] or [H, W, 3 or 4] in RGB(A) order. A palette gives its colours."""
    if isinstance(decoded, Image.Image):
        if decoded.mode not in ("1", "L", "F", "RGB", "RGBA") and not decoded.mode.startswith("I"):
            decoded = decoded.convert("RGBA" if decoded.has_transparency_data else "RGB")
        decoded = np.asarray(decoded)
    return decoded if decoded.dtype.isnative else decoded.astype(decoded.dtype.newbyteorder("="))


def read_pixels(source: ImageLike, kind: str) -> np.ndarray:
    return pixels_of(decode(source, kind))


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except arrays.Unfit as error:
        raise PopoutError(f"{name}: {error}") from None
    except Image.DecompressionBombError:
        raise PopoutError(f"{name}: {arrays.too_large()}") from None
    except FileNotFoundError:
        raise PopoutError(f"{name}: no such file") from None
    except UnidentifiedImageError:
        raise PopoutError(
            f"{name}: is not a JPEG, PNG, BMP, TIFF, WebP, HEIC or AVIF image, or is truncated"
        ) from None
    except _DAMAGE as error:
        raise PopoutError(
            f"{name}: is truncated or unreadable ({first_line(error)}); replace it"
        ) from error


def _decode_file(file: IO[bytes], suffix: str) -> Decoded:
    if suffix in _ARRAY_READERS:
        return _ARRAY_READERS[suffix](file)
    is_tiff = file.read(2) in (b"II", b"MM")
    file.seek(0)
    if is_tiff and (wide := arrays.read_wide_tiff(file)) is not None:
        return wide
    try:
        image = Image.open(file, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        return _decode_heif(file)  # whatever the suffix, since phones often call it .jpg
    arrays.require_within_limit(*image.size)
    if image.format == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B"):
        orientation = _orientation(image) if "exif" in image.info else 1
        return arrays.upright(arrays.read_with_opencv(file), orientation)
    image.load()
    return _turn_upright(image)


def _decode_heif(file: IO[bytes]) -> Image.Image:
    import pillow_heif

    file.seek(0)
    if not pillow_heif.is_supported(file):
        raise UnidentifiedImageError
    heif = pillow_heif.open_heif(file)
    arrays.require_within_limit(*heif.size)
    return heif.to_pillow()  # libheif has turned it upright


def _orientation(image: Image.Image) -> object:
    with suppress(*_DAMAGE):  # viewers show a photo with broken EXIF as it is stored
        return image.getexif().get(arrays.ORIENTATION_TAG, 1)
    return 1


def _turn_upright(image: Image.Image) -> Image.Image:
    """In place."""
    if _orientation(image) != 1:
        # Pillow would write the other tags anew, and fails on one of the wrong type.
        image.info.pop("exif", None)
        image.info.pop("Raw profile type exif", None)
        ImageOps.exif_transpose(image, in_place=True)
    return image
