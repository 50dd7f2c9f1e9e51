"""What a trace holds. Stored, each record is one JSON object with a `foveal_trace` field that gives its version."""

import json
from hashlib import sha256
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from foveal.errors import InputError
from foveal.wire.model import Api, Json, Usage

VERSION = 1
CURATED, HOLDOUT = "curated", "holdout"


class ToolUse(Struct, frozen=True, omit_defaults=True):
    name: str
    id: str
    arguments: str | None = None
    """None unless content is recorded."""


class _Record(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    time: float
    """Seconds since the epoch. For a call, when it began."""
    scope: str = ""
    """A digest of the scope, whose name may identify a person."""
    session: str = ""
    """The client's own id for the run, which its sub-agents share."""
    agent: str = ""
    """The sub-agent, or empty for the main one."""


class CallTrace(_Record, frozen=True, kw_only=True, tag="call"):
    """One call to the provider. Each round of a hidden exchange, and each retry, is a call of its own."""

    api: Api
    model: str = ""
    client: str = ""
    """The program that made the call, if Foveal knows it: `Claude Code`."""
    conversation: str = ""
    observed: bool = False
    """Foveal only measured: the request went out as it came."""
    assumes_summary: bool = False
    """It was observed, and Foveal would have asked for a summary beside it."""
    hidden: bool = False
    """The client did not ask for this call: it follows one in which the model used Foveal's tools, or has a purpose."""
    purpose: str = ""
    """`summary` or `keep-warm`, for a call that Foveal made for its own ends."""
    group: str = ""
    """`curated` or `holdout`, where the proxy compares the two."""
    uncurated: str = ""
    """Why the call went out as it came, if Foveal was meant to curate it."""

    # Copied from the call's `Account`, not nested, so that the engine can change without changing this format.
    budget: int = 0
    tokens: int = 0
    """Foveal's count of what it sent. The provider's is in `usage`."""
    original_tokens: int = 0
    new_tokens: int = 0
    unmarked_tokens: int = 0
    excess: int = 0
    regions: dict[str, int] = {}
    ledger_tokens: int = 0
    """The part of the history region that stands in for removed messages."""
    cut: str = ""
    """Why this call cut the history, or empty if it did not."""
    cuts: int = 0
    """In this conversation so far."""
    shaped: int = 0
    brought_back: int = 0
    reasoning_removed: int = 0
    summary_tokens: int = 0

    # Of the messages that this call adds. They are counted only for a call that is in a group.
    asked: bool = False
    """The user has made a request."""
    rereads: int = 0
    """Files that the agent had read before, and has not changed since."""
    failed_edits: int = 0

    tool_calls: tuple[ToolUse, ...] = ()
    """The reply's calls to the client's tools."""
    recalls: tuple[ToolUse, ...] = ()
    """The reply's calls to Foveal's own."""
    usage: Usage | None = None
    latency: float = 0.0
    """Seconds until the reply ended."""
    cost: float | None = None
    """US dollars, or None when the model or the usage is unknown."""

    error: str = ""
    """Why there was no reply: an HTTP status, `failed reply`, `interrupted`, or Foveal's own `BudgetError`."""
    recovery: str = ""
    """What Foveal then did about it."""
    fault: str = ""
    """What went wrong in Foveal itself."""

    request: Json | None = None
    """The body as the client built it, before any cut. None unless content is recorded, like `response`."""
    response: Json | None = None


class EventTrace(_Record, frozen=True, kw_only=True, tag="event"):
    """Something that the client said about its own context, such as `compact_boundary`."""

    name: str
    data: Json = {}


Trace: TypeAlias = CallTrace | EventTrace


def scope_digest(scope: str) -> str:
    return sha256(scope.encode(errors="surrogatepass")).hexdigest()[:24]


def to_json(trace: Trace) -> Json:
    return {"foveal_trace": VERSION, **msgspec.to_builtins(trace)}


def to_line(trace: Trace) -> str:
    return json.dumps(to_json(trace), separators=(",", ":"))  # msgspec refuses a lone surrogate.


def from_json(value: Any) -> Trace:
    if not isinstance(value, dict) or "foveal_trace" not in value:
        raise InputError("This is not a Foveal trace: it has no `foveal_trace` field.")
    if (version := value["foveal_trace"]) not in (VERSION, str(VERSION)):
        raise InputError(f"The trace is in format {version!r}, and this release reads {VERSION}. Upgrade Foveal.")
    try:
        trace: Trace = msgspec.convert(value, Trace, strict=False)  # An export may write 12 as 12.0 or "12".
    except msgspec.ValidationError as error:
        raise InputError(f"The trace is damaged: {error}.") from None
    return trace
