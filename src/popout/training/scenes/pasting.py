"""Cutting a labelled object out of one example, and pasting it with depth into another."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from popout.data.images import resize, resize_nearest
from popout.data.masks import THRESHOLD
from popout.data.objects import Box
from popout.training.augment import blurred, jittered
from popout.training.examples import Planes
from popout.training.scenes.relief import bulge

Donors = Callable[[], Planes]  # gives another example each time, at its stored size


class Cutout(NamedTuple):
    """`opacity` is 0..255, and `bulge` is as `relief.bulge` gives it."""

    rgb: np.ndarray
    opacity: np.ndarray
    bulge: np.ndarray


def cut_out(planes: Planes, rng: np.random.Generator) -> Cutout | None:
    """The largest piece of the label, with its measured shape if it has depth."""
    count, owner, stats, _ = cv2.connectedComponentsWithStats(
        (planes.label > THRESHOLD).view(np.uint8)
    )
    if count == 1:
        return None
    mask = owner == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    box = Box.around(mask)
    assert box is not None
    mask, rgb, nearness = (plane[box.window] for plane in (mask, planes.rgb, planes.nearness))
    mask = np.pad(mask, 1)
    rgb, nearness = np.pad(rgb, ((1, 1), (1, 1), (0, 0)), "edge"), np.pad(nearness, 1, "edge")
    shape = bulge(mask, rgb, rng)
    if np.isfinite(nearness[mask]).all():
        low, high = np.percentile(nearness[mask], (10, 98)).tolist()
        shape = shape / 3 + (nearness.clip(low, high) - low) * 0.15 / max(high - low, 0.1)
    return Cutout(rgb, mask * np.uint8(255), shape.astype(np.float32))


def whole_cutout(donors: Donors, rng: np.random.Generator) -> Cutout | None:
    """Of a few donors, the first whose object the frame does not cut."""
    for _ in range(3):
        planes = donors()
        if not (planes.label[[0, -1]].any() or planes.label[:, [0, -1]].any()):
            break
    return cut_out(planes, rng)


def reshaped(
    cutout: Cutout, height: float, width: float, degrees: float, rng: np.random.Generator
) -> Cutout:
    """At a size in pixels, turned, perhaps mirrored, and in other light."""
    shape, direction = (max(round(height), 3), max(round(width), 3)), rng.choice([1, -1])
    planes = [np.ascontiguousarray(resize(plane, shape)[:, ::direction]) for plane in cutout]
    if degrees:
        side = int(np.hypot(*shape)) + 2
        warp: np.ndarray = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), degrees, 1)
        warp[:, 2] += (side - shape[1]) / 2, (side - shape[0]) / 2
        borders = cv2.BORDER_REPLICATE, cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE
        planes = [
            cv2.warpAffine(plane, warp, (side, side), borderMode=border)
            for plane, border in zip(planes, borders, strict=True)
        ]
        box = Box.around(planes[1] > 0) or Box(0, 0, side, side)
        planes = [np.ascontiguousarray(plane[box.window]) for plane in planes]
    return Cutout(jittered(planes[0], 0.25, rng), planes[1], planes[2])


def paste(
    scene: Planes,
    cutout: Cutout,
    corner: tuple[int, int],
    nearness: np.ndarray,
    is_object: bool,
    behind_objects: bool = False,
) -> None:
    """Draws a cutout into `scene`, in place, with its top left at `corner` (x, y).

    `nearness` is the cutout's, at its size.
    """
    (left, top), (height, width) = corner, cutout.opacity.shape
    box = Box(left, top, left + width, top + height).padded(0, scene.label.shape)
    if box.left >= box.right or box.top >= box.bottom:
        return
    seen = Box(box.left - left, box.top - top, box.right - left, box.bottom - top).window
    rgb, depth, label, scribble = (plane[box.window] for plane in scene)
    opacity = blurred(cutout.opacity, 0.4)[seen] / np.float32(255)
    if behind_objects:
        opacity *= 1 - label / np.float32(255)
    rgb[...] = cv2.blendLinear(cutout.rgb[seen], rgb, opacity, 1 - opacity)
    label[...] = np.rint(
        label * (1 - opacity * (not behind_objects)) + 255 * opacity * is_object
    ).clip(0, 255)
    np.copyto(depth, nearness[seen], where=opacity > 0.5)
    scribble[opacity > 0.1] = 0


def flat_picture(donors: Donors, rng: np.random.Generator) -> Cutout:
    """A rectangle, as a box, a book or a mat shows: a bright colour, or a piece of a photo."""
    rgb = donors().rgb
    top, left = (int(rng.integers(side // 2 + 1)) for side in rgb.shape[:2])
    side = int(min(rgb.shape[:2]) * rng.uniform(0.15, 0.7)) + 1
    rgb = resize_nearest(rgb[top : top + side, left : left + side], (96, 96))
    if rng.random() < 0.5:
        faint = rng.uniform(0, 0.3)
        rgb = (faint * rgb + (1 - faint) * rng.uniform(0, 255, 3)).astype(np.uint8)
    opacity = np.pad(np.full((94, 94), 255, np.uint8), 1)
    return Cutout(rgb, opacity, np.zeros(opacity.shape, np.float32))
