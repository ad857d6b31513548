"""The `train` verb."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, InitProcessGroupKwargs

from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.labeling.labeler import Labeler
from popout.models.base import ModelConfig, SaliencyModel
from popout.models.pretrained import is_named, is_plain_vit
from popout.models.registry import DEFAULT_MODEL, MODELS
from popout.models.store import StoredModel, find_model
from popout.runtime.cache import digest
from popout.runtime.device import pick_device
from popout.runtime.errors import PopoutError
from popout.runtime.files import prepare_output
from popout.runtime.jobs import Outcome
from popout.runtime.progress import say
from popout.runtime.settings import (
    ConfigLike,
    as_table,
    given,
    read_config,
    require_choice,
    updated,
)
from popout.training.config import TrainConfig
from popout.training.examples import hold_out, prepare_examples
from popout.training.loop import Trainer
from popout.training.run_folder import FILES, RunFolder
from popout.training.supervision import choose_supervision


@dataclass(frozen=True)
class _Plan:
    kind: str
    model: ModelConfig
    training: TrainConfig
    start: StoredModel | None

    def build(self) -> SaliencyModel:
        torch.manual_seed(self.training.seed)
        if self.start:
            return self.start.load(as_table(self.model))
        return MODELS[self.kind].build(self.model, self.training.pretrained)


def train(
    data: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    model: str | None = None,
    backbone: str | None = None,
    pretrained: bool | None = None,
    size: int | None = None,
    epochs: int | None = None,
    max_steps: int | None = None,
    batch_size: int | None = None,
    from_model: str | Path | None = None,
    config: ConfigLike = None,
    supervision: str | None = None,
    recipe: str | None = None,
    sam: str | Path | None = None,
    labels: str | Path | None = None,
    depth_near: Near | None = None,
    depth_scale: float | None = None,
    intrinsics: Intrinsics | None = None,
) -> Outcome:
    """Trains a detector on one or more data folders, or resumes the run in `output`.

    Arguments are those of `popout train`, and win over `config`. Afterwards `output` loads
    with `Detector.from_pretrained`.
    """
    tables = read_config(config)
    plan = _plan(
        tables["model"] | given(name=model, backbone=backbone, size=size),
        tables["train"]
        | given(
            pretrained=pretrained,
            epochs=epochs,
            max_steps=max_steps,
            batch_size=batch_size,
            supervision=supervision,
        ),
        None if from_model is None else find_model(from_model),
    )
    source = choose_supervision(
        [data] if isinstance(data, str | Path) else data,
        plan.training.supervision,
        None if labels is None else Path(labels),
        Labeler(recipe, sam, tables),
        DepthOptions(depth_near, depth_scale, intrinsics),
    )
    settings = {
        "label": source.settings,
        "model": {"name": plan.kind, **as_table(plan.model)},
        "train": as_table(plan.training) | {"supervision": source.kind},
    }
    run = RunFolder(Path(output))
    run.require_same(settings)
    say(
        *(note for each in source.sets for note in each.notes),
        f"Training {plan.kind} from {source.description}",
    )
    accelerator = Accelerator(
        cpu=pick_device().type == "cpu",
        kwargs_handlers=[InitProcessGroupKwargs(timeout=timedelta(days=2))],  # labelling is slow
    )
    with torch.random.fork_rng([accelerator.device] if accelerator.device.type == "cuda" else []):
        network = plan.build()  # before labelling, so that a bad backbone fails at once
        prepare_output(run.path, [folder for each in source.sets for folder in each.inputs], FILES)
        samples = [(each, sample) for each in source.sets for sample in each.samples]
        examples, failures = prepare_examples(
            samples,
            source.label,
            source.kind == "scribble",
            plan.model.size,
            run.scratch / "examples",
        )
        if not examples:
            raise PopoutError(f"no image can be trained on; the first fault is {failures[0]}")
        if failures:
            say(f"Leaving out {len(failures)} images, listed at the end, such as {failures[0]}")
        start = plan.start and (plan.start.folder / "model.safetensors").read_bytes()
        origin = digest([example.key for example in examples], start, accelerator.num_processes)
        trainer = Trainer(accelerator, network, plan.kind, plan.training, run, origin)
        if accelerator.is_main_process:
            run.write_settings(settings)
        trainer.fit(*hold_out(examples, plan.training.holdout, plan.training.seed))
    if accelerator.is_main_process:
        run.clear_scratch()
    return Outcome(
        run.path, len(examples), [p for each in source.sets for p in each.problems] + failures
    )


def _plan(model: dict[str, Any], training: dict[str, Any], start: StoredModel | None) -> _Plan:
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
    return _Plan(name, config, schedule, start)
