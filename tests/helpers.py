"""Small generated scenes, and the optional folder of research data."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

RESEARCH_DATA = Path(os.environ.get("POPOUT_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
needs_research_data = pytest.mark.skipif(not RESEARCH_DATA.is_dir(), reason="no research data")

# A whole S²Diff that trains in a second and downloads nothing.
SMALL = {
    "model": {"name": "s2diff", "backbone": "light", "size": 32, "widths": [8, 16], "steps": 3},
    "train": {"supervision": "mask", "learning_rate": 0.01, "batch_size": 4, "validations": 2},
}
COMMAND = [sys.executable, "-m", "popout"]


def small(**tables):
    return {name: SMALL.get(name, {}) | tables.get(name, {}) for name in {*SMALL, *tables}}


def run(*arguments, command=COMMAND, **options):
    return subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, **options
    )


def disc_scene(seed=0, size=(60, 80)):
    """A red disc in front of a sloping grey wall: photo, millimetres, scribble and mask."""
    rng = np.random.default_rng(seed)
    height, width = size
    radius = min(size) // 4
    x, y = (int(side * rng.uniform(0.42, 0.58)) for side in (width, height))
    mask = cv2.circle(np.zeros(size, np.uint8), (x, y), radius, 1, -1) > 0
    photo = np.where(mask[..., None], (210, 50, 40), (110, 120, 130))
    photo = (photo + rng.integers(-6, 7, (*size, 3))).astype(np.uint8)
    wall = np.linspace(4000, 2500, height)[:, None] + np.zeros(width)
    depth = np.where(mask, 1500, wall).astype(np.uint16)
    scribble = np.zeros(size, np.uint8)
    scribble[y, x - radius // 2 : x + radius // 2] = 1
    scribble[3, 5:-5] = 2
    return photo, depth, scribble, mask


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **options)
    return path


def make_dataset(root, count=3, folders=("rgb", "depth", "scribble", "mask"), size=(60, 80)):
    """A folder named None is left out."""
    for index in range(count):
        for folder, pixels in zip(folders, disc_scene(index, size), strict=False):
            if folder:
                save(root / folder / f"s{index}.png", pixels)
    return root


def pixels_of(path):
    with Image.open(path) as image:
        return np.array(image)


def iou(a, b):
    return (a & b).sum() / max((a | b).sum(), 1)
