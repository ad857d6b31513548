"""The page that `evaluate --report` writes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from popout.data.dataset import MaskSource, open_dataset, path_of
from popout.data.images import read_photo, resize, size_of
from popout.data.imports.annotation import Annotation
from popout.data.roles import folder_role
from popout.evaluation.results import Case, Evaluation, Scores
from popout.reports.charts import Chart
from popout.reports.page import Card, Gallery, write_page
from popout.runtime.errors import PopoutError


def write_report(path: Path, evaluation: Evaluation) -> None:
    charts = []
    for name in dict.fromkeys(row.dataset for row in evaluation.rows):
        rows = [row for row in evaluation.rows if row.dataset == name]
        charts += [
            Chart(
                f"Precision and recall on {name}",
                "recall",
                "precision",
                {r.method: (r.recall, r.precision) for r in rows},
            ),
            Chart(
                f"F on {name}",
                "threshold",
                "F",
                {r.method: (np.arange(256), r.f_curve) for r in rows},
            ),
        ]
    galleries = [
        Gallery(f"Worst cases of {r.method} on {r.dataset}", _worst(r)) for r in evaluation.rows
    ]
    summary = "Lower is better for MAE, and higher for the rest."
    if evaluation.failures:
        summary += f" {len(evaluation.failures)} files could not be scored and are left out."
    write_page(
        path, "Evaluation", summary, table=evaluation.table(), charts=charts, galleries=galleries
    )


def _worst(scores: Scores) -> Iterator[Card]:
    photos = _photos(scores.worst[0][1])
    for s, case in scores.worst:
        prediction, truth = case.read()
        pictures = {}
        with suppress(PopoutError, KeyError):
            pictures["photo"] = read_photo(photos[_key(case.masks[0])])
        pictures |= {
            "truth": truth.mask * np.uint8(255),
            "prediction": resize(prediction, size_of(truth.mask)),
        }
        yield Card(case.stem, f"S {s:.3f}", pictures)


def _photos(case: Case) -> dict[tuple[Path, str], Path]:
    """The photos of the data set that this case's mask belongs to, if it belongs to one."""
    mask = path_of(case.masks[0]).absolute()
    above = mask.parents[: case.stem.count("/") + 2]
    roots = [folder.parent for folder in above if folder_role(folder.name, prefix="(.+_)?")]
    for root in roots or [mask.parent]:
        with suppress(PopoutError):
            samples = open_dataset(root, ["mask"]).samples
            return {_key(sample.masks[0]): sample.photo for sample in samples if sample.masks}
    return {}


def _key(mask: MaskSource) -> tuple[Path, str]:
    return path_of(mask).absolute(), mask.image if isinstance(mask, Annotation) else ""
