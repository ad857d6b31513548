"""Objects in other tools' formats, read back as those tools read them."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import pixels_of
from hypothesis import example, given
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from skimage.measure import grid_points_in_poly

import popout
from popout import Label, Labeler
from popout.data.exports import coco, yolo
from popout.data.exports.formats import ObjectFiles
from popout.data.objects import objects_from_ids


def shapes():
    """A ring, an object in two pieces, one inside the ring's hole, and the last pixel."""
    ids = np.zeros((60, 80), np.uint8)
    ids[0:30, 0:30], ids[8:22, 8:22] = 1, 0
    ids[40:50, 5:20] = ids[40:50, 30:45] = 2
    ids[12:18, 12:18], ids[-1, -1] = 3, 4
    return ids


def polygons(text, size):
    rows = [line.split() for line in text.splitlines()]
    assert all(row[0] == "0" and len(row) >= 7 for row in rows)
    return [np.array(row[1:], float).reshape(-1, 2) * size[::-1] for row in rows]


def filled(polygon, size):
    return cv2.fillPoly(np.zeros(size, np.uint8), [polygon.astype(np.int32)], 1) > 0


def test_label_writes_every_format(data, fake_sam, monkeypatch):
    ids, scores = shapes(), [0.9, 0.8, 0.7, 0.6]

    def by_hand(self, scene, name):
        found = ids * ("s1" not in name)
        return Label(found > 0, 0.5, objects_from_ids(found, scores))

    monkeypatch.setattr(Labeler, "label_scene", by_hand)
    (data / "depth/s2.png").unlink()
    popout.label(data, "out", save=["objects", "coco", "yolo"])
    assert (
        2.5 < json.loads(Path("out/objects/s0.json").read_text())[1]["position"][2] < 4
    )  # the wall
    assert np.array_equal(pixels_of("out/objects/s2.png"), ids)
    assert json.loads(Path("out/objects/s2.json").read_text())[1] == {
        "id": 2,
        "score": 0.8,
        "box": {"left": 5, "top": 40, "right": 45, "bottom": 50},
        "area": 300,
        "distance": None,
        "position": None,
        "size": None,
    }
    read = COCO("out/coco/annotations.json")
    assert [image["file_name"] for image in read.imgs.values()] == ["s0.png", "s1.png", "s2.png"]
    assert len(read.anns) == 8 and not read.imgToAnns[2] and list(read.cats) == [1]
    for number, annotation in enumerate(read.imgToAnns[3], 1):
        assert np.array_equal(read.annToMask(annotation), ids == number)
        assert annotation["bbox"] == coco_masks.toBbox(annotation["segmentation"]).tolist()
        assert annotation["area"] == coco_masks.area(annotation["segmentation"])
    assert Path("out/yolo/s1.txt").read_text() == ""
    outlines = polygons(Path("out/yolo/s2.txt").read_text(), ids.shape)
    extra = [(filled(p, ids.shape) != (ids == n)).sum() for n, p in enumerate(outlines, 1)]
    assert extra == [0, 10, 0, 0]  # the shortest bridge between the two pieces
    inside = grid_points_in_poly(ids.shape, outlines[0][:, ::-1] - 0.25 + 1e-3)
    assert inside[3, 3] and not inside[9:21, 9:21].any()


@given(st.integers(0, 1000), st.integers(1, 90), st.integers(1, 90), st.floats(0.02, 1))
@example(0, 700, 900, 1.0)
@example(0, 700, 900, 0.00001)
def test_run_lengths_equal_pycocotools(seed, height, width, share):
    rng = np.random.default_rng(seed)
    mask = rng.random((height, width)) < share
    mask[rng.integers(height), rng.integers(width)] = True
    part = json.loads(coco.encode_part("a.png", mask.shape, objects_from_ids(mask, [1])))
    wanted = coco_masks.encode(np.asfortranarray(mask.view(np.uint8)))
    assert part["annotations"][0]["segmentation"] == wanted | {"counts": wanted["counts"].decode()}


@given(st.integers(0, 1000))
def test_a_polygon_covers_its_blobs_and_adds_only_thin_bridges(seed):
    noise = np.random.default_rng(seed).normal(size=(70, 90))
    mask = cv2.GaussianBlur(noise, (0, 0), 3) > 0
    (polygon,) = polygons(yolo.encode_objects(objects_from_ids(mask, [1])).decode(), mask.shape)
    got = filled(polygon, mask.shape)
    assert got[mask].all() and np.array_equal(got, filled(np.rint(polygon), mask.shape))
    assert not cv2.erode((got & ~mask).view(np.uint8), np.ones((3, 3))).any()
    found = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    gaps = [[cdist(a[:, 0], b[:, 0]).min() for a in found] for b in found]
    assert (got & ~mask).sum() <= minimum_spanning_tree(
        gaps
    ).sum()  # no bridge is longer than need be


def test_ids_above_255_and_nested_names():
    ids = np.arange(400).reshape(20, 20)
    files = ObjectFiles(["objects", "coco"]).encode(
        "cam2/0001", ".jpg", objects_from_ids(ids, [1] * 399), ids.shape
    )
    picture, _, part = files.values()
    assert next(iter(files)) == "objects/cam2/0001.png"
    assert np.array_equal(cv2.imdecode(np.frombuffer(picture, np.uint8), -1), ids)
    assert json.loads(part)["image"]["file_name"] == "cam2/0001.jpg"


def test_an_unknown_format_is_refused(data):
    with pytest.raises(popout.PopoutError, match="did you mean yolo"):
        popout.label(data, "out", save="yolov8")
