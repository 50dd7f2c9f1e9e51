"""The steps that the tool loop asks for, and the two drivers that take them: one blocking, one async.

A driver yields what the client gets: one `Head`, then the body's bytes. Closing it closes the upstream call.
"""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from concurrent import futures
from contextlib import closing, suppress
from typing import Any, Protocol, TypeAlias, TypeVar

import anyio
from msgspec import Struct

from foveal.wire.model import Json

T = TypeVar("T")


class Head(Struct, frozen=True):
    """The start of a response. The headers' names are in lower case."""

    status: int
    headers: tuple[tuple[str, str], ...]

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key == name), "")


class Send(Struct, frozen=True):
    """Close the last response, wait, send this body and answer with the `Head`.

    None, which only a first request can be, stands for the client's own bytes.
    """

    body: Json | None
    wait: float = 0


class Read(Struct, frozen=True):
    """Answer with the response's next bytes, decompressed. They are empty at its end."""


class Work(Struct, frozen=True):
    """Answer with the result of a function that may block on the store."""

    function: Callable[[], Any]


class Wait(Struct, frozen=True):
    """Go on once this is done, or the time is up. An async driver holds no thread meanwhile."""

    future: futures.Future[Any]
    seconds: float


Step: TypeAlias = Send | Read | Work | Wait | Head | bytes
Steps: TypeAlias = Generator[Step, Any, T]
Exchange: TypeAlias = futures.Future[tuple[Head, bytes]]
"""A whole response that is on its way. Cancelling it hangs up."""
Resend: TypeAlias = Callable[[Json], Exchange]
"""Sends another body where a client's call went, in the background. It may be called later, from any thread."""
InThread: TypeAlias = Callable[[Callable[[], Any]], Awaitable[Any]]


class Upstream(Protocol):
    def send(self, body: Json | None) -> Head: ...
    def read(self) -> bytes: ...
    def close(self) -> None: ...


class AsyncUpstream(Protocol):
    async def send(self, body: Json | None) -> Head: ...
    async def read(self) -> bytes: ...
    async def close(self) -> None: ...


def head_of(status: int, headers: Iterable[tuple[str, str]]) -> Head:
    """The head of a response whose body Foveal decodes and may rewrite."""
    stale = ("content-length", "content-encoding", "transfer-encoding")
    return Head(status, tuple((name.lower(), value) for name, value in headers if name.lower() not in stale))


def drive(steps: Steps[None], upstream: Upstream) -> Generator[Head | bytes, None, None]:
    answer: Any = None
    with closing(steps), closing(upstream):
        while (step := _next(steps, answer)) is not None:
            match step:
                case Read():
                    answer = upstream.read()
                case Work():
                    answer = step.function()
                case Wait():
                    futures.wait([step.future], step.seconds)
                case Send():
                    upstream.close()
                    if step.wait:
                        time.sleep(step.wait)
                    answer = upstream.send(step.body)
                case _:
                    answer = yield step


async def drive_async(
    steps: Steps[None], upstream: AsyncUpstream, in_thread: InThread
) -> AsyncGenerator[Head | bytes, None]:
    answer: Any = None
    with closing(steps):
        try:
            while (step := _next(steps, answer)) is not None:
                match step:
                    case Read():
                        answer = await upstream.read()
                    case Work():
                        answer = await in_thread(step.function)
                    case Wait():
                        with anyio.move_on_after(step.seconds):
                            await asyncio.wrap_future(step.future)
                    case Send():
                        await upstream.close()
                        if step.wait:
                            await anyio.sleep(step.wait)
                        answer = await upstream.send(step.body)
                    case _:
                        answer = yield step
        finally:
            with anyio.CancelScope(shield=True):
                await upstream.close()


def exchange_in_a_thread(connect: Callable[[], Upstream]) -> Resend:
    """The thread is a daemon, so that no program waits for it to exit."""

    def carry_out(body: Json, exchange: Exchange) -> None:
        with suppress(futures.InvalidStateError), closing(connect()) as upstream:
            try:
                head, chunks = upstream.send(body), []
                while not exchange.cancelled() and (chunk := upstream.read()):
                    chunks.append(chunk)
                exchange.set_result((head, b"".join(chunks)))
            except Exception as error:
                exchange.set_exception(error)

    def start(body: Json) -> Exchange:
        exchange = Exchange()
        threading.Thread(target=carry_out, args=(body, exchange), name="foveal-exchange", daemon=True).start()
        return exchange

    return start


def exchange_on_this_loop(connect: Callable[[], AsyncUpstream]) -> Resend | None:
    """None where the running loop is not asyncio's. `asyncio.run` cancels the task as it ends."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return None

    async def carry_out(body: Json) -> tuple[Head, bytes]:
        upstream, chunks = connect(), []
        try:
            head = await upstream.send(body)
            while chunk := await upstream.read():
                chunks.append(chunk)
            return head, b"".join(chunks)
        finally:
            await upstream.close()

    def start(body: Json) -> Exchange:
        if loop.is_running():
            return asyncio.run_coroutine_threadsafe(carry_out(body), loop)
        (never := Exchange()).cancel()  # Its program has finished with the client.
        return never

    return start


def _next(steps: Steps[None], answer: Any) -> Step | None:
    try:
        return steps.send(answer)
    except StopIteration:
        return None
