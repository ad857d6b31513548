"""Output folders: no work is lost in them, and nothing stale stays."""

import errno
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL, disc_scene, make_dataset, pixels_of, save
from hypothesis import given
from hypothesis import strategies as st

import popout
from popout import Detector, PopoutError
from popout.data.images import write_png
from popout.models.store import find_model
from popout.runtime.files import is_output, write_bytes
from popout.runtime.outputs import OutputFolder
from popout.runtime.record import Entry, Record, State


@pytest.fixture(scope="module")
def detectors(small_run):
    """Two models that give different maps."""
    other = find_model(small_run).load()
    with torch.no_grad():
        for weight in other.parameters():
            weight.mul_(0.5)
    return Detector.from_pretrained(small_run), Detector(other)


@pytest.fixture
def predict(detectors):
    def call(source="data", model=0, output="out", **options):
        return popout.predict(source, output, model=detectors[model], **options)

    return call


def visible(folder):
    """The content of each file that is not hidden, by name."""
    files = {f.relative_to(folder).as_posix(): f for f in Path(folder).rglob("*") if f.is_file()}
    return {name: f.read_bytes() for name, f in files.items() if "/." not in f"/{name}"}


def set_aside(folder):
    return sorted(visible(Path(folder, ".popout/earlier")).values())


def test_a_users_file_in_popouts_own_folder_is_never_overwritten(data, predict):
    predict(data / "rgb/s0.png")
    save(Path("out/s1.png"), disc_scene()[0])
    before = visible("out")
    with pytest.raises(PopoutError, match=r"s1.png: would be overwritten"):
        predict()
    assert visible("out") == before


def test_maps_never_replace_labels(data, predict, fake_sam):
    popout.label(data, "out")
    before = visible("out")
    with pytest.raises(PopoutError, match=r"s0.png: is from popout label"):
        predict()
    assert visible("out") == before


def test_an_edited_map_is_kept_and_named_while_the_others_are_made(data, predict):
    predict()
    edited = save(Path("out/s1.png"), disc_scene()[3]).read_bytes()
    (failure,) = predict(model=1).failures
    predict(model=1, output="fresh")
    assert "s1.png: has been changed by hand" in failure
    assert visible("out") == visible("fresh") | {"s1.png": edited}


def test_photos_given_one_by_one_all_keep_their_maps(data, predict, capsys):
    predict(data / "rgb/s0.png", save="box")
    (data / "rgb/s0.png").unlink()
    predict(data / "rgb/s1.png")
    assert "another model" not in capsys.readouterr().err
    predict(data / "rgb/s2.png", model=1)
    assert set(visible("out")) == {"s0.png", "box/s0.json", "s1.png", "s2.png"}
    assert "another model or version made, for 2 other photos" in capsys.readouterr().err


def test_extras_stay_while_they_are_fresh(data, predict):
    predict(save="mask")
    predict(save="box")
    assert len(visible("out")) == 9 and is_output(Path("out/mask"))
    save(data / "rgb/s0.png", disc_scene(9)[0])
    predict()
    assert {name for name in visible("out") if "s0" in name} == {"s0.png"}
    predict(model=1)
    assert set(visible("out")) == {"s0.png", "s1.png", "s2.png"} and not set_aside("out")


def test_a_photo_that_fails_or_is_renamed_leaves_no_old_result(data, predict):
    predict(save="mask")
    before = visible("out")
    (data / "rgb/s0.png").write_bytes(b"broken")
    for folder in ("rgb", "depth"):
        (data / folder / "s1.png").rename(data / folder / "new.png")
    predict(save="mask")
    assert set(visible("out")) == {"new.png", "s2.png", "mask/new.png", "mask/s2.png"}
    assert set_aside("out") == sorted([before["s1.png"], before["mask/s1.png"]])


