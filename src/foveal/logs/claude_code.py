"""Claude Code's session logs.

Rows form a tree through `parentUuid`, but most forks are not branches: each block of a reply is a row, and each result
hangs from the row of its call. Only a fork between turns is a branch.

A sub-agent's rows stand among the session's as a side chain, or in a file of their own. Some versions also echo its
tool calls in progress rows, which are read only when nothing fuller is at hand.
"""

from collections import defaultdict
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from foveal.logs.billing import billed, reported
from foveal.logs.builder import Builder, Node, new_call
from foveal.logs.decoding import Fields, decode, fields_of, kind_of
from foveal.logs.files import LogFile, log_name
from foveal.logs.folders import claude_code_agents
from foveal.logs.recording import UNBILLED_SUMMARY, Recording, with_gaps
from foveal.wire.blocks import as_blocks
from foveal.wire.fields import FieldError, inside
from foveal.wire.formats import DIALECTS, read_usage
from foveal.wire.model import Json, Message, Request

_DIALECT = DIALECTS["messages"]
_CLEARED = "[Old tool result content cleared]"
_NULL = Raw(b"null")


class _ClaudeMessage(Struct):
    content: str | list[Json]
    id: str | None = None
    model: str | None = None
    usage: Json | None = None


class _KeptRows(Struct, rename="camel"):
    head_uuid: str = ""
    anchor_uuid: str = ""
    tail_uuid: str = ""


class _CompactMetadata(Struct, rename="camel"):
    compacted_tool_ids: list[str] = []
    preserved_segment: _KeptRows | None = None


class _CallSummary(Struct):
    """A side call's request or response, or the last reply of a finished sub-agent."""

    model: str | None = None
    usage: Json | None = None
    content: Any = ""


class _Attachment(Struct):
    type: str = ""
    prompt: Any = None
    sent: _CallSummary | None = None
    came: _CallSummary | None = None


class _AgentProgress(Struct, rename="camel"):
    agent_id: str | None = None
    message: Raw = _NULL


class _ClaudeRow(Struct, rename="camel"):
    """The fields that matter. Decoding skips the rest, which is most of a log."""

    type: str
    uuid: str = ""
    parent_uuid: str | None = ""
    """None starts a new history. A row that names no known parent follows the one before it."""
    logical_parent_uuid: str | None = None
    is_sidechain: bool | None = False
    agent_id: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    message: _ClaudeMessage | None = None
    subtype: str | None = None
    compact_metadata: _CompactMetadata | None = None
    microcompact_metadata: _CompactMetadata | None = None
    attachment: _Attachment | None = None
    rendered: list[_ClaudeMessage] | None = None
    """An attachment as the model saw it. Older versions do not log this, nor a request's system prompt and tools."""
    shape: Json | None = None
    shape_hash: str | None = None
    data: _AgentProgress | None = None
    tool_use_result: Raw = _NULL
    source_call: str | None = field(default=None, name="sourceToolUseID")


def recognises(fields: Fields) -> bool:
    return kind_of(fields) in ("user", "assistant") and "message" in fields


def read(log: LogFile) -> list[Recording]:
    agents, echoes = defaultdict(_ClaudeAgent, {"": _ClaudeAgent()}), defaultdict[str, _ClaudeAgent](_ClaudeAgent)
    project, gaps = _read_file(log, "", agents, echoes), []
    for path in claude_code_agents(log.path):
        with LogFile(path) as own_file:
            folder = _read_file(own_file, log_name(path).removeprefix("agent-"), agents, echoes)
            project = project or folder
            gaps += own_file.gaps
    # A summary's call is logged as a side call, or by some versions as an agent of its own.
    logged = sum(agent.side_calls + ("compact" in name) for name, agent in agents.items())
    is_unbilled = logged < sum(agent.compactions for agent in agents.values())
    found: list[Recording] = []
    counted: set[str] = set()
    for name, agent in (agents | {name: echo for name, echo in echoes.items() if name not in agents}).items():
        for reply_id in counted & agent.by_reply.keys():  # A forked agent starts with a copy of another's calls.
            agent.by_reply[reply_id].call = None
        counted.update(agent.by_reply)
        agent.name = f"{log.name}, agent {name}" if name and name not in log.name else log.name
        agent.agent, agent.project = name, project
        found += agent.recordings()
    return with_gaps(found, *gaps, UNBILLED_SUMMARY if is_unbilled else None)


def _read_file(log: LogFile, owner: str, agents: "dict[str, _ClaudeAgent]", echoes: "dict[str, _ClaudeAgent]") -> str:
    """Gives each row to its agent, and returns the project's folder."""
    project = ""
    for row in log.rows(_ClaudeRow, "user", "assistant"):
        project = project or row.cwd or ""
        agents[row.agent_id or owner or ("side chain" if row.is_sidechain else "")].add_row(row)
        if row.data and row.data.agent_id and recognises(fields_of(row.data.message)):
            echoes[row.data.agent_id].add_row(decode(row.data.message, _ClaudeRow))
        elif echoes and row.type == "user" and (echo := echoes.get(kind_of(fields_of(row.tool_use_result), "agentId"))):
            echo.add_last_reply(row)
    return project


