"""Finding logs, and reading each with the reader that its content calls for."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from foveal.errors import InputError
from foveal.logs.billing import with_unlogged_cuts
from foveal.logs.files import LogFile, NotALogError, as_utf8
from foveal.logs.folders import Survey, Unread, companions, search
from foveal.logs.formats import CLIENTS, reader_of
from foveal.logs.recording import Gap, Recording
from foveal.logs.unpack import reading, unpack

__all__ = ["ACCEPTED", "NotALogError", "Survey", "Unread", "find_logs", "read_log", "read_traces", "survey"]

ACCEPTED = (
    f"Foveal reads logs of {', '.join(CLIENTS.values())}; OpenTelemetry, Langfuse, ATIF and its own traces; "
    "request and response pairs, request bodies and message lists. They may be packed as .gz, .xz or .zst."
)
_DATABASE, _ARCHIVE = b"SQLite format 3\0", b"PK\3\4"
_AIDER = re.compile(rb"\s*# aider chat started at ")


def read_log(path: str | os.PathLike[str]) -> list[Recording]:
    """Every recording in a file that has a call, the main one first. Raises only `InputError`."""
    return _finished(*_read(Path(path)))


def read_traces(name: str, paths: Iterable[Path], unread: Callable[[InputError], object]) -> list[Recording]:
    """Several of Foveal's trace files as one log. One that cannot be read goes to `unread`, and stops nothing."""
    from foveal.logs.traces import TraceLog

    traces, gaps = TraceLog(name), []
    for path in paths:
        try:
            with LogFile(path) as log:
                traces.add(log)
                gaps += log.gaps
        except InputError as error:
            unread(error)
    return _finished(traces.recordings(), gaps)


def find_logs(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The logs of `survey(paths)`."""
    return list(survey(paths).logs)


def survey(paths: Iterable[str | os.PathLike[str]]) -> Survey:
    """The files named and the likely logs under the folders named, each once, and what else those folders hold.

    A file is left out when it is read as part of another that is there, as a sub-agent's is with its session's.
    """
    found: dict[Path, Path] = {}
    unread: dict[Path, Unread] = {}
    for path in map(Path, paths):
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            raise InputError(f"{path} does not exist.")
        inside = search(path) if path.is_dir() else Survey((path,))
        if not inside.logs:
            problem = next((f" {each.path} {each.reason}." for each in inside.unread if not each.harmless), "")
            raise InputError(f"{path} holds no .json, .jsonl or .traj file, nor any other log.{problem} {ACCEPTED}")
        for file in inside.logs:
            found.setdefault(file.resolve(), file)
        unread |= {each.path: each for each in inside.unread}
    claimed = {own.resolve() for file in found.values() for own in companions(file)}
    logs = tuple(file for real, file in found.items() if real not in claimed)
    named = set(logs)
    return Survey(logs, tuple(each for each in unread.values() if each.path not in named))


def _read(path: Path) -> tuple[list[Recording], list[Gap]]:
    data = None if _is_database(path) else unpack(path)
    if data is None or data.startswith(_DATABASE):
        from foveal.logs.opencode import read_database

        return read_database(path, data), []
    if data.startswith(_ARCHIVE):
        from foveal.logs.inspect_ai import read_archive

        return read_archive(path, data), []
    if _AIDER.match(data := as_utf8(data)):
        from foveal.logs.aider import read_history

        return read_history(path, data.decode(errors="replace")), []
    problem = "is not JSON, and holds no conversation" if data and not data.isspace() else "is empty"
    with LogFile(path, data) as log:
        del data  # The log has its own copy, as lines.
        if reader := reader_of(log):
            return reader.read(log), log.gaps
    raise NotALogError(f"{path} {'holds no conversation' if len(log) else problem}. {ACCEPTED}")


def _is_database(path: Path) -> bool:
    """One that can be queried where it lies, which reading it whole would not be: it may be large, and in use."""
    with reading(path):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_DATABASE)) == _DATABASE


def _finished(recordings: Sequence[Recording], damage: Iterable[Gap]) -> list[Recording]:
    gaps = tuple(dict.fromkeys([*damage, *(gap for each in recordings for gap in each.gaps)]))
    return [
        replace(with_unlogged_cuts(each), client=each.client or CLIENTS.get(each.source, ""), gaps=gaps)
        for each in recordings
        if each.calls
    ]
