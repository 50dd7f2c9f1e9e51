"""Google's generateContent. The model, and whether to stream, are in the URL."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

from msgspec.structs import replace

from foveal.wire.dialect import Dialect, Edit, tokens_in
from foveal.wire.fields import FieldError, expect, inside, objects_in, optional, plain
from foveal.wire.gemini import parts as wire
from foveal.wire.gemini.parts import field, key, listed, parts_of
from foveal.wire.gemini.reply import GeminiReply, content_of
from foveal.wire.model import Json, Message, Part, Request, Result, Role, Text, Tool, Traits, Usage
from foveal.wire.rules import unopened
from foveal.wire.tools import declared
from foveal.wire.units import Unit, Units

_ROUTE = re.compile(r"/(?:models|tunedModels|endpoints)/([^/:]+):(generateContent|streamGenerateContent)$")
_DECLARATIONS = "functionDeclarations"


class Gemini(Dialect):
    api, maker = "gemini", "google"
    route, stream_route = ":generateContent", ":streamGenerateContent"
    reply, reply_field, limit_field = GeminiReply, "candidates", "maxOutputTokens"
    list_field, system_field, settings_field = "contents", "systemInstruction", "generationConfig"
    most_tools, most_bytes = 512, 20_000_000
    joins_replies = reply_spans_items = alternates = True
    roles: ClassVar[dict[str, Role]] = {"user": "user", "model": "assistant", "function": "user", "tool": "user"}

    def violations(self, request: Request) -> Iterator[str]:
        yield from super().violations(request)
        yield from unopened(request.messages)
        for index, message in enumerate(request.messages):
            if not message.parts or (message.role != "assistant" and Text("") in message.parts):
                yield f"message {index}: content is empty"

    def serves(self, path: str) -> bool:
        return bool(_ROUTE.search(path))

    def model_of(self, body: Json, path: str = "") -> str:
        return found[1] if (found := _ROUTE.search(path)) else super().model_of(body).removeprefix("models/")

    def why_unreadable(self, path: str, query: Mapping[str, str]) -> str:
        is_one_array = self.is_streamed({}, path) and query.get("alt") != "sse"
        return "its stream is not made of events. Add alt=sse to the URL" if is_one_array else ""

    def address(self, base: str, model: str) -> str:
        if base.endswith(self.route):
            return base
        return f"{base or '/v1beta'}/models/{model.removeprefix('models/')}{self.route}"

    def headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def items(self, body: Json) -> Sequence[Json]:
        if "config" in body:
            raise FieldError("config", "is the SDK's own. Give the body as the API takes it, or use foveal.wrap")
        return listed(body["contents"], "contents") if body.get("contents") else super().items(body)

    def units(self, items: Sequence[Json]) -> Units:
        """The SDKs keep each chunk of a streamed reply as a content of its own."""
        models = [_is_models(item) for item in items]
        starts = (at for at, is_models in enumerate(models) if not (at and is_models and models[at - 1]))
        return Units(items, [*starts, len(items)])

    def is_system(self, unit: Unit) -> bool:
        return False

    def read_units(self, units: Units, index: int) -> Message:
        message = super().read_units(units, index)
        if message.role != "tool" or not index or not _is_models(units[index - 1][-1]):
            return message
        return replace(message, parts=wire.paired(message.parts, super().read_units(units, index - 1).calls))

    def read_message(self, unit: Unit) -> Message:
        role = self.read_role(unit[-1]) if unit[-1].get("role") else "user"
        parts = tuple(wire.read_parts([part for item in unit for part in parts_of(item)]))
        return Message("tool" if any(isinstance(part, Result) for part in parts) else role, _whole(parts, role), unit)

    def spelling(self, body: Json, field: str) -> str:
        return key(body, field)

    def read_system(self, body: Json) -> tuple[Message, ...]:
        with inside(self.system_field):
            prompt = plain(body.get(self.system_key(body)))
            raw = [{"text": prompt}] if isinstance(prompt, str) else parts_of(expect(prompt or {}, dict))
            return (Message("system", tuple(wire.read_parts(raw))),) if prompt else ()

    def write_system(self, text: str) -> Any:
        return {"parts": [{"text": text}]}

    def write(self, request: Request) -> Json:
        return super().write(replace(request, messages=_translated(request.messages, request.api == self.api)))

    def write_message(self, message: Message) -> list[Json]:
        # Only the newest models take an attachment inside a response, and all take one beside it.
        extras = (extra for result in message.results for extra in result.extras)
        parts = [written for part in (*message.parts, *extras) if (written := wire.write_part(part))]
        if first := next((part for part in parts if "functionCall" in part), None):
            first["thoughtSignature"] = wire.UNSIGNED
        return [{"role": "model" if message.role == "assistant" else "user", "parts": parts}] if parts else []

    def write_note(self, content: str | list[Json], role: Role = "user") -> Unit:
        return tuple(self.write_message(Message(role, (Text(str(content)),))))

    def joined(self, first: Unit, second: Unit) -> Unit | None:
        return ({**first[0], "parts": [*parts_of(first[0]), *parts_of(second[0])]},)

    def edit(self, unit: Unit, edit: Edit) -> Unit:
        (item,) = unit
        parts = list(parts_of(item))
        parts[edit.part : edit.part + 1] = wire.edited(parts[edit.part], edit)
        return ({**item, "parts": parts},)

    def traits(self, message: Message) -> Traits:
        is_signed = len(message.parts) != len(parts_of(message.items[-1]))  # Its parts are then not the wire's.
        return replace(super().traits(message), is_editable=message.role != "assistant" and not is_signed)

    def with_results(self, ours: Sequence[Result], theirs: Unit) -> list[Json]:
        if not theirs or _is_models(theirs[0]):
            return super().with_results(ours, theirs)
        parts = list(parts_of(content := plain(theirs[0])))
        for result in ours:
            parts.insert(wire.split_id(result.call_id)[1], wire.write_part(result) or {})
        return [{**content, "parts": parts}]

    def tools_in(self, body: Json) -> Any:
        """Each function by itself, and Google's own tools as they are."""
        found: list[Json] = []
        for given in listed(body.get("tools"), "tools"):
            tool = _as_json(given)
            name = key(tool, _DECLARATIONS)
            found += map(_as_json, listed(tool.get(name), f"tools.{name}"))
            found += [rest] if (rest := {k: v for k, v in tool.items() if k != name and v is not None}) else []
        return found

    def with_tools(self, body: Json, definitions: Sequence[Json]) -> Json:
        functions = [each for each in definitions if "name" in each]
        others = [each for each in definitions if "name" not in each]
        return {**body, "tools": [{_DECLARATIONS: functions}] * bool(functions) + others}

    def read_tools(self, body: Json) -> tuple[Tool, ...]:
        return tuple(
            replace(tool, name=tool.name or min(raw), schema=tool.schema or field(raw, "parametersJsonSchema", dict))
            for tool in super().read_tools(body)
            if (raw := tool.raw)
        )

    def write_tool(self, tool: Tool) -> Json:
        return declared(tool, "parametersJsonSchema")

    def reply_items(self, response: Json) -> list[Json]:
        return [{**content, "role": "model"}] if (content := content_of(response)).get("parts") else []

    def call_item(self, call: Json) -> Json:
        return {"role": "model", "parts": [{"functionCall": call} if "name" in call else call]}

    def usage_in(self, response: Json) -> Usage | None:
        grounding = field(next(objects_in(response.get("candidates")), {}), "groundingMetadata", dict)
        searches = sum(map(bool, field(grounding, "webSearchQueries", list)))
        usage = field(response, "usageMetadata", dict)
        return replace(self.read_usage(usage), searches=searches) if usage else None

    def read_usage(self, usage: Json) -> Usage:
        names = ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
        prompt, by_tools, cached, said, thought = (tokens_in(usage, key(usage, f"{n}TokenCount")) for n in names)
        return Usage(input=prompt + by_tools, output=said + thought, cache_read=cached, reasoning=thought)

    def billed_prompt(self, response: Json) -> int:
        usage = field(response, "usageMetadata", dict)
        return tokens_in(usage, key(usage, "promptTokenCount"))

    def markers_in(self, values: Any) -> list[Json]:
        return []

    def holds_whole_history(self, body: Json) -> bool:
        return not field(body, "cachedContent", str)

    def tool_choice(self, body: Json) -> Literal["free", "any", "fixed"]:
        calling = field(field(body, "toolConfig", dict), "functionCallingConfig", dict)
        mode = optional(calling, "mode", str).upper()
        if mode == "NONE" or calling.get(key(calling, "allowedFunctionNames")):
            return "fixed"
        return "any" if mode == "ANY" else "free"

    def takes_rounds(self, body: Json) -> bool:
        """Many models also refuse a function beside Google's own tools, so Foveal's is never the first."""
        config = field(body, "generationConfig", dict)
        is_prose = field(config, "responseMimeType", str) in ("", "text/plain")
        is_prose &= all(str(kind).upper() == "TEXT" for kind in field(config, "responseModalities", list))
        tools = self.tools_in(body)
        has_room = not tools or any("name" in tool for tool in tools)
        return is_prose and has_room and field(config, "candidateCount", int) <= 1

    def forbidding_calls(self, body: Json) -> Json:
        config = field(body, "toolConfig", dict)
        return {**body, key(body, "toolConfig"): {**config, key(config, "functionCallingConfig"): {"mode": "NONE"}}}


