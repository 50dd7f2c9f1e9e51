"""Tools on demand: a large catalogue becomes an index of names and a search tool.

What is loaded follows from the history and the plan, so there is nothing more to store. A tool is loaded while the
search that found it is in view, and after a cut if it was called shortly before. Where the provider can load a tool
in mid-conversation the tool list never changes; elsewhere a found tool joins the end of it.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.json import decode, encode

from foveal.context.conversation import Conversation
from foveal.curate.plan import Plan
from foveal.errors import InputError
from foveal.wire.model import Json, Tool

if TYPE_CHECKING:
    from foveal.sources.tools import ToolIndex

SEARCH = "search_tools"
_INDEX_CHARACTERS = 4_000
_RECENT_MESSAGES = 40
_FOUND = re.compile(r"^- ([^\s:]+):", re.MULTILINE)


class Loaded(Struct, frozen=True):
    hidden: frozenset[str] = frozenset()
    """Deferred tools that are not in the tool list, or not in full."""
    found: dict[tuple[int, str], list[str]] = {}
    """The hidden tools that each search loads, by the message and call id of its result."""

    @property
    def out_of_view(self) -> frozenset[str]:
        return self.hidden.difference(*self.found.values())


def deferrable(conversation: Conversation) -> list[Tool]:
    """The client's plain function tools. A client that defers some of its own is left to it."""
    tools, listed = conversation.preamble.tools, conversation.dialect.tools_in(conversation.body)
    if any(tool.deferred for tool in tools) or len(tools) != len(listed):
        return []
    return [tool for tool in tools if tool.is_function]


def search_tool(catalogue: Sequence[Tool]) -> Tool:
    index = ", ".join(tool.name for tool in catalogue)
    if len(index) > _INDEX_CHARACTERS:
        index = f"{index[:_INDEX_CHARACTERS].rpartition(',')[0]} and more, {len(catalogue):,} in all"
    description = f"Load tools before calling them. Give their names, or say what you need. Available: {index}."
    return Tool(
        SEARCH, description, {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
    )


def search(catalogue: Sequence[Tool], arguments: Json) -> str:
    query, by_name = arguments.get("query"), {tool.name: tool for tool in catalogue}
    if not isinstance(query, str) or not query.strip():
        raise InputError("query must name the tools, or say what you need.")
    words = list(dict.fromkeys(re.split(r"[\s,]+", query.strip(" ,"))))
    names = words if by_name.keys() >= set(words) else _index(encode(catalogue)).search(query)
    lines = [f"- {name}: {' '.join(by_name[name].description.split())[:100]}" for name in names]
    return "\n".join(["Loaded:", *lines]) if lines else "No tool matches. Try other words, or a name from the list."


@lru_cache(maxsize=8)
def _index(catalogue: bytes) -> "ToolIndex":
    from foveal.sources.tools import ToolIndex

    return ToolIndex(decode(catalogue, type=list[Tool]))


def loaded(conversation: Conversation, search_name: str, plan: Plan, cut_at: int) -> Loaded:
    history = conversation.history
    recent = history.segments_in(max(0, plan.start - _RECENT_MESSAGES), cut_at)
    hidden = frozenset(tool.name for tool in deferrable(conversation)) - {segment.tool for segment in recent}
    searches = (each for each in history.segments_in(plan.start) if each.tool == search_name and each.cause)
    found = {
        (each.index, each.cause.call_id): names
        for each in searches
        if each.cause and (names := [name for name in _FOUND.findall(each.text) if name in hidden])
    }
    return Loaded(hidden, found)


def loads_natively(conversation: Conversation) -> bool:
    return conversation.model.loads_tools and conversation.dialect.loads_tools


def tool_list(conversation: Conversation, state: Loaded, own: list[Json]) -> list[Json]:
    dialect = conversation.dialect
    pairs = list(zip(conversation.preamble.tools, dialect.tools_in(conversation.body), strict=True))
    listed = [raw for tool, raw in pairs if tool.name not in state.hidden]
    hidden = {tool.name: raw for tool, raw in pairs if tool.name in state.hidden}
    if loads_natively(conversation):
        return dialect.deferring(listed, own, list(hidden.values()), [])
    found = dict.fromkeys(name for names in state.found.values() for name in names)
    return dialect.deferring(listed, own, [], [hidden[name] for name in found])
