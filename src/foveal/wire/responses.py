"""OpenAI Responses. A reasoning item is read together with the item that follows it, so no cut can part them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from uuid import uuid4

from msgspec.structs import replace

from foveal.wire.blocks import data_url, read_block, read_content, read_result
from foveal.wire.codec import Unit, Units
from foveal.wire.dialect import Dialect, Edit, openai_usage
from foveal.wire.events import Event, frame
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
from foveal.wire.reply import Reply, overlaid
from foveal.wire.tools import declared

# Items that set up what follows, as a developer message does, and so are never cut.
_SYSTEM_TYPES = ("additional_tools", "compaction", "compaction_trigger", "configuration_update", "mcp_list_tools")
_TEXT_OUTPUTS = tuple(f"{kind}_call_output" for kind in ("function", "custom_tool", "local_shell", "apply_patch"))
_OPENING = ("response.created", "response.queued", "response.in_progress")
_CLOSING = ("response.completed", "response.incomplete")


class ResponsesReply(Reply):
    """Output items, numbered across rounds, in events that are numbered too.

    The provider refuses a reasoning item that nothing follows. So one that led only to Foveal's calls is hidden
    with them, and in a stream it waits until it has words to show or an item of the client's follows it.
    """

    outputs = ("output_tokens", "output_tokens_details")
    in_total = ("input_tokens", "output_tokens")
    _id = ""
    """The first round's. A client refuses a stream whose id changes."""
    _sequence = 0

    def __init__(self) -> None:
        self._shown: list[Json] = []
        super().__init__()

    def begin(self, own: frozenset[str]) -> None:
        super().begin(own)
        self._items: dict[int, Json] = {}
        self._places: dict[int, int] = {}
        self._hidden: set[int] = set()
        self._waiting: list[tuple[Json, bytes]] = []
        self._ending: Json = {}

    def feed(self, event: Event) -> bytes:
        if (data := event.json()) is None:
            return event.raw
        kind = data.get("type")
        if kind in _OPENING:
            self._id, self.opened = self._id or data["response"].get("id", ""), True
            return b"" if self.altered else self._forward(data, event.raw)
        if kind in (*_CLOSING, "response.failed", "error"):
            return self._end(data, event.raw)
        if "output_index" in data or "item" in data:
            return self._item_event(data, event.raw)
        return self._forward(data, event.raw)

    def _item_event(self, data: Json, raw: bytes) -> bytes:
        item = data.get("item")
        index = data.get("output_index", len(self._items))
        data = {**data, "output_index": index}
        if data["type"] == "response.output_item.done" and item:
            self._items[index] = item
        if item and self._is_own(item):
            self._hidden.add(index)
            self.altered = True
        if index in self._hidden:
            return b""
        self._waiting.append((data, raw))
        silent = item.get("type") == "reasoning" if item else not data["type"].endswith(".delta")
        return b"" if silent and index not in self._places else self._release()

    def _release(self) -> bytes:
        events = []
        for data, raw in self._waiting:
            self.spoke = True
            place = self._places.setdefault(data["output_index"], len(self._shown))
            if place == len(self._shown):
                self._shown.append({})
            self._shown[place] = data.get("item") or self._shown[place]
            events.append(self._forward({**data, "output_index": place}, raw))
        self._waiting.clear()
        return b"".join(events)

    def _forward(self, data: Json, raw: bytes = b"") -> bytes:
        self._sequence += 1
        return raw if raw and not self.altered else frame({**data, "sequence_number": self._sequence - 1})

    def _end(self, data: Json, raw: bytes) -> bytes:
        self._ending, self.ended, self.held = data, True, raw
        response = data.get("response") or {}
        if data["type"] not in _CLOSING:
            self.error = {"error": response.get("error") or data.get("error") or data}
            if self.altered:
                self.held = self._forward({**data, "response": self._whole(response)} if response else data)
            return b""
        # Encrypted reasoning is final in each item's own event, and some servers leave the closing list empty.
        self.response = {**response, "output": [*self._items.values()] or response.get("output") or []}
        return b"" if self._hidden else self._release()

    def _whole(self, response: Json) -> Json:
        return {**response, "id": self._id or response.get("id"), "output": self._shown}

    def _is_own(self, item: Json) -> bool:
        return item.get("type") == "function_call" and item.get("name") in self.own

    def visible(self, response: Json) -> Json:
        output = [item for item in response["output"] if not self._is_own(item)]
        while output and len(output) < len(response["output"]) and output[-1].get("type") == "reasoning":
            output.pop()
        return {**response, "output": output}

    @classmethod
    def cut_short(cls, response: Json) -> bool:
        return response.get("status") not in ("completed", None)

    def comes_later(self, body: Json) -> bool:
        return bool(body.get("background"))

    def asks_client(self, items: Sequence[Json]) -> bool:
        return any(item.get("type") == "mcp_approval_request" for item in items)

    def join(self, responses: Sequence[Json]) -> Json:
        joined = overlaid(responses)
        if self.opened:
            return self._whole(joined)
        return {**joined, "output": [item for response in responses for item in response["output"]]}

    def say(self, text: str) -> tuple[Json, bytes]:
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "status": "completed"}
        within = {"item_id": item["id"], "content_index": 0}
        events: tuple[Json, ...] = (
            {"type": "response.output_item.added", "item": {**item, "status": "in_progress", "content": []}},
            {"type": "response.content_part.added", **within, "part": {**part, "text": ""}},
            {"type": "response.output_text.delta", **within, "delta": text, "logprobs": []},
            {"type": "response.output_text.done", **within, "text": text, "logprobs": []},
            {"type": "response.content_part.done", **within, "part": part},
            {"type": "response.output_item.done", "item": {**item, "content": [part]}},
        )
        self._waiting = [({**event, "output_index": -1}, b"") for event in events]
        return {"output": [events[-1]["item"]]}, self._release()

    def close(self, joined: Json) -> bytes:
        return self._forward({**self._ending, "response": joined})

    def fail(self, error: Json) -> bytes:
        # Codex reads only the first of these, and the SDK raises only for the second.
        failed = {"type": "response.failed", "response": self._whole({"status": "failed", "error": error})}
        return self._forward(failed) + self._forward({**error, "type": "error", "error": error})