def test_a_photo_that_fails_without_having_changed_leaves_no_old_result(data, predict):
    predict()
    photo, status = data / "rgb/s0.png", (data / "rgb/s0.png").stat()
    photo.write_bytes(bytes(status.st_size))
    os.utime(photo, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert predict().done == 2 and set(visible("out")) == {"s1.png", "s2.png"}


@pytest.mark.parametrize("finished", [0, 2])
def test_an_interrupted_run_never_leaves_a_mix_of_models(data, predict, monkeypatch, finished):
    predict(model=1, output="new")
    predict()
    old, predict_scene, turns = visible("out"), Detector.predict_scene, iter(range(3))

    def stopping(self, scene):
        if next(turns) == finished:
            raise KeyboardInterrupt
        return predict_scene(self, scene)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Detector, "predict_scene", stopping)
        predict(model=1)
    if finished:
        assert visible("out") and visible("out").items() < visible("new").items()
    else:
        assert visible("out") == old != visible("new")
    assert predict(model=1).failures == [] and visible("out") == visible("new")


@pytest.mark.parametrize("is_users_folder", [False, True])
def test_subfolders_are_mirrored_and_kept_fresh(predict, is_users_folder):
    photo, *_, mask = disc_scene()
    for camera in ("cam1", "cam2"):
        save(Path(f"data/rgb/{camera}/0001.png"), photo)
        save(Path(f"data/mask/{camera}/0001.png"), mask)
    if is_users_folder:
        Path("out").mkdir()
        Path("out/notes").touch()
    predict(save="mask")
    assert sum(row.count for row in popout.evaluate("out", "data/mask").rows) == 2
    Path("data/rgb/cam2").rename("data/rgb/cam3")
    predict(save="mask")
    assert set(visible("out")) - {"notes"} == {
        f"{extra}{camera}/0001.png" for extra in ("", "mask/") for camera in ("cam1", "cam3")
    }


def test_a_project_can_be_moved(data, predict, tmp_path):
    predict()
    (moved := tmp_path / "moved").mkdir()
    for name in ("data", "out"):
        Path(name).rename(moved / name)
    (moved / "data/rgb/s0.png").unlink()
    predict(moved / "data", output=moved / "out")
    assert set(visible(moved / "out")) == {"s1.png", "s2.png"}


@pytest.mark.parametrize("mark", [".popout-output", ".popout-files.json"])
def test_maps_of_version_0_1_make_way_and_are_not_lost(data, predict, mark):
    predict(output="fresh")
    for name in ("s0.png", "cutout/s0.png", "other.png"):
        save(Path("out", name), disc_scene(len(name))[0])
    Path("out/s1.png").write_bytes(visible("fresh")["s1.png"])
    for folder in ("out", "out/cutout"):
        Path(folder, mark).write_text(json.dumps(["s0.png", "s1.png"]) if "json" in mark else "")
    before = visible("out")
    assert predict().failures == []
    assert visible("out") == visible("fresh") | {"other.png": before["other.png"]}
    assert set_aside("out") == sorted([before["s0.png"], before["cutout/s0.png"]])


def test_labels_of_version_0_1_are_made_again_unless_they_were_mended(data, predict, fake_sam):
    square = np.zeros((60, 80), np.uint8)
    square[5:20, 5:20] = 255
    write_png(Path("out/s0.png"), square)  # as it was left
    save(Path("out/s1.png"), square)  # saved by another program
    write_png(Path("out/s2.png"), square)  # saved later, in the same way
    Path("out/confidence.csv").write_text("name,confidence\ns0,0.5\ns1,0.6\ns2,0.7\n")
    Path("out/.popout-output").touch()
    for name, seconds in {"s0.png": 1, "s1.png": 1, "confidence.csv": 2, "s2.png": 3}.items():
        os.utime(Path("out", name), (seconds, seconds))
    before = visible("out")
    with pytest.raises(PopoutError, match="is from popout label"):
        predict()
    for _ in range(2):
        assert popout.label(data, "out").failures == []
        assert [visible("out")[f"s{i}.png"] == before[f"s{i}.png"] for i in range(3)] == [0, 1, 1]
        assert pixels_of("out/s0.png")[disc_scene(0)[3]].mean() > 240
    assert set_aside("out") == sorted([before["s0.png"], before["confidence.csv"]])


