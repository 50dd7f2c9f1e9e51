"""Anthropic Messages."""

from collections.abc import Iterator, Sequence

from foveal.wire.blocks import arguments_of, media_type, read_content
from foveal.wire.dialect import Dialect, Edit, claudes_thinking, tokens_in
from foveal.wire.fields import FieldError, objects_in, optional, without
from foveal.wire.markers import EPHEMERAL, MARKER_LIMIT, Marks, count_markers, marked, unmarked
from foveal.wire.messages import citations, rules
from foveal.wire.messages.reply import MessagesReply
from foveal.wire.model import Call, Json, Media, Message, Opaque, Part, Request, Result, Text, Tool, Traits, Usage
from foveal.wire.rules import system_before_replies
from foveal.wire.units import Unit

REASONING_TYPES = ("thinking", "redacted_thinking")
_OWN_FIELDS = {"system", "anthropic_version", "stop_sequences", "output_config", "mcp_servers", "cache_control"}
_OWN_BLOCKS = ("tool_use", "tool_result", *REASONING_TYPES, "image", "document", "server_tool_use")


class Messages(Dialect):
    api, route, maker = "messages", "/messages", "anthropic"
    reply, reply_field, limit_field = MessagesReply, "content", "max_tokens"
    system_field = "system"
    most_bytes = 32_000_000
    strips_reasoning = loads_tools = joins_replies = takes_schema = True
    caches_unasked = False

    def signs(self, body: Json) -> Iterator[bool]:
        if "messages" in body:
            yield False
            yield not next(objects_in(body.get("tools")), {"custom": 0}).keys() & {"function", "custom"}
            blocks = (block for item in objects_in(body["messages"]) for block in objects_in(item.get("content")))
            yield any(block.get("type") in _OWN_BLOCKS for block in blocks)
            yield bool(body.keys() & _OWN_FIELDS)
            yield "claude" in str(body.get("model")) and "max_tokens" in body

    def violations(self, request: Request) -> Iterator[str]:
        yield from super().violations(request)
        yield from rules.violations(request)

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
            stand_ins=citations.stand_ins(blocks),
            lapses=item.get("clear_at") == "next_user_message",
            is_compaction=_is_summary(message),
            restarts=_is_summary(message),
        )

    def edit(self, unit: Unit, edit: Edit) -> Unit:
        (item,) = super().edit(unit, edit)
        if edit.replaces != "all" or not (left := citations.stand_ins(unit[0]["content"][edit.part : edit.part + 1])):
            return (item,)
        before, (block, *after) = item["content"][: edit.part], item["content"][edit.part :]
        edited = [{**block, "content": [*left, *block["content"]]}] if self.result_field(block) else [*left, block]
        return ({**item, "content": [*before, *edited, *after]},)

    def without_dangling(self, units: list[Unit]) -> list[Unit]:
        return citations.without_dangling(units)

    def arrange(self, messages: Sequence[Message | None]) -> Sequence[int]:
        """Nothing may precede a summary."""
        order = system_before_replies(messages)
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
        if before and count_markers(body, body["messages"], self) < MARKER_LIMIT:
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
            items = [*items[:-1], marked(items[-1], marker, self)]
        body = {**body, "messages": [*earlier, last, *items]}
        body.pop("fallback_credit_token", None)  # A token is spent by the first round.
        if resumption := body.get("resumption"):
            body["resumption"] = {name: value for name, value in resumption.items() if name != "token"}
        for response in responses:  # Unless it is named, the provider starts an empty container for code.
            if container := response.get("container"):
                asked = body.get("container")
                body["container"] = {**asked, "id": container["id"]} if isinstance(asked, dict) else container["id"]
        return body

    def with_results(self, owed: Sequence[Result], theirs: Unit) -> list[Json]:
        ours, *rest = super().with_results(owed, theirs)
        if rest and rest[0].get("role") == "user" and isinstance(rest[0]["content"], list | tuple):
            return [{**rest[0], "content": [*ours["content"], *rest[0]["content"]]}]  # One message holds them all.
        return [ours, *rest]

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


def _block(part: Part) -> Json | None:
    match part:
        case Text(text) if text.strip():
            return {"type": "text", "text": text}
        case Call(call_id, name, arguments):
            return {"type": "tool_use", "id": call_id, "name": name, "input": arguments_of(arguments)}
        case Result(call_id, text, failed, extras):
            content = [block for extra in (Text(text), *extras) if (block := _block(extra))] if extras else text
            flag = {"is_error": True} if failed else {}
            return {"type": "tool_result", "tool_use_id": call_id, "content": content, **flag}
        case Media("image" | "pdf" as kind, data, reference):
            inline = {"type": "base64", "media_type": media_type(part), "data": data}
            source = inline if data else {"type": "url", "url": reference}
            return {"type": "image" if kind == "image" else "document", "source": source}
        case Opaque("tool_reference", raw):
            return raw
    return None
