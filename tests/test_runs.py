"""A run's folder, and training in a host that has settings of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from helpers import SMALL, make_dataset, small
from safetensors.torch import load_file

import popout
from popout.models.s2diff.model import S2Diff
from popout.runtime.cache import digest
from popout.runtime.device import pick_device
from popout.training.loop import Trainer


def weights_of(run):
    return load_file(Path(run, "model.safetensors"))


def last_weights_of(run):
    stored = load_file(Path(run, "checkpoint.safetensors"))
    return {k.removeprefix("model/"): v for k, v in stored.items() if k.startswith("model/")}


@pytest.fixture
def worsening_run(tmp_path, monkeypatch):
    """Gives a function that trains a run whose first validation is its best."""
    scores = iter([0.9, 0.8, 0.7, 0.6, 0.5])
    monkeypatch.setattr(
        "popout.training.loop.validate",
        lambda *_: (dict.fromkeys(("s", "mae", "iou", "strokes"), next(scores)), []),
    )
    data = make_dataset(tmp_path / "data", 20)
    return lambda: popout.train(data, "run", max_steps=2, config=small(train={"holdout": 0.5}))


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_lost_model_is_rebuilt_from_the_checkpoint(worsening_run, capsys, lose):
    worsening_run()
    lose(Path("run/model.safetensors"))
    worsening_run()
    torch.testing.assert_close(weights_of("run"), last_weights_of("run"), atol=0, rtol=0)
    assert "rebuilt" in capsys.readouterr().err
    assert "is from step 2." in Path("run/report.html").read_text("utf-8")


def test_other_lost_files_come_back_without_costing_the_best_model(worsening_run):
    worsening_run()
    kept = {name: Path("run", name).read_bytes() for name in ("config.json", "model.safetensors")}
    for name in ("config.json", "report.html"):
        Path("run", name).unlink()
    worsening_run()
    assert all(Path("run", name).read_bytes() == content for name, content in kept.items())
    assert "is from step 1." in Path("run/report.html").read_text("utf-8")


def test_a_stopped_run_that_lost_its_best_model_still_ends_with_one(worsening_run, monkeypatch):
    step = Trainer._step

    def stopping(self, batch, total):
        if self.history.step == 1:
            raise KeyboardInterrupt
        return step(self, batch, total)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", stopping)
        worsening_run()
    best = last_weights_of("run")
    Path("run/model.safetensors").unlink()
    worsening_run()
    torch.testing.assert_close(weights_of("run"), best, atol=0, rtol=0)


def test_training_deletes_only_its_own_scratch_and_drafts(data):
    own = [".scratch/examples/notes", ".film.mp4.part", ".12-34.png.part", ".tmpabcdef"]
    for name in (*own, ".popout/scratch/examples/old", ".popout-draft-x/.tmpabcdef"):
        Path("proj", name).parent.mkdir(parents=True, exist_ok=True)
        Path("proj", name).write_text(name)
    for _ in range(2):
        popout.train(data, "proj", max_steps=1, config=SMALL)
    assert [Path("proj", name).read_text() for name in own] == own
    assert not Path("proj/.popout/scratch").exists() and not Path("proj/.popout-draft-x").exists()
    assert not Path("proj/.popout/earlier").exists()


def test_a_stored_run_loses_only_its_old_examples(data):
    run = shutil.copytree(Path(__file__).parent / "stored/s2diff", Path("run"))
    (examples := run / ".scratch/examples").mkdir(parents=True)
    for name in (digest(b"pixels"), "0" * 32):
        (examples / name).write_bytes(b"pixels")
    popout.train(data, run, config=run / "settings.toml")
    assert [file.name for file in examples.iterdir()] == ["0" * 32]


def test_a_users_file_is_refused_and_an_edited_one_is_set_aside(data):
    Path("run").mkdir()
    Path("run/report.html").write_text("mine")
    with pytest.raises(popout.PopoutError, match=r"report.html: would be overwritten"):
        popout.train(data, "run", max_steps=1, config=SMALL)
    Path("run/report.html").rename("run/mine.html")
    popout.train(data, "run", max_steps=1, config=SMALL)
    edited = "# my notes\n" + Path("run/settings.toml").read_text()
    Path("run/settings.toml").write_text(edited)
    popout.train(data, "run", max_steps=1, config=SMALL)
    assert [file.read_text() for file in Path("run/.popout/earlier").iterdir()] == [edited]


def test_a_second_train_is_refused_and_leaves_the_first_unharmed(data, monkeypatch):
    popout.train(data, "alone", max_steps=6, config=SMALL)
    step = Trainer._step

    def disturbed(self, batch, total):
        if self.history.step == 0:
            with pytest.raises(popout.PopoutError, match="another popout train is running"):
                popout.train(data, "run", max_steps=6, config=SMALL)
        return step(self, batch, total)

    monkeypatch.setattr(Trainer, "_step", disturbed)
    popout.train(data, "run", max_steps=6, config=SMALL)
    torch.testing.assert_close(weights_of("run"), weights_of("alone"), atol=0, rtol=0)


def test_the_lock_goes_with_a_killed_process(data):
    code = "from filelock import FileLock\nwith FileLock('run/.popout/train.lock'): input('held')"
    Path("run/.popout").mkdir(parents=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as holder:
        assert holder.stdout.read(4) == b"held"
        with pytest.raises(popout.PopoutError, match="another popout train"):
            popout.train(data, "run", max_steps=1, config=SMALL)
        holder.kill()
    assert popout.train(data, "run", max_steps=1, config=SMALL).done == 3


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_gradient_mode_changes_nothing(data, mode):
    popout.train(data, "plain", max_steps=2, config=SMALL)
    with mode():
        popout.train(data, "inside", max_steps=2, config=SMALL)
        assert not torch.is_grad_enabled()
    torch.testing.assert_close(weights_of("inside"), weights_of("plain"), atol=0, rtol=0)


def test_a_launchers_precision_and_accumulation_change_nothing(data, monkeypatch, request):
    popout.train(data, "plain", max_steps=2, config=SMALL)
    request.addfinalizer(AcceleratorState._reset_state)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4")
    assert Accelerator(cpu=True).mixed_precision == "fp16"
    popout.train(data, "launched", max_steps=2, config=SMALL)
    torch.testing.assert_close(weights_of("launched"), weights_of("plain"), atol=0, rtol=0)


@pytest.mark.parametrize(("name", "index"), [("cuda:1", 1), ("cuda", 3)])
def test_a_gpu_is_the_named_one_or_the_processs_own(monkeypatch, name, index):
    monkeypatch.setenv("POPOUT_DEVICE", name)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert pick_device() == torch.device("cuda", index)


def test_training_moves_the_model_to_the_device_with_its_index(data, monkeypatch):
    monkeypatch.setenv("POPOUT_DEVICE", "cpu:1")

    def move(model, device, **options):
        raise InterruptedError(str(device))

    monkeypatch.setattr(S2Diff, "to", move)
    with pytest.raises(InterruptedError, match="cpu:1"):
        popout.train(data, "run", max_steps=1, config=SMALL)
