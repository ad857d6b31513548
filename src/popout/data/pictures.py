"""Pictures for people: strokes and masks over a photo, and depth in colour."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from popout.data.depth import Depth
from popout.data.images import resize, shrink, size_of
from popout.data.scribbles import COLOURS, resize_scribble

_TINT = np.array([255, 214, 0], np.uint8)


def with_strokes(rgb: np.ndarray, scribble: np.ndarray | None) -> np.ndarray:
    if scribble is None:
        return rgb
    scribble = resize_scribble(scribble, size_of(rgb))
    return np.where(scribble[..., None] > 0, COLOURS[scribble], rgb)


def with_mask(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The photo with its background dimmed and the object outlined. `mask` is bool or 0..255."""
    opacity = resize(mask * np.uint8(255) if mask.dtype == bool else mask, size_of(rgb))
    light = cv2.convertScaleAbs(opacity, alpha=0.65, beta=255 * 0.35)
    picture = cv2.multiply(rgb, cv2.merge([light] * 3), scale=1 / 255)
    _outline(picture, opacity > 128, _TINT.tolist())
    return picture


def depth_picture(depth: Depth) -> np.ndarray:
    """Near is yellow, far is purple, and holes are black."""
    nearness = depth.nearness()
    levels = (np.nan_to_num(nearness) * 255).astype(np.uint8)
    return (
        cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
        * np.isfinite(nearness)[..., None]
    )


def mask_layer(mask: np.ndarray) -> np.ndarray:
    """RGBA to lay over a photo: a light tint on the object, with a solid outline."""
    layer = mask[..., None] * np.array([*_TINT, 70], np.uint8)
    _outline(layer, mask, [*_TINT.tolist(), 255])
    return layer


def _outline(picture: np.ndarray, mask: np.ndarray, colour: list[int]) -> None:
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    cv2.drawContours(picture, outlines, -1, colour, max(round(max(mask.shape) / 500), 1))


def tiled(rows: list[list[tuple[str, np.ndarray]]], side: int) -> np.ndarray:
    """A sheet of captioned pictures, each fitted into a cell that is `side` wide."""
    pictures = [[(caption, shrink(picture, side)) for caption, picture in row] for row in rows]
    text, gap = max(side // 24, 12), 6
    heights = [max(len(picture) for _, picture in row) + text + 3 * gap for row in pictures]
    sheet = Image.new(
        "RGB", (max(map(len, rows)) * (side + gap) + gap, sum(heights) + gap), "white"
    )
    for row, top in zip(pictures, np.cumsum([gap, *heights]).tolist(), strict=False):
        for column, (caption, picture) in enumerate(row):
            left = gap + column * (side + gap)
            label = Image.new("RGB", (side, text + gap), "white")
            ImageDraw.Draw(label).text((0, 0), caption, "black", font_size=text)
            sheet.paste(label, (left, top))
            sheet.paste(Image.fromarray(picture), (left, top + text + gap))
    return np.asarray(sheet)
