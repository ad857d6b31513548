"""Scenes with several things that could be the object, of which depth picks the near ones."""

import cv2
import numpy as np

from popout.data.masks import THRESHOLD
from popout.data.objects import Box
from popout.ops.holes import fill_holes
from popout.training.examples import Planes
from popout.training.scenes.pasting import (
    Cutout,
    Donors,
    cut_out,
    flat_picture,
    paste,
    reshaped,
    whole_cutout,
)

_ROOM = 0.2  # of the range of nearness: with less behind the object, nothing can stand far off


def crowd_scene(planes: Planes, donors: Donors, rng: np.random.Generator) -> Planes:
    """Pastes things into an example that has depth.

    Those far behind the object are background, and those beside it are objects too. One that
    stands well in front takes its place.
    """
    known, box = np.isfinite(planes.nearness), Box.around(planes.label > THRESHOLD)
    if box is None or not known.any():
        return planes
    own = cut_out(planes, rng)
    scene = Planes(*(plane.copy() for plane in planes))
    scene.nearness[...] = fill_holes(scene.nearness, known)
    level = float(np.median(scene.nearness[scene.label > THRESHOLD]))
    if rng.random() < 0.22 and (front := whole_cutout(donors, rng)):
        _paste_in_front(scene, front, level, rng)
        return scene
    for _ in range(int(rng.integers(1, 5))):
        kind = rng.random()
        cutout = own if kind < 0.35 else whole_cutout(donors, rng) if kind < 0.8 else None
        is_peer = cutout is not None and rng.random() < 0.15
        _paste_around(scene, cutout or flat_picture(donors, rng), box, level, is_peer, rng)
    return scene


def _paste_in_front(scene: Planes, cutout: Cutout, level: float, rng: np.random.Generator) -> None:
    size = len(scene.rgb)
    cutout = _fitted(cutout, size * rng.uniform(0.4, 0.9), rng)
    height, width = cutout.opacity.shape
    left = int(size * rng.uniform(0.2, 0.8) - width / 2)
    top = int(size * rng.uniform(0.85, 1.1) - height)
    span = float(np.ptp(scene.nearness))
    near = max(level + span * rng.uniform(0.7, 2), float(scene.nearness.max()))
    scene.label[...], scene.scribble[...] = 0, 0
    paste(scene, cutout, (left, top), near + (near - scene.nearness.min()) * cutout.bulge, True)


def _paste_around(
    scene: Planes, cutout: Cutout, box: Box, level: float, is_peer: bool, rng: np.random.Generator
) -> None:
    """Beside or behind the object in `box`, whose nearness is `level`."""
    size, side = len(scene.rgb), max(box.right - box.left, box.bottom - box.top)
    cutout = _fitted(cutout, max(side, size / 4) * rng.uniform(0.7 if is_peer else 0.4, 1.05), rng)
    height, width = cutout.opacity.shape
    reach = (box.right - box.left + width) / 2 * rng.uniform(0.7 if is_peer else 0.3, 1.5)
    centre = np.clip((box.left + box.right) / 2 + reach * rng.choice([-1, 1]), 0, size)
    foot = box.bottom - (box.bottom - box.top) * rng.uniform(0, 0.1 if is_peer else 0.6)
    left, top = int(centre - width / 2), max(int(foot - height), -height // 5)
    place = Box(left, top, left + width, top + height).padded(0, (size, size)).window
    behind = scene.nearness[place][scene.label[place] < 128]
    if behind.size == 0:
        return
    far, span = float(np.percentile(behind, 60)), float(np.ptp(scene.nearness))
    if is_peer:
        own = max(level, far) + span * rng.uniform(0, 0.06)
    elif level - far > _ROOM * span:
        own = far + (level - far) * rng.uniform(0.05, 0.45)
    else:
        return
    if not is_peer and rng.random() < 0.4:  # out of focus, as far things often are
        cutout = cutout._replace(rgb=cv2.blur(cutout.rgb, (3, 3)))
    nearness = own + (own - scene.nearness.min()) * cutout.bulge
    paste(scene, cutout, (left, top), nearness, is_peer, behind_objects=True)


def _fitted(cutout: Cutout, side: float, rng: np.random.Generator) -> Cutout:
    height, width = np.multiply(cutout.opacity.shape, side / max(cutout.opacity.shape))
    return reshaped(cutout, height, width * rng.uniform(0.75, 1.05), 0, rng)
