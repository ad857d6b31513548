"""Building `timm` networks, with weights from the hub's cache, the hub or a folder."""

import difflib
import json
import re
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from popout.runtime.errors import PopoutError, first_line
from popout.runtime.hub import model_folder, weight_files

LIGHT = "light"  # a few convolutions that learn from scratch, instead of a timm network
HOW_TO_GIVE_BACKBONE = (  # for a new model only: a saved one has no such options
    "give a folder with its config.json and model.safetensors as --backbone, or use --no-pretrained"
)
_DINOV2 = {
    f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")
}
_DINOV2_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def is_named(name: str) -> bool:
    """Whether a backbone can be built without a look at any folder or hub."""
    import timm

    return name == LIGHT or name in _DINOV2 or timm.is_model(name)


def architecture(name: str) -> str:
    """The `timm` architecture behind a timm name, a DINOv2 hub name, or a folder."""
    import timm

    if is_named(name):
        return _DINOV2.get(name, name)
    if not re.search(r"[/\\]", name) and not Path(name).is_dir():
        close = difflib.get_close_matches(name, timm.list_models(), n=1) or ["resnet18"]
        raise PopoutError(f"{name}: is not a timm backbone; did you mean {close[0]}?")
    config = json.loads((model_folder(name) / "config.json").read_bytes())
    if config.get("model_type") == "dinov2" and config["hidden_size"] in (384, 768, 1024):
        return list(_DINOV2.values())[(384, 768, 1024).index(config["hidden_size"])]
    if not timm.is_model(config.get("architecture", "")):
        raise PopoutError(f"{name}: is neither a timm model nor DINOv2")
    tagged = f"{config['architecture']}.{config.get('pretrained_cfg', {}).get('tag')}"
    return tagged if tagged in timm.list_pretrained() else config["architecture"]


def is_plain_vit(name: str) -> bool:
    import timm

    if name == LIGHT:
        return False
    builder = timm.models.model_entrypoint(architecture(name).split(".")[0])
    return builder.__module__.endswith(".vision_transformer")


def create(name: str, pretrained: bool, **options: Any) -> Any:
    import timm

    kind = architecture(name)
    try:
        if pretrained:
            source = timm.get_pretrained_cfg(kind).hf_hub_id if kind == name else name
            if not source:
                raise PopoutError(f"{name}: has no pretrained weights; {HOW_TO_GIVE_BACKBONE}")
            weights: dict[str, Tensor] = {}
            for file in weight_files(model_folder(source)):
                weights |= load_file(file)
            if "embeddings.cls_token" in weights:
                weights = _dinov2_in_timm_names(weights)
            options["pretrained_cfg_overlay"] = {"state_dict": weights}
        return timm.create_model(kind, pretrained=pretrained, **options)
    except PopoutError:
        raise
    except Exception as error:
        raise PopoutError(f"{name}: cannot serve as a backbone ({first_line(error)})") from error


def _dinov2_in_timm_names(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for key, value in weights.items():
        if ".query." in key:
            parts = [weights[key.replace("query", part)] for part in ("query", "key", "value")]
            key, value = key.replace("attention.attention.query", "attn.qkv"), torch.cat(parts)
        elif ".attention.attention." in key or "mask_token" in key:
            continue
        for theirs, ours in _DINOV2_NAMES.items():
            key = key.replace(theirs, ours)
        renamed[key] = value
    return renamed
