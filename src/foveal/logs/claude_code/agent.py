"""Gathers one agent's rows into turns.

Rows form a tree through `parentUuid`, but most forks are not branches: each block of a reply is a row, and each result
hangs from the row of its call. Only a fork between turns is a branch.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from foveal.logs.billing import billed, reported
from foveal.logs.claude_code.rows import Attachment, Content, Row, Segment
from foveal.logs.recording import RecordedCall
from foveal.logs.transcript import seconds
from foveal.logs.tree import Turn
from foveal.wire.blocks import as_blocks
from foveal.wire.fields import FieldError, inside
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Json, Message, Request, Result

_DIALECT = DIALECTS["messages"]
_CLEARED = "[Old tool result content cleared]"


class Agent:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._by_row: dict[str, Turn | None] = {}
        self._by_reply: dict[str, Turn] = {}
        self._by_call: dict[str, Turn] = {}
        self._kept: dict[str, Segment] = {}
        self._shapes: dict[str | None, Request] = {}
        self._shape: Request | None = None
        self._reminders: Turn | None = None
        self._side_model = ""
        self._billed: tuple[str | None, Json | None] = None, None
        self.summaries = self.side_calls = 0

    def add(self, row: Row) -> None:
        if row.uuid in self._by_row:
            return  # Resuming a session can write its rows again.
        latest = self.turns[-1] if self.turns else None
        turn = None if row.parent_uuid is None else self._by_row.get(row.parent_uuid, latest)
        if row.type in ("user", "assistant"):
            turn = self._add_message(row, turn)
        elif row.subtype == "compact_boundary":
            self.summaries += 1
            turn = self._new(Turn(None, compacts=self._by_row.get(row.logical_parent_uuid or "", latest)))
            if segment := row.compact_metadata and row.compact_metadata.preserved_segment:
                self._kept[segment.anchor_uuid] = segment
        elif row.microcompact_metadata and turn:
            cleared = set(row.microcompact_metadata.compacted_tool_ids)
            messages = [_without(cleared, message) for earlier in turn.lineage() for message in earlier.messages]
            turn = self._new(Turn(None, messages, compacts=turn))
        elif row.attachment:
            turn = self._add_attachment(row, row.attachment, turn)
        elif row.shape_hash:
            self._follow_shape(row)
        if row.uuid:
            self._by_row[row.uuid] = self._keep(self._kept[row.uuid], turn) if row.uuid in self._kept else turn

    def disown(self, billed: set[str]) -> None:
        """Leave out the calls that another agent made, as a forked one starts with a copy of them."""
        for reply_id in billed & self._by_reply.keys():
            self._by_reply[reply_id].call = None
        billed.update(self._by_reply)

    def _add_message(self, row: Row, parent: Turn | None) -> Turn | None:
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

    def _add_attachment(self, row: Row, attachment: Attachment, parent: Turn | None) -> Turn | None:
        if attachment.type == "queued_command" and attachment.prompt:
            return self._new(Turn(parent, [_read("user", attachment.prompt)]))  # Typed while the agent worked.
        if attachment.sent:
            self._side_model = attachment.sent.model or ""
        if attachment.came and (usage := reported(_DIALECT.read_usage(attachment.came.usage or {}))):
            self.side_calls += 1
            call = RecordedCall(0, 0, self._side_model, seconds(row.timestamp), usage, row.uuid)
            return self._new(Turn(parent, call=call))
        for rendered in row.rendered or ():
            message = _read("user", rendered.content)
            if parent and parent is self._reminders is self.turns[-1]:
                parent.messages[0] = _joined(parent.messages[0], message)
            else:
                parent = self._reminders = self._new(Turn(parent, [message]))
        return parent

    def _follow_shape(self, row: Row) -> None:
        """A system prompt and tools are written out once, and each request then names them."""
        if row.shape:
            with inside("shape"):
                self._shapes[row.shape_hash] = _DIALECT.read({**row.shape, "messages": []})
        self._shape = self._shapes.get(row.shape_hash)

    def _add_reply(self, message: Message, content: Content, time: float | None, parent: Turn | None) -> Turn:
        turn = self._by_reply.get(content.id or "") or self._new(Turn(parent))
        turn.messages[:1] = [_joined(turn.messages[0], message) if turn.messages else message]
        call = turn.call or RecordedCall(0, 0, content.model or "", time, id=content.id or "")
        if self._shape and not turn.call:
            call = replace(call, system=self._shape.system, tools=self._shape.tools)
        if not turn.call or (content.id, content.usage) != self._billed:  # Each row of a reply may repeat its usage.
            turn.call, self._billed = billed(call, content.usage or {}), (content.id, content.usage)
        if content.id:
            self._by_reply[content.id] = turn
        for tool_call in message.calls:
            self._by_call[tool_call.id] = turn
        return turn

    def _keep(self, segment: Segment, anchor: Turn | None) -> Turn | None:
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
