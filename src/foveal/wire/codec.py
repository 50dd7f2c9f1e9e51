"""Reading a format's JSON into typed values, and writing it back. The defaults are what most formats do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar, TypeAlias

from foveal.wire.fields import FieldError, expect, inside, listed, optional, plain
from foveal.wire.model import Api, Call, Json, Message, Opaque, Request, Role, Tool, Usage
from foveal.wire.tools import read_tools

Unit: TypeAlias = tuple[Json, ...]
"""The wire items of one `Message`."""


class Units(Sequence[Unit]):
    """A request's list of items, seen as messages.

    No unit is made until it is asked for: thousands held on every call would keep the garbage collector busy.
    """

    def __init__(self, items: Sequence[Json], edges: Sequence[int]) -> None:
        """`edges` holds where each unit begins, and then where the last one ends."""
        self._items, self.edges = items, edges

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: int) -> Unit:  # type: ignore[override]
        index = range(len(self))[index]
        return tuple(self._items[self.edges[index] : self.edges[index + 1]])

    def __iter__(self) -> Iterator[Unit]:
        items, edges = self._items, self.edges
        if edges[-1] - edges[0] == len(self):
            return zip(islice(items, edges[0], edges[-1]))
        return map(tuple, map(items.__getitem__, map(slice, edges, edges[1:])))

    def between(self, start: int, end: int | None = None) -> "Units":
        return Units(self._items, self.edges[start : None if end is None else max(start, end) + 1])

    @property
    def items(self) -> Sequence[Json]:
        return self._items[self.edges[0] : self.edges[-1]]


class Codec(ABC):
    api: ClassVar[Api]
    list_field: ClassVar[str] = "messages"
    system_field: ClassVar[str] = ""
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

    def model_of(self, body: Json, path: str = "") -> str:
        return optional(body, "model", str)

    def tools_in(self, body: Json) -> Any:
        return body.get("tools") or []

    def with_tools(self, body: Json, definitions: Sequence[Json]) -> Json:
        return {**body, "tools": definitions}

    def read_tools(self, body: Json) -> tuple[Tool, ...]:
        with inside("tools"):
            definitions = plain(self.tools_in(body))
        return read_tools(listed(definitions, "tools"))

    def items(self, body: Json) -> Sequence[Json]:
        return listed(body.get(self.list_field), self.list_field)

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

    def spelling(self, body: Json, field: str) -> str:
        """The field's name in this request, where the format allows more than one."""
        return field

    def system_key(self, body: Json) -> str:
        return self.spelling(body, self.system_field)

    def write_system(self, text: str) -> Any:
        return text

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
        return Request(
            api=self.api,
            model=self.model_of(body),
            system=(*self.read_system(body), *messages[:opening]),
            tools=self.read_tools(body),
            messages=tuple(messages[opening:]),
            body=body,
        )

    def write(self, request: Request) -> Json:
        """The body for a request. Whatever was read from this format is written as it came."""
        native = request.api == self.api
        body = dict(request.body) if native else {}
        if request.model:
            body["model"] = request.model
        messages = [*request.system, *request.messages]
        if self.system_field:
            prompts = [message for message in request.system if not (native and message.items)]
            messages = [message for message in request.system if native and message.items] + list(request.messages)
            if prompts and tuple(prompts) != self.read_system(body):
                body[self.system_key(body)] = self.write_system("\n\n".join(message.text for message in prompts))
        items = [item for m in messages for item in (m.items if native and m.items else self.write_message(m))]
        if self.list_field not in body or items != list(self.items(body)):
            body[self.list_field] = items
        if request.tools == self.read_tools(body):
            return body
        return self.with_tools(body, [t.raw if native and t.raw else self.write_tool(t) for t in request.tools])

    def is_system(self, unit: Unit) -> bool:
        return isinstance(item := unit[-1], dict) and item.get("role") in ("system", "developer")

    def read_role(self, item: Json) -> Role:
        role = item.get("role")
        if not isinstance(role, str) or role not in self.roles:
            raise FieldError("role", f"must be one of {', '.join(self.roles)}, but is {str(role)[:40]!r}")
        return self.roles[role]

    def usage_in(self, response: Json) -> Usage | None:
        return self.read_usage(usage) if (usage := optional(response, "usage", dict)) else None

    def billed_prompt(self, response: Json) -> int:
        """The size of the prompt as billed, or 0. A provider that ran tools of its own adds up all its rounds."""
        parts = (part for reply in self.read_items(self.reply_items(response)) for part in reply.parts)
        ran_tools = any(isinstance(part, Opaque) and part.type.endswith(("_use", "_call")) for part in parts)
        is_sum = len(optional(optional(response, "usage", dict), "iterations", list)) > 1
        return 0 if ran_tools or is_sum else (self.usage_in(response) or Usage()).input

    def read_call(self, call: Json) -> Call | None:
        """A tool call as a response carries it."""
        return next(iter(self.read_message((self.call_item(call),)).calls), None)

    def call_item(self, call: Json) -> Json:
        return call
