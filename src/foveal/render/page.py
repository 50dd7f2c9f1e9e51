"""Draws blocks as the offline page that every `--html` writes.

Whatever a template prints is escaped, and the page's own policy forbids the network and any script but ours.
"""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from markupsafe import Markup, escape

from foveal.render import charts, text
from foveal.render.blocks import Bar, Document, Inline, NewLine, Styled, Widget, columns_of, pieces, shown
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
    drawn = str(escape(text.flat(piece.text)))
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


def _asset(name: str) -> Markup:
    return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))


def _printable(value: Any) -> Any:
    return text.safe(value) if type(value) is str else value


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
    formats = (text.compact, text.money, text.one_line, text.percent, text.plural)
    environment.filters |= {each.__name__: each for each in formats} | {"whole": "{:,}".format}
    environment.globals.update(asset=_asset, plot=charts.plot, inline=_inline, shown=shown, columns_of=columns_of)
    return environment
