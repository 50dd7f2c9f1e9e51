"""The Agent Trajectory Interchange Format, version 1.

Usage is read from the steps. `final_metrics` may also cover earlier files and sub-agents, so it stands in only when
no step has any.
"""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from foveal.logs.billing import counts_in, reported
from foveal.logs.builder import Builder, new_call
from foveal.logs.decoding import Fields, as_object, kind_of
from foveal.logs.files import LogFile
from foveal.logs.recording import Recording
from foveal.wire.fields import FieldError, to_json
from foveal.wire.model import Call, Json, Message, Text, Usage
from foveal.wire.tools import read_tools

_Content = str | list[Json] | None


class _AtifAgent(Struct):
    name: str = ""
    model_name: str | None = None
    tool_definitions: list[Json] | None = None


class _AtifCall(Struct):
    tool_call_id: str
    function_name: str
    arguments: Any = None


class _AtifResult(Struct):
    source_call_id: str | None = None
    content: _Content = None


class _AtifObservation(Struct):
    results: list[_AtifResult] = []


class _AtifStep(Struct):
    source: Literal["system", "user", "agent"]
    message: _Content = None
    timestamp: Any = None
    model_name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_AtifCall] | None = None
    observation: _AtifObservation | None = None
    metrics: Json | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: Json | None = None


class _AtifTrajectory(Struct):
    steps: list[_AtifStep]
    agent: _AtifAgent | None = None
    final_metrics: Json | None = None
    subagent_trajectories: "list[_AtifTrajectory] | None" = None


def recognises(fields: Fields) -> bool:
    return kind_of(fields, "schema_version").startswith("ATIF-")


def read(log: LogFile) -> list[Recording]:
    return [each for name, run in log.documents(_AtifTrajectory, _is_readable) for each in _read(name, run)]


def _is_readable(fields: Fields) -> bool:
    if recognises(fields) and not (version := kind_of(fields, "schema_version")).startswith("ATIF-v1."):
        raise FieldError("schema_version", f"is {version[:40]!r}, and this release of Foveal reads ATIF-v1.x")
    return recognises(fields)


def _read(name: str, trajectory: _AtifTrajectory, agent: str = "") -> Iterator[Recording]:
    settings = trajectory.agent or _AtifAgent()
    builder = Builder(name, "atif", model=settings.model_name or "", agent=agent)
    builder.tools = read_tools(settings.tool_definitions or ()) or None
    root, part = builder.start(), 1
    for step in trajectory.steps:
        if as_object(as_object(step.extra).get("context_management")).get("boundary") == "replace":
            part += 1
            root = builder.start(compacts=builder.last_call or root.compacts, name=f"{name}, part {part}")
        else:
            _add_message(builder, step)
        _add_results(builder, step)
    by_step = any(step.metrics for step in trajectory.steps)
    total = None if by_step else _usage(trajectory.final_metrics or {}, "total_")
    yield from (replace(each, client=settings.name) for each in builder.recordings(total))
    for number, child in enumerate(trajectory.subagent_trajectories or (), 1):
        label = (child.agent and child.agent.name) or "sub-agent"
        yield from _read(f"{name}, agent {number}", child, label)


def _add_message(builder: Builder, step: _AtifStep) -> None:
    if step.source != "agent":
        builder.add_item({"role": step.source, "content": _text(step.message)})
        return
    calls = (
        Call(call.tool_call_id, call.function_name, to_json(call.arguments or {})) for call in step.tool_calls or ()
    )
    (item,) = builder.dialect.write_message(Message("assistant", (Text(_text(step.message)), *calls)))
    if step.reasoning_content:
        item["reasoning_content"] = step.reasoning_content
    if step.is_copied_context or step.llm_call_count == 0:
        builder.add_item(item, is_copy=True)
    else:
        builder.model = step.model_name or builder.model
        builder.add_reply([item], new_call(builder.model, step.timestamp, reported(_usage(step.metrics or {}))))


def _add_results(builder: Builder, step: _AtifStep) -> None:
    results = step.observation.results if step.observation else []
    named = {result.source_call_id for result in results}
    unanswered = (call.tool_call_id for call in step.tool_calls or () if call.tool_call_id not in named)
    for result in results:
        if call_id := result.source_call_id or next(unanswered, None):
            builder.add_item({"role": "tool", "tool_call_id": call_id, "content": _text(result.content)})
        elif result.content:
            builder.add_item({"role": "user", "content": _text(result.content)})


def _text(content: _Content) -> str:
    """Images are only named in a trajectory, so they are left out."""
    if isinstance(content, list):
        return "\n".join(str(part["text"]) for part in content if part.get("text"))
    return content or ""


def _usage(metrics: Json, prefix: str = "") -> Usage:
    names = (prefix + name for name in ("prompt_tokens", "completion_tokens", "cached_tokens"))
    return counts_in(metrics, *names, f"extra.{prefix}cache_creation_input_tokens")
