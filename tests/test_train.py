import errno
import subprocess
import time

import numpy as np
import pytest
import tomli_w
import torch
from helpers import COMMAND, SMALL, disc_scene, iou, make_dataset, save, small
from safetensors.torch import load_file

import popout
from popout import PopoutError
from popout.models.base import ModelConfig
from popout.models.s2diff.model import S2Diff
from popout.training import augment
from popout.training.batches import Batches
from popout.training.config import TrainConfig
from popout.training.examples import Example, Planes, hold_out
from popout.training.loop import Trainer
from popout.training.scenes.simple import empty_scene, twin_scene

FROM_STROKES = {"model": SMALL["model"], "train": {"validations": 1}}


def assert_same_run(first, second):
    for name in ("model.safetensors", "checkpoint.safetensors"):
        torch.testing.assert_close(
            load_file(first / name), load_file(second / name), atol=0, rtol=0
        )


def test_a_run_learns_and_loads_as_a_model(small_run):
    photo, depth, _, mask = disc_scene(99)
    assert iou(popout.Detector.from_pretrained(small_run)(photo, depth).mask, mask) > 0.75
    page = (small_run / "report.html").read_text()
    assert "Step 70 of 70" in page and page.count("image/svg") == 2 and "image/jpeg" in page
    assert not (small_run / ".popout/scratch").exists()


@pytest.mark.parametrize(("holdout", "saved"), [(0.5, 1), (0.1, 2)])
def test_only_a_large_enough_hold_out_chooses_the_model(tmp_path, monkeypatch, holdout, saved):
    scores, weights = [0.8, 0.9], []

    def validate(model, examples, device):
        weights.append({name: value.clone() for name, value in model.state_dict().items()})
        return dict.fromkeys(("s", "mae", "iou", "strokes"), scores.pop()), []

    monkeypatch.setattr("popout.training.loop.validate", validate)
    data = make_dataset(tmp_path / "data", 20)
    popout.train(data, "run", max_steps=2, config=small(train={"holdout": holdout}))
    torch.testing.assert_close(load_file("run/model.safetensors"), weights[saved - 1])
    assert f"is from step {saved}." in (tmp_path / "run/report.html").read_text("utf-8")


def test_the_saved_settings_give_the_same_run(small_run, tmp_path):
    popout.train(small_run.parent / "data", tmp_path / "again", config=small_run / "settings.toml")
    assert_same_run(small_run, tmp_path / "again")


def test_casgnn_goes_through_the_same_verbs(data, tmp_path, fake_sam):
    popout.train(data, "run", model="casgnn", backbone="light", size=64, max_steps=2)
    assert popout.predict(data, "maps", model="run").done == 3 == len(fake_sam.embedded)


def test_scribbles_are_used_without_reading_masks_and_share_the_label_cache(data, fake_sam, capsys):
    popout.label(data, "labels")
    fake_sam._recent.clear()
    for mask in (data / "mask").iterdir():
        mask.write_bytes(b"never read")
    assert popout.train(data, "run", max_steps=1, config=FROM_STROKES).failures == []
    assert len(fake_sam.embedded) == 3 and "strokes recipe" in capsys.readouterr().err


def test_given_labels_and_a_bad_file(data, tmp_path):
    make_dataset(tmp_path, 2, [None, None, None, "labels"])
    outcome = popout.train(data, "run", labels="labels", max_steps=1, config=FROM_STROKES)
    assert outcome.done == 2 and "s2.png: has no label" in outcome.failures[0]


def test_mixed_supervision_must_be_chosen(data):
    (data / "scribble/s0.png").unlink()
    with pytest.raises(PopoutError, match="--supervision"):
        popout.train(data, "run", config=FROM_STROKES)


