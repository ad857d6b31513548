"""What SAM is shown: the whole photo, or small objects enlarged side by side."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from popout.data.images import size_of
from popout.data.scene import WORKING_SIDE, Scene
from popout.labeling.recipes.strokes.grid import Grid
from popout.labeling.sam import Embedding, Prompt, Sam

_MOST_TILES_ACROSS = 8


@dataclass(frozen=True)
class View:
    """An embedded image whose pixels are the cells of `grid`, and the `window` that SAM reads.

    Everything here is in the photo's pixels. Without a window SAM reads all of the image.
    """

    sam: Sam
    embedding: Embedding
    grid: Grid
    window: np.ndarray | None = None

    def ask(
        self, on: np.ndarray, off: np.ndarray | None = None, box: np.ndarray | None = None
    ) -> tuple[np.ndarray, Grid]:
        """SAM's four masks [4, h, w] for points on the object, points off it, and a box."""
        points = on if off is None else np.concatenate([on, off])
        prompt = Prompt(
            self.grid.to_cells(points + 0.5) - 0.5,
            np.arange(len(points)) < len(on),
            None if box is None else self._in_image(box),
            None if self.window is None else tuple(self._in_image(self.window)),
        )
        masks = self.sam.decode_once(self.embedding, prompt)
        extent = self.grid.extent if masks.extent is None else self.grid.to_pixels(masks.extent)
        return masks.logits, Grid(extent, size_of(masks.logits[0]))

    def _in_image(self, extent: np.ndarray) -> np.ndarray:
        return self.grid.to_cells(extent.reshape(2, 2)).ravel()


def whole_view(sam: Sam, scene: Scene) -> View:
    return View(sam, sam.embed_once(scene.rgb), Grid.over(scene.size, size_of(scene.rgb)))


def enlarged_views(sam: Sam, photo: np.ndarray, squares: list[np.ndarray]) -> list[View]:
    """A view of each square (x0, y0, x1, y1). They share embeddings, as the tiles of a mosaic."""
    if not squares:
        return []
    across = min(2 ** math.ceil(math.log(len(squares), 4)), _MOST_TILES_ACROSS)
    tile = WORKING_SIDE // across
    mosaic, grids = np.zeros((WORKING_SIDE, WORKING_SIDE, 3), np.uint8), []
    for index, square in enumerate(squares[: across**2]):
        top, left = (tile * place for place in divmod(index, across))
        mosaic[top : top + tile, left : left + tile] = _enlarged(photo, square, tile)
        edges = np.array([0, 0, WORKING_SIDE, WORKING_SIDE]) - (left, top, left, top)
        grids.append(Grid(Grid(square, (tile, tile)).to_pixels(edges), size_of(mosaic)))
    embedding = sam.embed_once(mosaic)
    views = [View(sam, embedding, g, square) for g, square in zip(grids, squares, strict=False)]
    return views + enlarged_views(sam, photo, squares[across**2 :])


def _enlarged(photo: np.ndarray, square: np.ndarray, side: int) -> np.ndarray:
    step = (square[2] - square[0]) / side
    x, y = square[:2] + step / 2 - 0.5
    warp = np.array([[step, 0, x], [0, step, y]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(photo, warp, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
