"""Deciding where a run's dense labels come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from popout.data.dataset import DataSet, Sample, attach_masks, named_maps, open_dataset
from popout.data.depth import DepthOptions
from popout.data.layout import find_layout
from popout.data.scene import Scene
from popout.labeling.cached import CachedLabeler
from popout.labeling.confidences import read_confidences
from popout.labeling.labeler import Labeler
from popout.labeling.mends import describe_mends, is_mended
from popout.labeling.result import Label
from popout.labeling.scribbled import drop_empty_scribbles, note_left_out
from popout.runtime.errors import PopoutError
from popout.runtime.record import Record


@dataclass(frozen=True)
class Supervision:
    """`settings` are the labeller's, if it is used."""

    kind: str
    description: str
    sets: list[DataSet]
    label: Callable[[Sample, Scene], Label]
    settings: dict[str, Any]


def choose_supervision(
    paths: Sequence[str | Path],
    asked: str | None,
    labels: Path | None,
    labeler: Labeler,
    options: DepthOptions,
) -> Supervision:
    if asked == "mask" and labels:
        raise PopoutError("--labels stands in for the labeller; drop it or --supervision mask")
    sets = [
        open_dataset(p, ["depth"] if asked == "mask" else ["depth", "scribble"], options)
        for p in paths
    ]
    for data in sets:
        drop_empty_scribbles(data)
    if labels:
        return _from_folder(sets, labels)
    if (asked or _guess(sets)) == "scribble":
        _leave_out_unscribbled(sets)
        description = f"scribbles, labelled by {labeler.describe()}"
        return Supervision(
            "scribble", description, sets, CachedLabeler(labeler), labeler.settings()
        )
    for data in sets:
        attach_masks(data, find_layout(data.root))
    return Supervision(
        "mask",
        "dense masks",
        sets,
        lambda sample, scene: Label(sample.read_mask(scene.size), 1.0),
        {},
    )


def _leave_out_unscribbled(sets: list[DataSet]) -> None:
    """A photo that has been given a label needs no scribble."""
    for data in sets:
        used = [sample for sample in data.samples if sample.scribbles or sample.masks]
        note_left_out(data, len(used))
        data.samples = used
    if not any(data.samples for data in sets):
        problems = [problem for data in sets for problem in data.problems]
        cause = problems[0] if problems else "draw some with popout annotate"
        raise PopoutError(f"{sets[0].root}: no photo has a scribble; {cause}")


def _guess(sets: list[DataSet]) -> str:
    drawn = [sample.has_strokes for data in sets for sample in data.samples]
    if all(drawn):
        return "scribble"
    has_masks = any(find_layout(data.root).mask_candidates for data in sets)
    if any(drawn) and has_masks:
        raise PopoutError(
            f"{sets[0].root}: {sum(drawn)} of {len(drawn)} images have scribbles, and there are "
            "masks too; choose with --supervision scribble or --supervision mask"
        )
    if not any(drawn) and not has_masks:
        raise PopoutError(
            f"{sets[0].root}: has no scribbles or masks; draw some with popout annotate"
        )
    return "mask" if has_masks else "scribble"


def _from_folder(sets: list[DataSet], folder: Path) -> Supervision:
    owners: dict[str, Path] = {}
    for data in sets:
        data.attach("masks", named_maps(folder), report=False)
        for sample in data.samples:
            if owners.setdefault(sample.stem, data.root) != data.root:
                raise PopoutError(
                    f"{sample.photo}: {owners[sample.stem]} has this name too, "
                    "so one --labels folder cannot serve both"
                )
    _leave_out_unscribbled(sets)
    weights = read_confidences(folder)
    record = Record(folder)
    mended = [f"{stem}.png" for stem in owners if is_mended(record, f"{stem}.png")]
    weights |= {name.removesuffix(".png"): 1.0 for name in mended}

    def label(sample: Sample, scene: Scene) -> Label:
        if not sample.masks:
            raise PopoutError(f"{sample.photo}: has no label in {folder}")
        return Label(sample.read_mask(scene.size), weights.get(sample.stem, 1.0))

    description = f"scribbles, with the labels in {folder}"
    if mended:
        description += f", which include {describe_mends(mended)}"
    return Supervision("scribble", description, sets, label, {})
