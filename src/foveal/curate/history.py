"""A conversation as the engine sees it: messages linked by a chain of hashes, each with what is known about it.

An entry is built once, when its message first arrives, and shared by every later history that contains it. What is
costly to know about it is worked out on first use and kept.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from hashlib import blake2b
from itertools import islice, pairwise

import msgspec

from foveal.curate.archive import Archive
from foveal.curate.exhibits import Exhibit, exhibits_of
from foveal.meter.sizes import MESSAGE_FRAME, count_part
from foveal.wire.model import Call, Media, Message, Opaque, Part, Reasoning, Result, Text

_PASSING_FIELDS = frozenset({"id", "status", "cache_control", "prompt_cache_breakpoint"})
_ACTION = re.compile(r"```|</\w+>|^Action\b", re.MULTILINE)
_LONGEST_OPENING = 8
_CALL_LOOKBACK = 300


class Entry:
    def __init__(self, message: Message, digest: bytes, earlier: Sequence["Entry"], model: str) -> None:
        self.message, self.digest, self.role, self.model = message, digest, message.role, model
        self.key = chain_key(digest, earlier)
        """Names the whole conversation up to and including this message."""
        follows_reply = bool(earlier) and earlier[-1].role == "assistant"
        self.turn: int = (earlier[-1].turn if earlier else 0) + (self.role == "assistant" and not follows_reply)
        """How many replies the model has begun, up to and including this message."""
        self.archive: tuple[object, Archive] | None = None
        """On a conversation's first entry: what its newest plan hides, with what identifies that."""
        self.has_tools: bool = self.role == "tool" or (bool(earlier) and earlier[-1].has_tools)
        """Whether results come in a role of their own in this conversation, as far as this message."""
        self.exhibits = exhibits_of(
            message, len(earlier), self.turn, partial(_find_call, earlier), is_typed=follows_reply and self.has_tools
        )

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(count_part(part, self.model) for part in self.message.parts)

    @cached_property
    def tokens(self) -> int:
        return MESSAGE_FRAME + sum(self.sizes)

    @cached_property
    def sealed(self) -> int:
        """Tokens of reasoning that a provider may have bound to the messages before it."""
        parts = zip(self.message.parts, self.sizes, strict=True)
        return sum(max(size, 1) for part, size in parts if isinstance(part, Reasoning) and part.seal)

    @cached_property
    def links(self) -> tuple[list[str], list[str]]:
        """The ids that this message opens (calls, also to the provider's own tools) and those that it closes."""
        parts = self.message.parts
        blocks = [part.raw for part in parts if isinstance(part, Opaque)]
        opens = [call.id for call in self.message.calls] + [str(raw["id"]) for raw in blocks if "id" in raw]
        closes = [result.call_id for result in self.message.results]
        closes += (str(raw[name]) for raw in blocks for name in ("tool_use_id", "approval_request_id") if name in raw)
        return opens, closes

    @property
    def awaits_provider(self) -> bool:
        """Whether the message calls one of the provider's own tools, and lacks its result."""
        blocks = (part for part in self.message.parts if isinstance(part, Opaque) and part.type.endswith("_tool_use"))
        return any(block.raw.get("id") not in self.links[1] for block in blocks)


