"""Codex's session logs.

`response_item` rows are the history, and `event_msg` rows repeat it for the screen. A `token_count` event is written
again whenever rate limits change, so one counts only if the running total has moved. Newer versions also write a
`token_usage_record` for each call, which is the only trace of a compaction's.

A forked or spawned session has its parent's history. Newer versions name the parent's rows. Older ones begin with a
copy of them, token counts included, and no row marks where that ends. The copies are often stamped with the time of
the fork, so their times match nothing either.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from foveal.errors import InputError
from foveal.logs.billing import counts_in, reported, tier_of
from foveal.logs.builder import Builder, Node, new_call, seconds
from foveal.logs.decoding import Fields, as_object, decode, kind_of
from foveal.logs.files import LogFile
from foveal.logs.recording import UNBILLED_SUMMARY, Gap, Recording, Tier, with_gaps
from foveal.wire.model import Json, Message, Text, Usage

_KINDS = ("session_meta", "turn_context", "response_item", "event_msg", "compacted", "token_usage_record")
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_NEVER_SENT = ("ghost_snapshot",)
_UUID_7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)")
_COPYING_SECONDS = 1


class _CodexRow(Struct):
    type: str
    payload: Raw
    timestamp: Any = None
    ordinal: int | None = None


class _CodexEvent(Struct):
    type: str = ""
    turn_id: Any = None
    thread_settings: Json | None = None


class _HistoryBase(Struct):
    thread_id: str = ""
    end_ordinal_exclusive: int = 0


class _SessionMeta(Struct):
    id: str | None = None
    forked_from_id: str | None = None
    history_base: _HistoryBase | None = None
    source: Any = None
    cwd: str | None = None
    model: str | None = None
    service_tier: str | None = None
    base_instructions: Json | str | None = None
    agent_nickname: str | None = None


class _TokenInfo(Struct):
    total_token_usage: Json
    last_token_usage: Json


class _TokenCount(Struct):
    info: _TokenInfo | None = None


class _UsageRecord(Struct):
    response_id: str | None = None
    model: str | None = None
    usage: Json | None = None


class _RolledBack(Struct):
    num_turns: int


class _Compacted(Struct):
    message: str = ""
    replacement_history: list[Json] | None = None


def recognises(fields: Fields) -> bool:
    return "payload" in fields and kind_of(fields) in _KINDS


def read(log: LogFile) -> list[Recording]:
    opening = _opening(next(log.rows(_CodexRow, *_KINDS), None))
    session, copied = _CodexSession(log.name, opening), 0
    if opening.history_base:
        for row in _named_rows(opening, log.path):
            session.add_row(row)
        session.drop_calls()
    elif _parent_id(opening):
        copied = _copied_rows(list(log.rows(_CodexRow, *_KINDS)), opening, log.path)
    for number, row in enumerate(log.rows(_CodexRow, *_KINDS), 1):
        session.add_row(row)
        if number == copied and (calls := session.drop_calls()):
            note = f"Calls copied from the session that this one was forked from ({calls:,}) are left out."
            session.gaps.append(Gap(note))
    return with_gaps(session.recordings(), *session.gaps)


class _CodexSession(Builder):
    def __init__(self, name: str, opening: _SessionMeta) -> None:
        super().__init__(name, "codex", "responses")
        self.gaps: list[Gap] = []
        self._roots = [self.start()]
        self._id = ""
        self._tier: Tier = ""
        self._instructions: list[Message] = []
        self._total: Json = {}
        self._responses: set[str] = set()
        self._unpaired: tuple[str, Usage] | None = None  # The last call's usage, if only one kind of row has told it.
        self._configure(opening)

    def add_row(self, row: _CodexRow) -> None:
        if row.type == "response_item":
            item = decode(row.payload, dict)
            if item.get("type") not in _NEVER_SENT:
                self.add_item(item, row.timestamp)
        elif row.type == "event_msg":
            self._add_event(decode(row.payload, _CodexEvent), row)
        elif row.type == "token_usage_record":
            record = decode(row.payload, _UsageRecord)
            if record.response_id not in self._responses and (usage := _usage(record.usage or {})):
                self._responses.update([record.response_id] if record.response_id else [])
                self._bill(usage, record.response_id or "", row, record.model)
        elif row.type == "compacted":
            self._compact(decode(row.payload, _Compacted))
        elif row.type in ("session_meta", "turn_context"):
            self._configure(decode(row.payload, _SessionMeta))

    def drop_calls(self) -> int:
        """Everything so far is another session's, and stays only as history. Returns how many billed calls went."""
        calls, history = sum(bool(node.call and node.call.usage) for node in self.nodes), self.history()
        self.nodes, self.gaps, self._unpaired = [], [], None
        self._roots = [self.start(history)]
        return calls

    def _add_event(self, event: _CodexEvent, row: _CodexRow) -> None:
        if event.type == "token_count" and (counts := decode(row.payload, _TokenCount).info):
            repeated, self._total = counts.total_token_usage == self._total, counts.total_token_usage
            if not repeated and (usage := _usage(counts.last_token_usage)):
                self._bill(usage, self._id and f"{self._id} at {self._total.get('input_tokens')}", row)
        elif event.type == "thread_rolled_back":
            turns, history = decode(row.payload, _RolledBack).num_turns, self.history()
            requests = [index for index, message in enumerate(history) if message.role == "user"]
            if turns > 0 and requests:
                self._start("branch", history[: requests[-turns:][0]])
        elif event.thread_settings and "service_tier" in event.thread_settings:
            self._tier = tier_of(event.thread_settings)

    def _configure(self, meta: _SessionMeta) -> None:
        self.model = meta.model or self.model
        self.agent = self.agent or meta.agent_nickname or ""
        self.project = self.project or meta.cwd or ""
        self._id = self._id or meta.id or ""
        if meta.service_tier:
            self._tier = tier_of({"service_tier": meta.service_tier})
        given = meta.base_instructions
        text = given.get("text") if isinstance(given, dict) else given
        if isinstance(text, str) and not self.history():
            self._instructions = [Message("system", (Text(text),))]
            self.add(self._instructions)

    def _bill(self, usage: Usage, call_id: str, row: _CodexRow, model: str | None = None) -> None:
        earlier, self._unpaired = self._unpaired, (row.type, usage)
        if earlier and earlier[0] != row.type and (earlier[1].input, earlier[1].output) == (usage.input, usage.output):
            self._unpaired = None
            return
        node, self.open_reply = self.last_call, None
        if not (node and node.call) or node.call.usage:  # Some versions write the count before the reply.
            node = self.begin_call(new_call(self.model, row.timestamp))
        node.amend(usage=usage, id=call_id, tier=self._tier)
        if model:
            node.amend(model=model)

    def _compact(self, compacted: _Compacted) -> None:
        # With no message the provider wrote the summary, and that call moves no running total.
        if not compacted.message and not self._responses:
            self.gaps.append(UNBILLED_SUMMARY)
        said = [item for message in self.history() if message.role == "user" for item in message.items]
        self._start("part", self._instructions, self.last_call or self._roots[-1].compacts)
        for item in compacted.replacement_history or [*said, {"role": "user", "content": compacted.message}]:
            self.add_item(item, is_copy=True)

    def _start(self, word: str, messages: list[Message], compacts: Node | None = None) -> None:
        self._roots.append(self.start(messages, compacts=compacts, name=f"{self.name}, {word} {len(self._roots) + 1}"))


