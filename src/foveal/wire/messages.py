"""Anthropic Messages.

A citation names a document by its place among all those in the request. The client reads the model's citations against
its own history, so the numbering must never change. A document that leaves the view therefore leaves a small stand-in.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from foveal.wire import rules
from foveal.wire.blocks import REASONING_TYPES, read_content, unmarked, write_block
from foveal.wire.codec import Unit
from foveal.wire.dialect import EPHEMERAL, MARKER_LIMIT, Dialect, Edit, Marks, claudes_thinking, tokens_in
from foveal.wire.events import Event, frame
from foveal.wire.fields import FieldError, decode, objects_in, optional, without
from foveal.wire.model import Json, Message, Opaque, Reasoning, Request, Result, Tool, Traits, Usage
from foveal.wire.reply import BlockReply
from foveal.wire.tools import declared

_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_CLOSING_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")
_GONE = "[No longer shown.]"
_INDEXES = {"document": "document_index", "search_result": "search_result_index"}


class MessagesReply(BlockReply):
    heartbeat = frame({"type": "ping"})
    outputs = ("output_tokens", "output_tokens_details", "server_tool_use")
    stop_field = "stop_reason"

    def _call_in(self, block: Json) -> Json | None:
        return block if block.get("type") == "tool_use" else None

    def _blocks_in(self, response: Json) -> list[Json]:
        return list(response["content"])

    def _holding(self, response: Json, blocks: list[Json]) -> Json:
        return {**response, "content": blocks}

    def begin(self, own: frozenset[str]) -> None:
        super().begin(own)
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[int, list[str]] = defaultdict(list)
        self._delta: Json = {"type": "message_delta", "delta": {}}

    def feed(self, event: Event) -> bytes:
        data = event.json() or {}
        match data.get("type"):
            case "message_start":
                self.response = self._holding(data["message"], list(data["message"].get("content") or ()))
                return self._open(event)
            case "content_block_start" | "content_block_delta" | "content_block_stop":
                return self._block_event(data, event.raw)
            case "message_delta":
                self._delta = data
                counts = {name: count for name, count in (data.get("usage") or {}).items() if count is not None}
                self.response |= {**data["delta"], "usage": {**(self.response.get("usage") or {}), **counts}}
                return self._hold(event)
            case "message_stop":
                self.ended = True
                return self._hold(event)
            case "error":
                return self._hold(event, data)
        return event.raw

    def _block_event(self, data: Json, raw: bytes) -> bytes:
        index = data["index"]
        if data["type"] == "content_block_start":
            self._blocks[index] = dict(data["content_block"])
            self._number(index, data["content_block"])
        place = self._places.get(index)
        if data["type"] == "content_block_delta":
            self._grow(index, data["delta"])
        elif data["type"] == "content_block_stop":
            self._finish(index, dropped=bool(data.get("incomplete")))
        if place is None:
            return b""
        return frame({**data, "index": place}) if self.altered and place != index else raw

    def _grow(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        if field := _GROWING.get(delta["type"]):
            self._pieces[index].append(delta[field])
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        else:
            block |= {name: value for name, value in delta.items() if name != "type"}

    def _finish(self, index: int, dropped: bool) -> None:
        block, text = self._blocks.pop(index), "".join(self._pieces.pop(index, ()))
        if dropped:  # The provider withdraws the block, and gives its number to the next.
            self._shown -= self._places.pop(index, None) is not None
            return
        if block["type"] in ("text", "thinking"):
            block[block["type"]] = block.get(block["type"], "") + text
        elif text:
            with suppress(ValueError):  # A call that ran into the output limit has half its input.
                block["input"] = decode(text)
        self.response["content"].append(block)

    def join(self, responses: Sequence[Json]) -> Json:
        changes = [change for response in responses for change in response.get("input_transformations") or ()]
        return super().join(responses) | ({"input_transformations": changes} if changes else {})

    def say(self, text: str) -> tuple[Json, bytes]:
        events = (
            {"type": "content_block_start", "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}},
            {"type": "content_block_stop"},
        )
        stream = b"".join(frame({**event, "index": self._shown}) for event in events)
        return {"content": [{"type": "text", "text": text}]}, stream

    def close(self, joined: Json) -> bytes:
        delta = {**self._delta["delta"], **{name: joined[name] for name in _CLOSING_FIELDS if name in joined}}
        ending = {**self._delta, "delta": delta, "usage": joined.get("usage") or {"output_tokens": 0}}
        if joined.get("input_transformations"):  # A later round reports these in an opening that is not forwarded.
            ending["input_transformations"] = joined["input_transformations"]
        return frame(ending) + frame({"type": "message_stop"})

    def fail(self, error: Json) -> bytes:
        return frame({"type": "error", "error": error})


class Messages(Dialect):
    api, route, maker = "messages", "/messages", "anthropic"
    reply, reply_field, limit_field = MessagesReply, "content", "max_tokens"
    system_field = "system"
    most_bytes = 32_000_000
    strips_reasoning = loads_tools = joins_replies = takes_schema = True
    caches_unasked = False

    def violations(self, request: Request) -> Iterator[str]:
        yield from super().violations(request)
        for index, message in enumerate(request.messages):
            opaque = (part for part in message.parts if isinstance(part, Opaque))
            if index and any(part.type == "compaction" and part.raw.get("signature") for part in opaque):
                yield f"message {index}: a signed summary is not first"
            if any(item.get("clear_at") and self.markers_in([item]) for item in message.items):
                yield f"message {index}: a system message that lapses has a cache marker"
            kinds = [isinstance(part, Result) for part in message.parts]
            if kinds != sorted(kinds, reverse=True):
                yield f"message {index}: a result comes after other content"
            if message.role != "assistant" and any(isinstance(part, Reasoning) for part in message.parts):
                yield f"message {index}: reasoning outside an assistant message"
        yield from rules.empty(request.messages)
        yield from rules.misplaced_system(request.messages)
        markers = self.all_markers(request.body, [item for message in request.messages for item in message.items])
        if len(markers) > MARKER_LIMIT:
            yield f"{len(markers)} cache markers, over the limit of {MARKER_LIMIT}"
        if (long_lived := [marker.get("ttl") == "1h" for marker in markers]) != sorted(long_lived, reverse=True):
            yield "a one-hour cache marker follows a five-minute one"

    def serves(self, path: str) -> bool:
        """Some clients expect the version in the base URL. OpenAI's threads have a route that ends alike."""
        return path.endswith(self.route) and "/threads/" not in path

    def address(self, base: str, model: str) -> str:
        """Anthropic's base URLs leave out the version."""
        return super().address(base if base.endswith(("/v1", self.route)) else f"{base}/v1", model)

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def new_fields(self, max_tokens: int, *, goes_on: bool = False) -> Json:
        return {"max_tokens": max_tokens, **({"cache_control": dict(EPHEMERAL)} if goes_on else {})}

    def read_message(self, unit: Unit) -> Message:
        (item,) = unit
        role = self.read_role(item)
        if item.get("content") is None and role != "system":  # That may only change a setting.
            raise FieldError("content", "is missing")
        parts = tuple(read_content(item, "content"))
        return Message("tool" if any(isinstance(part, Result) for part in parts) else role, parts, unit)

    def write_message(self, message: Message) -> list[Json]:
        blocks = [block for part in message.parts if (block := write_block(part))]
        return [{"role": "user" if message.role == "tool" else message.role, "content": blocks}] if blocks else []

    def write_tool(self, tool: Tool) -> Json:
        return declared(tool, "input_schema") | ({"defer_loading": True} if tool.deferred else {})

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
            searches=tokens_in(usage, "server_tool_use", "web_search_requests"),
            regional=int(usage.get("inference_geo") == "us"),
        )

    def without_reasoning(self, unit: Unit) -> Unit:
        (item,) = unit
        if not isinstance(item.get("content"), list | tuple):
            return unit
        blocks = [block for block in item["content"] if block.get("type") not in REASONING_TYPES]
        return ({**item, "content": blocks},) if blocks else ()

    def result_field(self, item: Json) -> str | None:
        return "content" if item.get("type") == "tool_result" else None

    def traits(self, message: Message) -> Traits:
        (item,) = message.items
        blocks = list(objects_in(item.get("content")))
        opaque = [part.raw for part in message.parts if isinstance(part, Opaque)]
        ended = [str(block["tool_use_id"]) for block in blocks if "tool_use_id" in block]
        callers = {
            b["id"]: str(c["tool_id"]) for b in blocks if "id" in b and "tool_id" in (c := optional(b, "caller", dict))
        }
        is_pending = any(str(b.get("type")).endswith("_tool_use") and b.get("id") not in ended for b in opaque)
        return Traits(
            opens=(*(call.id for call in message.calls), *(str(block["id"]) for block in opaque if "id" in block)),
            closes=(*ended, *callers.values()),  # A call from code cannot be parted from that code either.
            is_editable=message.role in ("user", "tool"),
            awaits_provider=is_pending or not set(callers.values()) <= set(ended),
            running=tuple(str(block.get("tool_use_id")) for block in blocks if block.get("status") == "running"),
            from_code=tuple(callers),
            stand_ins=_stand_ins(blocks),
            lapses=item.get("clear_at") == "next_user_message",
            is_compaction=_is_summary(message),
            restarts=_is_summary(message),
        )

    def edit(self, unit: Unit, edit: Edit) -> Unit:
        (item,) = super().edit(unit, edit)
        if edit.replaces != "all" or not (left := _stand_ins(unit[0]["content"][edit.part : edit.part + 1])):
            return (item,)
        before, (block, *after) = item["content"][: edit.part], item["content"][edit.part :]
        edited = [{**block, "content": [*left, *block["content"]]}] if self.result_field(block) else [*left, block]
        return ({**item, "content": [*before, *edited, *after]},)

    def without_dangling(self, units: list[Unit]) -> list[Unit]:
        """A view without the citations of text that it no longer holds."""
        blocks = list(_citable([item for unit in units for item in unit]))
        gone = {
            (field, at)
            for kind, field in _INDEXES.items()
            for at, block in enumerate(each for each in blocks if each["type"] == kind)
            if block.items() >= _stand_in(block).items()
        }

        def dangles(citation: Json) -> bool:
            return citation.get("cited_text") != _GONE and any((f, citation.get(f)) in gone for f in _INDEXES.values())

        def cleaned(block: Any) -> Any:
            cited = list(objects_in(block.get("citations"))) if isinstance(block, dict) else []
            kept = [citation for citation in cited if not dangles(citation)]
            if kept == cited:
                return block
            return {**block, "citations": kept} if kept else without(block, "citations")

        def cleaned_item(item: Json) -> Json:
            content = item.get("content")
            return {**item, "content": [*map(cleaned, content)]} if isinstance(content, list) else item

        return [tuple(map(cleaned_item, unit)) for unit in units]

    def arrange(self, messages: Sequence[Message | None]) -> Sequence[int]:
        """Nothing may precede a summary."""
        order = rules.system_before_replies(messages)
        first = next((at for at, message in enumerate(messages) if message), 0)
        if first and (summary := messages[first]) and _is_summary(summary):
            end = first + 1 + bool(summary.calls)
            return [*order[first:end], *order[:first], *order[end:]]
        return order

    def repeats_a_request(self, body: Json) -> bool:
        return bool(body.get("fallback_credit_token") or optional(body, "resumption", dict).get("token"))

    def asks_for_summary(self, body: Json) -> bool:
        return bool(body.get("compaction"))

    def place_markers(self, body: Json, units: list[Unit], marks: Marks) -> None:
        """Nothing is cached unasked, and only up to a marker."""
        if marks.end is not None and not body.get("cache_control"):
            if _takes_automatic_marker(body):
                body["cache_control"] = dict(EPHEMERAL)
            else:
                self._mark(body, units, marks.end, EPHEMERAL)
        super().place_markers(body, units, marks)
        if marks.task is not None:
            self._mark(body, units, marks.task, None)

    def caching_all_but_last(self, body: Json) -> Json:
        body = without(body, "cache_control")
        *before, last = body["messages"]
        if before and len(self.all_markers(body, body["messages"])) < MARKER_LIMIT:
            body["messages"] = [*before[:-1], self.with_marker(before[-1], EPHEMERAL), last]
        return body

    def deferring(self, listed: list[Json], own: list[Json], deferred: list[Json], loaded: list[Json]) -> list[Json]:
        if own and (markers := self.markers_in([*listed, *deferred, *loaded])):  # A deferred tool cannot carry one.
            own = [*own[:-1], {**own[-1], "cache_control": markers[-1]}]
            listed, deferred, loaded = ([*map(unmarked, tools)] for tools in (listed, deferred, loaded))
        return listed + own + loaded + [{**tool, "defer_loading": True} for tool in deferred]

    def loading(self, unit: Unit, call_id: str, tools: Sequence[Tool]) -> Unit:
        references = [{"type": "tool_reference", "tool_name": tool.name} for tool in tools]
        blocks = [{**b, "content": references} if b.get("tool_use_id") == call_id else b for b in unit[0]["content"]]
        return ({**unit[0], "content": blocks},)

    def continued(self, body: Json, items: Sequence[Json], responses: Sequence[Json]) -> Json:
        """A marker at the old end moves to the new one, or each round would pay in full for those before it."""
        *earlier, last = self.items(body)
        if isinstance(blocks := last.get("content"), list) and blocks and (marker := blocks[-1].get("cache_control")):
            last = {**last, "content": [*blocks[:-1], unmarked(blocks[-1])]}
            items = [*items[:-1], self.with_marker(items[-1], marker)]
        # A token is spent by the first round.
        body = {**without(body, "fallback_credit_token"), "messages": [*earlier, last, *items]}
        if resumption := body.get("resumption"):
            body["resumption"] = without(resumption, "token")
        for response in responses:  # Unless it is named, the provider starts an empty container for code.
            if container := response.get("container"):
                asked = body.get("container")
                body["container"] = {**asked, "id": container["id"]} if isinstance(asked, dict) else container["id"]
        return body

    def forbidding_calls(self, body: Json) -> Json:
        return {**body, "tool_choice": {"type": "none"}}

    def with_schema(self, body: Json, name: str, schema: Json) -> Json:
        form = {"type": "json_schema", "schema": schema}
        return body | {"output_config": {**body.get("output_config", {}), "format": form}}

    def thinking(self, body: Json, budget: int | None) -> Json:
        return body | claudes_thinking(budget)

    def prewarming(self, body: Json) -> Json | None:
        # A thinking budget needs room to think in, and changing it would void the cache.
        if optional(body, "thinking", dict).get("type") == "enabled" or not self.leaves_tool_choice_free(body):
            return None
        is_final = self.asks_for_summary(body) or self.repeats_a_request(body)
        return None if is_final else {**without(body, "stream"), "max_tokens": 0}

    def holds_whole_history(self, body: Json) -> bool:
        return not body.get("thread")

    def call_item(self, call: Json) -> Json:
        return {"role": "assistant", "content": [call]}


