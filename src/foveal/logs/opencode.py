"""OpenCode's sessions, from its database or as `opencode export` prints one.

A reply holds its tools' results. In older versions it may hold several calls, each ended by a `step-finish` part, and
its own usage is then only the last one's. Clearing an old result leaves it in the log, with the time when it went.
"""

import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from foveal.errors import InputError
from foveal.logs.billing import counts_in, inclusive
from foveal.logs.builder import Builder, new_call
from foveal.logs.decoding import Fields, as_object, decode, fields_of, items_of, text_of
from foveal.logs.files import Located, LogFile, NotALogError, log_name
from foveal.logs.loose import built, read_parts, read_result
from foveal.logs.recording import UNBILLED_SUMMARY, Gap, RecordedCall, Recording, with_gaps
from foveal.logs.unpack import reading
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Call, Json, Message, Part, Reasoning, Result, Text

_READABLE = {"sqlite_master", "session", "message", "part", "session_message"}
_JOURNAL_MODE = slice(18, 20)
_CLEARED = "[Old tool result content cleared]"
_INLINED = ("text/plain", "application/x-directory")
"""A file of these types is sent as the text parts that follow it."""


class _SessionInfo(Struct):
    id: str = ""
    parent_id: str | None = field(default=None, name="parentID")
    directory: str | None = None
    version: str | None = None


class _Times(Struct):
    created: float | None = None
    compacted: float | None = None
    pruned: float | None = None


class _ToolState(Struct):
    status: str = ""
    input: Any = None
    output: Any = None
    content: Any = None
    error: Any = None
    attachments: list[Any] | None = None
    time: _Times = field(default_factory=_Times)


class _MessagePart(Struct):
    type: str = ""
    text: str = ""
    ignored: bool | None = None
    mime: str = ""
    url: str = ""
    tool: str = ""
    call_id: str = field(default="", name="callID")
    state: _ToolState | None = None
    tokens: Json | None = None
    tail_start_id: str | None = None


class _MessageInfo(Struct):
    id: str = ""
    role: str = ""
    time: _Times = field(default_factory=_Times)
    model_id: str = field(default="", name="modelID")
    agent: str | None = None
    tokens: Json | None = None
    summary: Any = None
    """True for the reply that summarises the history. A user's message has an object here."""
    error: Any = None


class _WithParts(Struct):
    info: _MessageInfo
    parts: list[_MessagePart] = []


class _ModelRef(Struct):
    id: str = ""


class _FlatPart(_MessagePart):
    id: str = ""
    name: str = ""
    time: _Times | None = None


class _FlatMessage(Struct):
    """A message of the newer engine, which holds its own parts."""

    time: _Times = field(default_factory=_Times)
    agent: str | None = None
    model: _ModelRef | None = None
    content: list[_FlatPart] = []
    tokens: Json | None = None
    error: Any = None
    text: str = ""
    command: str = ""
    output: Any = None
    summary: str = ""
    recent: str = ""

    def entry(self, message_id: str, kind: str) -> _WithParts:
        if kind != "assistant":
            said = (self.text, self.command, self.output, self.summary, self.recent)
            text = "\n".join(each for each in said if each and isinstance(each, str))
            return _WithParts(_MessageInfo(message_id, kind, self.time), [_MessagePart("text", text)])
        for block in self.content:
            block.call_id, block.tool = block.id, block.name
            if block.state and block.time:
                block.state.time = _Times(compacted=block.time.pruned)
        model = self.model.id if self.model else ""
        return _WithParts(
            _MessageInfo(message_id, kind, self.time, model, self.agent, self.tokens, None, self.error), [*self.content]
        )


class _Exported(Struct):
    info: _SessionInfo
    messages: list[_WithParts]


def recognises(fields: Fields) -> bool:
    messages = items_of(fields.get("messages")) if "info" in fields else []
    return any({"info", "parts"} <= fields_of(each).keys() for each in messages[:1])


def read(log: LogFile) -> list[Recording]:
    billed: set[object] = set()
    exports = log.documents(_Exported, recognises)
    return [each for name, one in exports for each in _OpenCodeSession(name, one.info, billed).read(one.messages)]


