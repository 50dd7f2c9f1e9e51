"""The one conversation type, whatever the provider.

Values are frozen. A message keeps the wire items it was read from, and those are what gets sent, so fields and
block types that Foveal does not know pass through untouched.
"""

from typing import Any, Literal, TypeAlias

from msgspec import Struct

Json: TypeAlias = dict[str, Any]
Api: TypeAlias = Literal["messages", "chat", "responses", "gemini", "converse"]
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
MediaKind: TypeAlias = Literal["image", "pdf", "audio", "video", "file"]


class Text(Struct, frozen=True):
    text: str


class Reasoning(Struct, frozen=True):
    """A thinking block or reasoning item. A seal (signature or ciphertext) may bind it to all that precedes it."""

    text: str
    seal: str = ""


class Media(Struct, frozen=True):
    kind: MediaKind
    data: str = ""
    """Base64, or empty when the request only refers to the content."""
    reference: str = ""
    detail: str = ""
    seconds: float = 0
    """The length of the clip, where the request selects one."""
    fps: float = 1
    """The frames of a video that the model is to see each second."""


class Opaque(Struct, frozen=True):
    """A block or item that Foveal carries without understanding it."""

    type: str
    raw: Json

    @property
    def ciphertext(self) -> str | None:
        return text if isinstance(text := self.raw.get("encrypted_content"), str) else None

    @property
    def image(self) -> Media | None:
        """The picture, if the provider drew one here."""
        data = self.raw.get("result")
        return Media("image", data) if self.type == "image_generation_call" and isinstance(data, str) else None

    @property
    def tool(self) -> str:
        """The provider's own tool that it calls, or comes from."""
        name = self.raw.get("name")
        return name if isinstance(name, str) else self.type.removesuffix("_tool_result").removesuffix("_call")

    @property
    def definitions(self) -> Any:
        """The tools that it declares outside the request's tool list, or None."""
        return self.raw.get("tools")

    @property
    def loaded_tool(self) -> str | None:
        """The deferred tool that it brings into view."""
        return self.raw.get("tool_name")


class Call(Struct, frozen=True):
    id: str
    name: str
    arguments: str
    """JSON text, or free text for a tool that takes none."""


class Result(Struct, frozen=True):
    call_id: str
    text: str
    failed: bool = False
    """The client flagged an error. An unflagged result may still report one in its text."""
    extras: tuple[Media | Opaque, ...] = ()


Part: TypeAlias = Text | Reasoning | Media | Opaque | Call | Result


class Message(Struct, frozen=True):
    """One wire message. Its role is `tool` when it holds results, and `system` also for developer messages."""

    role: Role
    parts: tuple[Part, ...]
    items: tuple[Json, ...] = ()
    """The wire form: one item, after any reasoning items that belong to it. Empty for a message built in code."""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def results(self) -> list[Result]:
        return [part for part in self.parts if isinstance(part, Result)]

    @property
    def is_bare(self) -> bool:
        """Whether it is only a role and content, with no setting beside them."""
        return all(item.keys() <= {"role", "content", "type"} for item in self.items)


class Traits(Struct, frozen=True):
    """What a format says about a message that bears on cutting it."""

    opens: tuple[str, ...] = ()
    """The ids of its calls, including those to the provider's own tools. `closes` has those it answers."""
    closes: tuple[str, ...] = ()
    is_editable: bool = True
    awaits_provider: bool = False
    """It calls one of the provider's own tools, and lacks the result."""
    running: tuple[str, ...] = ()
    """The calls that stay open after it, while the conversation goes on."""
    from_code: tuple[str, ...] = ()
    """The calls that the model's code made. Their results go to that code, and the model never reads them."""
    stand_ins: tuple[Json, ...] = ()
    """Blocks that must take its place if it is removed, because the provider numbers such blocks across the request."""
    lapses: bool = False
    """An instruction that holds only until the user next speaks."""
    is_compaction: bool = False
    """A summary that the provider made, which takes in any earlier one."""
    restarts: bool = False
    """The provider ignores all that comes before it."""


class Tool(Struct, frozen=True):
    name: str
    description: str = ""
    schema: Json = {}
    deferred: bool = False
    """Declared, but out of the model's view until a tool search finds it."""
    raw: Json | None = None
    """The wire form, or None for a tool built in code."""

    @property
    def is_function(self) -> bool:
        """Whether it was read from a request as a plain function, which the client runs."""
        return bool(self.raw and self.schema and self.raw.get("type") in (None, "custom", "function"))


class Request(Struct, frozen=True):
    api: Api
    model: str
    system: tuple[Message, ...]
    """The system prompt and the system or developer messages that open the list."""
    tools: tuple[Tool, ...]
    messages: tuple[Message, ...]
    body: Json = {}
    """The body it was read from, for every other field."""


class Usage(Struct, frozen=True):
    """Tokens billed for one call. `input` is the whole prompt: it includes what the cache read and wrote."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_long: int = 0
    """The part of `cache_write` that was written for the longer lifetime."""
    reasoning: int = 0
    """The part of `output` that was reasoning."""
    searches: int = 0
    """Web searches that the provider ran, which it bills by the query."""
    regional: int = 0
    """1 for a call that was held to one region, at a premium."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, field) + getattr(other, field) for field in self.__struct_fields__))
