"""Opening image files, and photos in particular."""

import math
import warnings
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from popout.runtime.errors import PopoutError, first_line
from popout.runtime.files import write_bytes

ImageLike: TypeAlias = str | Path | Image.Image | np.ndarray
Size: TypeAlias = tuple[int, int]  # height, width

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
MAX_PIXELS = 100_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_ORIENTATION = 0x0112

# Pillow warns from 89 megapixels on; the limit that counts is ours.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def name_of(source: object, kind: str) -> str:
    """What a message calls this input: its path, or else its kind."""
    return str(source) if isinstance(source, str | Path) else f"the {kind}"


def open_image(source: str | Path | Image.Image) -> Image.Image:
    """The decoded image, turned upright as its EXIF data says."""
    if isinstance(source, Image.Image):
        return ImageOps.exif_transpose(source) if _is_turned(source) else source
    try:
        with open(source, "rb") as file:
            image = Image.open(file, formats=_FORMATS)
            _require_within_limit(image.size, source)
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return image
    except Image.DecompressionBombError:
        raise _too_large(source) from None
    except FileNotFoundError:
        raise PopoutError(f"{source}: no such file") from None
    except UnidentifiedImageError:
        raise PopoutError(
            f"{source}: is not a JPEG, PNG, BMP, TIFF or WebP image, or is truncated"
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise PopoutError(
            f"{source}: is truncated or unreadable ({first_line(error)}); replace it"
        ) from error


def _is_turned(image: Image.Image) -> bool:
    return bool(image.getexif().get(_ORIENTATION, 1) != 1)


def read_pixels(source: ImageLike, kind: str) -> np.ndarray:
    """Values as stored, [H, W] or [H, W, 3 or 4] in RGB(A) order. Palettes give their colours."""
    if isinstance(source, np.ndarray):
        pixels = source
    elif isinstance(source, str | Path) and Path(source).suffix.lower() == ".npy":
        pixels = _read_npy(source)
    elif isinstance(source, str | Path | Image.Image):
        image = open_image(source)
        if image.mode not in ("1", "L", "F", "RGB", "RGBA") and not image.mode.startswith("I"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        pixels = np.asarray(image)
    else:
        raise PopoutError(f"the {kind} is a {type(source).__name__}; give a path, image or array")
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not is_image or pixels.size == 0 or pixels.dtype.kind not in "buif":
        raise PopoutError(
            f"{name_of(source, kind)}: holds {pixels.dtype} of shape {pixels.shape}; "
            "give numbers as height x width, or height x width x channels"
        )
    return pixels


def _read_npy(path: str | Path) -> np.ndarray:
    try:
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise PopoutError(f"{path}: is truncated or unreadable ({first_line(error)})") from error
    _require_within_limit(stored.shape[:2], path)
    return np.array(stored)


def read_measurements(source: ImageLike, kind: str) -> np.ndarray:
    """Like `read_pixels`, but keeps what Pillow cannot: several channels of 16 bits or floats."""
    suffix = Path(source).suffix.lower() if isinstance(source, str | Path) else ""
    if suffix in (".tif", ".tiff"):
        import tifffile

        try:
            with tifffile.TiffFile(str(source)) as file:
                page = file.pages.first
                _require_within_limit((page.imagelength, page.imagewidth), source)
        except (OSError, ValueError, IndexError) as error:
            raise PopoutError(
                f"{source}: is truncated or unreadable ({first_line(error)})"
            ) from error
    elif (pixels := read_pixels(source, kind)).ndim == 2 or suffix != ".png":
        return pixels
    wide = cv2.imdecode(
        np.fromfile(str(source), np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    )
    if wide is None:
        raise PopoutError(f"{source}: is truncated or unreadable; replace it")
    return wide[..., ::-1] if wide.ndim == 3 else wide


def _too_large(source: object) -> PopoutError:
    return PopoutError(f"{source}: is larger than {MAX_PIXELS // 10**6} megapixels; shrink it")


def _require_within_limit(sides: tuple[int, ...], source: object) -> None:
    if math.prod(sides) > MAX_PIXELS:
        raise _too_large(source)


def to_8_bit(pixels: np.ndarray, name: str) -> np.ndarray:
    """Scales booleans, 16-bit values and floats in 0..1 to 0..255."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if not 0 <= low <= high <= (255 if pixels.dtype.kind == "f" else 65535):
        raise PopoutError(f"{name}: has values from {low} to {high}; scale them to 0..255")
    if pixels.dtype.kind in "bf" and high <= 1:
        return np.rint(pixels * np.float32(255)).astype(np.uint8)
    return np.rint(pixels / np.float32(257 if high > 255 else 1)).astype(np.uint8)


def read_photo(source: ImageLike) -> np.ndarray:
    """An upright uint8 photo [H, W, 3] in RGB order. What is transparent becomes white."""
    pixels = to_8_bit(read_pixels(source, "photo"), name_of(source, "photo"))
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    if pixels.shape[2] == 4:
        layer = Image.fromarray(pixels)
        white = Image.new("RGB", layer.size, "white")
        white.paste(layer, mask=layer)
        return np.asarray(white)
    return np.ascontiguousarray(pixels)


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
