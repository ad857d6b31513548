import numpy as np
import pytest
from helpers import iou, pixels_of
from skimage import data

import popout
from popout.demonstration.motorcycle import motorcycle
from popout.models.shipping import SHIPPED


@pytest.fixture(scope="module")
def detector():
    return popout.Detector.from_pretrained()


def test_the_weights_are_small():
    assert (SHIPPED / "model.safetensors").stat().st_size < 15e6


def test_it_finds_the_motorcycle_with_and_without_depth(detector, labeler):
    photo, depth, scribble = motorcycle()
    wanted = labeler(photo, scribble, depth).mask
    assert iou(detector(photo, depth).mask, wanted) > 0.8 < iou(detector(photo).mask, wanted)


@pytest.mark.parametrize(("colour", "noise"), [(255, 0), (128, 0), (0, 0), ((200, 190, 170), 4)])
def test_a_blank_wall_gives_an_empty_map(detector, colour, noise):
    grain = np.random.default_rng(0).normal(0, noise, (240, 320, 3))
    for depth in (None, np.linspace(2, 2.3, 320) + np.zeros((240, 1))):
        found = detector((colour + grain).astype(np.uint8), depth)
        assert found.box is None and found.probability.mean() < 0.02


@pytest.mark.parametrize("near", [0, 1])
def test_of_two_like_objects_depth_picks_the_nearer(detector, near):
    photo = np.dstack([data.gravel()[:300, :480] // 4 + 120] * 3)
    depth = np.linspace(5, 3.5, 300)[:, None] + np.zeros(480)
    rows, columns = np.mgrid[:300, :480]
    discs = [np.hypot(rows - 150, columns - x) < 70 for x in (120, 360)]
    for side, disc in enumerate(discs):
        photo[disc] = data.chelsea()[discs[0][:, :451]]
        depth[disc] = 1.2 if side == near else 3
    assert iou(detector(photo, depth).mask, discs[near]) > 0.85
    assert iou(detector(photo).mask, discs[0] | discs[1]) > 0.85


def test_the_demo(tmp_path):
    assert pixels_of(popout.demo(tmp_path / "demo")).shape[1] > 1400
    label, tuned = (
        pixels_of(tmp_path / f"demo/{name}/motorcycle.png") > 128 for name in ("labels", "tuned")
    )
    assert 0.15 < label.mean() < 0.45 and iou(label, tuned) > 0.85