class History(Sequence[Entry]):
    """The messages after the system prompt."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __getitem__(self, index: int) -> Entry:  # type: ignore[override]
        return self.entries[index]

    @cached_property
    def opening(self) -> int:
        """How many messages state the task: all before the model's first reply to the user."""
        asked = False
        for index, entry in enumerate(self.entries[:_LONGEST_OPENING]):
            if entry.role == "tool" or entry.message.calls or (asked and entry.role == "assistant"):
                return index
            asked = asked or entry.role == "user"
        return min(len(self), _LONGEST_OPENING)

    @cached_property
    def prefill(self) -> int:
        """Where a last reply begins that the model is to go on with. Usually there is none, and this is the length."""
        return self._before_any("assistant", len(self))

    @cached_property
    def unanswered(self) -> int:
        """Where the messages begin that the model has not replied to. A prefill is no reply yet."""
        return next((at + 1 for at in reversed(range(self.prefill)) if self.entries[at].role == "assistant"), 0)

    @property
    def end_for_notes(self) -> int:
        """The last place for a new message. A prefill and closing system items, such as a trigger, stay last."""
        end, reply = self._before_any("system", self.prefill), self.unanswered - 1
        # Only results may follow a reply in which one of the provider's own tools is still pending.
        if reply >= 0 and self.entries[end - 1].role == "tool" and self.entries[reply].awaits_provider:
            return self.exchange(reply)[0]
        return end

    @cached_property
    def exhibits(self) -> list[Exhibit]:
        return [exhibit for entry in self.entries for exhibit in entry.exhibits]

    def exhibits_in(self, start: int, end: int | None = None) -> list[Exhibit]:
        return [exhibit for entry in self.entries[start:end] for exhibit in entry.exhibits]

    def tokens(self, start: int = 0, end: int | None = None) -> int:
        return sum([entry.tokens for entry in self.entries[start:end]])

    def size_of(self, exhibit: Exhibit) -> int:
        return self.entries[exhibit.index].sizes[exhibit.part]

    def reach(self, tokens: int) -> int:
        """Where the newest messages begin that hold this many tokens."""
        for index in reversed(range(len(self))):
            if (tokens := tokens - self.entries[index].tokens) <= 0:
                return index
        return 0

    @cached_property
    def open_requests(self) -> list[Exhibit]:
        """The task and the user's last two messages."""
        said = (each for entry in reversed(self.entries) for each in entry.exhibits if each.kind == "user")
        return [*self.exhibits_in(0, self.opening), *islice(said, 2)]

    @cached_property
    def requests(self) -> int:
        """How many things the user has asked: the opening, and one after each reply that did not call for action."""
        spoken = [exhibit for exhibit in self.exhibits if exhibit.kind in ("user", "reply", "call", "result")]
        # An agent without tools may still run a reply's code block, and send its output in the user's role.
        has_tools = any(exhibit.kind == "call" for exhibit in spoken)
        answered = (reply for reply, after in pairwise(spoken) if (reply.kind, after.kind) == ("reply", "user"))
        return 1 + sum(has_tools or not _ACTION.search(reply.text) for reply in answered if reply.index >= self.opening)

    @cached_property
    def boundaries(self) -> list[int]:
        """Where a cut may fall: never inside a reply, nor between a call and its result."""
        first_opened: dict[str, int] = {}
        for index, entry in enumerate(self.entries):
            for link in entry.links[0]:
                first_opened.setdefault(link, index)
        found: list[int] = []
        awaited: set[str] = set()
        for index in reversed(range(len(self))):
            entry = self.entries[index]
            opens, closes = entry.links
            awaited.update(link for link in closes if first_opened.get(link, index) < index)  # Orphans bind nothing.
            awaited.difference_update(opens)
            inside_reply = index > 0 and entry.role == self.entries[index - 1].role == "assistant"
            if not awaited and not inside_reply and entry.role != "tool":
                found.append(index)
        return found[::-1]

    def standing(self, end: int) -> tuple[int, ...]:
        """The messages before `end` that no policy may cut: the task, instructions and the provider's own state."""
        stays = set(range(min(self.opening, end)))
        instructions: dict[bytes, int] = {}
        compacted = range(0)
        for index in range(self.opening, end):
            entry = self.entries[index]
            if entry.role == "system" and not self._has_lapsed(index):
                instructions[entry.digest] = index  # A reminder that is repeated word for word stays once.
            elif entry.role == "assistant" and self._awaits_a_result(index):
                stays.update(range(*self.exchange(index)))
            elif entry.role == "assistant" and _is_compaction(entry.message):
                compacted = range(*self.exchange(index))  # Each of the provider's summaries takes in the one before.
        return tuple(sorted(index for index in stays.union(compacted, instructions.values()) if index < end))

    def exchange(self, index: int) -> tuple[int, int]:
        """The span between the boundaries on either side of a message."""
        start = max((at for at in self.boundaries if at <= index), default=0)
        return start, next((at for at in self.boundaries if at > index), len(self))

    def _has_lapsed(self, index: int) -> bool:
        items = self.entries[index].message.items
        return bool(items and items[-1].get("clear_at") == "next_user_message") and index < self.unanswered - 1

    def _awaits_a_result(self, index: int) -> bool:
        message = self.entries[index].message
        if not (message.items and message.items[-1].get("async")):
            return False
        answered = {link for entry in self.entries[index:] for link in entry.links[1]}
        return not answered.issuperset(call.id for call in message.calls)

    def _before_any(self, role: str, end: int) -> int:
        """`end`, moved back over the messages of one role."""
        while end and self.entries[end - 1].role == role:
            end -= 1
        return end


def _is_compaction(message: Message) -> bool:
    """A summary that the provider made. One that failed has no content, and replaces nothing."""
    first = message.parts[0] if message.parts else None
    return isinstance(first, Opaque) and first.type == "compaction" and first.raw.get("content", "") is not None


def chain_key(digest: bytes, earlier: Sequence[Entry]) -> str:
    return blake2b(digest + (earlier[-1].key.encode() if earlier else b""), digest_size=16).hexdigest()


def digest_of(message: Message) -> bytes:
    """Names a message by what it says. What clients change in passing is left out: markers, reasoning, item ids."""
    parts = [part for part in message.parts if not isinstance(part, Reasoning)]
    if message.role == "assistant":  # Clients join or split a reply's text blocks when they store it.
        text = "".join("".join(part.text.split()) for part in parts if isinstance(part, Text))
        parts = [Text(text), *(part for part in parts if not isinstance(part, Text))]
    return blake2b(_CANONICAL.encode([message.role, *map(_identity, parts)]), digest_size=16).digest()


_CANONICAL = msgspec.json.Encoder(order="sorted")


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
            return {key: value for key, value in raw.items() if key not in _PASSING_FIELDS and value is not None}
    return part.text


def _find_call(earlier: Sequence[Entry], call_id: str) -> Exhibit | None:
    nearby = (exhibit for entry in islice(reversed(earlier), _CALL_LOOKBACK) for exhibit in entry.exhibits)
    return next((exhibit for exhibit in nearby if exhibit.kind == "call" and exhibit.call_id == call_id), None)
