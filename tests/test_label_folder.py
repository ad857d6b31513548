"""Mended, empty and missing labels, in `label` and in `train`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, disc_scene, make_dataset, pixels_of, save
from pycocotools.coco import COCO

import popout
from popout import Label, Labeler
from popout.data.depth import DepthOptions
from popout.data.objects import objects_from_ids
from popout.labeling.confidences import read_confidences
from popout.labeling.mends import mended_label
from popout.training.supervision import choose_supervision

FROM_STROKES = {"model": SMALL["model"], "train": {"validations": 1}}
pytestmark = pytest.mark.usefixtures("fake_sam")


def table():
    with open("out/confidence.csv", encoding="utf-8", newline="") as file:
        return {
            row["name"]: (float(row["confidence"]), row["note"]) for row in csv.DictReader(file)
        }


def labels_for_training(data):
    source = choose_supervision([data], None, Path("out"), Labeler(), DepthOptions())
    samples = source.sets[0].samples
    return {s.stem: source.label(s, s.read(DepthOptions())) for s in samples}, source.description


def mend(name="s1"):
    """Adds a square in a corner."""
    pixels = pixels_of(f"out/{name}.png")
    pixels[50:58, 2:10] = 255
    return save(Path(f"out/{name}.png"), pixels).read_bytes(), pixels > 0


def test_a_mended_label_is_kept_used_and_named(data, capsys):
    popout.label(data, "out", save="yolo")
    content, mask = mend()
    labels, description = labels_for_training(data)
    assert np.array_equal(labels["s1"].mask, mask) and labels["s1"].confidence == 1
    assert "1 label mended by hand (s1.png)" in description
    for change in (
        lambda: None,
        lambda: save(data / "scribble/s1.png", disc_scene(1)[2] & 1),
        (data / "scribble/s1.png").unlink,
    ):
        change()
        outcome = popout.label(data, "out", save="objects,coco")
        assert (outcome.done, outcome.failures) == (3, [])
        assert Path("out/s1.png").read_bytes() == content and table()["s1"] == (1, "mended by hand")
        assert "kept 1 label mended by hand (s1.png)" in capsys.readouterr().err
        assert np.array_equal(pixels_of("out/objects/s1.png") > 0, mask)
        assert 64 in [
            found["area"] for found in json.loads(Path("out/objects/s1.json").read_text())
        ]
        coco = COCO("out/coco/annotations.json")
        assert np.array_equal(sum(map(coco.annToMask, coco.imgToAnns[2])), mask)
        assert "<h3>s1 <span>mended by hand" in Path("out/review.html").read_text("utf-8")
        assert not Path("out/yolo/s1.txt").exists() and Path("out/yolo/s0.txt").exists()


def test_a_mend_outlives_its_photo_and_goes_when_it_is_deleted(data):
    popout.label(data, "out")
    first, (content, _) = Path("out/s1.png").read_bytes(), mend()
    (data / "rgb/s1.png").rename("away.png")
    popout.label(data, "out")
    assert Path("out/s1.png").read_bytes() == content
    Path("away.png").rename(data / "rgb/s1.png")
    Path("out/s1.png").unlink()
    popout.label(data, "out")
    assert Path("out/s1.png").read_bytes() == first and table()["s1"][1] == ""


def test_a_label_that_was_only_saved_again_is_no_mend(data):
    popout.label(data, "out")
    save(Path("out/s1.png"), pixels_of("out/s1.png"))
    popout.label(data, "out")
    save(data / "scribble/s1.png", disc_scene(1)[2] & 2)
    popout.label(data, "out")
    assert not pixels_of("out/s1.png").any()


def test_a_mend_that_cannot_be_read_fails_and_stays(data):
    popout.label(data, "out", save="yolo")
    Path("out/s1.png").write_bytes(b"half saved")
    (failure,) = popout.label(data, "out", save="yolo").failures
    assert str(Path("out/s1.png")) in failure and Path("out/s1.png").read_bytes() == b"half saved"
    assert not Path("out/yolo/s1.txt").exists()


def test_objects_follow_a_mend():
    before = np.array([[1, 1, 0, 0, 0, 0, 2, 2, 0, 3, 0, 0, 0]] * 3)
    wanted = np.array([[0, 1, 1, 1, 2, 2, 2, 2, 0, 0, 0, 3, 3]] * 3)
    label = mended_label(wanted > 0, objects_from_ids(before, [0.9, 0.8, 0.7]))
    assert np.array_equal(sum(found.id * found.mask for found in label.objects), wanted)
    assert mended_label(wanted < 0, label.objects).objects == []


@pytest.mark.parametrize("lose", ["delete", "erase"])
def test_a_label_goes_with_its_scribble(data, lose):
    popout.label(data, "out", save="objects,coco,yolo")
    scribble = data / "scribble/s1.png"
    scribble.unlink() if lose == "delete" else save(scribble, np.zeros((60, 80), np.uint8))
    assert popout.label(data, "out", save="coco").failures == []
    assert not [*Path("out").glob("s1.*"), *Path("out").glob("*/s1.*")]
    images = COCO("out/coco/annotations.json").imgs.values()
    assert sorted(table()) == [image["file_name"][:2] for image in images] == ["s0", "s2"]


def test_a_sam_that_cannot_be_loaded_costs_no_label(data, monkeypatch):
    popout.label(data, "out")

    def broken(name):
        raise popout.runtime.errors.SetupError("cannot be loaded")

    monkeypatch.setattr("popout.labeling.sam.Sam.from_pretrained", broken)
    monkeypatch.setattr(Labeler, "fingerprint", lambda self: "another")
    with pytest.raises(popout.PopoutError, match="cannot be loaded"):
        popout.label(data, "out")
    assert len(table()) == len(list(Path("out").glob("*.png"))) == 3


def test_empty_labels_say_why_and_come_first(data, monkeypatch):
    save(data / "scribble/s1.png", disc_scene(1)[2] & 2)
    label_scene = Labeler.label_scene

    def fruitless_on_s2(self, scene, name):
        if "s2" not in name:
            return label_scene(self, scene, name)
        return Label(scene.scribble == 1, 0.0, objects_from_ids(scene.scribble == 1, [0.0]))

    monkeypatch.setattr(Labeler, "label_scene", fruitless_on_s2)
    popout.label(data, "out")
    assert list(table().items())[:2] == [
        ("s2", (0, "empty: the object strokes gave nothing")),
        ("s1", (0, "empty: only background strokes")),
    ]
    page = Path("out/review.html").read_text("utf-8")
    assert page.index("s2 <span>empty") < page.index("s1 <span>empty") < page.index("<h3>s0")
    labels, _ = labels_for_training(data)
    assert (labels["s1"].confidence, labels["s2"].confidence) == (1, 0)


def test_a_table_without_notes_is_read(tmp_path):
    (tmp_path / "confidence.csv").write_text("name,confidence\na,0.2500\n")
    assert read_confidences(tmp_path) == {"a": 0.25}


def test_photos_without_strokes_are_counted_and_are_no_failures(tmp_path, capsys):
    data = make_dataset(tmp_path / "data", 5, ["rgb", "depth", "scribble"])
    (data / "scribble/s0.png").unlink()
    (data / "scribble/s1.png").write_bytes(b"")
    save(data / "scribble/s2.png", np.zeros((60, 80), np.uint8))
    for job in (
        lambda: popout.label(data, "out"),
        lambda: popout.train(data, "run", max_steps=1, config=FROM_STROKES),
        lambda: popout.train(data, "again", labels="out", max_steps=1, config=FROM_STROKES),
    ):
        outcome = job()
        assert (outcome.done, outcome.failures) == (2, [])
        assert capsys.readouterr().err.count("using 2 of 5 photos; 3 without a scribble") == 1
    for name in ("s3", "s4"):
        (data / f"scribble/{name}.png").unlink()
    with pytest.raises(popout.PopoutError, match="no photo has a scribble"):
        popout.label(data, "none")
    with pytest.raises(popout.PopoutError, match="no photo has a scribble"):
        popout.train(data, "none", supervision="scribble", config=FROM_STROKES)
