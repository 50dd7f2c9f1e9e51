"""A tool whose schema and argument checks both come from one Struct."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from foveal.errors import InputError
from foveal.sources.base import Caller, OwnTool
from foveal.wire.fields import repaired
from foveal.wire.model import Json, Tool

A = TypeVar("A", bound=msgspec.Struct)

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean", type(None): "null"}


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
