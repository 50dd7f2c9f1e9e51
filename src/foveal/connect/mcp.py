"""Sources as an MCP server: the same tools that `Context` declares, for any MCP client."""

import logging
from collections.abc import Sequence
from importlib.metadata import version
from secrets import token_hex
from typing import Any

import anyio
import anyio.to_thread
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from foveal.errors import FovealError
from foveal.sources.base import Caller, Source, typed_tool
from foveal.wire.fields import well_formed

# Clients take a tool with no hints to be destructive and to reach the outside world, and so ask before each call.
_READS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
_HINTS = {
    "context_budget": _READS,
    "get_briefing": _READS,
    "load_memory": _READS,
    "load_skill": _READS,
    "open_knowledge": _READS,
    "read_artifact": _READS,
    "read_instructions": _READS,
    "search_knowledge": _READS,
    "save_memory": types.ToolAnnotations(read_only_hint=False, open_world_hint=False),
}

_log = logging.getLogger(__name__)


def server(sources: Sequence[Source], scope: str = "") -> Server[Any]:
    caller = Caller(scope, conversation=token_hex(8))

    def briefing(_: Caller, task: str) -> str:
        share = Caller(scope, caller.conversation, caller.room // max(len(sources), 1))
        texts = (source.brief(task, share).text for source in sources)
        return "\n\n".join(filter(None, texts)) or "Nothing yet."

    # A server cannot put text in view by itself, and does not know the task until it is told.
    description = "Call when a task starts: the notes, skills, documents and artifacts on offer for it."
    opening = typed_tool("get_briefing", description, briefing)
    tools = {tool.definition.name: tool for tool in (opening, *(each for source in sources for each in source.tools()))}

    async def list_tools(*_: object) -> types.ListToolsResult:
        definitions = (tool.definition for tool in tools.values())
        listed = [
            types.Tool(name=d.name, description=d.description, input_schema=d.schema, annotations=_HINTS.get(d.name))
            for d in definitions
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in tools:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool named {call.name!r}.")
        try:
            text, failed = await anyio.to_thread.run_sync(tools[call.name].run, call.arguments or {}, caller), False
        except FovealError as error:
            text, failed = str(error), True
        except Exception as error:  # The SDK would answer with code 0 and the exception's own words.
            _log.exception("%s failed", call.name)
            raise MCPError(types.INTERNAL_ERROR, f"{call.name} failed. The server's log says why.") from error
        # Half a surrogate pair cannot be written to the client, and providers refuse an empty text block.
        text = well_formed(text) or "[empty]"
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    return Server(
        "foveal",
        version=version("foveal"),
        instructions="Call get_briefing when a task starts, to see the notes, skills and files on offer for it.",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve_stdio(sources: Sequence[Source], scope: str = "") -> None:
    """Serve one client on standard input and output, until it hangs up."""

    async def serve() -> None:
        served = server(sources, scope)
        async with stdio_server() as (incoming, outgoing):
            await served.run(incoming, outgoing, served.create_initialization_options())

    anyio.run(serve)
