"""One image's shapes in another tool's file, as a scribble or as a dense mask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from popout.data.arrays import Unfit
from popout.data.images import Size
from popout.data.imports.shapes import Shape, checked_size
from popout.data.masks import VOID, Truth
from popout.data.pairing import words
from popout.data.scribbles import BACKGROUND, OBJECT, UNLABELLED, Drawing
from popout.runtime.errors import PopoutError, first_line

_BACKGROUND_NAMES = {"background", "bg", "back", "negative", "neg", "2"}
_OBJECT_NAMES = {"object", "foreground", "fg", "fore", "salient", "positive", "pos", "1"}
_IGNORE_NAMES = {
    *("ignore", "ignored", "ignoreregion", "void", "unlabelled", "unlabeled"),
    *("unknown", "uncertain", "dontcare"),
}
_MALFORMED = (
    *(OSError, ValueError, LookupError, TypeError, AttributeError, SyntaxError),
    *(OverflowError, RecursionError, Image.DecompressionBombError),
)


class Sheet(NamedTuple):
    """The shapes in painting order, on an image of `size`."""

    size: Size
    shapes: list[Shape]


@dataclass
class Annotation(Drawing):
    """`image` is the photo's name or path as the tool wrote it.

    `read` parses the shapes only when they are needed, and takes the size to assume if the file
    has none. `is_blank` images are listed by the tool but were not annotated. `is_outline`
    shapes trace whole objects, and so are a dense mask.
    """

    path: Path
    tool: str
    image: str
    read: Callable[[Size], Sheet]
    is_blank: bool = False
    is_outline: bool = False

    def draw(self, photo: Size) -> tuple[np.ndarray, str]:
        with parsing(self.path, f"{self.tool} file"):
            sheet = self.read(photo)
            if not self.is_outline:
                _require_clear_strokes(sheet.shapes)
            return paint(sheet, ignored=UNLABELLED), self.tool

    def fill(self, photo: Size) -> Truth:
        """Every shape is object, but for those labelled as background or to be ignored."""
        with parsing(self.path, f"{self.tool} file"):
            sheet = self.read(photo)
            if has_strokes(sheet.shapes):
                raise Unfit(f"has lines or points on {self.image}; a mask needs polygons")
            classes = paint(sheet, ignored=VOID)
        void = classes == VOID
        return Truth(classes == OBJECT, void if void.any() else None)


def plain_label(label: str) -> str:
    return "".join(words(label))


def ink_of(label: str) -> int:
    """`OBJECT`, `BACKGROUND`, or `UNLABELLED` for a label such as labelme's __ignore__."""
    name = plain_label(label)
    if name in _IGNORE_NAMES:
        return UNLABELLED
    return BACKGROUND if name in _BACKGROUND_NAMES else OBJECT


def has_strokes(shapes: list[Shape]) -> bool:
    return any(each.kind in ("line", "points") for each in shapes if ink_of(each.label))


def paint(sheet: Sheet, ignored: int) -> np.ndarray:
    """Classes in uint8 [H, W]. What is to be ignored gets this value, whatever lies over it."""
    image = Image.new("L", checked_size(*sheet.size)[::-1])
    for each in sorted(sheet.shapes, key=lambda each: ink_of(each.label) == UNLABELLED):
        each.paint(image, ink_of(each.label) or ignored)
    return np.array(image)


def _require_clear_strokes(shapes: list[Shape]) -> None:
    if any(ink_of(each.label) == BACKGROUND for each in shapes):
        return
    on_objects = [each for each in shapes if ink_of(each.label) == OBJECT]
    if any(each.kind == "box" for each in on_objects):
        raise Unfit(
            "has a rectangle, which may be a bounding box and so no stroke; use lines, points or "
            "polygons, or also mark the background"
        )
    # "cat" and "floor" could be two objects, or an object and its background.
    labels = {plain_label(each.label): each.label for each in on_objects}
    if len(labels) > 1 and labels.keys() - _OBJECT_NAMES:
        raise Unfit(
            f"any of the labels {', '.join(sorted(labels.values()))} could be the background; "
            "name them object and background"
        )


@contextmanager
def parsing(path: Path, what: str) -> Iterator[None]:
    """Turns whatever a malformed file raises into a message that names it."""
    try:
        yield
    except Unfit as error:
        raise PopoutError(f"{path}: {error}") from None
    except _MALFORMED as error:
        raise PopoutError(
            f"{path}: is not a readable {what} ({type(error).__name__}: {first_line(error)})"
        ) from error
