"""How a source plugs into `Context`: text for the config region, and tools that Foveal answers itself."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Concatenate, Protocol, runtime_checkable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.wire.fields import repaired, well_formed
from foveal.wire.model import Json, Tool

USUAL_ROOM = 4_000
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean", type(None): "null"}


class Caller(Struct, frozen=True):
    """The conversation on whose behalf one of Foveal's tools runs."""

    scope: str = ""
    conversation: str = ""
    """The same on every call of one conversation."""
    room: int = USUAL_ROOM
    """The most tokens that the result should take."""
    regions: Mapping[str, tuple[int, int]] = {}
    """Tokens used and tokens guaranteed, for each of the five regions."""


class OwnTool(Struct, frozen=True):
    """A tool that Foveal declares and answers. `run` raises `InputError` to tell the model what to correct."""

    definition: Tool
    run: Callable[[Json, Caller], str]


class Briefing(Struct, frozen=True):
    """What a source puts in view, and what it had to leave out to fit."""

    text: str
    left_out: tuple[str, ...] = ()


class Source(Protocol):
    def tools(self) -> Sequence[OwnTool]:
        """The same definitions on every call, since a changed tool list empties the cache."""

    def brief(self, task: str, caller: Caller) -> Briefing:
        """Text of at most `caller.room` tokens. Asked for when a conversation starts, and again at each cut."""


@runtime_checkable
class Erasable(Protocol):
    """A source whose text a user may erase. Foveal asks before each call, and stops sending what has gone."""

    def erased(self, text: str, scope: str) -> set[str]:
        """The lines of `text` that have the form of this source's, but that it does not hold."""


def brief_all(sources: Sequence[Source], task: str, caller: Caller) -> Briefing:
    """If the sources do not all fit, each gets an equal part of the room, and the shorter ones lend what they leave."""
    room = caller.room
    briefings = [source.brief(task, caller) for source in sources] if room > 0 else []
    sizes = [count_text(briefing.text) + 2 for briefing in briefings]
    for rank, at in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__) if sum(sizes) > room else ()):
        if sizes[at] > (part := room // (len(sizes) - rank)):
            briefings[at] = sources[at].brief(task, replace(caller, room=max(0, part - 2)))
        room -= count_text(briefings[at].text) + 2
    text = "\n\n".join(briefing.text for briefing in briefings if briefing.text)
    return Briefing(well_formed(text), tuple(name for briefing in briefings for name in briefing.left_out))


def typed_tool(name: str, description: str, run: Callable[Concatenate[Caller, ...], str]) -> OwnTool:
    """A tool whose schema and argument checks both come from the parameters of `run` that follow the caller."""
    _, *parameters = signature(run).parameters.values()
    fields = [(p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default) for p in parameters]
    arguments = msgspec.defstruct(name, fields)

    def checked(given: Json, caller: Caller) -> str:
        # Models send null for what they mean to leave out, and numbers as strings.
        stated = {key: value for key, value in repaired(given).items() if value is not None}
        if unknown := stated.keys() - arguments.__struct_fields__:
            raise InputError(f"{name} takes {', '.join(arguments.__struct_fields__)}, but not {min(unknown)[:40]!r}.")
        try:
            values = msgspec.convert(stated, arguments, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"The arguments of {name} are wrong: {error}.") from None
        return run(caller, *msgspec.structs.astuple(values))

    return OwnTool(Tool(name, description, _schema(arguments)), checked)


def _schema(arguments: type[Struct]) -> Json:
    (full,) = msgspec.json.schema_components([arguments])[1].values()
    properties = {name: _field(field) for name, field in full["properties"].items()}
    return {"type": "object", "properties": properties, "required": full["required"]}


def _field(schema: Json) -> Json:
    """Without a default, which would be paid for on every call. Strict providers refuse an `enum` with no type."""
    field = {key: value for key, value in schema.items() if key != "default"}
    if "enum" in field:
        kinds = sorted({_JSON_TYPES[type(choice)] for choice in field["enum"]})
        field["type"] = kinds[0] if len(kinds) == 1 else kinds
    if isinstance(field.get("items"), dict):
        field["items"] = _field(field["items"])
    if "anyOf" in field:
        field["anyOf"] = [_field(option) for option in field["anyOf"]]
    return field
