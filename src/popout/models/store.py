"""Saving and loading models: a folder with `config.json` and `model.safetensors`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from popout.models.base import SaliencyModel
from popout.models.pretrained import architecture
from popout.models.registry import MODELS
from popout.models.shipping import SHIPPED, is_shipped
from popout.runtime.errors import PopoutError, first_line
from popout.runtime.files import replacing, write_json
from popout.runtime.hub import model_folder
from popout.runtime.settings import require_choice, updated

FORMAT_VERSION = 2
_STATE_WEIGHTS = "controller.linear.weight", "scan.log_rates"  # they start afresh with `states`


@dataclass(frozen=True)
class StoredModel:
    """A saved model's description, which is cheap to read."""

    folder: Path
    kind: str
    settings: dict[str, Any]

    def load(self, changes: Mapping[str, Any] | None = None) -> SaliencyModel:
        """Builds it, with `changes` to settings that the weights do not depend on.

        For fine-tuning it may also gain `geometry` or low-rank `tuned_blocks`, or change `states`.
        """
        kind, path = MODELS[self.kind], self.folder / "model.safetensors"
        stored = updated(kind.config, self.settings, "model")
        config = updated(stored, changes or {}, "model")
        model, weights = kind.build(config, False), read_tensors(path)[0]
        gains_blocks = stored.tuned_rank and (config.tuned_blocks or 0) > (stored.tuned_blocks or 0)
        changes_states = getattr(config, "states", None) != getattr(stored, "states", None)
        if gains_blocks or changes_states or config.geometry > stored.geometry:
            load_weights(kind.build(stored, False), weights, path)  # they must fit what they were
            weights = _adapted(weights, own_weights(model))
        load_weights(model, weights, path)
        return model


def _adapted(weights: dict[str, Tensor], fresh: dict[str, Tensor]) -> dict[str, Tensor]:
    """New layers keep their `fresh` values, and a convolution's new input channels start at 0."""
    adapted = fresh | weights
    for name, old in weights.items():
        if name.endswith(_STATE_WEIGHTS) and old.shape != fresh[name].shape:
            adapted[name] = fresh[name]
        elif name in fresh and old.ndim == 4 and (more := fresh[name].shape[1] - old.shape[1]) > 0:
            adapted[name] = F.pad(old, (0, 0, 0, 0, 0, more))
    return adapted


def find_model(name: str | Path | None) -> StoredModel:
    """A run folder or a hub name. None or "shipped" is the model that comes with the package."""
    if name is None or is_shipped(name):
        name = SHIPPED
    folder = model_folder(name, "give a folder that popout train wrote")
    path = folder / "config.json"
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise PopoutError(
                f"{path}: has format version {stored['format_version']}, newer than this popout "
                f"reads ({FORMAT_VERSION}); upgrade popout"
            )
        require_choice(stored["model"], MODELS, f"model in {path}")
        settings = dict(stored["settings"])
        if stored["format_version"] == 1:
            settings["geometry"] = False
        return StoredModel(folder, stored["model"], settings)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise PopoutError(
            f"{path}: does not describe a popout model ({first_line(error)})"
        ) from error


def save_model(model: SaliencyModel, kind: str, folder: Path) -> None:
    settings = asdict(model.config)
    whole = ["depth_backbone"] + ["backbone"] * (model.config.tuned_blocks is None)
    for key in whole:
        settings[key] = settings[key] and architecture(settings[key])  # needs its folder no more
    description = {"format_version": FORMAT_VERSION, "model": kind, "settings": settings}
    write_tensors(folder / "model.safetensors", own_weights(model))
    write_json(folder / "config.json", description)


def own_weights(model: SaliencyModel) -> dict[str, Tensor]:
    """All of the state but a frozen backbone's, which is fetched again on loading."""
    frozen = {name for name, weight in model.named_parameters() if not weight.requires_grad}
    return {name: value for name, value in model.state_dict().items() if name not in frozen}


def load_weights(model: SaliencyModel, weights: Mapping[str, Tensor], source: Path) -> None:
    wanted = own_weights(model)
    for name in sorted(wanted.keys() | weights.keys()):
        if name not in wanted or name not in weights or wanted[name].shape != weights[name].shape:
            raise PopoutError(f"{source}: does not fit these model settings, from {name} on")
    model.load_state_dict(weights, strict=False)


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], notes: dict[str, str] | None = None
) -> None:
    """Refuses values that are not finite, so they never take the place of a good file."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    for name, tensor in plain.items():
        if not torch.isfinite(tensor).all():
            raise PopoutError(f"{path}: was left as it is, because {name} is no longer finite")
    with replacing(path) as draft:
        try:
            draft.touch()
            usual = draft.stat().st_mode
            save_file(plain, draft, notes)
            draft.chmod(usual)  # safetensors leaves a file that only its owner can read
        except SafetensorError as error:
            raise OSError(first_line(error)) from error


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except (OSError, SafetensorError) as error:
        raise PopoutError(f"{path}: is truncated or unreadable ({first_line(error)})") from error
