"""Amazon Bedrock's Converse. The model is in the URL, or is `modelId` among the arguments of boto3's `converse`.

A content block is an object with one key, its kind. A cache point is a block too, but says nothing.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any, Literal
from urllib.parse import unquote

from foveal.wire import rules
from foveal.wire.blocks import arguments_of, as_result, base64_of, image_type, media_kind
from foveal.wire.codec import Unit, Units
from foveal.wire.dialect import MARKER_LIMIT, Dialect, Edit, Marks, claudes_thinking, tokens_in
from foveal.wire.events import BinaryFramer, Event, binary_frame
from foveal.wire.fields import (
    decode,
    inside,
    objects_in,
    optional,
    plain,
    read_each,
    required,
    to_json,
    without,
)
from foveal.wire.model import (
    Call,
    Json,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Result,
    Role,
    Text,
    Tool,
    Usage,
)
from foveal.wire.reply import BlockReply
from foveal.wire.tools import declared

_IN_STOP = ("stopReason", "additionalModelResponseFields")
_PADDING = "p"
_ROUTE = re.compile(r"/model/(.+)/converse(-stream)?$")
_CACHES = re.compile(r"claude-(?!v|instant|3-(haiku|sonnet|opus|5-sonnet))")
"""The models known to take a cache point after any message. Most others refuse the request."""
_EXTRA = "additionalModelRequestFields"
_NOTHING_SAID = {"text": "(no reply)"}
_POINT, _GUARD = "cachePoint", "guardContent"
_SHORTEST_EXCERPT = 20  # Characters.


def _content_of(response: Json) -> list[Json]:
    return optional(optional(optional(response, "output", dict), "message", dict), "content", list)


class ConverseReply(BlockReply):
    """Only a call has an opening event, and usage comes last."""

    framer = BinaryFramer
    heartbeat = binary_frame("ping", {})  # The SDKs pass over an event of a type that they do not know.
    total_field, lists_rounds = "totalTokens", False
    outputs = ("outputTokens",)
    in_total = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", *outputs)
    stop_field = "stopReason"

    def _call_in(self, block: Json) -> Json | None:
        return optional(block, "toolUse", dict)

    def _blocks_in(self, response: Json) -> list[Json]:
        return _content_of(response)

    def _holding(self, response: Json, blocks: list[Json]) -> Json:
        return {**response, "output": {"message": {"role": "assistant", "content": blocks}}}

    def begin(self, own: frozenset[str]) -> None:
        super().begin(own)
        self._starts: dict[int, Json] = {}
        self._deltas: defaultdict[int, list[Json]] = defaultdict(list)

    def feed(self, event: Event) -> bytes:
        kind, data = next(iter((event.json() or {}).items()), ("", {}))
        if kind == "messageStart":
            return self._open(event)
        if kind in ("contentBlockStart", "contentBlockDelta", "contentBlockStop"):
            return self._block_event(kind, data, event.raw)
        if kind in ("messageStop", "metadata"):
            blocks = [block for at, start in self._starts.items() if (block := _block(start, self._deltas[at]))]
            self.response = self._holding(self.response | without(data, _PADDING), blocks)
            self.ended = {"stopReason", "usage"} <= self.response.keys()
            return self._hold(event)
        return self._hold(event, {kind: data}) if kind.endswith("Exception") else event.raw

    def _block_event(self, kind: str, data: Json, raw: bytes) -> bytes:
        index = data["contentBlockIndex"]
        if index not in self._starts:
            self._starts[index] = optional(data, "start", dict)
            self._number(index, self._starts[index])
        self._deltas[index].append(optional(data, "delta", dict))
        if (place := self._places.get(index)) is None:
            return b""
        return binary_frame(kind, {**data, "contentBlockIndex": place}) if self.altered and place != index else raw

    def complete(self) -> bool:
        return "stopReason" in self.response

    def say(self, text: str) -> tuple[Json, bytes]:
        place = {"contentBlockIndex": self._shown}
        delta = binary_frame("contentBlockDelta", {**place, "delta": {"text": text}})
        return self._holding({}, [{"text": text}]), delta + binary_frame("contentBlockStop", place)

    def close(self, joined: Json) -> bytes:
        stop = {name: joined[name] for name in _IN_STOP if name in joined}
        return binary_frame("messageStop", stop) + binary_frame("metadata", without(joined, "output", *_IN_STOP))

    def fail(self, error: Json) -> bytes:
        kind = "validationException" if error.get("type") == "invalid_request_error" else "modelStreamErrorException"
        return binary_frame(kind, {"message": error.get("message")})


def _block(start: Json, deltas: list[Json]) -> Json | None:
    """A block as it would have come without streaming. None for a blank text, which no history may hold."""

    def whole(name: str, pieces: list[Json]) -> str:
        return "".join(piece.get(name) or "" for piece in pieces)

    if call := start.get("toolUse"):
        arguments = {}
        with suppress(ValueError):  # A call with no arguments has no JSON, and one that was cut short has half.
            arguments = decode(whole("input", [delta["toolUse"] for delta in deltas if "toolUse" in delta]))
        return {"toolUse": {**call, "input": arguments}}
    if result := start.get("toolResult"):
        return {"toolResult": {**result, "content": [each for delta in deltas for each in delta.get("toolResult", ())]}}
    if thoughts := [delta["reasoningContent"] for delta in deltas if "reasoningContent" in delta]:
        if redacted := whole("redactedContent", thoughts):
            return {"reasoningContent": {"redactedContent": redacted}}
        signed = {"signature": signature} if (signature := whole("signature", thoughts)) else {}
        return {"reasoningContent": {"reasoningText": {"text": whole("text", thoughts), **signed}}}
    return {"text": text} if (text := whole("text", deltas)).strip() else None


class Converse(Dialect):
    api, maker = "converse", "aws"
    route, stream_route = "/converse", "/converse-stream"
    reply, reply_field, limit_field = ConverseReply, "stopReason", "maxTokens"
    system_field, settings_field = "system", "inferenceConfig"
    most_bytes = 20_000_000
    strips_reasoning = alternates = True
    caches_unasked = False

    def violations(self, request: Request) -> Iterator[str]:
        yield from super().violations(request)
        for rule in (rules.unopened, rules.misplaced_system, rules.empty):
            yield from rule(request.messages)
        items = [item for message in request.messages for item in message.items]
        for index, (first, second) in enumerate(pairwise(item for item in items if item["role"] != "system"), 1):
            if first["role"] == second["role"]:
                yield f"message {index}: roles do not alternate"
        for index, message in enumerate(request.messages):
            for before, block in (pair for item in message.items for pair in pairwise([{_POINT: 0}, *item["content"]])):
                if _POINT in block and not _takes_point(before):
                    yield f"message {index}: a cache point follows nothing that can be cached"
        if len(self.all_markers(request.body, items)) > MARKER_LIMIT:
            yield f"there are more than {MARKER_LIMIT} cache points"
        if any(message.calls for message in request.messages) and not self.tools_in(request.body):
            yield "the history has calls, but there is no toolConfig"

    def serves(self, path: str) -> bool:
        return bool(_ROUTE.search(path))

    def model_of(self, body: Json, path: str = "") -> str:
        found = _ROUTE.search(path)
        return unquote(found[1]) if found else optional(body, "modelId", str) or super().model_of(body)

    def address(self, base: str, model: str) -> str:
        return base if base.endswith(self.route) else f"{base}/model/{model.replace('/', '%2F')}{self.route}"

    def read_message(self, unit: Unit) -> Message:
        (item,) = unit
        role, parts = self.read_role(item), _read_blocks(item.get("content"), "content")
        if role == "assistant":  # A result there is from one of Bedrock's own tools.
            parts = [Opaque("server_tool_result", {"text": p.text}) if isinstance(p, Result) else p for p in parts]
        return Message("tool" if any(isinstance(part, Result) for part in parts) else role, tuple(parts), unit)

    def write_system(self, text: str) -> Any:
        return [{"text": text}]

    def write(self, request: Request) -> Json:
        body = super().write(request)
        if request.api == self.api and all(message.items for message in request.messages):
            return body
        items: list[Json] = []
        for item in body["messages"]:
            same_role = items and items[-1]["role"] == item["role"]
            items += self.joined((items.pop(),), (item,)) if same_role else [item]
        return {**body, "messages": items}

    def write_message(self, message: Message) -> list[Json]:
        blocks = [block for part in message.parts if (block := _write_block(part))]
        return [{"role": "assistant" if message.role == "assistant" else "user", "content": blocks}] if blocks else []

    def write_note(self, content: str | list[Json], role: Role = "user") -> Unit:
        return ({"role": role, "content": [{"text": content}]},)

    def guarding(self, note: Unit, removed: Units) -> Unit:
        guarded = [block for item in removed.items for block in item["content"] if _guarded_text(block)]
        return ({**note[0], "content": _with_guards(note[0]["content"][0]["text"], guarded)},) if guarded else note

    def arrange(self, messages: Sequence[Message | None]) -> Sequence[int]:
        return rules.system_before_replies(messages)

    def joined(self, first: Unit, second: Unit) -> Unit:
        return ({**first[0], "content": [*first[0]["content"], *second[0]["content"]]},)

    def edit(self, unit: Unit, edit: Edit) -> Unit:
        return ({**unit[0], "content": _edited(unit[0]["content"], edit)},)

    def without_reasoning(self, unit: Unit) -> Unit:
        """A reply with nothing else cannot be dropped, since the roles must still alternate."""
        blocks = [block for block in unit[0]["content"] if "reasoningContent" not in block]
        return ({**unit[0], "content": blocks if any(_POINT not in b for b in blocks) else [dict(_NOTHING_SAID)]},)

    def tools_in(self, body: Json) -> Any:
        return optional(body, "toolConfig", dict).get("tools") or []

    def with_tools(self, body: Json, definitions: Sequence[Json]) -> Json:
        return {**body, "toolConfig": {**optional(body, "toolConfig", dict), "tools": definitions}}

    def read_tools(self, body: Json) -> tuple[Tool, ...]:
        with inside("toolConfig.tools"):
            return tuple(filter(None, read_each(plain(self.tools_in(body)), "", _read_tool)))

    def write_tool(self, tool: Tool) -> Json:
        spec = declared(tool, "inputSchema")
        return {"toolSpec": {**spec, "inputSchema": {"json": spec["inputSchema"]}}}

    def reply_items(self, response: Json) -> list[Json]:
        return [{"role": "assistant", "content": _content_of(response)}]

    def call_item(self, call: Json) -> Json:
        return {"role": "assistant", "content": [{"toolUse": call} if "toolUseId" in call else call]}

    def read_usage(self, usage: Json) -> Usage:
        read, written = tokens_in(usage, "cacheReadInputTokens"), tokens_in(usage, "cacheWriteInputTokens")
        details = objects_in(usage.get("cacheDetails"))
        return Usage(
            input=tokens_in(usage, "inputTokens") + read + written,
            output=tokens_in(usage, "outputTokens"),
            cache_read=read,
            cache_write=written,
            cache_write_long=sum(tokens_in(each, "inputTokens") for each in details if each.get("ttl") == "1h"),
        )

    def markers_in(self, values: Any) -> list[Json]:
        blocks = (block for value in objects_in(values) for block in (value, *objects_in(value.get("content"))))
        return [block[_POINT] for block in blocks if isinstance(block.get(_POINT), dict)]

    def with_marker(self, item: Json, marker: Json) -> Json:
        if not (item["content"] and _takes_point(item["content"][-1])):
            return item
        return {**item, "content": [*item["content"], {_POINT: {**marker, "type": "default"}}]}

    def place_markers(self, body: Json, units: list[Unit], marks: Marks) -> None:
        super().place_markers(body, units, marks)
        for at in (marks.end, marks.task):
            if at is not None and _CACHES.search(marks.model):
                self._mark(body, units, at, None)

    def continued(self, body: Json, items: Sequence[Json], responses: Sequence[Json]) -> Json:
        """A cache point at the old end moves to the new one, or each round would pay in full for those before it."""
        *earlier, last = self.items(body)
        if marker := last["content"][-1].get(_POINT):
            last, items = {**last, "content": last["content"][:-1]}, [*items[:-1], self.with_marker(items[-1], marker)]
        return {**body, "messages": [*earlier, last, *items]}

    def clears_results(self, body: Json) -> bool:
        return super().clears_results(optional(body, _EXTRA, dict))

    def tool_choice(self, body: Json) -> Literal["free", "any", "fixed"]:
        choice = optional(optional(body, "toolConfig", dict), "toolChoice", dict)
        return "fixed" if "tool" in choice else "any" if "any" in choice else "free"

    def takes_rounds(self, body: Json) -> bool:
        """A prompt that Bedrock keeps, and fills with variables, cannot be given tools."""
        is_shaped = optional(body, "outputConfig", dict).get("textFormat") or body.get("promptVariables")
        return not is_shaped and super().takes_rounds(optional(body, _EXTRA, dict))

    def forbidding_calls(self, body: Json) -> Json:
        """Converse has no way to say so, and a history with calls must keep its tools."""
        return body

    def thinking(self, body: Json, budget: int | None) -> Json:
        return {**body, _EXTRA: optional(body, _EXTRA, dict) | claudes_thinking(budget)}


def _read_tool(raw: Json) -> Tool | None:
    if _POINT in raw:
        return None
    spec = optional(raw, "toolSpec", dict) or optional(raw, "systemTool", dict)
    schema = optional(optional(spec, "inputSchema", dict), "json", dict)
    return Tool(required(spec, "name", str), optional(spec, "description", str), schema, raw=raw)


def _read_blocks(blocks: Any, path: str) -> list[Part]:
    """One part for each block that is not a cache point."""
    return [part for part in read_each(blocks, path, _read_block) if part]


def _read_block(block: Json) -> Part | None:
    if _POINT in block:
        return None
    kind = next(iter(block), "")
    if kind in ("text", "json"):
        return Text(required(block, kind, str) if kind == "text" else to_json(block[kind]))
    if kind == _GUARD:
        return _read_guarded(required(block, kind, dict)) or Opaque(kind, block)
    if kind not in ("toolUse", "toolResult", "reasoningContent", "image", "document", "audio", "video"):
        return Opaque(kind, block)
    fields = required(block, kind, dict)
    with inside(kind):
        if kind == "toolUse":
            arguments = to_json(fields.get("input", {}))
            call = Call(required(fields, "toolUseId", str), required(fields, "name", str), arguments)
            return Opaque("server_tool_use", block) if fields.get("type") == "server_tool_use" else call
        if kind == "toolResult":
            parts = _read_blocks(fields.get("content"), "content")
            return as_result(required(fields, "toolUseId", str), parts, fields.get("status") == "error")
        if kind == "reasoningContent":
            thought = optional(fields, "reasoningText", dict)
            seal = optional(thought, "signature", str) or base64_of(fields.get("redactedContent"))
            return Reasoning(optional(thought, "text", str), seal)
        return _read_media(kind, fields) or Opaque(kind, block)


def _read_guarded(guard: Json) -> Part | None:
    """The user's own text or picture, unless it is a source against which the guardrail checks the reply."""
    with inside(_GUARD):
        if not (text := optional(guard, "text", dict)):
            return _read_media("image", optional(guard, "image", dict))
        is_a_source = "grounding_source" in optional(text, "qualifiers", list)
        return None if is_a_source else Text(required(text, "text", str))


