"""Exported models, the forms of operators that they use, and the plain install that runs them."""

import copy
import json
import os
import sys

import numpy as np
import onnx
import pytest
import torch
from helpers import disc_scene, iou, pixels_of, run
from hypothesis import given
from hypothesis import strategies as st
from skimage import data as photos

import popout
from popout.demonstration.motorcycle import motorcycle
from popout.models.registry import MODELS
from popout.models.shipping import SHIPPED, SHIPPED_ONNX
from popout.models.store import find_model, save_model
from popout.ops.fourier import irfft2_by_products, rfft2_by_products
from popout.ops.scan.chunked import chunked_scan
from popout.ops.scan.reference import reference_scan
from popout.prediction.backends.onnx import providers_for
from popout.runtime.settings import updated

EXTRA = "torch", "timm", "transformers", "accelerate", "numba", "scipy", "skimage", "safetensors"
EXTRA += "huggingface_hub", "fastapi", "onnx", "tomli_w"


def plain(*arguments):
    """The command without the train extra: really so in CI, and elsewhere with it hidden."""
    hiding = f"import sys; sys.modules.update(dict.fromkeys({EXTRA})); "
    python = os.environ.get("POPOUT_PLAIN_PYTHON")
    code = ("" if python else hiding) + "from popout.cli import main; main()"
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": "nowhere"}
    return run(*arguments, command=[python or sys.executable, "-c", code], env=offline)


@pytest.fixture(scope="module")
def exported(small_run, tmp_path_factory):
    return popout.export(small_run, tmp_path_factory.mktemp("exported") / "small.onnx")


@given(st.integers(0, 1000), st.integers(1, 150), st.integers(1, 3), st.sampled_from([1, 8]))
def test_the_chunked_scan_equals_a_loop(seed, length, states, spread):
    torch.manual_seed(seed)
    x, delta = torch.randn(2, length, 3), torch.randn(2, 4, length, 3) * spread - 2
    a, (b, c) = -torch.rand(4, 3, states) * 16, torch.randn(2, 2, 4, length, states)
    order = torch.rand(4, length).argsort(dim=1)
    wanted = reference_scan(*(each.double() for each in (x, delta, a, b, c)), order)
    gap = (chunked_scan(x, delta, a, b, c, order) - wanted).abs().max()
    assert gap < 5e-4 * max(wanted.abs().max(), 1)


