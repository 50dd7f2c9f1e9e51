"""boto3's `bedrock-runtime` client, entered after a request is serialised and before it is signed."""

from types import SimpleNamespace
from typing import Any, ClassVar

from botocore.awsrequest import AWSResponse
from botocore.endpoint import convert_to_response_dict

from foveal.connect.sdks import Link, subclassed
from foveal.connect.transport import Response, run_now
from foveal.errors import InputError
from foveal.wire.fields import encode, object_in
from foveal.wire.model import Json

_OPERATIONS = ("Converse", "ConverseStream")


def attach(client: Any, link: Link) -> Any:
    if link.is_async:
        raise InputError("wrap takes boto3's client for Bedrock, but not aiobotocore's.")
    if (service := client.meta.service_model.service_name) != "bedrock-runtime":
        raise InputError(f"wrap takes boto3's client for bedrock-runtime, but got one for {service}.")
    return subclassed(client, _BedrockMixin, _foveal=link)


class _BedrockMixin:
    _foveal: ClassVar[Link]
    _endpoint: Any

    def _make_request(self, operation: Any, request: Json, context: Json) -> Any:
        sdk: Any = super()
        body = object_in(request["body"]) if operation.name in _OPERATIONS else None
        if not (relay := self._foveal.relay(request["method"], request["url_path"], body, request["headers"])):
            return sdk._make_request(operation, request, context)

        async def send(body: Json | None) -> Response:
            outgoing = request if body is None else {**request, "body": encode(body)}
            http, _ = native = sdk._make_request(operation, outgoing, context)
            if operation.has_event_stream_output and http.status_code == 200:
                return Response(200, http.headers.items(), http.raw.stream(), http.raw.close, native)
            return Response(http.status_code, http.headers.items(), iter([http.content]), native=native)

        response, (http, last) = run_now(self._foveal.respond(relay, send))
        if not response.is_success:
            return http, last
        raw = SimpleNamespace(stream=response.iter_bytes, close=response.close)  # What botocore asks of urllib3's.
        http = AWSResponse(http.url, response.status_code, dict(response.headers), raw)
        parser = self._endpoint._response_parser_factory.create_parser("rest-json")
        parsed = parser.parse(convert_to_response_dict(http, operation), operation.output_shape)
        return http, {**parsed, "ResponseMetadata": last["ResponseMetadata"] | parsed["ResponseMetadata"]}
