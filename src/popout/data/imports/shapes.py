"""The shapes that every annotation tool's file is turned into, and how each is painted."""

import base64
import io
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageDraw

from popout.data.arrays import MAX_PIXELS, Unfit
from popout.data.images import Size

# A polygon takes every pixel that its edge touches, as in labelme. A contour takes the pixels
# whose centres it encloses, as in COCO. A box is a rectangle, and a bitmap is painted pixels.
Kind = Literal["line", "points", "polygon", "contour", "box", "bitmap"]
_FARTHEST = 1e6  # pixels; painting takes time in proportion
_ELLIPSE_CORNERS = 90


@dataclass(frozen=True)
class Shape:
    """`points` is [N, 2], x and y in pixels. A bitmap's one point is its top left corner."""

    label: str
    kind: Kind
    points: np.ndarray
    bitmap: np.ndarray | None = None

    def paint(self, image: Image.Image, ink: int) -> None:
        draw, pen = ImageDraw.Draw(image), max(3, round(max(image.size) / 200))
        corners = [(x, y) for x, y in self.points.tolist()]
        if self.bitmap is not None:
            image.paste(ink, (int(corners[0][0]), int(corners[0][1])), Image.fromarray(self.bitmap))
        elif self.kind == "points" or len(corners) == 1:
            for point in corners:
                draw.circle(point, pen, ink)
        elif self.kind == "line":
            draw.line(corners, ink, pen, joint="curve")
        elif self.kind == "contour":
            _enclosed(self.points, image.size).paint(image, ink)
        else:
            draw.polygon(corners, ink)


def shape(label: object, kind: Kind, points: Any, bitmap: np.ndarray | None = None) -> Shape:
    """`points` is pairs of x and y, or the same numbers in one row."""
    pairs = np.array(points, float).reshape(-1, 2)
    if not len(pairs) or not (np.abs(pairs) < _FARTHEST).all():
        raise ValueError("a point is missing, is not a number, or lies far outside the image")
    return Shape(str(label), kind, pairs, bitmap)


def box(label: object, corner: Any, opposite: Any, degrees: float = 0, pivot: Any = None) -> Shape:
    """Turned clockwise about `pivot`, which is by default its centre."""
    (left, top), (right, bottom) = np.array([corner, opposite], float)
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    pivot = corners.mean(axis=0) if pivot is None else pivot
    return shape(label, "box", _turned(corners - pivot, degrees) + pivot)


def ellipse(label: object, centre: Any, radii: Any, degrees: float = 0) -> Shape:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    rim = np.column_stack([np.cos(angles), np.sin(angles)]) * radii
    return shape(label, "polygon", _turned(rim, degrees) + centre)


def unknown_shape(kind: object) -> Unfit:
    return Unfit(f"has a {kind}, which is no stroke or area; use lines, points, polygons or masks")


def only_a_box(where: str) -> Unfit:
    return Unfit(f"has a bounding box without a polygon ({where}); export for segmentation")


def checked_size(height: Any, width: Any) -> Size:
    size = int(float(height)), int(float(width))
    if min(size) <= 0 or size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"an image of {width}x{height} pixels")
    return size


def from_runs(runs: list[int], size: Size) -> np.ndarray:
    """Booleans of this size, row by row, from the lengths of runs that start with False."""
    if sum(runs) != size[0] * size[1]:
        raise ValueError("a mask's runs do not fill its box")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size)


def from_base64(text: str) -> Image.Image:
    image = Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"])
    checked_size(image.height, image.width)
    return image


def _turned(offsets: np.ndarray, degrees: float) -> np.ndarray:
    if not np.isfinite(degrees):
        raise ValueError("an angle is not a number")
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return offsets @ np.array([(cos, sin), (-sin, cos)])


def _enclosed(corners: np.ndarray, bounds: tuple[int, int]) -> Shape:
    """The pixels whose centres lie to the right of an odd number of edges."""
    corners = corners - 0.5
    left, top = np.ceil(corners.min(axis=0)).clip(0, bounds).astype(int)
    right, bottom = np.ceil(corners.max(axis=0)).clip(0, bounds).astype(int)
    crossings = np.zeros((bottom - top + 1, right - left + 1), np.uint8)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        rows = np.arange(*np.ceil(sorted((y0, y1))).clip(top, bottom).astype(int))
        if rows.size:
            columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(left, right)
            crossings[rows - top, columns.astype(int) - left] ^= 1
    inside = np.bitwise_xor.accumulate(crossings, axis=1).view(bool)
    return shape("", "bitmap", (left, top), inside)
