"""Gemini CLI's sessions: one document in older versions, and in newer ones a line for each change to it.

A message is written again, under the same id, when its usage or its tools' results arrive. `$rewindTo`, `$patch` and
`$set` rewrite the history, and remove from it calls that were billed all the same.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, takewhile, zip_longest
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from foveal.lazy import cached_property
from foveal.logs.billing import inclusive
from foveal.logs.builder import Builder, new_call
from foveal.logs.decoding import Fields
from foveal.logs.files import LogFile
from foveal.logs.loose import built, comparable, read_call, read_parts, size_of
from foveal.logs.recording import UNBILLED_SUMMARY, RecordedCall, Recording, with_gaps
from foveal.wire.model import Call, Message, Part, Reasoning, Result, Usage

_SUMMARY = "<state_snapshot>"


class _GeminiTokens(Struct):
    input: int | None = 0
    output: int | None = 0
    cached: int | None = 0
    thoughts: int | None = 0
    tool: int | None = 0
    total: int | None = 0


class _GeminiCall(Struct):
    id: str = ""
    name: str = ""
    args: Any = None
    result: Any = None


class _Thought(Struct):
    subject: str | None = None
    description: str | None = None


class _GeminiRecord(Struct, rename="camel", dict=True):
    id: str = ""
    type: str = ""
    timestamp: Any = None
    content: Any = None
    tool_calls: list[_GeminiCall] | None = None
    thoughts: list[_Thought] | None = None
    tokens: _GeminiTokens | None = None
    model: str | None = None

    @property
    def is_reply(self) -> bool:
        return self.type == "gemini" or self.tokens is not None

    @cached_property
    def said(self) -> list[Message]:
        parts = read_parts(self.content)
        return built("assistant", *_reply(self, parts)) if self.is_reply else built("user", *parts)

    @cached_property
    def results(self) -> list[Message]:
        return built("user", *_results(self))

    @cached_property
    def call(self) -> RecordedCall | None:
        """None for what the client put in the model's mouth, which names no model."""
        if self.tokens is None and not (self.is_reply and self.model):
            return None
        prompt, output, cached, thoughts, tool, total = (n or 0 for n in astuple(self.tokens or _GeminiTokens()))
        usage = inclusive(Usage(prompt + tool, output, cached, reasoning=thoughts), total, reasoning_apart=True)
        return new_call(self.model, self.timestamp, usage, self.id)


class _GeminiPatch(_GeminiRecord, rename="camel"):
    updates: list[_GeminiRecord] = []
    remove_ids: list[str] = []
    order_ids: list[str] = []


class _GeminiSet(Struct):
    messages: list[_GeminiRecord] | None = None


class _GeminiRow(_GeminiRecord, rename="camel"):
    kind: str | None = None
    messages: list[_GeminiRecord] | None = None
    rewind_to: str | None = field(default=None, name="$rewindTo")
    patch: _GeminiPatch | None = field(default=None, name="$patch")
    set: _GeminiSet | None = field(default=None, name="$set")


def recognises(fields: Fields) -> bool:
    return "sessionId" in fields and "projectHash" in fields


def read(log: LogFile) -> list[Recording]:
    session = _GeminiSession(log.name, _project(log.path))
    for row in log.rows(_GeminiRow, "user", "gemini", holding="messages"):
        session.add_row(row)
    session.flush()
    found = session.recordings()
    is_summarised = any(_SUMMARY in message.text for each in found if each.compacted_from for message in each.messages)
    return with_gaps(found, UNBILLED_SUMMARY if is_summarised else None)


def _project(path: Path) -> str:
    """The log has only a hash of it, but the client leaves the path in a file beside its `chats` folder."""
    for chats in (each for each in path.absolute().parents[:2] if each.name == "chats"):
        with suppress(OSError, UnicodeDecodeError):
            return (chats.parent / ".project_root").read_text(encoding="utf-8").strip()
    return ""


