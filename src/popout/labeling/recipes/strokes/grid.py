"""Maps that cover a part of the photo, at a resolution of their own."""

from dataclasses import dataclass

import cv2
import numpy as np

from popout.data.images import Size
from popout.data.objects import Box

OUTSIDE = -16.0  # the logit of whatever a map does not cover


@dataclass(frozen=True, eq=False)
class Grid:
    """`size` (h, w) cells over `extent`: the edges (x0, y0, x1, y1) in the photo's pixels."""

    extent: np.ndarray
    size: Size

    @classmethod
    def over(cls, photo: Size, size: Size) -> "Grid":
        """A grid of `size` that spans a whole photo."""
        return cls(np.array([0.0, 0.0, photo[1], photo[0]]), size)

    @property
    def cell(self) -> np.ndarray:
        """A cell's width and height in pixels."""
        return (self.extent[2:] - self.extent[:2]) / self.size[::-1]

    def to_cells(self, points: np.ndarray) -> np.ndarray:
        """Positions [..., 2] measured from the photo's corner, as measured from the grid's."""
        return (points - self.extent[:2]) / self.cell

    def to_pixels(self, edges: Box | np.ndarray) -> np.ndarray:
        """The extent of a box of cells."""
        return (np.reshape(edges, (2, 2)) * self.cell + self.extent[:2]).ravel()

    def cells_around(self, extent: np.ndarray) -> Box:
        """The cells that touch an extent."""
        first, last = self.to_cells(np.reshape(extent, (2, 2))).clip(0, self.size[::-1])
        return Box(*np.floor(first).astype(int).tolist(), *np.ceil(last).astype(int).tolist())

    def part(self, cells: Box) -> "Grid":
        return Grid(self.to_pixels(cells), (cells.bottom - cells.top, cells.right - cells.left))

    def covers(self, logits: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Whether each pixel of `points` [N, 2] lies in each of the masks [..., h, w]."""
        cells = np.floor(self.to_cells(points + 0.5)).astype(int)
        columns, rows = cells.clip(0, np.subtract(self.size[::-1], 1)).T
        is_within = (columns == cells[:, 0]) & (rows == cells[:, 1])
        return (logits[..., rows, columns] > 0) & is_within

    def resampled(self, values: np.ndarray, target: "Grid", outside: float = OUTSIDE) -> np.ndarray:
        """This grid's float32 `values` [h, w] on another grid, bilinearly."""
        step = target.cell / self.cell
        start = self.to_cells(target.extent[:2]) + step / 2 - 0.5
        warp = np.array([[step[0], 0, start[0]], [0, step[1], start[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        edged = cv2.warpAffine(
            values, warp, target.size[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        result = np.full_like(edged, outside)
        covered = target.cells_around(self.extent).window
        result[covered] = edged[covered]
        return result
