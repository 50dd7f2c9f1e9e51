"""OpenAI Chat Completions, which many other servers speak too."""

from collections.abc import Iterator
from typing import ClassVar

from foveal.wire.blocks import data_url, read_content, read_result
from foveal.wire.chat.reply import SIGNED, ChatReply
from foveal.wire.dialect import Dialect, openai_usage
from foveal.wire.fields import expect, inside, objects_in, optional, required, to_json
from foveal.wire.model import Call, Json, Media, Message, Opaque, Part, Reasoning, Role, Tool, Usage
from foveal.wire.units import Unit

_OWN_FIELDS = {"max_completion_tokens", "response_format", "stream_options", "reasoning_effort", "functions", "n"}
_OWN_BLOCKS = ("image_url", "input_audio", "file", "refusal")


class Chat(Dialect):
    api, route = "chat", "/chat/completions"
    reply, reply_field, limit_field = ChatReply, "choices", "max_completion_tokens"
    most_tools = 128
    strips_reasoning = takes_schema = may_ignore_reasoning = True
    roles: ClassVar[dict[str, Role]] = {**Dialect.roles, "tool": "tool", "function": "tool"}

    def signs(self, body: Json) -> Iterator[bool]:
        if "messages" in body:
            yield False
            yield bool(next(objects_in(body.get("tools")), {}).keys() & {"function", "custom"})
            yield any(map(_is_own, objects_in(body["messages"])))
            yield bool(body.keys() & _OWN_FIELDS) or next(objects_in(body["messages"]), {}).get("role") == "system"
            yield True

    def read_message(self, unit: Unit) -> Message:
        (item,) = unit
        role = self.read_role(item)
        if role == "tool":
            # The older `function` role pairs by name.
            call_id = required(item, "tool_call_id" if item["role"] == "tool" else "name", str)
            return Message(role, (read_result(call_id, item, "content"),), unit)
        parts = read_content(item, "content")
        if role == "assistant":
            parts = [*_read_reasoning(item), *parts, *_read_calls(item)]
        return Message(role, tuple(parts), unit)

    def write_message(self, message: Message) -> list[Json]:
        items: list[Json] = [{"role": "tool", "tool_call_id": r.call_id, "content": r.text} for r in message.results]
        # A tool's message holds only text, so what it attached follows in the user's role.
        parts = [*message.parts, *(extra for result in message.results for extra in result.extras)]
        media = [block for part in parts if isinstance(part, Media) and (block := _media_block(part))]
        text = message.text
        if message.calls:
            calls = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in message.calls
            ]
            items.append({"role": "assistant", "content": text or None, "tool_calls": calls})
        elif media or text or not items:
            content = [*([{"type": "text", "text": text}] if text else []), *media] if media else text
            items.append({"role": "user" if message.role == "tool" else message.role, "content": content})
        return items

    def write_tool(self, tool: Tool) -> Json:
        described = {"description": tool.description} if tool.description else {}
        function = {"name": tool.name, **described, "parameters": tool.schema or {"type": "object"}}
        return {"type": "function", "function": function}

    def reply_items(self, response: Json) -> list[Json]:
        return [required(expect(choice, dict), "message", dict) for choice in optional(response, "choices", list)[:1]]

    def read_usage(self, usage: Json) -> Usage:
        return openai_usage(usage, "prompt_tokens", "completion_tokens")

    def without_reasoning(self, unit: Unit) -> Unit:
        (item,) = unit
        if not any(isinstance(part, Reasoning) and part.seal for part in _read_reasoning(item)):
            return unit
        copies = ("reasoning", "reasoning_content", "provider_specific_fields")
        rest = {name: value for name, value in item.items() if name not in (*SIGNED, *copies)}
        return tuple(ChatReply().sendable([rest]))

    def result_field(self, item: Json) -> str | None:
        return "content" if item.get("role") in ("tool", "function") else None

    def with_schema(self, body: Json, name: str, schema: Json) -> Json:
        named = {"name": name, "strict": True, "schema": schema}
        return body | {"response_format": {"type": "json_schema", "json_schema": named}}

    def call_item(self, call: Json) -> Json:
        return {"role": "assistant", "tool_calls": [call]}


def _is_own(item: Json) -> bool:
    if item.get("role") in ("tool", "function", "developer") or "tool_calls" in item:
        return True
    return any(block.get("type") in _OWN_BLOCKS for block in objects_in(item.get("content")))


def _read_reasoning(item: Json) -> list[Part]:
    text = item.get("reasoning_content") or item.get("reasoning")
    # Gemini's encrypted details are not bound to the history, and must stay.
    blocks = (b for name in SIGNED for b in objects_in(item.get(name)) if not str(b.get("format")).startswith("google"))
    seal = "".join(str(block.get("signature") or block.get("data") or "") for block in blocks)
    return [Reasoning(text if isinstance(text, str) else "", seal)] if seal or isinstance(text, str) else []


def _read_calls(item: Json) -> list[Part]:
    calls: list[Part] = []
    for index, call in enumerate(optional(item, "tool_calls", list)):
        with inside(f"tool_calls[{index}]"):
            kind = optional(expect(call, dict), "type", str) or "function"
            if kind in ("function", "custom"):
                calls.append(_read_call(required(call, "id", str), call, kind))
            else:
                calls.append(Call(required(call, "id", str), kind, to_json(call.get(kind))))
    if item.get("function_call"):
        call = _read_call("", item, "function_call")
        calls.append(Call(call.name, call.name, call.arguments))
    if item.get("audio"):
        calls.append(Opaque("audio", required(item, "audio", dict)))
    return calls


def _read_call(call_id: str, parent: Json, name: str) -> Call:
    fields = required(parent, name, dict)
    with inside(name):
        arguments = fields.get("arguments", fields.get("input")) or ""
        return Call(call_id, required(fields, "name", str), arguments if type(arguments) is str else to_json(arguments))


def _media_block(media: Media) -> Json | None:
    if media.kind == "image":
        return {"type": "image_url", "image_url": {"url": data_url(media)}}
    if media.kind == "pdf":
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": data_url(media)}}
    return None
