"""The geometry of line charts, in percent of the plot, for the `line_chart` macro in `parts.html`."""

from math import ceil, floor, log10

from msgspec import Struct

from foveal.render.blocks import Chart, Series
from foveal.render.text import compact


class Polyline(Struct, frozen=True):
    name: str
    points: list[tuple[float, float]]
    band: list[tuple[float, float]]


class Plot(Struct, frozen=True):
    lines: list[Polyline]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def ticks(top: float, most: int = 5) -> list[float]:
    """Round values from zero to `top` or just beyond."""
    top = top or 1
    power = 10.0 ** floor(log10(top / most))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * most >= top * (1 - 1e-9))
    return [round(step * index, 10) for index in range(ceil(top / step - 1e-9) + 1)]


def plot(chart: Chart) -> Plot:
    xs = sorted({x for series in chart.series for x, _ in series.points}) or [0]
    highest = max((y for series in chart.series for _, y in (*series.points, *series.band)), default=0)
    y_ticks = ticks(chart.y_max or highest)
    x_ticks = xs if len(xs) <= 6 else [xs[0] + tick for tick in ticks(xs[-1] - xs[0]) if xs[0] + tick <= xs[-1]]

    def place(x: float, y: float) -> tuple[float, float]:
        return round(100 * (x - xs[0]) / (xs[-1] - xs[0] or 1), 2), round(100 - 100 * y / y_ticks[-1], 2)

    def line(series: Series) -> Polyline:
        edges = [(x, *interval) for (x, _), interval in zip(series.points, series.band, strict=False)]
        outline = [place(x, low) for x, low, _ in edges] + [place(x, high) for x, _, high in reversed(edges)]
        return Polyline(series.name, [place(*point) for point in series.points], outline)

    return Plot(
        [line(series) for series in chart.series],
        [(place(x, 0)[0], compact(x)) for x in x_ticks],
        [(place(xs[0], y)[1], chart.y_format(y)) for y in y_ticks],
    )
