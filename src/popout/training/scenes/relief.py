"""Made-up depth for photos that have none.

Nearness here is in proportion to inverse depth, with the ground rising by about 1 from the horizon
to one image height below it. It is stretched to 0..1 afterwards.
"""

import cv2
import numpy as np

from popout.data.images import resize, resize_nearest
from popout.data.masks import THRESHOLD
from popout.training.augment import blurred, smooth_field
from popout.training.examples import Planes

_CLUTTER_SIDE = 128


def with_made_up_depth(planes: Planes, rng: np.random.Generator) -> Planes:
    """The labelled object stands on a ground or a pedestal, in front of clutter and a wall."""
    size, mask = len(planes.rgb), planes.label > THRESHOLD
    if not mask.any():
        return planes
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows, columns = np.indices(mask.shape, np.float32) / size
    base = (top + height) / size
    level = rng.uniform(0.25, 0.9)  # the object's nearness
    is_raised = base > 0.97 or rng.random() < 0.25  # its foot is out of sight
    horizon = base - level + (rng.uniform(0, 0.6) if is_raised else 0)
    ground = rows - horizon + rng.normal(0, 0.08) * (columns - (left + width / 2) / size)
    wall = level * rng.uniform(0, 0.85) + (columns - 0.5) * level * rng.normal(0, 0.12)
    room = np.maximum(ground, wall)
    if rng.random() < 0.85:
        room = np.maximum(room, _clutter(planes.rgb, horizon, level, rng))
    if not is_raised and rng.random() < 0.2:
        room = _with_pedestal(room, ground, (left / size, (left + width) / size, base), rng)
    lean = rng.normal(0, 0.2) * (rows - base) + rng.normal(0, 0.2) * (
        columns - columns[mask].mean()
    )
    body = level * (1 + lean) + level * bulge(mask, planes.rgb, rng)
    body = np.maximum(body, np.minimum(room, level) + 0.015)
    return planes._replace(nearness=np.where(mask, body, room).astype(np.float32))


def bulge(mask: np.ndarray, rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How far a shape [h, w] swells towards the camera, as a share of its nearness.

    It is rounded like a cushion, with folds where the photo has them and some of its own.
    """
    inset = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).clip(0, max(mask.shape))
    radius = max(float(inset.max()) * rng.uniform(0.3, 1), 1)
    rounded = np.sqrt(1 - (1 - np.minimum(inset / radius, 1)) ** 2)
    grey = blurred(rgb.mean(axis=2, dtype=np.float32) / 255, 1.5) * rng.normal(0, 0.25)
    folds = resize(smooth_field(32, int(rng.integers(3, 12)), rng), mask.shape) * rng.uniform(
        0, 0.15
    )
    return (blurred(rounded, 1) * (1 + folds) + grey - grey.mean()) * rng.uniform(0.03, 0.18)


def _clutter(rgb: np.ndarray, horizon: float, level: float, rng: np.random.Generator) -> np.ndarray:
    """Regions of one colour stand upright on the ground, most of them behind the object."""
    small = cv2.medianBlur(resize(rgb, (_CLUTTER_SIDE,) * 2), 5).astype(np.float32)
    nearness = np.zeros(small.shape[:2], np.float32)
    for _ in range(int(rng.integers(1, 4))):
        shade = small @ rng.normal(size=3).astype(np.float32)
        regions = (shade > np.percentile(shade[::4, ::4], rng.uniform(50, 85))).view(np.uint8)
        count, owner, boxes, _ = cv2.connectedComponentsWithStats(regions)
        feet = (boxes[:, cv2.CC_STAT_TOP] + boxes[:, cv2.CC_STAT_HEIGHT]) / _CLUTTER_SIDE
        levels = np.minimum(feet - horizon, level * rng.uniform(0.3, 1.05, count))
        levels[0] = 0
        nearness = np.maximum(nearness, levels.astype(np.float32)[np.asarray(owner, np.int32)])
    nearness *= 1 + smooth_field(_CLUTTER_SIDE, 12, rng) * rng.uniform(0, 0.05)
    return (resize if rng.random() < 0.5 else resize_nearest)(nearness, rgb.shape[:2])


def _with_pedestal(
    room: np.ndarray, ground: np.ndarray, foot: tuple[float, float, float], rng: np.random.Generator
) -> np.ndarray:
    """The ground around the object's `foot` (left, right, bottom) stays, and the rest drops."""
    size, (left, right, bottom) = len(room), foot
    margin, behind, ahead = rng.uniform(0.02, 0.25), *rng.uniform(0.02, 0.15, 2)
    x0, x1, y0, y1 = (
        int(np.clip(edge * size, 0, size - 1))
        for edge in (left - margin, right + margin, bottom - behind, bottom + ahead)
    )
    lowered = room * rng.uniform(0.5, 0.85)
    block = np.minimum(ground[y0:, x0:x1], ground[y1, x0:x1])
    lowered[y0:, x0:x1] = np.maximum(block, lowered[y0:, x0:x1])
    return lowered
