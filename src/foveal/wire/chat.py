"""OpenAI Chat Completions, which many other servers speak too."""

from collections.abc import Sequence
from typing import Any, ClassVar

from foveal.wire.blocks import data_url, read_content, read_result
from foveal.wire.codec import Unit
from foveal.wire.dialect import Dialect, openai_usage
from foveal.wire.events import Event, frame
from foveal.wire.fields import expect, inside, objects_in, optional, read_each, required, to_json, without
from foveal.wire.model import Call, Json, Media, Message, Opaque, Part, Reasoning, Role, Tool, Usage
from foveal.wire.reply import Reply, overlaid
from foveal.wire.tools import declared

_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")
_SIGNED = ("thinking_blocks", "reasoning_details")
"""Where gateways carry signed reasoning."""
_BETWEEN_ROUNDS = "\n\n"
_DONE = b"[DONE]"


class ChatReply(Reply):
    """One message, whose text runs on across rounds."""

    outputs = ("completion_tokens", "completion_tokens_details")
    in_total = ("prompt_tokens", "completion_tokens")

    def __init__(self) -> None:
        self._identity: Json = {}
        self._written: set[str] = set()
        """The text fields in which the client has something."""
        super().__init__()

    def begin(self, own: frozenset[str]) -> None:
        super().begin(own)
        self._message: Json = {"role": "assistant", "content": None}
        self._calls: list[Json] = []
        self._latest: dict[int | None, int] = {}
        """For each index that the provider uses, the call that it now stands for."""
        self._finish: str | None = None
        self._continued = set(self._written)

    def measurable(self, body: Json) -> Json:
        options = body.get("stream_options") or {}
        self.usage_is_ours = bool(body.get("stream")) and not options.get("include_usage")
        return {**body, "stream_options": {**options, "include_usage": True}} if self.usage_is_ours else body

    def refuses_measuring(self, error: str) -> bool:
        return self.usage_is_ours and ("stream_options" in error or "include_usage" in error)

    def feed(self, event: Event) -> bytes:
        data = event.json()
        if data is None and event.text != _DONE:
            return event.raw
        if data is None or data.get("error"):
            self.ended = True
            return self._hold(event, data)
        self.opened = True
        if data.get("id") and not self._identity:
            self._identity = {name: data[name] for name in ("id", "object", "created", "model") if name in data}
        self.response |= {name: value for name, value in data.items() if value and name != "choices"}
        choices = data.get("choices") or []
        if len(choices) == 1 and not choices[0].get("index"):
            return self._choice(data, choices[0], event)
        if not data.get("usage") and self._finish is None:
            return event.raw if not self.altered else frame({**data, **self._identity})
        return b"" if data.get("usage") and self.usage_is_ours and not choices else self._hold(event)

    def _choice(self, data: Json, choice: Json, event: Event) -> bytes:
        delta = self._shown_of(choice.get("delta") or {})
        self._finish = choice.get("finish_reason") or self._finish
        self.response["choices"] = [{"index": 0, "message": self._message, "finish_reason": self._finish}]
        says = any(value for name, value in delta.items() if name != "role")
        self.spoke |= says
        if not self.altered:
            return self._hold(event) if self._finish else event.raw
        if not says and "role" not in delta:
            return b""
        unfinished = {**choice, "delta": delta, "finish_reason": None}
        return frame({**without(data, "usage"), **self._identity, "choices": [unfinished]})

    def _shown_of(self, delta: Json) -> Json:
        """Add a delta to the round's message, and return the part of it that is the client's."""
        shown = without(delta, "tool_calls")
        _merge(self._message, without(shown, "role"))
        if "role" in self._written:  # Clients join repeated strings, this one included.
            shown.pop("role", None)
        for name in ("role", *_TEXTS):
            if text := shown.get(name):
                if name in self._continued and isinstance(text, str):
                    shown[name] = _BETWEEN_ROUNDS + text
                self._continued.discard(name)
                self._written.add(name)
        calls = [call for piece in delta.get("tool_calls") or () if (call := self._call_piece(piece))]
        return {**shown, "tool_calls": calls} if calls else shown

    def _call_piece(self, piece: Json) -> Json | None:
        index, place = piece.get("index"), self._latest.get(piece.get("index"))
        # Some servers give every call the same index, or none, and tell them apart by id alone.
        if place is None or (piece.get("id") and piece["id"] != self._calls[place].get("id")):
            place = self._latest[index] = len(self._calls)
            self._calls.append({})
            self._message["tool_calls"] = self._calls
        _merge(self._calls[place], piece)
        if self._is_own(self._calls[place]):
            self.altered = True
            return None
        return {**piece, "index": sum(not self._is_own(call) for call in self._calls[:place])}

    def _is_own(self, call: Json) -> bool:
        return (call.get("function") or {}).get("name") in self.own

    def complete(self) -> bool:
        return self.ended or self._finish is not None  # Not every server sends the sentinel.

    def visible(self, response: Json) -> Json:
        choices = []
        for choice in response["choices"]:
            message = without(choice["message"], "tool_calls")
            if calls := [call for call in choice["message"].get("tool_calls") or () if not self._is_own(call)]:
                message["tool_calls"] = calls
            choices.append({**choice, "message": message})
        return {**response, "choices": choices}

    @classmethod
    def cut_short(cls, response: Json) -> bool:
        first: Json = next(iter(response.get("choices") or ()), {})
        return first.get("finish_reason") in ("length", "content_filter")

    def join(self, responses: Sequence[Json]) -> Json:
        joined, choice = overlaid(responses), overlaid(response["choices"][0] for response in responses)
        message = choice["message"] = dict(choice["message"])
        for name in _TEXTS:
            texts = [text for each in responses if (text := each["choices"][0]["message"].get(name))]
            if texts and all(isinstance(text, str) for text in texts):
                message[name] = _BETWEEN_ROUNDS.join(texts)
        if choice.get("finish_reason") == "tool_calls" and not message.get("tool_calls"):
            choice["finish_reason"] = "stop"
        return {**joined, "choices": [choice, *joined["choices"][1:]]}

    def say(self, text: str) -> tuple[Json, bytes]:
        delta = {"content": _BETWEEN_ROUNDS + text if "content" in self._written else text}
        return {"choices": [{"message": {"role": "assistant", "content": text}}]}, self._chunk(delta, None)

    def close(self, joined: Json) -> bytes:
        ending = self._chunk({}, joined["choices"][0].get("finish_reason") or "stop")
        if joined.get("usage") and not self.usage_is_ours:
            ending += frame({**self._identity, "choices": [], "usage": joined["usage"]})
        return b"%bdata: %b\n\n" % (ending, _DONE)

    def _chunk(self, delta: Json, finish: str | None) -> bytes:
        return frame({**self._identity, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def fail(self, error: Json) -> bytes:
        return frame({"error": error})


class Chat(Dialect):
    api, route = "chat", "/chat/completions"
    reply, reply_field, limit_field = ChatReply, "choices", "max_completion_tokens"
    most_tools = 128
    strips_reasoning = takes_schema = may_ignore_reasoning = True
    roles: ClassVar[dict[str, Role]] = {**Dialect.roles, "tool": "tool", "function": "tool"}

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
        media = _media_blocks([*message.parts, *(extra for result in message.results for extra in result.extras)])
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
        return {"type": "function", "function": declared(tool, "parameters")}

    def reply_items(self, response: Json) -> list[Json]:
        return [required(expect(choice, dict), "message", dict) for choice in optional(response, "choices", list)[:1]]

    def read_usage(self, usage: Json) -> Usage:
        return openai_usage(usage, "prompt_tokens", "completion_tokens")

    def without_reasoning(self, unit: Unit) -> Unit:
        (item,) = unit
        if not any(isinstance(part, Reasoning) and part.seal for part in _read_reasoning(item)):
            return unit
        rest = without(item, *_SIGNED, "reasoning", "reasoning_content", "provider_specific_fields")
        return tuple(ChatReply().sendable([rest]))

    def result_field(self, item: Json) -> str | None:
        return "content" if item.get("role") in ("tool", "function") else None

    def with_schema(self, body: Json, name: str, schema: Json) -> Json:
        named = {"name": name, "strict": True, "schema": schema}
        return body | {"response_format": {"type": "json_schema", "json_schema": named}}

    def call_item(self, call: Json) -> Json:
        return {"role": "assistant", "tool_calls": [call]}


def _read_reasoning(item: Json) -> list[Part]:
    text = item.get("reasoning_content") or item.get("reasoning")
    # Gemini's encrypted details are not bound to the history, and must stay.
    blocks = (block for name in _SIGNED for block in objects_in(item.get(name)))
    bound = (block for block in blocks if not str(block.get("format")).startswith("google"))
    seal = "".join(str(block.get("signature") or block.get("data") or "") for block in bound)
    return [Reasoning(text if isinstance(text, str) else "", seal)] if seal or isinstance(text, str) else []


def _read_calls(item: Json) -> list[Part]:
    calls: list[Part] = read_each(optional(item, "tool_calls", list), "tool_calls", _read_tool_call)
    if item.get("function_call"):
        call = _read_call("", item, "function_call")
        calls.append(Call(call.name, call.name, call.arguments))
    if item.get("audio"):
        calls.append(Opaque("audio", required(item, "audio", dict)))
    return calls


def _read_tool_call(call: Json) -> Call:
    kind, call_id = optional(call, "type", str) or "function", required(call, "id", str)
    if kind in ("function", "custom"):
        return _read_call(call_id, call, kind)
    return Call(call_id, kind, to_json(call.get(kind)))


def _read_call(call_id: str, parent: Json, name: str) -> Call:
    fields = required(parent, name, dict)
    with inside(name):
        arguments = fields.get("arguments", fields.get("input")) or ""
        return Call(call_id, required(fields, "name", str), arguments if type(arguments) is str else to_json(arguments))


def _media_blocks(parts: Sequence[Part]) -> list[Json]:
    return [
        {"type": "image_url", "image_url": {"url": data_url(part)}}
        if part.kind == "image"
        else {"type": "file", "file": {"filename": "document.pdf", "file_data": data_url(part)}}
        for part in parts
        if isinstance(part, Media) and part.kind in ("image", "pdf")
    ]


def _merge(whole: Json, delta: Json) -> None:
    """Add a delta in place. Text and lists grow; labels, which some servers repeat, do not."""
    for name, value in delta.items():
        known: Any = whole.get(name)
        if value is None or name == "index":
            continue
        if name in _SIGNED and isinstance(value, list):
            for fragment in value:
                _add_fragment(whole.setdefault(name, []), fragment)
        elif isinstance(value, dict):
            _merge(whole.setdefault(name, {}), value)
        elif known and name in ("id", "type", "name", "format"):
            continue
        elif type(value) in (str, list) and type(known) is type(value):
            whole[name] = known + value
        else:
            whole[name] = value


def _add_fragment(blocks: list[Json], fragment: Json) -> None:
    """A block of reasoning is streamed in fragments of one type and index, and its signature ends it."""
    last = blocks[-1] if blocks else {}
    is_open = bool(last) and not (last.get("signature") or last.get("data"))
    if is_open and all(last.get(name) == fragment.get(name) for name in ("type", "index")):
        # Some gateways repeat the whole text beside the signature.
        is_repeat = fragment.get("signature") and fragment.get("thinking") == last.get("thinking")
        _merge(last, {**fragment, "thinking": None} if is_repeat else fragment)
    else:
        blocks.append(dict(fragment))
