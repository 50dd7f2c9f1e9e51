"""Recognising a history that was seen before, so that each message is read, hashed and counted only once.

Agents resend everything on every call, often freshly parsed, and may change it in place. So nothing is trusted by
identity: each message is compared with a private copy, which Python does at the speed of memory.
"""

from collections.abc import Sequence
from operator import eq

from msgspec import Struct
from msgspec.json import encode

from foveal.curate.history import Entry, History, chain_key, digest_of
from foveal.store.bounded import Bounded
from foveal.wire.dialect import Dialect, Unit
from foveal.wire.fields import repaired
from foveal.wire.markers import markers_in
from foveal.wire.model import Json, Message

_MOST_BYTES = 96 * 2**20
_ENTRY_OVERHEAD = 2_500
_MEMORY_PER_BYTE = 4  # Of JSON, once a message has been studied for a cut.
_NEWEST = (-1, b"")  # In place of a position and a digest.


class Reading(Struct, frozen=True):
    message: Message
    digest: bytes
    size: int
    """Bytes of JSON."""
    markers: tuple[Json, ...]
    is_repaired: bool
    """The caller's form holds text that no provider accepts, so ours is sent in its place."""


class Thread(Struct, frozen=True):
    """The newest history of one conversation."""

    readings: list[Reading]
    items: list[Unit]
    """The private copies, to compare the next request with."""
    size: int
    history: History
    model: str = ""
    serial: object = None
    """The same for every history that extends the last."""


_NOTHING = Thread([], [], 0, History([]))


class Recogniser:
    def __init__(self) -> None:
        self._threads: Bounded[tuple[str, object], Thread] = Bounded(_MOST_BYTES)
        self._tips: Bounded[tuple[str, str, int, bytes], object] = Bounded()

    def recognise(
        self,
        scope: str,
        dialect: Dialect,
        model: str,
        units: Sequence[Unit],
        first: int,
        *,
        like: Thread = _NOTHING,
        keep: bool = True,
    ) -> Thread:
        """The history in `units[first:]`. If it extends no known one, whatever it shares with `like` is reused."""
        whole, units, fresh = units, units[first:], dict[int, Reading]()
        known = self._threads.get((scope, self._tips.get((scope, dialect.api, *_NEWEST))))
        if known and units[: len(known.items)] == known.items:  # Most often, the scope's last request has grown.
            shared, same = len(known.items), []
        else:
            known = self._by_its_end(scope, dialect, whole, first, fresh) or like
            same = list(map(eq, units, known.items))
            shared = same.index(False) if False in same else len(same)
        readings = known.readings[:shared]
        for position in range(shared, len(units)):
            old = known.readings[position] if position < len(same) and same[position] else fresh.get(position)
            readings.append(old or read(dialect, whole, first + position))
        entries = _linked(readings, known.history.entries, shared if model == known.model else 0, model)
        extends = known is not like and len(entries) >= len(known.history)
        extends = extends and entries[len(known.history) - 1].key == known.history[-1].key
        items = known.items[:shared] + [reading.message.items for reading in readings[shared:]]
        size = known.size + _size(readings[shared:]) - _size(known.readings[shared:])
        thread = Thread(readings, items, size, History(entries), model, known.serial if extends else object())
        if readings and keep:
            self._threads.put((scope, thread.serial), thread, size)
            for tip in (_NEWEST, (len(readings) - 1, readings[-1].digest)):
                self._tips.put((scope, dialect.api, *tip), thread.serial)
        return thread

    def _by_its_end(
        self, scope: str, dialect: Dialect, units: Sequence[Unit], first: int, fresh: dict[int, Reading]
    ) -> Thread | None:
        """Reads backwards into `fresh`, until a message is the one that a known history ended with."""
        for position in reversed(range(len(units) - first)):
            fresh[position] = reading = read(dialect, units, first + position)
            serial = self._tips.get((scope, dialect.api, position, reading.digest))
            if serial and (thread := self._threads.get((scope, serial))):
                return thread
        return None

    def forget(self, scope: str) -> None:
        self._threads.drop_where(lambda key, _: key[0] == scope)
        self._tips.drop_where(lambda key, _: key[0] == scope)


def read(dialect: Dialect, units: Sequence[Unit], index: int) -> Reading:
    message = dialect.read_units(units, index)
    try:
        encoded, is_repaired = encode(message.items), False
    except UnicodeEncodeError:
        message = dialect.read_message(repaired(message.items))
        encoded, is_repaired = encode(message.items), True
    markers = tuple(markers_in(message.items, dialect.marker_key))
    return Reading(message, digest_of(message), len(encoded), markers, is_repaired)


def _size(readings: Sequence[Reading]) -> int:
    """About the bytes of memory that they come to take."""
    return sum([_ENTRY_OVERHEAD + _MEMORY_PER_BYTE * reading.size for reading in readings])


def _linked(readings: Sequence[Reading], known: Sequence[Entry], shared: int, model: str) -> list[Entry]:
    entries = list(known[:shared])
    for position in range(shared, len(readings)):
        reading, old = readings[position], known[position] if position < len(known) else None
        is_unchanged = old and old.model == model and old.message.parts == reading.message.parts
        if old and is_unchanged and old.key == chain_key(reading.digest, entries):
            entries.append(old)  # At most a cache marker moved, or a string became a block.
        else:
            entries.append(Entry(reading.message, reading.digest, entries, model))
    return entries
