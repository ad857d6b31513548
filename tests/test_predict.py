import json
import os
import shutil
import sys

import numpy as np
import pytest
import torch
from helpers import disc_scene, pixels_of, run, save
from PIL import Image

import popout
from popout import Detector, PopoutError, Prediction

PHOTO, DEPTH, _, MASK = disc_scene()


def test_paths_images_arrays_and_folders_give_one_result(small_run, data, tmp_path):
    detector = Detector.from_pretrained(small_run)
    wanted = detector(PHOTO, DEPTH).saliency
    assert wanted.shape == MASK.shape and not np.array_equal(wanted, detector(PHOTO).saliency)
    popout.predict(data, "all", model=small_run)
    popout.predict(data / "rgb/s0.png", "one", depth=data / "depth/s0.png", model=detector)
    assert np.array_equal(detector(Image.fromarray(PHOTO), data / "depth/s0.png").saliency, wanted)
    assert all(
        np.array_equal(pixels_of(tmp_path / f"{out}/s0.png"), wanted) for out in ("all", "one")
    )


def test_the_map_is_not_stretched(small_run, monkeypatch):
    detector = Detector.from_pretrained(small_run, steps=1)
    logits = torch.linspace(0.1, 0.3, 32).logit().expand(1, 1, 32, 32).numpy()
    monkeypatch.setattr(detector.backend, "denoiser", lambda *_: lambda *_: logits)
    probability = detector(PHOTO).probability
    assert (probability.min(), probability.max()) == pytest.approx((0.1, 0.3), abs=0.01)


def test_the_result_offers_every_form():
    found = Prediction(PHOTO, MASK * np.uint8(255))
    rows, columns = MASK.nonzero()
    assert found.box == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    cutout, overlay = np.asarray(found.cutout), np.asarray(found.overlay)
    assert np.array_equal(cutout[MASK, :3], PHOTO[MASK]) and not cutout[~MASK].any()
    assert overlay[~MASK].mean() < PHOTO[~MASK].mean() / 2 and found.confidence == 1
    assert Prediction(PHOTO, np.zeros_like(found.saliency)).box is None


def test_further_outputs_go_to_subfolders(small_run, data, tmp_path):
    (data / "rgb/s1.png").write_bytes(b"broken")
    outcome = popout.predict(data, "out", model=small_run, save="mask, cutout,overlay,box")
    assert outcome.done == 2 and "s1.png" in outcome.failures[0]
    shapes = [
        pixels_of(tmp_path / f"out/{name}/s2.png").shape for name in ("mask", "cutout", "overlay")
    ]
    assert shapes == [(60, 80), (60, 80, 4), (60, 80, 3)]
    assert list(json.loads((tmp_path / "out/box/s2.json").read_text())) == [
        "left",
        "top",
        "right",
        "bottom",
    ]


def test_inputs_are_never_overwritten(small_run, data):
    for source, output, extras in (
        (data / "rgb", data / "rgb", ""),
        (data, data, "mask"),
        (data / "rgb", data / "mask", ""),
        (data / "rgb/s0.png", data / "rgb", ""),
    ):
        with pytest.raises(PopoutError, match="would be overwritten"):
            popout.predict(source, output, model=small_run, save=extras)


def test_a_newer_damaged_or_pickled_model_is_refused(small_run, tmp_path):
    copy = shutil.copytree(small_run, tmp_path / "copy")
    torch.save({"weight": os.getcwd}, copy / "model.safetensors")
    with pytest.raises(PopoutError, match=r"model.safetensors: is truncated or unreadable"):
        Detector.from_pretrained(copy)
    (copy / "config.json").write_text('{"format_version": 3}')
    with pytest.raises(PopoutError, match="upgrade popout"):
        Detector.from_pretrained(copy)


def test_weights_that_cannot_be_downloaded_say_how_to_give_a_folder(data, monkeypatch, labeler):
    assert labeler.sam.side == 1024  # downloaded by now

    def offline(*arguments, **options):
        raise ConnectionError("no network\nand more lines")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(
        PopoutError, match=r"cannot download the weights \(no network\).*folder with --sam"
    ):
        popout.label(data, "out", sam="nobody/nothing")
    with pytest.raises(PopoutError, match=r"cannot download.*folder.*--backbone"):
        popout.train(data, "run", model="casgnn", backbone="resnet10t", supervision="mask")
    assert popout.Labeler().sam.side == 1024


def test_a_result_outlives_the_frame_buffer(small_run):
    frame = PHOTO.copy()
    found = Detector.from_pretrained(small_run)(frame, DEPTH)
    frame[:] = 0
    sure = found.saliency > 200
    assert sure.any() and np.array_equal(np.asarray(found.cutout)[sure, :3], PHOTO[sure])


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_detector_that_has_run_works_in_forked_workers(small_run):
    code = f"""
import multiprocessing, numpy, popout, torch
torch.set_num_threads(2)
detector = popout.Detector.from_pretrained({str(small_run)!r})
def find(seed):
    torch.ones(1 << 20).exp()  # large enough for threads, as a real model's tensors are
    photo = numpy.random.default_rng(seed).integers(0, 256, (600, 800, 3), "uint8")
    return detector(photo).saliency.astype(int)
wanted = [find(0), find(1)]
with multiprocessing.get_context("fork").Pool(1) as pool:
    found = pool.map_async(find, [0, 1]).get(90)
print(numpy.abs(numpy.subtract(found, wanted)).max() <= 2, torch.get_num_threads())
"""
    assert run("-c", code, command=[sys.executable]).stdout.split() == ["True", "2"]


def test_missing_depth_is_said_once(small_run, tmp_path, capsys):
    for name in "ab":
        save(tmp_path / f"photos/{name}.jpg", PHOTO)
    assert popout.predict("photos", "out", model=small_run).done == 2
    assert capsys.readouterr().err.count("no depth") == 1
