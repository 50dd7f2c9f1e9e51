"""Takes reports of finished calls and turns them into traces, off the caller's thread."""

import contextvars
import hashlib
import json
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.meter.models import price
from foveal.store.location import Location, is_url
from foveal.traces.files import TraceFiles
from foveal.traces.records import CallTrace, EventTrace, ToolUse, Trace, from_json, to_json
from foveal.traces.redaction import redact
from foveal.traces.sink import Exporter, Sink
from foveal.traces.table import TraceTable
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Api, Json

if TYPE_CHECKING:
    from foveal.curate.account import Account

log = logging.getLogger("foveal")

DAY = 86_400
SWEEP_SECONDS = 3_600.0
BACKLOG = 1_000
"""Reports that may wait for a slow sink. Later ones are dropped, so that tracing never holds up a call."""
_FROM_ACCOUNT = (
    *("conversation", "budget", "tokens", "original_tokens", "excess", "regions", "cut", "cuts", "shaped"),
    *("brought_back", "reasoning_removed", "summary_tokens", "ledger_tokens"),
)


class Finished(Struct, frozen=True, kw_only=True):
    """One call to the provider that has ended, well or not. `CallTrace` explains the fields that it shares."""

    api: Api
    body: Json
    """As the client built it."""
    response: Json | None = None
    """The provider's whole response, put together if it was streamed. The reporter must not change it afterwards."""
    account: "Account | None" = None
    own_tools: Collection[str] = ()
    latency: float = 0.0
    scope: str = ""
    session: str = ""
    agent: str = ""
    observed: bool = False
    hidden: bool = False
    error: str = ""
    recovery: str = ""
    secrets: Sequence[str] = ()
    """The call's credentials, to be redacted wherever they turn up."""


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
        self.sink = _opened(sink) if sink is None or isinstance(sink, str | os.PathLike) else sink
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
        began = self._clock() - finished.latency
        try:
            # The client goes on to change its history, so what will be needed of it is copied now.
            body = json.dumps(finished.body, default=_as_json) if self._content else None
            model = str(finished.body.get("model") or "")
        except Exception as error:
            self._warn(error)
        else:
            self._submit(lambda: _call_trace(finished, began, model, body), finished.secrets)

    def event(self, name: str, data: Json, *, scope: str = "", session: str = "", agent: str = "") -> None:
        """Record what a client said about its context. `data` holds figures and names, never content."""
        now = self._clock()
        self._submit(
            lambda: EventTrace(time=now, scope=scope_digest(scope), session=session, agent=agent, name=name, data=data)
        )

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

    def _submit(self, build: Callable[[], Trace], secrets: Sequence[str] = ()) -> None:
        if not self._room.acquire(blocking=False):
            self._warn(TimeoutError(f"{BACKLOG:,} traces are waiting for the sink"))
            return
        # In the caller's context, an exported span becomes a child of the caller's.
        self._attempt(self._worker.submit, contextvars.copy_context().run, self._attempt, self._write, build, secrets)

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
            self._warn(error)

    def _warn(self, error: Exception) -> None:
        if (kind := type(error).__name__) not in self._warned:
            self._warned.add(kind)
            log.warning("Traces are being lost, and calls go on. %s: %s", kind, redact(str(error)))


def _sweep(expire: "weakref.WeakMethod[Callable[[], None]]", closed: threading.Event) -> None:
    """Holds no tracer alive, since `wrap` makes some that nobody closes."""
    while not closed.wait(SWEEP_SECONDS) and (method := expire()):
        method()
        del method


def _opened(location: Location | None) -> Sink:
    return TraceTable(location) if location and is_url(location) else TraceFiles(location)


def scope_digest(scope: str) -> str:
    return hashlib.sha256(scope.encode(errors="surrogatepass")).hexdigest()[:24]


def _as_json(value: Any) -> Any:
    """Clients put the SDK's own objects back into their history."""
    return value.model_dump(mode="json", exclude_unset=True) if hasattr(value, "model_dump") else dict(value)


def _call_trace(call: Finished, began: float, model: str, body: str | None) -> CallTrace:
    trace = CallTrace(
        time=began,
        scope=scope_digest(call.scope),
        session=call.session,
        agent=call.agent,
        api=call.api,
        model=model,
        observed=call.observed,
        hidden=call.hidden,
        latency=round(call.latency, 6),
        error=call.error,
        recovery=call.recovery,
        request=json.loads(body) if body else None,
    )
    if account := call.account:
        # An exception's message, after the colon, may quote the conversation.
        fault = account.fault if body else account.fault.partition(":")[0]
        trace = replace(trace, fault=fault, **{name: getattr(account, name) for name in _FROM_ACCOUNT})
    return _with_response(trace, call.response, call.own_tools) if call.response else trace


def _with_response(trace: CallTrace, response: Json, own_tools: Collection[str]) -> CallTrace:
    dialect, content = DIALECTS[trace.api], trace.request is not None
    reply = [] if trace.error else dialect.read_items(dialect.reply_items(response))
    uses = [ToolUse(c.name, c.id, c.arguments if content else None) for message in reply for c in message.calls]
    usage = dialect.read_usage(response["usage"]) if response.get("usage") else None
    model = trace.model or str(response.get("model") or "")
    return replace(
        trace,
        model=model,
        tool_calls=tuple(use for use in uses if use.name not in own_tools),
        recalls=tuple(use for use in uses if use.name in own_tools),
        usage=usage,
        cost=price(model, usage, datetime.fromtimestamp(trace.time, UTC)) if usage else None,
        response=response if content else None,
    )
