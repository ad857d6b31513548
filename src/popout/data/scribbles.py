"""Scribbles. Past this module, a scribble is uint8: 0 unlabelled, 1 object, 2 background."""

import io
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from popout.data.decoding import Decoded, ImageLike, decode, name_of, pixels_of
from popout.data.images import (
    Size,
    channel_spread,
    require_same_shape,
    resize_nearest,
    size_of,
    to_8_bit,
)
from popout.data.masks import VOID, looks_like_strokes, read_mask
from popout.runtime.errors import PopoutError

UNLABELLED, OBJECT, BACKGROUND = 0, 1, 2
COLOURS = np.array([(0, 0, 0), (255, 64, 64), (64, 128, 255)], np.uint8)
_ADVICE = "save 0 for unlabelled, 1 for object and 2 for background, or red and blue on black"


class Drawing(ABC):
    """Strokes that are stored as something other than one image."""

    path: Path

    @abstractmethod
    def draw(self, photo: Size) -> tuple[np.ndarray, str]:
        """The scribble and the name of its convention. `photo` serves if no size was stored."""


ScribbleLike: TypeAlias = ImageLike | Drawing


@dataclass(frozen=True)
class StrokePair(Drawing):
    """The NJU2K-S and NLPR-S layout: object strokes in one image and all strokes in another."""

    path: Path
    all_strokes: Path

    def draw(self, photo: Size) -> tuple[np.ndarray, str]:
        on_object, drawn = read_mask(self.path), read_mask(self.all_strokes)
        if on_object.shape != drawn.shape:
            raise PopoutError(f"{self.path}: differs in size from {self.all_strokes}")
        return _classes(on_object, drawn), "object strokes in gt, all strokes in mask"


def scribble_name(source: ScribbleLike) -> str:
    return name_of(source.path if isinstance(source, Drawing) else source, "scribble")


def read_scribble(source: ScribbleLike, photo: Size, size: Size) -> np.ndarray:
    """The scribble of a photo of size `photo`, at `size`."""
    scribble, _ = decode_scribble(source, photo)
    require_same_shape(size_of(scribble), photo, scribble_name(source))
    return resize_scribble(scribble, size)


def decode_scribble(source: ScribbleLike, photo: Size = (0, 0)) -> tuple[np.ndarray, str]:
    """The scribble at its stored size, and the name of the convention it was stored in.

    `photo` is needed only for a drawing that has no size of its own, which fails without it.
    """
    if isinstance(source, Drawing):
        return source.draw(photo)
    name, decoded = scribble_name(source), decode(source, "scribble")
    if isinstance(decoded, Image.Image) and decoded.mode == "P" and _is_indexed(decoded):
        values, form = np.asarray(decoded), "palette indices"
    else:
        values, form = pixels_of(decoded), "grey values"
        if values.ndim == 3:
            if values[..., :3].max() > 2 and channel_spread(values).any():
                return _from_colours(to_8_bit(values, name), name), "coloured strokes"
            values = values[..., :3].max(axis=2)
        if getattr(decoded, "format", None) == "JPEG":
            raise PopoutError(f"{name}: JPEG does not keep small values; save the scribble as PNG")
    if not _is_ours(decoded) and (ignored := _ignore_value(values)):
        scribble = _classes(values == 1, values != ignored)
        return scribble, f"{form} 0 for background, 1 for object and {ignored} for unlabelled"
    return _as_classes(values, name), f"{form} 0/1/2"


def _as_classes(values: np.ndarray, name: str) -> np.ndarray:
    scribble = np.nan_to_num(values, nan=3).clip(0, 3).astype(np.uint8)
    if scribble.max() > 2 or (scribble != values).any() or (values.dtype == bool and values.any()):
        shown = ", ".join(str(value) for value in np.unique(values)[:6])
        raise PopoutError(
            f"{name}: its values ({shown}) could mean object or background; {_ADVICE}"
        )
    return scribble


