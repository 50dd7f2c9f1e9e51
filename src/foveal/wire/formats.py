"""The three dialects, and telling them apart."""

from collections.abc import Iterator

from foveal.errors import InputError
from foveal.wire.chat import Chat
from foveal.wire.dialect import Dialect
from foveal.wire.fields import expect
from foveal.wire.messages import Messages
from foveal.wire.model import Api, Json, Request, Usage
from foveal.wire.responses import Responses

DIALECTS: dict[str, Dialect] = {dialect.api: dialect for dialect in (Messages(), Chat(), Responses())}

_MESSAGES_FIELDS = {"system", "anthropic_version", "stop_sequences", "output_config", "mcp_servers", "cache_control"}
_CHAT_FIELDS = {"max_completion_tokens", "response_format", "stream_options", "reasoning_effort", "functions", "n"}
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document", "server_tool_use")
_CHAT_BLOCKS = ("image_url", "input_audio", "file", "refusal")


def dialect_of(body: Json, api: str | None = None) -> Dialect:
    expect(body, dict, "The request")
    if api is None:
        return DIALECTS[next(_evidence(body))]
    if api not in DIALECTS:
        raise InputError(f"api must be one of {', '.join(DIALECTS)}, but is {api!r}.")
    return DIALECTS[api]


def read_request(body: Json, api: str | None = None) -> Request:
    return dialect_of(body, api).read(body)


def write_request(request: Request, api: str | None = None) -> Json:
    """The request's body, in its own format or translated to another."""
    return dialect_of({}, api or request.api).write(request)


def read_usage(usage: Json) -> Usage:
    """A usage report in any of the three formats."""
    if "prompt_tokens" in usage:
        return DIALECTS["chat"].read_usage(usage)
    return DIALECTS["responses" if "input_tokens_details" in usage else "messages"].read_usage(usage)


def _evidence(body: Json) -> Iterator[Api]:
    """Signs of each format, the surest first. A plain chat fits two formats, and means the same in both."""
    if "messages" not in body:
        if not body.keys() & {"input", "prompt", "previous_response_id", "conversation"}:
            raise InputError("The request has neither `messages` (Messages, Chat Completions) nor `input` (Responses).")
        yield "responses"
    for tool in _objects(body.get("tools")):
        yield "chat" if "function" in tool or "custom" in tool else "messages"
    for message in _objects(body["messages"]):
        if message.get("role") in ("tool", "function", "developer") or "tool_calls" in message:
            yield "chat"
        for block in _objects(message.get("content")):
            if block.get("type") in _MESSAGES_BLOCKS + _CHAT_BLOCKS:
                yield "messages" if block["type"] in _MESSAGES_BLOCKS else "chat"
    if body.keys() & _MESSAGES_FIELDS:
        yield "messages"
    if body.keys() & _CHAT_FIELDS or next(_objects(body["messages"]), {}).get("role") == "system":
        yield "chat"
    yield "messages" if "claude" in str(body.get("model")) and "max_tokens" in body else "chat"


def _objects(value: object) -> Iterator[Json]:
    return (item for item in value if isinstance(item, dict)) if isinstance(value, list | tuple) else iter(())
