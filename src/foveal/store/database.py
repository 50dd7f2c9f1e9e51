"""What SQLite and PostgreSQL share, so that decisions, notes and traces write their SQL once."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

from msgspec import Struct

from foveal.errors import StoreError

PATIENCE = 5.0
"""Seconds to wait for a lock, a connection or a statement."""
BATCH = 500
"""Rows in one statement, so that none holds a lock or runs for long."""

Row: TypeAlias = tuple[Any, ...]


class Schema(Struct, frozen=True):
    """The tables of one part. Parts are versioned apart, so they can share a database."""

    part: str
    migrations: Sequence[Sequence[str]]
    """The statements that lead to each version. Those of a released version never change."""


class Database(Protocol):
    """Safe across threads. `?` marks a parameter. Failures raise `StoreError`."""

    name: str
    """For messages. It holds no password."""
    clock: "SteadyClock"

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    def transaction(self) -> AbstractContextManager[None]:
        """The calling thread's statements inside it take effect together, and last once it ends."""

    def scrub(self) -> None:
        """Drop any copy of deleted rows that is within reach."""

    def close(self) -> None: ...


class SteadyClock:
    """A clock that cannot jump. Checking the machine's clock against it keeps records from expiring early."""

    def __init__(self) -> None:
        self.set(time.time())

    def set(self, now: float) -> None:
        self._origin = now - time.monotonic()

    def later(self, moment: float) -> float:
        """A time from the machine's clock, moved forward by as much as that clock is behind this one."""
        return moment + max(0, self._lead())

    def earlier(self, moment: float) -> float:
        return moment + min(0, self._lead())

    def _lead(self) -> float:
        return self._origin + time.monotonic() - time.time()


def migrate(database: Database, schema: Schema, has_versions: Callable[[], bool], claim: Callable[[], None]) -> None:
    """Brings a part up to date, all or not at all. `claim` makes other processes wait for the transaction's end."""
    newest = len(schema.migrations)

    def stored() -> int:
        query = "SELECT version FROM versions WHERE part = ?"
        [(version,)] = (database.execute(query, (schema.part,)) if has_versions() else []) or [(0,)]
        if version > newest:
            raise StoreError(
                f"{database.name} holds {schema.part} in format {version}, and this release reads up to {newest}. "
                "Upgrade Foveal to open it."
            )
        return int(version)

    if stored() == newest:
        return
    with database.transaction():
        claim()
        due = schema.migrations[stored() :]  # Another process may have got here first.
        database.execute("CREATE TABLE IF NOT EXISTS versions (part TEXT PRIMARY KEY, version INTEGER NOT NULL)")
        for statements in due:
            for statement in statements:
                database.execute(statement)
        database.execute(
            "INSERT INTO versions VALUES (?, ?) ON CONFLICT (part) DO UPDATE SET version = excluded.version",
            (schema.part, newest),
        )


def delete_older(database: Database, table: str, column: str, before: float) -> None:
    oldest = f"SELECT {column} FROM {table} WHERE {column} < ? ORDER BY {column} LIMIT {BATCH}"
    delete = f"DELETE FROM {table} WHERE {column} <= (SELECT max({column}) FROM ({oldest}) AS batch)"
    while database.execute(oldest, (limit := database.clock.earlier(before),)):
        database.execute(delete, (limit,))


def erase_scope(database: Database, table: str, scope: str) -> None:
    """For a table whose primary key is (scope, key)."""
    first = f"SELECT key FROM {table} WHERE scope = ? ORDER BY key LIMIT {BATCH}"
    delete = f"DELETE FROM {table} WHERE scope = ? AND key <= (SELECT max(key) FROM ({first}) AS batch)"
    while database.execute(first, (scope,)):
        database.execute(delete, (scope, scope))
    database.scrub()