def _ignore_value(values: np.ndarray) -> int | None:
    """2 or 255 if that stands for unlabelled, as in files made for a loss with an ignore index.

    Such a value fills most of the picture, right up to the object's strokes. A filled-in
    background would keep some distance from them.
    """
    top = values.max()
    if top not in (BACKGROUND, VOID) or (ignored := values == top).mean() <= 0.5:
        return None
    on_object, is_zero = values == 1, values == 0
    if not on_object.any() or not (ignored | on_object | is_zero).all():
        return None
    rim = cv2.dilate(on_object.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool) & ~on_object
    is_dense_mask = not is_zero.any() and not looks_like_strokes(on_object)
    return int(top) if ignored[rim].mean() > 0.5 and not is_dense_mask else None


def _is_indexed(image: Image.Image) -> bool:
    """False for a colour drawing that was merely saved with a palette, in whatever order."""
    counts = image.histogram()
    if any(counts[3:VOID]):
        return False
    if counts[VOID]:
        return counts[VOID] == max(counts) and counts[OBJECT] > 0
    commonest = int(np.argmax(counts))
    colour = (image.getpalette() or [])[3 * commonest : 3 * commonest + 3]
    is_blank = not any(colour) or image.info.get("transparency") == commonest
    return commonest == 0 or not is_blank


def _from_colours(pixels: np.ndarray, name: str) -> np.ndarray:
    red, green, blue = (pixels[..., channel] for channel in range(3))
    strength = np.maximum(np.maximum(red, green), blue)
    if pixels.shape[2] == 4:
        strength = (strength * pixels[..., 3].astype(np.uint16) // 255).astype(np.uint8)
    marked = strength >= 24
    inks, strengths = pixels[marked][:, :3].astype(np.int16), strength[marked]
    ordered, channel = np.sort(inks, axis=1), inks.argmax(axis=1)
    pure = ordered[:, 1] <= 0.8 * ordered[:, 2]
    solid = np.zeros(len(inks), bool)
    for index in range(3):
        # A soft edge counts from half of its pen's strength; a faint pen is compression noise.
        mine = pure & (channel == index)
        if (pen := int(strengths[mine].max(initial=0))) > 0.35 * strength.max():
            solid |= mine & (strengths >= pen / 2)
    counts = np.bincount(channel[solid], minlength=3)
    if (~pure & (strengths >= 64)).sum() > 0.25 * counts.sum() or marked.mean() > 0.9:
        raise PopoutError(f"{name}: has colours other than red, green and blue on black; {_ADVICE}")
    if min(counts[:2]) > 0.02 * max(counts[:2]):
        raise PopoutError(
            f"{name}: has red and green strokes, and either could be the object; {_ADVICE}"
        )
    scribble = np.zeros(marked.shape, np.uint8)
    scribble[marked] = np.where(channel == 2, BACKGROUND, OBJECT) * solid
    return scribble


def _classes(on_object: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    return np.where(on_object, np.uint8(OBJECT), drawn * np.uint8(BACKGROUND))


def resize_scribble(scribble: np.ndarray, size: Size) -> np.ndarray:
    """Resizes without blending classes or losing a stroke. The object wins a shared pixel."""
    if size_of(scribble) == size:
        return scribble
    # Enlarging loses nothing, so any side that grows goes first.
    scribble = resize_nearest(
        scribble, (max(size[0], len(scribble)), max(size[1], scribble.shape[1]))
    )
    resized = resize_nearest(scribble, size)
    if size_of(scribble) != size:
        for kind in (BACKGROUND, OBJECT):
            rows, columns = np.divmod(np.flatnonzero(scribble == kind), scribble.shape[1])
            resized[
                (2 * rows + 1) * size[0] // (2 * scribble.shape[0]),
                (2 * columns + 1) * size[1] // (2 * scribble.shape[1]),
            ] = kind
    return resized


def encode_scribble(scribble: np.ndarray) -> bytes:
    """A palette PNG, which keeps the indices and still shows in a viewer."""
    image, file = Image.fromarray(scribble), io.BytesIO()
    image.putpalette(COLOURS.tobytes())
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", "popout")
    image.save(file, "PNG", compress_level=1, pnginfo=notes)
    return file.getvalue()


def is_encoded_by_popout(path: Path) -> bool:
    with Image.open(path) as image:
        return _is_ours(image)


def _is_ours(decoded: Decoded) -> bool:
    return isinstance(decoded, Image.Image) and decoded.info.get("Software") == "popout"
