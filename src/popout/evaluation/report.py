"""The page that `evaluate --report` writes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from popout.data.dataset import open_dataset
from popout.data.images import read_photo, resize, size_of
from popout.data.masks import read_map, read_mask
from popout.evaluation.results import Evaluation, Scores
from popout.reports.page import Card, Chart, Gallery, write_page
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
    photos = {}
    masks = scores.worst[0][1].masks[0].parent
    with suppress(PopoutError):  # masks need not have their photos beside them
        samples = open_dataset(masks.absolute().parent, ["mask"]).samples
        photos = {sample.masks[0]: sample.photo for sample in samples if sample.masks}
    for s, case in scores.worst:
        pictures, truth = {}, read_mask(case.masks[0]) * np.uint8(255)
        with suppress(PopoutError, KeyError):
            pictures["photo"] = read_photo(photos[case.masks[0].absolute()])
        pictures |= {
            "truth": truth,
            "prediction": resize(read_map(case.predictions[0]), size_of(truth)),
        }
        yield Card(case.masks[0].stem, f"S {s:.3f}", pictures)
