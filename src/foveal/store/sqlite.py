"""A SQLite file, opened the one way Foveal does: owner-only, versioned, and shared safely between processes."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from weakref import finalize

from foveal.errors import StoreError
from foveal.store.database import PATIENCE, Row, Schema, SteadyClock, migrate

_APPLICATION_ID = int.from_bytes(b"Fovl")
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_PRIMARY_CODE = 0xFF
_LOCKED = "database is locked"


class SqliteDatabase:
    """Once the file proves damaged it is left alone. If it is moved away, whatever is at its path takes over."""

    def __init__(self, path: str | os.PathLike[str], schema: Schema) -> None:
        self.name, self.clock = os.fspath(path), SteadyClock()
        self._path = None if self.name == ":memory:" else Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
        self._schema, self._lock = schema, RLock()
        self._is_closed = False
        with self._errors():
            self._open()

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._turn():
            return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._turn(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")  # The write lock first, so that a read inside cannot go stale.
            yield

    def scrub(self) -> None:
        self.execute("VACUUM")  # `secure_delete` misses the copies that a row leaves when it moves between pages.
        for _ in _tries():  # The log still holds the old pages, and cannot be emptied while it is being read.
            [(is_busy, _, _)] = self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if not is_busy:
                return
        raise StoreError(f"Another process is reading {self.name}, so erased text is still on disk. Erase it again.")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._errors():
            # Threads that queued without limit behind a locked file would each wait for all those before them.
            if not self._lock.acquire(timeout=PATIENCE):
                raise TimeoutError(_LOCKED)
            try:
                if not self._is_closed and self._was_moved():
                    self._disconnect()
                    self._open()
                if self._damage:
                    raise StoreError(self._damage)
                yield
            finally:
                self._lock.release()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            message = f"Cannot use the store {self.name}: {str(error).rstrip('.')}. It was left as it is."
            if getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE in _DAMAGED:
                self._damage = message = f"{message} To start afresh, move it away with any -wal and -shm beside it."
            raise StoreError(message) from error

    def _was_moved(self) -> bool:
        """Writes to a file that has been deleted would succeed, and be lost."""
        return self._inode is None or (self._inode != _inode(self._path) and not self._connection.in_transaction)

    def _open(self) -> None:
        self._damage = ""
        self._inode: int | None = None
        if self._path and not self._path.exists():  # Closing a file that SQLite has open would drop its locks.
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(0o600)
        self._connection = sqlite3.connect(
            self._path or self.name, timeout=PATIENCE, isolation_level=None, check_same_thread=False
        )
        self._disconnect = finalize(self, self._connection.close)
        self._inode = _inode(self._path)
        try:
            migrate(self, self._schema, self._is_ours, self._claim)
            self._restrict()
            self._use_write_ahead_log()
            self.execute("PRAGMA synchronous = NORMAL")
            self.execute("PRAGMA secure_delete = ON")
        except BaseException:
            self._inode = None
            self._disconnect()
            raise

    def _is_ours(self) -> bool:
        [(owner, tables)] = self.execute(
            "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        )
        if tables and owner != _APPLICATION_ID:
            raise StoreError(f"{self.name} is another program's database. Choose a different file.")
        return bool(tables)

    def _claim(self) -> None:
        if not self._is_ours():
            self.execute(f"PRAGMA application_id = {_APPLICATION_ID}")

    def _restrict(self) -> None:
        """A file that was copied, or made empty beforehand, may be open to others. A new log takes the file's mode."""
        for suffix in ("", "-wal", "-shm") if self._path else ():
            with suppress(FileNotFoundError, PermissionError):
                if (file := Path(f"{self._path}{suffix}")).is_file():
                    file.chmod(file.stat().st_mode & 0o700)

    def _use_write_ahead_log(self) -> None:
        for _ in _tries():
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
        raise TimeoutError(_LOCKED)


def _inode(path: Path | None) -> int:
    try:
        return path.stat().st_ino if path else 0
    except FileNotFoundError:
        return 0


def _tries() -> Iterator[None]:
    """For the locks that SQLite does not wait for."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        yield
        time.sleep(0.01)
