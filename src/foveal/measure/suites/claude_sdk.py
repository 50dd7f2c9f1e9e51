"""A Claude Agent SDK agent with its own compaction and tool search.

It runs in an empty home folder, reads no settings, talks only to the relay, and has no tool but the scenario's.
"""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from aiohttp import web
from msgspec import structs

from foveal.agent.endpoint import Endpoint
from foveal.errors import FovealError, InputError
from foveal.measure.suites.scenario import MAX_TURNS, Played, R, Scenario, Script, loaded_up_front
from foveal.measure.trials.asking import SentView, ask_if_need_be
from foveal.sources.base import Caller, OwnTool
from foveal.wire.events import frame
from foveal.wire.model import Call, Json, Message, Result, Text

if TYPE_CHECKING:
    from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, SdkMcpTool

_PREFIX = "mcp__eval__"
_LARGEST_BODY = 1 << 28
_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
)
_SMALLEST_WINDOW, _RESERVED = 100_000, 20_000
"""The SDK compacts at a percentage of a window of at least this size, less what it keeps for the summary."""


class _SdkRelay:
    """A Messages server on a loopback port, between the SDK and the model.

    It plays the scripted history for nothing, sends the rest on to the endpoint, and keeps what the SDK sent. So the
    SDK never holds the real key, the spending limit binds it, and the model may speak another API.
    """

    def __init__(self, script: Script, endpoint: Endpoint, max_tokens: int) -> None:
        self.key = secrets.token_hex(16)
        self.script, self._messages = script, iter(script)
        self._endpoint, self._max_tokens = endpoint, max_tokens
        self.is_scripted = True
        self.may_compact = False
        """The agent has said that it will, but it may find nothing to compact and make an ordinary call."""
        self.summaries = 0
        self.before: SentView | None = None
        self.live: list[SentView] = []
        self.sent: Json = {}
        self.answer = ""
        self.failure: FovealError | None = None

    def next_line(self) -> Message | None:
        return next(self._messages, None)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        application = web.Application(client_max_size=_LARGEST_BODY)
        application.router.add_post("/v1/messages", self._handle)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.Response:
        if not secrets.compare_digest(request.headers.get("x-api-key", "").encode(errors="replace"), self.key.encode()):
            raise web.HTTPUnauthorized
        view = SentView(await request.json(), "messages")
        try:
            reply = await asyncio.to_thread(self._reply, view)
        except FovealError as error:
            self.failure = error
            refusal = {"type": "invalid_request_error", "message": "The trial has failed."}
            return web.json_response({"type": "error", "error": refusal}, status=400)
        return web.Response(body=b"".join(map(frame, _events(reply, view))), content_type="text/event-stream")

    def _reply(self, view: SentView) -> Sequence[Text | Call]:
        if self.failure:
            raise self.failure
        is_compaction, self.may_compact = self.may_compact and "<summary>" in view.request.messages[-1].text, False
        if is_compaction:
            self.summaries += 1
            self.script.cuts += self.is_scripted
            return self._send(self._translated(view))
        if not self.is_scripted:
            self.live.append(view)
            self.sent = self._translated(view)
            reply = self._send(self.sent)
            self.answer = "\n".join(part.text for part in reply if isinstance(part, Text))
            return [part for part in reply if isinstance(part, Text) or len(self.live) < MAX_TURNS]
        self.before, line = view, self.next_line()
        if not line or line.role != "assistant":
            raise FovealError("The agent made a call that the script has no reply for.")
        return [
            *([Text(line.text)] if line.text else []),
            *(structs.replace(c, name=_PREFIX + c.name) for c in line.calls),
        ]

    def _translated(self, view: SentView) -> Json:
        system = "\n\n".join(message.text for message in view.request.system)
        tools = [structs.replace(tool, deferred=False, raw=None) for tool in view.tools]
        return self._endpoint.body([*filter(None, map(_plain, view.request.messages))], system, tools, self._max_tokens)

    def _send(self, body: Json) -> Sequence[Text | Call]:
        reply = self._endpoint.reply(self._endpoint.send(body))
        return [part for message in reply for part in message.parts if isinstance(part, Text | Call)]


