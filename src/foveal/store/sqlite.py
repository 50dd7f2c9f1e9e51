"""Decisions in a SQLite file, shared by the processes of one machine."""

import os
from collections.abc import Collection, Mapping
from threading import Lock
from weakref import finalize

from foveal.store.sqlite_file import open_database, store_errors, transaction
from foveal.wire.fields import to_json

MIGRATIONS = [
    [
        """CREATE TABLE decisions (
            scope TEXT NOT NULL, key TEXT NOT NULL, written REAL NOT NULL, value BLOB NOT NULL, PRIMARY KEY (scope, key)
        )"""
    ],
]
_WRITE = "INSERT INTO decisions VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET written = excluded.written"


class SqliteStore:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path, self._lock = path, Lock()
        self._database = open_database(path, "decisions", MIGRATIONS)
        self._close = finalize(self, self._database.close)

    def get(self, scope: str, keys: Collection[str]) -> dict[str, bytes]:
        query = "SELECT key, value FROM decisions WHERE scope = ? AND key IN (SELECT value FROM json_each(?))"
        with self._lock, store_errors(self._path):
            return dict(self._database.execute(query, (scope, to_json(list(keys)))))

    def keep(self, scope: str, values: Mapping[str, bytes], now: float) -> None:
        with self._lock, store_errors(self._path), transaction(self._database):
            self._database.executemany(_WRITE, [(scope, key, now, value) for key, value in values.items()])

    def settle(self, scope: str, key: str, value: bytes, now: float, replacing: bytes | None = None) -> bytes:
        write = f"{_WRITE}, value = excluded.value WHERE value = ?"
        with self._lock, store_errors(self._path):
            if self._database.execute(write, (scope, key, now, value, replacing)).rowcount:
                return value
        return self.get(scope, [key]).get(key, value)

    def expire(self, before: float) -> None:
        with self._lock, store_errors(self._path):
            self._database.execute("DELETE FROM decisions WHERE written < ?", (before,))

    def forget(self, scope: str) -> None:
        with self._lock, store_errors(self._path):
            self._database.execute("DELETE FROM decisions WHERE scope = ?", (scope,))
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The log still holds the old pages.

    def close(self) -> None:
        with self._lock:
            self._close()
