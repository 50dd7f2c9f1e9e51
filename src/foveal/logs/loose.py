"""Messages as agents and tracing libraries write them down: like some provider's, but in no provider's exact format.

Each says the same few things under its own names, so one lenient reader serves them all. Nothing here is refused: what
is not understood is kept as text, so that it still counts.
"""

from collections.abc import Iterable
from typing import Any

from foveal.logs.decoding import as_object, embedded, first, objects, text_of
from foveal.wire.fields import to_json
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Api, Call, Json, Media, Message, Part, Reasoning, Result, Role, Text, Tool

API: Api = "chat"
"""The wire format that these messages are given."""

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolresult"), "tool"),
}
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking", "redactedthinking")
_CALLS = ("tool_use", "tool_call", "tool-call", "toolcall", "function_call", "custom_tool_call")
_RESULTS = ("tool_result", "tool-result", "tool_call_response", "function_call_output", "custom_tool_call_output")
_IMAGES = ("image", "image_url", "input_image")
_FILES = ("document", "file", "input_file", "blob", "uri", "audio", "input_audio", "video")
_TEXT_FIELDS = {"text", "thought", "thoughtSignature", "thought_signature"}
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "id")


def built(role: Role, *parts: Part) -> list[Message]:
    """The messages that carry these parts: one for each result, then one for the rest."""
    results = [Message("tool", (part,)) for part in parts if isinstance(part, Result)]
    rest = tuple(part for part in parts if not isinstance(part, Result) and part != Text(""))
    messages = [*results, *([Message("user" if role == "tool" else role, rest)] if rest else [])]
    return [Message(each.role, each.parts, tuple(DIALECTS[API].write_message(each))) for each in messages]


def read_messages(value: Any, role: Role = "user") -> list[Message]:
    """From a list of messages or items, one message, or plain text. `role` is for whatever names none."""
    items = value if isinstance(value, list) else [value]
    runs: list[tuple[Role, list[Part]]] = []
    for item in items:
        said, parts, is_piece = _item(item, role)
        if runs and runs[-1][0] == said and (is_piece or all(isinstance(part, Reasoning) for part in runs[-1][1])):
            runs[-1][1].extend(parts)
        elif parts:
            runs.append((said, parts))
    return [message for said, parts in runs for message in built(said, *parts)]


def read_parts(content: Any) -> list[Part]:
    if isinstance(content, list):
        return [part for block in content for part in read_parts(block)]
    if isinstance(content, dict):
        return [_gemini_part(content) or _part(content)]
    return [] if content is None or content == "" else [Text(text_of(content))]


def read_result(call_id: str, content: Any, *, failed: bool = False) -> Result:
    parts = read_parts(content)
    text = "\n".join(part.text for part in parts if isinstance(part, Text | Result))
    return Result(call_id, text, failed, tuple(part for part in parts if isinstance(part, Media)))


def read_call(call: Json) -> Call:
    function = call.get("function")
    fields = function if isinstance(function, dict) else call
    name = function if isinstance(function, str) else text_of(first(fields, "name", "toolName"))
    return Call(
        text_of(first(call, *_CALL_IDS)) or name, name, text_of(first(fields, "arguments", "args", "input") or {})
    )


def read_definitions(value: Any) -> tuple[Tool, ...]:
    tools: list[Tool] = []
    for definition in objects([embedded(each) for each in value] if isinstance(value, list) else []):
        tools += read_definitions(first(definition, "functionDeclarations", "function_declarations"))
        fields = as_object(definition.get("function")) or definition
        schema = embedded(first(fields, "parameters", "input_schema", "inputSchema", "parameters_json_schema"))
        if name := text_of(fields.get("name")):
            tools.append(Tool(name, text_of(fields.get("description")), as_object(schema)))
    return tuple(tools)


def size_of(messages: Iterable[Message]) -> int:
    """In characters, which is enough to compare histories."""
    parts = (part for message in messages for part in message.parts)
    return sum(
        len(p.arguments if isinstance(p, Call) else p.text if isinstance(p, Text | Result) else "") for p in parts
    )


def comparable(message: Message) -> tuple[object, ...]:
    """What stays the same when a client sends it back: not reasoning, markers, item ids or the spacing of arguments."""
    kept: list[object] = [message.role, "".join(part.text for part in message.parts if isinstance(part, Text)).strip()]
    for part in message.parts:
        if isinstance(part, Call):
            kept.append((part.id, part.name))
        elif isinstance(part, Result):
            kept.append((part.call_id, part.text))
        elif isinstance(part, Media):
            kept.append(part)
    return tuple(kept)


