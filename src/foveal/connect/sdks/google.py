"""The `google-genai` SDK. Its `models`, and with them its chats, get an API client whose requests are relayed.

By that point the SDK has raised its errors and parsed its streams, so each round is turned back into bytes.
"""

import dataclasses
from typing import Any, ClassVar
from urllib.parse import urlsplit

from google.genai.errors import APIError
from msgspec.structs import replace

from foveal.connect.headers import is_own_header
from foveal.connect.sdks import Link, subclassed
from foveal.connect.transport import Response, awaited, run_now
from foveal.wire.events import frame
from foveal.wire.fields import encode
from foveal.wire.model import Json


def attach(client: Any, link: Link) -> Any:
    """`client.aio` is the async client, and is wrapped along with the blocking one."""
    api = subclassed(client._api_client, _GoogleMixin, _foveal=link)
    api.__dict__ = vars(client._api_client)  # One state: the SDK opens sessions and renews tokens as it needs them.
    copy = subclassed(client, _Borrowing)
    copy._models, copy._foveal_original = type(client.models)(api), client
    if not link.is_async:
        copy._aio = attach(client.aio, replace(link, is_async=True))
    return copy


class _Borrowing:
    def __del__(self) -> None:
        """The SDK's would close the connections, which are the original's too."""


class _GoogleMixin(_Borrowing):
    _foveal: ClassVar[Link]

    def _request(self, http_request: Any, http_options: Any = None, stream: bool = False) -> Any:
        sdk: Any = super()
        link = replace(self._foveal, is_async=False)
        return run_now(_relayed(link, sdk._request, http_request, http_options, stream))

    async def _async_request(self, http_request: Any, http_options: Any = None, stream: bool = False) -> Any:
        sdk: Any = super()
        link = replace(self._foveal, is_async=True)
        return await _relayed(link, sdk._async_request, http_request, http_options, stream)


async def _relayed(link: Link, call_sdk: Any, request: Any, options: Any, stream: bool) -> Any:
    async def call(body: Json | None) -> Any:
        headers = {name: value for name, value in request.headers.items() if not is_own_header(name)}
        outgoing = dataclasses.replace(request, headers=headers, data=request.data if body is None else body)
        return await awaited(call_sdk(outgoing, options, stream))

    async def send(body: Json | None) -> Response:
        try:
            native = await call(body)
        except APIError as error:
            headers = getattr(error.response, "headers", {})
            return Response(error.code, headers.items(), iter([encode(error.details)]), native=error)
        if stream:
            return _as_events(native, link.is_async)
        return Response(200, native.headers.items(), iter([native.response_stream[0].encode()]), native=native)

    if not (relay := link.relay(request.method, urlsplit(request.url).path, request.data, request.headers)):
        return await call(None)
    response, native = await link.respond(relay, send)
    if not response.is_success:
        raise native
    return type(native)(dict(response.headers), response if stream else [response.text])


def _as_events(native: Any, is_async: bool) -> Response:
    headers = {name.lower(): value for name, value in native.headers.items()} | {"content-type": "text/event-stream"}
    if not is_async:
        return Response(200, headers.items(), map(frame, native.segments()), native.response_stream.close, native)
    segments = native.async_segments()
    return Response(200, headers.items(), (frame(each) async for each in segments), segments.aclose, native)