def read_database(path: Path, image: bytes | None = None) -> list[Recording]:
    """It also holds credentials and may be in use, so it is opened only to read conversations.

    `image` is the content of a database that had to be unpacked.
    """
    with reading(path, sqlite3.Error), closing(_open(path, image)) as database:
        database.text_factory = lambda data: data.decode(errors="replace")
        database.set_authorizer(_only_conversations)
        database.execute("BEGIN")  # One snapshot, though the client writes on.
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if "session" not in tables or not ({"message", "part"} <= tables or "session_message" in tables):
            raise NotALogError(f"{path} is a database, but not OpenCode's.")
        return _sessions(database, tables, path)


def _sessions(database: sqlite3.Connection, tables: set[str], path: Path) -> list[Recording]:
    """One database holds years of them, so one that is damaged does not stop the rest."""
    found: list[Recording] = []
    billed: set[object] = set()
    faults: list[InputError] = []
    for row in database.execute("SELECT id, parent_id, directory, version FROM session ORDER BY time_created"):
        session = _SessionInfo(*(str(value or "") for value in row))
        try:
            with Located(f"{path}, session {session.id}"):
                entries = list(_entries(database, session.id)) if "part" in tables else []
                if not entries and "session_message" in tables:
                    entries = list(_flat_entries(database, session.id))
                found += _OpenCodeSession(f"{log_name(path)}, {session.id}", session, billed).read(entries)
        except InputError as error:
            faults.append(error)
    if faults and not found:
        raise faults[0]
    gap = Gap(f"Damaged sessions ({len(faults):,}) were skipped. The first: {faults[0]}", True) if faults else None
    return with_gaps(sorted(found, key=lambda each: bool(each.agent)), gap)


def _open(path: Path, image: bytes | None) -> sqlite3.Connection:
    if image is None:
        # Even a reader would create the write-ahead log's files. With none there, the database is inclusive by itself.
        real = path.resolve()
        is_in_use = os.path.lexists(f"{real}-wal") or os.path.lexists(f"{real}-journal")
        return sqlite3.connect(f"{real.as_uri()}?mode=ro{'' if is_in_use else '&immutable=1'}", uri=True)
    copy = bytearray(image)
    copy[_JOURNAL_MODE] = b"\1\1"  # A database in memory cannot have a write-ahead log.
    database = sqlite3.connect(":memory:")
    database.deserialize(copy)
    return database


def _only_conversations(action: int, table: str | None, *_: object) -> int:
    is_allowed = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_TRANSACTION) or (
        action == sqlite3.SQLITE_READ and table in _READABLE
    )
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _entries(database: sqlite3.Connection, session: str) -> Iterator[_WithParts]:
    parts = defaultdict(list)
    query = "SELECT message_id, CAST(data AS BLOB) FROM part WHERE session_id = ? ORDER BY id"
    for message_id, data in database.execute(query, [session]):
        parts[message_id].append(decode(data or b"{}", _MessagePart))
    query = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
    for message_id, data in database.execute(query, [session]):
        info = decode(data or b"{}", _MessageInfo)
        info.id = message_id
        yield _WithParts(info, parts[message_id])


def _flat_entries(database: sqlite3.Connection, session: str) -> Iterator[_WithParts]:
    columns = {column[0] for column in database.execute("SELECT * FROM session_message LIMIT 0").description}
    order = "seq" if "seq" in columns else "time_created, id"
    query = f"SELECT id, type, CAST(data AS BLOB) FROM session_message WHERE session_id = ? ORDER BY {order}"
    for message_id, kind, data in database.execute(query, [session]):
        yield decode(data or b"{}", _FlatMessage).entry(message_id, kind)


