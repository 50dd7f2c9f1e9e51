"""Foveal's own tools: which to declare, what they cost, and answering calls to them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from foveal.context import deferral
from foveal.context.conversation import Conversation
from foveal.context.records import Toolset
from foveal.curate import recall
from foveal.errors import FovealError
from foveal.meter.sizes import count_tool
from foveal.signals.segments import Segment
from foveal.sources.base import Caller, OwnTool
from foveal.wire.dialect import Dialect
from foveal.wire.fields import well_formed
from foveal.wire.model import Call, Result, Tool

_PREFIX = "foveal_"


def toolset_for(conversation: Conversation, extra: Sequence[Tool], *, defers: bool) -> Toolset:
    """What Foveal would declare now. A name that the client already uses gets a prefix."""
    catalogue = deferral.deferrable(conversation) if defers else []
    tools = [recall.TOOL, *extra, *([deferral.search_tool(catalogue)] if catalogue else [])]
    taken = {tool.name: tool.description for tool in conversation.preamble.tools}
    own = (
        tool if taken.get(tool.name, tool.description) == tool.description else replace(tool, name=_PREFIX + tool.name)
        for tool in tools
    )
    return Toolset(tuple(own), bool(catalogue))


def declared(conversation: Conversation, toolset: Toolset, *, has_sources: bool) -> list[Tool]:
    """The toolset, less what the client has since declared itself. A call without tools gets none."""
    if not (conversation.preamble.has_tools or has_sources):
        return []
    return [tool for tool in toolset.own if tool.name not in conversation.preamble.tool_tokens]


def with_a_place(conversation: Conversation, tools: list[Tool], *, defers: bool) -> list[Tool]:
    """Those that this request can take: none if its reply must come in one round, and none past the format's limit."""
    dialect, body = conversation.dialect, conversation.body
    if not tools or not dialect.takes_rounds(body):
        return []
    is_shortened = defers and dialect.leaves_tool_choice_free(body)
    return tools if is_shortened else tools[: max(0, dialect.most_tools - len(dialect.tools_in(body)))]


def name_of(toolset: Toolset, name: str) -> str:
    return next((tool.name for tool in toolset.own if tool.name == _PREFIX + name), name)


def own_tokens(conversation: Conversation, tools: Sequence[Tool]) -> int:
    return _cost(conversation.dialect, msgspec.json.encode(tools))


@lru_cache(maxsize=256)
def _cost(dialect: Dialect, tools: bytes) -> int:
    written = map(dialect.write_tool, msgspec.json.decode(tools, type=list[Tool]))
    return sum(count_tool(Tool("", raw=definition)) for definition in written)


def resolve(conversation: Conversation, toolset: Toolset, name: str) -> str | None:
    """Which of Foveal's tools a call is for. A client may serve them through MCP, under a prefix of its own."""
    if name.startswith("mcp__foveal__"):
        return name.removeprefix("mcp__foveal__")
    ours = {tool.name: tool.description for tool in toolset.own}
    theirs = {tool.name: tool.description for tool in conversation.preamble.tools}
    return name.removeprefix(_PREFIX) if name in ours and theirs.get(name, ours[name]) == ours[name] else None


def answer(
    conversation: Conversation,
    name: str,
    call: Call,
    caller: Caller,
    others: Mapping[str, OwnTool],
    is_hidden: Callable[[Segment], bool],
) -> Result:
    """The tool's result. A mistake in the call is told to the model, which can correct it."""
    try:
        arguments = msgspec.json.decode(call.arguments or "{}", type=dict)
    except (msgspec.DecodeError, UnicodeEncodeError):
        return Result(call.id, "Error: the arguments must be a JSON object.")
    try:
        if name == recall.TOOL.name:
            if media := recall.attachment(conversation.whole, str(arguments.get("handle") or "")):
                return Result(call.id, f"That is the {media.kind}, which comes as an attachment.", extras=(media,))
            return Result(call.id, recall.answer(conversation.whole, arguments, caller.room, is_hidden))
        if name == deferral.SEARCH:
            return Result(call.id, deferral.search(deferral.deferrable(conversation), arguments))
        if name in others:
            return Result(call.id, well_formed(others[name].run(arguments, caller)))
        return Result(call.id, f"Error: {name} is no longer available.")
    except FovealError as error:
        return Result(call.id, f"Error: {error}")
