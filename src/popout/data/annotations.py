"""Strokes exported by labelme, CVAT and Label Studio."""

import base64
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageDraw

from popout.data.images import MAX_PIXELS
from popout.data.scribbles import BACKGROUND, OBJECT, Drawing
from popout.runtime.errors import PopoutError, first_line

EXPORT_SUFFIXES = frozenset({".json", ".xml"})
_BACKGROUND_NAMES = {"background", "bg", "back", "negative", "neg", "2"}
_OBJECT_NAMES = {"object", "foreground", "fg", "fore", "salient", "positive", "pos", "1"}


class _Canvas:
    def __init__(self, path: Path, width: Any, height: Any) -> None:
        if not 0 < int(width) * int(height) <= MAX_PIXELS:
            raise ValueError(f"an image of {width}x{height} pixels")
        self.path, self.image = path, Image.new("L", (int(width), int(height)))
        self.pen = max(3, round(max(self.image.size) / 200))
        self.object_labels: set[str] = set()
        self.has_background = False

    def shape(self, label: str, kind: str, points: Any) -> None:
        ink, draw = self._ink(label), ImageDraw.Draw(self.image)
        xy = [(float(x), float(y)) for x, y in points]
        if not np.isfinite(xy).all():
            raise ValueError("a point is not a number")
        if kind in ("line", "linestrip", "polyline"):
            draw.line(xy, ink, self.pen, joint="curve")
        elif kind in ("point", "points"):
            for point in xy:
                draw.circle(point, self.pen, ink)
        elif kind == "polygon":
            draw.polygon(xy, ink)
        else:
            raise PopoutError(
                f"{self.path}: has a {kind}, which is no stroke; use lines, points or masks"
            )

    def patch(self, label: str, mask: np.ndarray, left: Any = 0, top: Any = 0) -> None:
        self.image.paste(self._ink(label), (int(left), int(top)), Image.fromarray(mask))

    def finish(self) -> np.ndarray:
        # "cat" and "floor" could be two objects, or an object and its background.
        unknown = self.object_labels - _OBJECT_NAMES
        if unknown and len(self.object_labels) > 1 and not self.has_background:
            raise PopoutError(
                f"{self.path}: any of the labels {', '.join(sorted(self.object_labels))} could be "
                "the background; name them object and background"
            )
        return np.array(self.image)

    def _ink(self, label: str) -> int:
        name = str(label).strip().strip("_").casefold()
        if name in _BACKGROUND_NAMES:
            self.has_background = True
            return BACKGROUND
        self.object_labels.add(name)
        return OBJECT


@contextmanager
def _parsing(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, SyntaxError) as error:
        raise PopoutError(
            f"{path}: is not a readable {what} ({type(error).__name__}: {first_line(error)})"
        ) from error


@dataclass(frozen=True)
class LabelmeFile(Drawing):
    path: Path

    def draw(self) -> tuple[np.ndarray, str]:
        with _parsing(self.path, "labelme file"):
            content = json.loads(self.path.read_bytes())
            canvas = _Canvas(self.path, content["imageWidth"], content["imageHeight"])
            for shape in content["shapes"]:
                kind = shape.get("shape_type") or "polygon"
                if kind == "mask":  # a PNG of the box whose first corner is the first point
                    patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
                    canvas.patch(shape["label"], np.asarray(patch) > 0, *shape["points"][0])
                else:
                    canvas.shape(shape["label"], kind, shape["points"])
            return canvas.finish(), "labelme"


