"""Puts trials to a model: in threads, within a spending limit, and never paying twice for one.

A call that fails is an error, and is never counted as a wrong answer.
"""

import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any, TypeAlias, TypeVar

import msgspec
from msgspec import Raw, Struct

from foveal.agent.endpoint import Endpoint, EndpointError, SpendingLimitError, Tally
from foveal.errors import FovealError, InputError, StoreError, check_version
from foveal.measure.trials import Trial, TrialResult
from foveal.meter.models import price
from foveal.sources.files import MEGABYTE, read_text
from foveal.wire.model import Usage

T = TypeVar("T")
RunTrials: TypeAlias = Callable[[Sequence[Trial[Any]]], list[TrialResult[Any]]]
"""A runner's `run` or `rehearse`."""

FORMAT, VERSION = "foveal-trials", 1
_HOPELESS = {0, 401, 403, 404}
"""No response, a bad key or an unknown model: other trials would fare no better."""
_PATIENCE = 3


class _FileHeader(Struct):
    format: str
    version: int


class _SavedTrial(Struct):
    id: str
    name: str
    value: Raw
    tally: Tally


class Runner:
    """With a `file`, each result is added to it as a line of JSON, and trials that are already there are not run.

    `progress` is given a number of trials, and makes the function to call after each.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        file: Path | None = None,
        concurrency: int = 4,
        progress: Callable[[int], AbstractContextManager[Callable[[], None]]] = lambda _: nullcontext(lambda: None),
    ) -> None:
        self._endpoint, self._file, self._concurrency, self._progress = endpoint, file, concurrency, progress
        text = read_text(file, 256 * MEGABYTE).strip() if file and file.exists() else ""
        self._saved = _read(file, text) if file and text else {}
        self._has_header, self._lock, self._failures = bool(text), Lock(), 0
        self.waiting: list[Trial[Any]] = []
        """The rehearsed trials that are not saved."""
        self.resumable = 0
        """The number of those that are."""
        self.results: list[TrialResult[Any]] = []
        self.stopped = ""
        """Why trials were left out, if any were."""

    def rehearse(self, trials: Sequence[Trial[T]]) -> list[TrialResult[T]]:
        """What `run` would give, with a stand-in for each result that is not saved. Nothing is called."""
        saved = self._find(trials)
        self.waiting += [trial for trial in trials if trial.name not in saved]
        self.resumable += len(saved)
        return [saved.get(trial.name) or TrialResult(trial.name, trial.stand_in) for trial in trials]

    def estimate(self) -> Tally:
        """What the waiting trials will use, at list prices and with nothing cached."""
        total = Tally()
        for trial in self.waiting:  # Priced call by call, since some models charge more for a long prompt.
            usage, calls = trial.expected, trial.calls
            each = price(self._endpoint.model, Usage(usage.input // calls, usage.output // calls))
            total += Tally(calls, usage, None if each is None else each * calls)
        return total

    def run(self, trials: Sequence[Trial[T]]) -> list[TrialResult[T]]:
        """A result for every trial, in order."""
        # This finds out that the file cannot be written before anything is paid for.
        self._append(b"" if self._has_header else msgspec.json.encode(_FileHeader(FORMAT, VERSION)))
        self._has_header = True
        found, pool = self._find(trials), ThreadPoolExecutor(self._concurrency)
        queue = self._queue([trial for trial in trials if trial.name not in found])
        try:
            with self._progress(len(queue)) as advance:
                for future in as_completed([pool.submit(self._attempt, trial) for trial in queue]):
                    found[future.result().name] = future.result()
                    advance()
        finally:
            pool.shutdown(cancel_futures=True)  # Calls in flight are paid for, so they finish and are saved.
        self.results += found.values()
        return [found[trial.name] for trial in trials]

    def _queue(self, trials: Sequence[Trial[T]]) -> Sequence[Trial[T]]:
        """One at a time, trials with the same prefix run together, since a local server may cache only its last prompt.

        Side by side they are better kept apart: all that start at once would miss the cache.
        """
        groups: dict[Hashable, list[Trial[T]]] = {}
        for trial in trials:
            groups.setdefault(trial.prefix or trial.name, []).append(trial)
        return [trial for group in groups.values() for trial in group] if self._concurrency == 1 else trials

    def _attempt(self, trial: Trial[T]) -> TrialResult[T]:
        if self.stopped:
            return TrialResult(trial.name)
        own = self._endpoint.branch()
        try:
            value = trial.run(own)
        except SpendingLimitError as error:
            self.stopped = str(error)
            return TrialResult(trial.name, tally=own.tally)
        except FovealError as error:
            self._failures += isinstance(error, EndpointError) and error.status in _HOPELESS
            if self._failures >= _PATIENCE:
                self.stopped = f"Stopped after {_PATIENCE} calls in a row failed."
            return TrialResult(trial.name, error=str(error), tally=own.tally)
        self._failures = 0
        if self._file:
            row = _SavedTrial(self._identity(trial), trial.name, Raw(msgspec.json.encode(value)), own.tally)
            self._append(b"\n" + msgspec.json.encode(row))  # The line break comes first, to end a torn line.
        return TrialResult(trial.name, value, tally=own.tally)

    def _find(self, trials: Sequence[Trial[T]]) -> dict[str, TrialResult[T]]:
        found = {}
        for trial in trials if self._saved else ():
            if row := self._saved.get(self._identity(trial)):
                with suppress(msgspec.DecodeError):
                    value = msgspec.json.decode(row.value, type=trial.kind)
                    found[trial.name] = TrialResult(trial.name, value, tally=row.tally, resumed=True)
        return found

    def _identity(self, trial: Trial[T]) -> str:
        parts = (self._endpoint.model, self._endpoint.api, trial.name, trial.inputs())
        return sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:32]

    def _append(self, content: bytes) -> None:
        if not self._file:
            return
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock, open(self._file, "ab", opener=partial(os.open, mode=0o600)) as file:
                file.write(content)
        except OSError as error:
            raise StoreError(f"Cannot save trials in {self._file}: {error.strerror}.") from None


def _read(path: Path, text: str) -> dict[str, _SavedTrial]:
    """A line that a crash tore is passed over, and that trial is simply run again."""
    first, *lines = text.split("\n")
    header = _decoded(first, _FileHeader)
    if not header or header.format != FORMAT:
        raise InputError(f"{path} is not a file of saved trials. It was left as it is; name another.")
    check_version(path, header.version, VERSION)
    return {row.id: row for line in lines if (row := _decoded(line, _SavedTrial))}


def _decoded(line: str, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(line, type=kind)
    except msgspec.DecodeError:
        return None
