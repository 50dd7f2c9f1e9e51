"""Claude Code's session logs.

Rows form a tree through `parentUuid`, but most forks are not branches: each block of a reply is a row, and each result
hangs from the row of its call. So rows are first gathered into turns, and only a fork between turns is a branch.

A sub-agent's rows stand among the session's as a side chain, or in a file of their own. Some versions also echo its
tool calls in progress rows, which are read only when nothing fuller is at hand.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from foveal.logs.files import Fields, LogFile, decode, fields_of, kind_of, log_name
from foveal.logs.recording import RecordedCall, Recording
from foveal.logs.transcript import reported, seconds
from foveal.logs.tree import Turn, unfold
from foveal.wire.blocks import as_blocks
from foveal.wire.fields import FieldError
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Json, Message, Result

SOURCE = "claude-code"
_DIALECT = DIALECTS["messages"]
_CLEARED = "[Old tool result content cleared]"
_NULL = Raw(b"null")


class _Content(Struct):
    content: str | list[Json]
    id: str | None = None
    model: str | None = None
    usage: Json | None = None


class _Segment(Struct, rename="camel"):
    head_uuid: str = ""
    anchor_uuid: str = ""
    tail_uuid: str = ""


class _Compaction(Struct, rename="camel"):
    compacted_tool_ids: list[str] = []
    preserved_segment: _Segment | None = None


class _Attachment(Struct):
    type: str = ""
    prompt: Any = None


class _Progress(Struct, rename="camel"):
    agent_id: str | None = None
    message: Raw = _NULL


class _Row(Struct, rename="camel"):
    type: str
    uuid: str = ""
    parent_uuid: str | None = ""
    """None starts a new history. A row that names no known parent follows the one before it."""
    logical_parent_uuid: str | None = None
    is_sidechain: bool | None = False
    agent_id: str | None = None
    timestamp: Any = None
    message: _Content | None = None
    subtype: str | None = None
    compact_metadata: _Compaction | None = None
    microcompact_metadata: _Compaction | None = None
    attachment: _Attachment | None = None
    data: _Progress | None = None
    tool_use_result: Raw = _NULL
    source_call: str | None = field(default=None, name="sourceToolUseID")


class _Outcome(Struct, rename="camel"):
    """What a finished sub-agent hands back: its last reply, which progress rows leave out."""

    content: str | list[Json] = ""
    usage: Json | None = None


def recognises(fields: Fields) -> bool:
    return kind_of(fields) in ("user", "assistant") and "message" in fields


def sub_agent_logs(path: Path) -> list[Path]:
    return sorted((path.parent / log_name(path) / "subagents").glob("**/agent-*.jsonl*"))


def read(log: LogFile) -> list[Recording]:
    session = _Session()
    session.read(log)
    for path in sub_agent_logs(log.path):
        with LogFile(path) as own_file:
            session.read(own_file, log_name(path).removeprefix("agent-"))
    return session.recordings(log.name)


class _Session:
    def __init__(self) -> None:
        self._agents: dict[str, _Agent] = {"": _Agent()}
        self._echoes: dict[str, _Agent] = {}

    def read(self, log: LogFile, agent: str = "") -> None:
        for row in log.rows(_Row, "user", "assistant"):
            name = agent or ((row.agent_id or "side chain") if row.is_sidechain else "")
            if name not in self._agents:
                self._agents[name] = _Agent()
            self._agents[name].add(row)
            if row.data and row.data.agent_id and recognises(fields_of(row.data.message)):
                self._echoes.setdefault(row.data.agent_id, _Agent()).add(decode(row.data.message, _Row))
            elif self._echoes and row.type == "user":
                self._finish_echo(row)

    def _finish_echo(self, row: _Row) -> None:
        if echo := self._echoes.get(kind_of(fields_of(row.tool_use_result), "agentId")):
            outcome = decode(row.tool_use_result, _Outcome)
            last = next((turn.call for turn in reversed(echo.turns) if turn.call), None)
            if last and outcome.usage and _DIALECT.read_usage(outcome.usage) != last.usage:
                reply = _Content(outcome.content, row.uuid, last.model, outcome.usage)
                echo.add(_Row("assistant", timestamp=row.timestamp, message=reply))

    def recordings(self, name: str) -> list[Recording]:
        echoes = {agent: echo for agent, echo in self._echoes.items() if agent not in self._agents}
        found: list[Recording] = []
        billed: set[str] = set()
        for agent, history in (self._agents | echoes).items():
            history.disown(billed)
            label = f"{name}, agent {agent}" if agent and agent not in name else name
            found += unfold(history.turns, Recording(label, SOURCE, "messages", (), (), agent=agent))
        return found


class _Agent:
    """Gathers one agent's rows into turns."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._by_row: dict[str, Turn | None] = {}
        self._by_reply: dict[str, Turn] = {}
        self._by_call: dict[str, Turn] = {}
        self._kept: dict[str, _Segment] = {}

    def add(self, row: _Row) -> None:
        if row.uuid in self._by_row:
            return  # Resuming a session can write its rows again.
        latest = self.turns[-1] if self.turns else None
        turn = None if row.parent_uuid is None else self._by_row.get(row.parent_uuid, latest)
        if row.type in ("user", "assistant"):
            turn = self._add_message(row, turn)
        elif row.subtype == "compact_boundary":
            turn = self._new(Turn(None, compacts=self._by_row.get(row.logical_parent_uuid or "", latest)))
            if segment := row.compact_metadata and row.compact_metadata.preserved_segment:
                self._kept[segment.anchor_uuid] = segment
        elif row.microcompact_metadata and turn:
            cleared = set(row.microcompact_metadata.compacted_tool_ids)
            messages = [_without(cleared, message) for earlier in turn.lineage() for message in earlier.messages]
            turn = self._new(Turn(None, messages, compacts=turn))
        elif row.attachment and row.attachment.type == "queued_command" and row.attachment.prompt:
            turn = self._new(Turn(turn, [_read("user", row.attachment.prompt)]))  # Typed while the agent worked.
        if row.uuid:
            self._by_row[row.uuid] = self._keep(self._kept[row.uuid], turn) if row.uuid in self._kept else turn

    def disown(self, billed: set[str]) -> None:
        """Leave out the calls that another agent made, as a forked one starts with a copy of them."""
        for reply_id in billed & self._by_reply.keys():
            self._by_reply[reply_id].call = None
        billed.update(self._by_reply)

    def _add_message(self, row: _Row, parent: Turn | None) -> Turn | None:
        if row.message is None:
            raise FieldError("message", "is missing")
        if row.message.model == "<synthetic>":
            return parent  # The client's own notice, such as a failed request.
        message = _read(row.type, row.message.content)
        if row.type == "assistant":
            return self._add_reply(message, row.message, seconds(row.timestamp), parent)
        turn = self._by_call.get(message.results[0].call_id if message.role == "tool" else row.source_call or "")
        if turn is None:
            return self._new(Turn(parent, [message]))
        if message.role != "tool":
            turn.messages.append(message)  # What a call loaded, such as a skill. It follows all the results.
        elif len(turn.messages) > 1 and turn.messages[1].role == "tool":
            turn.messages[1] = _joined(turn.messages[1], message)
        else:
            turn.messages.insert(1, message)
        return parent if parent and parent.parent is turn and not parent.call else turn

    def _add_reply(self, message: Message, content: _Content, time: float | None, parent: Turn | None) -> Turn:
        turn = self._by_reply.get(content.id or "") or self._new(Turn(parent))
        turn.messages[:1] = [_joined(turn.messages[0], message) if turn.messages else message]
        call = turn.call or RecordedCall(0, 0, content.model or "", time, id=content.id or "")
        turn.call = replace(call, usage=reported(_DIALECT.read_usage(content.usage or {})) or call.usage)
        if content.id:
            self._by_reply[content.id] = turn
        for tool_call in message.calls:
            self._by_call[tool_call.id] = turn
        return turn

    def _keep(self, segment: _Segment, anchor: Turn | None) -> Turn | None:
        """Place after a compaction's summary the recent turns that it kept. Later rows may name either as parent."""
        head, tail = self._by_row.get(segment.head_uuid), self._by_row.get(segment.tail_uuid)
        if not (head and tail and head in (lineage := tail.lineage())):
            return anchor
        kept = Turn(anchor, [message for turn in lineage[lineage.index(head) :] for message in turn.messages])
        self._by_row[segment.tail_uuid] = kept
        return self._new(kept)

    def _new(self, turn: Turn) -> Turn:
        self.turns.append(turn)
        return turn


def _read(role: str, content: object) -> Message:
    try:
        return _DIALECT.read_message(({"role": role, "content": content},))
    except FieldError as error:
        raise error.under("message") from None


def _joined(first: Message, second: Message) -> Message:
    """Two rows as the one message that was sent."""
    blocks = as_blocks(first.items[0]["content"], "text") + as_blocks(second.items[0]["content"], "text")
    return Message(first.role, first.parts + second.parts, ({**first.items[0], "content": blocks},))


def _without(cleared: set[str], message: Message) -> Message:
    if not any(isinstance(part, Result) and part.call_id in cleared for part in message.parts):
        return message
    blocks: Iterable[Json] = message.items[0]["content"]
    return _read("user", [{**b, "content": _CLEARED} if b.get("tool_use_id") in cleared else b for b in blocks])