def _is_summary(message: Message) -> bool:
    """Whether the provider compacted the history here. An attempt that failed has no content."""
    first = message.parts[0] if message.parts else None
    return isinstance(first, Opaque) and first.type == "compaction" and first.raw.get("content", "") is not None


def _takes_automatic_marker(body: Json) -> bool:
    """Whether a top-level `cache_control` is safe. Clouds may refuse it, and name their models in many ways."""
    model = str(body.get("model", ""))
    return "anthropic_version" not in body and model.startswith("claude") and "@" not in model


def _stand_ins(content: Any) -> tuple[Json, ...]:
    return tuple(_stand_in(block) for block in _citable(content))


def _citable(content: Any) -> Iterator[Json]:
    for block in objects_in([content] if isinstance(content, dict) else content):
        if block.get("type") not in ("document", "search_result"):
            yield from _citable(block.get("content"))
        elif isinstance(setting := block.get("citations"), dict) and setting.get("enabled"):
            yield block


def _stand_in(block: Json) -> Json:
    named: Json = {name: block[name] for name in ("type", "title", "citations") if name in block}
    if block["type"] == "document":
        return {**named, "source": {"type": "text", "media_type": "text/plain", "data": _GONE}}
    return {**named, "source": block.get("source"), "content": [{"type": "text", "text": _GONE}]}
