"""Decisions in a database, shared by every process that opens it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import TypeVar

from foveal.store.database import BATCH, Database, Schema, delete_older, erase_scope
from foveal.store.migration import TO_VERSION_2

T = TypeVar("T")

DECISIONS = Schema(
    "decisions",
    [
        [
            """CREATE TABLE decisions (
                scope TEXT NOT NULL, key TEXT NOT NULL, written DOUBLE PRECISION NOT NULL, value BYTEA NOT NULL,
                PRIMARY KEY (scope, key))""",
            "CREATE INDEX decisions_by_age ON decisions (written)",
        ],
        TO_VERSION_2,
    ],
)
# One look-up for each key. Given `key IN (...)`, PostgreSQL may choose to read the whole scope.
_READ = "SELECT column1, (SELECT value FROM decisions WHERE scope = ? AND key = column1) FROM (VALUES {}) AS asked"
_WRITE = "INSERT INTO decisions VALUES {} ON CONFLICT (scope, key) DO UPDATE SET written = excluded.written"
_ROW = "(?, ?, ?, ?)"
_SETTLE = f"{_WRITE.format(_ROW)}, value = excluded.value WHERE decisions.value = ? RETURNING 1"
_LONGEST_NAME = 250


class DecisionStore:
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
