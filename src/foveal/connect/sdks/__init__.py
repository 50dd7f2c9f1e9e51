"""An adapter for each SDK that `wrap` takes, and what they share.

Each enters its SDK before a request is signed, runs the tool loop, and hands back the result as one HTTP response.
Every method, helper, type and error above that point is the SDK's own. Side calls use an adapter's `send` too, from
other threads, so it keeps no state.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from time import perf_counter
from typing import Any

import httpx2
from msgspec import Struct

from foveal.connect.headers import SCOPE, bypasses
from foveal.connect.loop import run
from foveal.connect.relay import Relay
from foveal.connect.reporter import RelaySetup
from foveal.connect.transport import BlockingTransport, Response, Send, Transport, run_now
from foveal.wire.formats import dialect_at


class Link(Struct, frozen=True):
    """Connects one wrapped client to the tool loop."""

    setup: RelaySetup
    scope: str
    is_async: bool

    def relay(self, method: str, path: str, body: object, headers: Mapping[str, object]) -> Relay | None:
        """The relay for a request, or None if Foveal should leave the request alone."""
        named = {name.lower(): value for name, value in headers.items() if isinstance(value, str)}
        if not (dialect := dialect_at(method, path)) or not isinstance(body, dict) or bypasses(named):
            return None
        if isinstance(items := body.get(field := dialect.list_field), list):
            body = {**body, field: list(items)}  # The caller may add to its own list while the reply streams.
        return Relay(self.setup, dialect, body, named.get(SCOPE, self.scope), named, path)

    async def respond(self, relay: Relay, send: Send) -> tuple[httpx2.Response, Any]:
        """The client's response, and the SDK's own for the round whose status and headers it has."""
        body = _Body(run(relay, Transport(send) if self.is_async else BlockingTransport(send)))
        head: Response = await anext(body.output)
        headers = [(name.encode(), value.encode()) for name, value in head.headers]
        response = httpx2.Response(head.status, headers=headers, stream=body)
        if not relay.is_streamed or not response.is_success:
            await response.aread()
        return response, head.native

    def received(self, http: httpx2.Response, native: object) -> Response:
        chunks, close = (http.aiter_bytes(), http.aclose) if self.is_async else (http.iter_bytes(), http.close)
        return Response(http.status_code, http.headers.multi_items(), chunks, close, native)

    def result(self, work: Awaitable[Any]) -> Any:
        """The awaitable itself for an async SDK, and its result for a blocking one."""
        return work if self.is_async else run_now(work)


def in_place_of(original: httpx2.Response, response: httpx2.Response) -> httpx2.Response:
    response.request, response.extensions, response.history = original.request, original.extensions, original.history
    return response


def changed(options: Any, **changes: object) -> Any:
    """A shallow copy of Anthropic's or OpenAI's request options, under either major version of pydantic."""
    return type(options).construct(**{**vars(options), **changes})


def subclassed(original: Any, mixin: type, **attributes: object) -> Any:
    """A shallow copy whose class has the mixin's methods ahead of its own. Wrapping again replaces the attributes."""
    kind = type(original)
    bases = (kind,) if isinstance(original, mixin) else (mixin, kind)
    copy: Any = object.__new__(type(kind.__name__, bases, {**attributes, "__module__": kind.__module__}))
    vars(copy).update(vars(original))
    return copy


class _Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, output: AsyncGenerator[Any, None]) -> None:
        self.output, self._began = output, perf_counter()

    @property
    def elapsed(self) -> timedelta:
        """What `httpx2.Response.elapsed` reports."""
        return timedelta(seconds=perf_counter() - self._began)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self.output

    async def aclose(self) -> None:
        await self.output.aclose()

    def __iter__(self) -> Iterator[bytes]:
        with suppress(StopAsyncIteration):
            while True:
                yield run_now(anext(self.output))

    def close(self) -> None:
        run_now(self.aclose())
