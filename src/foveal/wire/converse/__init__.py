"""Amazon Bedrock's Converse. The model is in the URL, or is `modelId` among the arguments of boto3's `converse`."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal
from urllib.parse import unquote

from foveal.wire import rules
from foveal.wire.converse import blocks as wire
from foveal.wire.converse.blocks import POINT
from foveal.wire.converse.reply import ConverseReply, blocks_of
from foveal.wire.dialect import MARKER_LIMIT, Dialect, Edit, Marks, claudes_thinking, tokens_in
from foveal.wire.fields import expect, inside, objects_in, optional, plain, required
from foveal.wire.model import Json, Message, Opaque, Request, Result, Role, Tool, Usage
from foveal.wire.tools import declared
from foveal.wire.units import Unit, Units

_ROUTE = re.compile(r"/model/(.+)/converse(-stream)?$")
_CACHES = re.compile(r"claude-(?!v|instant|3-(haiku|sonnet|opus|5-sonnet))")
"""The models known to take a cache point after any message. Most others refuse the request."""
_EXTRA = "additionalModelRequestFields"
_NOTHING_SAID = {"text": "(no reply)"}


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
            for before, block in (pair for item in message.items for pair in pairwise([{POINT: 0}, *item["content"]])):
                if POINT in block and not wire.takes_point(before):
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
        role, parts = self.read_role(item), wire.read_blocks(item.get("content"), "content")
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
        blocks = [block for part in message.parts if (block := wire.write_block(part))]
        return [{"role": "assistant" if message.role == "assistant" else "user", "content": blocks}] if blocks else []

    def write_note(self, content: str | list[Json], role: Role = "user") -> Unit:
        return ({"role": role, "content": [{"text": content}]},)

    def guarding(self, note: Unit, removed: Units) -> Unit:
        guarded = [block for item in removed.items for block in item["content"] if wire.guarded_text(block)]
        return ({**note[0], "content": wire.with_guards(note[0]["content"][0]["text"], guarded)},) if guarded else note

    def arrange(self, messages: Sequence[Message | None]) -> Sequence[int]:
        return rules.system_before_replies(messages)

    def joined(self, first: Unit, second: Unit) -> Unit:
        return ({**first[0], "content": [*first[0]["content"], *second[0]["content"]]},)

    def edit(self, unit: Unit, edit: Edit) -> Unit:
        return ({**unit[0], "content": wire.edited(unit[0]["content"], edit)},)

    def without_reasoning(self, unit: Unit) -> Unit:
        """A reply with nothing else cannot be dropped, since the roles must still alternate."""
        blocks = [block for block in unit[0]["content"] if "reasoningContent" not in block]
        return ({**unit[0], "content": blocks if any(POINT not in b for b in blocks) else [dict(_NOTHING_SAID)]},)

    def with_results(self, ours: Sequence[Result], theirs: Unit) -> list[Json]:
        first, *rest = super().with_results(ours, theirs)
        return list(self.joined((first,), theirs)) if rest and rest[0].get("role") == "user" else [first, *rest]

    def tools_in(self, body: Json) -> Any:
        return optional(body, "toolConfig", dict).get("tools") or []

    def with_tools(self, body: Json, definitions: Sequence[Json]) -> Json:
        return {**body, "toolConfig": {**optional(body, "toolConfig", dict), "tools": definitions}}

    def read_tools(self, body: Json) -> tuple[Tool, ...]:
        with inside("toolConfig.tools"):
            return tuple(_read_tool(raw) for raw in plain(self.tools_in(body)) if POINT not in expect(raw, dict))

    def write_tool(self, tool: Tool) -> Json:
        spec = declared(tool, "inputSchema")
        return {"toolSpec": {**spec, "inputSchema": {"json": spec["inputSchema"]}}}

    def reply_items(self, response: Json) -> list[Json]:
        return [{"role": "assistant", "content": blocks_of(response)}]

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
        return [block[POINT] for block in blocks if isinstance(block.get(POINT), dict)]

    def with_marker(self, item: Json, marker: Json) -> Json:
        if not (item["content"] and wire.takes_point(item["content"][-1])):
            return item
        return {**item, "content": [*item["content"], {POINT: {**marker, "type": "default"}}]}

    def place_markers(self, body: Json, units: list[Unit], marks: Marks) -> None:
        super().place_markers(body, units, marks)
        for at in (marks.end, marks.task):
            if at is not None and _CACHES.search(marks.model):
                self._mark(body, units, at, None)

    def continued(self, body: Json, items: Sequence[Json], responses: Sequence[Json]) -> Json:
        """A cache point at the old end moves to the new one, or each round would pay in full for those before it."""
        *earlier, last = self.items(body)
        if marker := last["content"][-1].get(POINT):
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


def _read_tool(raw: Json) -> Tool:
    spec = optional(raw, "toolSpec", dict) or optional(raw, "systemTool", dict)
    schema = optional(optional(spec, "inputSchema", dict), "json", dict)
    return Tool(required(spec, "name", str), optional(spec, "description", str), schema, raw=raw)
