"""The table of confidences that stands beside a folder's labels."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from popout.data.scribbles import OBJECT
from popout.labeling.result import Label
from popout.runtime.errors import PopoutError, first_line
from popout.runtime.files import write_text
from popout.runtime.tables import as_csv, from_cell

TABLE_NAME = "confidence.csv"
NOTHING_FOUND = "empty: the object strokes gave nothing"
ONLY_BACKGROUND = "empty: only background strokes"
MENDED = "mended by hand"


class Rating(NamedTuple):
    """A row of the table. An empty label has confidence 0 here, so that it is looked at."""

    confidence: float
    note: str = ""

    @property
    def weight(self) -> float:
        """The confidence for training, to which a label that is meant to be empty is sure."""
        return 1.0 if self.note == ONLY_BACKGROUND else self.confidence


def rate(label: Label, scribble: np.ndarray) -> Rating:
    on_object = scribble == OBJECT
    if not on_object.any():
        return Rating(0.0, ONLY_BACKGROUND)
    is_bare_stroke = label.confidence == 0 and not (label.mask & ~on_object).any()
    if is_bare_stroke or not label.mask.any():
        return Rating(0.0, NOTHING_FOUND)
    return Rating(label.confidence)


def rank(ratings: Mapping[str, Rating]) -> list[str]:
    """The names, least confident first."""
    return sorted(ratings, key=lambda name: (ratings[name].confidence, ratings[name].weight, name))


def write_ratings(path: Path, ratings: Mapping[str, Rating]) -> None:
    rows = [(n, f"{ratings[n].confidence:.4f}", ratings[n].note) for n in rank(ratings)]
    write_text(path, as_csv([("name", "confidence", "note"), *rows]))


def read_confidences(folder: Path) -> dict[str, float]:
    """Each label's confidence as `Label.confidence` had it. Empty if there is no table."""
    return {name: rating.weight for name, rating in read_ratings(folder / TABLE_NAME).items()}


def read_ratings(path: Path) -> dict[str, Rating]:
    """Empty if there is no table. The column `note` may be missing."""
    if not path.exists():
        return {}
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if any(row.values())]
        found = {
            from_cell(row["name"]): Rating(float(row["confidence"]), row.get("note") or "")
            for row in rows
        }
        if not all(0 <= rating.confidence <= 1 for rating in found.values()):
            raise ValueError("a confidence is outside 0..1")
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        raise PopoutError(
            f"{path}: is not UTF-8 with the comma-separated columns name and confidence "
            f"({first_line(error)}); mend or remove it"
        ) from error
    return found
