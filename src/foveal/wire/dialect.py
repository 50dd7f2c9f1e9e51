"""What a wire format must be able to do, and the parts that all three do alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from msgspec import Struct

from foveal.wire.blocks import MARKER_KEYS, as_blocks, plus_text, with_text
from foveal.wire.fields import FieldError, expect, inside, optional, plain
from foveal.wire.model import Api, Call, Json, Message, Opaque, Request, Role, Tool, Usage
from foveal.wire.tools import read_tools
from foveal.wire.units import Unit, Units


class Edit(Struct, frozen=True):
    """A change to one part of a user or tool message. The model's own messages are never edited."""

    part: int
    text: str
    replaces: Literal["text", "all", "nothing"] = "text"
    """`text` leaves a result's media in place, `all` removes that too, and `nothing` appends."""


class Dialect(ABC):
    api: ClassVar[Api]
    list_field: ClassVar[str] = "messages"
    system_field: ClassVar[str] = ""
    text_type: ClassVar[str] = "text"
    marker_key: ClassVar[str] = "prompt_cache_breakpoint"
    strips_reasoning: ClassVar[bool] = False
    """Whether voided reasoning must be taken out. Responses drops its own, and refuses a call parted from it."""
    roles: ClassVar[dict[str, Role]] = {
        "system": "system",
        "developer": "system",
        "user": "user",
        "assistant": "assistant",
    }

    @abstractmethod
    def read_message(self, unit: Unit) -> Message: ...

    @abstractmethod
    def write_message(self, message: Message) -> list[Json]:
        """Wire items for a message built in code or read from another format. What has no equivalent is left out."""

    @abstractmethod
    def write_tool(self, tool: Tool) -> Json: ...

    @abstractmethod
    def reply_items(self, response: Json) -> list[Json]:
        """The items that a client adds to its history for this response."""

    @abstractmethod
    def read_usage(self, usage: Json) -> Usage: ...

    @abstractmethod
    def result_field(self, item: Json) -> str | None:
        """Where an item or block that is a result keeps its content, if that is content Foveal can edit."""

    def items(self, body: Json) -> Sequence[Json]:
        items = body.get(self.list_field)
        return items if isinstance(items, tuple) else expect(items, list, self.list_field)

    def units(self, items: Sequence[Json]) -> Units:
        return Units(items, range(len(items) + 1))

    def read_units(self, units: Units, index: int) -> Message:
        """`units[index]` as a message that shares nothing with the caller's."""
        try:
            return self.read_message(tuple(expect(item, dict) for item in plain(units[index])))
        except FieldError as error:
            raise error.under(f"{self.list_field}[{units.edges[index + 1] - 1}]") from None

    def read_items(self, items: Sequence[Json]) -> list[Message]:
        units = self.units(items)
        return [self.read_units(units, index) for index in range(len(units))]

    def read_system(self, body: Json) -> tuple[Message, ...]:
        """The system prompt, where the format keeps it outside the list."""
        if not (prompt := body.get(self.system_field)):
            return ()
        try:
            return (Message("system", self.read_message(({"role": "system", "content": plain(prompt)},)).parts),)
        except FieldError as error:
            raise FieldError(self.system_field + error.path.removeprefix("content"), error.problem) from None

    def read(self, body: Json) -> Request:
        messages = self.read_items(self.items(body))
        opening = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
        with inside("tools"):
            definitions = plain(body.get("tools") or [])
        return Request(
            api=self.api,
            model=optional(body, "model", str),
            system=(*self.read_system(body), *messages[:opening]),
            tools=read_tools(expect(definitions, list, "tools")),
            messages=tuple(messages[opening:]),
            body=body,
        )

    def write(self, request: Request) -> Json:
        """The body for a request. Whatever was read from this format is written as it came."""
        native = request.api == self.api
        body = dict(request.body) if native else {}
        if request.model:
            body["model"] = request.model
        listed = [*request.system, *request.messages]
        if self.system_field:
            prompts = [message for message in request.system if not (native and message.items)]
            listed = [message for message in request.system if native and message.items] + list(request.messages)
            if prompts and tuple(prompts) != self.read_system(body):
                body[self.system_field] = "\n\n".join(message.text for message in prompts)
        items = [item for m in listed for item in (m.items if native and m.items else self.write_message(m))]
        if self.list_field not in body or items != list(self.items(body)):
            body[self.list_field] = items
        if request.tools != read_tools(body.get("tools") or ()):
            body["tools"] = [tool.raw if native and tool.raw else self.write_tool(tool) for tool in request.tools]
        return body

    def is_system(self, unit: Unit) -> bool:
        return isinstance(item := unit[-1], dict) and item.get("role") in ("system", "developer")

    def read_role(self, item: Json) -> Role:
        role = item.get("role")
        if not isinstance(role, str) or role not in self.roles:
            raise FieldError("role", f"must be one of {', '.join(self.roles)}, but is {str(role)[:40]!r}")
        return self.roles[role]

    def edit(self, unit: Unit, edit: Edit) -> Unit:
        *before, item = unit
        if self.result_field(item) or not isinstance(item.get("content"), list | tuple):
            return (*before, self._edit_field(item, self.result_field(item) or "content", edit))
        blocks = list(item["content"])
        block = blocks[edit.part]
        if field := self.result_field(block):
            blocks[edit.part] = self._edit_field(block, field, edit)
        else:
            blocks[edit.part : edit.part + 1] = as_blocks(self._edited([block], edit), self.text_type)
        return (*before, {**item, "content": blocks})

    def _edit_field(self, parent: Json, field: str, edit: Edit) -> Json:
        return {**parent, field: self._edited(parent.get(field), edit)}

    def _edited(self, content: Any, edit: Edit) -> str | list[Json]:
        if edit.replaces == "nothing":
            return plus_text(content, edit.text, self.text_type)
        return with_text(content, edit.text, self.text_type, keep_media=edit.replaces == "text")

    def without_reasoning(self, unit: Unit) -> Unit:
        """The message with its bound reasoning removed. Empty if it held nothing else."""
        return unit

    def editable(self, message: Message) -> bool:
        return message.role == "user" or (message.role == "tool" and bool(self.result_field(message.items[-1])))

    def holds_whole_history(self, body: Json) -> bool:
        """False when the provider keeps earlier turns itself, beyond Foveal's reach."""
        return True

    def leaves_tool_choice_free(self, body: Json) -> bool:
        """Whether the model may call any declared tool or answer in prose, as it likes."""
        choice = body.get("tool_choice") or "auto"
        if (choice.get("type") if isinstance(choice, dict) else choice) != "auto":
            return False
        nested = (body.get(name) for name in ("output_config", "text"))
        formats = [body.get("response_format"), body.get("output_format")]
        formats += (options.get("format") for options in nested if isinstance(options, dict))
        structured = any(isinstance(shape, dict) and shape.get("type") != "text" for shape in formats)
        return not structured and body.get("n") in (None, 1)

    def forbidding_calls(self, body: Json) -> Json:
        """The request with its tools still declared, since the history may call them, but none to be called now."""
        return {**body, "tool_choice": {"type": "none"} if self.api == "messages" else "none"}

    def reply_limit(self, body: Json) -> int:
        limits = (body.get(name) for name in ("max_tokens", "max_completion_tokens", "max_output_tokens"))
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), 0)

    def billed_prompt(self, response: Json) -> int:
        """The size of the prompt as billed, or 0. A provider that ran tools of its own adds up all its rounds."""
        usage = optional(response, "usage", dict)
        parts = (part for reply in self.read_items(self.reply_items(response)) for part in reply.parts)
        ran_tools = any(isinstance(part, Opaque) and part.type.endswith(("_use", "_call")) for part in parts)
        return 0 if ran_tools or len(optional(usage, "iterations", list)) > 1 else self.read_usage(usage).input

    def read_call(self, call: Json) -> Call | None:
        """A tool call as a response carries it."""
        return next(iter(self.read_message((self.call_item(call),)).calls), None)

    def call_item(self, call: Json) -> Json:
        return call


def unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key not in MARKER_KEYS}


def tokens_in(usage: Json, *path: str) -> int:
    """A count in a usage report, where any level may be absent or null."""
    value: Any = usage
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    try:
        return int(value or 0)
    except (TypeError, ValueError, OverflowError):
        raise FieldError(".".join(("usage", *path)), f"must be a number, but is {str(value)[:40]!r}") from None


def openai_usage(usage: Json, prompt: str, reply: str) -> Usage:
    details = f"{prompt}_details"
    return Usage(
        input=tokens_in(usage, prompt),
        output=tokens_in(usage, reply),
        cache_read=tokens_in(usage, details, "cached_tokens"),
        cache_write=tokens_in(usage, details, "cache_write_tokens"),
        cache_write_long=tokens_in(usage, details, "cache_write_tokens_details", "ttl_12h_tokens"),
        reasoning=tokens_in(usage, f"{reply}_details", "reasoning_tokens"),
    )
