"""Reports: single HTML files with their pictures inside, so they open offline."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader

from popout.data.images import encode, shrink
from popout.runtime.files import replacing
from popout.runtime.tables import Rows

THUMBNAIL_SIDE = 320


@dataclass(frozen=True)
class Card:
    """One image's pictures side by side, each under its caption."""

    title: str
    note: str
    pictures: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Gallery:
    """`cards` may be a generator: each is written as it comes."""

    title: str
    cards: Iterable[Card]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[Sequence[float] | np.ndarray, Sequence[float] | np.ndarray]]


def write_page(
    path: Path,
    title: str,
    summary: str,
    *,
    table: Rows = (),
    charts: Sequence[Chart] = (),
    galleries: Sequence[Gallery] = (),
) -> None:
    pages = Environment(
        loader=PackageLoader("popout.reports", "."), autoescape=True, trim_blocks=True
    )
    pages.filters.update(thumbnail=_thumbnail, plot=_plot)
    stream = pages.get_template("page.html").stream(
        title=title, summary=summary, table=table, charts=charts, galleries=galleries
    )
    with replacing(path) as draft:
        stream.dump(str(draft), encoding="utf-8", errors="replace")


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _thumbnail(picture: np.ndarray) -> str:
    return _address("jpeg", encode(shrink(picture, THUMBNAIL_SIDE), ".jpg"))


def _plot(chart: Chart) -> str:
    from matplotlib.figure import Figure

    figure = Figure((5.2, 3.5), layout="constrained")
    axes = figure.subplots()
    lines = [
        axes.plot(x, y, marker="o" if len(x) <= 30 else "", ms=4)[0]
        for x, y in chart.lines.values()
    ]
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    for text, name in zip(
        axes.legend(lines, ["-"] * len(lines), frameon=False).texts, chart.lines, strict=True
    ):
        text.set(text=name, parse_math=False)
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    return _address("svg+xml", drawing.getvalue())