class _GeminiSession(Builder):
    def __init__(self, name: str, project: str) -> None:
        super().__init__(name, "gemini-cli")
        self.project = project
        self._records: dict[str, _GeminiRecord] = {}
        self._added: set[str] = set()  # The records that have been added.

    def add_row(self, row: _GeminiRow) -> None:
        if row.kind == "subagent":
            self.agent = "sub-agent"
        if row.rewind_to is not None:
            earlier = takewhile(lambda each: each.id != row.rewind_to, self._records.values())
            self._replace(earlier if row.rewind_to in self._records else ())
        elif row.patch:
            self._replace(_patched(self._records, row.patch))
        elif row.set and row.set.messages is not None:
            self._replace(row.set.messages)
        else:
            self._records |= {each.id: each for each in row.messages or ([row] if row.id else [])}

    def flush(self) -> None:
        """Messages are held back as long as possible, since each may still be written again."""
        fresh = [each for each in self._records.values() if each.id not in self._added]
        waiting = takewhile(lambda message: message.role != "assistant", reversed(self.history()))
        answered = {result.call_id for message in waiting for result in message.results}
        for record, messages in _as_sent(fresh):
            answered = answered if record.type == "user" else set()
            self.add((m for m in messages if answered.isdisjoint(r.call_id for r in m.results)), record.call)
        self._added.update(self._records)

    def _replace(self, records: Iterable[_GeminiRecord]) -> None:
        after = {each.id: each for each in records}
        loses_call = any(each.call for key, each in self._records.items() if key not in after)
        kept = (each for each in after.values() if each.id in self._records)
        if not loses_call and _mean_the_same(_history_of(self._records.values()), _history_of(kept)):
            self._records = after  # Only the spelling changed, or messages were added.
            return
        unsent = self._unsent(after)
        self._records = {key: each for key, each in self._records.items() if key not in unsent}
        self.flush()
        known = {key: each for key, each in after.items() if key in self._added or not each.call}
        self._follow(_history_of(known.values()))
        self._records = after
        self._added.update(known)

    def _unsent(self, after: dict[str, _GeminiRecord]) -> set[str]:
        """A new history is appended to the old one just before the old one is removed. No call saw both."""
        ids = list(self._records)
        removed = [index for index, key in enumerate(ids) if key not in after]
        return {key for key in ids[removed[-1] :] if key in after and not after[key].call} if removed else set()

    def _follow(self, messages: list[Message]) -> None:
        """The client set its history to this: a rewind if it was so before, or a compaction if it is shorter."""
        nodes, before = self.lineage(), self.history()
        ends = dict(zip(accumulate(len(node.messages) for node in nodes), nodes, strict=True))
        if len(messages) in ends and _mean_the_same(before[: len(messages)], messages):
            self.tip = ends[len(messages)]
        elif messages:
            self.start(messages, compacts=self.tip if size_of(messages) < size_of(before) else None)
        else:
            self.tip = None


def _patched(history: dict[str, _GeminiRecord], patch: _GeminiPatch) -> list[_GeminiRecord]:
    after = dict(history)
    for update in (patch, *patch.updates):
        if old := after.get(update.id):
            results = {call.id: call.result for call in update.tool_calls or ()}
            calls = [replace(call, result=results.get(call.id, call.result)) for call in old.tool_calls or ()]
            after[old.id] = replace(
                old, content=old.content if update.content is None else update.content, tool_calls=calls
            )
    for key in patch.remove_ids:
        after.pop(key, None)
    ordered = [after.pop(key) for key in patch.order_ids if key in after]
    return [*after.values(), *ordered]


def _mean_the_same(ours: list[Message], theirs: list[Message]) -> bool:
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(
        one is other or comparable(one) == comparable(other) for one, other in pairs
    )


def _as_sent(records: Iterable[_GeminiRecord]) -> Iterator[tuple[_GeminiRecord, list[Message]]]:
    """Results are kept with their calls. Newer versions repeat them in the user's next message, as they were sent."""
    spoken = [each for each in records if each.type == "user" or each.is_reply]
    for record, following in zip_longest(spoken, spoken[1:]):
        is_repeated = following and any(message.role == "tool" for message in following.said)
        yield record, record.said if is_repeated else record.said + record.results


def _history_of(records: Iterable[_GeminiRecord]) -> list[Message]:
    return [message for _, messages in _as_sent(records) for message in messages]


def _reply(record: _GeminiRecord, parts: list[Part]) -> list[Part]:
    if any(isinstance(part, Call | Reasoning) for part in parts):
        return parts
    thoughts = (Reasoning(f"{each.subject or ''}\n{each.description or ''}".strip()) for each in record.thoughts or ())
    calls = (read_call({"id": each.id, "name": each.name, "args": each.args}) for each in record.tool_calls or ())
    return [*thoughts, *parts, *calls]


def _results(record: _GeminiRecord) -> Iterator[Part]:
    for call in record.tool_calls or ():
        parts = read_parts(call.result)
        results = [part for part in parts if isinstance(part, Result)]
        if len(results) > 1:  # After a rewrite, each call holds the results of them all.
            parts = [result for result in results if result.call_id == call.id]
        if not results and isinstance(call.result, str):
            parts = [Result(call.id, call.result)]
        yield from (replace(part, call_id=call.id or call.name) if isinstance(part, Result) else part for part in parts)
