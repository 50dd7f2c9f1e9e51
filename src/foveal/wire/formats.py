"""The formats, and telling them apart."""

import re
from collections.abc import Collection

from foveal.errors import InputError
from foveal.wire.chat import Chat
from foveal.wire.converse import Converse
from foveal.wire.dialect import Dialect
from foveal.wire.fields import expect, objects_in
from foveal.wire.gemini import Gemini
from foveal.wire.messages import Messages
from foveal.wire.model import Api, Json, Request, Usage
from foveal.wire.responses import Responses

DIALECTS: dict[str, Dialect] = {
    dialect.api: dialect for dialect in (Messages(), Chat(), Responses(), Gemini(), Converse())
}
SCHEMA_APIS = tuple(api for api, dialect in DIALECTS.items() if dialect.takes_schema)
"""The formats in which a reply can be held to a schema."""
COMMON_API: Api = "chat"
"""The format that most servers speak."""
COUNTERS: dict[str, tuple[Api, str, str]] = {
    "anthropic": ("messages", "count_tokens", "input_tokens"),
    "openai": ("responses", "input_tokens", "input_tokens"),
    "llama": ("chat", "/apply-template", "prompt"),
}
"""For each service that can count a request: the format that it takes, its route, and the field of its answer."""

# What only one of the three formats with `messages` has.
_CONVERSE_FIELDS = {"modelId", "toolConfig", "inferenceConfig", "additionalModelRequestFields"}
_CONVERSE_BLOCKS = {"text", "image", "document", "toolUse", "toolResult", "guardContent"}
_CLAUDE_FIELDS = {"system", "anthropic_version", "stop_sequences", "output_config", "mcp_servers", "cache_control"}
_CLAUDE_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document", "server_tool_use")
_CHAT_FIELDS = {"max_completion_tokens", "response_format", "stream_options", "reasoning_effort", "functions", "n"}
_CHAT_BLOCKS = ("image_url", "input_audio", "file", "refusal")
_CHAT_ROLES = ("tool", "function", "developer")

# On a route that no format serves, its name or the reply's count of tokens may give away a call to a model.
MODEL_ROUTE = re.compile(r"(?i)chat|complet|convers|generate|infer|interact|invoke|messages|predict|responses")
OTHER_ROUTE = re.compile(r"(?i)batch|cancel|compact|\bcount|embed|image|threads|tokens|conversations")
MODEL_REPLY = re.compile(rb'"(?:output_?[tT]okens|completion_tokens|candidatesTokenCount|eval_count)"')


def dialect_of(body: Json, api: str | None = None) -> Dialect:
    expect(body, dict, "The request")
    if (api := _recognised(body) if api is None else api) not in DIALECTS:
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


def _recognised(body: Json) -> Api:
    if "messages" not in body and body.keys() & {"input", "prompt", "previous_response_id", "conversation"}:
        return "responses"
    if "contents" in body:
        return "gemini"
    if "messages" not in body:
        raise InputError("The request has neither `messages`, `input` (Responses) nor `contents` (Gemini).")
    first = next(objects_in(body["messages"]), {})
    block = next(objects_in(first.get("content")), {})
    if body.keys() & _CONVERSE_FIELDS or (len(block) == 1 and block.keys() & _CONVERSE_BLOCKS):
        return "converse"
    return "chat" if _is_chat(body, first) else "messages"


def _is_chat(body: Json, first: Json) -> bool:
    """The surest sign decides. A plain conversation fits both Chat and Messages, and means the same in both."""
    for tool in objects_in(body.get("tools")):
        return bool(tool.keys() & {"function", "custom"})

    def has_block(types: Collection[str]) -> bool:
        contents = (item.get("content") for item in objects_in(body["messages"]))
        return any(block.get("type") in types for content in contents for block in objects_in(content))

    if has_block(_CLAUDE_BLOCKS):
        return False
    if any(item.get("role") in _CHAT_ROLES or "tool_calls" in item for item in objects_in(body["messages"])):
        return True
    if (has_own_blocks := has_block(_CHAT_BLOCKS)) or body.keys() & _CLAUDE_FIELDS:
        return has_own_blocks
    is_for_claude = "claude" in str(body.get("model")) and "max_tokens" in body
    return bool(body.keys() & _CHAT_FIELDS) or first.get("role") == "system" or not is_for_claude
