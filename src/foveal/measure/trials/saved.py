"""Finished trials as JSON Lines: a header, then one line for each. The file is only ever appended to."""

import os
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from foveal.agent.endpoint import Tally
from foveal.errors import InputError, StoreError
from foveal.measure.formats import check_version
from foveal.measure.trials.values import Outcome, Trial
from foveal.sources.files import MEGABYTE, read_text

T = TypeVar("T")
FORMAT, VERSION = "foveal-trials", 1


class _Header(Struct):
    format: str
    version: int


class _Row(Struct):
    id: str
    name: str
    value: Raw
    tally: Tally


class Saved:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, Lock()
        self._rows: dict[str, _Row] = {}
        lines = read_text(path, 256 * MEGABYTE).strip().split("\n") if path.exists() else [""]
        self._has_header = lines != [""]
        if self._has_header:
            self._check(lines[0])
        for line in lines[1:]:
            with suppress(msgspec.DecodeError):  # A crash tore it, and that trial is simply run again.
                row = msgspec.json.decode(line, type=_Row)
                self._rows[row.id] = row

    def find(self, identity: str, trial: Trial[T]) -> Outcome[T] | None:
        if row := self._rows.get(identity):
            with suppress(msgspec.DecodeError):
                return Outcome(trial.name, msgspec.json.decode(row.value, type=trial.kind), "", row.tally, True)
        return None

    def open(self) -> None:
        """Finds out that the file cannot be written before anything is paid for."""
        self._append(b"" if self._has_header else msgspec.json.encode(_Header(FORMAT, VERSION)))
        self._has_header = True

    def add(self, identity: str, outcome: Outcome[T]) -> None:
        row = _Row(identity, outcome.name, Raw(msgspec.json.encode(outcome.value)), outcome.tally)
        self._append(b"\n" + msgspec.json.encode(row))  # The line break comes first, to end a torn line.

    def _append(self, content: bytes) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock, open(self._path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(content)
        except OSError as error:
            raise StoreError(f"Cannot save trials in {self._path}: {error.strerror}.") from None

    def _check(self, line: str) -> None:
        try:
            header = msgspec.json.decode(line, type=_Header)
        except msgspec.DecodeError:
            header = None
        if not header or header.format != FORMAT:
            raise InputError(f"{self._path} is not a file of saved trials. It was left as it is; name another.")
        check_version(self._path, header.version, VERSION)
