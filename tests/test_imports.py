"""Files of labelme, CVAT, Label Studio, COCO and YOLO, as scribbles and as dense masks."""

import base64
import json

import numpy as np
import pytest
from helpers import disc_scene, iou, save
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from test_scribbles import BRUSH, first_scribble, labelme

import popout
from popout import PopoutError
from popout.data.dataset import open_dataset
from popout.data.images import encode
from popout.data.layout import find_layout

PHOTO = disc_scene()[0]
SIZE = 60, 80
Y, X = np.indices(SIZE)
SQUARE = [[20, 10], [50, 10], [50, 40], [20, 40]]


def block(left, top, right, bottom):
    """With its edges, as labelme paints."""
    return (left <= X) & (right >= X) & (top <= Y) & (bottom >= Y)


def oval(x, y, across, down):
    return ((X - x) / (across + 0.5)) ** 2 + ((Y - y) / (down + 0.5)) ** 2 <= 1


def photos(root, *names):
    for name in names or ["rgb/s0.png"]:
        save(root / name, PHOTO)
    return root


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def masks_of(root):
    data = open_dataset(root, ["scribble", "mask"])
    assert data.problems == [] and find_layout(root).mask_candidates
    assert not any(sample.has_strokes for sample in data.samples)
    return [sample.read_mask(SIZE) for sample in data.samples]


def test_labelme_circles_rectangles_and_ignore_labels(tmp_path):
    labelme(
        photos(tmp_path) / "rgb/s0.json",
        ("__ignore__", "rectangle", [[0, 0], [40, 12]]),
        ("ball", "circle", [[50, 35], [50, 50]]),
        ("background", "rectangle", [[20, 20], [5, 5]]),
    )
    got = first_scribble(tmp_path)
    assert iou(got == 1, oval(50, 35, 15, 15)) > 0.93
    assert np.array_equal(got == 2, block(5, 13, 20, 20))


def test_labelme_polygons_are_a_dense_mask(tmp_path):
    labelme(
        photos(tmp_path) / "rgb/s0.json",
        ("can", "polygon", SQUARE),
        ("pen", "rectangle", [[60, 5], [62, 50]]),
        ("_background_", "rectangle", [[30, 20], [35, 25]]),
        ("__ignore__", "rectangle", [[0, 50], [9, 59]]),
    )
    wanted = block(20, 10, 50, 40) & ~block(30, 20, 35, 25) | block(60, 5, 62, 50)
    assert np.array_equal(masks_of(tmp_path)[0], wanted)
    assert np.array_equal(first_scribble(tmp_path) == 1, wanted)
    save(tmp_path / ".maps/s0.png", wanted | block(0, 50, 9, 59))
    assert popout.evaluate(".maps", tmp_path)["iou"] == 1


@pytest.mark.parametrize(
    ("place", "other"),
    [
        ("scribble", []),
        ("rgb", [("bg", "polygon", [[0, 0], [9, 0], [9, 9]])]),
        ("rgb", [("object", "line", [[0, 0], [9, 0]])]),
    ],
)
def test_polygons_among_strokes_are_never_true_masks(tmp_path, place, other):
    labelme(photos(tmp_path) / place / "s0.json", ("object", "polygon", SQUARE), *other)
    (sample,) = open_dataset(tmp_path, ["scribble", "mask"]).samples
    assert sample.has_strokes and not sample.masks and not find_layout(tmp_path).mask_candidates


def cvat(root, *elements):
    write(root / "annotations.xml", f"<annotations>{''.join(elements)}</annotations>")


def cvat_image(name, x=None):
    point = "" if x is None else f'<points label="object" points="{x},30"/>'
    return f'<image name="{name}" width="80" height="60">{point}</image>'


def columns_drawn(data):
    return {
        sample.stem: round(X[sample.read(data.depth_options, scribble=True).scribble == 1].mean())
        for sample in data.samples
        if sample.scribbles
    }


def test_cvat_tracks(tmp_path):
    cvat(
        photos(tmp_path, *(f"images/frame_00000{number}.PNG" for number in range(3))),
        "<meta><job/><original_size><width>160</width><height>120</height></original_size></meta>",
        '<track id="0" label="object"><points frame="0" outside="0" points="20,60"/>',
        '<points frame="1" outside="0" keyframe="0" points="80,60"/>',
        '<points frame="2" outside="1" points="80,60"/></track>',
    )
    got = columns_drawn(open_dataset(tmp_path, ["scribble"]))
    assert got == {"frame_000000": 10, "frame_000001": 40}


