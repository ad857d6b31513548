"""A second look, on a crop of the photo, at objects that are too small for SAM to see."""

import numpy as np

from popout.data.scene import WORKING_SIDE, Scene
from popout.labeling.recipes.strokes.candidates import Surroundings
from popout.labeling.recipes.strokes.follow import Piece, follow
from popout.labeling.recipes.strokes.view import View, enlarged_views

_SMALL = 0.025  # of the photo's long side: six cells of SAM's mask
_CONTEXT = 6  # how many of its own lengths a small object's crop is wide
_LEAST_CROP = 64  # pixels
_FINE_PEN = 2  # pixels at the working size; so fine a dot in a large photo was made zoomed in
_DISTINCT = 0.8  # the confidence with which a small object replaces a large one under a dot


def look_closer(
    view: View, scene: Scene, pieces: list[Piece], surroundings: Surroundings
) -> list[Piece]:
    """The pieces, with those replaced that a crop shows to be a small object."""
    long_side, squares = max(scene.size), {}
    for piece in pieces:
        side = _suspected_side(piece, long_side)
        reach = max(_CONTEXT * side, _LEAST_CROP) / 2
        if side < _SMALL * long_side and 4 * reach < long_side:
            centre = piece.stroke.points.mean(axis=0).round()
            squares[piece] = np.r_[centre - reach, centre + reach]
    crops = enlarged_views(view.sam, scene.photo, list(squares.values()))
    replaced = {}
    for piece, crop in zip(squares, crops, strict=True):
        closer = follow(crop, piece.stroke, surroundings)
        needs_proof = piece.stroke.is_dot and _side(piece) >= _SMALL * long_side
        if not closer.is_cut_off(view.grid) and closer.confidence > _DISTINCT * needs_proof:
            replaced[piece] = closer
    return [replaced.get(piece, piece) for piece in pieces]


def _suspected_side(piece: Piece, long_side: int) -> float:
    """The mask's own side, unless a tiny stroke may be on something that SAM overlooked."""
    stroke, side = piece.stroke, _side(piece)
    if side < _SMALL * long_side:
        return side
    if not stroke.is_dot:
        return 2 * stroke.length
    is_zoomed_in = (
        long_side > 2 * WORKING_SIDE and stroke.pen < _FINE_PEN * long_side / WORKING_SIDE
    )
    return _SMALL * long_side / 3 if is_zoomed_in else side


def _side(piece: Piece) -> float:
    left, top, right, bottom = piece.extent
    return float(max(right - left, bottom - top))
