"""Google's generateContent. The model, and whether to stream, are in the URL."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

from msgspec.structs import replace

from foveal.wire import gemini_parts as wire
from foveal.wire.codec import Unit, Units
from foveal.wire.dialect import Dialect, Edit, tokens_in
from foveal.wire.events import Event, frame
from foveal.wire.fields import FieldError, expect, inside, objects_in, optional, plain, without
from foveal.wire.gemini_parts import UNSIGNED, field, key, one_or_more, parts_of
from foveal.wire.model import Json, Message, Part, Request, Result, Role, Text, Tool, Traits, Usage
from foveal.wire.reply import Reply, overlaid
from foveal.wire.rules import unopened
from foveal.wire.tools import declared

_BREAK = {"text": "\n\n"}
_STATUSES = {"invalid_request_error": (400, "INVALID_ARGUMENT"), "timeout_error": (504, "DEADLINE_EXCEEDED")}
_ROUTE = re.compile(r"/(?:models|tunedModels|endpoints)/([^/:]+):(generateContent|streamGenerateContent)$")
_DECLARATIONS = "functionDeclarations"


def _candidate_of(response: Json) -> Json:
    return expect(next(iter(optional(response, "candidates", list)), {}), dict, "candidates[0]")


def _content_of(response: Json) -> Json:
    return optional(_candidate_of(response), "content", dict)


def _holding(response: Json, parts: Sequence[Json], candidate: Json | None = None) -> Json:
    candidate = _candidate_of(response) if candidate is None else candidate
    return {**response, "candidates": [{**candidate, "content": {"role": "model", "parts": list(parts)}}]}


class GeminiReply(Reply):
    """Each event is a whole response with a piece of the reply, and a call comes in one piece.

    There is no closing event. The last piece has the reason for stopping, so that piece waits. It goes out with
    the next round's first or as the ending.
    """

    heartbeat = frame(_holding({}, [{"text": ""}]))
    usage_field, total_field, lists_rounds = "usageMetadata", "totalTokenCount", False
    outputs = ("candidatesTokenCount", "thoughtsTokenCount")
    in_total = ("promptTokenCount", "toolUsePromptTokenCount", *outputs)
    _waiting: Sequence[Json] = ()
    _has_text = False

    def begin(self, own: frozenset[str]) -> None:
        super().begin(own)
        self._parts: list[Json] = []
        self._needs_break, self._hid_signature = self._has_text, False

    def feed(self, event: Event) -> bytes:
        data = event.json() or {}
        if data.get("error"):
            return self._hold(event, data)
        candidate, parts = _candidate_of(data), parts_of(_content_of(data))
        if not data or candidate.get("index"):  # Foveal has no tools in a request for several variants.
            return event.raw
        for part in parts:
            self._grow(part)
        self.response = _holding(self.response | data, self._parts, _candidate_of(self.response) | candidate)
        self.opened = True
        self.altered |= any(map(self._is_own, parts))
        shown = [each for part in parts for each in self._shown(part)]
        self.spoke |= bool(shown)
        self._waiting = shown = [*self._waiting, *shown]
        if self.complete():
            self.held = self.close(self.response) if self.altered else self.held + event.raw
            return b""
        self._waiting = ()
        return frame(_holding(data, shown)) * bool(shown) if self.altered else event.raw

    def _grow(self, part: Json) -> None:
        """A signature stays on the part that it came on."""
        last = self._parts[-1] if self._parts else {}
        if "text" in part and without(part, "text") == without(last, "text") and last.keys() <= {"text", "thought"}:
            self._parts[-1:] = [{**part, "text": last.get("text", "") + part["text"]}]
        elif part != {"text": ""}:
            self._parts.append(part)

    def _shown(self, part: Json) -> list[Json]:
        if self._is_own(part):
            self._hid_signature |= "thoughtSignature" in part
            return []
        if not _is_prose(part):
            return [_signed(part) if self._hid_signature else part]
        needs_break, self._needs_break, self._has_text = self._needs_break, False, True
        return [_BREAK, part] if needs_break else [part]

    def _is_own(self, part: Json) -> bool:
        return optional(part, "functionCall", dict).get("name") in self.own

    def complete(self) -> bool:
        is_blocked = optional(self.response, "promptFeedback", dict).get("blockReason")
        return bool(_candidate_of(self.response).get("finishReason") or is_blocked)

    def visible(self, response: Json) -> Json:
        parts = parts_of(_content_of(response))
        hid_signature = any(self._is_own(part) and "thoughtSignature" in part for part in parts)
        return _holding(response, [_signed(p) if hid_signature else p for p in parts if not self._is_own(p)])

    @classmethod
    def cut_short(cls, response: Json) -> bool:
        return _candidate_of(response).get("finishReason") not in ("STOP", None)

    def join(self, responses: Sequence[Json]) -> Json:
        parts: list[Json] = []
        for new in (parts_of(_content_of(response)) for response in responses):
            parts += [_BREAK, *new] if any(map(_is_prose, parts)) and any(map(_is_prose, new)) else new
        return _holding(overlaid(responses), parts, overlaid(map(_candidate_of, responses)))

    def say(self, text: str) -> tuple[Json, bytes]:
        self._waiting = [*self._waiting, *[_BREAK] * self._has_text, {"text": text}]
        return _holding({}, [{"text": text}]), b""

    def close(self, joined: Json) -> bytes:
        """The SDK keeps a reply out of its history if a piece has no parts."""
        return frame(_holding(joined, self._waiting or [{"text": ""}]))

    def fail(self, error: Json) -> bytes:
        code, status = _STATUSES.get(str(error.get("type")), (502, "UNAVAILABLE"))
        ours = {"code": code, "message": error.get("message"), "status": status}
        return frame({"error": error if isinstance(error.get("code"), int) else ours})


def _is_prose(part: Json) -> bool:
    return bool(part.get("text")) and not part.get("thought")


def _signed(part: Json) -> Json:
    """Only a reply's first call is signed. If that was Foveal's, the client's history must be valid without it."""
    return {"thoughtSignature": UNSIGNED, **part} if "functionCall" in part else part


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
        return one_or_more(body["contents"], "contents") if body.get("contents") else super().items(body)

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
            first["thoughtSignature"] = UNSIGNED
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
        for given in one_or_more(body.get("tools"), "tools"):
            tool = _as_json(given)
            name = key(tool, _DECLARATIONS)
            found += map(_as_json, one_or_more(tool.get(name), f"tools.{name}"))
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
        return [{**content, "role": "model"}] if (content := _content_of(response)).get("parts") else []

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
