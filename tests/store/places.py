"""The two kinds of store, each with the ways in which it can fail."""

import resource
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import psycopg

FILE_LIMIT = 2 * 2**20


class File:
    def __init__(self, folder):
        self.path = folder / "store" / "state.db"
        self.location = str(self.path)

    def sql(self, statement):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as database:
            return database.execute(statement).fetchall()

    def contents(self):
        """Every byte, the log's included. Reading would drop this process's locks, so another does it."""
        return subprocess.run(["cat", *self.path.parent.iterdir()], check=True, capture_output=True).stdout

    @contextmanager
    def locked(self):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as database:
            database.execute("BEGIN EXCLUSIVE")
            yield

    @contextmanager
    def unreachable(self):
        folder = self.path.parent
        away = folder.rename(folder.with_name("away"))
        folder.touch()
        yield
        folder.unlink()
        away.rename(folder)

    @contextmanager
    def full(self):
        soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_LIMIT, hard))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


class Server:
    def __init__(self, server):
        self.server, self.location = server, server.emptied()

    def sql(self, statement):
        return self.server.execute(statement, f"{self.location}?options=-csearch_path%3Dfoveal")

    def contents(self):
        """Every value in every table."""
        rows = [row for table in self._tables() for row in self.sql(f"SELECT * FROM {table}")]
        return b"\n".join(value if isinstance(value, bytes) else str(value).encode() for row in rows for value in row)

    @contextmanager
    def locked(self):
        with psycopg.connect(self.location) as connection:
            connection.execute(f"LOCK TABLE {', '.join(self._tables())}")
            yield

    @contextmanager
    def unreachable(self):
        self.server.crash()
        try:
            yield
        finally:
            self.server.start()

    def frozen(self):
        return self.server.frozen()

    @contextmanager
    def full(self):
        self.server.stop()
        self.server.start(FILE_LIMIT)
        try:
            yield
        finally:
            self.server.crash()
            self.server.start()

    def _tables(self):
        return [f"foveal.{name}" for (name,) in self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'foveal'")]
