"""Anthropic Messages."""

from collections.abc import Sequence

import msgspec

from foveal.wire.blocks import image_type, read_content
from foveal.wire.dialect import Dialect, tokens_in
from foveal.wire.fields import FieldError, optional
from foveal.wire.model import Call, Json, Media, Message, Opaque, Part, Result, Text, Tool, Usage
from foveal.wire.units import Unit

REASONING_TYPES = ("thinking", "redacted_thinking")


class Messages(Dialect):
    api = "messages"
    system_field = "system"
    marker_key = "cache_control"
    strips_reasoning = True

    def read_message(self, unit: Unit) -> Message:
        (item,) = unit
        role = self.read_role(item)
        if item.get("content") is None:
            raise FieldError("content", "is missing")
        parts = tuple(read_content(item, "content"))
        return Message("tool" if any(isinstance(part, Result) for part in parts) else role, parts, unit)

    def write_message(self, message: Message) -> list[Json]:
        blocks = [block for part in message.parts if (block := _block(part))]
        return [{"role": "user" if message.role == "tool" else message.role, "content": blocks}] if blocks else []

    def write_tool(self, tool: Tool) -> Json:
        described = {"description": tool.description} if tool.description else {}
        deferred = {"defer_loading": True} if tool.deferred else {}
        return {"name": tool.name, **described, "input_schema": tool.schema or {"type": "object"}, **deferred}

    def reply_items(self, response: Json) -> list[Json]:
        return [{"role": "assistant", "content": optional(response, "content", list)}]

    def read_usage(self, usage: Json) -> Usage:
        read, written = tokens_in(usage, "cache_read_input_tokens"), tokens_in(usage, "cache_creation_input_tokens")
        return Usage(
            input=tokens_in(usage, "input_tokens") + read + written,
            output=tokens_in(usage, "output_tokens"),
            cache_read=read,
            cache_write=written,
            cache_write_long=tokens_in(usage, "cache_creation", "ephemeral_1h_input_tokens"),
            reasoning=tokens_in(usage, "output_tokens_details", "thinking_tokens"),
        )

    def without_reasoning(self, unit: Unit) -> Unit:
        (item,) = unit
        if isinstance(item["content"], str):
            return unit
        blocks = [block for block in item["content"] if block.get("type") not in REASONING_TYPES]
        return ({**item, "content": blocks},) if blocks else ()

    def result_field(self, item: Json) -> str | None:
        return "content" if item.get("type") == "tool_result" else None

    def editable(self, message: Message) -> bool:
        return message.role in ("user", "tool")

    def holds_whole_history(self, body: Json) -> bool:
        return not body.get("thread")

    def call_item(self, call: Json) -> Json:
        return {"role": "assistant", "content": [call]}


def arrange(roles: Sequence[str]) -> Sequence[int]:
    """The order in which to send a view. A system message may not precede a user's, so it waits for the next reply."""
    order: list[int] = []
    waiting: list[int] = []
    for index, role in enumerate(roles):
        if role == "system":
            waiting.append(index)
            continue
        if waiting and role == "assistant":
            order += waiting
            waiting = []
        order.append(index)
    return order + waiting


def _block(part: Part) -> Json | None:
    match part:
        case Text(text) if text.strip():
            return {"type": "text", "text": text}
        case Call(call_id, name, arguments):
            return {"type": "tool_use", "id": call_id, "name": name, "input": _input(arguments)}
        case Result(call_id, text, failed, extras):
            content = [block for extra in (Text(text), *extras) if (block := _block(extra))] if extras else text
            flag = {"is_error": True} if failed else {}
            return {"type": "tool_result", "tool_use_id": call_id, "content": content, **flag}
        case Media("image" | "pdf" as kind, data, reference):
            media_type = image_type(data) if kind == "image" else "application/pdf"
            inline = {"type": "base64", "media_type": media_type, "data": data}
            source = inline if data else {"type": "url", "url": reference}
            return {"type": "image" if kind == "image" else "document", "source": source}
        case Opaque("tool_reference", raw):
            return raw
    return None


def _input(arguments: str) -> Json:
    try:
        return msgspec.json.decode(arguments, type=dict)
    except (msgspec.DecodeError, UnicodeEncodeError):
        return {"input": arguments}