@dataclass(frozen=True)
class ClaudeSdk:
    budget: int
    compacts: bool = True

    name = "claude-agent-sdk"
    needs_model = True
    selects = False

    def __post_init__(self) -> None:
        _bundled_cli()

    def uncut(self) -> Self:
        return replace(self, compacts=False)

    def play(self, scenario: Scenario[R], endpoint: Endpoint | None, max_tokens: int) -> Played[R]:
        from claude_agent_sdk import ClaudeSDKError

        assert endpoint
        relay = _SdkRelay(Script(scenario.history, scenario.more), endpoint, max_tokens)
        try:
            with TemporaryDirectory(ignore_cleanup_errors=True) as home:
                asyncio.run(self._converse(scenario, relay, endpoint.model, home))
        except ClaudeSDKError as error:
            raise relay.failure or FovealError(f"The Claude Agent SDK failed: {error}") from None
        reply = ask_if_need_be(endpoint, relay.sent, relay.answer, scenario.reply)
        return Played(relay.before, relay.script, relay.live[0], relay.live[-1], reply)

    async def _converse(self, scenario: Scenario[R], relay: _SdkRelay, model: str, home: str) -> None:
        from claude_agent_sdk import ClaudeSDKClient

        async with (
            relay.listening() as url,
            ClaudeSDKClient(self._options(scenario, relay, model, home, url)) as client,
        ):
            while line := relay.next_line():
                await _say(client, relay, line.text)
            relay.is_scripted = False
            await _say(client, relay, f"{scenario.question}\n\n{scenario.form}")

    def _options(
        self, scenario: Scenario[R], relay: _SdkRelay, model: str, home: str, url: str
    ) -> "ClaudeAgentOptions":
        from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, create_sdk_mcp_server

        async def before_compaction(*_: object) -> Any:
            relay.may_compact = True
            return {}

        own = (*scenario.dummy_tools, *scenario.source_tools.values())
        tools = [_served(tool, tool.definition.name in scenario.source_tools, relay) for tool in own]
        window = max(_SMALLEST_WINDOW, 2 * self.budget)
        defers = bool(scenario.catalogue and scenario.lookup)
        # A fixture's @path must not read a file, so prompts go verbatim. That also leaves out the SDK's own index.
        index = f"\n\nTools that ToolSearch can load: {', '.join(_PREFIX + tool.name for tool in tools)}"
        environment = {
            **dict.fromkeys(os.environ, ""),  # The SDK passes on all that it is not told to replace.
            **dict.fromkeys(_QUIET, "1"),
            **dict.fromkeys(("HOME", "USERPROFILE", "CLAUDE_CONFIG_DIR", "TMPDIR"), home),
            **{name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ},
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": relay.key,
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(window),
            "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": f"{100 * self.budget / (window - _RESERVED):.3f}",
            "DISABLE_AUTO_COMPACT": "" if self.compacts else "1",
            "ENABLE_TOOL_SEARCH": str(defers).lower(),
        }
        return ClaudeAgentOptions(
            cli_path=_bundled_cli(),
            cwd=home,
            env=environment,
            model=model,
            system_prompt=loaded_up_front(scenario.notes) + index * defers,  # The notes stand in for its memory file.
            setting_sources=[],
            strict_mcp_config=True,
            permission_mode="default",
            verbatim_prompts=True,
            tools=["ToolSearch"] if defers else [],
            allowed_tools=[_PREFIX + tool.name for tool in tools],
            mcp_servers={"eval": create_sdk_mcp_server("eval", tools=tools)},
            hooks={"PreCompact": [HookMatcher(hooks=[before_compaction])]},
            stderr=lambda _: None,
        )


async def _say(client: "ClaudeSDKClient", relay: _SdkRelay, prompt: str) -> None:
    from claude_agent_sdk import ResultMessage, SystemMessage

    summaries = relay.summaries
    await client.query(prompt)
    messages = [message async for message in client.receive_response()]
    if relay.failure:
        raise relay.failure
    if not isinstance(result := messages[-1], ResultMessage) or result.is_error:
        raise FovealError(f"The Claude Agent SDK failed: {getattr(result, 'result', None) or 'it gave no result'}")
    compactions = sum(isinstance(each, SystemMessage) and each.subtype == "compact_boundary" for each in messages)
    if compactions != relay.summaries - summaries:
        raise FovealError("The Claude Agent SDK could not compact with the summary that it was given.")


def _served(tool: OwnTool, is_live: bool, relay: _SdkRelay) -> "SdkMcpTool[Any]":
    from claude_agent_sdk import SdkMcpTool

    async def run(arguments: Json) -> Json:
        line = relay.next_line() if relay.is_scripted else None
        try:
            text = line.results[0].text if line and not is_live else tool.run(arguments, Caller(conversation="eval"))
        except InputError as error:
            text = f"Error: {error}"
        return {"content": [{"type": "text", "text": text}]}

    return SdkMcpTool(tool.definition.name, tool.definition.description, tool.definition.schema, run)


def _bundled_cli() -> Path:
    """Never a Claude Code that is installed on the machine, whose version and set-up are unknown."""
    spec = find_spec("claude_agent_sdk")
    path = spec and spec.origin and Path(spec.origin).with_name("_bundled") / ("claude" + ".exe" * (os.name == "nt"))
    if not (path and path.is_file()):
        raise FovealError("This system needs the SDK and the program inside it: pip install claude-agent-sdk")
    return path


def _plain(message: Message) -> Message | None:
    """Only what all three APIs can say, wherever it stands."""
    parts = [part for part in message.parts if isinstance(part, Text | Call | Result)]
    plain = tuple(Result(p.call_id, p.text or "Done.", p.failed) if isinstance(p, Result) else p for p in parts)
    return Message("user" if message.role == "system" else message.role, plain) if plain else None


def _events(reply: Sequence[Text | Call], view: SentView) -> Iterator[Json]:
    """The usage is in Foveal's count, so that a budget means the same to every system."""
    usage = {"input_tokens": view.tokens, "output_tokens": 1}
    head = {"id": f"msg_{secrets.token_hex(8)}", "type": "message", "role": "assistant", "model": view.request.model}
    yield {"type": "message_start", "message": head | {"content": [], "usage": usage}}
    for index, part in enumerate(reply):
        block: Json
        if isinstance(part, Text):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part.text}
        else:
            block = {"type": "tool_use", "id": part.id, "name": part.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": part.arguments}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = "tool_use" if any(isinstance(part, Call) for part in reply) else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}
