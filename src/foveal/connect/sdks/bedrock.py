"""boto3's `bedrock-runtime` client, entered after a request is serialised and before it is signed."""

from collections.abc import Iterator
from typing import Any, ClassVar

import httpx2

from foveal.connect.drivers import head_of
from foveal.connect.sdks.link import Answer, Body, Link, respond, subclassed
from foveal.errors import InputError
from foveal.wire.fields import encode, object_in
from foveal.wire.model import Json

_OPERATIONS = ("Converse", "ConverseStream")


def attach(client: Any, link: Link, *, is_async: bool) -> Any:
    if is_async:
        raise InputError("wrap takes boto3's client for Bedrock, but not aiobotocore's.")
    if (service := client.meta.service_model.service_name) != "bedrock-runtime":
        raise InputError(f"wrap takes boto3's client for bedrock-runtime, but got one for {service}.")
    return subclassed(client, _Seam, _foveal=link)


class _Seam:
    _foveal: ClassVar[Link]
    _endpoint: Any

    def _make_request(self, operation: Any, request: Json, context: Json) -> Any:
        sdk: Any = super()
        body = object_in(request["body"]) if operation.name in _OPERATIONS else None
        if (relay := self._foveal.relay(request["method"], request["url_path"], body, request["headers"])) is None:
            return sdk._make_request(operation, request, context)

        def send(body: Json | None) -> Answer:
            outgoing = request if body is None else {**request, "body": encode(body)}
            http, parsed = sdk._make_request(operation, outgoing, context)
            return _as_httpx(http, relay.is_streamed), (http, parsed)

        response, (http, parsed) = respond(relay, send)
        return self._parsed(response, operation, parsed) if response.is_success else (http, parsed)

    def _parsed(self, response: httpx2.Response, operation: Any, last: Json) -> tuple[Any, Json]:
        from botocore.awsrequest import AWSResponse
        from botocore.endpoint import convert_to_response_dict

        http = AWSResponse(str(response.url), response.status_code, dict(response.headers), _Raw(response))
        parser = self._endpoint._response_parser_factory.create_parser("rest-json")
        parsed = parser.parse(convert_to_response_dict(http, operation), operation.output_shape)
        return http, {**parsed, "ResponseMetadata": last["ResponseMetadata"] | parsed["ResponseMetadata"]}


def _as_httpx(http: Any, is_streamed: bool) -> httpx2.Response:
    status, request = http.status_code, httpx2.Request("POST", http.url)
    headers = head_of(status, http.headers.items()).headers
    if not is_streamed or status != 200:
        return httpx2.Response(status, headers=headers, content=http.content, request=request)

    def chunks() -> Any:
        try:
            yield from http.raw.stream()
        finally:
            http.raw.close()

    return httpx2.Response(status, headers=headers, stream=Body(chunks()), request=request)


class _Raw:
    """What botocore asks of urllib3's response."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response, self.close = response, response.close

    def stream(self) -> Iterator[bytes]:
        return self._response.iter_bytes()
