"""The offline page that every `--html` shares. A template extends `base.html` and may import `parts.html`.

Whatever a template prints is escaped, and the page's own policy forbids the network and any script but ours.
"""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from markupsafe import Markup

from foveal.render import charts, text
from foveal.wire.fields import repaired

if TYPE_CHECKING:
    from jinja2 import Environment

_TEMPLATES = Path(__file__).with_name("templates")


def render_page(template: str, *, scripts: tuple[str, ...] = (), data: Any = None, **values: Any) -> str:
    """`scripts` names files beside the template. They find `data` as JSON in the element with the id `data`."""
    script = "\n".join(_asset(name) for name in ("theme.js", *scripts))
    # With no `<` left in it, the JSON can neither close its element nor open a comment.
    embedded = msgspec.json.encode(repaired(msgspec.to_builtins(data))).decode().replace("<", "\\u003c")
    shell = {"script": Markup(script), "digest": b64encode(sha256(script.encode()).digest()).decode()}
    return _environment().get_template(template).render(shell=shell | {"data": Markup(embedded)}, **values)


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
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = (text.compact, text.money, text.one_line, text.percent, text.plural)
    environment.filters |= {each.__name__: each for each in formats} | {"whole": "{:,}".format}
    environment.globals.update(asset=_asset, plot=charts.plot)
    return environment