def test_cvat_turned_boxes_and_ellipses(tmp_path):
    cvat(
        photos(tmp_path),
        '<image name="s0.png" width="80" height="60">',
        '<ellipse label="cup" cx="50" cy="30" rx="22" ry="12" rotation="90"/>',
        '<box label="bg" xtl="0.5" ytl="25.5" xbr="20.5" ybr="35.5" rotation="90"/></image>',
    )
    got = first_scribble(tmp_path)
    assert iou(got == 1, oval(50, 30, 12, 22)) > 0.92
    assert np.array_equal(got == 2, block(5, 20, 15, 40))


@pytest.mark.parametrize(
    ("files", "root", "drawn", "wanted", "problems"),
    [
        (["rgb/cam1/1", "rgb/cam2/1"], "", {"cam2/1": 20}, {"cam2/1": 20}, 0),
        (["cam1/rgb/1", "cam2/rgb/1"], "", {"x/cam2/1": 20}, {"cam2/rgb/1": 20}, 0),
        (["rgb/cam1/1"], "", {"cam2/1": 20}, {}, 1),
        (["rgb/cam1/1", "rgb/cam2/1"], "", {"1": 20}, {}, 1),
        (["rgb/1"], "", {"cam1/1": None, "cam2/1": 20}, {}, 1),
        (["cam1/1"], "cam1", {"cam1/1": 10, "cam2/1": 20}, {"1": 10}, 1),
        (["images/train/1"], "", {"1": 20}, {"train/1": 20}, 0),
    ],
)
def test_an_export_keeps_cameras_apart(tmp_path, files, root, drawn, wanted, problems):
    photos(tmp_path, *(f"{name}.png" for name in files))
    cvat(tmp_path / root, *(cvat_image(f"{name}.jpg", x) for name, x in drawn.items()))
    data = open_dataset(tmp_path / root, ["scribble"])
    assert columns_drawn(data) == wanted and len(data.problems) == problems


def label_studio(root, *values, size=SIZE, image="/data/upload/1/0a1b2c3d-s0.png"):
    sides = {"original_height": size[0], "original_width": size[1]}
    result = [{"value": value, **sides} for value in values]
    result.append({"type": "choices", "value": {"choices": ["indoors"]}})
    write(root / "export.json", [{"data": {"image": image}, "annotations": [{"result": result}]}])


def test_label_studio_regions_of_every_kind(tmp_path):
    layer = np.zeros((*SIZE, 4), np.uint8)
    layer[55:, 70:, 3] = 255
    bitmask = "data:image/png;base64," + base64.b64encode(encode(layer)).decode()
    corners = [[0, 0], [25, 0], [25, 20], [0, 20]]
    vertices = [{"x": 50, "y": 5}, {"x": 90, "y": 5}]
    label_studio(
        photos(tmp_path),
        {"points": corners, "polygonlabels": ["background"]},
        {"imageDataURL": bitmask, "bitmasklabels": ["background"]},
        {"x": 25.5, "y": 51, "width": 25, "height": 10, "rotation": 90, "labels": ["background"]},
        {"x": 62.5, "y": 50, "radiusX": 20, "radiusY": 20, "ellipselabels": ["object"]},
        {"x": 5, "y": 90, "width": 0.5, "keypointlabels": ["object"]},
        {"vertices": vertices, "closed": False, "vectorlabels": ["object"]},
    )
    got = first_scribble(tmp_path)
    assert np.array_equal(
        got == 2, block(0, 0, 20, 12) | block(70, 55, 79, 59) | block(14, 30, 20, 50)
    )
    assert iou((got == 1) & block(25, 10, 79, 50), oval(50, 30, 16, 12)) > 0.92
    assert got[54, 4] == 1 and (got[3, 41:72] == 1).all()


def test_label_studio_with_a_separate_list_of_labels_and_a_renamed_upload(tmp_path):
    save(tmp_path / "rgb/Jo's photo (2).jpg", PHOTO[:6, :8])
    regions = {"rle": BRUSH, "labels": ["background"]}, {"rle": BRUSH}
    label_studio(tmp_path, *regions, size=(6, 8), image="/data/upload/1/0a1b2c3d-Jos_photo_2.jpg")
    assert np.bincount(first_scribble(tmp_path).ravel()).tolist() == [42, 0, 6]


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_label_studios_last_annotation_wins(tmp_path, order):
    point = {"y": 50, "width": 1, "original_width": 80, "original_height": 60}
    rows = [{"image": "s0.png", "annotation_id": n, "kp": [{"x": 25 * n, **point}]} for n in order]
    write(photos(tmp_path) / "export.json", rows)
    assert columns_drawn(open_dataset(tmp_path, ["scribble"])) == {"s0": 40}


