"""Traces as JSON Lines, one owner-only file for each scope and day, so that erasing never rewrites a file."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from platformdirs import user_state_path

from foveal.errors import StoreError
from foveal.traces.records import Trace, to_line

# Exact, because the folder may be one of the user's with other files in it.
_ANY_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
SUFFIX = ".foveal.jsonl"


def default_folder() -> Path:
    return user_state_path("foveal") / "traces"


class TraceFiles:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = Path(folder).expanduser() if folder else default_folder()

    def write(self, trace: Trace) -> None:
        line = f"{to_line(trace)}\n".encode()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.folder / f"{_day(trace.time)}.{trace.scope}{SUFFIX}"
        # Opened for each record, since another process may have erased the file. One write keeps a line whole.
        with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A crash tore the last line. It must not take this one with it.
                    line = b"\n" + line
            file.write(line)

    def expire(self, before: float) -> None:
        self._erase(path for path in self._files("*") if path.name < _day(before))

    def forget(self, scope: str) -> None:
        self._erase(self._files(scope))

    def close(self) -> None:
        """No file stays open."""

    def _files(self, scope: str) -> Iterator[Path]:
        return self.folder.glob(f"{_ANY_DAY}.{scope}{SUFFIX}")

    def _erase(self, paths: Iterator[Path]) -> None:
        try:
            for path in paths:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise StoreError(f"Cannot erase traces in {self.folder}: {error}.") from error


def _day(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).date().isoformat()