def _read_media(kind: str, fields: Json) -> Media | None:
    source = optional(fields, "source", dict)
    data, uri = base64_of(source.get("bytes")), optional(optional(source, "s3Location", dict), "uri", str)
    if not (data or uri):
        return None  # A document given as text is priced by its text.
    return Media(media_kind(f"{kind}/{fields.get('format')}"), data, uri)


def _write_block(part: Part) -> Json | None:
    match part:
        case Text(text) if text.strip():
            return {"text": text}
        case Call(call_id, name, arguments):
            return {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments_of(arguments)}}
        case Result(call_id, text, _, extras):  # Most models refuse `status`.
            content = [{"text": text}, *filter(None, map(_write_block, extras))]
            return {"toolResult": {"toolUseId": call_id, "content": content}}
        case Media("image", data) if data:
            return {"image": {"format": image_type(data).removeprefix("image/"), "source": {"bytes": data}}}
        case Media("pdf", data) if data:  # No two documents may share a name.
            name = "document " + "".join(filter(str.isalnum, data[len(data) // 2 :][:24]))
            return {"document": {"format": "pdf", "name": name, "source": {"bytes": data}}}
    return None


def _edited(blocks: Sequence[Json], edit: Edit) -> list[Json]:
    at = [at for at, block in enumerate(blocks) if _POINT not in block][edit.part]
    if result := blocks[at].get("toolResult"):
        new = [{"toolResult": {**result, "content": _with_text(result["content"], edit)}}]
    else:
        new = _with_text([blocks[at]], edit)
    return [*blocks[:at], *new, *blocks[at + 1 :]]


def _with_text(blocks: Sequence[Json], edit: Edit) -> list[Json]:
    if edit.replaces == "nothing":
        return [*blocks, {"text": edit.text}]
    if len(blocks) == 1 and _guarded_text(blocks[0]):
        return [_guarded_as(blocks[0], edit.text)]
    media = (block for block in blocks if edit.replaces == "text" and block.keys().isdisjoint(("text", "json")))
    return [{"text": edit.text}, *media]


def _guarded_text(block: Json) -> str:
    return optional(optional(optional(block, _GUARD, dict), "text", dict), "text", str)


def _with_guards(note: str, guarded: Sequence[Json]) -> list[Json]:
    """The note as blocks, with the lines that it quotes from guarded blocks under those blocks' guards."""
    texts = [(_guarded_text(block), block) for block in guarded]
    whole = {line.strip(): block for text, block in texts for line in text.splitlines()}
    owners: list[Json | None] = []
    for line in map(str.strip, lines := note.splitlines(keepends=True)):
        excerpted = (block for text, block in texts if len(line) >= _SHORTEST_EXCERPT and line in text)
        owners.append(whole.get(line) or next(excerpted, None) if line else owners[-1] if owners else None)
    runs = groupby(zip(lines, owners, strict=True), key=lambda pair: pair[1])
    pieces = ((owner, "".join(line for line, _ in run)) for owner, run in runs)
    return [_guarded_as(owner, text) if owner else {"text": text} for owner, text in pieces if text.strip()]


def _guarded_as(block: Json, text: str) -> Json:
    return {_GUARD: {"text": {**block[_GUARD]["text"], "text": text}}}


def _takes_point(block: Json) -> bool:
    """Whether a cache point may follow the block."""
    is_plain = block.keys().isdisjoint((_POINT, "reasoningContent"))
    return is_plain and optional(block, "document", dict).get("format", "pdf") == "pdf"