def _as_json(tool: object) -> Json:
    """Only the SDK's own objects are copied, since a list of tools is large and is looked at on every call."""
    return tool if isinstance(tool, dict) else expect(plain(tool), dict, "tools")


def _is_models(item: Any) -> bool:
    return (item.get("role") if isinstance(item, dict) else getattr(item, "role", None)) == "model"


def _whole(parts: tuple[Part, ...], role: Role) -> tuple[Part, ...]:
    """A stream cuts the model's text anywhere, even inside a word."""
    if role != "assistant":
        return parts
    whole: list[Part] = []
    for part in parts:
        if isinstance(part, Text) and whole and isinstance(last := whole[-1], Text):
            whole[-1] = Text(last.text + part.text)
        elif part != Text("") or not whole:
            whole.append(part)
    return tuple(whole)


def _translated(given: Sequence[Message], is_native: bool) -> tuple[Message, ...]:
    """Messages from code or another format, with a reply's results in one message and under their functions' names."""
    ids: dict[str, str] = {}
    messages: list[Message] = []
    for message in given:
        ids |= {call.id: wire.call_id(call.name, 0, wire.split_id(call.id)[2]) for call in message.calls}
        if not (is_native and message.items):
            parts = [replace(p, call_id=ids.get(p.call_id, "")) if isinstance(p, Result) else p for p in message.parts]
            goes_on = messages and not messages[-1].items and messages[-1].role == message.role != "user"
            message = Message(message.role, (*(messages.pop().parts if goes_on else ()), *parts))
        messages.append(message)
    return tuple(messages)
