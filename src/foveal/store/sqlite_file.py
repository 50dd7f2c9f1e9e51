"""Opening a SQLite file the one way Foveal does: owner-only, versioned, and shared safely between processes."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from foveal.errors import StoreError

BUSY_SECONDS = 5.0
_APPLICATION_ID = int.from_bytes(b"Fovl")


def open_database(path: str | os.PathLike[str], part: str, migrations: Sequence[Sequence[str]]) -> sqlite3.Connection:
    """An autocommit connection, with the tables of `part` brought up to version `len(migrations)`.

    Parts (decisions, memory, traces) are versioned apart, so they can share a file. The caller serialises its threads.
    """
    with store_errors(path):
        if os.fspath(path) != ":memory:":
            path = Path(path).expanduser()
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():  # Closing a file that SQLite has open would drop this process's locks on it.
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        database = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _migrate(database, path, part, migrations)
            _use_write_ahead_log(database)
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("PRAGMA secure_delete = ON")
        except BaseException:
            database.close()
            raise
    return database


@contextmanager
def store_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"Cannot use the store {os.fspath(path)}: {error}. It was left as it is.") from error


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock first, so that a read inside cannot go stale."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def _migrate(
    database: sqlite3.Connection, path: str | os.PathLike[str], part: str, migrations: Sequence[Sequence[str]]
) -> None:
    if _version(database, path, part, len(migrations)) == len(migrations):
        return
    with transaction(database):
        version = _version(database, path, part, len(migrations))  # Another process may have got here first.
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.execute("CREATE TABLE IF NOT EXISTS versions (part TEXT PRIMARY KEY, version INTEGER NOT NULL)")
        for statements in migrations[version:]:
            for statement in statements:
                database.execute(statement)
        database.execute("INSERT OR REPLACE INTO versions VALUES (?, ?)", (part, len(migrations)))


def _version(database: sqlite3.Connection, path: str | os.PathLike[str], part: str, newest: int) -> int:
    owner, tables = database.execute(
        "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
    ).fetchone()
    if owner != _APPLICATION_ID:
        if tables:
            raise StoreError(f"{os.fspath(path)} is another program's database. Choose a different file.")
        return 0
    (version,) = database.execute("SELECT version FROM versions WHERE part = ?", (part,)).fetchone() or (0,)
    if version > newest:
        raise StoreError(
            f"{os.fspath(path)} holds {part} in format {version}, and this release reads up to {newest}. "
            "Upgrade Foveal to open it."
        )
    return int(version)


def _use_write_ahead_log(database: sqlite3.Connection) -> None:
    # SQLite does not wait for the lock when it changes journal mode.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
