"""Tables as text, in which a name stays a name."""

import csv
import io
import re
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]
_FORMULA = r"'*[-=+@\t\r]"
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "\n": " "}


def as_csv(rows: Rows) -> str:
    """A cell that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{c}" if re.match(_FORMULA, c) else c for c in row] for row in rows
    )
    return text.getvalue()


def from_cell(cell: str) -> str:
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell


def as_markdown(rows: Rows) -> str:
    header, *body = (
        [re.sub(r"[\\`*_|<>\[\]&~$]", r"\\\g<0>", " ".join(c.splitlines())) for c in row]
        for row in rows
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def as_latex(rows: Rows, text_columns: int) -> str:
    def escaped(cell: str) -> str:
        return "".join(_LATEX.get(c) or (f"\\{c}" if c in "&%$#_{}" else c) for c in cell)

    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    columns = "l" * text_columns + "r" * (len(rows[0]) - text_columns)
    lines = (
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        header,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
    )
    return "\n".join(lines) + "\n"
