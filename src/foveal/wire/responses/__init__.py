"""OpenAI Responses. A reasoning item is read together with the item that follows it, so no cut can part them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from foveal.wire.blocks import data_url, read_block, read_content, read_result
from foveal.wire.dialect import Dialect, Edit, openai_usage
from foveal.wire.fields import objects_in, optional, required, to_json, without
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
    Tool,
    Traits,
    Usage,
)
from foveal.wire.responses.reply import ResponsesReply
from foveal.wire.units import Unit, Units

# Items that set up what follows, as a developer message does, and so are never cut.
STANDING_TYPES = ("additional_tools", "compaction", "compaction_trigger", "configuration_update", "mcp_list_tools")
TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output", "local_shell_call_output", "apply_patch_call_output")


class Responses(Dialect):
    api, route = "responses", "/responses"
    reply, reply_field, limit_field = ResponsesReply, "output", "max_output_tokens"
    list_field = "input"
    system_field = "instructions"
    text_type = "input_text"
    loads_tools, pairs_at_once = True, False
    reply_spans_items = takes_schema = True

    def signs(self, body: Json) -> Iterator[bool]:
        yield "messages" not in body and bool(body.keys() & {"input", "prompt", "previous_response_id", "conversation"})

    def violations(self, request: Request) -> Iterator[str]:
        yield from super().violations(request)
        kinds = [_type(message) for message in request.messages]
        for index, (kind, following) in enumerate(pairwise([*kinds, ""])):
            if kind == "reasoning":
                yield f"message {index}: a reasoning item lacks the item that followed it"
            if kind == following == "configuration_update":
                yield f"message {index}: two configuration updates are adjacent"

    def new_fields(self, max_tokens: int, *, goes_on: bool = False) -> Json:
        return {"max_output_tokens": max_tokens, "store": False}

    def items(self, body: Json) -> Sequence[Json]:
        items = body.get("input")
        if isinstance(items, str):
            return [{"role": "user", "content": items}]
        return [] if items is None else super().items(body)  # A stored prompt needs no input.

    def units(self, items: Sequence[Json]) -> Units:
        """Reasoning belongs with the item that it led to."""
        kinds = [item.get("type") if isinstance(item, dict) else getattr(item, "type", None) for item in items]
        if "reasoning" not in kinds:
            return super().units(items)
        led_to = [at for at, kind in enumerate(kinds[:-1], 1) if kind == "reasoning"]
        # A reply may have been cut short after its reasoning.
        joined = {at for at in led_to if not isinstance(items[at], dict) or _role(items[at]) == "assistant"}
        return Units(items, [at for at in range(len(items) + 1) if at not in joined])

    def is_system(self, unit: Unit) -> bool:
        return super().is_system(unit) or (isinstance(item := unit[-1], dict) and item.get("type") in STANDING_TYPES)

    def read_message(self, unit: Unit) -> Message:
        item = unit[-1]
        role = self.read_role(item) if _is_message(item) else _role(item)
        return Message(role, tuple(part for each in unit for part in _read_item(each)), unit)

    def write_message(self, message: Message) -> list[Json]:
        items: list[Json] = [
            {"type": "function_call_output", "call_id": result.call_id, "output": _output(result)}
            for result in message.results
        ]
        media = [block for part in message.parts if isinstance(part, Media) and (block := _media_block(part))]
        if media or message.text:
            text = [{"type": "input_text", "text": message.text}] if message.text else []
            role = "user" if message.role == "tool" else message.role
            items.append({"type": "message", "role": role, "content": [*text, *media] if media else message.text})
        items += (
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.calls
        )
        return items

    def write_tool(self, tool: Tool) -> Json:
        described = {"description": tool.description} if tool.description else {}
        deferred = {"defer_loading": True} if tool.deferred else {}
        schema = tool.schema or {"type": "object"}
        return {"type": "function", "name": tool.name, **described, "parameters": schema, "strict": False, **deferred}

    def reply_items(self, response: Json) -> list[Json]:
        return optional(response, "output", list)

    def read_usage(self, usage: Json) -> Usage:
        return openai_usage(usage, "input_tokens", "output_tokens")

    def usage_in(self, response: Json) -> Usage | None:
        calls = (item for item in objects_in(response.get("output")) if item.get("type") == "web_search_call")
        searches = sum(optional(call, "action", dict).get("type", "search") == "search" for call in calls)
        return replace(usage, searches=searches) if (usage := super().usage_in(response)) else None

    def result_field(self, item: Json) -> str | None:
        return "output" if item.get("type") in (*TEXT_OUTPUTS, "shell_call_output") else None

    def edit(self, unit: Unit, edit: Edit) -> Unit:
        item = unit[-1]
        if item.get("type") != "shell_call_output":
            return super().edit(unit, edit)
        *earlier, last = item["output"] or [{}]
        if edit.replaces == "nothing":
            return ({**item, "output": [*earlier, {**last, "stdout": f"{last.get('stdout', '')}\n\n{edit.text}"}]},)
        silent = [{**chunk, "stdout": "", "stderr": ""} for chunk in earlier]
        return ({**item, "output": [*silent, {**last, "stdout": edit.text, "stderr": ""}]},)

    def traits(self, message: Message) -> Traits:
        traits, item = super().traits(message), message.items[-1]
        if isinstance(message.parts[-1] if message.parts else None, Opaque) and not _is_message(item):
            answered = item.get("approval_request_id")
            opens, closes = ((str(each),) if each else () for each in (item.get("id"), answered))
            return replace(traits, opens=opens, closes=closes, is_compaction=_type(message) == "compaction")
        if program := optional(item, "caller", dict).get("caller_id"):
            ids = (*traits.opens, *traits.closes)
            return replace(traits, closes=(*traits.closes, str(program)), from_code=ids, awaits_provider=True)
        return replace(traits, running=traits.opens) if item.get("async") else traits

    def arrange(self, messages: Sequence[Message | None]) -> Sequence[int]:
        """Of two settings that a cut has brought together, the later holds. Notes go after the provider's summary."""
        kinds = {at: _type(each) for at, each in enumerate(messages) if each and each.role == "system"}
        if not kinds:
            return range(len(messages))
        summary = max((at for at, kind in kinds.items() if kind == "compaction"), default=-1)
        order = sorted(range(len(messages)), key=lambda at: summary + 0.5 if at < summary and not messages[at] else at)
        return [
            at for at, then in pairwise([*order, -1]) if not kinds.get(at) == kinds.get(then) == "configuration_update"
        ]

    def asks_for_summary(self, body: Json) -> bool:
        return any(item.get("type") == "compaction_trigger" for item in objects_in(self.items(body)[-1:]))

    def loading(self, unit: Unit, call_id: str, tools: Sequence[Tool]) -> Unit:
        return (*unit, {"type": "additional_tools", "role": "developer", "tools": [tool.raw for tool in tools]})

    def chain_link(self, body: Json) -> str:
        return str(body.get("previous_response_id") or "")

    def relinked(self, body: Json, response_id: str, items: Sequence[Json]) -> Json:
        return {**body, "previous_response_id": response_id, "input": [*items, *self.items(body)]}

    def link_ids(self, body: Json, responses: Sequence[Json]) -> list[str]:
        return [each["id"] for each in responses if "id" in each] if body.get("store") is not False else []

    def with_schema(self, body: Json, name: str, schema: Json) -> Json:
        form = {"type": "json_schema", "name": name, "strict": True, "schema": schema}
        return body | {"text": {**body.get("text", {}), "format": form}}

    def prewarming(self, body: Json) -> Json | None:
        if self.asks_for_summary(body):
            return None
        options = {**(body.get("prompt_cache_options") or {}), "prewarm": True}
        return {**without(body, "stream", "stream_options"), "prompt_cache_options": options}

    def holds_whole_history(self, body: Json) -> bool:
        if body.get("previous_response_id") or body.get("conversation"):
            return False
        return "item_reference" not in [item.get("type") for item in self.items(body) if isinstance(item, dict)]