class _ClaudeAgent(Builder):
    def __init__(self) -> None:
        super().__init__("", "claude-code", "messages")
        self.compactions = self.side_calls = 0
        self.by_reply: dict[str, Node] = {}
        self._by_row: dict[str, Node | None] = {}
        self._by_call: dict[str, Node] = {}
        self._kept: dict[str, _KeptRows] = {}
        self._shapes: dict[str | None, Request] = {}
        self._shape: Request | None = None
        self._reminders: Node | None = None
        self._side_model: str | None = None
        self._billed: tuple[str | None, Json | None] = None, None

    def add_row(self, row: _ClaudeRow) -> None:
        if row.uuid in self._by_row:
            return  # Resuming a session can write its rows again.
        latest = self.nodes[-1] if self.nodes else None
        self.tip = None if row.parent_uuid is None else self._by_row.get(row.parent_uuid, latest)
        if row.type in ("user", "assistant"):
            self._add_message(row)
        elif row.subtype == "compact_boundary":
            self.compactions += 1
            self.start(compacts=self._by_row.get(row.logical_parent_uuid or "", latest))
            if kept := row.compact_metadata and row.compact_metadata.preserved_segment:
                self._kept[kept.anchor_uuid] = kept
        elif row.microcompact_metadata and self.tip:
            cleared = set(row.microcompact_metadata.compacted_tool_ids)
            self.compact([_without(cleared, message) for message in self.history()])
        elif row.attachment:
            self._add_attachment(row, row.attachment)
        elif row.shape_hash:  # A system prompt and tools are written out once, and each request then names them.
            if row.shape:
                with inside("shape"):
                    self._shapes[row.shape_hash] = _DIALECT.read({**row.shape, "messages": []})
            self._shape = self._shapes.get(row.shape_hash)
        if row.uuid:
            if row.uuid in self._kept:
                self._add_kept(self._kept[row.uuid])
            self._by_row[row.uuid] = self.tip

    def add_last_reply(self, result: _ClaudeRow) -> None:
        """Progress rows leave out a sub-agent's last reply, which is in the result that its parent gets."""
        reply = decode(result.tool_use_result, _CallSummary)
        last = next((node.call for node in reversed(self.nodes) if node.call), None)
        if last and reply.usage and read_usage(reply.usage) != last.usage:
            message = _ClaudeMessage(reply.content, result.uuid, last.model, reply.usage)
            self.add_row(_ClaudeRow("assistant", timestamp=result.timestamp, message=message))

    def _add_message(self, row: _ClaudeRow) -> None:
        if row.message is None:
            raise FieldError("message", "is missing")
        if row.message.model == "<synthetic>":
            return  # The client's own notice, such as a failed request.
        message = _read(row.type, row.message.content)
        if row.type == "assistant":
            self._add_block(message, row.message, row.timestamp)
        elif node := self._by_call.get(message.results[0].call_id if message.role == "tool" else row.source_call or ""):
            self._add_result(message, node)
        else:
            self.add([message])

    def _add_block(self, message: Message, logged: _ClaudeMessage, stamp: object) -> None:
        node = self.tip = self.by_reply.get(logged.id or "") or self.add([])
        node.messages[:1] = [_joined(node.messages[0], message) if node.messages else message]
        call = node.call or new_call(logged.model, stamp, id=logged.id)
        if self._shape and not node.call:
            call = replace(call, system=self._shape.system, tools=self._shape.tools)
        if not node.call or (logged.id, logged.usage) != self._billed:  # Each row of a reply may repeat its usage.
            node.call, self._billed = billed(call, logged.usage or {}), (logged.id, logged.usage)
        if logged.id:
            self.by_reply[logged.id] = node
        for tool_call in message.calls:
            self._by_call[tool_call.id] = node

    def _add_result(self, message: Message, reply: Node) -> None:
        if message.role != "tool":
            reply.messages.append(message)  # What a call loaded, such as a skill. It follows all the results.
        elif len(reply.messages) > 1 and reply.messages[1].role == "tool":
            reply.messages[1] = _joined(reply.messages[1], message)
        else:
            reply.messages.insert(1, message)
        if not (self.tip and self.tip.parent is reply and not self.tip.call):
            self.tip = reply

    def _add_attachment(self, row: _ClaudeRow, attachment: _Attachment) -> None:
        if attachment.type == "queued_command" and attachment.prompt:
            self.add([_read("user", attachment.prompt)])  # Typed while the agent worked.
            return
        if attachment.sent:
            self._side_model = attachment.sent.model
        if attachment.came and (usage := reported(_DIALECT.read_usage(attachment.came.usage or {}))):
            self.side_calls += 1
            self.add([], new_call(self._side_model, row.timestamp, usage, row.uuid))
            return
        for message in (_read("user", rendered.content) for rendered in row.rendered or ()):
            if self.tip and self.tip is self._reminders is self.nodes[-1]:
                self.tip.messages[0] = _joined(self.tip.messages[0], message)
            else:
                self._reminders = self.add([message])

    def _add_kept(self, kept: _KeptRows) -> None:
        """Place after a compaction's summary the recent turns that it kept. Later rows may name either as parent."""
        head, tail = self._by_row.get(kept.head_uuid), self._by_row.get(kept.tail_uuid)
        if head and tail and head in (lineage := tail.lineage()):
            nodes = lineage[lineage.index(head) :]
            self._by_row[kept.tail_uuid] = self.add(message for node in nodes for message in node.messages)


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
    if cleared.isdisjoint(result.call_id for result in message.results):
        return message
    blocks = message.items[0]["content"]
    return _read("user", [{**b, "content": _CLEARED} if b.get("tool_use_id") in cleared else b for b in blocks])
