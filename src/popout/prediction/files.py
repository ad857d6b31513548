"""The files that `predict` writes for one photo or frame."""

import json
from collections.abc import Callable, Collection

import numpy as np

from popout.data.exports.formats import FORMATS, ObjectFiles
from popout.data.images import encode, size_of
from popout.prediction.result import Prediction


def _box_as_json(found: Prediction) -> bytes:
    return (json.dumps(found.box and found.box._asdict(), indent=2) + "\n").encode()


_PICTURES: dict[str, tuple[str, Callable[[Prediction], bytes]]] = {
    "mask": (".png", lambda found: encode(found.mask * np.uint8(255))),
    "cutout": (".png", lambda found: encode(np.asarray(found.cutout))),
    "overlay": (".png", lambda found: encode(np.asarray(found.overlay))),
    "box": (".json", _box_as_json),
}
EXTRAS = (*_PICTURES, *FORMATS)


class PredictionFiles:
    """The map, and the `extras` that were asked for."""

    def __init__(self, extras: Collection[str]) -> None:
        self._pictures = [name for name in _PICTURES if name in extras]
        self.objects = ObjectFiles(extras)

    def names(self, stem: str) -> list[str]:
        return [*self._picture_names(stem), *self.objects.names(stem)]

    def encode(self, stem: str, suffix: str, found: Prediction) -> dict[str, bytes]:
        """The content of each of `names`. `suffix` is that of the photo's own file."""
        contents = [encode(found.saliency), *(_PICTURES[name][1](found) for name in self._pictures)]
        files = dict(zip(self._picture_names(stem), contents, strict=True))
        if self.objects.names(stem):
            files |= self.objects.encode(stem, suffix, found.objects, size_of(found.saliency))
        return files

    def _picture_names(self, stem: str) -> list[str]:
        return [f"{stem}.png", *(f"{name}/{stem}{_PICTURES[name][0]}" for name in self._pictures)]
