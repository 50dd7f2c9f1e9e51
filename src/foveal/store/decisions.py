"""Where the engine keeps its decisions: bytes by key, partitioned by scope, in memory or in a database."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from math import inf
from threading import Lock
from typing import Protocol, TypeVar

from foveal.errors import StoreError
from foveal.store.bounded import Bounded
from foveal.store.database import BATCH, Database, Schema, delete_older, erase_scope
from foveal.store.location import Location, open_database

T = TypeVar("T")

IDLE_SECONDS = 30 * 86_400
"""A record that has not been written for this long expires."""
VERSION_1_MARK = "foveal:migration", "1"
"""The scope and key of a record that says the store still has values of version 1. It expires with the last of them."""
DECISIONS = Schema(
    "decisions",
    [
        [
            """CREATE TABLE decisions (
                scope TEXT NOT NULL, key TEXT NOT NULL, written DOUBLE PRECISION NOT NULL, value BYTEA NOT NULL,
                PRIMARY KEY (scope, key))""",
            "CREATE INDEX decisions_by_age ON decisions (written)",
        ],
        [
            f"""INSERT INTO decisions SELECT '{VERSION_1_MARK[0]}', '{VERSION_1_MARK[1]}', written, substr(value, 1, 0)
                FROM decisions ORDER BY written DESC LIMIT 1"""
        ],
    ],
)
# One look-up for each key. Given `key IN (...)`, PostgreSQL may choose to read the whole scope.
_READ = "SELECT column1, (SELECT value FROM decisions WHERE scope = ? AND key = column1) FROM (VALUES {}) AS asked"
_WRITE = "INSERT INTO decisions VALUES {} ON CONFLICT (scope, key) DO UPDATE SET written = excluded.written"
_ROW = "(?, ?, ?, ?)"
_SETTLE = f"{_WRITE.format(_ROW)}, value = excluded.value WHERE decisions.value = ? RETURNING 1"
_LONGEST_NAME, _RECORD_OVERHEAD = 250, 400
_COPY_BYTES = 16 * 2**20
_MOST_MISSED = 10_000
_REST_SECONDS = 10  # A locked or unreachable store is slow to fail, so it is not asked again at once.
_SWEEP_SECONDS = 3_600
_log = logging.getLogger("foveal")


class Store(Protocol):
    """Safe across threads, and across processes if it is shared by them. Failures raise `StoreError`."""

    def get(self, scope: str, keys: Collection[str]) -> dict[str, bytes]:
        """The values of those keys that exist."""

    def keep(self, scope: str, values: Mapping[str, bytes], now: float) -> None:
        """Writes values that never change under their key, or renews them if they are there."""

    def settle(self, scope: str, key: str, value: bytes, now: float, replacing: bytes | None = None) -> bytes:
        """Writes if the key is absent or still holds `replacing`. Returns what it holds afterwards: the winner."""

    def expire(self, before: float) -> None:
        """Erases what was last written before that time, in every scope."""

    def forget(self, scope: str) -> None:
        """Erases everything in one scope."""

    def close(self) -> None: ...


class MemoryStore:
    """The default of the library: this process's memory, within a limit."""

    def __init__(self, limit: int = 64 * 2**20) -> None:
        self._records: Bounded[tuple[str, str], tuple[bytes, float]] = Bounded(limit, most=inf)
        self._settling = Lock()

    def get(self, scope: str, keys: Collection[str]) -> dict[str, bytes]:
        return {key: value for (_, key), (value, _) in self._records.some([(scope, key) for key in keys])}

    def keep(self, scope: str, values: Mapping[str, bytes], now: float) -> None:
        for key, value in values.items():
            self._records.put((scope, key), (value, now), len(value) + _RECORD_OVERHEAD)

    def settle(self, scope: str, key: str, value: bytes, now: float, replacing: bytes | None = None) -> bytes:
        with self._settling:
            if (held := self._records.get((scope, key))) and held[0] != replacing:
                return held[0]
            self._records.put((scope, key), (value, now), len(value) + _RECORD_OVERHEAD)
            return value

    def expire(self, before: float) -> None:
        self._records.drop_where(lambda _, record: record[1] < before)

    def forget(self, scope: str) -> None:
        self._records.drop_where(lambda key, _: key[0] == scope)

    def close(self) -> None:
        self._records.drop_where(lambda *_: True)


