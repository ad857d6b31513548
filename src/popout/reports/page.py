"""Reports: single HTML files with their pictures inside, so they open offline."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader

from popout.data.images import encode, shrink
from popout.reports.charts import Chart, lay_out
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

    def plot(chart: Chart) -> str:
        drawing = pages.get_template("chart.svg").render(chart=chart, layout=lay_out(chart))
        return _address("svg+xml", drawing.encode())

    pages.filters.update(thumbnail=_thumbnail, plot=plot, lay_out=lay_out)
    stream = pages.get_template("page.html").stream(
        title=title, summary=summary, table=table, charts=charts, galleries=galleries
    )
    with replacing(path) as draft:
        stream.dump(str(draft), encoding="utf-8", errors="replace")


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _thumbnail(picture: np.ndarray) -> str:
    return _address("jpeg", encode(shrink(picture, THUMBNAIL_SIDE), ".jpg"))
