"""Copilot CLI's event logs.

A call's input is not logged. Each model's totals are, when the client shuts down, so a recording here has one model and
holds its share of that total.
"""

from typing import Any

from msgspec import Struct

from foveal.logs.copilot_cli.totals import Totals
from foveal.logs.decoding import Fields, kind_of
from foveal.logs.files import LogFile
from foveal.logs.growth import Growth, noting
from foveal.logs.loose import API, as_object, built, read_call, read_result, text_of
from foveal.logs.recording import Gap, RecordedCall, Recording
from foveal.logs.transcript import seconds
from foveal.wire.model import Json, Message, Part, Reasoning, Text

SOURCE = "copilot-cli"

_KINDS = ("session.start", "user.message", "assistant.message", "tool.execution_complete", "session.shutdown")
_UNFINISHED = Gap(
    "Copilot CLI logs usage only when it shuts down, and did not after some of these calls.", too_low=True
)


class _Data(Struct, rename="camel"):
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


class _Event(Struct, rename="camel"):
    type: str
    data: _Data
    id: str = ""
    timestamp: Any = None
    agent_id: str | None = None
    checkpoint: bool | None = None
    """A copy of an earlier event, at the start of a new file."""


def recognises(fields: Fields) -> bool:
    return "data" in fields and kind_of(fields) in _KINDS


def read(log: LogFile) -> list[Recording]:
    session = _Session()
    for event in log.rows(_Event, *_KINDS):
        session.add(event)
    session.totals.abandon()
    found: list[Recording] = []
    for number, (key, growth) in enumerate(session.agents.items()):
        name, agent = (f"{log.name}, agent {number}", session.names.get(key, key)) if key else (log.name, "")
        found += growth.recordings(name, SOURCE, agent=agent, project=session.project)
    blank = Recording(log.name, SOURCE, API, (), (), project=session.project)
    return noting(session.totals.shared(found, blank), _UNFINISHED if session.totals.lost else None)


class _Session:
    def __init__(self) -> None:
        self.agents = {"": Growth()}
        self.names: dict[str, str] = {}
        self.totals = Totals()
        self.project = self._model = ""
        self._system: dict[str, list[Message]] = {}
        self._seen: set[str] = set()

    def add(self, event: _Event) -> None:
        if event.id and event.id in self._seen:
            return
        self._seen.add(event.id)
        data, agent = event.data, event.agent_id or event.data.parent_tool_call_id or ""
        growth = self.agents.setdefault(agent, Growth())
        self._model = data.new_model or data.selected_model or self._model
        self.project = self.project or text_of(as_object(data.context).get("cwd"))
        if event.type == "system.message" and agent not in self._system:  # It is logged again with every request.
            self._system[agent] = built("system", Text(text_of(data.content)))
            growth.add(self._system[agent])
        elif event.type in ("user.message", "system.notification", "skill.invoked"):
            growth.add(built("user", Text(data.transformed_content or text_of(data.content))))
        elif event.type == "assistant.message":
            self._add_reply(growth, event)
        elif event.type == "tool.execution_complete":
            said = as_object(data.result).get("content") or as_object(data.error).get("message")
            growth.add(built("tool", read_result(data.tool_call_id, said, failed=data.success is False)))
        elif event.type == "session.context_cleared" or (event.type == "session.compaction_complete" and data.success):
            growth.summaries.add(data.summary_content or "")
            growth.compact(self._system.get(agent, []) + built("user", Text(data.summary_content or "")))
        elif event.type == "subagent.started" and data.agent_name:
            self.names[event.agent_id or data.tool_call_id] = data.agent_name
        elif event.type == "session.resume":
            self.totals.abandon()
        elif event.type == "session.shutdown" and data.model_metrics and not event.checkpoint:
            self.totals.settle(data.model_metrics, seconds(event.timestamp), event.id)

    def _add_reply(self, growth: Growth, event: _Event) -> None:
        data, last = event.data, growth.tip
        thought = [Reasoning(data.reasoning_text)] if data.reasoning_text else []
        parts: list[Part] = [*thought, Text(text_of(data.content)), *map(read_call, data.tool_requests or ())]
        if last and last.call and last.call.id == data.api_call_id:  # A reply is split where its reasoning resumes.
            last.messages = built("assistant", *(part for each in last.messages for part in each.parts), *parts)
            return
        call = RecordedCall(0, 0, data.model or self._model, seconds(event.timestamp), id=data.api_call_id or event.id)
        turn = growth.add(built("assistant", *parts), None if event.checkpoint else call)
        self.totals.unsettled += [turn] if turn.call else []
