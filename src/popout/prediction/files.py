"""The files that `predict` writes for one photo or frame."""

import json
from collections.abc import Callable, Collection

import numpy as np

from popout.data.exports.formats import FORMATS, ObjectFiles
from popout.data.images import encode, size_of
from popout.prediction.cutouts import Presentation
from popout.prediction.result import Prediction

_PER_PHOTO = "mask", "cutout", "overlay", "box"
EXTRAS = (*_PER_PHOTO, *FORMATS)


class PredictionFiles:
    """The map, and the `extras` that were asked for."""

    def __init__(self, extras: Collection[str], look: Presentation) -> None:
        encoders: dict[str, tuple[str, Callable[[Prediction], bytes]]] = {
            "mask": ("png", lambda found: encode(found.mask * np.uint8(255))),
            "cutout": (look.format, lambda found: look.encode_cutout(found.cutout)),
            "overlay": (look.format, lambda found: look.encode(found.overlay)),
            "box": ("json", _box_as_json),
        }
        self._pictures = {name: encoders[name] for name in _PER_PHOTO if name in extras}
        self.objects = ObjectFiles(extras)

    def names(self, stem: str) -> list[str]:
        return [*self._picture_names(stem), *self.objects.names(stem)]

    def encode(self, stem: str, suffix: str, found: Prediction) -> dict[str, bytes]:
        """The content of each of `names`. `suffix` is that of the photo's own file."""
        contents = [encode(found.saliency), *(make(found) for _, make in self._pictures.values())]
        files = dict(zip(self._picture_names(stem), contents, strict=True))
        if self.objects.names(stem):
            files |= self.objects.encode(stem, suffix, found.objects, size_of(found.saliency))
        return files

    def _picture_names(self, stem: str) -> list[str]:
        return [
            f"{stem}.png",
            *(f"{name}/{stem}.{end}" for name, (end, _) in self._pictures.items()),
        ]


def _box_as_json(found: Prediction) -> bytes:
    return (json.dumps(found.box and found.box._asdict(), indent=2) + "\n").encode()
