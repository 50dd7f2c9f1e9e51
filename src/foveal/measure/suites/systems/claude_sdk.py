"""A Claude Agent SDK agent with its own compaction and tool search.

It runs in an empty home folder, reads no settings, talks only to the relay, and has no tool but the scene's.
"""

import asyncio
import os
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from foveal.agent.endpoint import Endpoint
from foveal.errors import FovealError, InputError
from foveal.measure.suites.scene import Played, R, Scene, loaded_up_front
from foveal.measure.suites.script import Script
from foveal.measure.suites.systems.relay import PREFIX, Relay
from foveal.measure.trials import ask_if_need_be
from foveal.sources.base import Caller, OwnTool
from foveal.wire.model import Json

if TYPE_CHECKING:
    from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, SdkMcpTool

_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
)
_SMALLEST_WINDOW, _RESERVED = 100_000, 20_000
"""The SDK compacts at a percentage of a window of at least this size, less what it keeps for the summary."""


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

    def play(self, scene: Scene[R], endpoint: Endpoint | None, max_tokens: int) -> Played[R]:
        from claude_agent_sdk import ClaudeSDKError

        assert endpoint
        relay = Relay(Script(scene.history, scene.more), endpoint, max_tokens)
        try:
            with TemporaryDirectory(ignore_cleanup_errors=True) as home:
                asyncio.run(self._converse(scene, relay, endpoint.model, home))
        except ClaudeSDKError as error:
            raise relay.failure or FovealError(f"The Claude Agent SDK failed: {error}") from None
        reply = ask_if_need_be(endpoint, relay.sent, relay.answer, scene.reply)
        return Played(relay.before, relay.script, relay.live[0], relay.live[-1], reply)

    async def _converse(self, scene: Scene[R], relay: Relay, model: str, home: str) -> None:
        from claude_agent_sdk import ClaudeSDKClient

        async with relay.listening() as url, ClaudeSDKClient(self._options(scene, relay, model, home, url)) as client:
            while line := relay.next_line():
                await _say(client, relay, line.text)
            relay.is_scripted = False
            await _say(client, relay, f"{scene.question}\n\n{scene.form}")

    def _options(self, scene: Scene[R], relay: Relay, model: str, home: str, url: str) -> "ClaudeAgentOptions":
        from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, create_sdk_mcp_server

        async def before_compaction(*_: object) -> Any:
            relay.may_compact = True
            return {}

        own = (*scene.props, *scene.source_tools.values())
        tools = [_served(tool, tool.definition.name in scene.source_tools, relay) for tool in own]
        window = max(_SMALLEST_WINDOW, 2 * self.budget)
        defers = bool(scene.catalogue and scene.lookup)
        # A fixture's @path must not read a file, so prompts go verbatim. That also leaves out the SDK's own index.
        index = f"\n\nTools that ToolSearch can load: {', '.join(PREFIX + tool.name for tool in tools)}"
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
            system_prompt=loaded_up_front(scene.notes) + index * defers,  # The notes stand in for its memory file.
            setting_sources=[],
            strict_mcp_config=True,
            permission_mode="default",
            verbatim_prompts=True,
            tools=["ToolSearch"] if defers else [],
            allowed_tools=[PREFIX + tool.name for tool in tools],
            mcp_servers={"eval": create_sdk_mcp_server("eval", tools=tools)},
            hooks={"PreCompact": [HookMatcher(hooks=[before_compaction])]},
            stderr=lambda _: None,
        )


async def _say(client: "ClaudeSDKClient", relay: Relay, prompt: str) -> None:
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


def _served(tool: OwnTool, is_live: bool, relay: Relay) -> "SdkMcpTool[Any]":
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
