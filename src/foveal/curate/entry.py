"""One message as the engine sees it, linked to those before it by a chain of hashes.

An entry is built once, when its message first arrives, and shared by every later history that contains it. What is
costly to know about it is worked out on first use and kept.
"""

from collections.abc import Sequence
from functools import partial
from hashlib import blake2b
from itertools import islice

import msgspec

from foveal.lazy import cached_property
from foveal.meter.sizes import MESSAGE_FRAME, count_part
from foveal.signals.segments import Segment, segments_of
from foveal.wire.blocks import PASSING_FIELDS
from foveal.wire.model import Call, Media, Message, Opaque, Part, Reasoning, Result, Text, Traits

_CALL_LOOKBACK = 300
_CANONICAL = msgspec.json.Encoder(order="sorted")


class Entry:
    def __init__(self, message: Message, digest: bytes, earlier: Sequence["Entry"], model: str, traits: Traits) -> None:
        self.traits = traits
        self.message, self.digest, self.role, self.model = message, digest, message.role, model
        self.index = len(earlier)
        self.key = chain_key(digest, earlier)
        """Names the whole conversation up to and including this message."""
        self.secret: bytes = blake2b(digest, key=earlier[-1].secret if earlier else b"-", digest_size=16).digest()
        """Follows from the same messages, but not from `key`. It is never stored, and seals what is."""
        follows_reply = bool(earlier) and earlier[-1].role == "assistant"
        self.continues_reply = follows_reply and self.role == "assistant"
        self.turn: int = (earlier[-1].turn if earlier else 0) + (self.role == "assistant" and not follows_reply)
        """How many replies the model has begun, up to and including this message."""
        self.has_tools: bool = self.role == "tool" or (bool(earlier) and earlier[-1].has_tools)
        """Whether results come in a role of their own in this conversation, as far as this message."""
        segments = segments_of(
            message, self.index, self.turn, partial(_find_call, earlier), is_typed=follows_reply and self.has_tools
        )
        self.for_code = {each.part for each in segments if each.cause and _is_from_code(each.cause, earlier)}
        """The results that go to the model's code. They take no room, and must arrive whole."""
        self.segments = [each for each in segments if each.part not in self.for_code]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(0 if at in self.for_code else count_part(p, self.model) for at, p in enumerate(self.message.parts))

    @cached_property
    def reasoning(self) -> int:
        return sum(
            size for part, size in zip(self.message.parts, self.sizes, strict=True) if isinstance(part, Reasoning)
        )

    @cached_property
    def tokens(self) -> int:
        return MESSAGE_FRAME + sum(self.sizes)

    @cached_property
    def sealed(self) -> int:
        """Tokens of reasoning that a provider may have bound to the messages before it."""
        parts = zip(self.message.parts, self.sizes, strict=True)
        return sum(max(size, 1) for part, size in parts if isinstance(part, Reasoning) and part.seal)


def chain_key(digest: bytes, earlier: Sequence[Entry]) -> str:
    return blake2b(digest + (earlier[-1].key.encode() if earlier else b""), digest_size=16).hexdigest()


def digest_of(message: Message) -> bytes:
    """Names a message by what it says. What clients change in passing is left out: markers, reasoning, item ids."""
    parts = [part for part in message.parts if not isinstance(part, Reasoning)]
    if message.role == "assistant":  # Clients join or split a reply's text blocks when they store it.
        text = "".join("".join(part.text.split()) for part in parts if isinstance(part, Text))
        parts = [Text(text), *(part for part in parts if not isinstance(part, Text))]
    return blake2b(_CANONICAL.encode([message.role, *map(_identity, parts)]), digest_size=16).digest()


def _identity(part: Part) -> object:
    match part:
        case Call(call_id, name, arguments):
            try:
                return call_id, name, msgspec.json.decode(arguments or "{}")
            except (msgspec.DecodeError, RecursionError):
                return call_id, name, arguments
        case Result(call_id, text, failed, extras):
            return call_id, text, failed, [_identity(extra) for extra in extras]
        case Media(kind, data, reference):
            return kind, data, reference
        case Opaque(_, raw):
            return {key: value for key, value in raw.items() if key not in PASSING_FIELDS and value is not None}
    return part.text


def _is_from_code(call: Segment, earlier: Sequence[Entry]) -> bool:
    return call.call_id in earlier[call.index].traits.from_code


def _find_call(earlier: Sequence[Entry], call_id: str) -> Segment | None:
    nearby = (segment for entry in islice(reversed(earlier), _CALL_LOOKBACK) for segment in entry.segments)
    return next((segment for segment in nearby if segment.kind == "call" and segment.call_id == call_id), None)
