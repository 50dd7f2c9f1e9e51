"""Finding logs, and reading each with the reader that its content calls for."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Protocol

from foveal.errors import InputError
from foveal.logs import atif, claude_code, codex, message_lists, mini_swe_agent, openhands, pairs, swe_agent, traces
from foveal.logs.files import Fields, LogFile, decode, fields_of, is_json
from foveal.logs.recording import Recording


class Reader(Protocol):
    """What each format's module offers."""

    def recognises(self, fields: Fields) -> bool: ...

    def read(self, log: LogFile) -> list[Recording]: ...


READERS: tuple[Reader, ...] = (
    traces,
    claude_code,
    codex,
    atif,
    mini_swe_agent,
    swe_agent,
    openhands,
    pairs,
    message_lists,
)
"""The most particular first, since many formats hold a message list."""

ACCEPTED = (
    "Foveal reads JSON or JSON Lines, plain or as .gz or .xz: logs of Claude Code, Codex, SWE-agent, mini-swe-agent "
    "and OpenHands, ATIF trajectories, its own traces, request and response pairs, request bodies and message lists."
)
_SUFFIXES = tuple(kind + packing for kind in (".json", ".jsonl", ".ndjson", ".traj") for packing in ("", ".gz", ".xz"))
_RECORDS_TO_TRY = 1_000


class NotALogError(InputError):
    """The file is in no format that Foveal reads. In a folder, that is no fault."""


def read_log(path: str | os.PathLike[str]) -> list[Recording]:
    """Every recording in a file that has a call, the main one first. Raises only `InputError`."""
    with LogFile(Path(path)) as log:
        return [recording for recording in _reader(log).read(log) if recording.calls]


def read_traces(name: str, paths: Iterable[Path], unread: Callable[[InputError], object]) -> list[Recording]:
    """Several of Foveal's trace files as one log. One that cannot be read goes to `unread`, and stops nothing."""
    gathered = traces.Gathered(name)
    for path in paths:
        try:
            with LogFile(path) as log:
                gathered.add(log)
        except InputError as error:
            unread(error)
    return gathered.recordings()


def find_logs(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files named and the likely logs under the folders named, each once.

    A sub-agent's file is left out when its session's is there, since reading the session reads it too.
    """
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            raise InputError(f"{path} does not exist.")
        files = sorted(_walk(path)) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no .json, .jsonl or .traj file. {ACCEPTED}")
        for file in files:
            found.setdefault(file.resolve(), file)
    claimed = {own.resolve() for file in found.values() for own in claude_code.sub_agent_logs(file)}
    return [file for real, file in found.items() if real not in claimed]


def _walk(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        files = (Path(parent, name) for name in names if name.lower().endswith(_SUFFIXES))
        yield from filter(Path.is_file, files)


def _reader(log: LogFile) -> Reader:
    for record in islice(log, _RECORDS_TO_TRY):
        # A broken line is left for its reader to report, and a broken document is reported here.
        looks_whole = is_json(record) if len(log) > 1 else record.lstrip().startswith((b"{", b"["))
        if looks_whole and record.lstrip().startswith(b"["):
            decode(record, list)
        fields = fields_of(record) if looks_whole else {}
        for reader in READERS:
            if reader.recognises(fields):
                return reader
    raise NotALogError(f"{log.path} {'holds no conversation' if len(log) else 'is empty'}. {ACCEPTED}")
