import cv2
import numpy as np
import pytest
from helpers import disc_scene, iou, pixels_of, save

import popout
from popout.labeling.confidences import Rating, read_confidences, write_ratings
from popout.labeling.sam import Masks


def two_objects():
    photo = np.random.default_rng(0).integers(110, 130, (240, 320, 3), np.uint8)
    disc = cv2.circle(np.zeros((240, 320), np.uint8), (90, 120), 45, 1, -1) > 0
    box = np.zeros_like(disc)
    box[70:170, 190:280] = True
    photo[disc], photo[box] = (220, 40, 40), (30, 170, 60)
    return photo, disc, box


@pytest.mark.parametrize("with_depth", [False, True])
def test_real_sam_follows_dots_and_strokes(labeler, with_depth):
    photo, disc, box = two_objects()
    depth = np.where(disc | box, 1.5, 3.0) if with_depth else None
    scribble = np.zeros(disc.shape, np.uint8)
    scribble[120, 90] = 1
    dot = labeler(photo, scribble, depth)
    assert iou(dot.mask, disc) > 0.93 and 0.7 < dot.confidence <= 1
    scribble[100:103, 210:260] = 1
    assert iou(labeler(photo, scribble, depth).mask, disc | box) > 0.93
    scribble[100:103, 210:260], scribble[110, 80], scribble[5, 5] = 2, 2, 0
    mask = labeler(photo, scribble, depth).mask
    assert not mask[scribble == 2].any() and mask[scribble == 1].all() and mask[box].mean() < 0.01


def test_only_background_is_empty_and_no_strokes_is_an_error(tmp_path, fake_sam):
    photo, _, scribble, _ = disc_scene()
    assert not popout.Labeler()(photo, scribble & 2).mask.any()
    with pytest.raises(popout.PopoutError, match=r"blank.png: has no strokes"):
        popout.Labeler()(photo, save(tmp_path / "blank.png", scribble * 0))


def test_a_label_that_defies_the_background_strokes_has_no_confidence(fake_sam):
    photo, _, scribble, _ = disc_scene()
    assert popout.Labeler()(photo, scribble).confidence > 0.9
    scribble[56, 5:20] = 1  # on the wall, as the background stroke is
    assert popout.Labeler()(photo, scribble).confidence < 0.1


def test_a_stroke_that_slips_off_a_small_object_does_not_take_the_backdrop(fake_sam):
    scribble, small = np.zeros((128, 128), np.uint8), np.full((128, 128), -8, np.float32)
    scribble[64, 56:72], scribble[5, 5:120], small[58:70, 56:70] = 1, 2, 8
    answer = Masks(np.stack([small, small, small, np.abs(small)]), np.ones(4))
    fake_sam.decode = lambda embedding, prompts: [answer]
    assert popout.Labeler()(np.zeros((128, 128, 3), np.uint8), scribble).mask.mean() < 0.02


def test_a_background_stroke_removes_a_stray_island(fake_sam):
    photo, disc, box = two_objects()
    photo[box], scribble = (220, 40, 40), np.zeros(disc.shape, np.uint8)
    scribble[120, 80:100] = 1
    assert iou(popout.Labeler()(photo, scribble).mask, disc | box) > 0.9
    scribble[100, 210:220] = 2
    assert iou(popout.Labeler()(photo, scribble).mask, disc) > 0.9


def test_a_stroke_that_overshoots_onto_the_wall_does_not_take_the_wall(labeler):
    photo, disc, _ = two_objects()
    scribble = np.zeros(disc.shape, np.uint8)
    scribble[120:122, 55:143], scribble[20:22, 20:300] = 1, 2
    assert iou(labeler(photo, scribble).mask, disc) > 0.9


