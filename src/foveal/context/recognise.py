"""Recognising a history that was seen before, so that each message is read, hashed and counted only once.

Agents resend everything on every call, often freshly parsed, and may change it in place. So nothing is trusted by
identity: each message is compared with a private copy, which Python does at the speed of memory.
"""

from collections.abc import Sequence
from operator import eq

from msgspec import Struct
from msgspec.json import encode

from foveal.curate.entry import Entry, chain_key, digest_of
from foveal.curate.history import History
from foveal.errors import InputError
from foveal.store.bounded import Bounded
from foveal.wire.codec import Unit, Units
from foveal.wire.dialect import Dialect
from foveal.wire.fields import repaired
from foveal.wire.model import Json, Message, Opaque, Traits

_MOST_BYTES = 96 * 2**20
_ENTRY_OVERHEAD = 2_500
_MEMORY_PER_BYTE = 4  # Of JSON, once a message has been analysed for a cut.
_NEWEST = (-1, b"")  # In place of a position and a digest.


class ParsedMessage(Struct, frozen=True):
    message: Message
    digest: bytes
    traits: Traits
    size: int
    """Bytes of JSON."""
    markers: tuple[Json, ...]
    is_repaired: bool
    """The caller's form holds text that no provider accepts, so ours is sent in its place."""


class KnownHistory(Struct, frozen=True):
    """The newest history of one conversation."""

    parsed: list[ParsedMessage] = []
    units: list[Unit] = []
    """The private copies, to compare the next request with."""
    markers: list[tuple[int, Json]] = []
    """The client's cache markers, each with its message."""
    size: int = 0
    history: History = History([])
    model: str = ""
    serial: object = None
    """The same for every history that extends the last."""

    @property
    def most_bytes(self) -> int:
        """The messages have at most so many bytes of JSON."""
        return self.size // _MEMORY_PER_BYTE

    def followed_by(self, shared: int, new: list[ParsedMessage], model: str, *, is_ancestor: bool) -> "KnownHistory":
        """Its first `shared` messages, and then others. Only an ancestor can be extended; any other lends its parts."""
        parsed = self.parsed[:shared]
        parsed += new
        units = self.units[:shared]
        units += [each.message.items for each in new]
        markers = [each for each in self.markers if each[0] < shared]
        markers += [(at, marker) for at, each in enumerate(new, shared) for marker in each.markers]
        size = self.size + _size(new) - _size(self.parsed[shared:])
        old, history = self.history, _linked(parsed, self.history, shared if model == self.model else 0, model)
        extends = is_ancestor and len(history) >= len(old) and history[len(old) - 1].key == old[-1].key
        return KnownHistory(parsed, units, markers, size, history, model, self.serial if extends else object())


_NOTHING = KnownHistory()


class Recogniser:
    def __init__(self) -> None:
        self._histories: Bounded[tuple[str, object], KnownHistory] = Bounded(_MOST_BYTES)
        self._tips: Bounded[tuple[str, str, int, bytes], object] = Bounded()

    def recognise(
        self,
        scope: str,
        dialect: Dialect,
        model: str,
        units: Units,
        *,
        like: KnownHistory = _NOTHING,
        keep: bool = True,
    ) -> KnownHistory:
        """The history in `units`. If it extends no known one, whatever it shares with `like` is reused."""
        fresh: dict[int, ParsedMessage] = {}
        known = self._histories.get((scope, self._tips.get((scope, dialect.api, *_NEWEST))))
        # Most often, the scope's last request has grown.
        if known and len(units) >= len(known.units) and all(map(eq, units, known.units)):
            shared, same = len(known.units), []
        else:
            known = self._by_its_end(scope, dialect, units, fresh) or like
            same = list(map(eq, units, known.units))
            shared = same.index(False) if False in same else len(same)
        new = [
            known.parsed[at] if at < len(same) and same[at] else fresh.get(at) or _read(dialect, units, at)
            for at in range(shared, len(units))
        ]
        found = known.followed_by(shared, new, model, is_ancestor=known is not like)
        if found.parsed and keep:
            self._histories.put((scope, found.serial), found, found.size)
            for tip in (_NEWEST, (len(units) - 1, found.parsed[-1].digest)):
                self._tips.put((scope, dialect.api, *tip), found.serial)
        return found

    def _by_its_end(
        self, scope: str, dialect: Dialect, units: Units, fresh: dict[int, ParsedMessage]
    ) -> KnownHistory | None:
        """Reads backwards into `fresh`, until a message is the one that a known history ended with."""
        for position in reversed(range(len(units))):
            fresh[position] = each = _read(dialect, units, position)
            serial = self._tips.get((scope, dialect.api, position, each.digest))
            if serial and (found := self._histories.get((scope, serial))):
                return found
        return None

    def forget(self, scope: str) -> None:
        self._histories.drop_where(lambda key, _: key[0] == scope)
        self._tips.drop_where(lambda key, _: key[0] == scope)


def _read(dialect: Dialect, units: Units, index: int) -> ParsedMessage:
    message = dialect.read_units(units, index)
    try:
        encoded, is_repaired = encode(message.items), False
    except UnicodeEncodeError:
        message = dialect.read_message(repaired(message.items))
        encoded, is_repaired = encode(message.items), True
    if any(isinstance(part, Opaque) and not part.type and part.raw not in message.items for part in message.parts):
        raise InputError(f"{dialect.list_field} holds a block with no `type`, so the request is in no known format.")
    markers = tuple(dialect.markers_in(message.items))
    return ParsedMessage(message, digest_of(message), dialect.traits(message), len(encoded), markers, is_repaired)


def _size(parsed: Sequence[ParsedMessage]) -> int:
    """About the bytes of memory that they come to take."""
    return sum([_ENTRY_OVERHEAD + _MEMORY_PER_BYTE * each.size for each in parsed])


def _linked(parsed: Sequence[ParsedMessage], earlier: History, shared: int, model: str) -> History:
    entries = earlier.entries[:shared]
    for position in range(shared, len(parsed)):
        each, old = parsed[position], earlier[position] if position < len(earlier) else None
        if old and _still_serves(old, each, entries, model):
            entries.append(old)
            shared = position + 1 if shared == position else shared
        else:
            entries.append(Entry(each.message, each.digest, entries, model, each.traits))
    return History(entries, earlier, shared)


def _still_serves(old: Entry, each: ParsedMessage, before: Sequence[Entry], model: str) -> bool:
    """Whether at most a cache marker moved or a string became a block, and the calls that it answers are the same."""
    now = (model, each.message.parts, each.traits, chain_key(each.digest, before))
    if (old.model, old.message.parts, old.traits, old.key) != now:
        return False
    return all(each.cause in before[each.cause.index].segments for each in old.segments if each.cause)