@dataclass(frozen=True)
class _CvatImage(Drawing):
    path: Path
    element: ElementTree.Element

    def draw(self) -> tuple[np.ndarray, str]:
        with _parsing(self.path, "CVAT export"):
            canvas = _Canvas(self.path, self.element.attrib["width"], self.element.attrib["height"])
            for shape in sorted(self.element, key=lambda shape: int(shape.get("z_order", 0))):
                fields = shape.attrib
                if shape.tag == "mask":  # row by row within its box, a run of zeros first
                    runs = [int(run) for run in fields["rle"].split(",")]
                    size = int(fields["height"]), int(fields["width"])
                    if not sum(runs) == size[0] * size[1] <= MAX_PIXELS:
                        raise ValueError("a mask's runs do not fill its box")
                    mask = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size)
                    canvas.patch(fields["label"], mask, fields["left"], fields["top"])
                elif shape.tag != "tag":
                    points = [
                        pair.split(",") for pair in fields.get("points", "").split(";") if pair
                    ]
                    canvas.shape(fields["label"], shape.tag, points)
            return canvas.finish(), "CVAT"


@dataclass(frozen=True)
class _LabelStudioTask(Drawing):
    path: Path
    regions: list[dict[str, Any]]

    def draw(self) -> tuple[np.ndarray, str]:
        with _parsing(self.path, "Label Studio export"):
            width, height = (self.regions[0][f"original_{side}"] for side in ("width", "height"))
            canvas = _Canvas(self.path, width, height)
            for region in self.regions:
                opacity = _unpack_brush(region["rle"], 4 * width * height)[3::4]
                mask = (opacity > opacity.max() // 2).reshape(height, width)
                canvas.patch((region.get("brushlabels") or region["labels"])[0], mask)
            return canvas.finish(), "Label Studio"


def _unpack_brush(packed: list[int], expected: int) -> np.ndarray:
    """Label Studio's RGBA bytes: a bit stream of runs, each one repeated value or many literals."""
    bits = io.StringIO("".join(f"{byte:08b}" for byte in packed))

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    if take(32) != expected:
        raise ValueError("a brush region is not the size of its image")
    value_bits = take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    values, done = np.zeros(expected, np.uint8), 0
    while done < expected:
        repeats = take(1)
        length = take(length_bits[take(2)]) + 1
        values[done : done + length] = [take(value_bits) for _ in range(1 if repeats else length)]
        done += length
    return values


def is_labelme(path: Path) -> bool:
    try:
        return any(isinstance(drawing, LabelmeFile) for _, drawing in read_export(path))
    except PopoutError:
        return False


def read_export(path: Path) -> list[tuple[str, Drawing]]:
    """Each annotated image's file name and strokes. Empty if this is some other kind of file."""
    with _parsing(path, "CVAT or Label Studio export"):
        if path.suffix.lower() == ".xml":
            images = ElementTree.parse(path).getroot().findall("image")
            return [(_file_name(i.attrib["name"]), _CvatImage(path, i)) for i in images if len(i)]
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and "shapes" in content:
            return [(_file_name(content.get("imagePath") or path.name), LabelmeFile(path))]
        tasks = content if isinstance(content, list) else [content]
        found = [_read_task(path, task) for task in tasks if isinstance(task, dict)]
        return [(name, task) for name, task in found if task.regions]


def _read_task(path: Path, task: dict[str, Any]) -> tuple[str, _LabelStudioTask]:
    if "data" in task and "annotations" in task:
        kept = [entry for entry in task["annotations"] if not entry.get("was_cancelled")]
        fields = task["data"]
        regions = [
            {**result, **result.get("value", {})} for e in kept[-1:] for result in e["result"]
        ]
    else:  # the JSON-MIN export
        fields = task
        regions = [item for value in task.values() if isinstance(value, list) for item in value]
    brushed = [region for region in regions if isinstance(region, dict) and "rle" in region]
    name = ""
    if brushed:
        address = fields.get("image") or next(v for v in fields.values() if isinstance(v, str))
        name = _file_name(re.sub(r"\?(?!d=).*", "", unquote(address)).replace("?d=", ""))
        if "/upload/" in address:  # uploads get eight hex digits in front
            name = re.sub(r"^[0-9a-f]{8}-", "", name)
    return name, _LabelStudioTask(path, brushed)


def _file_name(address: str) -> str:
    return PureWindowsPath(address).name  # it splits at either kind of slash
