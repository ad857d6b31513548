"""Labels kept in the user's cache by content, for `label` and `train` alike."""

import io
import zipfile
import zlib
from pathlib import Path

import numpy as np

from popout.data.dataset import Sample
from popout.data.objects import Box, Object, ids_of
from popout.data.scene import Scene
from popout.data.scribbles import scribble_name
from popout.labeling.labeler import Labeler
from popout.labeling.result import Label
from popout.runtime.cache import cache_folder, digest
from popout.runtime.errors import PopoutError
from popout.runtime.files import write_bytes
from popout.runtime.progress import say

_DAMAGE = OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error


class CachedLabeler:
    """The cache only saves time: a damaged entry is made again, and a failed write is said once."""

    def __init__(self, labeler: Labeler) -> None:
        self.labeler, self._fingerprint = labeler, labeler.fingerprint()
        self._has_warned = False

    def __call__(self, sample: Sample, scene: Scene) -> Label:
        depth = scene.depth and (scene.depth.metres, scene.depth.camera)
        key = digest(self._fingerprint, scene.photo, scene.scribble, *(depth or ()))
        path = cache_folder() / "labels" / key[:2] / f"{key}.npz"
        try:
            return _read(path, scene)
        except _DAMAGE:
            pass
        label = self.labeler.label_scene(scene, scribble_name(sample.scribble()))
        try:
            write_bytes(path, _encode(label), durable=False)
        except PopoutError as error:
            if not self._has_warned:
                say(f"Labels are not being cached, so another run will make them again: {error}")
            self._has_warned = True
        return label


def _encode(label: Label) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(
        file,
        *(np.packbits(found.patch, axis=1) for found in label.objects),
        boxes=[found.box for found in label.objects],
        scores=[found.score for found in label.objects],
        confidence=label.confidence,
    )
    return file.getvalue()


def _read(path: Path, scene: Scene) -> Label:
    objects = []
    with open(path, "rb") as file, np.load(file) as stored:
        for index, score in enumerate(stored["scores"].tolist()):
            box = Box(*stored["boxes"][index].tolist())
            patch = np.unpackbits(stored[f"arr_{index}"], axis=1, count=box.right - box.left)
            objects.append(Object(index + 1, score, box, patch.view(bool), scene.size))
        return Label(ids_of(objects, scene.size) > 0, float(stored["confidence"]), objects)
