import base64
import json

import cv2
import numpy as np
import pytest
from helpers import disc_scene, make_dataset, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from popout import PopoutError
from popout.data.dataset import open_dataset
from popout.data.images import encode
from popout.data.scribbles import decode_scribble, encode_scribble, read_scribble, resize_scribble

PHOTO, _, SCRIBBLE, MASK = disc_scene()
RED, GREEN, BLUE, BLACK = (255, 0, 0), (0, 200, 0), (0, 0, 255), (0, 0, 0)
# label-studio-sdk 2.1's encoding of a 6x8 mask that is set at [2, 1:6] and [3, 5].
BRUSH = [0, 0, 0, 192, 57, 27, 254, 67, 0, 194, 127, 248, 108, 2, 63, 252, 142, 0]  # fmt: skip


def coloured(*colours):
    return np.array(colours, np.uint8)[SCRIBBLE]


def with_palette(indices, *colours):
    image = Image.fromarray(indices)
    image.putpalette(np.ravel(colours).tolist())
    return image


def first_scribble(root):
    data = open_dataset(root, ["scribble"])
    assert data.problems == []
    return data.samples[0].read(data.depth_options, scribble=True).scribble


@pytest.mark.parametrize(
    "image",
    [
        SCRIBBLE,
        SCRIBBLE.astype(np.uint16),
        np.dstack([SCRIBBLE] * 3),
        with_palette(SCRIBBLE, BLACK, (255, 255, 207), RED),
        with_palette(SCRIBBLE, BLACK, BLUE, RED),
        with_palette(2 - SCRIBBLE, BLUE, RED, BLACK),
        coloured(BLACK, RED, BLUE),
        coloured(BLACK, GREEN, BLUE),
        coloured(BLACK, (237, 28, 36), (0, 162, 232)),
        coloured((255, 255, 255, 0), (*RED, 128), (*BLUE, 255)),
    ],
)
def test_conventions(tmp_path, image):
    assert np.array_equal(decode_scribble(save(tmp_path / "a.png", image))[0], SCRIBBLE)


@pytest.mark.parametrize("kind", [np.int8, np.int32, np.int64, np.uint64, float])
def test_any_number_type(tmp_path, kind):
    np.save(tmp_path / "a.npy", SCRIBBLE.astype(kind))
    assert np.array_equal(decode_scribble(tmp_path / "a.npy")[0], SCRIBBLE)


@pytest.mark.parametrize("name", ["soft.png", "lossy.jpg"])
def test_soft_edges(tmp_path, name):
    thick = cv2.dilate(SCRIBBLE, np.ones((5, 5), np.uint8))
    soft = cv2.GaussianBlur(np.array([BLACK, RED, BLUE], np.uint8)[thick], (0, 0), 0.7)
    got, _ = decode_scribble(save(tmp_path / name, soft, quality=90))
    for inner, outer in ((cv2.erode(thick, None), got), (got, cv2.dilate(thick, None))):
        assert (inner == outer)[inner > 0].all()  # the edge is within a pixel


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.array([0, 255, 128], np.uint8)[SCRIBBLE], "could mean"),
        ((SCRIBBLE > 0) * np.uint8(255), "could mean"),
        (SCRIBBLE > 0, "could mean"),
        (coloured(BLACK, RED, GREEN), "either could be the object"),
        (coloured((255, 255, 255), RED, BLUE), "colours other than"),
        (PHOTO, "colours other than"),
        (SCRIBBLE[:, :40], "aspect ratio"),
    ],
)
def test_ambiguity_is_named(tmp_path, pixels, cause):
    with pytest.raises(PopoutError, match=f"odd.png.*{cause}"):
        read_scribble(save(tmp_path / "odd.png", pixels), MASK.shape, MASK.shape)


@given(st.integers(8, 200), st.integers(8, 200), st.integers(0, 59), st.integers(0, 39))
def test_resizing_keeps_every_thin_stroke_and_blends_nothing(height, width, y, x):
    scribble = np.zeros((60, 80), np.uint8)
    scribble[y, x], scribble[:, 70] = 1, 2
    resized = resize_scribble(scribble, (height, width))
    rows, columns = np.nonzero(resized == 1)
    assert abs((rows.mean() + 0.5) / height - (y + 0.5) / 60) <= 1 / min(height, 60)
    assert columns.max() <= width / 2 and (resized == 2).any(axis=1).all() and resized.max() == 2


def test_the_public_stroke_pair_never_passes_for_masks(tmp_path):
    make_dataset(tmp_path, 1, ["img", None, None, "gt_mask"])
    save(tmp_path / "gt/s0.png", (SCRIBBLE == 1) * np.uint8(255))
    save(tmp_path / "mask/s0.png", (SCRIBBLE > 0) * np.uint8(255))
    assert np.array_equal(first_scribble(tmp_path), SCRIBBLE)
    assert np.array_equal(open_dataset(tmp_path, ["mask"]).samples[0].read_mask(MASK.shape), MASK)
    for folder in ("gt_mask", "mask"):
        (tmp_path / folder).rename(tmp_path / f".{folder}")
    with pytest.raises(PopoutError, match="holds strokes"):
        open_dataset(tmp_path, ["mask"])


