"""The `train` verb."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.labeling.labeler import Labeler
from popout.models.base import SaliencyModel
from popout.models.pretrained import HOW_TO_GIVE_BACKBONE
from popout.models.store import find_model
from popout.runtime.cache import digest
from popout.runtime.device import pick_device
from popout.runtime.errors import PopoutError
from popout.runtime.hub import DownloadError
from popout.runtime.jobs import Outcome
from popout.runtime.processes import join_processes
from popout.runtime.progress import counted, say
from popout.runtime.settings import (
    ConfigLike,
    given,
    read_config,
)
from popout.training.doubts import without_doubted
from popout.training.examples import hold_out, prepare_examples
from popout.training.loop import Trainer
from popout.training.plan import Plan, make_plan
from popout.training.run_folder import RunFolder
from popout.training.supervision import choose_supervision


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
    device: str | None = None,
    depth_near: Near | None = None,
    depth_scale: float | None = None,
    intrinsics: Intrinsics | None = None,
) -> Outcome:
    """Trains a detector on one or more data folders, or resumes the run in `output`.

    Arguments are those of `popout train`, and win over `config`. Afterwards `output` loads
    with `Detector.from_pretrained`.
    """
    tables = read_config(config)
    plan = make_plan(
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
        Labeler(recipe, sam, tables, device=device),
        DepthOptions(depth_near, depth_scale, intrinsics),
    )
    settings = {"label": source.settings, **plan.tables()}
    settings["train"]["supervision"] = source.kind
    run = RunFolder(Path(output))
    run.require_same(settings)
    say(
        *(note for each in source.sets for note in each.notes),
        f"Training {plan.kind} from {source.description}",
    )
    processes, place = join_processes(device), pick_device(device)
    with (
        torch.inference_mode(False),  # whatever the caller has turned off
        torch.enable_grad(),
        torch.random.fork_rng([place] if place.type == "cuda" else []),
        ExitStack() as held,
    ):
        network = _build(plan)  # before labelling, so that a bad backbone fails at once
        inputs = [folder for each in source.sets for folder in each.inputs]
        held.enter_context(run.occupied(settings, inputs))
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
            left_out = counted(len(failures), "image")
            say(f"Leaving out {left_out}, listed at the end, such as {failures[0]}")
        start = plan.start and (plan.start.folder / "model.safetensors").read_bytes()
        origin = digest([example.key for example in examples], start, processes.num_processes)
        if plan.training.doubt_labels and source.kind == "scribble":
            examples = without_doubted(examples, network, place)
        trainer = Trainer(processes, place, network, plan.kind, plan.training, run, origin)
        if processes.is_main_process:
            run.write_settings(settings)
        trainer.fit(*hold_out(examples, plan.training.holdout, plan.training.seed))
    return Outcome(
        run.path, len(examples), [p for each in source.sets for p in each.problems] + failures
    )


def _build(plan: Plan) -> SaliencyModel:
    try:
        return plan.build()
    except DownloadError as error:
        if plan.start:
            raise
        raise DownloadError(f"{error}, or {HOW_TO_GIVE_BACKBONE}") from error
