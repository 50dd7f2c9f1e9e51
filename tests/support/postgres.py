"""A real PostgreSQL server of the caller's own, on a Unix socket in a temporary folder.

with Postgres() as server:
    context = Context(store=server.emptied())
"""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import psycopg

from tests.support.outside import program

PASSWORD = "made-up-Pa55word"
_PORT = 5432  # Only part of the socket's name: the server listens on no network.


class Postgres:
    """`fsync` matters to timings, and to no test: a killed process's writes still reach the disk."""

    def __init__(self, *, fsync: bool = False) -> None:
        self._fsync = fsync
        self._programs = Path(program("initdb")).resolve().parent

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="foveal-pg-"))
        self._as: dict[str, Any] = {"cwd": self.folder, "env": {"HOME": str(self.folder)}}
        (secret := self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # The server refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, secret):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = [
            "-U",
            "admin",
            "-A",
            "scram-sha-256",
            "--pwfile",
            secret,
            "-E",
            "UTF8",
            "--wal-segsize=1",
            "--no-sync",
        ]
        subprocess.run([self._programs / "initdb", *options, "data"], check=True, capture_output=True, **self._as)
        self.start()
        self.execute(f"CREATE ROLE agent LOGIN PASSWORD '{PASSWORD}'; ALTER DATABASE postgres OWNER TO agent")
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, user: str = "admin") -> str:
        return f"postgresql://{user}:{PASSWORD}@{quote(str(self.folder), safe='')}:{_PORT}/postgres"

    def emptied(self) -> str:
        """The URL of the database, with nothing in it, for a role that owns it and has no other rights."""
        self.execute("DROP SCHEMA IF EXISTS foveal CASCADE")
        return self.url("agent")

    def execute(self, sql: str, url: str | None = None) -> list[tuple[Any, ...]]:
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def psql(self, url: str, *words: str) -> str:
        command = [self._programs / "psql", url, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True, **self._as).stdout

    def start(self, file_limit: int | None = None) -> None:
        """`file_limit` is the size in bytes past which no file can grow."""
        command = [self._programs / "postgres", "-D", "data", "-k", self.folder, "-p", str(_PORT), "-h", ""]
        command += ["-c", f"fsync={self._fsync}"]
        limit = [program("prlimit"), f"--fsize={file_limit}"] if file_limit else []
        self._server = subprocess.Popen([*limit, *command], stderr=subprocess.DEVNULL, **self._as)
        deadline = time.monotonic() + 60
        while self._server.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                self.execute("SELECT 1")
                return
            time.sleep(0.02)
        self._server.kill()
        raise RuntimeError("PostgreSQL did not start")

    def stop(self) -> None:
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def crash(self) -> None:
        """With no checkpoint, so the next start recovers from the log."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Its sockets stay open and nothing answers, as when a network drops packets."""
        backends = self.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'foveal'")
        processes = [self._server.pid, *(pid for (pid,) in backends)]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)


def _signal(processes: list[int], number: int) -> None:
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)
