"""The formats that `--save` can write a photo's objects in."""

import json
from collections.abc import Collection, Sequence

import numpy as np

from popout.data.exports import coco, yolo
from popout.data.exports.results import Results
from popout.data.images import Size, encode
from popout.data.objects import Object, ids_of
from popout.runtime.record import PRIVATE_FOLDER, State

FORMATS = "objects", "coco", "yolo"
_COCO_FILE = "coco/annotations.json"
_COCO_PARTS = f"{PRIVATE_FOLDER}/coco/"  # one for each photo, so that none is held in memory


class ObjectFiles:
    """The files of the `formats` that were asked for."""

    def __init__(self, formats: Collection[str]) -> None:
        self._formats = [name for name in FORMATS if name in formats]
        self.summaries = [_COCO_FILE] if "coco" in formats else []

    def names(self, stem: str) -> list[str]:
        return [name for kind in self._formats for name in _names(kind, stem)]

    def encode(
        self, stem: str, suffix: str, objects: Sequence[Object], size: Size
    ) -> dict[str, bytes]:
        """The content of each of `names`, for a photo of `size` (h, w) whose file has `suffix`."""
        contents = []
        if "objects" in self._formats:
            ids = ids_of(objects, size)
            contents.append(encode(ids.astype(np.uint8) if ids.max() < 256 else ids))
            contents.append(json.dumps([_describe(found) for found in objects], indent=2).encode())
        if "coco" in self._formats:
            contents.append(coco.encode_part(stem + suffix, size, objects))
        if "yolo" in self._formats:
            contents.append(yolo.encode_objects(objects))
        return dict(zip(self.names(stem), contents, strict=True))

    def save_summaries(self, results: Results) -> None:
        if "coco" in self._formats:
            record = results.output.record
            parts = [
                record.folder / name
                for name in sorted(record.entries)
                if name.startswith(_COCO_PARTS)
                and results.output.owns(name)
                and record.state(name) is State.UNCHANGED
            ]
            results.save_summary(_COCO_FILE, lambda path: coco.join_parts(parts, path))


def _names(kind: str, stem: str) -> list[str]:
    return {
        "objects": [f"objects/{stem}.png", f"objects/{stem}.json"],
        "coco": [f"{_COCO_PARTS}{stem}.json"],
        "yolo": [f"yolo/{stem}.txt"],
    }[kind]


def _describe(found: Object) -> dict[str, object]:
    return {
        "id": found.id,
        "score": round(found.score, 4),
        "box": found.box._asdict(),
        "area": found.area,
        "distance": found.distance and round(found.distance, 4),
        "position": found.position and [round(metres, 4) for metres in found.position],
        "size": found.size and [round(metres, 4) for metres in found.size],
    }
