"""The `anthropic` SDK, entered as its innermost middleware. Bedrock and Vertex rewrite and sign further in."""

from copy import copy
from typing import TYPE_CHECKING, Any, cast

from foveal.connect.headers import is_own_header
from foveal.connect.relay import Relay
from foveal.connect.sdks.link import Answer, Link, changed, respond, respond_async
from foveal.wire.model import Json

if TYPE_CHECKING:
    from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext


def attach(client: Any, link: Link, *, is_async: bool) -> Any:
    others = [each for each in client.middleware if not isinstance(each, _Seam)]  # Wrapping again replaces.
    return client.with_options(middleware=[*others, _Async(link) if is_async else _Blocking(link)])


class _Seam:
    def __init__(self, link: Link) -> None:
        self._link = link

    def _relay(self, request: "APIRequest") -> Relay | None:
        return self._link.relay(request.method, request.path, request.json, request.headers)


class _Blocking(_Seam):
    def __call__(self, request: "APIRequest", call_next: "CallNext") -> "APIResponse[Any]":
        if (relay := self._relay(request)) is None:
            return call_next(_outgoing(request, None))

        def send(body: Json | None) -> Answer:
            native = call_next(_outgoing(request, body))
            return native.http_response, native

        response, native = respond(relay, send)
        native.http_response = response
        return cast("APIResponse[Any]", native)


class _Async(_Seam):
    async def __call__(self, request: "APIRequest", call_next: "AsyncCallNext") -> "AsyncAPIResponse[Any]":
        if (relay := self._relay(request)) is None:
            return await call_next(_outgoing(request, None))

        async def send(body: Json | None) -> Answer:
            native = await call_next(_outgoing(request, body))
            return native.http_response, native

        response, native = await respond_async(relay, send)
        native.http_response = response
        return cast("AsyncAPIResponse[Any]", native)


def _outgoing(request: "APIRequest", body: Json | None) -> "APIRequest":
    """`APIRequest.copy` would do, but it deep-copies the whole history first."""
    from anthropic import omit

    headers = {name: omit if is_own_header(name) else value for name, value in request.headers.items()}
    outgoing = copy(request)
    outgoing.options = changed(request.options, headers=headers, json_data=request.json if body is None else body)
    return outgoing
