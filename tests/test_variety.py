"""The scenes and faults that training shows, the planes a model sees, and doubted labels."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import disc_scene, iou, save
from hypothesis import given
from hypothesis import strategies as st
from simulate_scribbles import simulate
from skimage import data as photos

import popout
from popout.models.inputs import input_planes, surface_planes
from popout.models.s2diff.overlay import GeometryOverlay
from popout.models.store import find_model
from popout.runtime.settings import read_config
from popout.training.config import TrainConfig
from popout.training.examples import Planes
from popout.training.faults.colour import with_colour_fault
from popout.training.faults.depth import with_depth_faults
from popout.training.plan import make_plan
from popout.training.scenes.crowd import crowd_scene
from popout.training.scenes.relief import with_made_up_depth
from popout.training.variety import varied

STORED = Path(__file__).parent / "stored"
seeds = st.integers(0, 10_000)


def disc_planes(seed=0, size=96, has_depth=True):
    photo, depth, scribble, mask = disc_scene(seed, (size, size))
    nearness = (1500 / depth if has_depth else np.full(mask.shape, np.nan)).astype(np.float32)
    return Planes(photo, nearness, mask * np.uint8(255), scribble)


def is_red(rgb):
    return rgb[..., 0].astype(int) > 1.6 * rgb[..., 2] + 10


@given(seeds, st.sampled_from([32, 96]), st.booleans(), st.sampled_from([0, 1, 255]))
def test_any_example_becomes_valid_planes_and_is_left_as_it_was(seed, size, has_depth, fill):
    planes = disc_planes(seed, size, has_depth)
    if fill != 1:
        planes.label[...] = fill
    before = [plane.copy() for plane in planes]
    shares = dict.fromkeys(("empty_share", "twin_share", "table_share", "crowd_share"), 0.2)
    faults = {"made_up_depth_share": 0.5, "colour_fault_share": 0.7, "wrong_depth_share": 0.2}
    config, rng = TrainConfig(depth_faults=True, **shares, **faults), np.random.default_rng(seed)
    for _ in range(8):
        got = varied(planes, lambda: planes, config, rng)
        assert [(p.dtype, p.shape) for p in got] == [(p.dtype, p.shape) for p in planes]
        assert not ((got.nearness < 0) | (got.nearness > 1)).any()
    for plane, old in zip(planes, before, strict=True):
        np.testing.assert_array_equal(plane, old)


@given(seeds)
def test_colour_never_fails_where_there_is_no_depth_to_stand_in(seed):
    planes, config = disc_planes(has_depth=False), TrainConfig(colour_fault_share=1, jitter=0)
    got = varied(planes, disc_planes, config, np.random.default_rng(seed))
    assert np.array_equal(got.rgb, planes.rgb)


def test_colour_faults_mostly_hide_the_object():
    planes, rng = disc_planes(), np.random.default_rng(0)
    seen = [iou(is_red(with_colour_fault(planes, rng)), planes.label > 0) for _ in range(40)]
    assert iou(is_red(planes.rgb), planes.label > 0) == 1 and np.median(seen) < 0.2


@given(seeds)
def test_made_up_and_faulty_depth_still_show_the_object(seed):
    rng, mask = np.random.default_rng(seed), disc_planes().label > 0
    ring = (cv2.dilate(mask.view("u1"), np.ones((13, 13))) > 0) & ~mask
    made_up = with_made_up_depth(disc_planes(has_depth=False), rng).nearness
    assert np.median(made_up[mask]) > np.median(made_up[:48][ring[:48]])
    faulty = with_depth_faults(disc_planes().nearness, rng)
    assert np.nanmedian(faulty[mask]) > np.nanmedian(faulty[~mask]) + 0.2


def test_in_a_crowd_the_objects_are_nearer_than_their_look_alikes():
    crowds = [crowd_scene(disc_planes(), disc_planes, np.random.default_rng(s)) for s in range(20)]
    compared = 0
    for rgb, nearness, label, _ in crowds:
        others = cv2.erode((is_red(rgb) & (label == 0)).view("u1"), np.ones((3, 3))) > 0
        if others.any():
            assert np.median(nearness[label == 255]) > np.median(nearness[others]) + 0.1
            compared += 1
    assert compared > 12


def test_on_a_table_things_stand_proud_of_it():
    config, heights = TrainConfig(table_share=0.5, jitter=0), []
    for seed in range(24):
        got = varied(disc_planes(), disc_planes, config, np.random.default_rng(seed))
        for row, label in zip(got.nearness[48:], got.label[48:], strict=True):
            if not got.scribble.any() and (label == 255).any() and (label == 0).sum() > 48:
                heights.append(np.median(row[label == 255]) - np.nanmedian(row[label == 0]))
    assert len(heights) > 100 and np.mean(np.array(heights) > 0) > 0.85


@pytest.mark.parametrize("size", [96, 384])
def test_a_planes_normal_is_the_analytic_one_at_any_size(size):
    rows, columns = np.indices((size, size), np.float32) / size
    _, x, y, relief = surface_planes(0.3 * columns + 0.6 * rows)
    inner, wanted = np.s_[size // 4 : -size // 4, size // 4 : -size // 4], np.array([0.3, 0.6, 2])
    wanted /= np.linalg.norm(wanted)
    for plane, value in ((x, wanted[0]), (y, wanted[1]), (relief, 0)):
        np.testing.assert_allclose(plane[inner], value, atol=2e-3)


def test_holes_are_marked_and_filled_and_only_a_dark_photo_is_brightened():
    photo, nearness = photos.chelsea()[:64, :64] // 2 + 100, np.full((64, 64), 0.75, np.float32)
    nearness[10:20] = np.nan
    colour, depth = input_planes(photo, nearness, 64, True)
    np.testing.assert_allclose(colour, photo.transpose(2, 0, 1) / 127.5 - 1, atol=1e-6)
    assert not depth[0, 10:20].any() and depth[0, 20:].all() and (depth[1] == 0.5).all()
    assert input_planes(photo // 16, None, 64, True)[0].max() > 0.2
    assert input_planes(photo // 16, None, 64, False)[0].max() < -0.8


def test_an_untrained_overlay_leaves_a_photo_without_depth_alone():
    rgb, depth = torch.rand(2, 3, 64, 64), torch.zeros(2, 5, 64, 64)
    torch.testing.assert_close(GeometryOverlay()(rgb, depth), rgb)


def test_a_format_1_model_can_gain_geometry_and_keeps_what_it_learned(monkeypatch):
    monkeypatch.setenv("POPOUT_FLOAT32", "1")
    stored, photo = find_model(STORED / "fast"), disc_scene()[0] // 2 + 120
    old, grown = (popout.Detector(stored.load(changes)) for changes in ({}, {"geometry": True}))
    assert np.abs(old(photo).saliency.astype(int) - grown(photo).saliency).max() <= 1
    with pytest.raises(popout.PopoutError, match="does not fit"):
        stored.load({"geometry": True, "expansion": 2})


def test_format_1_settings_keep_their_meaning():
    tables = read_config(STORED / "fast/settings.toml")
    plan = make_plan(tables["model"], tables["train"], None)
    assert not (plan.model.geometry or plan.training.doubt_labels)
    assert plan.training.colour_fault_share == 0
    with pytest.raises(popout.PopoutError, match="remove both"):
        make_plan({}, {"second_opinion": "brief", "doubted_sets": ["a"]}, None)


def test_wrong_labels_are_named_and_change_nothing_in_the_model(tmp_path, capsys):
    for index in range(8):
        _, _, scribble, mask = disc_scene(index, (128, 128))
        photo = np.dstack([photos.brick()[40 * index :][:128, :128]] * 3)
        photo[mask] = photos.chelsea()[60 + index :, 110:][:128, :128][mask]
        label = {0: mask | (np.arange(128) < 70), 1: np.roll(mask, (50, 50), (0, 1))}.get(
            index, mask
        )
        for name in ["all"] if index < 2 else ["all", "right"]:
            save(tmp_path / f"{name}/rgb/s{index}.png", photo)
            save(tmp_path / f"{name}/scribble/s{index}.png", scribble)
        save(tmp_path / f"labels/s{index}.png", label * np.uint8(255))
    options = {"labels": "labels", "size": 128, "max_steps": 1, "batch_size": 2}
    assert popout.train("all", "first", from_model="shipped", **options).done == 6
    named = [line for line in capsys.readouterr().err.splitlines() if "contradict" in line]
    assert sorted(Path(line.split(": ")[0]).stem for line in named) == ["s0", "s1"]
    assert popout.train("right", "second", from_model="shipped", **options).done == 6
    first, second = (Path(run, "model.safetensors").read_bytes() for run in ("first", "second"))
    assert first == second


@given(seeds)
def test_simulated_strokes_keep_to_their_side_and_reach_each_object(seed):
    rng, mask = np.random.default_rng(seed), np.zeros((150, 200), np.uint8)
    for x in (50, 150):
        axes = rng.integers(12, 45, 2).tolist()
        cv2.ellipse(mask, (x, int(rng.integers(150))), axes, rng.uniform(0, 180), 0, 360, 1, -1)
    scribble = simulate(mask > 0)
    assert mask[scribble == 1].all() and not mask[scribble == 2].any()
    assert all((side == 1).sum() > 5 for side in np.hsplit(scribble, 2))
    assert (scribble == 2).sum() > 100 and (scribble > 0).mean() < 0.08
