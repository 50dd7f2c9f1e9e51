"""The `anthropic` SDK, entered as its innermost middleware. Bedrock and Vertex rewrite and sign further in."""

from copy import copy
from typing import Any

from anthropic import APIRequest, Middleware, omit

from foveal.connect.headers import is_own_header
from foveal.connect.sdks import Link, changed, in_place_of
from foveal.connect.transport import Response, awaited, run_now
from foveal.wire.model import Json


def attach(client: Any, link: Link) -> Any:
    others = [each for each in client.middleware if not isinstance(each, _FovealMiddleware)]  # Wrapping again replaces.
    return client.with_options(middleware=[*others, _FovealMiddleware(link)])


class _FovealMiddleware(Middleware):
    def __init__(self, link: Link) -> None:
        self._link = link

    def handle(self, request: APIRequest, call_next: Any) -> Any:
        return run_now(self.handle_async(request, call_next))

    async def handle_async(self, request: APIRequest, call_next: Any) -> Any:
        async def send(body: Json | None) -> Response:
            native = await awaited(call_next(_outgoing(request, body)))
            return self._link.received(native.http_response, native)

        if not (relay := self._link.relay(request.method, request.path, request.json, request.headers)):
            return await awaited(call_next(_outgoing(request, None)))
        response, native = await self._link.respond(relay, send)
        native.http_response = in_place_of(native.http_response, response)
        return native


def _outgoing(request: APIRequest, body: Json | None) -> APIRequest:
    """`APIRequest.copy` would do, but it deep-copies the whole history first."""
    headers = {name: omit if is_own_header(name) else value for name, value in request.headers.items()}
    outgoing = copy(request)
    outgoing.options = changed(request.options, headers=headers, json_data=request.json if body is None else body)
    return outgoing
