"""Runs that format 1 wrote, stopped after two of three steps. They must open in every release."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import disc_scene, pixels_of

import popout

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("name", ["s2diff", "casgnn", "fast"])
def test_a_format_1_run_predicts_as_it_did_and_resumes(name, data, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("POPOUT_FLOAT32", "1")
    run = shutil.copytree(STORED / name, tmp_path / "run")
    got = popout.Detector.from_pretrained(run)(*disc_scene()[:2]).saliency
    assert np.abs(got.astype(int) - pixels_of(run / "expected.png")).max() <= 4
    popout.train(data, run, config=run / "settings.toml")
    assert "resuming at step 2" in capsys.readouterr().err
    assert "Step 3 of 3" in (run / "report.html").read_text("utf-8")
