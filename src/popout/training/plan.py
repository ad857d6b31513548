"""What a run will train and how: defaults, a starting model and the user's settings, merged."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from popout.models.base import ModelConfig, SaliencyModel
from popout.models.pretrained import is_named, is_plain_vit
from popout.models.registry import DEFAULT_MODEL, MODELS
from popout.models.store import StoredModel
from popout.runtime.errors import PopoutError
from popout.runtime.settings import as_table, require_choice, updated
from popout.training.config import TrainConfig


@dataclass(frozen=True)
class Plan:
    kind: str
    model: ModelConfig
    training: TrainConfig
    start: StoredModel | None

    def tables(self) -> dict[str, dict[str, Any]]:
        return {
            "model": {"name": self.kind, **as_table(self.model)},
            "train": as_table(self.training),
        }

    def build(self) -> SaliencyModel:
        torch.manual_seed(self.training.seed)
        if self.start:
            return self.start.load(as_table(self.model))
        return MODELS[self.kind].build(self.model, self.training.pretrained)


def make_plan(model: dict[str, Any], training: dict[str, Any], start: StoredModel | None) -> Plan:
    name = model.pop("name", start.kind if start else DEFAULT_MODEL)
    require_choice(name, MODELS, "model")
    if start and name != start.kind:
        raise PopoutError(f"{start.folder}: holds {start.kind}, not {name}; drop --model")
    kind = MODELS[name]
    schedule = updated(TrainConfig(), {**kind.training, **training}, "train")
    if "min_steps" not in training and training.keys() & {"epochs", "max_steps"}:
        # A length that was asked for is kept to exactly.
        asked = None if "epochs" in training else schedule.max_steps
        schedule = replace(schedule, min_steps=asked or 1)
    for key in ("backbone", "depth_backbone"):
        if (
            isinstance(model.get(key), str)
            and not is_named(model[key])
            and Path(model[key]).is_dir()
        ):
            model[key] = str(Path(model[key]).resolve())  # the run may be loaded from elsewhere
    if start:
        model = start.settings | model
    elif not schedule.pretrained or not is_plain_vit(model.get("backbone", kind.config.backbone)):
        model = {"tuned_blocks": None, **model}  # only a pretrained ViT is frozen by default
    config = updated(kind.config, model, "model")
    if config.tuned_blocks is not None and not schedule.pretrained:
        raise PopoutError(
            "--no-pretrained leaves nothing worth freezing; drop model.tuned_blocks and --from"
        )
    return Plan(name, config, schedule, start)
