"""A PostgreSQL database, shared by any number of machines. Foveal's tables are in its own schema, `foveal`."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from weakref import finalize

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from foveal.errors import InputError, StoreError
from foveal.store.database import PATIENCE, Row, Schema, SteadyClock, migrate

_CONNECTIONS = 8
_MIGRATION_LOCK = int.from_bytes(b"Fovl")
_SESSION = """SELECT extract(epoch FROM clock_timestamp())::float8,
    set_config('search_path', 'foveal', false),
    set_config('default_transaction_isolation', 'read committed', false),
    set_config('statement_timeout', %(limit)s, false),
    set_config('idle_in_transaction_session_timeout', %(limit)s, false)"""
_ONE_AT_BEFORE_THE_HOST = re.compile(r"\w+://([^@/]*@)?[^@]*")
_PORTS = re.compile(r"[\d,]*")


class _Connection(psycopg.Connection[Row]):
    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        """A server that is frozen or cut off cannot enforce its statement timeout, so this side has one too."""
        try:
            return super().wait(gen, interval, timeout or PATIENCE + 1)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError("the server did not answer in time") from None


class PostgresDatabase:
    def __init__(self, url: str, schema: Schema) -> None:
        self._options = {"connect_timeout": round(PATIENCE), "application_name": "foveal", **_parsed(url)}
        self._options |= {"client_encoding": "utf8", "autocommit": True}
        self.name, self.clock = _without_secrets(self._options), SteadyClock()
        self._thread = threading.local()
        # Not from the pool, which would only say that it timed out, and not why.
        with self._errors(), _Connection.connect(**self._options) as connection, self._using(connection):
            _configure(connection, self.clock)
            migrate(self, schema, self._has_versions, self._claim)
        self._open_pool()

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._errors(), self._connection() as connection:
            cursor = connection.execute(sql.replace("?", "%s"), parameters, binary=True)
            return [] if cursor.rownumber is None else cursor.fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._errors(), self._connection() as connection, connection.transaction():
            yield

    def scrub(self) -> None:
        """Dead rows, the server's log and its backups are beyond a client's reach."""

    def close(self) -> None:
        self._close_pool()

    @contextmanager
    def _connection(self) -> Iterator[_Connection]:
        if held := getattr(self._thread, "connection", None):
            yield held
            return
        if self._process != os.getpid():  # After a fork, sharing the parent's sockets would mix up their answers.
            self._close_pool.detach()
            self._open_pool()
        with self._pool.connection() as connection, self._using(connection):
            yield connection

    @contextmanager
    def _using(self, connection: _Connection) -> Iterator[None]:
        self._thread.connection = connection
        try:
            yield
        finally:
            self._thread.connection = None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            # The lines after the first may quote a row.
            cause = str(error).partition("\n")[0].rstrip(".")
            raise StoreError(f"Cannot use the store {self.name}: {cause}.") from None

    def _open_pool(self) -> None:
        clock = self.clock

        def check(connection: _Connection) -> None:
            """Notices a restart with no round trip: one read takes the server's farewell, and the next fails."""
            try:
                connection.pgconn.consume_input()
                connection.pgconn.consume_input()
            except psycopg.OperationalError:
                pool.drain()
                raise

        self._pool = pool = ConnectionPool(
            connection_class=_Connection,
            kwargs=self._options,
            min_size=1,
            max_size=_CONNECTIONS,
            configure=lambda connection: _configure(connection, clock),
            check=check,
            timeout=PATIENCE,
            reconnect_timeout=PATIENCE / 2,  # Then the next call tries at once, however long the outage was.
            name="foveal",
            open=True,
        )
        self._process, self._close_pool = os.getpid(), finalize(self, pool.close)

    def _has_versions(self) -> bool:
        return bool(self.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'foveal' AND tablename = 'versions'"))

    def _claim(self) -> None:
        self.execute("SELECT 1 FROM pg_advisory_xact_lock(?)", (_MIGRATION_LOCK,))
        # `IF NOT EXISTS` would need the right to create schemas even where one was made for this role.
        if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'foveal'"):
            self.execute("CREATE SCHEMA foveal")


def _configure(connection: _Connection, clock: SteadyClock) -> None:
    [(now, *_)] = connection.execute(_SESSION, {"limit": f"{PATIENCE * 1000:.0f}"})
    clock.set(now)


def _parsed(url: str) -> dict[str, Any]:
    """libpq quotes what it cannot parse, and takes the rest of a password with a bare @ or / for the host."""
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        if _ONE_AT_BEFORE_THE_HOST.fullmatch(url) and _PORTS.fullmatch(str(options.get("port", ""))):
            return options
    raise InputError(
        "The store's URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with only libpq's "
        "parameters after it, and with %40 for @, %2F for / and %25 for % inside a value."
    )


def _without_secrets(options: dict[str, Any]) -> str:
    port = f":{options['port']}" if "port" in options else ""
    return f"postgresql://{options.get('host', '')}{port}/{options.get('dbname', '')}"
