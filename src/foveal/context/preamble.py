"""The system prompt and the tools: the part of a request that comes before its history."""

import re
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from foveal.meter.sizes import count_message, count_tool
from foveal.signals.actions import Effect
from foveal.store.bounded import Bounded
from foveal.wire.codec import Units
from foveal.wire.dialect import Dialect
from foveal.wire.fields import plain, repaired
from foveal.wire.model import Json, Opaque, Tool
from foveal.wire.tools import only_reads

_MOST_TOKENS = 4_000_000
_VARIANTS = 8
_NUMBER = re.compile(r"\d+")


class Preamble(Struct, frozen=True):
    source: list[object]
    """A private copy of the prompt, the opening system items and the tool list, to compare later requests with."""
    repairs: list[Any] | None
    """The same three, if they held text that no provider accepts."""
    tools: tuple[Tool, ...]
    has_tools: bool
    effects: dict[str, Effect]
    """What the tools' own hints say that they do."""
    fingerprint: str
    wording: str
    """The same for the prompt without its numbers, which a clock in it changes on every call."""
    system_tokens: int
    tool_tokens: dict[str, int]
    listed_tool_tokens: int
    """Definitions that stand in an opening item and not in the tool list."""
    markers: tuple[Json, ...]

    @property
    def is_for_work(self) -> bool:
        """Whether it offers tools that the client runs."""
        return bool(self.listed_tool_tokens) or any(tool.schema for tool in self.tools)


class Preambles:
    """Conversations of one agent share a preamble, so it is counted once for all of them."""

    def __init__(self) -> None:
        self._known: Bounded[tuple[str, str, int, int], list[Preamble]] = Bounded(_MOST_TOKENS)

    def read(self, scope: str, dialect: Dialect, body: Json, opening: Units) -> Preamble:
        tools = dialect.tools_in(body)
        source = [body.get(dialect.system_key(body)), list(opening), tools]
        key = (scope, dialect.api, len(opening), len(tools) if isinstance(tools, list | tuple) else 0)
        variants = self._known.get(key) or []
        if found := next((each for each in variants if each.source == source), None):
            return found
        variants = [_read(dialect, body, opening), *variants][:_VARIANTS]
        self._known.put(key, variants, sum(100 + v.system_tokens + sum(v.tool_tokens.values()) for v in variants))
        return variants[0]

    def forget(self, scope: str) -> None:
        self._known.drop_where(lambda key, _: key[0] == scope)


def _read(dialect: Dialect, body: Json, opening: Units) -> Preamble:
    listed = [dialect.read_units(opening, index) for index in range(len(opening))]
    messages = [*dialect.read_system(body), *listed]
    tools, definitions = dialect.read_tools(body), plain(dialect.tools_in(body))
    declaring = [m for m in listed if any(isinstance(p, Opaque) and p.definitions is not None for p in m.parts)]
    source = [plain(body.get(dialect.system_key(body))), [message.items for message in listed], definitions]
    places = (definitions, source[0], [item for message in listed for item in message.items])
    sizes: dict[str, int] = {}
    for tool in tools:
        sizes[tool.name] = sizes.get(tool.name, 0) + count_tool(tool)
    prompt = "\n".join(message.text for message in messages)
    wording = _digest(_NUMBER.sub("", prompt))
    return Preamble(
        source=source,
        repairs=fixed if (fixed := repaired(source)) is not source else None,
        tools=tools,
        has_tools=bool(tools or declaring),
        effects={t.name: "reads" if hint else "changes" for t in tools if (hint := only_reads(t)) is not None},
        fingerprint=_digest(prompt) + wording,
        wording=wording,
        system_tokens=sum(count_message(message) for message in messages if message not in declaring),
        tool_tokens=sizes,
        listed_tool_tokens=sum(map(count_message, declaring)),
        markers=tuple(marker for place in places for marker in dialect.markers_in(place)),
    )


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
