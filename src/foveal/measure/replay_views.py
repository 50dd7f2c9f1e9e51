"""The two sides of a replayed call: the request that its client would have built, and the view that was sent."""

from collections.abc import Hashable, Sequence

from msgspec import Struct

from foveal.curate.entry import digest_of
from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.hindsight import readable
from foveal.meter.models import model_named
from foveal.meter.sizes import count_message, count_tool
from foveal.wire.fields import to_json
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Json, Message, Request, Tool
from foveal.wire.tools import read_tools
from foveal.wire.units import Unit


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

    def body(self, call: RecordedCall, ending: Message | None = None) -> Json:
        head, field = self._head(call), self._dialect.list_field
        items = head[field] + self._items[: self._ends[call.prompt_end]]
        return {**head, field: items + self._dialect.write_message(ending) if ending else items}

    def _head(self, call: RecordedCall) -> Json:
        key = (call.model, id(call.system), id(call.tools))
        if key not in self._heads:
            system = self._recording.messages[: self._opening] if call.system is None else call.system
            tools = self._tools if call.tools is None else call.tools
            self._heads[key] = self._dialect.write(Request(self._recording.api, call.model, system, tools, ()))
        return self._heads[key]


class Piece(Struct, frozen=True):
    """A message, or all that stands before the messages."""

    identity: Hashable
    """The same for two pieces that a prompt cache would take as the same."""
    tokens: int
    """By the counter."""
    text: str


def tokens_of(view: Sequence[Piece], call: RecordedCall) -> int:
    """In the model's tokens."""
    return round(model_named(call.model).density * sum([piece.tokens for piece in view]))


class Views:
    """Measures bodies from the outside, as a provider gets them. Each distinct message is read and counted once."""

    def __init__(self, recording: Recording) -> None:
        self._dialect, self._model = DIALECTS[recording.api], recording.calls[0].model
        self._by_content: dict[str, Piece] = {}
        self.recorded = list(map(self._piece, recording.messages))
        # The recording keeps its items alive, so their ids cannot be reused.
        pairs = zip(recording.messages, self.recorded, strict=True)
        self._by_item = {tuple(map(id, message.items)): piece for message, piece in pairs}

    def pieces(self, body: Json) -> list[Piece]:
        known = self._by_item.get
        units = self._dialect.units(self._dialect.items(body))
        return [self._head(body), *[known(tuple(map(id, unit))) or self._written(unit) for unit in units]]

    def _head(self, body: Json) -> Piece:
        key = to_json([body.get("model"), body.get("tools"), body.get(self._dialect.system_field)])
        if key not in self._by_content:
            tools = [tool for tool in read_tools(body.get("tools") or ()) if not tool.deferred]
            system: Sequence[Piece] = list(map(self._piece, self._dialect.read_system(body)))
            preface = model_named(body.get("model", "")).tool_preface if tools else 0
            identity = (body.get("model"), to_json([(t.name, t.description, t.schema) for t in tools]))
            self._by_content[key] = Piece(
                hash((identity, *(piece.identity for piece in system))),
                preface + sum(map(count_tool, tools)) + sum(piece.tokens for piece in system),
                "\n".join(piece.text for piece in system),
            )
        return self._by_content[key]

    def _written(self, unit: Unit) -> Piece:
        if (key := to_json(unit)) not in self._by_content:
            self._by_content[key] = self._piece(self._dialect.read_message(unit))
        return self._by_content[key]

    def _piece(self, message: Message) -> Piece:
        tokens = count_message(message, self._model)  # It tells a message from itself without its reasoning.
        return Piece(hash((digest_of(message), tokens)), tokens, readable(message))
