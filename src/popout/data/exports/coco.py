"""COCO's instance annotations. Masks are run lengths, which keep holes and pieces exactly."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from popout.data.images import Size
from popout.data.objects import Object
from popout.runtime.files import replacing

_CATEGORY = {"id": 1, "name": "object", "supercategory": "object"}
_DIGIT_BITS, _SIGN_BIT, _MORE_BIT = 5, 0x10, 0x20  # of COCO's compressed run lengths


def encode_part(file_name: str, size: Size, objects: Sequence[Object]) -> bytes:
    """One photo's share of a COCO file, without the ids that `join_parts` gives it."""
    image = {"file_name": file_name, "height": size[0], "width": size[1]}
    return json.dumps({"image": image, "annotations": list(map(_annotation, objects))}).encode()


def join_parts(parts: Sequence[Path], path: Path) -> None:
    """Writes the COCO file, with one part in memory at a time."""

    def numbered() -> Iterator[tuple[int, dict[str, Any]]]:
        return enumerate((json.loads(part.read_bytes()) for part in parts), 1)

    annotation_ids = count(1)
    images = ({"id": number, **part["image"]} for number, part in numbered())
    annotations = (
        {"id": next(annotation_ids), "image_id": number, **annotation}
        for number, part in numbered()
        for annotation in part["annotations"]
    )
    with replacing(path) as draft, open(draft, "w", encoding="ascii") as file:
        file.write('{"info": {"description": "Made by popout"}, "licenses": []')
        _write_list(file, "categories", [_CATEGORY])
        _write_list(file, "images", images)
        _write_list(file, "annotations", annotations)
        file.write("}\n")


def _write_list(file: TextIO, key: str, items: Iterable[object]) -> None:
    file.write(f',\n"{key}": [')
    for index, item in enumerate(items):
        file.write((",\n" if index else "\n") + json.dumps(item))
    file.write("]")


def _annotation(found: Object) -> dict[str, Any]:
    left, top, right, bottom = found.box
    return {
        "category_id": _CATEGORY["id"],
        "segmentation": {"size": found.photo_size, "counts": _compress(_run_lengths(found))},
        "area": found.area,
        "bbox": [left, top, right - left, bottom - top],
        "iscrowd": 0,
        "score": round(found.score, 4),
    }


def _run_lengths(found: Object) -> list[int]:
    """Of background and object in turn, down each column of the photo from the left."""
    (height, width), box = found.photo_size, found.box
    columns = np.zeros((box.right - box.left, height), bool)
    columns[:, box.top : box.bottom] = found.patch.T
    changes = np.flatnonzero(np.diff(columns.ravel(), prepend=False, append=False))
    lengths = np.diff(changes + box.left * height, prepend=0, append=height * width).tolist()
    return lengths if lengths[-1] else lengths[:-1]


def _compress(lengths: list[int]) -> str:
    """Each length as signed digits, lowest first. From the fourth on, less the one two before."""
    characters = []
    for index, length in enumerate(lengths):
        rest = length - lengths[index - 2] if index > 2 else length
        has_more = True
        while has_more:
            rest, digit = divmod(rest, 1 << _DIGIT_BITS)
            has_more = rest != (-1 if digit & _SIGN_BIT else 0)
            characters.append(chr(ord("0") + digit + _MORE_BIT * has_more))
    return "".join(characters)
