"""Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the image's sides."""

import io
import re
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from popout.data.decoding import IMAGE_SUFFIXES
from popout.data.images import Size
from popout.data.imports import shapes
from popout.data.imports.annotation import Annotation, Sheet

Region = dict[str, Any]
_GEOMETRY = ("rle", "imageDataURL", "points", "vertices", "x", "y", "width", "height", "radiusX")
_REMARKS = ("choices", "text", "rating", "number", "taxonomy", "datetime")


def annotations(path: Path, content: Any) -> list[Annotation]:
    """The last annotation of each task. Empty if no task has a region on an image."""
    tasks = content if isinstance(content, list) else [content]
    tasks = [task for task in tasks if isinstance(task, dict)]
    latest: dict[str, list[Region]] = {}
    # JSON-MIN has a row for each annotation, in no set order.
    for task in sorted(tasks, key=lambda task: _serial(task, "annotation_id")):
        is_full = "data" in task and "annotations" in task
        regions = _last_regions(task["annotations"]) if is_full else _listed_regions(task)
        regions = [region for region in regions if _is_drawn(region)]
        address = _address(task["data"] if is_full else task)
        if regions and not address:
            raise ValueError("a task has regions but names no image")
        latest[address] = regions or latest.get(address, [])
    if not any(latest.values()):
        return []
    return [
        Annotation(path, "Label Studio", _image(address), partial(_read, regions), not regions)
        for address, regions in latest.items()
    ]


def _serial(entry: dict[str, Any], key: str) -> int:
    return int(entry[key]) if str(entry.get(key)).isdecimal() else 0


def _last_regions(entries: list[dict[str, Any]]) -> list[Region]:
    kept = [entry for entry in entries if not entry.get("was_cancelled")]
    kept.sort(key=lambda entry: _serial(entry, "id"))
    return [result | result.get("value", {}) for result in kept[-1]["result"]] if kept else []


def _listed_regions(row: dict[str, Any]) -> list[Region]:
    lists = [value for value in row.values() if isinstance(value, list)]
    return [item for items in lists for item in items if isinstance(item, dict)]


def _is_drawn(region: Region) -> bool:
    is_remark = any(key in region for key in _REMARKS) and not region.keys() & set(_GEOMETRY)
    return "original_width" in region and not is_remark


def _address(fields: dict[str, Any]) -> str:
    texts = [value for value in (fields.get("image"), *fields.values()) if isinstance(value, str)]
    images = [text for text in texts if Path(_image(text)).suffix.lower() in IMAGE_SUFFIXES]
    return next(iter(images + texts), "")


def _image(address: str) -> str:
    """The photo's own path, from a link to an upload, to local storage or to a bucket."""
    path = unquote(re.sub(r"^.*\?d=|\?.*$", "", address))
    return re.sub(r"^(.*/)?upload/(\d+/)?([0-9a-f]{8}-)?(?=[^/]*$)", "", path)


def _read(regions: list[Region], _: Size) -> Sheet:
    size = shapes.checked_size(regions[0]["original_height"], regions[0]["original_width"])
    if len({(region.get("to_name"), region.get("item_index")) for region in regions}) > 1:
        raise ValueError("one task has regions on several images")
    # A tool with a separate list of labels writes each region twice, once without its label.
    merged: dict[str, Region] = {}
    for region in regions:
        geometry = repr([region.get(key) for key in _GEOMETRY])
        merged[geometry] = merged.get(geometry, {}) | region
    return Sheet(size, [_shape(region, size) for region in merged.values()])


def _shape(region: Region, size: Size) -> shapes.Shape:
    labels = [name for key, names in region.items() if key.endswith("labels") for name in names]
    label = labels[0] if labels else "object"

    def in_pixels(percentages: Any) -> np.ndarray:
        return np.array(percentages, float) * size[::-1] / 100

    if "rle" in region:
        opacity = _unpack_brush(region["rle"], 4 * size[0] * size[1])[3::4].reshape(size)
        return shapes.shape(label, "bitmap", (0, 0), opacity > opacity.max() // 2)
    if "imageDataURL" in region:
        layer = shapes.from_base64(region["imageDataURL"].partition(",")[2]).convert("RGBA")
        opacity = np.asarray(layer.resize(size[::-1]))[..., 3]
        return shapes.shape(label, "bitmap", (0, 0), opacity > opacity.max() // 2)
    if "points" in region:
        return shapes.shape(label, "polygon", in_pixels(region["points"]))
    if "vertices" in region and not any(vertex.get("isBezier") for vertex in region["vertices"]):
        points = in_pixels([(vertex["x"], vertex["y"]) for vertex in region["vertices"]])
        return shapes.shape(label, "polygon" if region.get("closed") else "line", points)
    if "x" not in region:
        raise shapes.unknown_shape(f"region of type {region.get('type', 'unknown')}")
    anchor, degrees = in_pixels((region["x"], region["y"])), float(region.get("rotation", 0))
    if "radiusX" in region:
        radii = in_pixels((region["radiusX"], region["radiusY"]))
        return shapes.ellipse(label, anchor, radii, degrees)
    if "height" in region:
        opposite = anchor + in_pixels((region["width"], region["height"]))
        return shapes.box(label, anchor, opposite, degrees, pivot=anchor)
    return shapes.shape(label, "points", anchor)


def _unpack_brush(packed: list[int], expected: int) -> np.ndarray:
    """Label Studio's RGBA bytes: a bit stream of runs, each one repeated value or many literals."""
    bits = io.StringIO("".join(f"{int(byte):08b}" for byte in packed))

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
