"""Copilot CLI's event logs.

A call's input is not logged. Each model's totals are, when the client shuts down, so a recording here has one model and
holds its share of that total.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from foveal.logs.billing import counts_in, inclusive, side_calls
from foveal.logs.builder import OTHER_CALLS, Builder, Node, new_call
from foveal.logs.decoding import Fields, as_object, kind_of, text_of
from foveal.logs.files import LogFile
from foveal.logs.loose import built, read_call, read_result, size_of
from foveal.logs.recording import Gap, RecordedCall, Recording, with_gaps
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Json, Message, Part, Reasoning, Text, Usage

_KINDS = ("session.start", "user.message", "assistant.message", "tool.execution_complete", "session.shutdown")
_COUNTS = ("usage.inputTokens", "usage.outputTokens", "usage.cacheReadTokens", "usage.cacheWriteTokens")
_UNFINISHED = Gap(
    "Copilot CLI logs usage only when it shuts down, and did not after some of these calls.", too_low=True
)


class _CopilotData(Struct, rename="camel"):
    content: Any = None
    transformed_content: str | None = None
    context: Any = None
    model: str | None = None
    selected_model: str | None = None
    new_model: str | None = None
    api_call_id: str | None = None
    reasoning_text: str | None = None
    tool_requests: list[Json] | None = None
    tool_call_id: str = ""
    parent_tool_call_id: str | None = None
    agent_name: str | None = None
    success: bool | None = None
    result: Any = None
    error: Any = None
    summary_content: str | None = None
    model_metrics: dict[str, Json] | None = None


class _CopilotEvent(Struct, rename="camel"):
    type: str
    data: _CopilotData
    id: str = ""
    timestamp: Any = None
    agent_id: str | None = None
    checkpoint: bool | None = None
    """A copy of an earlier event, at the start of a new file."""


def recognises(fields: Fields) -> bool:
    return "data" in fields and kind_of(fields) in _KINDS


def read(log: LogFile) -> list[Recording]:
    session, seen = _CopilotSession(log.name), set()
    for event in log.rows(_CopilotEvent, *_KINDS):
        if not (event.id and event.id in seen):
            seen.add(event.id)
            session.add(event)
    return session.recordings()


class _CopilotSession:
    def __init__(self, name: str) -> None:
        self._main = Builder(name, "copilot-cli")
        self._agents = {"": self._main}
        self._names: dict[str, str] = {}
        self._system: dict[str, list[Message]] = {}
        self._unbilled: list[Node] = []  # The calls since the last shutdown.
        self._lost: list[Node] = []  # The calls of a run that ended without one.
        self._totals: dict[str, Usage] = {}
        self._last_totals: dict[str, tuple[int, Usage]] = {}
        self._shutdown = new_call("")

    def add(self, event: _CopilotEvent) -> None:
        main, data, agent = self._main, event.data, event.agent_id or event.data.parent_tool_call_id or ""
        if agent not in self._agents:
            self._agents[agent] = Builder(f"{main.name}, agent {len(self._agents)}", main.source)
        builder = self._agents[agent]
        main.model = data.new_model or data.selected_model or main.model
        main.project = main.project or text_of(as_object(data.context).get("cwd"))
        if event.type == "system.message" and agent not in self._system:  # It is logged again with every request.
            self._system[agent] = built("system", Text(text_of(data.content)))
            builder.add(self._system[agent])
        elif event.type in ("user.message", "system.notification", "skill.invoked"):
            builder.add(built("user", Text(data.transformed_content or text_of(data.content))))
        elif event.type == "assistant.message":
            self._add_reply(builder, event)
        elif event.type == "tool.execution_complete":
            said = as_object(data.result).get("content") or as_object(data.error).get("message")
            builder.add(built("tool", read_result(data.tool_call_id, said, failed=data.success is False)))
        elif event.type == "session.context_cleared" or (event.type == "session.compaction_complete" and data.success):
            builder.summaries.add(data.summary_content or "")
            builder.compact(self._system.get(agent, []) + built("user", Text(data.summary_content or "")))
        elif event.type == "subagent.started" and data.agent_name:
            self._names[event.agent_id or data.tool_call_id] = data.agent_name
        elif event.type == "session.resume":
            self._lost, self._unbilled = self._lost + self._unbilled, []
        elif event.type == "session.shutdown" and data.model_metrics and not event.checkpoint:
            self._add_totals(data.model_metrics)
            self._shutdown = new_call("", event.timestamp, id=event.id)

    def recordings(self) -> list[Recording]:
        """Split by model, each with a share of its model's total that follows the size of its prompts."""
        lost = {(node.call.id, node.call.time) for node in self._lost + self._unbilled if node.call}
        parts: list[tuple[str | None, Recording]] = []
        for key, builder in self._agents.items():
            builder.agent, builder.project = key and self._names.get(key, key), self._main.project
            parts += (part for each in builder.recordings() for part in _by_model(each, lost))
        found, left, weights = [], dict(self._totals), Counter[str | None]()
        for model, part in parts:
            weights[model] += _weight(part)
        for model, part in parts:
            share = Usage()
            if model is not None and model in left:
                share = Usage(*(tokens * _weight(part) // weights[model] for tokens in astuple(left[model])))
                left[model] = _less(left[model], share)
                weights[model] -= _weight(part)
            found.append(replace(part, total_usage=share if share.input or share.output else None))
        unclaimed = [replace(self._shutdown, model=model, usage=usage) for model, usage in left.items() if usage.input]
        found.append(side_calls(replace(self._main.blank(), summaries=frozenset()), OTHER_CALLS, unclaimed))
        return with_gaps(found, _UNFINISHED if lost else None)

    def _add_reply(self, builder: Builder, event: _CopilotEvent) -> None:
        data, last = event.data, builder.tip
        thought = [Reasoning(data.reasoning_text)] if data.reasoning_text else []
        parts: list[Part] = [*thought, Text(text_of(data.content)), *map(read_call, data.tool_requests or ())]
        if last and last.call and last.call.id == data.api_call_id:  # A reply is split where its reasoning resumes.
            last.messages = built("assistant", *(part for each in last.messages for part in each.parts), *parts)
        elif event.checkpoint:
            builder.add(built("assistant", *parts))
        else:
            call = new_call(data.model or self._main.model, event.timestamp, id=data.api_call_id or event.id)
            self._unbilled.append(builder.add(built("assistant", *parts), call))

    def _add_totals(self, metrics: dict[str, Json]) -> None:
        """After a resume some versions count on from their last totals, and others start again from nothing."""
        last = self._last_totals
        now = {model: (tokens_in(each, "requests", "count"), _usage(each)) for model, each in metrics.items()}
        requests, earlier = (sum(count for count, _ in each.values()) for each in (now, last))
        has_grown = all(now.get(model, (0, Usage()))[1].input >= old.input for model, (_, old) in last.items())
        counts_on = has_grown and (not requests or requests >= earlier + len(self._unbilled))
        for model, (_, usage) in now.items():
            before = last[model][1] if counts_on and model in last else Usage()
            self._totals[model] = self._totals.get(model, Usage()) + _less(usage, before)
        busiest = max(now, key=lambda model: now[model][0])
        for node in self._unbilled:
            if node.call and node.call.model not in now:  # Older versions do not say which model replied.
                node.amend(model=busiest)
        self._unbilled, self._last_totals = [], now


def _by_model(recording: Recording, lost: set[tuple[str, float | None]]) -> Iterator[tuple[str | None, Recording]]:
    """Calls that no total covers go under None."""
    groups: dict[str | None, list[RecordedCall]] = {}
    for call in recording.calls:
        groups.setdefault(None if (call.id, call.time) in lost else call.model, []).append(call)
    for number, (model, calls) in enumerate(groups.items()):
        part = replace(recording, calls=tuple(calls))
        label = model or "without usage"
        yield model, replace(part, name=f"{recording.name}, {label}", compacted_from="") if number else part


def _weight(recording: Recording) -> int:
    sizes = [0, *accumulate(size_of([message]) for message in recording.messages)]
    return sum(1 + sizes[call.prompt_end] for call in recording.calls)


def _usage(metric: Json) -> Usage:
    return inclusive(counts_in(metric, *_COUNTS, reasoning="usage.reasoningTokens")) or Usage()


def _less(usage: Usage, part: Usage) -> Usage:
    return Usage(*(max(0, ours - theirs) for ours, theirs in zip(astuple(usage), astuple(part), strict=True)))
