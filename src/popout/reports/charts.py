"""Line charts as SVG. The browser sets their text, so a name shows in any script."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 505, 10, 300  # the axes' box, in the picture's units
_TICKS = 5  # about so many to an axis
_MOST_DOTS = 30
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"
_DASHES = "none", "7 3", "2 3"  # for when the colours run out


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[Sequence[float] | np.ndarray, Sequence[float] | np.ndarray]]


class Line(NamedTuple):
    name: str
    colour: str
    dashes: str
    points: list[tuple[float, float]]
    has_dots: bool


class Layout(NamedTuple):
    """A chart in the picture's units. Each tick is a place and its label."""

    box: tuple[int, int, int, int]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]


def lay_out(chart: Chart) -> Layout:
    x_ticks, y_ticks = (
        _round_ticks(np.concatenate(values)) for values in zip(*chart.lines.values(), strict=True)
    )

    def across(values: Sequence[float] | np.ndarray) -> list[float]:
        return np.interp(np.asarray(values), x_ticks[[0, -1]], (_LEFT, _RIGHT)).round(1).tolist()

    def down(values: Sequence[float] | np.ndarray) -> list[float]:
        return np.interp(np.asarray(values), y_ticks[[0, -1]], (_BOTTOM, _TOP)).round(1).tolist()

    lines = []
    for index, (name, (x, y)) in enumerate(chart.lines.items()):
        turn, colour = divmod(index, len(_COLOURS))
        points = list(zip(across(x), down(y), strict=True))
        dashes = _DASHES[turn % len(_DASHES)]
        lines.append(Line(name, _COLOURS[colour], dashes, points, len(points) <= _MOST_DOTS))
    return Layout(
        (_LEFT, _TOP, _RIGHT, _BOTTOM),
        list(zip(across(x_ticks), (f"{tick:g}" for tick in x_ticks), strict=True)),
        list(zip(down(y_ticks), (f"{tick:g}" for tick in y_ticks), strict=True)),
        lines,
    )


def _round_ticks(values: np.ndarray) -> np.ndarray:
    """Multiples of 1, 2 or 5 times a power of ten, from below the values to above them."""
    low, high = float(values.min()), float(values.max())
    if high - low < 1e-6:
        low, high = low - 0.5, high + 0.5
    power = 10 ** math.floor(math.log10((high - low) / _TICKS))
    step = next(power * n for n in (1, 2, 5, 10) if (high - low) / (power * n) <= _TICKS + 1)
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
