"""The training loop."""

import math
import time
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from torch.nn.parallel import DistributedDataParallel

from popout.models.base import SaliencyModel
from popout.runtime.cache import seed_from
from popout.runtime.device import autocast
from popout.runtime.errors import PopoutError
from popout.runtime.jobs import cores, in_threads
from popout.runtime.progress import progress, say
from popout.training.batches import Batch, Batches
from popout.training.config import TrainConfig
from popout.training.examples import Example
from popout.training.report import write_report
from popout.training.run_folder import History, RunFolder
from popout.training.validation import validate

_CHECKPOINT_SECONDS = 120
_ENOUGH_TO_CHOOSE = 10  # fewer images would pick a half-trained model by chance


@dataclass
class Trainer:
    """The device and its precision are popout's choice. A launcher only supplies the processes."""

    processes: PartialState
    device: torch.device
    model: SaliencyModel
    kind: str
    config: TrainConfig
    run: RunFolder
    origin: str

    def __post_init__(self) -> None:
        self.model.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        if self.config.recompute:
            for backbone in self.model.backbones:
                backbone.recompute_activations()
        self.optimizer = self._optimizer()
        self.history = self.run.restore(self.model, self.optimizer, self.origin)
        is_shared = self.processes.num_processes > 1
        self.parallel = DistributedDataParallel(self.model) if is_shared else self.model

    def fit(self, examples: list[Example], held_out: list[Example]) -> History:
        processes, config, history = self.processes, self.config, self.history
        batches = Batches(
            examples,
            config,
            self.model.config,
            processes.process_index,
            processes.num_processes,
        )
        total = config.total_steps(batches.per_epoch)
        reviews = {
            math.ceil(total * (i + 1) / config.validations) for i in range(config.validations)
        }
        if history.step:
            state = "already finished" if history.step == total else "resuming"
            say(f"{self.run.path}: {state} at step {history.step}")
        processes.wait_for_everyone()  # nobody may save before everybody has restored
        if processes.is_main_process:
            if history.step == 0:
                self._checkpoint()
            else:
                self._replace_lost_files(held_out, total, history.step in reviews)
        saved = time.monotonic()
        loaders = 1 if self.device.type == "cpu" else min(cores(), 8)
        with progress("Training", total, history.step) as advance:
            for batch in in_threads(batches.__getitem__, range(history.step, total), loaders):
                history.losses.append(self._step(batch, total))
                recent = history.losses[-20:]
                advance(f"loss {sum(recent) / len(recent):.3f}")
                if not processes.is_main_process:
                    continue
                if history.step in reviews:
                    self._review(held_out, total)
                if history.step in reviews or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                    self._checkpoint()
                    saved = time.monotonic()
        processes.wait_for_everyone()
        return history

    def _optimizer(self) -> torch.optim.Optimizer:
        """AdamW. Weights that start from a backbone's may learn slower, and only matrices decay."""
        inherited = {
            weight for backbone in self.model.backbones for weight in backbone.timm_parameters()
        }
        groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
        for name, weight in self.model.named_parameters():
            if weight.requires_grad:
                share = (
                    self.config.backbone_share
                    if weight in inherited and self.config.pretrained
                    else 1.0
                )
                decays = name.endswith("weight") and weight.ndim > 1
                groups.setdefault((share, self.config.weight_decay * decays), []).append(weight)
        return torch.optim.AdamW(
            [
                {"params": w, "share": share, "weight_decay": decay}
                for (share, decay), w in groups.items()
            ],
            fused=True,
        )

    def _step(self, batch: Batch, total: int) -> float:
        step, config = self.history.step, self.config
        torch.manual_seed(seed_from(config.seed, step, self.processes.process_index))
        for group in self.optimizer.param_groups:
            group["lr"] = config.learning_rate * group["share"] * config.rate_factor(step, total)
        with autocast(self.device):
            loss = self.parallel(*batch.to(self.device))
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        value = float(reduce(loss.detach(), "mean"))
        if not math.isfinite(value + float(norm)):
            raise PopoutError(
                f"{self.run.path}: the loss is not finite at step {step + 1}, and the last good "
                "checkpoint is kept; start again with a lower train.learning_rate"
            )
        self.optimizer.step()
        self.optimizer.zero_grad()
        return round(value, 5)

    def _review(self, held_out: list[Example], total: int) -> None:
        """Validates, and keeps the model unless a large enough hold-out prefers an earlier one."""
        history, pictures = self.history, list[Any]()
        if held_out:
            with autocast(self.device):
                scores, pictures = validate(self.model, held_out, self.device)
            earlier = [row for row in history.validations if row["step"] < history.step]
            history.validations = [*earlier, {"step": history.step, **scores}]
            say(f"Step {history.step}: hold-out S {scores['s']:.3f}, MAE {scores['mae']:.3f}")
        saved = history.best_step if len(held_out) >= _ENOUGH_TO_CHOOSE else history.step
        if saved == history.step:
            self.run.save_model(self.model, self.kind)
        write_report(self.run.path, history, total, saved, pictures)

    def _replace_lost_files(self, held_out: list[Example], total: int, is_review: bool) -> None:
        """Makes again from the checkpoint what has gone, unless a later review will."""
        history, has_weights = self.history, self.run.has_weights()
        if has_weights:
            self.run.restore_description(self.model, self.kind)
        else:
            history.first_choice = history.step
        if is_review and not (has_weights and self.run.has_report()):
            self._review(held_out, total)
            self._checkpoint()
            if not has_weights:
                say(f"{self.run.path}: the model was gone, and is rebuilt from the checkpoint")

    def _checkpoint(self) -> None:
        self.run.save(self.model, self.optimizer, self.history, self.origin)
