"""COCO's JSON for instances: polygons, and masks in either of its run-length codes."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from popout.data.images import Size
from popout.data.imports import shapes
from popout.data.imports.annotation import Annotation, Sheet, ink_of, plain_label
from popout.data.scribbles import UNLABELLED

TOOL = "COCO"


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "annotations"} <= content.keys()


def annotations(path: Path, content: dict[str, Any]) -> list[Annotation]:
    """An image without instances has an empty mask. A file of captions gives nothing."""
    if any("caption" in entry for entry in content["annotations"][:1]):
        return []
    labels = {str(entry["id"]): _label(entry["name"]) for entry in content.get("categories", [])}
    instances = defaultdict(list)
    for entry in content["annotations"]:
        instances[str(entry["image_id"])].append(entry)
    images = {str(image["id"]): image for image in content["images"]}
    if unlisted := instances.keys() - images.keys():
        raise ValueError(f"an annotation is of image {min(unlisted)}, which is not listed")
    return [
        Annotation(path, TOOL, image["file_name"], partial(_read, image, instances[key], labels))
        for key, image in images.items()
    ]


def _label(category: object) -> str:
    """Categories are classes, so one that is called "2" or "back" is an object like any other."""
    name = str(category)
    return name if plain_label(name) == "background" or ink_of(name) == UNLABELLED else "object"


def _read(
    image: dict[str, Any], instances: list[dict[str, Any]], labels: dict[str, str], size: Size
) -> Sheet:
    if image.get("width"):
        size = shapes.checked_size(image["height"], image["width"])
    found = []
    for instance in instances:
        label = labels.get(str(instance.get("category_id")), "object")
        outline = instance.get("segmentation")
        if not outline:
            raise shapes.only_a_box(image["file_name"])
        if isinstance(outline, dict):
            counts = outline["counts"]
            runs = _unpack_runs(counts) if isinstance(counts, str) else counts
            by_column = shapes.from_runs(runs, shapes.checked_size(*outline["size"])[::-1])
            if by_column.T.shape != size:
                raise ValueError("a mask is not the size of its image")
            found.append(shapes.shape(label, "bitmap", (0, 0), by_column.T))
        else:
            rings = outline if isinstance(outline[0], list) else [outline]
            found += [shapes.shape(label, "contour", ring) for ring in rings]
    return Sheet(size, found)


def _unpack_runs(text: str) -> list[int]:
    """Each character, less 48, is five bits of a signed number and a bit for "more follow".

    From the fourth on, a number is the change from the run before last.
    """
    runs: list[int] = []
    number = bits = 0
    for character in text:
        more, digit = divmod(ord(character) - 48, 32)
        number, bits = number + (digit << bits), bits + 5
        if not more:
            if digit >= 16:
                number -= 1 << bits
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = bits = 0
    return runs
