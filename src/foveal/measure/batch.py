"""Maps a function over log files, on this machine's cores or on a Dask cluster, with the same results."""

import atexit
import gc
import logging
import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from foveal.errors import FovealError, InputError
from foveal.logs.read import NotALogError, read_log
from foveal.logs.recording import RecordedCall, Recording
from foveal.meter.tariffs import OwnPrice, own_prices, set_prices

T = TypeVar("T")
Job = Callable[[list[Recording]], T]

_CONNECT_SECONDS = 10
_GC_THRESHOLD = 200_000


class Outcome(Struct, Generic[T], frozen=True):
    """What came of one file: a value, or a sentence that says why there is none."""

    path: Path
    value: T | None = None
    problem: str = ""
    harmless: bool = False
    """Nothing was lost: the file is no log, or has no call that another file did not have."""
    calls: frozenset[str] = frozenset()
    """The identities of the file's calls, where the log gives them."""
    whole: T | None = None
    """The value for all the file's calls, if `value` leaves out some that an earlier file had."""


def map_logs(
    job: Job[T],
    paths: Sequence[Path],
    *,
    dask: str | None = None,
    workers: int | None = None,
) -> Iterator[Outcome[T]]:
    """`job(recordings)` for each file, in order. A file that fails does not stop the rest.

    A forked session copies earlier calls into its own file, so a call that an earlier file had is left out.
    `job` and its result must pickle: use a module's function, or a `functools.partial` of one.
    """
    attempt, counted = partial(_attempt, job), set[str]()
    for outcome in _on_cluster(job, paths, dask) if dask else _on_cores(attempt, paths, workers or _cores()):
        repeats = not counted.isdisjoint(outcome.calls)
        yield replace(attempt(outcome.path, counted), whole=outcome.value) if repeats else outcome
        counted |= outcome.calls


def _on_cores(attempt: Callable[[Path], Outcome[T]], paths: Sequence[Path], workers: int) -> Iterator[Outcome[T]]:
    return _in_processes(attempt, paths, workers) if min(workers, len(paths)) > 1 else map(attempt, paths)


def _in_processes(attempt: Callable[[Path], Outcome[T]], paths: Sequence[Path], workers: int) -> Iterator[Outcome[T]]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    waiting = deque(paths)
    while waiting:
        # Forking is unsafe beside a progress bar's thread. On Ctrl-C, workers just stop.
        pool = ProcessPoolExecutor(workers, get_context("spawn"), _start_worker, (own_prices(),))
        try:
            for outcome in pool.map(attempt, list(waiting)):
                waiting.popleft()
                yield outcome
        except BrokenProcessPool:
            # Any file in progress may have killed the worker, so this one gets a try by itself.
            suspect = waiting.popleft()
            if len(paths) > 1:
                yield from _in_processes(attempt, [suspect], 1)
            else:
                yield Outcome(suspect, problem=f"{suspect}: its process died, perhaps for lack of memory.")
        finally:
            pool.shutdown(cancel_futures=True)


def _attempt(job: Job[T], path: Path, counted: Set[str] = frozenset()) -> Outcome[T]:
    return _apply(job, _read(path, counted))


def _read(path: Path, counted: Set[str] = frozenset()) -> Outcome[list[Recording]]:
    try:
        whole = read_log(path)
    except Exception as error:
        return _failure(path, error)
    trimmed = (replace(each, calls=tuple(c for c in each.calls if _identity(c) not in counted)) for each in whole)
    if recordings := [each for each in trimmed if each.calls]:
        identities = frozenset(_identity(call) for each in recordings for call in each.calls if call.id)
        return Outcome(path, recordings, calls=identities)
    reason = "only repeats calls that another file has" if whole else "holds no model call"
    return Outcome(path, problem=f"{path} {reason}.", harmless=True)


def _apply(job: Job[T], read: Outcome[Any]) -> Outcome[T]:
    try:
        return read if read.value is None else replace(read, value=job(read.value))
    except Exception as error:
        return _failure(read.path, error)


def _identity(call: RecordedCall) -> str:
    return f"{call.id} {call.time}"  # Local servers and mocks use the same ids again.


def _failure(path: Path, error: BaseException) -> Outcome[Any]:
    text = str(error) if isinstance(error, FovealError) else f"{type(error).__name__}: {error}"
    return Outcome(path, None, text if str(path) in text else f"{path}: {text}", isinstance(error, NotALogError))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_up_process() -> None:
    """For one that does nothing but measure logs."""
    logging.getLogger("foveal").addHandler(logging.NullHandler())  # Results count a policy's faults, and say so once.
    gc.set_threshold(_GC_THRESHOLD)  # Nearly all that is made lives as long as the log, so there is little to find.
    atexit.register(gc.freeze)  # Python would otherwise search it all for cycles on its way out.


def _start_worker(prices: dict[str, OwnPrice]) -> None:
    set_prices(prices)
    set_up_process()
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _on_cluster(job: Job[T], paths: Sequence[Path], address: str) -> Iterator[Outcome[T]]:
    """Files are read here and sent, so workers need no shared disk. Only a few are in flight at once."""
    with _connect(address) as client:
        flying: deque[tuple[Path, Any]] = deque()
        for path in paths:
            flying.append((path, client.submit(partial(_priced, own_prices(), job, _read(path)), pure=False)))
            while len(flying) > 2 * sum(client.nthreads().values()):
                yield _landed(*flying.popleft())
        while flying:
            yield _landed(*flying.popleft())


def _priced(prices: dict[str, OwnPrice], job: Job[T], read: Outcome[Any]) -> Outcome[T]:
    set_prices(prices)
    return _apply(job, read)


def _landed(path: Path, future: Any) -> Outcome[Any]:
    try:
        outcome: Outcome[Any] = future.result()
    except Exception as error:
        return _failure(path, error)
    return outcome


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise FovealError("Running on Dask needs the `dask` extra: pip install 'foveal[dask]'.") from None
    connect: Any = distributed.Client
    try:
        client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    if not client.nthreads():
        client.close()
        raise InputError(f"The Dask cluster at {address} has no workers. Start one with `dask worker {address}`.")
    return client
