"""Tool definitions, in the shapes that MCP and the APIs give them."""

from collections.abc import Iterable

from foveal.wire.fields import optional, read_each
from foveal.wire.model import Json, Tool


def read_tools(definitions: Iterable[Json]) -> tuple[Tool, ...]:
    """Every tool in a list of definitions, with namespaces opened."""
    return tuple(tool for tools in read_each(list(definitions), "tools", _read_definition) for tool in tools)


def _read_definition(raw: Json) -> Iterable[Tool]:
    if (kind := optional(raw, "type", str)) == "namespace":
        return read_tools(optional(raw, "tools", list))
    fields = nested if isinstance(nested := raw.get(kind), dict) else raw
    name = optional(fields, "name", str) or kind  # A provider's built-in tool may have only a type.
    description = optional(fields, "description", str)
    schema = next((key for key in ("input_schema", "inputSchema") if key in fields), "parameters")
    return [Tool(name, description, optional(fields, schema, dict), deferred=bool(raw.get("defer_loading")), raw=raw)]


def declared(tool: Tool, schema_field: str) -> Json:
    """The fields that a definition has in every format."""
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **described, schema_field: tool.schema or {"type": "object"}}


def only_reads(tool: Tool) -> bool | None:
    """What the tool's MCP hints say, or None if it has none."""
    raw = tool.raw or {}
    nested = raw.get(str(raw.get("type")))
    hints = raw.get("annotations") or (nested.get("annotations") if isinstance(nested, dict) else None)
    if not isinstance(hints, dict):
        return None
    if isinstance(hint := hints.get("readOnlyHint"), bool):
        return hint
    return False if hints.get("destructiveHint") is True else None
