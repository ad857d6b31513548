"""Every variant in both papers: it differs where it should, and trains all that it holds."""

import pytest
import torch

from popout import PopoutError
from popout.models.base import Inputs, Targets
from popout.models.low_rank import fold_updates
from popout.models.pretrained import create
from popout.models.registry import MODELS
from popout.models.store import own_weights
from popout.runtime.hub import model_folder
from popout.runtime.settings import read_config, updated

SMALL = {
    "s2diff": {"backbone": "light", "size": 32, "widths": [16, 32], "steps": 2},
    "casgnn": {"backbone": "light", "size": 64, "channels": 4},
    "s2diff-fast": {"size": 64},
}


def build(name, **changes):
    torch.manual_seed(0)
    return MODELS[name].build(updated(MODELS[name].config, SMALL[name] | changes, "model"), False)


def inputs_for(model):
    torch.manual_seed(1)
    size = model.config.size
    return Inputs(
        torch.rand(2, 3, size, size) * 2 - 1, torch.rand(2, model.config.depth_channels, size, size)
    )


def wake(model):
    """Some ReLUs, norms and updates start switched off, and pass no gradient in the first step."""
    for name, weight in model.named_parameters():
        weight.data += 0.5 * name.endswith(("mlp.0.bias", "bn2.weight"))
        if name.endswith((".up", "trust.weight")):
            weight.data.normal_(0, 0.01)


def assert_every_parameter_learns(model):
    wake(model)
    inputs = inputs_for(model)
    model(
        inputs,
        Targets(inputs.depth[:, :1].round(), (inputs.depth[:, :1] * 3).byte(), torch.ones(2)),
    ).backward()
    trained = [
        (name, weight.grad) for name, weight in model.named_parameters() if weight.requires_grad
    ]
    assert [
        name
        for name, grad in trained
        if grad is None or not grad.any() or not grad.isfinite().all()
    ] == []


@pytest.mark.parametrize(
    ("name", "changes", "dropped"),
    [
        ("s2diff", {"diffusion": False}, "encoder."),
        ("s2diff", {"ccgm": False}, "ccgms."),
        ("s2diff", {"ccgm_fft": False}, ".exchange."),
        ("s2diff", {"ccgm_intra": False}, ".intra."),
        ("s2diff", {"ccgm_inter": False}, ".inter."),
        ("s2diff", {"cim": False}, ".cims."),
        ("s2diff", {"cim_attention": "none"}, ".attention."),
        ("s2diff", {"cim_ssm": False}, ".ssm."),
        ("s2diff-fast", {"depth_hint": False}, "hint."),
        ("casgnn", {"reasoning": "concatenate"}, "graphs."),
        ("casgnn", {"reasoning": "single"}, "graphs.1."),
        ("casgnn", {"nodes": 2}, ".embed.0.2."),
    ],
)
def test_switches_that_remove_a_part(name, changes, dropped):
    whole, variant = build(name).state_dict(), build(name, **changes)
    assert any(dropped in key for key in whole) and not any(
        dropped in key for key in variant.state_dict()
    )
    if name == "s2diff":
        assert set(variant.state_dict()) == {key for key in whole if dropped not in key}
    assert_every_parameter_learns(variant)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("s2diff", {"cim_attention": "condition"}),
        ("s2diff", {"steps": 3}),
        ("casgnn", {"reasoning": "independent"}),
        ("casgnn", {"rounds": 1}),
        ("casgnn", {"merge": "sum"}),
    ],
)
def test_switches_that_rewire(name, changes):
    whole, variant = build(name), build(name, **changes)
    assert whole.state_dict().keys() == variant.state_dict().keys()
    assert not torch.equal(
        *(model.predict(inputs_for(model), [0, 1]) for model in (whole, variant))
    )
    assert_every_parameter_learns(variant)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("s2diff", {}),
        (
            "s2diff",
            {"backbone": "pvt_v2_b0", "size": 64, "widths": [32, 64, 160, 256], "states": 2},
        ),
        ("s2diff", {"backbone": "vit_tiny_patch16_224", "depth_backbone": "light"}),
        ("casgnn", {}),
        ("casgnn", {"backbone": "resnet18", "strides": [4, 8]}),
        ("s2diff-fast", {}),
        ("s2diff-fast", {"tuned_blocks": 2, "tuned_rank": 0}),
        ("s2diff-fast", {"tuned_blocks": 0}),
    ],
)
def test_every_parameter_gets_a_gradient(name, changes):
    assert_every_parameter_learns(build(name, **changes))


def test_the_fast_model_computes_its_condition_once_and_saves_no_frozen_weight():
    model, calls = build("s2diff-fast", steps=3), []
    model.ccgms[0].register_forward_hook(lambda *_: calls.append(1))
    model.predict(inputs_for(model), [0, 1])
    assert len(calls) == 1
    saved = [key.split(".") for key in own_weights(model) if ".body." in key]
    assert {int(key[4]) for key in saved} == set(range(12))
    assert all({"up", "down"} & set(key) for key in saved)


@torch.no_grad()
def test_low_rank_updates_start_as_nothing_and_fold_into_their_layers():
    model = build("s2diff-fast")
    image, backbone = inputs_for(model).rgb, model.rgb_backbone.net
    start = backbone(image)[0]
    torch.testing.assert_close(start, build("s2diff-fast", tuned_rank=0).rgb_backbone.net(image)[0])
    wake(model)
    tuned = backbone(image)[0]
    fold_updates(model)
    assert (tuned - start).abs().mean() > 0.01 and not any(".up" in k for k in model.state_dict())
    torch.testing.assert_close(backbone(image)[0], tuned, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_dinov2_in_timm_equals_dinov2_in_transformers():
    from transformers import AutoModel

    image = torch.randn(1, 3, 518, 518)
    theirs = AutoModel.from_pretrained(model_folder("facebook/dinov2-small", ""))(image)[0]
    ours = create("facebook/dinov2-small", True).forward_features(image)
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[model]\nccgm_ftt = false", "did you mean ccgm_fft"),
        ("[modle]\nccgm = false", "did you mean model"),
        ("ccgm = false", "belongs under"),
        ("[model]\nccgm = 'no'", "true or false"),
        ("[model]\ncim_attention = 'conditon'", "did you mean condition"),
        ("[model]\nsteps = 0", "from 1 to"),
        ("[model]\nsize = 100", "multiple of 32"),
        ("[model", "TOML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(PopoutError, match=cause):
        updated(MODELS["s2diff"].config, read_config(tmp_path / "a.toml")["model"], "model")
