"""The two sides of a replayed call: the request that its client would have built, and the view that was sent."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate

from msgspec import Struct

from foveal.curate.entry import digest_of
from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.hindsight import readable
from foveal.measure.replay.sketch import shared_prefix
from foveal.measure.replay.values import CutDetail, MovedMessage
from foveal.meter.models import model_named
from foveal.meter.sizes import MESSAGE_FRAME, count_message, count_tool
from foveal.signals.segments import segments_of
from foveal.wire.codec import Unit
from foveal.wire.fields import to_json
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Call, Json, Message, Request, Result, Text, Tool

_FILLER = " a"  # One token.
_SAME_LINES = re.compile(r"^(.+\n)\1{9,}", re.MULTILINE)  # As in the filler for a summary.
_OPENING, _LONGEST = 240, 100_000  # The characters that are shown of a message that left, and of one that came.


class Requests:
    """Rebuilds each call's body. Where the log omits the tools, each one that was called gets a bare definition."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._dialect = recording, DIALECTS[recording.api]
        messages, self._opening = recording.messages, recording.opening
        called = sorted({call.name for message in messages for call in message.calls})
        self._tools = tuple(map(Tool, called)) if recording.tools is None else recording.tools
        self._items: list[Json] = []
        self._ends = [0] * (self._opening + 1)
        for message in messages[self._opening :]:
            self._items += message.items or self._dialect.write_message(message)
            self._ends.append(len(self._items))
        self._heads: dict[tuple[object, ...], Json] = {}

    def has_prompt(self, call: RecordedCall) -> bool:
        return call.prompt_end > self._opening

    def body(self, call: RecordedCall, ending: Message | None = None, padding: int = 0) -> Json:
        """`padding` is the size of a system message to add, in place of what the client sent and did not log."""
        head, field = self._head(call, padding), self._dialect.list_field
        items = self._items[: self._ends[call.prompt_end]]
        items[:0] = head[field]
        return {**head, field: items + self._dialect.write_message(ending) if ending else items}

    def unpadded(self, body: Json, call: RecordedCall, padding: int) -> Json:
        """A request made from this call's body, as the log's reader should see it."""
        head, field, prompt = self._head(call, 0), self._dialect.list_field, self._dialect.system_field
        rest = {
            name: head.get(name) if name == prompt else body[name] for name in body if name != prompt or name in head
        }
        return rest | {field: head[field] + body[field][len(self._head(call, padding)[field]) :]}

    def _head(self, call: RecordedCall, padding: int) -> Json:
        key = (call.model, id(call.system), id(call.tools), padding)
        if key not in self._heads:
            system = self._recording.messages[: self._opening] if call.system is None else call.system
            if padding > MESSAGE_FRAME:
                system = (Message("system", (Text(_FILLER * (padding - MESSAGE_FRAME)),)), *system)
            tools = self._tools if call.tools is None else call.tools
            self._heads[key] = self._dialect.write(Request(self._recording.api, call.model, system, tools, ()))
        return self._heads[key]


class ViewPart(Struct, frozen=True):
    """A message, or all that stands before the messages."""

    identity: Hashable
    """The same for two pieces that a prompt cache would take as the same."""
    tokens: int
    """By the counter."""
    text: str
    message: Message | None = None


def tokens_of(view: Sequence[ViewPart], call: RecordedCall) -> int:
    """In the model's tokens."""
    return round(model_named(call.model).density * sum([piece.tokens for piece in view]))


