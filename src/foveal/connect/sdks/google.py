"""The `google-genai` SDK. Its `models`, and with them its chats, get an API client whose requests are relayed.

The SDK raises its errors and parses its streams below this seam, so each round is turned back into an HTTP response.
"""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlsplit

import httpx2

from foveal.connect.drivers import Head, head_of
from foveal.connect.headers import is_own_header
from foveal.connect.relay import Relay
from foveal.connect.sdks.link import Answer, AsyncBody, Body, Link, respond, respond_async, subclassed
from foveal.wire.fields import encode
from foveal.wire.model import Json
from foveal.wire.sse import frame


def attach(client: Any, link: Link, *, is_async: bool) -> Any:
    """`client.aio` is the async client, and is wrapped along with the blocking one."""
    api = client._api_client
    seam = subclassed(api, _Seam, _foveal=link)
    seam.__dict__ = vars(api)  # One state, since the SDK opens its sessions and renews its tokens when it needs them.
    copy = subclassed(client, _Borrowing)
    copy._models, copy._foveal_original = type(client.models)(seam), client
    if not is_async:
        copy._aio = attach(client.aio, link, is_async=True)
    return copy


class _Borrowing:
    def __del__(self) -> None:
        """The SDK's would close the connections, which are the original's too."""


class _Seam(_Borrowing):
    _foveal: ClassVar[Link]

    def _request(self, http_request: Any, http_options: Any = None, stream: bool = False) -> Any:
        sdk: Any = super()
        call = _Call(self._foveal, http_request, stream)
        if call.relay is None:
            return sdk._request(call.outgoing(None), http_options, stream)

        def send(body: Json | None) -> Answer:
            try:
                answer = sdk._request(call.outgoing(body), http_options, stream)
            except call.errors as error:
                return call.refused(error)
            return call.answered(answer, Body(_events(answer)))

        return call.outcome(*respond(call.relay, send))

    async def _async_request(self, http_request: Any, http_options: Any = None, stream: bool = False) -> Any:
        sdk: Any = super()
        call = _Call(self._foveal, http_request, stream)
        if call.relay is None:
            return await sdk._async_request(call.outgoing(None), http_options, stream)

        async def send(body: Json | None) -> Answer:
            try:
                answer = await sdk._async_request(call.outgoing(body), http_options, stream)
            except call.errors as error:
                return call.refused(error)
            return call.answered(answer, AsyncBody(_async_events(answer)))

        return call.outcome(*await respond_async(call.relay, send))


class _Call:
    def __init__(self, link: Link, request: Any, stream: bool) -> None:
        from google.genai.errors import APIError

        self.errors, self._request, self._stream = APIError, request, stream
        self.relay: Relay | None = link.relay(request.method, urlsplit(request.url).path, request.data, request.headers)

    def outgoing(self, body: Json | None) -> Any:
        headers = {name: value for name, value in self._request.headers.items() if not is_own_header(name)}
        return replace(self._request, headers=headers, data=self._request.data if body is None else body)

    def refused(self, error: Any) -> Answer:
        return self._response(error.code, getattr(error.response, "headers", {}), content=encode(error.details)), error

    def answered(self, answer: Any, events: Body | AsyncBody) -> Answer:
        if self._stream:
            return self._response(200, {**answer.headers, "content-type": "text/event-stream"}, stream=events), answer
        return self._response(200, answer.headers, content=answer.response_stream[0].encode()), answer

    def outcome(self, response: httpx2.Response, native: Any) -> Any:
        if not response.is_success:
            raise native
        return type(native)(dict(response.headers), response if self._stream else [response.text])

    def _response(self, status: int, headers: Any, **body: Any) -> httpx2.Response:
        named = dict(head_of(status, headers.items()).headers)
        return httpx2.Response(status, headers=named, request=httpx2.Request("POST", self._request.url), **body)


def _events(answer: Any) -> Generator[Head | bytes, None, None]:
    try:
        yield from map(frame, answer.segments())
    finally:
        answer.response_stream.close()


async def _async_events(answer: Any) -> AsyncGenerator[Head | bytes, None]:
    async with aclosing(answer.async_segments()) as segments:
        async for segment in segments:
            yield frame(segment)
