"""A tool whose schema and argument checks both come from one Struct."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from foveal.errors import InputError
from foveal.sources.base import Caller, OwnTool
from foveal.wire.fields import repaired
from foveal.wire.model import Json, Tool

A = TypeVar("A", bound=msgspec.Struct)


def typed_tool(name: str, description: str, arguments: type[A], run: Callable[[A, Caller], str]) -> OwnTool:
    def checked(given: Json, caller: Caller) -> str:
        # Models send null for what they mean to leave out, and numbers as strings.
        stated = {key: value for key, value in repaired(given).items() if value is not None}
        if unknown := stated.keys() - arguments.__struct_fields__:
            raise InputError(f"{name} takes {', '.join(arguments.__struct_fields__)}, but not {min(unknown)[:40]!r}.")
        try:
            values = msgspec.convert(stated, arguments, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"The arguments of {name} are wrong: {error}.") from None
        return run(values, caller)

    return OwnTool(Tool(name, description, _schema(arguments)), checked)


def _schema(arguments: type[msgspec.Struct]) -> Json:
    """Without titles and defaults, which would be paid for on every call."""
    (full,) = msgspec.json.schema_components([arguments])[1].values()
    properties = {
        name: {key: value for key, value in field.items() if key != "default"}
        for name, field in full["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": full["required"]}
