"""From one stroke to the mask of what it is drawn on."""

from dataclasses import dataclass, replace

import numpy as np

from popout.data.objects import Box
from popout.labeling.recipes.strokes.candidates import Candidates, Surroundings
from popout.labeling.recipes.strokes.geometry import Stroke, even_points, farthest_points
from popout.labeling.recipes.strokes.grid import Grid
from popout.labeling.recipes.strokes.view import View

_LOGIT_MARGIN = 0.4  # added to a confident mask's logits: SAM cuts tighter than people do
_SETTLED = 0.8  # a first answer of this confidence is enough for a quick look
_SLIP = 0.25  # a stroke's stray end that takes in more of the background strokes is only a slip
_WHOLE = 1  # of SAM's four answers, the one that is usually widest
_WINDOW_REACH = 0.8  # around a stroke, in its lengths
_WINDOW_MARGIN = 0.06  # and of the photo's side


@dataclass(frozen=True, eq=False)
class Piece:
    """What SAM found under a stroke: `logits` [h, w] on a `grid`."""

    stroke: Stroke
    logits: np.ndarray
    grid: Grid
    confidence: float

    @property
    def area(self) -> float:
        """In the photo's pixels."""
        return float(np.count_nonzero(self.logits > 0) * self.grid.cell.prod())

    @property
    def extent(self) -> np.ndarray:
        """(x0, y0, x1, y1) around the mask or, if that is empty, the stroke."""
        cells = Box.around(self.logits > 0)
        return np.array(self.stroke.box, float) if cells is None else self.grid.to_pixels(cells)

    def is_cut_off(self, photo: Grid) -> bool:
        """Whether the mask runs into a side of its grid beyond which the photo goes on."""
        outward = np.array([-1, -1, 1, 1])
        reaches = (self.grid.extent - self.extent) * outward < self.grid.cell.min()
        goes_on = (photo.extent - self.grid.extent) * outward > 1
        return bool((reaches & goes_on).any())


def follow_nearby(view: View, stroke: Stroke, surroundings: Surroundings) -> Piece:
    """As `follow`, but sooner: it looks at the whole photo only if the object leaves a window."""
    margin = _WINDOW_REACH * stroke.length + _WINDOW_MARGIN * np.array(surroundings.size[::-1])
    window = np.array(stroke.box) + np.r_[-margin, margin]
    piece = follow(replace(view, window=window), stroke, surroundings, quick=True)
    return follow(view, stroke, surroundings) if piece.is_cut_off(view.grid) else piece


def follow(view: View, stroke: Stroke, surroundings: Surroundings, quick: bool = False) -> Piece:
    length = np.inf if stroke.is_dot else stroke.length
    first = _prompt(view, stroke.points, length, surroundings, quick)
    blend, confidence = first.blend(), first.confidence()
    logits = blend + _LOGIT_MARGIN * confidence
    missed = ~first.grid.covers(blend + _LOGIT_MARGIN, stroke.points)
    if max(4, 0.05 * len(missed)) < missed.sum() < len(missed):  # it crosses another part
        second = _prompt(view, stroke.points[missed], length, surroundings, quick)
        # Judged by the widest first answer: background points can carve any backdrop to fit.
        if second.leak(second.logits[_WHOLE]) < _SLIP:
            more, sure = second.blend(), second.confidence()
            areas = [np.count_nonzero(each > 0) + 1 for each in (blend, more)]
            logits = np.maximum(logits, more + _LOGIT_MARGIN * sure)
            confidence = float(np.average([confidence, sure], weights=areas))
    return Piece(stroke, logits, first.grid, confidence)


def _prompt(
    view: View, points: np.ndarray, length: float, surroundings: Surroundings, quick: bool
) -> Candidates:
    candidates = Candidates(view, points, length, surroundings)
    candidates.ask(farthest_points(points, 4))
    if quick and candidates.confidence() > _SETTLED:
        return candidates
    candidates.ask(even_points(points, 8))
    inner = even_points(points, 4)
    # Background points make SAM 2 timid, so they only go where a mask contradicts a stroke.
    widest = np.array([candidates.blend(), *candidates.logits[_WHOLE::4]])
    background = surroundings.background
    leaked = background[candidates.grid.covers(widest, background).any(axis=0)]
    if len(leaked) > 2:
        candidates.ask(inner, even_points(leaked, 2))
        candidates.ask(farthest_points(points, 6), even_points(leaked, 4))
    # A box tells SAM how large the object is, which points leave open.
    if (box := candidates.box()) is not None:
        candidates.ask(inner, box=box)
    return candidates
