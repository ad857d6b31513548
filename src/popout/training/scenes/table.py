"""What a robot sees: things that stand or lie on a table, and perhaps on a mat."""

import cv2
import numpy as np

from popout.data.images import resize
from popout.training.augment import blurred, log_uniform, smooth_field
from popout.training.examples import Planes
from popout.training.scenes.pasting import (
    Cutout,
    Donors,
    flat_picture,
    paste,
    reshaped,
    whole_cutout,
)
from popout.training.scenes.simple import plain_backdrop

_MOST_THINGS, _MOST_DONORS = 20, 8


def table_scene(planes: Planes, donors: Donors, rng: np.random.Generator) -> Planes:
    """Every thing on the table is an object. The table, a mat and the room beyond are not."""
    size = len(planes.rgb)
    rows, columns = np.indices((size, size), np.float32) / size
    slope = log_uniform(0.15, 1.2, rng)  # small when the camera looks straight down
    table = 1 + slope * (rows - 0.5 + rng.normal(0, 0.1) * (columns - 0.5))
    nothing = np.zeros((size, size), np.uint8)
    scene = Planes(_surface(planes, rng), table.copy(), nothing, nothing.copy())
    back = _add_room(scene, donors, rng) if rng.random() < 0.65 else 0.0
    count = (
        round(log_uniform(0.8, _MOST_THINGS, rng)) if rng.random() < 0.5 else rng.integers(6, 18)
    )
    feet = rng.uniform((0.06, back + 0.1), (0.94, 0.97), (count, 2)) * size
    if count < 4:
        feet = (feet + size * np.array([0.5, 0.65])) / 2
    if rng.random() < (0.6 if count < 4 else 0.12):
        _add_mat(scene, table, donors, feet[0], rng)
    pieces = [whole_cutout(donors, rng) for _ in range(min(count, _MOST_DONORS))]
    usual_side = size * rng.uniform(0.25, 0.5) / np.sqrt(count + 0.5)
    for x, y in sorted(feet.tolist(), key=lambda foot: foot[1]):
        piece = pieces[rng.integers(len(pieces))] if rng.random() < 0.8 else None
        side = min(usual_side * np.exp(rng.normal(0.1, 0.45)), 0.6 * size)
        _add_thing(scene, table, piece or flat_picture(donors, rng), (x, y), side, slope, rng)
    light = np.exp(smooth_field(size, 3, rng) * rng.uniform(0, 0.25))[..., None]
    tint = rng.uniform(0.85, 1.15, 3).astype(np.float32)
    rgb = blurred(scene.rgb * light * tint, rng.uniform(0, 0.5))
    rgb += rng.standard_normal(rgb.shape, np.float32) * rng.uniform(0, 4)
    return scene._replace(rgb=rgb.clip(0, 255).astype(np.uint8))


