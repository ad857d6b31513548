"""Settings of a training run. The defaults are the S²Diff paper's; each model may change some."""

import math
from dataclasses import dataclass
from typing import Literal

from popout.runtime.settings import bounded


@dataclass(frozen=True)
class TrainConfig:
    """Each field is described in docs/settings.md."""

    supervision: Literal["scribble", "mask"] | None = None
    pretrained: bool = True
    epochs: int = bounded(150, 1)
    min_steps: int = bounded(1, 1)
    max_steps: int | None = bounded(None, 1)
    batch_size: int = bounded(8, 1)
    learning_rate: float = bounded(1e-4, 0)
    backbone_share: float = bounded(1.0, 0)
    weight_decay: float = bounded(0.01, 0)
    warmup: float = bounded(0.0, 0, 0.9)
    seed: int = bounded(42, 0)
    holdout: float = bounded(0.05, 0, 0.5)
    validations: int = bounded(10, 1)
    weigh_by_confidence: bool = False
    doubt_labels: bool = False
    depth_repeats: int = bounded(1, 1)
    recompute: bool = True

    flip: bool = True
    rotation: float = bounded(15.0, 0, 180)
    zoom: float = bounded(0.0, 0, 0.9)
    jitter: float = bounded(0.2, 0, 1)
    depth_faults: bool = False
    empty_share: float = bounded(0.0, 0, 0.5)
    twin_share: float = bounded(0.0, 0, 0.5)
    table_share: float = bounded(0.0, 0, 0.5)
    crowd_share: float = bounded(0.0, 0, 0.5)
    made_up_depth_share: float = bounded(0.0, 0, 1)
    colour_fault_share: float = bounded(0.0, 0, 1)
    wrong_depth_share: float = bounded(0.0, 0, 1)

    def total_steps(self, batches: int) -> int:
        steps = max(self.epochs * batches, self.min_steps)
        return min(steps, self.max_steps or steps)

    def rate_factor(self, step: int, total: int) -> float:
        """A linear warm-up, then a cosine to zero."""
        rise = min((step + 1) / max(self.warmup * total, 1), 1)
        return rise * (1 + math.cos(math.pi * step / total)) / 2
