"""Cache markers: finding the client's, and placing Foveal's within the limit."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from foveal.wire.blocks import as_blocks
from foveal.wire.dialect import Dialect
from foveal.wire.model import Json

MARKER_LIMIT = 4
EPHEMERAL = {"type": "ephemeral"}
_UNMARKABLE = ("thinking", "redacted_thinking")
_LIFETIMES = {"5m": 300, "30m": 1_800, "1h": 3_600, "12h": 43_200, "24h": 86_400}


def markers_in(values: Any, key: str) -> Iterator[Json]:
    """The markers on a list of tools, items or blocks and on the blocks inside them, in the order they apply."""
    for value in values if isinstance(values, list | tuple) else ():
        if isinstance(value, dict):
            yield from markers_in(value.get("content") or value.get("output"), key)
            if isinstance(marker := value.get(key), dict):
                yield marker


def lifetime(body: Json, markers: Iterable[Json]) -> int | None:
    """The seconds for which the request asks that its messages be cached, or None if it does not say."""
    asked = [*markers, body.get("cache_control"), body.get("prompt_cache_options")]
    names = [each.get("ttl", "5m" if "type" in each else "") for each in asked if isinstance(each, dict)]
    names.append(body.get("prompt_cache_retention"))
    return next((_LIFETIMES[name] for name in reversed(names) if isinstance(name, str) and name in _LIFETIMES), None)


def marked(item: Json, marker: Json, dialect: Dialect) -> Json:
    """The item with a marker on its last block, or as it was if that block has one or cannot take one."""
    field = "output" if "output" in item else "content"
    blocks = as_blocks(item.get(field), dialect.text_type)
    if not blocks or not isinstance(last := blocks[-1], dict):
        return item
    if dialect.marker_key in last or last.get("type") in _UNMARKABLE or last.get("text") == "":
        return item
    return {**item, field: [*blocks[:-1], {**last, dialect.marker_key: dict(marker)}]}


def takes_automatic_marker(body: Json) -> bool:
    """Whether a top-level `cache_control` is safe. Bedrock and Vertex, known by their model ids, may refuse it."""
    model = str(body.get("model", ""))
    return "anthropic_version" not in body and "anthropic." not in model and "@" not in model


def count_markers(body: Json, items: Sequence[Json], dialect: Dialect) -> int:
    places = (body.get("tools"), body.get(dialect.system_field), items)
    return sum(1 for place in places for _ in markers_in(place, dialect.marker_key)) + bool(body.get("cache_control"))
