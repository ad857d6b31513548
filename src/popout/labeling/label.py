"""The `label` verb."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from popout.data.dataset import DataSet, Sample, open_dataset
from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.images import shrink, write_png
from popout.data.masks import read_map
from popout.data.pictures import with_mask, with_strokes
from popout.data.scene import Scene, read_scene
from popout.labeling.cached import CachedLabeler
from popout.labeling.confidences import TABLE_NAME, write_confidences
from popout.labeling.labeler import Labeler
from popout.reports.page import THUMBNAIL_SIDE, Card, Gallery, write_page
from popout.runtime.errors import PopoutError
from popout.runtime.files import prepare_output
from popout.runtime.jobs import Outcome, Threaded, for_each, in_threads
from popout.runtime.processes import is_main_process
from popout.runtime.progress import counted, say
from popout.runtime.settings import ConfigLike

_REVIEWED = 200


def label(
    data: str | Path,
    output: str | Path,
    *,
    recipe: str | None = None,
    sam: str | Path | None = None,
    config: ConfigLike = None,
    depth_near: Near | None = None,
    depth_scale: float | None = None,
    intrinsics: Intrinsics | None = None,
) -> Outcome:
    """Writes a mask for each scribbled photo in `data`, `confidence.csv` and `review.html`.

    Labels are cached by content, so running it again only labels what is new or changed.
    """
    labeler, folder = Labeler(recipe, sam, config), Path(output)
    dataset = open_dataset(
        data, ["depth", "scribble"], DepthOptions(depth_near, depth_scale, intrinsics)
    )
    if not any(sample.scribbles for sample in dataset.samples):
        cause = dataset.problems[0] if dataset.problems else "draw some with popout annotate"
        raise PopoutError(f"{data}: no photo has a scribble; {cause}")
    prepare_output(folder, dataset.inputs, [*dataset.output_names(), TABLE_NAME, "review.html"])
    say(*dataset.notes, f"Labelling by {labeler.describe()}")
    cached = CachedLabeler(labeler)

    def read(sample: Sample) -> tuple[Sample, Scene]:
        return sample, sample.read(dataset.depth_options, scribble=True)

    def label_one(item: tuple[Sample, Scene]) -> tuple[str, float]:
        sample, result = item[0], cached(*item)
        write_png(folder / f"{sample.stem}.png", result.mask * np.uint8(255))
        return sample.stem, result.confidence

    results, failures = for_each(dataset.samples, "Labelling", Threaded(read, 1), label_one)
    if is_main_process():
        confidences = dict(results)
        write_confidences(folder, confidences)
        shown = min(len(results), _REVIEWED)
        summary = (
            f"{counted(len(results), 'label')} by {labeler.describe()}. Add strokes to mend one."
        )
        gallery = Gallery(
            f"The {shown} least confident, worst first", _cards(dataset, confidences, folder)
        )
        write_page(
            folder / "review.html",
            f"Labels: {dataset.root.resolve().name}",
            summary,
            galleries=[gallery],
        )
    return Outcome(folder, len(results), dataset.problems + failures)


def _cards(dataset: DataSet, confidences: dict[str, float], folder: Path) -> Iterator[Card]:
    def card(sample: Sample) -> Card:
        scene = read_scene(sample.photo, scribble=sample.scribble())
        photo, mask = shrink(scene.rgb, THUMBNAIL_SIDE), read_map(folder / f"{sample.stem}.png")
        pictures = {
            "photo": photo,
            "strokes": with_strokes(photo, scene.scribble),
            "mask": with_mask(photo, mask),
        }
        return Card(sample.stem, f"confidence {confidences[sample.stem]:.2f}", pictures)

    labelled = [sample for sample in dataset.samples if sample.stem in confidences]
    labelled.sort(key=lambda sample: (confidences[sample.stem], sample.stem))
    return in_threads(card, labelled[:_REVIEWED], 2)
