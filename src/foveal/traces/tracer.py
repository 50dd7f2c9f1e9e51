"""Takes reports of finished calls and turns them into traces, off the caller's thread."""

import contextvars
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol, Self

from msgspec.structs import replace

from foveal.errors import InputError
from foveal.store.location import Location, is_url
from foveal.store.redaction import redact
from foveal.traces.files import TraceFiles
from foveal.traces.finished import Finished, trace_of
from foveal.traces.records import EventTrace, Trace, from_json, scope_digest, to_json
from foveal.traces.table import TraceTable
from foveal.wire.fields import plain
from foveal.wire.model import Json

log = logging.getLogger("foveal")

DAY = 86_400
SWEEP_SECONDS = 3_600.0
BACKLOG = 1_000
"""Reports that may wait for a slow sink. Later ones are dropped, so that tracing never holds up a call."""


class Exporter(Protocol):
    """Sends traces out of Foveal's reach, so their lifetime is the receiver's business.

    A tracer calls this from one thread, with records that are already redacted.
    """

    def write(self, trace: Trace) -> None: ...

    def close(self) -> None: ...


class Sink(Exporter, Protocol):
    """Keeps traces."""

    def expire(self, before: float) -> None:
        """Erase the traces from before this time. It may keep those of the same day."""

    def forget(self, scope: str) -> None:
        """Erase the traces whose `scope` field is this digest."""


class Tracer:
    """Writes traces to a folder (by default the user's), a PostgreSQL URL or another sink, and keeps them for `days`.

    Prompts, replies and tool arguments are left out unless `content` is set. `call` and `event` never raise or wait.
    """

    def __init__(
        self,
        sink: Sink | Location | None = None,
        *,
        content: bool = False,
        days: float = 30,
        export: Exporter | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if not days > 0:
            raise InputError(f"Traces must be kept for more than 0 days, not {days}.")
        if sink is None or isinstance(sink, str | os.PathLike):
            sink = TraceTable(sink) if sink and is_url(sink) else TraceFiles(sink)
        self.sink: Sink = sink
        self._outlets: list[Exporter] = [self.sink, export] if export else [self.sink]
        self._content, self._days, self._clock = content, days, clock
        self._has_swept = False
        self._warned: set[str] = set()
        self._room = threading.Semaphore(BACKLOG)
        self._worker = ThreadPoolExecutor(1, "foveal-traces")  # Python drains it at exit.
        self._closed = threading.Event()
        weakref.finalize(self, self._closed.set)
        sweeping = (weakref.WeakMethod(self.expire), self._closed)
        threading.Thread(target=_sweep, args=sweeping, name="foveal-expiry", daemon=True).start()

    def call(self, finished: Finished) -> None:
        self._attempt(self._queue_call, finished, self._clock() - finished.latency)

    def event(self, name: str, data: Json, *, scope: str = "", session: str = "", agent: str = "") -> None:
        """Record what a client said about its context. `data` holds figures and names, never content."""
        self._attempt(self._queue_event, name, data, scope, session, agent)

    def forget(self, scope: str) -> None:
        """Erase a scope's traces, those still waiting included."""
        self._worker.submit(self.sink.forget, scope_digest(scope)).result()

    def expire(self) -> None:
        """Erase old traces, in the background. This happens anyway on the first record, and every hour.

        It does not happen on opening, so a tracer made only to `forget` cannot shorten the life of another's traces.
        """
        self._attempt(self._worker.submit, self._attempt, self._expire)

    def flush(self) -> None:
        """Wait until all that was reported is written."""
        self._worker.submit(lambda: None).result()

    def close(self) -> None:
        self._closed.set()
        self._worker.shutdown()
        for outlet in self._outlets:
            self._attempt(outlet.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _queue_call(self, finished: Finished, began: float) -> None:
        # The client goes on to change its history, so it is copied now or left out. Nor must a backlog keep it alive.
        body = plain(finished.body) if self._content else {"model": finished.body.get("model")}
        self._queue(partial(trace_of, replace(finished, body=body), began, content=self._content), finished.secrets)

    def _queue_event(self, name: str, data: Json, scope: str, session: str, agent: str) -> None:
        now, digest = self._clock(), scope_digest(scope)
        self._queue(
            partial(EventTrace, time=now, scope=digest, session=session, agent=agent, name=name, data=plain(data))
        )

    def _queue(self, build: Callable[[], Trace], secrets: Sequence[str] = ()) -> None:
        if not self._room.acquire(blocking=False):
            raise TimeoutError(f"{BACKLOG:,} traces are waiting for the sink")
        # In the caller's context, an exported span becomes a child of the caller's.
        self._worker.submit(contextvars.copy_context().run, self._attempt, self._write, build, secrets)

    def _write(self, build: Callable[[], Trace], secrets: Sequence[str]) -> None:
        self._room.release()
        trace = from_json(redact(to_json(build()), secrets))
        for outlet in self._outlets:
            self._attempt(outlet.write, trace)
        if not self._has_swept:
            self._expire()

    def _expire(self) -> None:
        self._has_swept = True
        self.sink.expire(max(0, self._clock() - self._days * DAY))

    def _attempt(self, action: Callable[..., object], *arguments: Any) -> None:
        try:
            action(*arguments)
        except Exception as error:
            if (kind := type(error).__name__) not in self._warned:
                self._warned.add(kind)
                log.warning("Traces are being lost, and calls go on. %s: %s", kind, redact(str(error)))


def _sweep(expire: "weakref.WeakMethod[Callable[[], None]]", closed: threading.Event) -> None:
    """Holds no tracer alive, since `wrap` makes some that nobody closes."""
    while not closed.wait(SWEEP_SECONDS) and (method := expire()):
        method()
        del method
