"""The `openai` SDK has no middleware, so the copy gets a subclass. `with_options` keeps a client's class.

A request is normally serialised in `_build_request`, signed in `_prepare_request` and sent in `_send_request`. Here
the first two wait for each round's final body, so a long history is serialised once, and only as far as it is sent.
"""

from collections.abc import Callable
from typing import Any, ClassVar, cast

import httpx2

from foveal.connect.headers import is_own_header
from foveal.connect.relay import Relay
from foveal.connect.sdks.link import Answer, Link, changed, respond, respond_async, subclassed
from foveal.wire.fields import encode
from foveal.wire.formats import dialect_at
from foveal.wire.model import Json

_BODY = "foveal.body"


def attach(client: Any, link: Link, *, is_async: bool) -> Any:
    shell = subclassed(client, _Async if is_async else _Blocking, _foveal=link)
    return shell.with_options()  # The SDK builds the copy, so nothing in it refers back to the original.


class _Seam:
    _foveal: ClassVar[Link]

    def _build_request(self, options: Any, **rest: Any) -> httpx2.Request:
        from openai import Omit

        build: Callable[..., httpx2.Request] = cast(Any, super())._build_request
        if not dialect_at(options.method, options.url.partition("?")[0]) or not isinstance(options.json_data, dict):
            return build(options, **rest)
        fields = {**options.json_data, **(options.extra_json or {})}
        body = {name: value for name, value in fields.items() if not isinstance(value, Omit)}
        # Azure puts the model in the URL.
        request = build(changed(options, json_data={"model": body.get("model")}, extra_json=None), **rest)
        request.extensions[_BODY] = body
        return request

    def _foveal_relay(self, request: httpx2.Request) -> Relay | None:
        relay = self._foveal.relay(request.method, request.url.path, request.extensions.get(_BODY), request.headers)
        for name in [name for name in request.headers if is_own_header(name)]:
            del request.headers[name]
        return relay


class _Blocking(_Seam):
    def _prepare_request(self, request: httpx2.Request) -> None:
        pass

    def _send_request(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        sdk: Any = super()

        def send(body: Json | None) -> Answer:
            outgoing = _outgoing(request, body)
            sdk._prepare_request(outgoing)
            return sdk._send_request(outgoing, **options), None

        relay = self._foveal_relay(request)
        return (send(None) if relay is None else respond(relay, send))[0]


class _Async(_Seam):
    async def _prepare_request(self, request: httpx2.Request) -> None:
        pass

    async def _send_request(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        sdk: Any = super()

        async def send(body: Json | None) -> Answer:
            outgoing = _outgoing(request, body)
            await sdk._prepare_request(outgoing)
            return await sdk._send_request(outgoing, **options), None

        relay = self._foveal_relay(request)
        return (await (send(None) if relay is None else respond_async(relay, send)))[0]


def _outgoing(request: httpx2.Request, body: Json | None) -> httpx2.Request:
    """A request of the same class, since the SDK also runs on the older httpx."""
    extensions = dict(request.extensions)
    if (original := extensions.pop(_BODY, None)) is None:
        return request
    headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
    content = encode(original if body is None else body)
    return type(request)(request.method, request.url, headers=headers, content=content, extensions=extensions)
