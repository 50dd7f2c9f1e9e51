"""The notes' tables in a SQLite file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import Any

from foveal.store.sqlite_file import open_database, store_errors, transaction

_MIGRATIONS = [
    [
        "CREATE TABLE note_scopes (scope TEXT PRIMARY KEY, epoch TEXT NOT NULL, revision INTEGER NOT NULL)",
        """CREATE TABLE notes (
            scope TEXT NOT NULL, revision INTEGER NOT NULL, key TEXT NOT NULL, text TEXT NOT NULL,
            source TEXT NOT NULL, saved REAL NOT NULL, expires REAL, always BOOLEAN NOT NULL,
            quarantine TEXT NOT NULL, vector BLOB, PRIMARY KEY (scope, revision))""",
        "CREATE INDEX notes_by_key ON notes (scope, key, revision)",
        """CREATE TABLE scratchpads (
            scope TEXT NOT NULL, task TEXT NOT NULL, key TEXT NOT NULL, text TEXT NOT NULL,
            PRIMARY KEY (scope, task, key))""",
    ]
]


class SqliteDatabase:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path, self._lock = path, RLock()
        self._connection = open_database(path, "memory", _MIGRATIONS)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with self._lock, store_errors(self._path):
            return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, store_errors(self._path), transaction(self._connection):
            yield

    def scrub(self) -> None:
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()