class ViewReader:
    """Measures bodies from the outside, as a provider gets them. Each distinct message is read and counted once."""

    def __init__(self, recording: Recording) -> None:
        self.dialect, self._model = DIALECTS[recording.api], recording.calls[0].model
        self._last_head: tuple[list[object], ViewPart] | None = None
        self._by_content: dict[str, ViewPart] = {}
        self.recorded = list(map(self._piece, recording.messages))
        # The recording keeps its items alive, so their ids cannot be reused.
        pairs = zip(recording.messages, self.recorded, strict=True)
        self._by_item = {tuple(map(id, message.items)): piece for message, piece in pairs}

    def cut(self, step: int, reason: str, change: "ViewChange", density: float) -> CutDetail:
        """What a change took out of view, and what the policy wrote in its place."""
        recorded = {piece.identity for piece in self.recorded}
        tools = {call.id: call.name for piece in self.recorded if piece.message for call in piece.message.calls}
        before, after = ({piece.identity for piece in pieces} for pieces in (change.dropped, change.added))

        def passage(piece: ViewPart, length: int) -> MovedMessage:
            text = piece.text if len(piece.text) <= length else f"{piece.text[:length]}…"
            text = _SAME_LINES.sub(r"\1[and so on]\n", text)
            kind = _kind(piece, piece.identity in recorded)
            return MovedMessage(kind, round(density * piece.tokens), text, _tools_in(piece, tools))

        written = [piece for piece in change.added if piece.identity not in before and piece.identity not in recorded]
        # Where roles must alternate, a message may be joined to a note. It has not left.
        joined = "\n".join(piece.text for piece in written)
        gone = (piece for piece in change.dropped if piece.identity not in after)
        left = (passage(piece, _OPENING) for piece in gone if not (piece.text and joined.startswith(piece.text)))
        return CutDetail(step, reason, tuple(left), tuple(passage(piece, _LONGEST) for piece in written))

    def pieces(self, body: Json) -> list[ViewPart]:
        return [self.head(body), *self.of(self.dialect.units(self.dialect.items(body)))]

    def of(self, units: Iterable[Unit]) -> list[ViewPart]:
        known = self._by_item.get
        return [known(tuple(map(id, unit))) or self._written(unit) for unit in units]

    def head(self, body: Json) -> ViewPart:
        fields = [body.get("model"), self.dialect.tools_in(body), body.get(self.dialect.system_field)]
        if not self._last_head or self._last_head[0] != fields:
            self._last_head = fields, self._head(body, to_json(fields))
        return self._last_head[1]

    def _head(self, body: Json, key: str) -> ViewPart:
        if key not in self._by_content:
            tools = [tool for tool in self.dialect.read_tools(body) if not tool.deferred]
            system: Sequence[ViewPart] = list(map(self._piece, self.dialect.read_system(body)))
            preface = model_named(body.get("model", "")).tool_preface if tools else 0
            identity = (body.get("model"), to_json([(t.name, t.description, t.schema) for t in tools]))
            self._by_content[key] = ViewPart(
                hash((identity, *(piece.identity for piece in system))),
                preface + sum(map(count_tool, tools)) + sum(piece.tokens for piece in system),
                "\n".join(piece.text for piece in system),
            )
        return self._by_content[key]

    def _written(self, unit: Unit) -> ViewPart:
        if (key := to_json(unit)) not in self._by_content:
            self._by_content[key] = self._piece(self.dialect.read_message(unit))
        return self._by_content[key]

    def _piece(self, message: Message) -> ViewPart:
        tokens = count_message(message, self._model)  # It tells a message from itself without its reasoning.
        return ViewPart(hash((digest_of(message), tokens)), tokens, readable(message), message)


def _kind(piece: ViewPart, is_recorded: bool) -> str:
    message = piece.message
    segments = segments_of(message, 0, 0, lambda _: None) if message else []
    if not message or not segments:
        return "reasoning"
    if is_recorded or message.role == "assistant":
        return max(segments, key=lambda segment: len(segment.text)).kind
    return "shortened" if message.results else "note"


def _tools_in(piece: ViewPart, names: Mapping[str, str]) -> str:
    parts = piece.message.parts if piece.message else ()
    used = (names.get(p.id if isinstance(p, Call) else p.call_id) for p in parts if isinstance(p, Call | Result))
    return ", ".join(dict.fromkeys(filter(None, used)))


class ViewChange(Struct, frozen=True):
    """How a request differs from the one before it."""

    shared: int
    """The counter's tokens in the prefix that they have in common."""
    dropped: list[ViewPart]
    """The earlier request's messages from the first difference on. There are none if this one extends it."""
    added: list[ViewPart]


class ViewTracker:
    """Follows one conversation's requests. Only what differs from the last one is read and summed."""

    def __init__(self, views: ViewReader) -> None:
        self._views = views
        self.head = ViewPart(None, 0, "")
        self.messages: list[ViewPart] = []
        self._items: Sequence[Json] = []
        self._edges, self._totals = [0], [0]  # The items, and the tokens, that stand before each message.
        self._held = Counter[Hashable]()

    @property
    def tokens(self) -> int:
        return self.head.tokens + self._totals[-1]

    @property
    def texts(self) -> list[str]:
        return [piece.text for piece in (self.head, *self.messages)]

    def holds(self, piece: ViewPart) -> bool:
        return self._held[piece.identity] > 0

    def follow(self, body: Json) -> ViewChange:
        head, items = self._views.head(body), self._views.dialect.items(body)
        # Start at the last message that is still the same, since new items may belong to it.
        start = max(0, bisect_left(self._edges, _same_items(items, self._items)) - 1)
        units = self._views.dialect.units(items[self._edges[start] :])
        old, new = self.messages[start:], self._views.of(units)
        same = shared_prefix([piece.identity for piece in old], [piece.identity for piece in new])
        shared = head.tokens + self._totals[start + same] if head.identity == self.head.identity else 0
        self.head, self._items, self.messages[start:] = head, items, new
        self._edges[start:] = [self._edges[start] + edge for edge in units.edges]
        self._totals[start:] = accumulate((piece.tokens for piece in new), initial=self._totals[start])
        for pieces, step in ((old[same:], -1), (new[same:], 1)):
            for piece in pieces:
                self._held[piece.identity] += step
        return ViewChange(shared, old[same:], new[same:])


def _same_items(items: Sequence[Json], earlier: Sequence[Json]) -> int:
    """A list comparison skips items that are the same object, so the usual case costs almost nothing."""
    return len(earlier) if items[: len(earlier)] == earlier else shared_prefix(items, earlier)
