"""Scores over whole sets, and their tables."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popout.data.dataset import MaskSource, truth_of
from popout.data.images import size_of
from popout.data.masks import Truth, read_map
from popout.data.pairing import only
from popout.evaluation.metrics import MapScores
from popout.runtime.errors import PopoutError
from popout.runtime.progress import printable
from popout.runtime.tables import as_csv, as_latex, as_markdown

COLUMNS = {
    "mae": "MAE",
    "s": "S",
    "wf": "weighted F",
    "f_max": "max F",
    "f_mean": "mean F",
    "f_adaptive": "adaptive F",
    "e_max": "max E",
    "e_mean": "mean E",
    "e_adaptive": "adaptive E",
    "iou": "IoU",
}


class Case(NamedTuple):
    """The files of one stem. Each list should hold one."""

    stem: str
    predictions: list[Path]
    masks: list[MaskSource]

    def read(self) -> tuple[np.ndarray, Truth]:
        prediction = read_map(only(self.predictions))
        return prediction, truth_of(only(self.masks), size_of(prediction))


@dataclass(frozen=True)
class Scores:
    """One method on one set. Curves are means over images, for thresholds 0 to 255."""

    method: str
    dataset: str
    values: dict[str, float]
    count: int
    precision: np.ndarray
    recall: np.ndarray
    f_curve: np.ndarray
    worst: list[tuple[float, Case]]


@dataclass
class Tally:
    sums: dict[str, Any] = field(default_factory=dict)
    cases: list[tuple[float, Case]] = field(default_factory=list)

    def add(self, case: Case, scores: MapScores) -> None:
        for name, value in vars(scores).items():
            self.sums[name] = self.sums.get(name, 0) + value
        self.cases.append((scores.s, case))

    def finish(self, method: str, dataset: str) -> Scores:
        means = {name: total / len(self.cases) for name, total in self.sums.items()}
        for name in "fe":
            means |= {
                f"{name}_max": means[f"{name}_curve"].max(),
                f"{name}_mean": means[f"{name}_curve"].mean(),
            }
        values = {name: float(means[name]) for name in COLUMNS}
        curves = means["precision"], means["recall"], means["f_curve"]
        return Scores(method, dataset, values, len(self.cases), *curves, sorted(self.cases)[:12])


@dataclass(frozen=True)
class Evaluation:
    """With one method and one set, `evaluation["s"]` is that score. `failures` were not scored."""

    rows: list[Scores]
    failures: list[str]

    def __getitem__(self, name: str) -> float:
        if len(self.rows) > 1:
            raise PopoutError(
                "there are several methods or sets; read each one's scores from .rows"
            )
        return self.as_json()[name]

    def __str__(self) -> str:
        """Scores down and methods across, which fits a terminal."""
        columns = [[printable(cell) for cell in row] for row in self.table()]
        padded = [
            [(cell.rjust if index else cell.ljust)(max(map(len, column))) for cell in column]
            for index, column in enumerate(columns)
        ]
        return "\n".join("  ".join(line) for line in zip(*padded, strict=True))

    def as_json(self) -> dict[str, Any]:
        scores = [{**row.values, "count": row.count} for row in self.rows]
        results = [
            {"method": r.method, "set": r.dataset, **s}
            for r, s in zip(self.rows, scores, strict=True)
        ]
        return {
            **(scores[0] if len(scores) == 1 else {}),
            "results": results,
            "failures": self.failures,
        }

    def table(self, digits: int = 3) -> list[list[str]]:
        body = [
            [
                row.method,
                row.dataset,
                *(f"{v:.{digits}f}" for v in row.values.values()),
                str(row.count),
            ]
            for row in self.rows
        ]
        return [["method", "set", *COLUMNS.values(), "images"], *body]

    def as_text(self, suffix: str) -> str:
        if suffix == ".csv":
            return as_csv(self.table(6))
        return as_markdown(self.table()) if suffix == ".md" else as_latex(self.table(), 2)
