import os
import sys

import numpy as np
import pytest
from helpers import RESEARCH_DATA, disc_scene, make_dataset, needs_research_data, pixels_of, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data as photos

import popout
from popout import PopoutError
from popout.data.dataset import open_dataset
from popout.data.layout import find_layout
from popout.runtime.outputs import OutputFolder
from popout.runtime.record import Entry

ALL = ["depth", "scribble", "mask"]
PHOTO, DEPTH, SCRIBBLE, MASK = disc_scene()


@pytest.mark.parametrize(
    "folders",
    [
        ("RGB", "depths", "scribbles", "GT"),
        ("img", "Depth", "scribble", "ground-truth"),
        ("test_images", "test_depth", "strokes", "test_masks"),
        ("color_images", "depth_images", "scribble", "masks"),
        ("DUTS-TR-Image", "depth", "scribble", "DUTS-TR-Mask"),
    ],
)
def test_usual_folder_names_and_stray_files(tmp_path, folders):
    make_dataset(tmp_path, 2, folders)
    for folder in folders:
        for stray in ("Thumbs.db", "._s0.png", ".DS_Store"):
            (tmp_path / folder / stray).write_bytes(b"x")
    data = open_dataset(tmp_path, ALL)
    assert data.problems == [] and len(data.samples) == 2
    sample = data.samples[1]
    files = sample.photo, *sample.depths, *sample.scribbles, *sample.masks
    assert files == tuple(tmp_path / folder / "s1.png" for folder in folders)


@pytest.mark.parametrize(
    ("photo", "depth"),
    [("a.1", "a.1_Depth"), ("7-color", "7-depth"), ("r_3", "d_3"), ("Caf\u00e9", "cafe\u0301")],
)
def test_pairing_by_name(tmp_path, photo, depth):
    save(tmp_path / f"rgb/{photo}.jpg", PHOTO)
    save(tmp_path / f"depth/{depth}.png", DEPTH)
    (sample,) = open_dataset(tmp_path, ALL).samples
    assert sample.stem == photo and len(sample.depths) == 1


def test_depth_beside_the_photos(tmp_path):
    save(tmp_path / "1-color.png", PHOTO)
    save(tmp_path / "1-depth.png", DEPTH)
    (sample,) = open_dataset(tmp_path, ALL).samples
    assert sample.depths == [tmp_path / "1-depth.png"]


def test_files_are_never_paired_by_order(data):
    (data / "depth/s1.png").rename(data / "depth/t.png")
    found = open_dataset(data, ALL)
    assert [len(sample.depths) for sample in found.samples] == [1, 0, 1]
    assert found.problems == [f"{data / 'depth/t.png'}: has no photo of the same name"]


def test_two_candidates_are_named(data):
    save(data / "rgb/s0.jpg", PHOTO)
    found = open_dataset(data, ALL)
    with pytest.raises(PopoutError, match=r"s0.jpg: has the same name as .*s0.png"):
        found.samples[0].read(found.depth_options)
    (data / "images").mkdir()
    with pytest.raises(PopoutError, match="could both hold the photos"):
        open_dataset(data, ALL)


def test_check_reports_counts_conventions_and_faults(data, tmp_path):
    (data / "rgb/s0.png").write_bytes(b"broken")
    (data / "mask/s1.png").rename(data / "mask/lost.png")
    findings = popout.check(data, output=tmp_path / "out")
    text = "\n".join(findings.lines)
    assert "3 photos, 3 depth maps, 3 scribbles, 2 masks" in text
    assert "millimetres" in text and "2 scribbles stored as grey values" in text
    assert len(findings.failures) == 3
    assert all(name in "".join(findings.failures) for name in ("s0.png", "s1.png", "lost.png"))
    assert (pixels_of(findings.sheet) == (64, 128, 255)).all(axis=2).sum() >= 140


def test_check_finds_an_image_in_both_sets(tmp_path):
    save(tmp_path / "a/rgb/cat.png", photos.chelsea())
    save(tmp_path / "a/rgb/cup.png", photos.coffee())
    save(tmp_path / "b/rgb/1.jpg", Image.fromarray(np.fliplr(photos.chelsea())).resize((300, 200)))
    save(tmp_path / "b/rgb/2.jpg", photos.astronaut())
    (leak,) = popout.check(tmp_path / "a", tmp_path / "b").failures
    assert "cat.png" in leak and "1.jpg" in leak


