"""Dense masks and saliency maps."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from popout.data.decoding import ImageLike, decode, name_of, pixels_of, read_pixels
from popout.data.folders import list_files
from popout.data.images import channel_spread, to_8_bit
from popout.data.pairing import spread
from popout.runtime.errors import PopoutError

THRESHOLD = 128  # a grey mask's object is above this, as in PySODMetrics
VOID = 255  # the index that PASCAL VOC gives to pixels that are neither object nor background
_VOID_COLOUR = (224, 224, 192)  # the same in VOC's palette
_LAST_VOC_CLASS = 20  # PASCAL-S grades start just above, at one of twelve people
_NOISE = 48  # what JPEG and soft edges leave on black; VOC's darkest colours have 64


class Truth(NamedTuple):
    """Booleans [H, W]. `void` marks pixels that count as neither, and is None if none do."""

    mask: np.ndarray
    void: np.ndarray | None = None


def read_map(source: ImageLike, kind: str = "saliency map") -> np.ndarray:
    """A uint8 map [H, W]: the grey values, the brightest channel, or a cut-out's opacity."""
    return _levels(to_8_bit(read_pixels(source, kind), name_of(source, kind)))


def read_mask(source: ImageLike) -> np.ndarray:
    """The object as booleans [H, W]."""
    return read_truth(source).mask


def read_truth(source: ImageLike) -> Truth:
    """A mask with its void. Every class of a palette, colour or class map is object."""
    decoded, name = decode(source, "mask"), name_of(source, "mask")
    if isinstance(decoded, Image.Image) and decoded.mode == "P" and not _is_grey_ramp(decoded):
        return _from_palette(decoded)
    pixels = pixels_of(decoded)
    if (
        pixels.ndim == 2
        and pixels.dtype.kind in "ui"
        and 255 < int(pixels.max()) <= THRESHOLD * 257
    ):
        return Truth(pixels > 0)  # instance numbers
    pixels = to_8_bit(pixels, name)
    levels = _levels(pixels)
    if pixels.ndim == 3 and not _is_cutout(pixels) and channel_spread(pixels).max() >= _NOISE / 2:
        return _from_colours(pixels, levels, name)
    return _from_greys(levels, source)


def _is_cutout(pixels: np.ndarray) -> bool:
    return pixels.shape[2] == 4 and bool(pixels[..., 3].min() < 255)


