"""One OpenCode session's messages as recordings.

A reply holds its tools' results. In older versions it may hold several calls, each ended by a `step-finish` part, and
its own usage is then only the last one's. Clearing an old result leaves it in the log, with the time when it went.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from foveal.logs.billing import whole
from foveal.logs.growth import Growth, noting
from foveal.logs.loose import as_object, built, read_parts, read_result, text_of
from foveal.logs.opencode.records import Entry, Info, Piece, Session, Tokens
from foveal.logs.recording import UNBILLED_SUMMARY, RecordedCall, Recording
from foveal.logs.transcript import seconds
from foveal.wire.model import Call, Message, Part, Reasoning, Result, Text, Usage

_CLEARED = "[Old tool result content cleared]"
_INLINED = ("text/plain", "application/x-directory")
"""A file of these types is sent as the text parts that follow it."""


def read_session(name: str, session: Session, entries: Sequence[Entry], billed: set[object]) -> list[Recording]:
    """`billed` gathers the calls of sessions read so far, since a fork copies them under new ids."""
    history = _History(session, billed)
    for entry in entries:
        history.add(entry)
    billed |= history.billed
    agent = next((each.info.agent for each in entries if each.info.agent), "sub-agent") if session.parent_id else ""
    found = history.growth.recordings(name, "opencode", agent=agent, project=session.directory or "")
    return noting(found, UNBILLED_SUMMARY if any(each.info.role == "compaction" for each in entries) else None)


class _History:
    def __init__(self, session: Session, copied: set[object]) -> None:
        self.growth = Growth()
        self.billed: set[object] = set()
        self._session, self._copied = session, copied
        self._in_view: list[Entry] = []
        self._clearings: list[float] = []

    def add(self, entry: Entry) -> None:
        info, now = entry.info, entry.info.time.created or 0
        if info.role == "compaction":
            self._in_view = []
            self.growth.compact()
        elif info.role == "assistant" and any(when <= now for when in self._clearings):
            self._start_again(now)
        for messages, tokens in _steps(entry):
            call = self._call(info, tokens) if tokens else None
            if call and info.summary is True:  # Its prompt is an abridged transcript, not the history.
                self.growth.add_side_call("compaction", call)
                call = None
            self.growth.add(messages, call)
        self._in_view.append(entry)
        self._clearings += filter(None, (piece.state.time.compacted for piece in entry.parts if piece.state))
        if info.summary is True and not info.error:
            self.growth.summaries.update(piece.text for piece in entry.parts if piece.type == "text")
            self._in_view = _after_summary(self._in_view)
            self._start_again(now)

    def _start_again(self, now: float) -> None:
        self._clearings = [when for when in self._clearings if when > now]
        view = [message for entry in self._in_view for messages, _ in _steps(entry, now) for message in messages]
        if view != self.growth.history():
            self.growth.compact(view)

    def _call(self, info: Info, tokens: Tokens) -> RecordedCall | None:
        given = (tokens.input, tokens.output, tokens.cache.read, tokens.cache.write, 0, tokens.reasoning)
        counts = Usage(*(count or 0 for count in given))
        apart = _counts_reasoning_apart(self._session.version or "", info.model_id)
        usage = whole(counts, tokens.total or 0, cache_apart=True, reasoning_apart=apart)
        if (key := (info.time.created, usage)) in self._copied or (info.error and not usage):
            return None
        self.billed.update([key] if usage and info.time.created else [])
        # A fork's copy gets a new id, but keeps its time and its counts.
        likeness = f"{usage.input} in, {usage.output} out" if usage and info.time.created else info.id
        return RecordedCall(0, 0, info.model_id, seconds(info.time.created), usage, likeness)


def _counts_reasoning_apart(version: str, model: str) -> bool:
    """Only matters where there is no total. Early versions passed on the provider's convention."""
    return "gemini" in model or not re.match(r"0\.[1-9]|1\.[0-2]\.", version)


def _after_summary(entries: list[Entry]) -> list[Entry]:
    """The request for the summary, the summary, and then the recent messages that were kept."""
    asked = [(at, piece) for at, each in enumerate(entries) for piece in each.parts if piece.type == "compaction"]
    if not asked:
        return entries[-1:]
    request, piece = asked[-1]
    tail = next((at for at, each in enumerate(entries) if each.info.id == piece.tail_start_id), request)
    return entries[request:] + entries[tail:request]


def _steps(entry: Entry, now: float = 0) -> Iterator[tuple[list[Message], Tokens | None]]:
    """The entry's messages as they stood at that time, a call at a time, each with its counts."""
    if entry.info.role != "assistant":
        yield built("user", *_parts(entry.parts)), None
        return
    ends = [index for index, piece in enumerate(entry.parts) if piece.type == "step-finish"]
    spent = [entry.parts[end].tokens for end in ends] or [entry.info.tokens]
    edges = [0, *ends[:-1], len(entry.parts)]
    for start, end, tokens in zip(edges, edges[1:], spent, strict=False):
        pieces = entry.parts[start:end]
        results = (_result(piece, now) for piece in pieces if piece.type == "tool")
        yield built("assistant", *_parts(pieces)) + built("tool", *results), tokens or Tokens()


def _parts(pieces: Iterable[Piece]) -> Iterator[Part]:
    for piece in pieces:
        if piece.type == "text" and not piece.ignored:
            yield Text(piece.text)
        elif piece.type == "reasoning":
            yield Reasoning(piece.text)
        elif piece.type == "tool":
            yield Call(piece.call_id, piece.tool, text_of((piece.state and piece.state.input) or {}))
        elif piece.type == "file" and piece.mime not in _INLINED:
            yield from read_parts({"type": "file", "mime": piece.mime, "url": piece.url})
        elif piece.type == "compaction":
            yield Text("[The client asks for a summary.]")


def _result(piece: Piece, now: float) -> Result:
    state = piece.state
    if state is None or state.status != "completed":
        error = state and (as_object(state.error).get("message") or state.error)
        return Result(piece.call_id, text_of(error) or "[Interrupted]", failed=True)
    if state.time.compacted and state.time.compacted <= now:
        return Result(piece.call_id, _CLEARED)
    return read_result(piece.call_id, [state.output, state.content, state.attachments])
