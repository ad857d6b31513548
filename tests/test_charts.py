import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from popout.reports.charts import Chart, lay_out


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(-3, 4))
def test_each_point_reads_back_from_the_axes(seed, count, power):
    x, y = np.random.default_rng(seed).normal(size=(2, count)) * 10.0**power
    layout = lay_out(Chart("", "", "", {"a": (x, y)}))
    drawn = np.transpose(layout.lines[0].points)
    for ticks, places, wanted in zip((layout.x_ticks, layout.y_ticks), drawn, (x, y), strict=True):
        at, values = np.array(sorted(ticks), float).T
        assert 2 <= len(ticks) <= 8
        assert np.abs(np.interp(places, at, values) - wanted).max() < np.ptp(values) / 1000


def test_twelve_lines_look_different():
    lines = lay_out(Chart("", "", "", {str(n): ([0], [n]) for n in range(12)})).lines
    assert len({(line.colour, line.dashes) for line in lines}) == 12
