"""Draws scribbles from a data set's masks, as a quick person would, into DATA/scribble.

Each object gets one stroke well inside it, and the background gets one. A stroke depends only on
its mask, so any subset of a data set gets the same scribbles as the whole.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from skimage.graph import MCP_Geometric

from popout.data.dataset import open_dataset
from popout.data.images import fit_within, read_photo, resize, size_of
from popout.data.scribbles import BACKGROUND, OBJECT, encode_scribble
from popout.runtime.cache import seed_from
from popout.runtime.files import write_bytes
from popout.runtime.jobs import for_each

PLANNING_SIDE = 128  # paths are found on a mask shrunk to this
LEAST_PIECE = 0.02  # of the mask's area; a smaller piece gets no stroke
PEN = 1 / 100  # of the long side
END_INSET = 0.3  # a stroke ends where its region is still this share of its greatest half-width


def simulate(mask: np.ndarray) -> np.ndarray:
    """A scribble [H, W] of 0, 1 and 2 for a boolean mask [H, W]."""
    rng, scribble = np.random.default_rng(seed_from(mask)), np.zeros(mask.shape, np.uint8)
    count, pieces = cv2.connectedComponents(mask.view(np.uint8))
    for index in range(1, count):
        piece = pieces == index
        if piece.sum() >= LEAST_PIECE * mask.sum():
            scribble[stroke_inside(piece, rng)] = OBJECT
    if not mask.all():
        scribble[stroke_inside(~mask, rng)] = BACKGROUND
    return scribble


def stroke_inside(region: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A smooth line along the middle of a region, as a boolean map."""
    small = resize(region.astype(np.float32), fit_within(size_of(region), PLANNING_SIDE))
    inset = cv2.distanceTransform(np.pad(small >= small.max() / 2, 1).view("u1"), cv2.DIST_L2, 5)
    path = middle_path(inset[1:-1, 1:-1], rng)
    first, last = (rng.uniform(0.02, 0.15, 2) * len(path)).astype(int)
    path = path[first : len(path) - last]
    path = cv2.blur(path.astype(np.float32), (1, 7), borderType=cv2.BORDER_REPLICATE)
    points = ((path + 0.5) * np.divide(region.shape, small.shape))[:, ::-1].astype(np.int32)
    ink, pen = np.zeros(region.shape, np.uint8), max(round(PEN * max(region.shape)), 1)
    cv2.polylines(ink, [np.concatenate([points[:1], points])], False, 1, pen)
    return ink.view(bool) & region


def middle_path(inset: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points [N, 2] as (row, column) between two far ends, given each pixel's way to the edge."""
    steps = np.where(inset > 0, 1.0, -1.0)  # a negative cost cannot be crossed

    def far_from(point: tuple[int, ...]) -> tuple[int, ...]:
        way, _ = MCP_Geometric(steps).find_costs([point])
        can_end = np.isfinite(way) & (inset >= END_INSET * inset.max())
        wanted = np.where(can_end, way * rng.uniform(0.7, 1, way.shape), -1)
        return np.unravel_index(wanted.argmax(), way.shape)

    start = far_from(np.unravel_index(inset.argmax(), inset.shape))
    end = far_from(start)
    search = MCP_Geometric(steps / np.maximum(inset, 1))
    search.find_costs([start], [end])
    return np.array(search.traceback(end))


def main(root: Path) -> None:
    folder = root / "scribble"
    if folder.exists():
        raise SystemExit(f"{folder}: exists already; move it first")

    def draw(sample):
        mask = sample.read_mask(size_of(read_photo(sample.photo)))
        write_bytes(folder / f"{sample.stem}.png", encode_scribble(simulate(mask)), durable=False)

    _, failures = for_each(open_dataset(root, ["mask"]).samples, "Drawing", draw)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of photos and masks")
    main(parser.parse_args().data)
