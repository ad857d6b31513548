"""Turning data sets into training examples: checked, labelled, shrunk and stored once."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from popout.data.dataset import DataSet, Sample
from popout.data.images import fit_within, resize, resize_nearest
from popout.data.scene import Scene
from popout.data.scribbles import resize_scribble
from popout.labeling.result import Label
from popout.runtime.cache import digest
from popout.runtime.files import write_bytes
from popout.runtime.jobs import for_each


class Planes(NamedTuple):
    """One size throughout. `nearness` is NaN where unknown, and `label` is 0..255."""

    rgb: np.ndarray
    nearness: np.ndarray
    label: np.ndarray
    scribble: np.ndarray


@dataclass(frozen=True)
class Example:
    """`key` names all of the content, and `photo_key` the photo's alone. `photo` is its file."""

    key: str
    photo_key: str
    confidence: float
    has_depth: bool
    path: Path
    photo: Path | None = None

    def read(self) -> Planes:
        with open(self.path, "rb") as file:
            rgb, nearness, label, scribble = (np.load(file) for _ in Planes._fields)
        return Planes(rgb, nearness.astype(np.float32), label, scribble)


def prepare_examples(
    samples: list[tuple[DataSet, Sample]],
    label: Callable[[Sample, Scene], Label],
    with_strokes: bool,
    size: int,
    folder: Path,
) -> tuple[list[Example], list[str]]:
    """The examples in an order that depends only on their content, and the files that failed."""

    def prepare(item: tuple[DataSet, Sample]) -> Example:
        data, sample = item
        scene = sample.read(data.depth_options, scribble=with_strokes and bool(sample.scribbles))
        dense = label(sample, scene)
        stored = fit_within(scene.size, size * 3 // 2)
        nearness = scene.depth.nearness() if scene.depth else np.full(stored, np.nan, np.float32)
        planes = Planes(
            resize(scene.rgb, stored),
            resize_nearest(nearness, stored).astype(np.float16),
            resize(dense.mask * np.uint8(255), stored),
            np.zeros(stored, np.uint8)
            if scene.scribble is None
            else resize_scribble(scene.scribble, stored),
        )
        content = io.BytesIO()
        for plane in planes:
            np.save(content, plane)
        key = digest(content.getvalue())
        write_bytes(folder / key, content.getvalue(), durable=False)
        return Example(
            key, digest(scene.rgb), dense.confidence, bool(scene.depth), folder / key, sample.photo
        )

    examples, failures = for_each(samples, "Preparing labels", prepare)
    return sorted(examples, key=lambda example: example.key), failures


def hold_out(
    examples: list[Example], share: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Splits off at most 100 photos for validation. Copies of one photo stay on one side."""
    photos = sorted({example.photo_key for example in examples}, key=lambda key: digest(seed, key))
    count = min(max(round(share * len(photos)), 1), 100, len(photos) - 1) if share else 0
    held = set(photos[:count])
    return [e for e in examples if e.photo_key not in held], [
        e for e in examples if e.photo_key in held
    ]
