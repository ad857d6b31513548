"""Objects in space, on rendered scenes whose geometry is known."""

import json

import cv2
import numpy as np
import pytest
from fakes import red_detector
from helpers import iou, pixels_of, save
from hypothesis import given
from hypothesis import strategies as st

import popout

CAMERA = FX, FY, CX, CY = 570.0, 560.0, 322.0, 236.0
ACROSS, DOWN = np.meshgrid((np.arange(640) - CX) / FX, (np.arange(480) - CY) / FY)


def plate(x, y, z, width, height, tilt=0.0):
    """The depth of a rectangle around (x, y, z), turned about the y axis; infinite elsewhere."""
    depth = (z - tilt * x) / (1 - tilt * ACROSS)
    inside = (np.abs(ACROSS * depth - x) < width / 2) & (np.abs(DOWN * depth - y) < height / 2)
    return np.where(inside, depth, np.inf)


def rendered(things, seed=0, wall=3.0, floor=np.inf):
    """Red things in a grey room, as a sensor with noise, holes and mixed pixels gives them."""
    rng, front = np.random.default_rng(seed), np.min(things, axis=0)
    room = np.minimum(wall, np.where(DOWN > 0, floor / np.maximum(DOWN, 1e-6), np.inf))
    photo = np.where((front < room)[..., None], (220, 30, 30), 120).astype(np.uint8)
    metres = cv2.blur(np.minimum(front, room), (3, 3))
    metres += rng.normal(0, 0.0015, metres.shape) * metres**2
    metres[cv2.resize(rng.random((30, 40)), (640, 480)) > 0.72] = 0
    return photo, np.rint(metres * 1000).astype(np.uint16)


def find(scene, **options):
    return red_detector()(*scene, intrinsics=CAMERA, **options)


@given(st.integers(0, 1000))
def test_position_is_within_5_mm_and_size_within_5_percent(seed):
    rng = np.random.default_rng(seed)
    centre, (width, height) = (
        rng.uniform((-0.2, -0.1, 0.8), (0.2, 0.1, 1.5)),
        rng.uniform(0.12, 0.3, 2),
    )
    tilt = rng.choice([0, 0.3])
    (found,) = find(rendered([plate(*centre, width, height, tilt)], seed)).objects
    assert np.linalg.norm(found.position - centre) < 0.005
    assert found.distance == pytest.approx(np.linalg.norm(centre), abs=0.005)
    assert found.size[:2] == pytest.approx((width, height), rel=0.05)
    assert found.size[2] == pytest.approx(tilt * width, abs=0.012)
    assert np.abs(found.points - centre).max() < max(width, height) * 0.53


def test_a_ball_has_its_diameter_and_its_visible_surface():
    centre, radius = np.array([0.1, 0.0, 1.0]), 0.08
    ray = np.dstack([ACROSS, DOWN, np.ones_like(DOWN)])
    a, b = (ray**2).sum(axis=2), ray @ centre
    reach = b**2 - a * (centre @ centre - radius**2)
    ball = np.where(reach > 0, (b - np.sqrt(reach.clip(0))) / a, np.inf)
    (found,) = find(rendered([ball])).objects
    assert found.size[:2] == pytest.approx((2 * radius,) * 2, rel=0.05)
    assert (
        np.linalg.norm(found.position - (ray[reach > 0] * ball[reach > 0, None]).mean(axis=0))
        < 0.005
    )
    assert np.abs(np.linalg.norm(found.points - centre, axis=1) - radius).max() < 0.01


def test_things_that_touch_only_in_the_picture_are_split_and_specks_dropped():
    near, far = plate(-0.05, 0, 1, 0.15, 0.2), plate(0.1, 0, 1.3, 0.3, 0.3)
    photo, depth = rendered([near, far, plate(0.4, 0.3, 1, 0.008, 0.008)])
    found = sorted(find((photo, depth)).objects, key=lambda each: each.distance)
    assert len(found) == 2 and len(find((photo,)).objects) == 1
    assert iou(found[0].mask, near < 9) > 0.9 < iou(found[1].mask, far < near)
    assert [each.position[2] for each in found] == pytest.approx([1, 1.3], abs=0.005)