def _levels(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    if _is_cutout(pixels):
        return np.ascontiguousarray(pixels[..., 3])
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def _palette(image: Image.Image) -> np.ndarray:
    """RGBA [256, 4]. Indices that the file leaves out are black."""
    indices = image.crop((0, 0, 256, 1))
    indices.putdata(range(256))
    return np.asarray(indices.convert("RGBA"))[0]


def _is_grey_ramp(image: Image.Image) -> bool:
    """True for a soft or graded mask that was merely saved with a palette."""
    palette, used = _palette(image), np.flatnonzero(image.histogram())
    has_soft_opacity = bool(((palette[used, 3] > 0) & (palette[used, 3] < 255)).any())
    is_grey = not channel_spread(palette).any() and len(np.unique(palette[used, 0])) > 2
    return is_grey or (has_soft_opacity and len(used) > _LAST_VOC_CLASS)


def _from_palette(image: Image.Image) -> Truth:
    indices, palette = np.asarray(image), _palette(image)
    # A program that makes files smaller puts colours in any order, so 0 need not be the blank one.
    border = np.concatenate([indices[0], indices[-1], indices[:, 0], indices[:, -1]])
    outer = int(np.bincount(border).argmax())
    is_blank = ~palette[:, :3].any(axis=1) | (palette[:, 3] == 0)
    background = outer if is_blank[outer] and not is_blank[0] and outer != VOID else 0
    void = indices == VOID
    mask = (indices != background) & ~void
    if not mask.any() and tuple(palette[VOID, :3]) not in (_VOID_COLOUR, (0, 0, 0)):
        return Truth(void)  # a plain mask of 0 and 255
    return Truth(mask, void if void.any() else None)


def _from_colours(pixels: np.ndarray, levels: np.ndarray, name: str) -> Truth:
    if levels.min() >= _NOISE:
        raise PopoutError(f"{name}: is in colour, with no black; save the object as 255 on 0")
    is_exact = len(_used(levels)) <= _LAST_VOC_CLASS
    void = (pixels[..., :3] == _VOID_COLOUR).all(axis=2)
    mask = levels > (levels.min() if is_exact else _NOISE)
    return Truth(mask & ~void, void if void.any() else None)


def _from_greys(levels: np.ndarray, source: ImageLike) -> Truth:
    used = _used(levels)
    if _has_classes_and_void(levels, used):
        void = levels == VOID
        return Truth((levels > 0) & ~void, void)
    top = used[-1] if used else 0
    if not 0 < top <= THRESHOLD or (top > _LAST_VOC_CLASS and _is_among_graded(source, used)):
        return Truth(levels > THRESHOLD)
    mask = levels > 0
    if len(used) > 1 and (mask.all() or (used == [1, 2] and looks_like_strokes(mask))):
        raise PopoutError(
            f"{name_of(source, 'mask')}: has several values from 1 to {top}, like a scribble or a "
            "trimap; save the object as 255 on 0"
        )
    is_soft = len(used) > _LAST_VOC_CLASS and not _is_solid(levels == used[0])
    return Truth(levels > top // 2 if is_soft else mask)


def _used(levels: np.ndarray) -> list[int]:
    """The values above 0 that occur, in order."""
    counts = cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel()
    return (np.flatnonzero(counts[1:]) + 1).tolist()


def _has_classes_and_void(levels: np.ndarray, used: list[int]) -> bool:
    """Whether this is a VOC mask without its palette, and not 0 and 255 with a little noise."""
    if len(used) < 2 or used[-1] != VOID or used[-2] > _LAST_VOC_CLASS or levels.all():
        return False
    return _is_solid((levels > 0) & (levels < VOID))


def _is_solid(region: np.ndarray) -> bool:
    inside = cv2.erode(region.view(np.uint8), np.ones((3, 3), np.uint8))
    return bool(np.count_nonzero(inside) > np.count_nonzero(region) / 3)


def _is_among_graded(source: ImageLike, used: list[int]) -> bool:
    """Whether a dim mask shows objects that few people chose, as in PASCAL-S, and not classes.

    Only the other masks in its folder can tell: some are bright, and some have several levels.
    """
    if not isinstance(source, str | Path):
        return False
    file = Path(source).absolute()
    beside = _levels_in(file.parent, file.suffix.lower(), file.parent.stat().st_mtime_ns)
    is_bright = any(THRESHOLD < level < VOID for levels in beside for level in levels)
    reaches_white = any(levels and levels[-1] == VOID for levels in beside)
    return is_bright or (reaches_white and any(len(levels) > 1 for levels in [used, *beside]))


@lru_cache(8)
def _levels_in(folder: Path, suffix: str, _changed_at: int) -> list[list[int]]:
    """The grey levels of a sample of the folder's masks, leaving out class maps with a void."""
    found = []
    for file in spread(list_files(folder, {suffix}), 24):
        with suppress(PopoutError):  # it is reported when its turn comes
            pixels = to_8_bit(read_pixels(file, "mask"), "")
            if pixels.ndim == 3 and channel_spread(pixels).any():
                continue  # a photo beside its mask
            levels = _levels(pixels)
            if not _has_classes_and_void(levels, used := _used(levels)):
                found.append(used)
    return found


def looks_like_strokes(mask: np.ndarray) -> bool:
    """Whether a mask is thin everywhere and long somewhere, as lines drawn with a pen are."""
    side, pixels = max(mask.shape), mask.view(np.uint8)
    radius = float(cv2.distanceTransform(pixels, cv2.DIST_L2, 3).max())
    if not 0 < radius <= max(0.025 * side, 3) or mask.mean() >= 0.25:
        return False
    largest = cv2.connectedComponentsWithStats(pixels)[2][1:, cv2.CC_STAT_AREA].max()
    length = largest / (2 * radius)
    return bool(length > max(5 * radius, 0.04 * side))  # a small object is thin too, but short
