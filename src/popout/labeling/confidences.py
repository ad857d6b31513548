"""The table of confidences that stands beside a folder's labels."""

import csv
from pathlib import Path

from popout.runtime.errors import PopoutError, first_line
from popout.runtime.files import write_text
from popout.runtime.tables import as_csv, from_cell

TABLE_NAME = "confidence.csv"


def write_confidences(folder: Path, confidences: dict[str, float]) -> None:
    """Least confident first."""
    ranked = sorted(confidences.items(), key=lambda row: (row[1], row[0]))
    write_text(
        folder / TABLE_NAME, as_csv([("name", "confidence"), *((n, f"{c:.4f}") for n, c in ranked)])
    )


def read_confidences(folder: Path) -> dict[str, float]:
    """Empty if there is no table."""
    path = folder / TABLE_NAME
    if not path.exists():
        return {}
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if any(row.values())]
        found = {from_cell(row["name"]): float(row["confidence"]) for row in rows}
        if not all(0 <= value <= 1 for value in found.values()):
            raise ValueError("a confidence is outside 0..1")
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        raise PopoutError(
            f"{path}: is not UTF-8 with the comma-separated columns name and confidence "
            f"({first_line(error)}); mend or remove it"
        ) from error
    return found
