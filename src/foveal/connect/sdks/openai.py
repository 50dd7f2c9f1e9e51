"""The `openai` SDK has no middleware, so the copy gets a subclass. `with_options` keeps a client's class.

A request is normally serialised in `_build_request`, signed in `_prepare_request` and sent in `_send_request`. Here
the first two wait for each round's final body, so a long history is serialised once, and only as far as it is sent.
"""

from typing import Any, ClassVar

import httpx2
from openai import Omit

from foveal.connect.headers import is_own_header
from foveal.connect.sdks import Link, changed, in_place_of, subclassed
from foveal.connect.transport import Response, awaited
from foveal.wire.fields import encode
from foveal.wire.formats import dialect_at
from foveal.wire.model import Json

_BODY = "foveal.body"


def attach(client: Any, link: Link) -> Any:
    # The SDK builds the copy, so that nothing in it refers back to the original.
    return subclassed(client, _OpenAIMixin, _foveal=link).with_options()


class _OpenAIMixin:
    _foveal: ClassVar[Link]

    def _build_request(self, options: Any, **rest: Any) -> Any:
        sdk: Any = super()
        if not dialect_at(options.method, options.url.partition("?")[0]) or not isinstance(options.json_data, dict):
            return sdk._build_request(options, **rest)
        fields = {**options.json_data, **(options.extra_json or {})}
        body = {name: value for name, value in fields.items() if not isinstance(value, Omit)}
        # Azure puts the model in the URL.
        request = sdk._build_request(changed(options, json_data={"model": body.get("model")}, extra_json=None), **rest)
        request.extensions[_BODY] = body
        return request

    def _prepare_request(self, request: httpx2.Request) -> Any:
        return self._foveal.result(awaited(None))

    def _send_request(self, request: httpx2.Request, **options: Any) -> Any:
        return self._foveal.result(_relayed(self._foveal, super(), request, options))


async def _relayed(link: Link, sdk: Any, request: httpx2.Request, options: Json) -> Any:
    async def call(body: Json | None) -> Any:
        outgoing = _outgoing(request, body)
        await awaited(sdk._prepare_request(outgoing))
        return await awaited(sdk._send_request(outgoing, **options))

    async def send(body: Json | None) -> Response:
        return link.received(http := await call(body), http)

    relay = link.relay(request.method, request.url.path, request.extensions.get(_BODY), request.headers)
    for name in [name for name in request.headers if is_own_header(name)]:
        del request.headers[name]
    if not relay:
        return await call(None)
    response, native = await link.respond(relay, send)
    return in_place_of(native, response)


def _outgoing(request: httpx2.Request, body: Json | None) -> httpx2.Request:
    """A request of the same class, since the SDK also runs on the older httpx."""
    extensions = dict(request.extensions)
    if (original := extensions.pop(_BODY, None)) is None:
        return request
    headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
    content = encode(original if body is None else body)
    return type(request)(request.method, request.url, headers=headers, content=content, extensions=extensions)
