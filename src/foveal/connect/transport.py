"""Sending requests and reading responses, for blocking and async clients alike.

The tool loop and the SDKs' adapters are written once, as coroutines. With a blocking client nothing in them ever
suspends, so `run_now` can run them to their end without an event loop.
"""

import asyncio
import random
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent import futures
from contextlib import aclosing, suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import anyio
import anyio.to_thread

from foveal.wire.model import Json

T = TypeVar("T")
Exchange: TypeAlias = futures.Future[tuple[int, bytes]]
"""The status and body of a response that is on its way. Cancelling it hangs up."""
_STALE_HEADERS = ("content-length", "content-encoding", "transfer-encoding")
"""Headers that are wrong once Foveal has decoded a body, which it may also rewrite."""


class Response:
    """A provider's response, with its body unread. `chunks` and `close` may be blocking or async."""

    def __init__(
        self,
        status: int,
        headers: Iterable[tuple[str, str]],
        chunks: Iterator[bytes] | AsyncIterator[bytes],
        close: Callable[[], object] = lambda: None,
        native: Any = None,
    ) -> None:
        """`native` is the response as an SDK gave it, for that SDK's adapter."""
        self.status, self.native, self._chunks, self._close = status, native, chunks, close
        self.headers = [(name.lower(), value) for name, value in headers if name.lower() not in _STALE_HEADERS]

    async def next_chunk(self) -> bytes:
        """The next part of the body, or nothing at its end."""
        return next(self._chunks, b"") if isinstance(self._chunks, Iterator) else await anext(self._chunks, b"")

    async def read(self, is_unwanted: Callable[[], bool] = lambda: False) -> bytes:
        chunks = []
        while not is_unwanted() and (chunk := await self.next_chunk()):
            chunks.append(chunk)
        return b"".join(chunks)

    async def aclose(self) -> None:
        if isinstance(closing := self._close(), Coroutine):
            with anyio.CancelScope(shield=True):
                await closing


Send: TypeAlias = Callable[[Json | None], Awaitable[Response]]
"""Sends a body to where a client's call was going. None stands for the client's own bytes."""


class InThread(Protocol):
    """Runs a function that may block on the store."""

    def __call__(self, work: Callable[[], T], /) -> Awaitable[T]: ...


class Wait(NamedTuple):
    """An order to wait until the future is done, or the time is up."""

    future: futures.Future[Any]
    seconds: float


class Transport:
    """The I/O that the tool loop needs, for an async client or the proxy."""

    def __init__(self, send: Send, in_thread: InThread = anyio.to_thread.run_sync) -> None:
        self.send, self.in_thread, self.has_background = send, in_thread, False
        with suppress(RuntimeError):  # Under trio, nothing is sent in the background.
            self._loop, self.has_background = asyncio.get_running_loop(), True

    async def wait(self, wait: Wait) -> None:
        with anyio.move_on_after(wait.seconds):
            await (asyncio.wrap_future(wait.future) if self.has_background else anyio.sleep_forever())

    def send_in_background(self, body: Json) -> Exchange:
        """It may be called later, from any thread. `asyncio.run` cancels the request as it ends."""
        if self._loop.is_running():
            return asyncio.run_coroutine_threadsafe(self._fetch(body), self._loop)
        (never := Exchange()).cancel()  # Its program has finished with the client.
        return never

    async def _fetch(self, body: Json, is_unwanted: Callable[[], bool] = lambda: False) -> tuple[int, bytes]:
        async with aclosing(await self.send(body)) as response:
            return response.status, await response.read(is_unwanted)


class BlockingTransport(Transport):
    def __init__(self, send: Send) -> None:
        self.send, self.in_thread, self.has_background = send, lambda work: awaited(work()), True

    async def wait(self, wait: Wait) -> None:
        futures.wait([wait.future], wait.seconds)

    def send_in_background(self, body: Json) -> Exchange:
        def fetch() -> None:
            with suppress(futures.InvalidStateError):
                try:
                    exchange.set_result(run_now(self._fetch(body, exchange.cancelled)))
                except Exception as error:
                    exchange.set_exception(error)

        exchange = Exchange()
        threading.Thread(target=fetch, name="foveal-exchange", daemon=True).start()  # No exit waits for a daemon.
        return exchange


async def awaited(result: Any) -> Any:
    """What a call returned, whether the function was async or not."""
    return await result if isinstance(result, Awaitable) else result


def run_now(work: Awaitable[T]) -> T:
    """The result of a coroutine that never suspends."""
    # An event loop that happens to run in this thread must not adopt the async generators, and close them as it ends.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, None)
    try:
        next(work.__await__())
    except StopIteration as done:
        result: T = done.value
        return result
    finally:
        sys.set_asyncgen_hooks(*hooks)
    raise RuntimeError("A blocking client's call tried to wait for an event loop.")


def pause_before_retry(status: int, headers: Mapping[str, str], attempt: int) -> float | None:
    """The seconds to wait, as the providers' SDKs would, or None if another try would not help.

    The headers' names are in lower case.
    """
    may_pass = status in (408, 409, 429) or status >= 500
    if status < 400 or not {"true": True, "false": False}.get(headers.get("x-should-retry", ""), may_pass):
        return None
    asked = _pause_asked_for(headers)
    return asked if asked is not None and asked >= 0 else 0.5 * 2.0**attempt * random.uniform(0.75, 1)


def _pause_asked_for(headers: Mapping[str, str]) -> float | None:
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1_000
    with suppress(ValueError):
        return float(headers.get("retry-after", ""))
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return None
