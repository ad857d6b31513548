"""What the page asks about a data set: pictures, strokes, masks and confidences."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from popout.annotation.strokes import Run, StrokeStore, to_runs
from popout.data.dataset import DataSet, Sample
from popout.data.images import Size, encode, fit_within, shrink, size_of
from popout.data.pictures import depth_picture, mask_layer
from popout.data.scene import Scene
from popout.data.scribbles import resize_scribble
from popout.labeling.cached import CachedLabeler
from popout.labeling.labeler import Labeler
from popout.prediction.detector import Detector
from popout.runtime.cache import digest
from popout.runtime.errors import PopoutError
from popout.runtime.jobs import attempt

_SHOWN_SIDE = 2048  # tablets refuse much larger canvases


@dataclass(frozen=True)
class _Opened:
    """`scene` is at the working size throughout, so that a huge photo costs no more."""

    scene: Scene
    size: Size
    jpeg: bytes

    @property
    def shown(self) -> Size:
        return fit_within(self.size, _SHOWN_SIDE)


class Workspace:
    """Images go by a key made from their name, so no request ever holds a path."""

    def __init__(self, data: DataSet, labeler: Labeler, detector: Detector) -> None:
        self._data, self._labeler, self._detector = data, labeler, detector
        self.samples = {digest(sample.stem)[:16]: sample for sample in data.samples}
        self._strokes, self._confidences = StrokeStore(data), dict[str, float]()
        self._opened = lru_cache(6)(self._open)
        self._background, self._loading = ThreadPoolExecutor(1), threading.Lock()
        self._wanted: list[str] = []

    def listing(self) -> dict[str, Any]:
        images = [
            {
                "key": key,
                "name": sample.stem,
                "drawn": bool(sample.scribbles),
                "confidence": self._confidences.get(key),
            }
            for key, sample in self.samples.items()
        ]
        return {"name": self._data.root.resolve().name, "images": images}

    def state(self, key: str) -> dict[str, Any]:
        opened = self._opened(key)
        scribble = resize_scribble(self._strokes.read(self.samples[key], opened.size), opened.shown)
        return {
            "height": opened.shown[0],
            "width": opened.shown[1],
            "hasDepth": opened.scene.depth is not None,
            "runs": to_runs(scribble),
            "revision": digest(scribble),
        }

    def edit(self, key: str, runs: list[Run]) -> dict[str, Any]:
        opened = self._opened(key)
        before, after = self._strokes.edit(self.samples[key], opened.size, opened.shown, runs)
        self._confidences.pop(key, None)
        return {"before": digest(before), "revision": digest(after), "drawn": bool(after.any())}

    def photo(self, key: str) -> bytes:
        return self._opened(key).jpeg

    def depth(self, key: str) -> bytes:
        scene = self._opened(key).scene
        return encode(depth_picture(scene.depth) if scene.depth else scene.rgb, ".jpg")

    def mask(self, key: str) -> tuple[bytes, bool, float]:
        """A PNG to lay over the photo, whether it is the detector's guess, and its confidence."""
        opened = self._opened(key)
        scribble = self._strokes.read(self.samples[key], opened.size)
        if is_guess := not scribble.any():
            found: Any = self._detector.predict_scene(opened.scene)
        else:
            self._load_sam()
            scribble = resize_scribble(scribble, size_of(opened.scene.rgb))
            found = self._labeler.label_scene(replace(opened.scene, scribble=scribble))
        self._confidences[key] = found.confidence
        return encode(mask_layer(found.mask)), is_guess, found.confidence

    def prepare(self, keys: list[str]) -> None:
        """Embeds these images in the background, unless the user has moved on by then."""

        def embed(key: str) -> None:
            self._load_sam()
            if key in self._wanted:
                self._labeler.sam.embed_once(self._opened(key).scene.rgb)

        self._wanted = keys
        for key in keys:
            self._background.submit(embed, key)  # a fault shows when the image is opened

    def rank(self) -> dict[str, Any]:
        """Finds more confidences for about half a second, scribbled images first."""
        waiting = [key for key in self.samples if key not in self._confidences]
        waiting.sort(key=lambda key: not self.samples[key].scribbles)
        found, deadline = {}, time.monotonic() + 0.5
        self._load_sam()
        for key in waiting:
            confidence = attempt(self._confidence)(self.samples[key])
            found[key] = self._confidences[key] = (
                0.0 if isinstance(confidence, PopoutError) else confidence
            )
            if time.monotonic() > deadline:
                break
        self.prepare(self._wanted)  # keeps their embeddings among the recent ones
        return {"confidences": found, "left": len(waiting) - len(found)}

    def _confidence(self, sample: Sample) -> float:
        scene = sample.read(self._data.depth_options, scribble=bool(sample.scribbles))
        if scene.scribble is None or not scene.scribble.any():
            return self._detector.predict_scene(scene).confidence
        return CachedLabeler(self._labeler)(sample, scene).confidence

    def _open(self, key: str) -> _Opened:
        scene = self.samples[key].read(self._data.depth_options)
        return _Opened(
            replace(scene, photo=scene.rgb, original=None),
            scene.size,
            encode(shrink(scene.photo, _SHOWN_SIDE), ".jpg"),
        )

    def _load_sam(self) -> None:
        with self._loading:  # loading a model changes PyTorch's global defaults for a moment
            _ = self._labeler.sam