class _OpenCodeSession(Builder):
    def __init__(self, name: str, session: _SessionInfo, copied: set[object]) -> None:
        """`copied` gathers the calls of the sessions read so far, since a fork copies them under new ids."""
        super().__init__(name, "opencode")
        self._session, self._copied, self.project = session, copied, session.directory or ""
        self._billed: set[object] = set()
        self._in_view: list[_WithParts] = []
        self._clearings: list[float] = []

    def read(self, entries: Sequence[_WithParts]) -> list[Recording]:
        for entry in entries:
            self._add_entry(entry)
        self._copied |= self._billed
        if self._session.parent_id:
            self.agent = next((each.info.agent for each in entries if each.info.agent), "sub-agent")
        is_summarised = any(each.info.role == "compaction" for each in entries)
        return with_gaps(self.recordings(), UNBILLED_SUMMARY if is_summarised else None)

    def _add_entry(self, entry: _WithParts) -> None:
        info, now = entry.info, entry.info.time.created or 0
        if info.role == "compaction":
            self._in_view = []
            self.compact()
        elif info.role == "assistant" and any(when <= now for when in self._clearings):
            self._start_again(now)
        for messages, tokens in _steps(entry):
            call = self._call(info, tokens) if tokens is not None else None
            if call and info.summary is True:  # Its prompt is an abridged transcript, not the history.
                self.add_side_call("compaction", call)
                call = None
            self.add(messages, call)
        self._in_view.append(entry)
        self._clearings += filter(None, (part.state.time.compacted for part in entry.parts if part.state))
        if info.summary is True and not info.error:
            self.summaries.update(part.text for part in entry.parts if part.type == "text")
            self._in_view = _after_summary(self._in_view)
            self._start_again(now)

    def _start_again(self, now: float) -> None:
        self._clearings = [when for when in self._clearings if when > now]
        view = [message for entry in self._in_view for messages, _ in _steps(entry, now) for message in messages]
        if view != self.history():
            self.compact(view)

    def _call(self, info: _MessageInfo, tokens: Json) -> RecordedCall | None:
        counts = counts_in(tokens, "input", "output", "cache.read", "cache.write", reasoning="reasoning")
        apart = _counts_reasoning_apart(self._session.version or "", info.model_id)
        usage = inclusive(counts, tokens_in(tokens, "total"), cache_apart=True, reasoning_apart=apart)
        if (key := (info.time.created, usage)) in self._copied or (info.error and not usage):
            return None
        self._billed.update([key] if usage and info.time.created else [])
        # A fork's copy gets a new id, but keeps its time and its counts.
        likeness = f"{usage.input} in, {usage.output} out" if usage and info.time.created else info.id
        return new_call(info.model_id, info.time.created, usage, likeness)


def _counts_reasoning_apart(version: str, model: str) -> bool:
    """Only matters where there is no total. Early versions passed on the provider's convention."""
    return "gemini" in model or not re.match(r"0\.[1-9]|1\.[0-2]\.", version)


def _after_summary(entries: list[_WithParts]) -> list[_WithParts]:
    """The request for the summary, the summary, and then the recent messages that were kept."""
    asked = [(at, part) for at, each in enumerate(entries) for part in each.parts if part.type == "compaction"]
    if not asked:
        return entries[-1:]
    request, part = asked[-1]
    tail = next((at for at, each in enumerate(entries) if each.info.id == part.tail_start_id), request)
    return entries[request:] + entries[tail:request]


def _steps(entry: _WithParts, now: float = 0) -> Iterator[tuple[list[Message], Json | None]]:
    """The entry's messages as they stood at that time, a call at a time, each with its counts."""
    if entry.info.role != "assistant":
        yield built("user", *_parts(entry.parts)), None
        return
    ends = [index for index, part in enumerate(entry.parts) if part.type == "step-finish"]
    spent = [entry.parts[end].tokens for end in ends] or [entry.info.tokens]
    edges = [0, *ends[:-1], len(entry.parts)]
    for start, end, tokens in zip(edges, edges[1:], spent, strict=False):
        parts = entry.parts[start:end]
        results = (_result(part, now) for part in parts if part.type == "tool")
        yield built("assistant", *_parts(parts)) + built("tool", *results), tokens or {}


def _parts(parts: Iterable[_MessagePart]) -> Iterator[Part]:
    for part in parts:
        if part.type == "text" and not part.ignored:
            yield Text(part.text)
        elif part.type == "reasoning":
            yield Reasoning(part.text)
        elif part.type == "tool":
            yield Call(part.call_id, part.tool, text_of((part.state and part.state.input) or {}))
        elif part.type == "file" and part.mime not in _INLINED:
            yield from read_parts({"type": "file", "mime": part.mime, "url": part.url})
        elif part.type == "compaction":
            yield Text("[The client asks for a summary.]")


def _result(part: _MessagePart, now: float) -> Result:
    state = part.state
    if state is None or state.status != "completed":
        error = state and (as_object(state.error).get("message") or state.error)
        return Result(part.call_id, text_of(error) or "[Interrupted]", failed=True)
    if state.time.compacted and state.time.compacted <= now:
        return Result(part.call_id, _CLEARED)
    return read_result(part.call_id, [state.output, state.content, state.attachments])
