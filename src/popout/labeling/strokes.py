"""The default recipe: one embedding, a few prompts a stroke, and the whole object preferred."""

from dataclasses import dataclass

import cv2
import numpy as np

from popout.data.images import resize, size_of
from popout.data.scene import Scene
from popout.data.scribbles import BACKGROUND, OBJECT
from popout.labeling.candidates import Candidates
from popout.labeling.sam import Embedding, Sam
from popout.labeling.stroke_geometry import even_points, farthest_points, split_strokes
from popout.ops.crf import Kernel, dense_crf
from popout.ops.hha import hha

_MOST_STROKES = 16
_GENEROSITY = 0.4  # added to a confident mask's logits: SAM cuts tighter than people do
_FAINT = 1.5
_SLIP = 0.25  # a stroke's stray end that takes in more of the background strokes is only a slip


@dataclass(frozen=True)
class StrokesConfig:
    sam: str = "facebook/sam2.1-hiera-tiny"
    snap_edges: bool = True


def label_by_strokes(
    sam: Sam, scene: Scene, scribble: np.ndarray, config: StrokesConfig
) -> tuple[np.ndarray, float]:
    embedding = sam.embed_once(scene.rgb)
    others = split_strokes(scribble == BACKGROUND, _MOST_STROKES)
    background = np.concatenate([np.zeros((0, 2), int), *others])
    objects = []
    for stroke in split_strokes(scribble == OBJECT, _MOST_STROKES):
        objects.append(first := _follow(sam, embedding, stroke, background))
        missed = ~first.covers(first.blend() + _GENEROSITY, stroke)
        if max(4, 0.05 * len(stroke)) < missed.sum() < len(stroke):  # it crosses another object
            second = _follow(sam, embedding, stroke[missed], background)
            # Judged by the widest first answer: background points can carve any backdrop to fit.
            if second.leak(second.logits[1]) < _SLIP:
                objects.append(second)
    confidences = [candidates.confidence() for candidates in objects]
    blends = np.array(
        [c.blend() + _GENEROSITY * sure for c, sure in zip(objects, confidences, strict=True)]
    )
    areas = np.count_nonzero(blends > 0, axis=(1, 2)) + 1
    united = blends.max(axis=0)
    logits = resize(-_without_specks(-_without_specks(united)), size_of(scribble))
    if config.snap_edges:
        logits = _snap_edges(logits, scene)
    logits = _without_refused_islands(logits, scribble, background)
    obeyed = 1 - objects[0].leak(united)  # SAM can be sure, and still defy a stroke
    return logits, float(np.average(confidences, weights=areas) * obeyed**2)


def _follow(
    sam: Sam, embedding: Embedding, stroke: np.ndarray, background: np.ndarray
) -> Candidates:
    candidates = Candidates(sam, embedding, stroke, background)
    candidates.ask(farthest_points(stroke, 4))
    candidates.ask(even_points(stroke, 8))
    # Background points make SAM 2 timid, so they only go where a mask contradicts a stroke.
    widest = np.array([candidates.blend(), *candidates.logits[1::4]])
    leaked = background[candidates.covers(widest, background).any(axis=0)]
    if len(leaked) > 2:
        candidates.ask(even_points(stroke, 4), even_points(leaked, 2))
        candidates.ask(farthest_points(stroke, 6), even_points(leaked, 4))
    # A box tells SAM how large the object is, which points leave open.
    if (box := candidates.box()) is not None:
        candidates.ask(even_points(stroke, 4), box=box)
    return candidates


def _without_specks(logits: np.ndarray) -> np.ndarray:
    """Drops islands that are faint throughout. Where SAM is unsure it leaves a chequered fog."""
    count, owner = cv2.connectedComponents((logits > 0).view(np.uint8), connectivity=4)
    kept = np.bincount(owner[logits > min(_FAINT, logits.max() / 2)], minlength=count) > 0
    return np.where(kept[np.asarray(owner, np.int32)], logits, -np.abs(logits))


def _without_refused_islands(
    logits: np.ndarray, scribble: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """Drops each island that a background stroke runs over and no object stroke does."""
    owner = np.asarray(cv2.connectedComponents((logits > 0).view(np.uint8))[1], np.int32)
    refused = np.setdiff1d(owner[background[:, 1], background[:, 0]], owner[scribble == OBJECT])
    return np.where(np.isin(owner, refused), -np.abs(logits), logits)


def _snap_edges(logits: np.ndarray, scene: Scene) -> np.ndarray:
    """Moves the edge from SAM's coarse grid to the photo's and the depth map's own edges."""
    x, y, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
    if width == 0:
        return logits
    near = np.s_[max(y - 20, 0) : y + height + 20, max(x - 20, 0) : x + width + 20]
    kernels = [Kernel(1, 1), Kernel(3, 10, scene.rgb[near], 12)]
    if scene.depth is not None:
        kernels.append(Kernel(2, 10, hha(scene.depth.metres, scene.depth.camera)[near], 8))
    snapped = np.full_like(logits, -0.5)
    snapped[near] = dense_crf(logits[near], kernels, 3) - 0.5
    return snapped
