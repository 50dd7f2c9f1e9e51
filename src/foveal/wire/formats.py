"""The formats, and telling them apart."""

from collections.abc import Collection

from foveal.errors import InputError
from foveal.wire.chat import Chat
from foveal.wire.converse import Converse
from foveal.wire.dialect import Dialect
from foveal.wire.fields import expect
from foveal.wire.gemini import Gemini
from foveal.wire.messages import Messages
from foveal.wire.model import Api, Json, Request, Usage
from foveal.wire.responses import Responses

DIALECTS: dict[str, Dialect] = {
    dialect.api: dialect for dialect in (Messages(), Chat(), Responses(), Gemini(), Converse())
}
SCHEMA_APIS = tuple(api for api, dialect in DIALECTS.items() if dialect.takes_schema)
"""The formats in which a reply can be held to a schema."""
_KINDS_OF_SIGN = 5


def dialect_of(body: Json, api: str | None = None) -> Dialect:
    expect(body, dict, "The request")
    if api is None:
        return _recognised(body)
    if api not in DIALECTS:
        raise InputError(f"api must be one of {', '.join(DIALECTS)}, but is {api!r}.")
    return DIALECTS[api]


def read_request(body: Json, api: str | None = None) -> Request:
    return dialect_of(body, api).read(body)


def write_request(request: Request, api: str | None = None) -> Json:
    """The request's body, in its own format or translated to another."""
    return dialect_of({}, api or request.api).write(request)


def read_usage(usage: Json) -> Usage:
    """A usage report in any of the formats."""
    if "promptTokenCount" in usage or "inputTokens" in usage:
        return DIALECTS["converse" if "inputTokens" in usage else "gemini"].read_usage(usage)
    if "prompt_tokens" in usage:
        return DIALECTS["chat"].read_usage(usage)
    return DIALECTS["responses" if "input_tokens_details" in usage else "messages"].read_usage(usage)


def violations(request: Request) -> list[str]:
    """Each reason that the provider would have to refuse the request. Messages are numbered after the system prompt."""
    return list(DIALECTS[request.api].violations(request))


def dialect_at(method: str, path: str) -> Dialect | None:
    """The format of an HTTP request, if it is a call to a model."""
    served = (dialect for dialect in DIALECTS.values() if dialect.serves(path.rstrip("/")))
    return next(served, None) if method.upper() == "POST" else None


def likely_api(url: str, model: str, among: Collection[str]) -> Api:
    """The format to speak to a server for which the user named none."""
    if named := next((each for each in DIALECTS.values() if url.rstrip("/").endswith(each.route)), None):
        return named.api
    if "bedrock-runtime" in url and "/openai" not in url and "converse" in among:
        return "converse"
    if model.startswith("gemini") and not url and "gemini" in among:
        return "gemini"
    return "messages" if model.startswith("claude") else "chat"


def _recognised(body: Json) -> Dialect:
    """The surest sign decides. A plain chat fits two formats, and means the same in both."""
    signs = [(dialect, dialect.signs(body)) for dialect in DIALECTS.values()]
    for _ in range(_KINDS_OF_SIGN):
        if found := next((dialect for dialect, each in signs if next(each, False)), None):
            return found
    raise InputError("The request has neither `messages`, `input` (Responses) nor `contents` (Gemini).")