def _type(message: Message) -> str:
    return str(message.items[-1].get("type")) if message.items else ""


def _is_message(item: Json) -> bool:
    return item.get("type") == "message" or (item.get("type") is None and ("content" in item or "id" not in item))


def _pairs_by_call_id(item: Json) -> bool:
    return bool(item.get("call_id")) and item.get("execution") != "server"


def _role(item: Json) -> Role:
    kind = item.get("type")
    if _is_message(item):
        return "assistant" if item.get("role") == "assistant" else "user"
    if kind in STANDING_TYPES:
        return "system"
    if kind in TEXT_OUTPUTS or (str(kind).endswith("_output") and _pairs_by_call_id(item)):
        return "tool"
    return "user" if kind == "mcp_approval_response" else "assistant"


def _read_item(item: Json) -> list[Part]:
    kind = optional(item, "type", str)
    if _is_message(item):
        return read_content(item, "content")
    if kind == "reasoning":
        blocks = [*optional(item, "summary", list), *optional(item, "content", list)]
        text = "\n".join(str(block.get("text", "")) for block in blocks if isinstance(block, dict))
        return [Reasoning(text, optional(item, "encrypted_content", str))]
    if kind in ("function_call", "custom_tool_call"):
        arguments = optional(item, "arguments" if kind == "function_call" else "input", str)
        return [Call(required(item, "call_id", str), required(item, "name", str), arguments)]
    if kind in TEXT_OUTPUTS:
        # An output may answer no call, as a message from another thread does. A local shell's pairs by `id`.
        fallback = optional(item, "id", str) if kind == "local_shell_call_output" else ""
        return [read_result(optional(item, "call_id", str) or fallback, item, "output")]
    if not _pairs_by_call_id(item):
        return [Opaque(kind, item)]
    call_id = required(item, "call_id", str)
    if kind.endswith("_output"):
        return [_read_built_in_output(call_id, item)]
    rest = {key: value for key, value in item.items() if key not in ("type", "id", "call_id", "status")}
    return [Call(call_id, kind.removesuffix("_call"), to_json(rest))]


def _read_built_in_output(call_id: str, item: Json) -> Result:
    output = item.get("output")
    if item["type"] == "shell_call_output" and isinstance(output, list):
        chunks = [chunk for chunk in output if isinstance(chunk, dict)]
        text = "\n".join(str(chunk[stream]) for chunk in chunks for stream in ("stdout", "stderr") if chunk.get(stream))
        return Result(call_id, text, any(optional(chunk, "outcome", dict).get("exit_code") for chunk in chunks))
    if isinstance(output, dict) and isinstance(screenshot := read_block(output), Media):
        return Result(call_id, "", extras=(screenshot,))
    return Result(call_id, "", extras=(Opaque(item["type"], item),))


def _output(result: Result) -> str | list[Json]:
    media = [block for extra in result.extras if isinstance(extra, Media) and (block := _media_block(extra))]
    return [{"type": "input_text", "text": result.text}, *media] if media else result.text


def _media_block(media: Media) -> Json | None:
    if media.kind == "image":
        return {"type": "input_image", "image_url": data_url(media), "detail": media.detail or "auto"}
    if media.kind == "pdf":
        return {"type": "input_file", "filename": "document.pdf", "file_data": data_url(media)}
    return None