@pytest.mark.parametrize("verb", ["label", "predict", "train"])
def test_a_full_disk_stops_the_command_and_blames_no_image(
    data, predict, fake_sam, monkeypatch, verb
):
    write = Path.write_bytes

    def full(path, content):
        if content[1:4] in (b"PNG", b"NUM"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(PopoutError, match=r"^out.*: cannot be written \(No space"):
        {
            "label": lambda: popout.label(data, "out"),
            "predict": predict,
            "train": lambda: popout.train(data, "out", max_steps=1, config=SMALL),
        }[verb]()


def test_a_label_cache_that_cannot_be_written_costs_no_label(data, fake_sam, monkeypatch, capsys):
    Path("a-file").touch()
    monkeypatch.setenv("POPOUT_CACHE", "a-file/cache")
    outcome = popout.label(data, "out")
    assert (outcome.done, outcome.failures) == (3, [])
    assert capsys.readouterr().err.count("not being cached") == 1


def test_a_line_cut_short_costs_the_record_nothing_else(tmp_path):
    output = OutputFolder(tmp_path / "out", "predict")
    output.create()
    output.write(Entry("a", "predict"), b"1")
    with open(tmp_path / "out/.popout/record.jsonl", "a") as journal:
        journal.write('\n{"name": "../outside", "command": "", "hashes": []}\n{"name": "b", "com')
    output.write(Entry("c", "predict"), b"2")
    record = Record(tmp_path / "out")
    assert {name: record.state(name) for name in record.entries} == dict.fromkeys(
        "ac", State.UNCHANGED
    )


def test_commands_at_the_same_time_keep_each_others_record(tmp_path):
    first, second = (OutputFolder(tmp_path / "out", "predict") for _ in range(2))
    first.create()
    first.write(Entry("a", "predict"), b"1")
    second.create()
    first.write(Entry("b", "predict"), b"2")
    second.write(Entry("c", "predict"), b"3")
    assert [Record(tmp_path / "out").state(name) for name in "abc"] == [State.UNCHANGED] * 3


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["write", "killed", "remove", "rewrite", "edit"]),
            st.sampled_from(["a.png", "cam2/a.png"]),
        ),
        min_size=8,
        max_size=20,
    )
)
def test_no_sequence_of_commands_loses_an_edit_or_disowns_a_result(steps):
    with tempfile.TemporaryDirectory() as root:
        edits = {}
        for turn, (step, name) in enumerate(steps):
            output, content = OutputFolder(Path(root), "predict"), b"%d" % turn
            output.create()
            path = Path(root, name)
            if step == "edit":
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content)
                edits[name] = content
            elif step == "write":
                assert output.write(Entry(name, "predict"), content) == (name not in edits)
            elif step == "killed":
                with pytest.MonkeyPatch.context() as patch:
                    patch.setattr("popout.runtime.outputs.write_bytes", lambda *_: None)
                    output.write(Entry(name, "predict"), content)
            elif step == "remove":
                output.remove(name, keep_copy=False)
                assert path.exists() == (name in edits)
            else:
                with output.rewriting(name):
                    write_bytes(path, content)
                assert name not in edits or edits.pop(name) in set_aside(root)
            assert edits.items() <= visible(root).items()


def test_two_sets_can_share_a_folder_of_labels(data, tmp_path, fake_sam):
    other = make_dataset(tmp_path / "other", 1, ["rgb", None, "scribble"])
    for folder in ("rgb", "scribble"):
        (other / folder / "s0.png").rename(other / folder / "t.png")
    for source in (data, other):
        popout.label(source, "out")
    rows = Path("out/confidence.csv").read_text().splitlines()[1:]
    assert sorted(row.split(",")[0] for row in rows) == ["s0", "s1", "s2", "t"]
    assert all(Path(f"out/{name}.png").exists() for name in ("s0", "t"))
