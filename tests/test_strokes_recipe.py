"""The default recipe on scenes of many, small and thin objects."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import GradedSam
from helpers import RESEARCH_DATA, iou, needs_research_data, pixels_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import find_objects, map_coordinates
from skimage import data

import popout
from popout.data.images import resize
from popout.data.objects import Box, ids_of, objects_from_ids
from popout.data.scene import read_scene
from popout.labeling.labeler import RECIPES
from popout.labeling.recipes.strokes.geometry import (
    MOST_STROKES,
    even_points,
    farthest_points,
    split_strokes,
)
from popout.labeling.recipes.strokes.grid import OUTSIDE, Grid
from popout.labeling.recipes.strokes.support import supporting_plane
from popout.labeling.sam import Masks


def table(seed=0, across=5, down=4, contrast=110):
    """Discs on a tilted table, with a stroke on each: photo, metres, scribble and ids."""
    rng = np.random.default_rng(seed)
    photo = np.dstack([data.gravel()[:360, :480] // 10 + base for base in (150, 125, 100)])
    metres = 1 / (np.linspace(0.7, 1.4, 360)[:, None] + np.zeros(480))
    scribble, ids = np.zeros((2, 360, 480), np.uint8)
    for index in range(across * down):
        row, column = divmod(index, across)
        x, y = 50 + 380 * column // max(across - 1, 1), 45 + 80 * row
        disc = cv2.circle(np.zeros_like(ids), (x, y), int(rng.integers(14, 26)), 1, -1) > 0
        tint = np.array([160, 135, 110]) + contrast * rng.choice([-1, 0.7], 3) * rng.uniform(0.6, 1)
        photo[disc], metres[disc], ids[disc] = tint, metres[y + 25, x] - 0.03, index + 1
        cv2.line(scribble, (x - 6, y - 3), (x + 6, y + 3), 1, 2)
    scribble[345:348, 30:450] = 2
    return photo, metres, scribble, ids


def best_overlaps(label, ids):
    return [max(iou(o.mask, ids == k) for o in label.objects) for k in range(1, ids.max() + 1)]


def test_real_sam_keeps_twenty_objects_apart(labeler):
    photo, metres, scribble, ids = table()
    label = labeler(photo, scribble, metres)
    assert len(label.objects) == 20 and min(best_overlaps(label, ids)) > 0.85
    assert np.array_equal(ids_of(label.objects, ids.shape) > 0, label.mask)
    assert sum(found.area for found in label.objects) == label.mask.sum()
    scores = [found.score for found in label.objects]
    assert scores == sorted(scores, reverse=True)


def test_real_sam_joins_strokes_on_one_object_that_outgrows_their_windows(labeler):
    photo, _, scribble, _ = table(across=0)
    disc = cv2.circle(np.zeros_like(scribble), (240, 170), 140, 1, -1) > 0
    photo[disc] = 200, 30, 30
    for x, y in ((160, 120), (300, 110), (170, 230), (310, 220), (240, 170)):
        cv2.circle(scribble, (x, y), 2, 1, -1)
    label = labeler(photo, scribble)
    assert len(label.objects) == 1 and iou(label.mask, disc) > 0.95


def test_real_sam_finds_30_pixel_objects_in_12_megapixels(labeler):
    photo = resize(data.coffee(), (3000, 4000)).copy()
    scribble, ids = np.zeros((2, 3000, 4000), np.uint8)
    cv2.circle(ids, (3500, 400), 15, 1, -1)
    cv2.rectangle(ids, (20, 2600), (49, 2622), 2, -1)
    cv2.circle(ids, (1900, 1000), 15, 3, -1)  # on the coffee, which is an object too
    photo[ids > 0] = 30, 90, 200
    scribble[400, 3500], scribble[2610:2612, 27:43], scribble[999:1002, 1892:1908] = 1, 1, 1
    label = labeler(photo, scribble)
    assert len(label.objects) == 3 and min(best_overlaps(label, ids)) > 0.9


@needs_research_data
def test_the_tiny_object_case(labeler):
    case = RESEARCH_DATA / "cases/tiny-object"
    label = labeler(case / "rgb/a.webp", case / "scribble/a.png")
    assert iou(label.mask, pixels_of(case / "mask/a.png") > 0) > 0.9


@pytest.mark.parametrize("is_dot", [False, True])
def test_depth_keeps_a_mask_off_the_table(fake_sam, is_dot):
    photo, metres, scribble, ids = table(across=1, down=1)
    scribble[scribble == 1] = 0
    scribble[45, 50] = 1
    cv2.line(scribble, (42, 45), (58, 45), 1 * (not is_dot), 1 + (not is_dot))
    scribble[45, 50] = 1
    thing, flood = np.where(ids > 0, 8, -8).astype("f4"), np.full(ids.shape, -8, "f4")
    flood[: 300 if is_dot else 54, : 400 if is_dot else 80] = 8
    answer = Masks(np.stack([thing, flood, thing, thing]), np.ones(4))
    fake_sam.decode = lambda embedding, prompts: [answer]
    assert iou(popout.Labeler()(photo, scribble, metres).mask, ids > 0) > 0.9
    if is_dot:  # without depth, it could as well be a dot on a large object
        assert iou(popout.Labeler()(photo, scribble).mask, flood > 0) > 0.9


def test_a_plane_counts_only_if_it_is_known_to_be_background():
    photo, metres, _, ids = table()
    metres[100:110] = np.nan
    scene, on_table = read_scene(photo, metres), np.array([[30, 345], [200, 345]])
    for background in (on_table, np.zeros((0, 2))):
        plane, _ = supporting_plane(scene, background)
        assert iou(resize(plane, ids.shape) > 0.5, (ids == 0) & np.isfinite(metres)) > 0.93
    assert supporting_plane(scene, np.array([[50, 45], [430, 45]])) is None


def test_many_strokes_stay_apart_up_to_the_limit(fake_sam):
    def answer(embedding, prompts):
        x, y = prompts[0].points[0]
        logits = np.tile(np.pad(np.full((4, 4), 8, "f4"), 2, constant_values=-8), (4, 1, 1))
        return [Masks(logits, np.ones(4), np.array([x - 3.5, y - 3.5, x + 4.5, y + 4.5]))]

    fake_sam.decode, scribble = answer, np.zeros((200, 251), np.uint8)
    scribble[5::10, 5::10] = 1
    labeler = popout.Labeler(config={"label": {"snap_edges": False}})
    assert len(labeler(np.zeros((200, 251, 3), "u1"), scribble).objects) == MOST_STROKES
    scribble[0, 0] = 1
    with pytest.raises(popout.PopoutError, match=r"the scribble: has 501 .* limit is 500"):
        labeler(np.zeros((200, 251, 3), "u1"), scribble)


def test_strokes_on_which_sam_finds_nothing_have_no_confidence(fake_sam):
    photo, _, scribble, _ = table(across=1, down=1)
    nothing = Masks(np.full((4, 64, 64), -8, "f4"), np.ones(4))
    fake_sam.decode = lambda embedding, prompts: [nothing]
    assert popout.Labeler()(photo, scribble).confidence == 0


@given(st.integers(0, 1000), st.integers(1, 9))
def test_prompt_points_lie_on_their_strokes(seed, count):
    drawn = np.random.default_rng(seed).random((30, 40)) > 0.9
    strokes = split_strokes(drawn)
    assert sum(stroke.ink.sum() for stroke in strokes) == drawn.sum()
    for stroke in strokes:
        for points in (even_points(stroke.points, count), farthest_points(stroke.points, count)):
            assert 0 < len(np.unique(points, axis=0)) == len(points) <= count
            assert drawn[points[:, 1].astype(int), points[:, 0].astype(int)].all()


@given(st.integers(0, 1000))
def test_a_grid_is_resampled_as_scipy_does_it(seed):
    rng = np.random.default_rng(seed)
    source = Grid(np.r_[rng.uniform(0, 30, 2), rng.uniform(60, 100, 2)], (9, 13))
    values, target = rng.random((9, 13), np.float32), Grid.over((100, 100), (50, 25))
    got = source.resampled(values, target)
    y, x = np.meshgrid(np.arange(50) * 2 + 1, np.arange(25) * 4 + 2, indexing="ij")
    left, top, right, bottom = source.extent
    places = (y - top) / (bottom - top) * 9 - 0.5, (x - left) / (right - left) * 13 - 0.5
    inside = (left < x) & (x < right) & (top < y) & (y < bottom)
    assert (
        np.abs(got - map_coordinates(values, places, order=1, mode="nearest"))[inside].max() < 0.04
    )
    assert (got[(x < left - 2) | (y > bottom + 1)] == OUTSIDE).all()


@given(st.integers(0, 1000))
def test_objects_have_scipys_boxes_and_come_best_first(seed):
    rng = np.random.default_rng(seed)
    ids, scores = rng.integers(7, size=(5, 6)) * (rng.random((5, 6)) < 0.4), rng.random(6)
    wanted = [
        (scores[k], Box(at[1].start, at[0].start, at[1].stop, at[0].stop), (ids == k + 1).tolist())
        for k, at in enumerate(find_objects(ids))
        if at
    ]
    got = [(o.score, o.box, o.mask.tolist()) for o in objects_from_ids(ids, scores)]
    assert got == sorted(wanted, reverse=True)


def recipe_results(name):
    """Areas and confidences on scenes that take a recipe down each of its paths."""
    labeler, results = popout.Labeler(name), []
    labeler.sam = GradedSam()
    for seed in range(8 if name == "strokes" else 2):
        photo, metres, scribble, _ = table(seed, 1 + seed % 3, 2, contrast=30 + 12 * seed)
        if seed % 4 == 1:
            cv2.line(scribble, (50, 45), (50, 125), 1, 2)  # across two objects and the table
        if seed % 4 == 2:
            scribble[scribble == 2] = 0
        if seed == 7:  # so wide that its objects are small
            photo, scribble = (np.concatenate([p, *[0 * p] * 6], axis=1) for p in (photo, scribble))
        label = labeler(photo, scribble, None if seed % 2 else metres)
        results += [len(label.objects), int(label.mask.sum()), round(label.confidence, 4)]
    return results


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipes_results_change_only_with_its_version(name):
    """Never edit a stored entry: raise the version, and add one for it."""
    stored = json.loads((Path(__file__).parent / "stored/recipes.json").read_bytes())
    key, results = f"{name} {RECIPES[name].version}", recipe_results(name)
    assert key in stored, f"add {key!r}: {results} to tests/stored/recipes.json"
    assert results == pytest.approx(stored[key], rel=1e-3, abs=1e-3), "raise the recipe's version"


def test_real_sam_takes_fine_dots_in_12_megapixels_for_the_large_object_they_are_on(labeler):
    photo, scribble = resize(data.chelsea(), (3000, 4000)), np.zeros((3000, 4000), np.uint8)
    scribble[[700, 1500, 2300], [2000, 1000, 2300]] = 1
    label = labeler(photo, scribble)
    assert len(label.objects) == 1 and label.mask.mean() > 0.4