class Responses(Dialect):
    api, route = "responses", "/responses"
    reply, reply_field, limit_field = ResponsesReply, "output", "max_output_tokens"
    list_field = "input"
    system_field = "instructions"
    text_type = "input_text"
    loads_tools, pairs_at_once = True, False
    reply_spans_items = takes_schema = True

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
        return super().is_system(unit) or (isinstance(item := unit[-1], dict) and item.get("type") in _SYSTEM_TYPES)

    def read_message(self, unit: Unit) -> Message:
        item = unit[-1]
        role = self.read_role(item) if _is_message(item) else _role(item)
        return Message(role, tuple(part for each in unit for part in _read_item(each)), unit)

    def write_message(self, message: Message) -> list[Json]:
        items: list[Json] = [
            {"type": "function_call_output", "call_id": result.call_id, "output": _output(result)}
            for result in message.results
        ]
        if (media := _media_blocks(message.parts)) or message.text:
            text = [{"type": "input_text", "text": message.text}] if message.text else []
            role = "user" if message.role == "tool" else message.role
            items.append({"type": "message", "role": role, "content": [*text, *media] if media else message.text})
        items += (
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.calls
        )
        return items

    def write_tool(self, tool: Tool) -> Json:
        deferred = {"defer_loading": True} if tool.deferred else {}
        return {"type": "function", **declared(tool, "parameters"), "strict": False, **deferred}

    def reply_items(self, response: Json) -> list[Json]:
        return optional(response, "output", list)

    def read_usage(self, usage: Json) -> Usage:
        return openai_usage(usage, "input_tokens", "output_tokens")

    def usage_in(self, response: Json) -> Usage | None:
        calls = (item for item in objects_in(response.get("output")) if item.get("type") == "web_search_call")
        searches = sum(optional(call, "action", dict).get("type", "search") == "search" for call in calls)
        return replace(usage, searches=searches) if (usage := super().usage_in(response)) else None

    def result_field(self, item: Json) -> str | None:
        return "output" if item.get("type") in (*_TEXT_OUTPUTS, "shell_call_output") else None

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
        if message.role == "tool" and not self.result_field(item):
            traits = replace(traits, is_editable=False)
        if isinstance(message.parts[-1] if message.parts else None, Opaque) and not _is_message(item):
            answered = item.get("approval_request_id")
            opens, closes = ((str(each),) if each else () for each in (item.get("id"), answered))
            return replace(traits, opens=opens, closes=closes, is_compaction=_type(message) == "compaction")
        if program := optional(item, "caller", dict).get("caller_id"):
            ids = (*traits.opens, *traits.closes)
            return replace(traits, closes=(*traits.closes, str(program)), from_code=ids, awaits_provider=True)
        return replace(traits, running=traits.opens) if item.get("async") else traits

    def arrange(self, messages: Sequence[Message | None]) -> Sequence[int]:
        """Of two adjacent configuration updates, only the later is sent. Notes go after the provider's summary."""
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
    if kind in _SYSTEM_TYPES:
        return "system"
    if kind in _TEXT_OUTPUTS or (str(kind).endswith("_output") and _pairs_by_call_id(item)):
        return "tool"
    return "user" if kind == "mcp_approval_response" else "assistant"