def _usage(report: Json) -> Usage | None:
    """None for the count that follows a compaction, which only estimates the new history's size."""
    usage = counts_in(report, *_COUNTS, reasoning="reasoning_output_tokens")
    return reported(usage) if usage.input else None


def _opening(first: _CodexRow | None) -> _SessionMeta:
    return decode(first.payload, _SessionMeta) if first and first.type == "session_meta" else _SessionMeta()


def _parent_id(opening: _SessionMeta) -> str:
    value = opening.source
    for name in ("subagent", "thread_spawn", "parent_thread_id"):
        value = as_object(value).get(name)
    return opening.forked_from_id or (value if isinstance(value, str) else "")


def _named_rows(opening: _SessionMeta, path: Path) -> list[_CodexRow]:
    """The rows of its ancestors that a fork goes on from, as far as their logs are at hand."""
    rows: list[_CodexRow] = []
    seen: set[str] = set()
    while (base := opening.history_base) and base.thread_id not in seen:
        seen.add(base.thread_id)
        earlier = _rows_of(base.thread_id, path)
        rows[:0] = (row for row in earlier if row.ordinal is not None and row.ordinal < base.end_ordinal_exclusive)
        opening = _opening(next(iter(earlier), None))
    return rows


def _copied_rows(rows: Sequence[_CodexRow], opening: _SessionMeta, path: Path) -> int:
    """How many of a fork's first rows are its parent's, by the surest evidence that there is."""
    turns = {at: decode(row.payload, _CodexEvent).turn_id for at, row in enumerate(rows) if row.type == "turn_context"}
    if (forked := _time_in(opening.id)) and any(map(_time_in, turns.values())):
        return next((at for at, turn_id in turns.items() if _time_in(turn_id) >= forked), len(rows))
    counts = list(_counts(rows))
    if inherited := {each for _, each in _counts(_rows_of(_parent_id(opening), path))}:
        is_copy = [each in inherited for _, each in counts]
    else:
        start = seconds(rows[0].timestamp) or 0
        is_copy = [(seconds(rows[index].timestamp) or start) - start < _COPYING_SECONDS for index, _ in counts]
        if all(is_copy):
            return 0  # Times that never move prove nothing.
    copies = [*is_copy, False].index(False)
    return counts[copies - 1][0] + 1 if copies else 0


def _time_in(identifier: object) -> str:
    """The time that opens a version 7 UUID, as text that sorts."""
    return found[0] if isinstance(identifier, str) and (found := _UUID_7.match(identifier)) else ""


def _counts(rows: Sequence[_CodexRow]) -> Iterator[tuple[int, str]]:
    for index, row in enumerate(rows):
        is_count = row.type == "event_msg" and decode(row.payload, _CodexEvent).type == "token_count"
        if is_count and (counts := decode(row.payload, _TokenCount).info):
            yield index, repr(counts)


def _rows_of(session: str, beside: Path) -> list[_CodexRow]:
    """Empty unless the session's log is in the same folder, or under another day's: `sessions/2026/04/11`."""
    if not re.fullmatch(r"[\w-]{1,100}", session):
        return []
    folder, name = beside.absolute().parent, f"*{session}.jsonl*"
    is_dated = len(folder.parents) > 2 and "".join(folder.parts[-3:]).isdigit()
    for path in folder.parents[2].glob(f"*/*/*/{name}") if is_dated else folder.glob(name):
        with suppress(InputError), LogFile(path) as log:  # A fault in it is reported when it is read for itself.
            if not path.samefile(beside):
                return list(log.rows(_CodexRow))
    return []
