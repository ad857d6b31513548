"""labelme's JSON, one file for each image."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from popout.data.images import Size
from popout.data.imports import shapes
from popout.data.imports.annotation import Annotation, Sheet

TOOL = "labelme"
_KINDS: dict[str, shapes.Kind] = {
    "polygon": "polygon",
    "line": "line",
    "linestrip": "line",
    "point": "points",
    "points": "points",
    "rectangle": "box",
    "oriented_rectangle": "box",
}


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def annotation(path: Path, image: str) -> Annotation:
    return Annotation(path, TOOL, image, partial(_read, path))


def _read(path: Path, size: Size) -> Sheet:
    content = json.loads(path.read_bytes())
    if content.get("imageWidth") is not None:
        size = shapes.checked_size(content["imageHeight"], content["imageWidth"])
    return Sheet(size, [_shape(entry) for entry in content["shapes"]])


def _shape(entry: dict[str, Any]) -> shapes.Shape:
    label, kind, points = entry["label"], entry.get("shape_type") or "polygon", entry["points"]
    if kind == "mask":  # a PNG of the box whose first corner is the first point
        bitmap = np.asarray(shapes.from_base64(entry["mask"]).convert("L")) > 0
        return shapes.shape(label, "bitmap", points[0], bitmap)
    if kind == "circle":
        centre, on_rim = np.array(points, float)
        return shapes.ellipse(label, centre, math.dist(centre, on_rim))
    if kind == "rectangle" and len(points) == 2:
        return shapes.box(label, *points)
    if kind not in _KINDS:
        raise shapes.unknown_shape(kind)
    return shapes.shape(label, _KINDS[kind], points)