def _item(item: Any, default: Role) -> tuple[Role, list[Part], bool]:
    """Who spoke, what was said, and whether that is only a piece of a message."""
    if not isinstance(item, dict):
        return default, read_parts(item), True
    if isinstance(item.get("kwargs"), dict) and isinstance(item.get("id"), list):  # As LangChain serialises one.
        item = {"type": text_of(item["id"][-1:]).strip('["]').removesuffix("Message"), **item["kwargs"]}
    kind = text_of(item.get("type")).lower()
    speaker = text_of(item.get("role")).lower() or (kind if kind in ("human", *_ROLES) and "content" in item else "")
    if not speaker and "parts" not in item and "tool_calls" not in item:
        return "assistant" if kind in _CALLS + _THOUGHTS else default, read_parts(item), True
    role = _ROLES.get(speaker, "user") if speaker else default
    content = first(item, "parts", "content")
    if role == "tool" and not any(isinstance(part, Result) for part in read_parts(content)):
        failed = bool(first(item, "isError", "is_error", "error")) or item.get("status") == "error"
        content = content or as_object(item.get("error")).get("message")
        return role, [read_result(text_of(first(item, *_CALL_IDS, "name")), content, failed=failed)], False
    return role, _with_calls(item, read_parts(content)), False


def _with_calls(item: Json, parts: list[Part]) -> list[Part]:
    thought = text_of(item.get("reasoning_content"))
    listed = objects(embedded(item.get("tool_calls") or as_object(item.get("additional_kwargs")).get("tool_calls")))
    calls = [] if any(isinstance(part, Call) for part in parts) else map(read_call, listed)
    return [*([Reasoning(thought)] if thought else []), *parts, *calls]


def _part(block: Json) -> Part:
    kind = text_of(block.get("type")).lower()
    if kind in _THOUGHTS or block.get("thought"):
        summary = "\n".join(text_of(each.get("text")) for each in objects(block.get("summary")))
        text = text_of(first(block, "thinking", "reasoning", "text", "content") or summary)
        return Reasoning("", text) if block.get("redacted") else Reasoning(text)
    if kind in _CALLS:
        return read_call(block)
    if kind in _RESULTS:
        content = first(block, "content", "output", "response", "result")
        wrapper = text_of(as_object(content).get("type")) if "value" in as_object(content) else ""  # The AI SDK's.
        failed = bool(first(block, "is_error", "isError")) or wrapper.startswith("error")
        return read_result(text_of(first(block, *_CALL_IDS)), content["value"] if wrapper else content, failed=failed)
    if kind in _IMAGES or kind in _FILES:
        return _media(block, kind)
    said = first(block, "text", "content") if kind.endswith("text") or block.keys() <= _TEXT_FIELDS else None
    return Text(said if isinstance(said, str) else to_json(block))


def _gemini_part(part: Json) -> Part | None:
    """These have no type, only a field named for it: in camel case, or in snake case from Python."""
    if "type" in part:
        return None
    if call := as_object(first(part, "functionCall", "function_call")):
        return read_call(call)
    if result := as_object(first(part, "functionResponse", "function_response")):
        response = as_object(result.get("response"))
        content = first(response, "output", "error") if len(response) == 1 else None
        said = [response if content is None else content, *objects(result.get("parts"))]
        return read_result(text_of(first(result, "id", "name")), said, failed=bool(response.get("error")))
    if file := as_object(first(part, "inlineData", "inline_data", "fileData", "file_data")):
        return _media(file, "file")
    return None


def _media(block: Json, kind: str) -> Media:
    fields = block | as_object(first(block, "source", kind))
    source = text_of(first(fields, "data", "url", "uri", "fileUri", "file_data", "content", "image_url", kind))
    media_type = text_of(first(fields, "mime", "mimeType", "mime_type", "media_type", "mediaType"))
    is_reference = "://" in source[:20] or source.startswith("@@@")
    if source.startswith("data:"):
        media_type, _, source = source.removeprefix("data:").partition(",")
    data, reference = ("", source) if is_reference else (source, "")
    if kind in _IMAGES or media_type.startswith("image/"):
        return Media("image", data, reference)
    return Media("pdf" if "pdf" in media_type else "audio" if "audio" in media_type + kind else "file", data, reference)
