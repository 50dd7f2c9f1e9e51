"""Plain histories: a list of messages, a request body, or an object with the list under a well-known name.

Each of the model's messages counts as a call. `call_times` (seconds) and `billed_input` (tokens) may stand beside the
list, with one entry for each call.
"""

from msgspec import Struct, convert

from foveal.logs.billing import reported
from foveal.logs.builder import Builder
from foveal.logs.decoding import Fields, fields_of, items_of, kind_of, objects
from foveal.logs.files import LogFile
from foveal.logs.recording import Recording
from foveal.wire.fields import FieldError, expect, optional
from foveal.wire.formats import dialect_of
from foveal.wire.model import Json, Usage
from foveal.wire.tools import read_tools

_LISTS = ("messages", "traj", "input")
_RESPONSES_ITEMS = ("reasoning", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")


class _CallFigures(Struct):
    call_times: list[float | None] | None = None
    billed_input: list[int | None] | None = None


def recognises(fields: Fields) -> bool:
    return _is_item(fields) or _holds_list(fields)


def read(log: LogFile) -> list[Recording]:
    if found := [_from_object(name, body) for name, body in log.documents(dict, _holds_list)]:
        return found
    builder = _start(log.name, {}, list(log.records(dict, _is_item)))
    for item in log.records(dict, _is_item):  # Read again, so that an error names its line.
        builder.add_item(item)
    return [_finished(builder)]


def _is_item(fields: Fields) -> bool:
    kind = kind_of(fields)
    if "role" in fields:
        return not fields.keys().isdisjoint(("content", "tool_calls", "function_call"))
    return kind in _RESPONSES_ITEMS or kind.endswith(("_call", "_call_output"))


def _holds_list(fields: Fields) -> bool:
    return any("role" in fields_of(item) for name in _LISTS if name in fields for item in items_of(fields[name]))


def _from_object(name: str, body: Json) -> Recording:
    field = next(field for field in _LISTS if any("role" in item for item in objects(body.get(field))))
    builder = _start(name, body, body[field], field)
    builder.add_items(body[field], field)
    beside, calls = convert(body, _CallFigures, strict=False), [node for node in builder.nodes if node.call]
    for label, entries in (("call_times", beside.call_times), ("billed_input", beside.billed_input)):
        if entries and len(entries) != len(calls):
            raise FieldError(label, f"has {len(entries)} entries, but the model made {len(calls)} calls")
    for node, time in zip(calls, beside.call_times or (), strict=False):
        node.amend(time=time)
    for node, billed in zip(calls, beside.billed_input or (), strict=False):
        node.amend(usage=reported(Usage(billed or 0)))
    return _finished(builder, is_request="model" in body)


def _start(name: str, body: Json, items: list[Json], field: str = "") -> Builder:
    typed = any(isinstance(item, dict) and _only_in_responses(item) for item in items)
    is_responses = typed or field == "input"
    dialect = dialect_of({**body, "messages": items}, "responses" if is_responses else None)
    builder = Builder(name, "messages", dialect.api, optional(body, "model", str))
    builder.add(dialect.read_system(body))
    if body.get("tools") is not None:
        builder.tools = read_tools(expect(body["tools"], list, "tools"))
    return builder


def _only_in_responses(item: Json) -> bool:
    blocks = item["content"] if isinstance(item.get("content"), list) else ()
    kinds = (block.get("type") for block in blocks if isinstance(block, dict))
    return item.get("type") in _RESPONSES_ITEMS or any(kind in ("input_text", "output_text") for kind in kinds)


def _finished(builder: Builder, *, is_request: bool = False) -> Recording:
    """A request is itself a call, though its reply is not there. So is a history that has no other."""
    if (is_request or not builder.last_call) and builder.history()[-1].role != "assistant":
        builder.begin_call()
    return builder.recordings()[0]
