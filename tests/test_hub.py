"""Pretrained weights: pinned, sharded, half downloaded or out of reach."""

import json
import re
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file
from typer.main import get_command

import popout
from popout.cli import app
from popout.labeling.labeler import RECIPES
from popout.models.pretrained import create
from popout.models.registry import MODELS
from popout.models.shipping import SHIPPED
from popout.models.store import find_model
from popout.runtime.hub import REVISIONS, model_folder


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache, and no network."""

    def offline(*arguments, **options):
        raise ConnectionError("no network")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    return tmp_path / "hub"


def write_shards(folder, weights):
    folder.mkdir(parents=True, exist_ok=True)
    shards = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(weights)}
    for shard in set(shards.values()):
        save_file({n: w for n, w in weights.items() if shards[n] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    (folder / "config.json").write_text('{"architecture": "resnet10t"}')


def test_the_defaults_are_pinned():
    names = [recipe.config.sam for recipe in RECIPES.values()]
    names += [MODELS["s2diff-fast"].config.backbone, find_model(None).settings["backbone"]]
    names.append(timm.get_pretrained_cfg(MODELS["casgnn"].config.backbone).hf_hub_id)
    assert all(re.fullmatch("[0-9a-f]{40}", REVISIONS[name]) for name in names)


def test_a_sharded_backbone_loads_whole():
    weights = timm.create_model("resnet10t").state_dict()
    write_shards(Path("net"), weights)
    torch.testing.assert_close(create("net", True).state_dict(), weights, atol=0, rtol=0)
    Path("net/model-1.safetensors").unlink()
    with pytest.raises(popout.PopoutError, match=r"holds no model-1.safetensors"):
        create("net", True)


def test_a_cut_off_download_is_finished_at_the_pinned_revision(hub, monkeypatch):
    name, weights = "facebook/dinov2-small", {"a": torch.ones(1), "b": torch.ones(1)}
    repository, asked = hub / "models--facebook--dinov2-small", []
    pinned = repository / "snapshots" / REVISIONS[name]
    for snapshot in (pinned, pinned.with_name("f" * 40)):
        write_shards(snapshot, weights)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("f" * 40)
    (pinned / "model-1.safetensors").unlink()

    def download(name, revision, **options):
        asked.append(revision)
        write_shards(pinned, weights)
        return str(pinned)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert model_folder(name) == model_folder(name) == pinned and asked == [pinned.name]


@pytest.mark.parametrize(
    ("verb", "options", "advised"),
    [
        ("predict", {"model": SHIPPED}, set()),
        ("demo", {}, set()),
        ("label", {}, {"--sam"}),
        ("train", {"supervision": "mask"}, {"--backbone", "--no-pretrained"}),
        ("train", {"supervision": "mask", "from_model": "shipped"}, set()),
    ],
)
def test_offline_advice_names_only_options_that_help(hub, data, verb, options, advised):
    with pytest.raises(popout.PopoutError, match=r"cannot download.*HF_HOME") as raised:
        getattr(popout, verb)(*(["out"] if verb == "demo" else [data, "out"]), **options)
    parameters = get_command(app).commands[verb].params
    offered = {name for p in parameters for name in (*p.opts, *p.secondary_opts)}
    assert set(re.findall(r"--[a-z-]+", str(raised.value))) == advised <= offered