@needs_research_data
@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("des", "near is dark"),
        ("grabcut", "2 scribbles stored as palette"),
        ("nlpr", "2 depth maps"),
        ("exr", "read as metres"),
        ("labelme-polygons", "1 masks stored as labelme"),
        ("phone", "3 photos"),
        ("sensor", "2 depth maps"),
    ],
)
def test_sets_as_their_publishers_saved_them(name, wanted):
    findings = popout.check(RESEARCH_DATA / "as-found" / name)
    assert findings.failures == [] and wanted in "\n".join(findings.lines)


def touch(root, *names):
    """Pairing goes by names, so the files may be empty."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def paired(data, role="depths"):
    return {
        sample.stem: [file.relative_to(data.root).as_posix() for file in getattr(sample, role)]
        for sample in data.samples
    }


@pytest.mark.parametrize(
    ("photo", "depth", "stem"),
    [
        ("rgb/{}/1.jpg", "depth/{}/1.png", "{}/1"),
        ("{}/1.jpg", "depth/{}/1.png", "{}/1"),
        ("{}/rgb/1.jpg", "{}/depth/1.png", "{}/rgb/1"),
        ("2024/{}/1.heic", "2024/{}/depth/1.exr", "2024/{}/1"),
        ("{}/rgb.png", "{}/depth.png", "{}/rgb"),
        ("{}_photos/1.jpg", "{}_photos/1.npy", "{}_photos/1"),
    ],
)
def test_subfolders_pair_within_themselves(tmp_path, photo, depth, stem):
    cameras = "cam1", "cam2"
    touch(tmp_path, *(name.format(camera) for name in (photo, depth) for camera in cameras))
    data = open_dataset(tmp_path, ALL)
    assert paired(data) == {stem.format(camera): [depth.format(camera)] for camera in cameras}
    assert data.problems == data.notes == []


def test_the_walk_stays_out_of_outputs_role_folders_and_loops(tmp_path):
    touch(tmp_path, "d/a.jpg", "d/day/b.jpg", "d/.hidden/c.jpg", "elsewhere/e.jpg")
    root = touch(tmp_path / "d", "scribble/day/b.png", "scribble/originals/a.png", "mask/a.png")
    touch(root, "out/.popout-output", "out/a.png", "out/day/b.png")
    for link, target in {"day/up": "..", "day/top": tmp_path, "self": "self"}.items():
        (root / link).symlink_to(target)
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(root)
    data = open_dataset(root, ["scribble", "mask"])
    assert paired(data, "scribbles") == {"a": [], "day/b": ["scribble/day/b.png"], "linked/e": []}
    assert data.problems == data.notes == [] and root / "day" in data.inputs


def test_a_looping_link_named_like_a_photo_fails_alone(data):
    (data / "rgb/loop.png").symlink_to("loop.png")
    findings = popout.check(data)
    assert "4 photos" in findings.lines[0]
    assert any("loop.png: is truncated or unreadable" in line for line in findings.failures)


@pytest.mark.parametrize(
    ("photo", "depth", "mask"),
    [
        ("color_0.png", "depth_0.npy", "segmask_0.png"),
        ("rgb0.png", "depth0.png", "mask0.png"),
        ("frame-0.color.png", "frame-0.depth.png", "frame-0.gt.png"),
        ("0-opaque-rgb-img.jpg", "0-opaque-depth-img.exr", "0-opaque-mask.png"),
        ("0.jpg", "0.npz", "0_mask.png"),
    ],
)
def test_partners_among_the_photos(tmp_path, photo, depth, mask):
    touch(tmp_path, photo, depth, mask, "face_mask.jpg", "depth of field.jpg")
    data, stem = open_dataset(tmp_path, ALL), photo[:-4]
    others = {"face_mask": [], "depth of field": []}
    assert paired(data) == {stem: [depth]} | others
    assert paired(data, "masks") == {stem: [mask]} | others
    assert data.problems == [] and find_layout(tmp_path).mask_candidates


@given(
    st.integers(0, 10**6),
    st.sampled_from(["{}.{:06d}", "{}{:06d}000", "frame_{}_{:06d}"]),
    st.sampled_from([("rgb/", "depth/"), ("color_", "depth_")]),
)
def test_frames_pair_with_the_depth_nearest_in_time(tmp_path_factory, seed, form, prefixes):
    rng, start = np.random.default_rng(seed), 1_700_000_000_900_000  # microseconds
    frames = (start + 33_000 * np.arange(6)).tolist()
    maps = (start + 33_000 * np.arange(7) + rng.integers(-16_000, 16_000, 7) * 2 + 1).tolist()

    def name(prefix, time):
        return prefix + form.format(*divmod(time, 10**6)) + ".png"

    late = name(prefixes[0], start + 5 * 10**6)
    root = touch(tmp_path_factory.mktemp("timed"), late, *(name(prefixes[0], t) for t in frames))
    data = open_dataset(touch(root, *(name(prefixes[1], time) for time in maps)), ["depth"])
    nearest = [min(maps, key=lambda other: abs(other - time)) for time in frames]
    assert list(paired(data).values()) == [*([name(prefixes[1], time)] for time in nearest), []]
    assert data.problems == [] and sum("nearest in time" in note for note in data.notes) == 1


def test_frame_numbers_are_not_times(tmp_path):
    data = open_dataset(touch(tmp_path, "rgb/0000000001.png", "depth/0000000002.png"), ALL)
    assert paired(data) == {"0000000001": []} and len(data.problems) == 1


def test_files_left_over_are_counted_and_named_once(tmp_path):
    left = "depth/a.mat", "depth/coloured/a.png", "extra/c.jpg", "rgb/b.CR2"
    data = open_dataset(touch(tmp_path, "rgb/a.jpg", "mask/a.png", "notes.txt", *left), ["depth"])
    (note,) = [note for note in data.notes if "not read" in note]
    assert "4 files" in note and all(name in note for name in left) and data.problems == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_folder_name_that_is_not_utf_8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    root = make_dataset(tmp_path / name, 1, [f"rgb/{name}", f"depth/{name}", None, f"mask/{name}"])
    findings = popout.check(root)
    assert findings.failures == [] and "1 photos, 1 depth maps" in findings.lines[0]
    scores = popout.evaluate(root / "mask", root, json="s.json", table="t.csv", report="r.html")
    assert scores["iou"] == 1 and str(scores).encode()


def test_results_in_a_users_own_subfolder_are_not_photos(tmp_path):
    touch(tmp_path, "a.jpg", "day/b.jpg")
    output = OutputFolder(tmp_path / "day", "predict")
    output.create()
    output.write(Entry("a.png", "predict"), b"a map")
    data = open_dataset(tmp_path, ["mask"])
    assert list(paired(data)) == ["a", "day/b"] and data.notes == []


def test_one_jpeg_with_a_role_word_is_a_photo(tmp_path):
    data = open_dataset(touch(tmp_path, "a.jpg", "b.jpg", "face.jpg", "face_mask.jpg"), ALL)
    assert list(paired(data)) == ["a", "b", "face", "face_mask"]


def test_albums_stay_albums_once_they_have_scribbles(tmp_path):
    touch(tmp_path, "cat_photos/a.jpg", "dog_photos/a.jpg", "scribble/cat_photos/a.png")
    samples = open_dataset(tmp_path, ["scribble"]).samples
    assert [(s.stem, len(s.scribbles)) for s in samples] == [
        ("cat_photos/a", 1),
        ("dog_photos/a", 0),
    ]


def test_an_edited_contact_sheet_is_set_aside(data, tmp_path):
    popout.check(data, output="looked").sheet.write_bytes(b"my notes")
    assert popout.check(data, output="looked").sheet.read_bytes().startswith(b"\x89PNG")
    kept = (tmp_path / "looked/.popout/earlier").rglob("*.png")
    assert [file.read_bytes() for file in kept] == [b"my notes"]