def _surface(planes: Planes, rng: np.random.Generator) -> np.ndarray:
    """A patch of the photo's background, or a plain or grained top with perhaps a seam."""
    size = len(planes.rgb)
    if rng.random() < 0.45:
        return plain_backdrop(planes, rng, int(size * rng.uniform(0.12, 0.4)))
    colour = rng.uniform(40, 230) * (1 + rng.normal(0, 0.15, 3))
    streaks = rng.standard_normal((size // 2, int(log_uniform(3, 60, rng))), np.float32)
    grain = resize(streaks if rng.random() < 0.6 else streaks.T.copy(), (size, size))
    rgb = (colour * (1 + rng.uniform(0, 0.06) * grain[..., None])).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.4:
        start, end = (int(rng.integers(size)) + rng.integers(-20, 21, 2)).tolist()
        cv2.line(rgb, (0, start), (size, end), (colour * 0.6).tolist(), 1, cv2.LINE_AA)
    return rgb


def _add_room(scene: Planes, donors: Donors, rng: np.random.Generator) -> float:
    """Ends the table, and gives the share of the height that lies beyond its far edge."""
    size, back = len(scene.rgb), rng.uniform(0, 0.3) if rng.random() < 0.5 else rng.uniform(0, 0.08)
    far_sides, near_sides = rng.uniform(-0.1, 0.15, 2), rng.uniform(-0.6, 0, 2)
    corners = [
        (far_sides[0], back + rng.normal(0, 0.02)),
        (1 - far_sides[1], back + rng.normal(0, 0.02)),
        (1 - near_sides[1], 1.05),
        (near_sides[0], 1.05),
    ]
    top = cv2.fillConvexPoly(np.zeros_like(scene.label), np.multiply(corners, size).astype("i4"), 1)
    other = donors()
    other = Planes(*(resize(plane, (size, size)) for plane in other))
    room = plain_backdrop(other, rng, int(size * rng.uniform(0.2, 0.6))) * rng.uniform(0.2, 1)
    np.copyto(scene.rgb, room.astype(np.uint8), where=top[..., None] == 0)
    farthest = scene.nearness[int(back * size)].min()
    beyond = farthest * (rng.uniform(0.5, 0.98) + smooth_field(size, 5, rng) * 0.03)
    np.copyto(scene.nearness, np.nan if rng.random() < 0.25 else beyond, where=top == 0)
    return back


def _add_mat(
    scene: Planes, table: np.ndarray, donors: Donors, under: np.ndarray, rng: np.random.Generator
) -> None:
    height, width = len(table) * rng.uniform(0.35, 0.8, 2)
    mat = reshaped(flat_picture(donors, rng), height, width, rng.normal(0, 15), rng)
    left, top = (under - np.multiply(mat.opacity.shape[::-1], rng.uniform(0.4, 0.7, 2))).astype(int)
    paste(scene, mat, (left, top), _part_of(table, (left, top), mat) + 0.001, False)


def _add_thing(
    scene: Planes,
    table: np.ndarray,
    piece: Cutout,
    foot: tuple[float, float],
    side: float,
    slope: float,
    rng: np.random.Generator,
) -> None:
    size, is_lying = len(table), rng.random() < 0.5
    height, width = np.multiply(piece.opacity.shape, side / max(piece.opacity.shape))
    if not is_lying and not piece.bulge.any():  # an upright box or can
        height, width = 1.3 * height, width * rng.uniform(0.4, 0.9)
    elif is_lying and rng.random() < 0.3:  # long and thin, as tools and pens are
        height, width = 1.5 * side, side * rng.uniform(0.1, 0.3)
    thing = reshaped(
        piece, height, width, rng.uniform(0, 360) if is_lying else rng.normal(0, 6), rng
    )
    height, width = thing.opacity.shape
    corner = int(foot[0] - width / 2), int(foot[1] - height)
    under = _part_of(table, corner, thing)
    thickness = min(height, width) / size
    if is_lying:
        nearness = under + thickness * (rng.uniform(0.02, 0.25) + thing.bulge)
    else:  # its top leans towards a camera that looks down
        rise = np.linspace(height / size, 0, height, dtype=np.float32)[:, None]
        nearness = under[-1].mean() + rise * rng.uniform(0, 0.5) / (1 + slope)
        nearness = nearness + 3 * thickness * thing.bulge
    _add_shadow(scene, thing, corner, rng)
    paste(scene, thing, corner, nearness, True)


def _add_shadow(
    scene: Planes, thing: Cutout, corner: tuple[int, int], rng: np.random.Generator
) -> None:
    reach = max(min(thing.opacity.shape) // 5, 2)
    opacity = blurred(np.pad(thing.opacity, 2 * reach), reach * rng.uniform(0.2, 0.8))
    opacity = (opacity * rng.uniform(0, 0.49)).astype(np.uint8)  # under a half, so depth stays
    shadow = Cutout(np.zeros((*opacity.shape, 3), np.uint8), opacity, opacity)
    left, top = corner + rng.integers((-reach, 0), (reach + 1, 2 * reach)) - 2 * reach
    paste(scene, shadow, (left, top), np.zeros(opacity.shape, np.float32), False, True)


def _part_of(table: np.ndarray, corner: tuple[int, int], cutout: Cutout) -> np.ndarray:
    """The table's nearness under a cutout, which may reach beyond the frame."""
    (left, top), (height, width) = corner, cutout.opacity.shape
    rows = table.take(np.arange(top, top + height), axis=0, mode="clip")
    return rows.take(np.arange(left, left + width), axis=1, mode="clip")
