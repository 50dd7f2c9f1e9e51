"""The tool loop as an HTTP response, which each SDK's seam gives back in place of the provider's."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping
from datetime import timedelta
from time import perf_counter
from typing import Any, TypeAlias, cast

import anyio.to_thread
import httpx2
from msgspec import Struct

from foveal.connect.drivers import Head, drive, drive_async, exchange_in_a_thread, exchange_on_this_loop, head_of
from foveal.connect.headers import SCOPE, bypasses
from foveal.connect.loop import run
from foveal.connect.relay import Relay, Setup
from foveal.wire.formats import dialect_at
from foveal.wire.model import Json

Answer: TypeAlias = tuple[httpx2.Response, Any]
"""A response, and what the SDK made of it. A seam keeps no state of its own, since side calls use its `send` too."""


class Link(Struct, frozen=True):
    setup: Setup
    scope: str

    def relay(self, method: str, path: str, body: object, headers: Mapping[str, object]) -> Relay | None:
        """None for a request that is not Foveal's business."""
        named = {name.lower(): value for name, value in headers.items() if isinstance(value, str)}
        if not (dialect := dialect_at(method, path)) or not isinstance(body, dict) or bypasses(named):
            return None
        if isinstance(items := body.get(field := dialect.list_field), list):
            body = {**body, field: list(items)}  # The caller may add to its own list while the reply streams.
        return Relay(self.setup, dialect, body, named.get(SCOPE, self.scope), named, path)


def changed(options: Any, **changes: object) -> Any:
    """A shallow copy of either SDK's request options, under either major version of pydantic."""
    return type(options).construct(**{**vars(options), **changes})


def subclassed(original: Any, seam: type, **attributes: object) -> Any:
    """A shallow copy whose class has the seam's methods ahead of its own. Wrapping again replaces the attributes."""
    kind = type(original)
    bases = (kind,) if isinstance(original, seam) else (seam, kind)
    copy: Any = object.__new__(type(kind.__name__, bases, {**attributes, "__module__": kind.__module__}))
    vars(copy).update(vars(original))
    return copy


def respond(relay: Relay, send: Callable[[Json | None], Answer]) -> Answer:
    """The client's response, with what the SDK made of the round whose head it has."""
    upstream, relay.resend = _Upstream(send), exchange_in_a_thread(lambda: _Upstream(send))
    output = drive(run(relay), upstream)
    body = Body(output)
    response = _response(cast(Head, next(output)), body, upstream.response)
    if not relay.is_streamed or not response.is_success:
        response.read()
    return response, upstream.native


async def respond_async(relay: Relay, send: Callable[[Json | None], Awaitable[Answer]]) -> Answer:
    upstream, relay.resend = _AsyncUpstream(send), exchange_on_this_loop(lambda: _AsyncUpstream(send))
    output = drive_async(run(relay), upstream, anyio.to_thread.run_sync)
    body = AsyncBody(output)
    response = _response(cast(Head, await anext(output)), body, upstream.response)
    if not relay.is_streamed or not response.is_success:
        await response.aread()
    return response, upstream.native


def _response(head: Head, body: "Body | AsyncBody", last: httpx2.Response) -> httpx2.Response:
    return httpx2.Response(
        head.status,
        headers=[(name.encode(), value.encode()) for name, value in head.headers],
        stream=body,
        request=last.request,
        extensions=last.extensions,
        history=last.history,
    )


class _Timed:
    def __init__(self) -> None:
        self._began = perf_counter()

    @property
    def elapsed(self) -> timedelta:
        """What `Response.elapsed` reports."""
        return timedelta(seconds=perf_counter() - self._began)


class Body(_Timed, httpx2.SyncByteStream):
    def __init__(self, output: Generator[Head | bytes, None, None]) -> None:
        super().__init__()
        self._output = output

    def __iter__(self) -> Iterator[bytes]:
        return cast(Iterator[bytes], self._output)

    def close(self) -> None:
        self._output.close()


class AsyncBody(_Timed, httpx2.AsyncByteStream):
    def __init__(self, output: AsyncGenerator[Head | bytes, None]) -> None:
        super().__init__()
        self._output = output

    def __aiter__(self) -> AsyncIterator[bytes]:
        return cast(AsyncIterator[bytes], self._output)

    async def aclose(self) -> None:
        await self._output.aclose()


class _Upstream:
    response: httpx2.Response

    def __init__(self, send: Callable[[Json | None], Answer]) -> None:
        self._send = send

    def send(self, body: Json | None) -> Head:
        self.response, self.native = self._send(body)
        self._chunks = self.response.iter_bytes()
        return head_of(self.response.status_code, self.response.headers.multi_items())

    def read(self) -> bytes:
        return next(self._chunks, b"")

    def close(self) -> None:
        if hasattr(self, "response"):
            self.response.close()


class _AsyncUpstream:
    response: httpx2.Response

    def __init__(self, send: Callable[[Json | None], Awaitable[Answer]]) -> None:
        self._send = send

    async def send(self, body: Json | None) -> Head:
        self.response, self.native = await self._send(body)
        self._chunks = self.response.aiter_bytes()
        return head_of(self.response.status_code, self.response.headers.multi_items())

    async def read(self) -> bytes:
        return await anext(self._chunks, b"")

    async def close(self) -> None:
        if hasattr(self, "response"):
            await self.response.aclose()
