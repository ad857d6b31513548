import numpy as np
import pytest
from helpers import RESEARCH_DATA, disc_scene, make_dataset, needs_research_data, pixels_of, save
from PIL import Image
from skimage import data as photos

import popout
from popout import PopoutError
from popout.data.dataset import open_dataset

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
        ("sensor", "2 depth maps"),
    ],
)
def test_sets_as_their_publishers_saved_them(name, wanted):
    findings = popout.check(RESEARCH_DATA / "as-found" / name)
    assert findings.failures == [] and wanted in "\n".join(findings.lines)
