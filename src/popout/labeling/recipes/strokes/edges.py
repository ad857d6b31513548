"""From SAM's coarse logits to a clean edge on the photo."""

from functools import cached_property

import cv2
import numpy as np

from popout.data.images import size_of
from popout.data.objects import Box
from popout.data.scene import Scene
from popout.labeling.recipes.strokes.follow import Piece
from popout.labeling.recipes.strokes.grid import Grid
from popout.ops.crf import Kernel, dense_crf
from popout.ops.hha import hha

_FAINT = 1.5  # a logit
_MARGIN = 12  # cells around a mask that its edge may move into


class Outliner:
    """Makes the final logits of a scene's objects. `snaps` turns on the light CRF."""

    def __init__(self, scene: Scene, background: np.ndarray, snaps: bool) -> None:
        self._scene, self._background, self._snaps = scene, background, snaps
        self._working = Grid.over(scene.size, size_of(scene.rgb))

    def __call__(self, pieces: list[Piece]) -> tuple[np.ndarray, Grid]:
        """The logits of the object that these pieces make up, on a grid around it."""
        is_fine = all((piece.grid.cell < self._working.cell).all() for piece in pieces)
        whole = Grid.over(self._scene.size, self._scene.size) if is_fine else self._working
        extents = np.array([piece.extent for piece in pieces])
        cells = whole.cells_around(np.r_[extents[:, :2].min(axis=0), extents[:, 2:].max(axis=0)])
        cells = cells.padded(_MARGIN, whole.size)
        grid = whole.part(cells)
        logits = np.max([p.grid.resampled(_cleaned(p.logits), grid) for p in pieces], axis=0)
        if self._snaps:
            logits = dense_crf(logits, self._kernels(cells, is_fine), 3) - 0.5
        strokes = np.concatenate([piece.stroke.points for piece in pieces])
        return _remove_refused_islands(logits, grid, strokes, self._background), grid

    def _kernels(self, cells: Box, is_fine: bool) -> list[Kernel]:
        """They move the edge to the photo's and the depth map's own edges."""
        colours = self._scene.photo if is_fine else self._scene.rgb
        kernels = [Kernel(1, 1), Kernel(3, 10, colours[cells.window], 12)]
        if not is_fine and self._hha is not None:
            kernels.append(Kernel(2, 10, self._hha[cells.window], 8))
        return kernels

    @cached_property
    def _hha(self) -> np.ndarray | None:
        depth = self._scene.depth
        return None if depth is None else hha(depth.metres, depth.camera)


def _cleaned(logits: np.ndarray) -> np.ndarray:
    return _fill_holes(_remove_specks(logits))


def _remove_specks(logits: np.ndarray) -> np.ndarray:
    """Drops islands that are faint throughout. Where SAM is unsure it leaves a chequered fog."""
    count, owner = cv2.connectedComponents((logits > 0).view(np.uint8), connectivity=4)
    kept = np.bincount(owner[logits > min(_FAINT, logits.max() / 2)], minlength=count) > 0
    return np.where(kept[np.asarray(owner, np.int32)], logits, -np.abs(logits))


def _fill_holes(logits: np.ndarray) -> np.ndarray:
    """Faint holes are the background's specks."""
    return -_remove_specks(-logits)


def _remove_refused_islands(
    logits: np.ndarray, grid: Grid, strokes: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """Drops each island that a background stroke runs over and no object stroke does."""
    owner = np.asarray(cv2.connectedComponents((logits > 0).view(np.uint8))[1], np.int32)

    def islands_under(points: np.ndarray) -> np.ndarray:
        columns, rows = grid.to_cells(points[grid.covers(owner, points)] + 0.5).astype(int).T
        return owner[rows, columns]

    refused = np.setdiff1d(islands_under(background), islands_under(strokes))
    return np.where(np.isin(owner, refused), -np.abs(logits), logits) if len(refused) else logits