@given(st.integers(1, 12), st.integers(2, 12))
def test_transforms_by_products_equal_numpys(height, width):
    maps, real, imaginary = np.random.default_rng(width).random((3, 1, 2, height, width), "f4")
    parts = rfft2_by_products(torch.tensor(maps))
    np.testing.assert_allclose(torch.complex(*parts), np.fft.rfft2(maps, norm="ortho"), atol=1e-5)
    real, imaginary = real[..., : width // 2 + 1], imaginary[..., : width // 2 + 1]
    wanted = np.fft.irfft2(real + 1j * imaginary, (height, width), (2, 3), norm="ortho")
    got = irfft2_by_products(torch.tensor(real), torch.tensor(imaginary), width)
    np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize("steps", [None, 1])
def test_an_exported_run_samples_the_same_maps(small_run, exported, monkeypatch, steps):
    monkeypatch.setenv("POPOUT_FLOAT32", "1")
    photo, depth, *_ = disc_scene(5)
    for given_depth in (depth, None):
        ours, theirs = (
            popout.Detector(model, steps=steps)(photo, given_depth)
            for model in (exported, small_run)
        )
        assert ours.mask.any() and iou(ours.mask, theirs.mask) > 0.99
        assert np.abs(ours.probability - theirs.probability).mean() < 1e-3


def test_casgnn_exports_without_inputs_for_noise(tmp_path, monkeypatch):
    monkeypatch.setenv("POPOUT_FLOAT32", "1")
    changes = {"backbone": "light", "size": 72, "channels": 4, "rounds": 1, "strides": [4, 8]}
    kind = MODELS["casgnn"]
    save_model(kind.build(updated(kind.config, changes, "model"), False), "casgnn", tmp_path)
    file = popout.export(tmp_path, "cas.onnx")
    assert [each.name for each in onnx.load(file).graph.input] == ["rgb", "depth"]
    ours, theirs = (popout.Detector(m)(*disc_scene()[:2]).probability for m in (file, tmp_path))
    assert np.abs(ours - theirs).max() < 0.02


def test_files_hold_standard_operators_their_settings_and_no_paths(exported, small_run):
    for file, folder in ((exported, small_run), (SHIPPED_ONNX, SHIPPED)):
        model = onnx.load(file)
        onnx.checker.check_model(model)
        assert {node.domain for node in model.graph.node} == {""} and not model.functions
        described = json.loads(model.metadata_props[0].value)
        assert described["settings"] == find_model(folder).settings
        assert b"site-packages" not in file.read_bytes() and b"src/popout" not in file.read_bytes()


def test_the_shipped_file_is_the_shipped_weights_in_seven_bits(monkeypatch):
    monkeypatch.setenv("POPOUT_FLOAT32", "1")
    rounded, exact, (photo, depth, _) = popout.Detector(), popout.Detector(SHIPPED), motorcycle()
    for scene in ((photo, depth), (photo // 100, depth), (photos.astronaut(),)):
        assert iou(rounded(*scene).mask, exact(*scene).mask) > 0.97
    graph = onnx.load(SHIPPED_ONNX).graph
    weights = [w for w in graph.initializer if w.data_type == onnx.TensorProto.INT8]
    # Without VNNI, pairs of products are added in 16 bits.
    assert (
        2 * 255 * max(np.abs(onnx.numpy_helper.to_array(w)).max().item() for w in weights) < 2**15
    )


def test_a_wrong_export_does_not_replace_the_file(small_run, exported, tmp_path, monkeypatch):
    other = find_model(small_run).load()
    other.decoder.stages[-1][-1].bias.data += 1
    save_model(other, "s2diff", tmp_path / "other")
    monkeypatch.setattr(
        "popout.prediction.export.write_graph",
        lambda model, kind, path, int8: path.write_bytes(exported.read_bytes()),
    )
    (tmp_path / "kept.onnx").write_bytes(b"earlier")
    with pytest.raises(popout.PopoutError, match="differ from PyTorch's"):
        popout.export("other", "kept.onnx")
    assert (tmp_path / "kept.onnx").read_bytes() == b"earlier"


def test_foreign_and_damaged_files_are_refused(exported, tmp_path):
    model = onnx.load(exported)
    model.ClearField("metadata_props")
    onnx.save(model, tmp_path / "foreign.onnx")
    (tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:5000])
    for name, cause in (("foreign.onnx", "lacks the settings"), ("cut.onnx", "not a usable model")):
        with pytest.raises(popout.PopoutError, match=cause):
            popout.Detector(name)


def test_the_plain_install_predicts_evaluates_and_checks(
    data, exported, small_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("POPOUT_FLOAT32", "1")
    assert plain("predict", data, "-o", "shipped", "--save", "cutout,box").returncode == 0
    assert plain("predict", data, "-o", "tuned", "--model", exported).returncode == 0
    popout.predict(data, "wanted", model=small_run)
    got, wanted = (pixels_of(tmp_path / f"{name}/s0.png") > 128 for name in ("tuned", "wanted"))
    assert iou(got, wanted) >= 0.99
    assert (
        plain("evaluate", "shipped", data, "--json", "s.json", "--report", "s.html").returncode == 0
    )
    assert json.loads((tmp_path / "s.json").read_text())["iou"] > 0.9
    assert plain("check", data).returncode == 0


@pytest.mark.parametrize("verb", ["train", "label", "export", "predict --model run"])
def test_the_plain_install_says_how_to_get_the_rest(data, verb):
    done = plain(*verb.split(), data, "-o", "out.onnx")
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert done.stderr.endswith('pip install ".[train]"\n')


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_the_shipped_detector_works_in_forked_workers():
    code = """
import multiprocessing, numpy, popout
detector = popout.Detector()
def find(seed):
    return detector(numpy.random.default_rng(seed).integers(0, 256, (60, 80, 3), "u1")).probability
wanted = find(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(numpy.abs(pool.apply_async(find, [0]).get(60) - wanted).mean() < 0.01)
"""
    assert run("-c", code, command=[sys.executable]).stdout.split() == ["True"]


def test_predicting_leaves_no_telemetry_identifier_or_anything_else_at_home(data, tmp_path):
    (home := tmp_path / "home").mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ORT", "XDG"))}
    env.pop("CI", None)  # ONNX Runtime may keep quiet there by itself
    assert run("predict", data, "-o", "out", env=env | {"HOME": str(home)}).returncode == 0
    assert list(home.iterdir()) == []


def test_a_gpu_is_used_where_the_runtime_has_one(monkeypatch):
    cpu, cuda = "CPUExecutionProvider", "CUDAExecutionProvider"
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [cpu])
    assert providers_for(None) == [cpu] and providers_for("cuda") is None
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [cuda, cpu])
    assert providers_for(None) == [(cuda, {"device_id": 0}), cpu] and providers_for("cpu") == [cpu]
    assert providers_for("cuda:1")[0] == (cuda, {"device_id": 1})


def test_a_detector_leaves_its_arguments_and_the_process_alone(small_run):
    model, (photo, depth, *_) = find_model(small_run).load(), disc_scene()
    weights, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    photo.flags.writeable = depth.flags.writeable = False
    for source in (model, small_run):
        assert popout.Detector(source, device="cpu")(photo, depth).mask.any()
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert model.training and torch.equal(torch.get_rng_state(), random_state)
    assert torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