def _read_item(item: Json) -> list[Part]:
    kind = optional(item, "type", str)
    if _is_message(item):
        return read_content(item, "content")
    if kind == "reasoning":
        blocks = objects_in([*optional(item, "summary", list), *optional(item, "content", list)])
        text = "\n".join(str(block.get("text", "")) for block in blocks)
        return [Reasoning(text, optional(item, "encrypted_content", str))]
    if kind in ("function_call", "custom_tool_call"):
        arguments = optional(item, "arguments" if kind == "function_call" else "input", str)
        return [Call(required(item, "call_id", str), required(item, "name", str), arguments)]
    if kind in _TEXT_OUTPUTS:
        # An output may answer no call, as a message from another thread does. A local shell's pairs by `id`.
        fallback = optional(item, "id", str) if kind == "local_shell_call_output" else ""
        return [read_result(optional(item, "call_id", str) or fallback, item, "output")]
    if not _pairs_by_call_id(item):
        return [Opaque(kind, item)]
    call_id = required(item, "call_id", str)
    if kind.endswith("_output"):
        return [_read_built_in_output(call_id, item)]
    return [Call(call_id, kind.removesuffix("_call"), to_json(without(item, "type", "id", "call_id", "status")))]


def _read_built_in_output(call_id: str, item: Json) -> Result:
    output = item.get("output")
    if item["type"] == "shell_call_output" and isinstance(output, list):
        chunks = list(objects_in(output))
        text = "\n".join(str(chunk[stream]) for chunk in chunks for stream in ("stdout", "stderr") if chunk.get(stream))
        return Result(call_id, text, any(optional(chunk, "outcome", dict).get("exit_code") for chunk in chunks))
    if isinstance(output, dict) and isinstance(screenshot := read_block(output), Media):
        return Result(call_id, "", extras=(screenshot,))
    return Result(call_id, "", extras=(Opaque(item["type"], item),))


def _output(result: Result) -> str | list[Json]:
    media = _media_blocks(result.extras)
    return [{"type": "input_text", "text": result.text}, *media] if media else result.text


def _media_blocks(parts: Sequence[Part]) -> list[Json]:
    return [
        {"type": "input_image", "image_url": data_url(part), "detail": part.detail or "auto"}
        if part.kind == "image"
        else {"type": "input_file", "filename": "document.pdf", "file_data": data_url(part)}
        for part in parts
        if isinstance(part, Media) and part.kind in ("image", "pdf")
    ]
