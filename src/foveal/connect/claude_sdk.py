"""What only the Claude Agent SDK knows about its context, as trace events.

The proxy traces the SDK's calls. These events carry the same session and sub-agent ids, so the two read as one run.
"""

import logging
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from foveal.traces.tracer import Tracer
from foveal.wire.model import Json

if TYPE_CHECKING:
    from claude_agent_sdk import ClaudeSDKClient, Message

log = logging.getLogger("foveal")


async def traced(
    client: "ClaudeSDKClient", tracer: Tracer, *, scope: str = "", snapshot: bool = True
) -> AsyncIterator["Message"]:
    """`client.receive_response()`, with its compactions, its sub-agents and a closing context snapshot traced.

    For a snapshot the SDK makes some dozens of calls to the provider's token counter.
    """
    from claude_agent_sdk import ResultMessage, SystemMessage

    agents: set[str] = set()
    async for message in client.receive_response():
        if isinstance(message, SystemMessage) and (event := _event(message.subtype, message.data, agents)):
            name, agent, data = event
            tracer.event(name, data, scope=scope, session=message.data.get("session_id", ""), agent=agent)
        elif isinstance(message, ResultMessage) and snapshot and (data := await _snapshot(client)):
            tracer.event("context_snapshot", data, scope=scope, session=message.session_id)
        yield message


def _event(subtype: str, data: Json, agents: set[str]) -> tuple[str, str, Json] | None:
    """The name, sub-agent and figures. Prompts and summaries are content, so fields are picked by name."""
    task = data.get("task_id", "")
    if subtype == "compact_boundary":
        return subtype, "", _picked(data.get("compact_metadata") or {}, "trigger", "pre_tokens", "post_tokens")
    if subtype == "task_started" and "subagent_type" in data:  # A background command is a task too.
        agents.add(task)
        return "subagent_start", task, _picked(data, "subagent_type", "tool_use_id")
    if subtype == "task_notification" and task in agents:
        return "subagent_stop", task, _picked(data, "status", "usage")
    return None


async def _snapshot(client: "ClaudeSDKClient") -> Json:
    try:
        usage = await client.get_context_usage()
        return {
            "model": usage["model"],
            "tokens": usage["totalTokens"],
            "window": usage["maxTokens"],
            "categories": {category["name"]: category["tokens"] for category in usage["categories"]},
        }
    except Exception as error:  # The agent's work is done, and must not fail for want of a measurement.
        log.warning("The Claude Agent SDK gave no context snapshot: %s", type(error).__name__)
        return {}


def _picked(data: Json, *names: str) -> Json:
    return {name: data[name] for name in names if name in data}
