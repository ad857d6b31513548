"""Middlebury's motorcycle (Scharstein et al. 2014) as scikit-image ships it, with strokes."""

from pathlib import Path

import cv2
import numpy as np
from skimage.data import stereo_motorcycle

from popout.data.images import encode
from popout.data.scribbles import BACKGROUND, OBJECT, encode_scribble
from popout.runtime.files import write_bytes

NAME = "motorcycle"
_FOCAL, _BASELINE_MM, _DISPARITY_OFFSET = 994.978, 193.001, 31.086
CAMERA = _FOCAL, _FOCAL, 311.193, 254.877
_STROKES = [
    (OBJECT, [(170, 300), (270, 300), (380, 300), (410, 200), (480, 185)]),
    (BACKGROUND, [(40, 60), (260, 40), (450, 30), (700, 50)]),
    (BACKGROUND, [(50, 440), (300, 470), (500, 475)]),
]


def motorcycle() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The photo, its depth in millimetres with 0 for holes, and a scribble."""
    photo, _, disparity = stereo_motorcycle()
    millimetres = np.nan_to_num(_FOCAL * _BASELINE_MM / (disparity + _DISPARITY_OFFSET))
    scribble = np.zeros(photo.shape[:2], np.uint8)
    for ink, points in _STROKES:
        cv2.polylines(scribble, [np.array(points)], False, (ink,), 5)
    return photo, millimetres.round().astype(np.uint16), scribble


def write_dataset(folder: Path) -> None:
    """Files that are there already stay, since their strokes may have been edited."""
    photo, depth, scribble = motorcycle()
    files = {"rgb": encode(photo), "depth": encode(depth), "scribble": encode_scribble(scribble)}
    for role, content in files.items():
        if not (path := folder / role / f"{NAME}.png").exists():
            write_bytes(path, content)
