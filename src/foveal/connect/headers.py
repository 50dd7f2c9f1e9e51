"""The headers with which a caller steers Foveal, and those that say who it is."""

from collections.abc import Mapping
from typing import NamedTuple

BYPASS = "foveal-bypass"
CONVERSATION = "foveal-conversation"
SCOPE = "foveal-scope"
TOKEN = "foveal-token"
RECOVERED = "foveal-recovered"
_CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class Ids(NamedTuple):
    """What a client calls its own work. Gemini CLI and aider send nothing of the kind."""

    run: str
    """It outlasts a compaction, and sub-agents share it."""
    agent: str
    """Empty for the main agent."""
    conversation: str
    """Empty unless it proves that two requests belong to one conversation."""


def ids_in(headers: Mapping[str, str]) -> Ids:
    def first(*names: str) -> str:
        return next(filter(None, (headers.get(name, "").strip() for name in names)), "")

    # Any program may send a `session-id`, for a login perhaps. pi repeats its own, and Codex adds a thread's.
    session = first("session-id")
    thread = first("thread-id") if session else ""
    opencode, parent = first("x-opencode-session-id"), first("x-opencode-parent-session-id")
    agent = first("x-claude-code-agent-id") or (opencode if parent else "")
    if kind := first("x-openai-subagent"):
        agent = thread or kind
    own = first(CONVERSATION, "x-claude-code-session-id") or opencode or thread
    own = own or (session if session == first("x-client-request-id") else "")
    run = first(CONVERSATION, "x-claude-code-session-id") or parent or opencode or session
    return Ids(run, agent, f"{own}/{agent}" if own and agent else own)


def is_own_header(name: str) -> bool:
    """Foveal's headers are for Foveal, and never go upstream."""
    return name.lower() in (BYPASS, CONVERSATION, SCOPE, TOKEN)


def credentials_in(headers: Mapping[str, str]) -> list[str]:
    """Each key or token, without a scheme such as `Bearer`."""
    return [value.split()[-1] for name in _CREDENTIALS if (value := headers.get(name, "").strip())]


def bypasses(headers: Mapping[str, str]) -> bool:
    """Whether the caller has asked Foveal to stay out, or has signed the body so that it cannot be changed."""
    is_signed = headers.get("authorization", "").startswith("AWS4-")
    return is_signed or headers.get(BYPASS, "").strip().lower() not in ("", "0", "false", "no")
