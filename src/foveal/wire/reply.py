"""One reply for the client, made of the rounds that a provider sent.

A round is one response from the provider. The client sees everything of every round except calls to Foveal's own
tools, as if a single response had held it all. A streamed round is forwarded as it arrives, apart from its closing
events: those wait until it is known whether another round follows. A first round that hides nothing is forwarded
byte for byte.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from foveal.wire.events import Event, Framer
from foveal.wire.fields import object_in
from foveal.wire.model import Json

_SAID = ("content", "tool_calls", "refusal", "audio")


class Reply(ABC):
    framer: ClassVar[type[Framer]] = Framer
    heartbeat: ClassVar[bytes] = b": waiting\n\n"
    """Tells a client that the stream is alive, and nothing else."""
    usage_field: ClassVar[str] = "usage"
    total_field: ClassVar[str] = "total_tokens"
    lists_rounds: ClassVar[bool] = True
    """Whether the usage may have a field that the format does not define."""
    outputs: ClassVar[tuple[str, ...]]
    """The usage fields that count what the model wrote."""
    in_total: ClassVar[tuple[str, ...]] = ()
    """Those that add up to the total, where the format has one."""

    def __init__(self) -> None:
        self.opened = False
        """The client has had the stream's opening event."""
        self.begin(frozenset())

    def begin(self, own: frozenset[str]) -> None:
        """Start a round in which calls to these tools are Foveal's."""
        self.own = own
        self.response: Json = {}
        """The round so far, as the provider would have returned it without streaming."""
        self.error: Json | None = None
        """What the provider reported in place of an ending."""
        self.ended = False
        self.spoke = False
        """The client has seen content from this round, so it cannot be tried again."""
        self.altered = self.opened
        """The client's reply differs from this round, so events cannot be forwarded as they came."""
        self.held = b""
        """The closing events, as they came."""
        self.usage_is_ours = False
        """Foveal asked for the usage, and the client does not expect it."""

    @abstractmethod
    def feed(self, event: Event) -> bytes:
        """Take in an event, and return what the client should get now."""

    def _hold(self, event: Event, error: Json | None = None) -> bytes:
        """Keeps back a closing event. One that reports an error ends the round."""
        if error is not None:
            self.error, self.ended = error, True
        self.held += event.raw
        return b""

    def whole(self, content: bytes) -> Json | None:
        """A response that has been read to its end, streamed or not. None if it is an error, or broke off."""
        if response := object_in(content):
            return None if response.get("error") else response
        framer = self.framer()
        for event in (*framer.feed(content), *framer.feed(b"")):
            self.feed(event)
        return self.response if self.error is None and self.complete() else None

    def complete(self) -> bool:
        """Whether the round came to its proper end, once its stream has."""
        return self.ended

    @abstractmethod
    def visible(self, response: Json) -> Json:
        """A round without Foveal's calls."""

    @classmethod
    @abstractmethod
    def cut_short(cls, response: Json) -> bool:
        """Whether the model was stopped, so that its last call may be unfinished."""

    @abstractmethod
    def join(self, responses: Sequence[Json]) -> Json:
        """Rounds that are already `visible`, as one response, apart from its usage."""

    @abstractmethod
    def say(self, text: str) -> tuple[Json, bytes]:
        """A text of Foveal's to end the reply with: as one more round, and as the events that stream it."""

    @abstractmethod
    def close(self, joined: Json) -> bytes:
        """The closing events of an altered reply."""

    @abstractmethod
    def fail(self, error: Json) -> bytes:
        """The event that ends a stream with an error, given as the `error` of an error response."""

    def comes_later(self, body: Json) -> bool:
        """Whether the client will fetch the reply some other time, where Foveal could not answer its own tools."""
        return False

    def out_of_window(self, response: Json) -> bool:
        """Whether the model was stopped by the end of its window."""
        return False

    def asks_client(self, items: Sequence[Json]) -> bool:
        """Whether the items want something of the client other than a tool's result."""
        return False

    def sendable(self, items: Sequence[Json]) -> list[Json]:
        """A model may end its turn with nothing to say, and providers refuse a history that holds such a message."""
        return [item for item in items if item.get("role") != "assistant" or any(map(item.get, _SAID))]

    def measurable(self, body: Json) -> Json:
        """The request, asking for the usage that Foveal needs to calibrate its counts."""
        return body

    def refuses_measuring(self, error: str) -> bool:
        return False

    def with_usage(self, joined: Json, responses: Sequence[Json]) -> Json:
        """The reply with the usage of several rounds.

        Clients take the input count for how full the window is, and compact when it is high, so it is the last
        round's. Output is summed. `iterations` lists what each round was billed.
        """
        reports = [report for response in responses if (report := response.get(self.usage_field))]
        if len(reports) < 2:
            return {**joined, self.usage_field: reports[0]} if reports else joined
        totals = {name: _total([report.get(name) for report in reports]) for name in self.outputs}
        usage = reports[-1] | {name: count for name, count in totals.items() if count is not None}
        if self.in_total:
            usage[self.total_field] = sum(usage.get(name, 0) for name in self.in_total)
        iterations = [
            each for report in reports for each in report.get("iterations") or [{"type": "message", **report}]
        ]
        return {**joined, self.usage_field: {**usage, "iterations": iterations} if self.lists_rounds else usage}


class BlockReply(Reply):
    """For a format that streams numbered content blocks, and gives Claude's reasons for stopping."""

    stop_field: ClassVar[str]
    _shown = 0
    """How many blocks the client has."""

    @abstractmethod
    def _call_in(self, block: Json) -> Json | None:
        """The call, with its `name`, if the block is one."""

    @abstractmethod
    def _blocks_in(self, response: Json) -> list[Json]: ...

    @abstractmethod
    def _holding(self, response: Json, blocks: list[Json]) -> Json: ...

    def begin(self, own: frozenset[str]) -> None:
        super().begin(own)
        self._places: dict[int, int] = {}
        """The client's number for each of the round's blocks that it sees."""

    def _open(self, event: Event) -> bytes:
        is_first, self.opened = not self.opened, True
        return event.raw if is_first else b""

    def _number(self, index: int, block: Json) -> None:
        if self._is_own(block):
            self.altered = True
        else:
            self._places[index], self.spoke = self._shown, True
            self._shown += 1

    def _is_own(self, block: Json) -> bool:
        return (self._call_in(block) or {}).get("name") in self.own

    def visible(self, response: Json) -> Json:
        return self._holding(response, [block for block in self._blocks_in(response) if not self._is_own(block)])

    @classmethod
    def cut_short(cls, response: Json) -> bool:
        return response.get(cls.stop_field) not in ("tool_use", "end_turn", None)

    def out_of_window(self, response: Json) -> bool:
        return response.get(self.stop_field) == "model_context_window_exceeded"

    def join(self, responses: Sequence[Json]) -> Json:
        blocks = [block for response in responses for block in self._blocks_in(response)]
        joined = self._holding(overlaid(responses), blocks)
        if joined.get(self.stop_field) == "tool_use" and not any(map(self._call_in, blocks)):
            joined[self.stop_field] = "end_turn"
        return joined


def overlaid(objects: Iterable[Json]) -> Json:
    """Every field of the objects, with the last value that it was given."""
    return {name: value for each in objects for name, value in each.items()}


def _total(counts: list[Any]) -> Any:
    """The sum of numbers, or of objects field by field."""
    if objects := [count for count in counts if isinstance(count, dict)]:
        return {name: _total([each.get(name) for each in objects]) for first in objects for name in first}
    numbers = [count for count in counts if isinstance(count, int)]
    return sum(numbers) if numbers else None