def coco(path, *segmentations):
    image = {"id": 7, "file_name": "s0.png", "height": 60, "width": 80}
    annotations = [{"image_id": 7, "category_id": 1, "segmentation": s} for s in segmentations]
    categories = [{"id": 1, "name": "2"}]
    write(path, {"images": [image], "categories": categories, "annotations": annotations})


@given(st.integers(0, 10**6))
def test_coco_and_yolo_polygons_equal_pycocotools(tmp_path_factory, seed):
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 9, endpoint=False)
    rim = np.column_stack([np.cos(angles), np.sin(angles)])
    rings = [rng.uniform(20, 40, 2) + rim * rng.uniform(12, 24, (9, 1)) for _ in range(2)]
    flat = [ring.ravel().tolist() for ring in rings]
    wanted = coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(flat, *SIZE))) > 0
    first, second = (photos(tmp_path_factory.mktemp("set"), "images/train/s0.png") for _ in "ab")
    coco(first / "annotations/instances_train.json", flat)
    lines = [" ".join(map(str, [2, *(ring / (80, 60)).ravel()])) for ring in rings]
    write(second / "labels/train/s0.txt", "\n".join(lines) + " 0.93\n\n")
    write(second / "labels/classes.txt", "cat\ndog\ncup\n")
    assert iou(masks_of(first)[0], wanted) > 0.98
    assert np.array_equal(masks_of(second)[0], masks_of(first)[0])


@given(st.integers(0, 10**6), st.floats(0.01, 0.99))
def test_coco_run_lengths_equal_pycocotools(tmp_path_factory, seed, share):
    wanted = np.random.default_rng(seed).random(SIZE) < share
    packed = coco_masks.encode(np.asfortranarray(wanted.view(np.uint8)))["counts"].decode()
    changes = np.flatnonzero(np.diff(wanted.T.ravel(), prepend=False))
    for counts in (packed, np.diff(changes, prepend=0, append=wanted.size).tolist()):
        root = photos(tmp_path_factory.mktemp("set"), "s0.png")
        coco(root / "_annotations.coco.json", {"size": SIZE, "counts": counts})
        assert np.array_equal(masks_of(root)[0], wanted)


def test_yolo_splits_with_an_empty_file_and_a_box(tmp_path):
    lines = {"test": "", "train": "0 .25 .5 .5 .5 .5 1 .25 1", "valid": "0 .5 .5 .2 .2"}
    for split, line in lines.items():
        write(photos(tmp_path, f"{split}/images/a.png") / split / "labels/a.txt", line)
    write(photos(tmp_path, "train/images/b.png") / "train/labels/b.txt", "")
    write(photos(tmp_path, "train/images/c.png") / "train/labels/c.txt", lines["valid"])
    data = open_dataset(tmp_path, ["scribble", "mask"])
    test, polygon, empty, box, _ = data.samples
    assert np.array_equal(polygon.read_mask(SIZE), block(20, 30, 39, 59))
    assert not empty.read_mask(SIZE).any() and not test.read_mask(SIZE).any()
    with pytest.raises(PopoutError, match=r"c.txt: has a bounding box"):
        box.read_mask(SIZE)
    assert sum("valid" in note and "bounding box" in note for note in data.notes) == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("s0.json", "[" * 2000 + "]" * 2000, "not a readable"),
        ("s0.json", '{"shapes": [], "imageWidth": Infinity, "imageHeight": 9}', "not a readable"),
        ("s0.json", {"shapes": [{"label": "a", "points": [[0, 0], [1e99, 5]]}]}, "far outside"),
        ("s0.json", {"shapes": [{"label": "a", "points": [], "shape_type": "cube"}]}, "has a cube"),
        ("a.xml", '<a><image name="s0.png"><cuboid label="a"/></image></a>', "has a cuboid"),
        (
            "a.json",
            [{"image": "s0.png", "a": [{"original_width": 8, "original_height": 6}]}],
            "region",
        ),
    ],
    ids=range(6),
)
def test_what_cannot_be_drawn_is_named(tmp_path, name, content, cause):
    write(photos(tmp_path / "d") / "scribble" / name, content)
    (failure,) = popout.check(tmp_path / "d").failures
    assert name in failure and cause in failure


def test_other_text_is_not_yolo_and_polygons_without_a_photo_are_named(tmp_path):
    write(photos(tmp_path) / "rgb/s0.txt", "525 0 319.5 0 525 239.5 0 0 1")
    write(tmp_path / "labels/lost.txt", "0 .25 .5 .5 .5 .5 1")
    data = open_dataset(tmp_path, ["scribble", "mask"])
    (problem,) = data.problems
    assert data.samples[0].masks == [] and "lost.txt" in problem