def test_strokes_keep_their_label_on_a_photo_above_the_working_size(fake_sam):
    photo, _, scribble, mask = disc_scene(0, (300, 2200))
    scribble[280, 11], scribble[mask.nonzero()[0][900], mask.nonzero()[1][900]] = 2, 2
    got = popout.Labeler()(photo, scribble).mask
    assert iou(got, mask) > 0.9 and np.array_equal(got[scribble > 0], scribble[scribble > 0] == 1)


def test_a_folder_gives_masks_a_table_and_a_review_sheet(data, tmp_path, fake_sam):
    outcome = popout.label(data, tmp_path / "out")
    assert (outcome.done, outcome.failures) == (3, [])
    written = pixels_of(tmp_path / "out/s1.png")
    assert set(np.unique(written)) == {0, 255} and iou(written > 0, disc_scene(1)[3]) > 0.95
    table = read_confidences(tmp_path / "out")
    assert list(table.values()) == sorted(table.values()) and len(table) == 3
    page = (tmp_path / "out/review.html").read_text()
    assert sorted(table, key=lambda name: page.index(f"<h3>{name} ")) == list(table)


def test_only_what_changed_is_labelled_again(data, fake_sam):
    def labelled(**options):
        fake_sam.embedded.clear()
        fake_sam._recent.clear()
        popout.label(data, data / "pseudo_masks", **options)
        return len(fake_sam.embedded)

    assert [labelled(), labelled()] == [3, 0]
    save(data / "scribble/s0.png", disc_scene()[2] & 1)
    assert labelled() == 1
    assert labelled(config={"label": {"snap_edges": False}}) == 3
    assert labelled(depth_near="bright") == 3
    next(path for path in (data.parent / ".cache").rglob("*") if path.is_file()).write_bytes(b"x")
    assert (
        labelled()
        + labelled(depth_near="bright")
        + labelled(config={"label": {"snap_edges": False}})
        <= 1
    )


def test_an_interrupted_run_continues(data, tmp_path, fake_sam, monkeypatch):
    embed = fake_sam.embed
    with monkeypatch.context() as patch, pytest.raises(StopAsyncIteration):

        def dies_at_the_third(images):
            if len(fake_sam.embedded) == 2:
                raise StopAsyncIteration
            return embed(images)

        patch.setattr(fake_sam, "embed", dies_at_the_third)
        popout.label(data, tmp_path / "out")
    fake_sam._recent.clear()
    assert popout.label(data, tmp_path / "out").done == 3 == len(fake_sam.embedded)


def test_bad_files_do_not_end_the_folder(data, tmp_path, fake_sam):
    (data / "rgb/s0.png").write_bytes(b"broken")
    (data / "scribble/s1.png").rename(data / "scribble/lost.png")
    outcome = popout.label(data, tmp_path / "out")
    assert outcome.done == 1 and (tmp_path / "out/s2.png").exists()
    assert sorted(line.split(":")[-2][-6:] for line in outcome.failures) == ["s0.png", "st.png"]


@pytest.mark.parametrize("folder", ["rgb", "depth", "scribble", "mask", "rgb/../mask"])
def test_inputs_are_never_overwritten(data, folder):
    with pytest.raises(popout.PopoutError, match="would be overwritten"):
        popout.label(data, data / folder)


def test_other_files_in_the_output_folder_are_never_overwritten(data, tmp_path, fake_sam):
    mine = save(tmp_path / "out/s1.png", disc_scene()[0])
    with pytest.raises(popout.PopoutError, match=r"s1.png: would be overwritten"):
        popout.label(data, "out")
    mine.rename(tmp_path / "out/mine.png")
    assert popout.label(data, "out").done == popout.label(data, "out").done == 3


def test_names_stay_text_in_the_table(tmp_path):
    table = {"=1+1": 0.1, "'=x": 0.2, 'a,"b"': 0.3, "é": 0.4}
    write_ratings(tmp_path / "confidence.csv", {n: Rating(c) for n, c in table.items()})
    assert read_confidences(tmp_path) == table and "\n=" not in (
        tmp_path / "confidence.csv"
    ).read_text("utf-8")