class DecisionStore:
    """A table, shared by every process that opens its database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, scope: str, keys: Collection[str]) -> dict[str, bytes]:
        asked, found = {_indexable(key): key for key in keys}, dict[str, bytes]()
        for batch in _batches(list(asked)):
            rows = self._database.execute(_READ.format(", ".join(["(?)"] * len(batch))), (_indexable(scope), *batch))
            found |= {asked[key]: value for key, value in rows if value is not None}
        return found

    def keep(self, scope: str, values: Mapping[str, bytes], now: float) -> None:
        # In one order, so that two writers cannot deadlock.
        for batch in _batches(sorted(values)):
            fields = [field for key in batch for field in self._row(scope, key, now, values[key])]
            self._database.execute(_WRITE.format(", ".join([_ROW] * len(batch))), fields)

    def settle(self, scope: str, key: str, value: bytes, now: float, replacing: bytes | None = None) -> bytes:
        if self._database.execute(_SETTLE, (*self._row(scope, key, now, value), replacing)):
            return value
        return self.get(scope, [key]).get(key, value)

    def expire(self, before: float) -> None:
        delete_older(self._database, "decisions", "written", before)

    def forget(self, scope: str) -> None:
        erase_scope(self._database, "decisions", _indexable(scope))

    def close(self) -> None:
        self._database.close()

    def _row(self, scope: str, key: str, now: float, value: bytes) -> tuple[str, str, float, bytes]:
        return _indexable(scope), _indexable(key), self._database.clock.later(now), value


class ResilientStore:
    """Keeps working when the real store does not, so that an outage costs neither the run nor its cache.

    It copies recent records to memory and serves those in an outage. Afterwards it writes what the store missed.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._copy = MemoryStore(0 if isinstance(store, MemoryStore) else _COPY_BYTES)
        self._missed: deque[tuple[str, Callable[[], object]]] = deque(maxlen=_MOST_MISSED)
        self._resting_until, self._swept_at = 0.0, float("-inf")
        self.fault = ""
        """What is wrong with the store now."""

    def get(self, scope: str, keys: Collection[str]) -> dict[str, bytes]:
        try:
            return self._attempt(partial(self._store.get, scope, keys))
        except StoreError:
            return self._copy.get(scope, keys)

    def keep(self, scope: str, values: Mapping[str, bytes], now: float) -> None:
        self._copy.keep(scope, values, now)
        write = partial(self._store.keep, scope, values, now)
        try:
            self._attempt(write)
        except StoreError:
            self._missed.append((scope, write))

    def settle(self, scope: str, key: str, value: bytes, now: float, replacing: bytes | None = None) -> bytes:
        write = partial(self._store.settle, scope, key, value, now, replacing)
        try:
            winner = self._attempt(write)
        except StoreError:
            self._missed.append((scope, write))
            return self._copy.settle(scope, key, value, now, replacing)
        if not isinstance(self._store, MemoryStore):
            self._copy.keep(scope, {key: winner}, now)
        if abs(now - self._swept_at) > _SWEEP_SECONDS:
            self._swept_at = now
            self.expire(now - IDLE_SECONDS)
        return winner

    def expire(self, before: float) -> None:
        self._copy.expire(before)
        with suppress(StoreError):
            self._attempt(partial(self._store.expire, before))

    def forget(self, scope: str) -> None:
        """Raises if the store cannot be reached: the caller must know that nothing was erased there."""
        self._copy.forget(scope)
        self._missed = deque([each for each in self._missed.copy() if each[0] != scope], _MOST_MISSED)
        self._store.forget(scope)

    def close(self) -> None:
        self._store.close()

    def _attempt(self, operation: Callable[[], T]) -> T:
        if self.fault and time.monotonic() < self._resting_until:
            raise StoreError(self.fault)
        try:
            self._catch_up()
            result = operation()
        except StoreError as error:
            _log.warning("%s Decisions stay in this process's memory until it recovers.", error)
            self.fault, self._resting_until = str(error), time.monotonic() + _REST_SECONDS
            raise
        self.fault = ""
        return result

    def _catch_up(self) -> None:
        """Two threads may make the same write twice, which does no harm."""
        for missed in self._missed.copy() if self._missed else ():
            missed[1]()
            with suppress(ValueError):
                self._missed.remove(missed)


def open_store(location: Location | Store | None) -> Store:
    if location is None:
        return MemoryStore()
    return DecisionStore(open_database(location, DECISIONS)) if isinstance(location, str | os.PathLike) else location


def _indexable(name: str) -> str:
    """Clients choose scopes and some keys. One that the database refused would look like an outage to all of them."""
    if len(name) <= _LONGEST_NAME and name.isprintable():
        return name
    return "\t" + sha256(name.encode(errors="surrogatepass")).hexdigest()  # Unprintable, so it is no other's name.


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + BATCH] for at in range(0, len(items), BATCH))
