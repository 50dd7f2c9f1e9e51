"""Where the engine keeps its decisions: bytes by key, partitioned by scope, in memory or in a database."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from math import inf
from threading import Lock
from typing import Protocol, TypeVar

from foveal.store.bounded import Bounded
from foveal.store.database import BATCH, Database, Schema, delete_older, erase_scope

T = TypeVar("T")

IDLE_SECONDS = 30 * 86_400
"""A record that has not been written for this long expires."""
VERSION_1_MARK = "foveal:migration", "1"
"""The scope and key of a record that expires with the last value of version 1. Without it, none is looked for."""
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


def _indexable(name: str) -> str:
    """Clients choose scopes and some keys. One that the database refused would look like an outage to all of them."""
    if len(name) <= _LONGEST_NAME and name.isprintable():
        return name
    return "\t" + sha256(name.encode(errors="surrogatepass")).hexdigest()  # Unprintable, so it is no other's name.


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + BATCH] for at in range(0, len(items), BATCH))
