"""The `openai` SDK has no middleware, so the copy gets a subclass. `with_options` keeps a client's class.

A request is normally signed in `_prepare_request` and sent in `_send_request`. Here signing waits for each round's
final bytes.
"""

from typing import Any, ClassVar

import httpx2

from foveal.connect.payload import decode, encode
from foveal.connect.routes import api_of, is_own_header
from foveal.connect.sdks.link import Link, respond, respond_async
from foveal.connect.turn import Turn
from foveal.wire.model import Json


def attach(client: Any, link: Link) -> Any:
    return _with(client, _Blocking, link)


def attach_async(client: Any, link: Link) -> Any:
    return _with(client, _Async, link)


def _with(client: Any, seam: type, link: Link) -> Any:
    kind = type(client)
    bases = (kind,) if isinstance(client, _Seam) else (seam, kind)  # Wrapping again replaces.
    shell: Any = object.__new__(type(kind.__name__, bases, {"_foveal": link, "__module__": kind.__module__}))
    vars(shell).update(vars(client))
    return shell.with_options()  # The SDK builds the copy, so nothing in it refers back to the original.


class _Seam:
    _foveal: ClassVar[Link]

    def _foveal_turn(self, request: httpx2.Request) -> Turn | None:
        api = api_of(request.method, request.url.path)
        turn = self._foveal.turn(api, api and decode(request.content), request.headers)
        for name in [name for name in request.headers if is_own_header(name)]:
            del request.headers[name]
        return turn


class _Blocking(_Seam):
    def _prepare_request(self, request: httpx2.Request) -> None:
        pass

    def _send_request(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        sdk: Any = super()

        def send(body: Json | None) -> httpx2.Response:
            outgoing = request if turn is None else _outgoing(request, body)
            sdk._prepare_request(outgoing)
            response: httpx2.Response = sdk._send_request(outgoing, **options)
            return response

        turn = self._foveal_turn(request)
        return send(None) if turn is None else respond(turn, send)


class _Async(_Seam):
    async def _prepare_request(self, request: httpx2.Request) -> None:
        pass

    async def _send_request(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        sdk: Any = super()

        async def send(body: Json | None) -> httpx2.Response:
            outgoing = request if turn is None else _outgoing(request, body)
            await sdk._prepare_request(outgoing)
            response: httpx2.Response = await sdk._send_request(outgoing, **options)
            return response

        turn = self._foveal_turn(request)
        return await (send(None) if turn is None else respond_async(turn, send))


def _outgoing(request: httpx2.Request, body: Json | None) -> httpx2.Request:
    """A request of the same class, since the SDK also runs on the older httpx."""
    headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
    content = request.content if body is None else encode(body)
    return type(request)(request.method, request.url, headers=headers, content=content, extensions=request.extensions)
