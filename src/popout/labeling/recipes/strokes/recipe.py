"""The default recipe: one embedding, a few prompts a stroke, and the whole object preferred."""

from dataclasses import dataclass

import numpy as np

from popout.data.objects import objects_from_ids
from popout.data.scene import Scene
from popout.data.scribbles import BACKGROUND, OBJECT
from popout.labeling.recipes.strokes.candidates import Surroundings
from popout.labeling.recipes.strokes.closer import look_closer
from popout.labeling.recipes.strokes.edges import Outliner
from popout.labeling.recipes.strokes.follow import Piece, follow, follow_nearby
from popout.labeling.recipes.strokes.geometry import centre_line, split_strokes
from popout.labeling.recipes.strokes.grid import Grid
from popout.labeling.recipes.strokes.support import supporting_plane
from popout.labeling.recipes.strokes.view import whole_view
from popout.labeling.result import Label
from popout.labeling.sam import Sam

_BACKGROUND_POINTS = 800
_FEW_STROKES = 3  # each of so few can afford to look at the whole photo
_SAME_OBJECT = 0.6  # share of a stroke that lies in another stroke's mask


@dataclass(frozen=True)
class StrokesConfig:
    sam: str = "facebook/sam2.1-hiera-tiny"
    snap_edges: bool = True


def label_by_strokes(sam: Sam, scene: Scene, scribble: np.ndarray, config: StrokesConfig) -> Label:
    strokes = split_strokes(scribble == OBJECT)
    background, _ = centre_line(scribble == BACKGROUND, _BACKGROUND_POINTS)
    surroundings = Surroundings(scene.size, background, supporting_plane(scene, background))
    view = whole_view(sam, scene)
    search = follow if len(strokes) <= _FEW_STROKES else follow_nearby
    pieces = [search(view, stroke, surroundings) for stroke in strokes]
    pieces = look_closer(view, scene, pieces, surroundings)
    groups = _group_by_object(pieces)
    ids = _paint(groups, Outliner(scene, background, config.snap_edges), scene)
    ids[scribble == BACKGROUND] = 0
    objects = objects_from_ids(ids, [_confidence(group, background) for group in groups])
    return Label(ids > 0, _confidence(pieces, background), objects)


def _group_by_object(pieces: list[Piece]) -> list[list[Piece]]:
    """Two strokes are on one object if either lies in the other's mask."""

    def holds(piece: Piece, other: Piece) -> bool:
        return bool(piece.grid.covers(piece.logits, other.stroke.points).mean() > _SAME_OBJECT)

    groups: list[list[Piece]] = []
    for piece in pieces:
        met = [g for g in groups if any(holds(piece, other) or holds(other, piece) for other in g)]
        groups = [group for group in groups if group not in met]
        groups.append([*(other for group in met for other in group), piece])
    return groups


def _paint(groups: list[list[Piece]], outline: Outliner, scene: Scene) -> np.ndarray:
    """Each pixel's group, counted from 1. Where two overlap, the smaller is in front."""
    ids, pixels = np.zeros(scene.size, np.uint16), Grid.over(scene.size, scene.size)
    numbered = sorted(enumerate(groups, 1), key=lambda item: -max(p.area for p in item[1]))
    for number, group in numbered:
        logits, grid = outline(group)
        box = pixels.cells_around(grid.extent)
        ids[box.window][grid.resampled(logits, pixels.part(box)) > 0] = number
    for number, group in numbered:
        for piece in group:
            ids[piece.stroke.box.window][piece.stroke.ink] = number
    return ids


def _confidence(pieces: list[Piece], background: np.ndarray) -> float:
    """SAM can be sure and still defy a background stroke, which counts against it."""
    if not any(piece.area for piece in pieces):
        return 0.0
    sure = np.average([p.confidence for p in pieces], weights=[p.area + 1 for p in pieces])
    defied = np.any([piece.grid.covers(piece.logits, background) for piece in pieces], axis=0)
    return float(sure * (1 - defied.sum() / max(len(background), 1)) ** 2)
