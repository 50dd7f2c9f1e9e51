"""Draws blocks as the offline page that every `--html` writes.

Whatever a template prints is escaped, and the page's own policy forbids the network and any script but ours.
"""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from math import ceil, floor, log10
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from markupsafe import Markup, escape
from msgspec import Struct

from foveal.render.blocks import (
    Bar,
    Chart,
    Document,
    Inline,
    NewLine,
    Series,
    Styled,
    Widget,
    columns_of,
    pieces,
    shown,
)
from foveal.render.text import compact, flat, one_line, safe
from foveal.wire.fields import repaired

if TYPE_CHECKING:
    from jinja2 import Environment

_TEMPLATES = Path(__file__).with_name("templates")


def html(document: Document) -> str:
    main = list(shown(document.blocks, "page"))
    widget = next((block for block in main if isinstance(block, Widget)), None)
    return render_page(
        "document.html",
        scripts=(f"{widget.name}.js",) if widget else (),
        data=widget and widget.data,
        document=document,
        main=[*main[:1], *document.ending, *main[1:]],
        widget=widget,
    )


def render_page(template: str, *, scripts: tuple[str, ...] = (), data: Any = None, **values: Any) -> str:
    """`scripts` names files beside the template. They find `data` as JSON in the element with the id `data`."""
    script = "\n".join(_asset(name) for name in ("theme.js", *scripts))
    # With no `<` left in it, the JSON can neither close its element nor open a comment.
    embedded = msgspec.json.encode(repaired(msgspec.to_builtins(data))).decode().replace("<", "\\u003c")
    shell = {"script": Markup(script), "digest": b64encode(sha256(script.encode()).digest()).decode()}
    return _environment().get_template(template).render(shell=shell | {"data": Markup(embedded)}, **values)


def _inline(line: Inline) -> Markup:
    return Markup("".join(map(_piece, pieces(line))))


def _piece(piece: Styled | Bar | NewLine) -> str:
    if isinstance(piece, NewLine):
        return "<br>"
    if isinstance(piece, Bar):
        return _bar(piece)
    drawn = str(escape(flat(piece.text)))
    if piece.kind or piece.tone:
        tag = "code" if piece.kind in ("quote", "copy") else "span"
        classes = f"{piece.kind} {piece.tone}".strip()
        drawn = f'<{tag} class="{classes}">{drawn}</{tag}>'
    return f'<a href="#{escape(piece.link)}">{drawn}</a>' if piece.link else drawn


def _bar(bar: Bar) -> str:
    drawn = f'<i style="width: {min(bar.share, 1):.1%}; background: var(--{bar.colour})"></i>'
    if bar.mark is not None:
        drawn += f'<u style="left: {bar.mark:.1%}"></u>'
    if bar.interval:
        drawn += f'<b style="left: {bar.interval[0]:.1%}; right: {1 - bar.interval[1]:.1%}"></b>'
    return f'<span class="bar" aria-hidden="true">{drawn}</span>'


class Polyline(Struct, frozen=True):
    name: str
    points: list[tuple[float, float]]
    band: list[tuple[float, float]]


class Plot(Struct, frozen=True):
    """A chart's geometry, in percent of its width and height."""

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


def _asset(name: str) -> Markup:
    return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))


def _printable(value: Any) -> Any:
    return safe(value) if type(value) is str else value


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # Slow, and most runs write no page.

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["one_line"] = one_line
    environment.globals.update(asset=_asset, plot=plot, inline=_inline, shown=shown, columns_of=columns_of)
    return environment