def test_after_a_kill_the_same_command_finishes_with_the_same_weights(data, tmp_path):
    config = small(
        train={"max_steps": 24, "validations": 12, "batch_size": 1, "depth_faults": True}
    )
    (tmp_path / "c.toml").write_text(tomli_w.dumps(config))
    with subprocess.Popen(
        [*COMMAND, "train", data, "-o", "killed", "--config", "c.toml"],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert any(line.startswith("Step 6") for line in process.stderr)
        time.sleep(0.02)
        process.kill()
    assert "Step 24 of" not in (tmp_path / "killed/report.html").read_text()
    for name in ("killed", "whole"):
        popout.train(data, name, config="c.toml")
    assert_same_run(tmp_path / "killed", tmp_path / "whole")


def test_another_run_in_the_same_folder_is_refused(data, tmp_path):
    popout.train(data, "run", max_steps=1, config=SMALL)
    before = (tmp_path / "run/model.safetensors").read_bytes()
    with pytest.raises(PopoutError, match=r"train.max_steps = 1, not 2"):
        popout.train(data, "run", max_steps=2, config=SMALL)
    save(data / "mask/s0.png", disc_scene(7)[3])
    with pytest.raises(PopoutError, match="other images"):
        popout.train(data, "run", max_steps=1, config=SMALL)
    (tmp_path / "run/checkpoint.safetensors").unlink()
    with pytest.raises(PopoutError, match="would be overwritten"):
        popout.train(data, "run", max_steps=1, config=SMALL)
    assert (tmp_path / "run/model.safetensors").read_bytes() == before


@pytest.mark.parametrize(("fault", "cause"), [("loss", "not finite"), ("disk", "No space")])
def test_a_fault_never_replaces_a_good_checkpoint(data, tmp_path, monkeypatch, fault, cause):
    step, good = Trainer._step, {}

    def disk_is_full(tensors, path, notes):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    def faulty(self, batch, total):
        if self.history.step == 2:
            good.update({path: path.read_bytes() for path in tmp_path.glob("run/*.safetensors")})
            if fault == "disk":
                patch.setattr("popout.models.store.save_file", disk_is_full)
            else:
                patch.setattr(
                    S2Diff, "loss", lambda model, *_: next(model.parameters()).sum() * np.nan
                )
        return step(self, batch, total)

    with monkeypatch.context() as patch, pytest.raises(PopoutError, match=cause):
        patch.setattr(Trainer, "_step", faulty)
        popout.train(data, "run", max_steps=4, config=SMALL)
    assert len(good) == 2 and all(path.read_bytes() == content for path, content in good.items())
    for name in ("run", "whole"):
        popout.train(data, name, max_steps=4, config=SMALL)
    assert_same_run(tmp_path / "run", tmp_path / "whole")


def test_fine_tuning_starts_from_the_given_weights(small_run, data, tmp_path):
    popout.train(
        data,
        "tuned",
        from_model=small_run,
        max_steps=1,
        supervision="mask",
        config={"train": {"learning_rate": 0}},
    )
    torch.testing.assert_close(
        *(load_file(run / "model.safetensors") for run in (small_run, tmp_path / "tuned"))
    )
    with pytest.raises(PopoutError, match="holds s2diff, not casgnn"):
        popout.train(data, "other", from_model=small_run, model="casgnn")


def test_a_backbone_from_a_folder_is_not_needed_again(data, tmp_path):
    import timm

    source = timm.create_model("resnet10t")
    (tmp_path / "net").mkdir()
    timm.models._hub.save_for_hf(source, tmp_path / "net", safe_serialization=True)
    config = small(model={"backbone": "net", "mask_in_backbone": False}, train={"learning_rate": 0})
    popout.train(data, "run", max_steps=1, config=config)
    (tmp_path / "net").rename(tmp_path / "gone")
    stem = (
        popout.Detector.from_pretrained("run").backend.model.rgb_backbone.net.body.conv1[0].weight
    )
    torch.testing.assert_close(stem, source.conv1[0].weight.to(stem.dtype))


def test_the_hold_out_is_seeded_and_keeps_copies_together():
    examples = [Example(str(index), str(index // 2), 1, True, None) for index in range(80)]
    kept, held = hold_out(examples, 0.1, 1)
    assert len(held) == 8 and not {e.photo_key for e in kept} & {e.photo_key for e in held}
    assert (
        set(hold_out(examples[::-1], 0.1, 1)[1]) == set(held) != set(hold_out(examples, 0.1, 2)[1])
    )
    assert hold_out(examples[:1], 0.1, 1) == (examples[:1], [])


def test_an_epoch_repeats_images_with_depth_in_new_views(monkeypatch):
    photo, depth, scribble, mask = disc_scene()
    planes = Planes(photo, (1500 / depth).astype("f4"), mask * np.uint8(255), scribble)
    monkeypatch.setattr(Example, "read", lambda example: planes)
    examples = [Example("a", "a", 1, True, None), Example("b", "b", 0, False, None)]
    config = TrainConfig(depth_repeats=3, batch_size=2, weigh_by_confidence=True)
    batches = Batches(examples, config, ModelConfig(size=32))
    two_epochs = [batches[step] for step in range(2 * batches.per_epoch)]
    assert sorted(torch.cat([b.targets.weight for b in two_epochs])) == [0.25] * 2 + [1] * 6
    assert len(torch.cat([b.inputs.rgb for b in two_epochs]).unique(dim=0)) == 8


@pytest.mark.parametrize("seed", range(4))
def test_augmentation_keeps_the_planes_aligned(seed):
    photo, depth, scribble, mask = disc_scene(seed, (96, 96))
    rng, planes = (
        np.random.default_rng(seed),
        Planes(photo, (1500 / depth).astype("f4"), mask * np.uint8(255), scribble),
    )
    moved = augment.random_affine(planes, TrainConfig(zoom=0.3), seed % 2, rng)
    assert (
        iou(moved.label > 128, moved.rgb[..., 0] > 160)
        > 0.95
        < iou(moved.label > 128, moved.nearness == 1)
    )
    assert (moved.label[moved.scribble == 1] == 255).all() and not moved.label[
        moved.scribble == 2
    ].any()
    near, both = (
        twin_scene(planes, np.random.default_rng(seed), has_depth) for has_depth in (True, False)
    )
    assert np.array_equal(near.rgb, both.rgb) and both.label.sum() == 2 * near.label.sum()
    assert (
        np.array_equal(near.label > 128, near.nearness > 0.8)
        and not empty_scene(planes, rng).label.any()
    )
