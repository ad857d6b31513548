"""The models that `--model` can name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from popout.models.base import ModelConfig, SaliencyModel
from popout.models.casgnn.model import CasGnn, CasGnnConfig
from popout.models.s2diff.config import FAST, S2DiffConfig
from popout.models.s2diff.model import S2Diff


@dataclass(frozen=True)
class ModelKind:
    """`build(config, pretrained)` makes one; `training` overrides the [train] defaults."""

    build: Callable[[Any, bool], SaliencyModel]
    config: ModelConfig
    training: Mapping[str, Any] = field(default_factory=dict)


DEFAULT_MODEL = "s2diff-fast"
MODELS = {
    "s2diff-fast": ModelKind(
        S2Diff,
        FAST,
        {
            "epochs": 12,
            "min_steps": 120,
            "learning_rate": 2e-3,
            "backbone_share": 0.3,
            "weight_decay": 0.05,
            "warmup": 0.03,
            "rotation": 6.0,
            "zoom": 0.25,
            "depth_faults": True,
            "empty_share": 0.02,
            "twin_share": 0.04,
            "colour_fault_share": 0.1,
            "weigh_by_confidence": True,
            "doubt_labels": True,
        },
    ),
    "s2diff": ModelKind(S2Diff, S2DiffConfig()),
    "casgnn": ModelKind(
        CasGnn,
        CasGnnConfig(),
        {"epochs": 40, "learning_rate": 1e-3, "backbone_share": 0.1, "warmup": 0.03},
    ),
}