def labelme(path, *shapes):
    keys = "label", "shape_type", "points", "mask"
    content = {"imagePath": "..\\rgb\\s0.png", "imageWidth": 80, "imageHeight": 60}
    content["shapes"] = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8-sig")


@pytest.mark.parametrize("place", ["rgb/s0.json", "scribble/s0.json", "scribble/other.json"])
def test_labelme(tmp_path, place):
    patch = base64.b64encode(encode(np.eye(3, dtype=np.uint8))).decode()
    labelme(
        make_dataset(tmp_path, 1, ["rgb"]) / place,
        ("cat", "linestrip", [[30, 30], [50.2, 30], [50, 40]]),
        ("_background_", "point", [[8, 50]]),
        ("Object", "mask", [[70, 10], [72, 12]], patch),
    )
    got = first_scribble(tmp_path)
    assert (got[30, 31:50] == 1).all() and got[50, 8] == 2 and got[38, 35] == 0
    assert np.array_equal(got[10:13, 70:73], np.eye(3))


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([("cat", "point", [[1, 1]]), ("floor", "point", [[9, 9]])], "could be the background"),
        ([("cat", "rectangle", [[1, 1], [9, 9]])], "no stroke"),
        ([("cat", "point", [[np.nan, 1]])], "not a number"),
        ([("cat", "point")], "not a readable labelme"),
    ],
)
def test_unclear_annotations_are_named(tmp_path, shapes, cause):
    labelme(make_dataset(tmp_path, 1, ["rgb"]) / "rgb/s0.json", *shapes)
    with pytest.raises(PopoutError, match=f"s0.json.*{cause}"):
        first_scribble(tmp_path)


def test_a_cameras_notes_are_not_scribbles(tmp_path):
    (make_dataset(tmp_path, 1, ["rgb"]) / "rgb/s0.json").write_text('{"exposure": 8}')
    data = open_dataset(tmp_path, ["scribble"])
    assert data.problems == data.samples[0].scribbles == []


def test_cvat(tmp_path):
    (make_dataset(tmp_path, 1, ["images"]) / "annotations.xml").write_text(
        """<annotations><version>1.1</version><image id="0" name="a/s0.png" width="80" height="60">
        <polyline label="background" points="5.00,3.00;70.00,3.00" z_order="0"/>
        <mask label="object" rle="1, 3, 2" left="20" top="30" width="3" height="2" z_order="0"/>
        <tag label="indoors"/></image></annotations>"""
    )
    got = first_scribble(tmp_path)
    assert got[30:32, 20:23].tolist() == [[0, 1, 1], [1, 0, 0]] and (got[3, 5:70] == 2).all()


@pytest.mark.parametrize(
    "address", ["/data/upload/3/0a1b2c3d-é 1.png", "/data/local-files/?d=x/%C3%A9%201.png"]
)
@pytest.mark.parametrize("minimal", [False, True])
def test_label_studio(tmp_path, address, minimal):
    save(tmp_path / "rgb/é 1.png", PHOTO[:6, :8])
    value, size = (
        {"rle": BRUSH, "brushlabels": ["Object"]},
        {"original_width": 8, "original_height": 6},
    )
    annotations = [{"result": [{"value": value, **size}]}, {"was_cancelled": True, "result": []}]
    task = {"data": {"image": address}, "annotations": annotations}
    (tmp_path / "project.json").write_text(
        json.dumps([{"image": address, "tag": [value | size]} if minimal else task])
    )
    assert np.argwhere(first_scribble(tmp_path) == 1).tolist() == [
        *([2, x] for x in range(1, 6)),
        [3, 5],
    ]


@pytest.mark.parametrize("ignored", [2, 255])
@pytest.mark.parametrize("has_background", [True, False])
@pytest.mark.parametrize("has_palette", [True, False])
def test_scribbles_with_an_ignore_index(tmp_path, ignored, has_background, has_palette):
    wanted = SCRIBBLE if has_background else SCRIBBLE % 2
    stored = np.array([ignored, 1, 0], np.uint8)[wanted]
    image = with_palette(stored, BLUE, RED, *[GREEN] * 254) if has_palette else stored
    assert np.array_equal(decode_scribble(save(tmp_path / "a.png", image))[0], wanted)


def test_a_filled_in_background_is_no_ignore_index(tmp_path):
    trimap = np.where(MASK, SCRIBBLE % 2, 2).astype(np.uint8)
    dense = np.where(MASK, 1, 2).astype(np.uint8)
    for scribble in (trimap, dense):
        assert np.array_equal(decode_scribble(scribble)[0], scribble)
    painted = np.where(SCRIBBLE == 1, 1, 2).astype(np.uint8)
    (tmp_path / "ours.png").write_bytes(encode_scribble(painted))
    assert np.array_equal(decode_scribble(tmp_path / "ours.png")[0], painted)
