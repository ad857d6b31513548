"""Labels kept in the user's cache by content, for `label` and `train` alike."""

import math
import zlib

import numpy as np

from popout.data.dataset import Sample
from popout.data.scene import Scene
from popout.data.scribbles import scribble_name
from popout.labeling.labeler import Label, Labeler
from popout.runtime.cache import cache_folder, digest
from popout.runtime.files import write_bytes


class CachedLabeler:
    def __init__(self, labeler: Labeler) -> None:
        self.labeler, self._fingerprint = labeler, labeler.fingerprint()

    def __call__(self, sample: Sample, scene: Scene) -> Label:
        scribble = sample.scribble()
        depth = scene.depth and (scene.depth.metres, scene.depth.camera)
        key = digest(self._fingerprint, scene.rgb, scene.scribble, *(depth or ()))
        path = cache_folder() / "labels" / key[:2] / key
        try:
            stored = zlib.decompress(path.read_bytes())
        except (OSError, zlib.error):
            label = self.labeler.label_scene(scene, scribble_name(scribble))
            stored = np.float64(label.confidence).tobytes() + np.packbits(label.mask).tobytes()
            write_bytes(path, zlib.compress(stored), durable=False)
            return label
        bits = np.unpackbits(np.frombuffer(stored, np.uint8, offset=8), count=math.prod(scene.size))
        return Label(bits.view(bool).reshape(scene.size), float(np.frombuffer(stored, count=1)[0]))