def test_depth_of_another_size_than_a_large_photo_gives_the_same_place():
    photo, depth = rendered([plate(0.1, -0.05, 1.2, 0.2, 0.3)])
    large = cv2.resize(photo, None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST)
    camera = 3 * FX, 3 * FY, 3 * CX + 1, 3 * CY + 1
    (found,) = red_detector()(large, depth, intrinsics=camera).objects
    assert found.position == pytest.approx((0.1, -0.05, 1.2), abs=0.005)


def test_relative_or_missing_depth_gives_no_metres_but_still_a_nearest():
    photo, depth = rendered([plate(-0.2, 0, 1, 0.1, 0.1), plate(0.3, 0, 2, 0.5, 0.5)])
    relative = (250_000 / np.where(depth, depth, 3000)).astype(np.uint8)
    for scene in ((photo, relative), (photo,)):
        for each in find(scene, depth_near="bright").objects:
            assert [each.distance, each.position, each.size, each.points] == [None] * 4
        with pytest.raises(popout.PopoutError, match="no depth in metres"):
            find(scene, depth_near="bright", max_distance=9)
    assert find((photo, relative), depth_near="bright", pick="nearest").box.right < CX


def test_the_map_and_box_follow_the_choice():
    small, large = plate(-0.2, 0, 1, 0.1, 0.1), plate(0.3, 0, 2, 0.5, 0.5)
    scene = rendered([small, large])
    choices = {"pick": "nearest"}, {"pick": "largest"}, {"pick": "largest", "max_distance": 1.5}
    for options, wanted in zip(choices, (small, large, small), strict=True):
        found = find(scene, **options)
        assert iou(found.mask, wanted < 9) > 0.95 and [o.box for o in found.objects] == [found.box]
        assert iou(np.asarray(found.cutout)[..., 3] > 0, wanted < 9) > 0.9
    nothing = find(scene, max_distance=0.5)
    assert nothing.objects == [] and not nothing.saliency.any()


def test_height_is_above_the_floor_for_a_box_and_off_the_wall_for_a_poster():
    box, poster = plate(0.3, 0.4, 1.6, 0.2, 0.2), plate(-0.3, -0.2, 1.999, 0.5, 0.5)
    scene = rendered([box, poster], wall=2.0, floor=0.5)
    assert len(find(scene).objects) == 2
    for least in (0.03, 0.17):
        assert iou(find(scene, min_height=least).mask, box < 9) > 0.95
    assert find(scene, min_height=0.22).objects == []


def test_an_assumed_camera_is_said_once(caplog):
    from popout.data.notices import warn_once

    warn_once.cache_clear()
    scene = rendered([plate(0, 0, 1, 0.1, 0.1)])
    assert find(scene).objects[0].position and "camera" not in caplog.text
    assert all(red_detector()(*scene).objects[0].position for _ in range(2))
    assert caplog.text.count("assume a usual camera") == 1


def test_predict_saves_the_chosen_objects(tmp_path):
    photo, depth = rendered([plate(-0.2, 0, 1, 0.1, 0.1), plate(0.3, 0, 2, 0.5, 0.5)])
    save(tmp_path / "d/rgb/a.png", photo), save(tmp_path / "d/depth/a.png", depth)
    options = {"model": red_detector(), "intrinsics": CAMERA, "save": "objects,coco,yolo"}
    for pick, count in (("all", 2), ("nearest", 1)):
        assert popout.predict("d", "out", pick=pick, **options).failures == []
        rows = json.loads((tmp_path / "out/objects/a.json").read_text())
        ids = pixels_of(tmp_path / "out/objects/a.png")
        assert [(ids == row["id"]).sum() for row in rows] == [row["area"] for row in rows]
        coco = json.loads((tmp_path / "out/coco/annotations.json").read_text())
        lines = (tmp_path / "out/yolo/a.txt").read_text().splitlines()
        assert len(rows) == len(coco["annotations"]) == len(lines) == count
    assert rows[0]["position"] == pytest.approx([-0.2, 0, 1], abs=0.005)
