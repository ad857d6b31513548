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

Table = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    kind: str
    model: ModelConfig
    training: TrainConfig
    start: StoredModel | None

    def tables(self) -> dict[str, Table]:
        return {
            "model": {"name": self.kind, **as_table(self.model)},
            "train": as_table(self.training),
        }

    def build(self) -> SaliencyModel:
        torch.manual_seed(self.training.seed)
        if self.start:
            return self.start.load(as_table(self.model))
        return MODELS[self.kind].build(self.model, self.training.pretrained)


def make_plan(model: Table, training: Table, start: StoredModel | None) -> Plan:
    model, training = _migrated(model, training)
    name = model.pop("name", start.kind if start else DEFAULT_MODEL)
    require_choice(name, MODELS, "model")
    if start and name != start.kind:
        raise PopoutError(f"{start.folder}: holds {start.kind}, not {name}; drop --model")
    kind = MODELS[name]
    schedule = updated(TrainConfig(), {**kind.training, **training}, "train")
    if not schedule.pretrained and "doubt_labels" not in training:
        schedule = replace(schedule, doubt_labels=False)  # random features know nothing alike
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
    if not config.geometry and "colour_fault_share" not in training:
        schedule = replace(schedule, colour_fault_share=0.0)  # it could not make up for them
    return Plan(name, config, schedule, start)


def _migrated(model: Table, training: Table) -> tuple[Table, Table]:
    """A format 1 run's `settings.toml` as today's settings. It is known by `doubted_sets`."""
    if training.get("second_opinion"):
        raise PopoutError(
            "train.second_opinion and train.doubted_sets are gone, as train now finds doubtful "
            "labels by itself; remove both"
        )
    if "doubted_sets" not in training:
        return model, training
    kept = {name: value for name, value in training.items() if name != "doubted_sets"}
    return {"geometry": False, **model}, {"doubt_labels": False, **kept}
