"""Two local processes, as `torchrun` and `accelerate launch` start them."""

import atexit
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL, make_dataset, pixels_of

import popout
from popout.labeling.sam import Sam
from popout.training.loop import Trainer


def work(model):
    """Each process runs this: an interrupted and an uninterrupted training, then two folders."""
    from fakes import ColourSam

    rank, step = os.environ["RANK"], Trainer._step

    @atexit.register  # the first to be registered is the last to run
    def note_the_group():
        Path(f"group{rank}").write_text(str(torch.distributed.is_initialized()))

    def watched(self, batch, total):
        if self.run.path.name == "resumed" and self.history.step == 2 and not stopped:
            self.processes.wait_for_everyone()
            stopped.append(True)
            raise InterruptedError
        loss = step(self, batch, total)
        torch.save([self.model.state_dict(), batch.inputs.rgb], f"{self.run.path.name}{rank}.pt")
        return loss

    Trainer._step, stopped = watched, []
    with pytest.raises(InterruptedError):
        popout.train("data", "resumed", max_steps=4, batch_size=2, config=SMALL)
    for name in ("resumed", "whole"):
        popout.train("data", name, max_steps=4, batch_size=2, config=SMALL)
    sam = ColourSam()
    Sam.from_pretrained = lambda name: sam
    assert popout.label("data", "labels", sam=model, save="coco").done == 6
    assert len(sam.embedded) == 3
    with pytest.raises(popout.PopoutError, match="is from popout label"):
        popout.predict("data", "labels", model=model)
    popout.predict("data", "maps", model="whole", save="box")
    assert popout.predict("data", "maps", model=model).done == 6


def test_two_processes(tmp_path, small_run, fake_sam):
    make_dataset(tmp_path / "data", 6)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    subprocess.run([sys.executable, *launcher, Path(__file__), small_run], check=True, timeout=240)
    assert [Path(f"group{rank}").read_text() for rank in "01"] == ["False", "False"]
    (weights, photos), *others = (
        torch.load(f"{run}{rank}.pt") for run in ("whole", "resumed") for rank in "01"
    )
    for other, _ in others:
        torch.testing.assert_close(other, weights, atol=0, rtol=0)
    assert not torch.equal(photos, others[0][1])
    popout.label("data", "labels-alone", save="coco")
    popout.predict("data", "maps-alone", model=small_run)
    for name in ("confidence.csv", "coco/annotations.json"):
        assert Path("labels", name).read_text() == Path("labels-alone", name).read_text()
    assert not list(Path("maps/box").glob("*.json"))
    assert popout.predict("data", "maps", model=small_run).failures == []  # both kept the record
    for kind in ("labels", "maps"):
        for index in range(6):
            assert np.array_equal(
                *(pixels_of(f"{folder}/s{index}.png") for folder in (kind, f"{kind}-alone"))
            )


if __name__ == "__main__":
    work(sys.argv[1])
