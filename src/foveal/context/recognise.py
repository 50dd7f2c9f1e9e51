"""Recognising a history that was seen before, so that each message is read, hashed and counted only once.

Agents resend everything on every call, often freshly parsed, and may change it in place. So nothing is trusted by
identity: each message is compared with a private copy, which Python does at the speed of memory.
"""

from collections.abc import Sequence
from operator import eq

from msgspec import Struct

from foveal.curate.history import Entry, History, chain_key, digest_of
from foveal.store.bounded import Bounded
from foveal.wire.dialect import Dialect, Unit
from foveal.wire.fields import repaired, to_json
from foveal.wire.markers import markers_in
from foveal.wire.model import Json, Message

_MOST_BYTES = 96 * 2**20
_ENTRY_OVERHEAD = 1_000
_MOST_TIPS = 50_000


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
    history: History
    model: str = ""
    serial: object = None
    """The same for every history that extends the last."""


_NOTHING = Thread([], History([]))


class Recogniser:
    def __init__(self) -> None:
        self._threads: Bounded[tuple[str, object], Thread] = Bounded(_MOST_BYTES)
        self._tips: Bounded[tuple[str, str, int, bytes], object] = Bounded(_MOST_TIPS)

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
        fresh: dict[int, Reading] = {}
        known = like
        for position in reversed(range(len(units) - first)):  # The last request ended near where this one does.
            fresh[position] = reading = read(dialect, units, first + position)
            serial = self._tips.get((scope, dialect.api, position, reading.digest))
            if serial and (thread := self._threads.get((scope, serial))):
                known = thread
                break
        same = list(map(eq, units[first:], [reading.message.items for reading in known.readings]))
        same += [False] * (len(units) - first - len(same))
        readings = known.readings[: (shared := same.index(False) if False in same else len(same))]
        for position in range(shared, len(same)):
            old = known.readings[position] if same[position] else fresh.get(position)
            readings.append(old or read(dialect, units, first + position))
        entries = _linked(readings, known.history.entries, shared if model == known.model else 0, model)
        extends = known is not like and len(entries) >= len(known.history)
        extends = extends and entries[len(known.history) - 1].key == known.history[-1].key
        thread = Thread(readings, History(entries), model, known.serial if extends else object())
        if readings and keep:
            weight = sum([reading.size for reading in readings]) + _ENTRY_OVERHEAD * len(readings)
            self._threads.put((scope, thread.serial), thread, weight)
            self._tips.put((scope, dialect.api, len(readings) - 1, readings[-1].digest), thread.serial)
        return thread

    def forget(self, scope: str) -> None:
        self._threads.drop_where(lambda key, _: key[0] == scope)
        self._tips.drop_where(lambda key, _: key[0] == scope)


def read(dialect: Dialect, units: Sequence[Unit], index: int) -> Reading:
    message = dialect.read_units(units, index)
    items = repaired(message.items)
    if is_repaired := items is not message.items:
        message = dialect.read_message(items)
    markers = tuple(markers_in(items, dialect.marker_key))
    return Reading(message, digest_of(message), len(to_json(items)), markers, is_repaired)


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
