"""Trimming labels that stray strokes have spread over a pedestal, a table or a wall.

A network learns what most labels agree on before it memorises the rest, so a briefly trained one
can tell which labels take in too much.
"""

from dataclasses import replace

import numpy as np

from popout.data.dataset import DataSet
from popout.data.scene import Scene
from popout.data.scribbles import OBJECT
from popout.labeling.labeler import Label
from popout.prediction.detector import Detector
from popout.runtime.settings import require_choice
from popout.training.config import TrainConfig

_LEAST_KEPT = 0.75


class SecondOpinion:
    """Passes on as they are the labels of every set that is not doubted."""

    def __init__(self, config: TrainConfig, sets: list[DataSet]) -> None:
        names = {data.root: data.root.absolute().name for data in sets}
        for name in config.doubted_sets:
            require_choice(name, names.values(), "folder in train.doubted_sets")
        self._doubted = {root for root, name in names.items() if name in config.doubted_sets}
        if self._doubted:
            self._detector = Detector.from_pretrained(config.second_opinion)

    def __call__(self, data: DataSet, scene: Scene, label: Label) -> tuple[Scene, Label]:
        if data.root not in self._doubted:
            return scene, label
        seen = self._detector.predict_scene(scene).mask
        kept = label.mask & seen
        area, wanted, found = (np.count_nonzero(mask) for mask in (kept, label.mask, seen))
        # A detector that looks elsewhere has missed the object, which says nothing of the label.
        if not _LEAST_KEPT * found < area < _LEAST_KEPT * wanted:
            return scene, label
        if scene.scribble is not None:
            scene = replace(scene, scribble=scene.scribble * (kept | (scene.scribble != OBJECT)))
        return scene, Label(kept, label.confidence)
