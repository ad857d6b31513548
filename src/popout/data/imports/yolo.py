"""YOLO's text files for segmentation: a line for each object, with its class and its polygon."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from popout.data.images import Size
from popout.data.imports import shapes
from popout.data.imports.annotation import Annotation, Sheet

TOOL = "YOLO"
_MARGIN = 0.1  # of a side; exporters leave corners a little outside the image


def is_in_labels(path: Path) -> bool:
    return "labels" in (path.parent.name, path.parent.parent.name)


def starts_with_a_shape(path: Path) -> bool:
    """False for a caption, a list of classes, or a camera's pose."""
    fields = path.read_text("utf-8-sig", "replace").strip().partition("\n")[0].split()
    is_fraction = [re.fullmatch(r"-?[01]?(\.\d+)?|.*e-\d+", field) for field in fields[1:]]
    return len(fields) >= 5 and fields[0].isdecimal() and all(is_fraction)


def annotation(path: Path, image: str) -> Annotation:
    return Annotation(path, TOOL, image, partial(_read, path))


def _read(path: Path, size: Size) -> Sheet:
    found = []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if not (fields := line.split()):
            continue
        values = np.array(fields, float)[1:]
        corners = values[: len(values) // 2 * 2].reshape(-1, 2)  # a confidence may follow
        if len(corners) == 2:
            raise shapes.only_a_box(f"line {number}")
        is_within = (np.abs(corners - 0.5) <= 0.5 + _MARGIN).all()
        if len(corners) < 3 or not fields[0].removesuffix(".0").isdecimal() or not is_within:
            raise ValueError(f"line {number} is not a class and a polygon's x and y from 0 to 1")
        found.append(shapes.shape("object", "contour", corners * size[::-1]))
    return Sheet(size, found)
