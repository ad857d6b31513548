"""A run's `report.html`."""

from pathlib import Path

import numpy as np

from popout.reports.charts import Chart
from popout.reports.page import Card, Gallery, write_page
from popout.training.run_folder import History

_SCORES = {"s": "S", "iou": "IoU", "strokes": "stroke accuracy", "mae": "MAE"}


def write_report(
    folder: Path, history: History, total: int, saved: int, pictures: list[list[np.ndarray]]
) -> None:
    parts = np.array_split(np.arange(history.step), min(history.step, 150))
    losses = np.array(history.losses)
    curve = [part[-1] + 1 for part in parts], [losses[part].mean() for part in parts]
    charts = [Chart("Loss", "step", "loss", {"training": curve})]
    summary = f"Step {history.step} of {total}. The saved model is from step {saved}."
    if history.validations:
        steps = [row["step"] for row in history.validations]
        lines = {
            name: (steps, [row[key] for row in history.validations])
            for key, name in _SCORES.items()
        }
        charts.append(Chart("Hold-out, against its labels", "step", "score", lines))
        summary += f" Its hold-out S is {lines['S'][1][steps.index(saved)]:.3f}."
    cards = [
        Card(f"Hold-out image {number}", "", {"label": label, "prediction": prediction})
        for number, (label, prediction) in enumerate(pictures, 1)
    ]
    galleries = [Gallery(f"Predictions at step {history.step}", cards)] if cards else []
    write_page(
        folder / "report.html",
        f"Training: {folder.resolve().name}",
        summary,
        charts=charts,
        galleries=galleries,
    )
