import pytest
from fakes import ColourSam
from helpers import SMALL, make_dataset
from hypothesis import settings

import popout
from popout.labeling.sam import Sam

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("POPOUT_CACHE", str(tmp_path / ".cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data(tmp_path):
    return make_dataset(tmp_path / "data")


@pytest.fixture
def fake_sam(tmp_path, monkeypatch):
    """Stands in for every SAM, and lists the images that it has embedded."""
    sam = ColourSam()
    (tmp_path / ".sam").mkdir()
    (tmp_path / ".sam/model.safetensors").touch()
    monkeypatch.setattr("popout.labeling.labeler.sam_folder", lambda name: tmp_path / ".sam")
    monkeypatch.setattr(Sam, "from_pretrained", lambda name: sam)
    return sam


@pytest.fixture(scope="session")
def labeler():
    """With the real default SAM."""
    return popout.Labeler()


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("small")
    popout.train(make_dataset(root / "data", 12), root / "run", max_steps=70, config=SMALL)
    return root / "run"
