"""What a test says to the provider, and what it reads back."""

import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A tool call. Text in place of arguments makes it a custom tool call, which only Responses has."""

    name: str
    arguments: Json | str = field(default_factory=dict)
    namespace: str | None = None


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str | None = None  # Signed by the provider. The empty string is a block with no text.
    stop: str | None = None  # The API's own word for the stop reason, when the natural one is not wanted.
    reported_input: int | None = None  # A false input count, to make a client compact.


@dataclass(frozen=True)
class Request:
    api: str
    body: Json
    headers: Mapping[str, str]  # Names are in lower case.
    number: int  # How many calls the script has answered before this one.
    path: str = ""

    @property
    def items(self) -> list[Json]:
        items = self.body.get("input" if self.api == "responses" else "messages") or []
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @cached_property
    def text(self) -> str:
        """Every string in the instructions and the history."""
        return "\n".join(strings([self.body.get("system"), self.body.get("instructions"), self.items]))

    @property
    def asks_for_summary(self) -> bool:
        """Whether it is Foveal's own request, which comes beside the client's calls at no fixed time."""
        return bool(re.search(r"\[Foveal[^\]]*[Cc]all no tool", self.text))

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        added = [item for item in self.items if item.get("type") == "additional_tools"]
        declared = [tool for holder in [self.body, *added] for tool in holder.get("tools") or []]
        flat = [inner for tool in declared for inner in tool.get("tools") or [tool]]
        return [tool.get("function", tool).get("name") or tool["type"] for tool in flat]

    @property
    def results(self) -> list[str]:
        """The text of each tool result, oldest first."""
        contents = []
        for item in self.items:
            if item.get("role") == "tool":
                contents.append(item["content"])
            elif item.get("type", "").endswith("_call_output"):
                contents.append(item["output"])
            elif isinstance(item.get("content"), list):
                contents += [part.get("content", "") for part in item["content"] if part["type"] == "tool_result"]
        return [c if isinstance(c, str) else "\n".join(part.get("text", "") for part in c) for c in contents]


Script = Callable[[Request], Reply | str]


def in_turn(*replies: Reply | str) -> Script:
    """A script that gives these replies in order, and then repeats the last."""
    return lambda request: replies[min(request.number, len(replies) - 1)]


def strings(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for child in children for text in strings(child)]


@dataclass(frozen=True)
class Usage:
    input: int = 0  # All of it, cached or not.
    cached: int = 0
    written: int = 0
    output: int = 0


class RejectedError(Exception):
    """A request that the provider answers with a 400.

    `rule` is one of shape, pairing, binding, signature, system, markers, tools, roles, citations, bytes and window.
    """

    def __init__(self, rule: str, message: str) -> None:
        super().__init__(message)
        self.rule = rule


def require(condition: object, rule: str, message: str) -> None:
    if not condition:
        raise RejectedError(rule, message)


@dataclass
class Exchange:
    """One call to the model, as the provider saw it."""

    request: Request
    status: int = 200
    rejection: RejectedError | None = None
    usage: Usage = Usage()
    response: Json = field(default_factory=dict)
    dropped: Sequence[str] = ()  # Reasoning that was left out while the call succeeded.
    abandoned: threading.Event = field(default_factory=threading.Event)  # The client hung up before the end.
    arrived: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Status:
    """Answer with this HTTP error."""

    code: int = 429
    message: str = "Please try again."
    headers: Mapping[str, str] = field(default_factory=lambda: {"retry-after": "0"})


@dataclass(frozen=True)
class Stall:
    """Fall silent after this many events (before the headers, when not streaming) until `resume` is set."""

    after: int = 0
    reached: threading.Event = field(default_factory=threading.Event)
    resume: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Reset:
    """Drop the connection after this many events (before the headers, when not streaming)."""

    after: int = 0


@dataclass(frozen=True)
class Break:
    """End a stream that began with 200 by sending this error, after this many events. Only Gemini and Converse."""

    after: int = 1
    code: int = 503
    message: str = "Please try again."


Fault = Status | Stall | Reset | Break
