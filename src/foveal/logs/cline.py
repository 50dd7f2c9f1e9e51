"""Cline's and Roo Code's logs.

In an editor, a task is a folder. One file in it has the history, and another has what was shown on the screen, usage
included. Either may be named. Cline's newer engine writes one file for a session, with the usage in it.

Requests that failed or were cancelled have no reply, so the two files do not simply pair off. Both clients keep the
messages that they stop sending: Cline notes the range on each row, and Roo Code puts a summary or a marker among them.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec import Struct

from foveal.logs.billing import counts_in, inclusive
from foveal.logs.builder import OTHER_CALLS, Builder, new_call
from foveal.logs.decoding import Fields, as_object, embedded, fields_of, objects, text_of
from foveal.logs.files import LogFile
from foveal.logs.folders import CLINE_HISTORY, CLINE_METADATA, CLINE_SCREEN, beside
from foveal.logs.loose import built, read_messages
from foveal.logs.recording import UNBILLED_SUMMARY, Gap, RecordedCall, Recording, with_gaps
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Json, Text

_IN_SESSION = ("metrics.inputTokens", "metrics.outputTokens", "metrics.cacheReadTokens", "metrics.cacheWriteTokens")
_IN_HISTORY = ("metrics.tokens.prompt", "metrics.tokens.completion", "metrics.tokens.cached")
_ON_SCREEN = ("tokensIn", "tokensOut", "cacheReads", "cacheWrites")
_SUMS = {"deleted_api_reqs": "deleted calls", "subagent_usage": "sub-agents"}
_CUTS = ("condense_context", "sliding_window_truncation")
_FOLDER = re.compile(r"# Current Work(?:ing|space) Directory \((.+)\) Files")
_MODEL = re.compile(r"<model>([^<\n]+)</model>")
_MERGED_CACHE = Gap(
    "Cline's history counts cache writes as reads, which cost less. ui_messages.json beside it tells them apart.",
    too_low=True,
)


class _ClineSession(Struct):
    messages: list[Json]
    agent: Any = None
    system_prompt: str | None = None


class _ScreenRow(Struct, rename="camel"):
    ts: float = 0
    say: str | None = None
    text: Any = None
    model_info: Json | None = None
    conversation_history_index: int | None = None
    """The last message in the history when the row was shown."""
    conversation_history_deleted_range: tuple[int, int] | None = None


class _ShownRequest(Struct):
    row: _ScreenRow
    report: Json
    deleted: tuple[int, int] | None


def recognises(fields: Fields) -> bool:
    content = bytes(fields.get("content", b"")) if "role" in fields else b""
    opens_history = b"<environment_details>" in content and (b"<task>" in content or b"<user_message>" in content)
    is_measured_reply = "role" in fields and "tokens" in fields_of(fields.get("metrics"))
    return _is_session(fields) or _is_row(fields) or opens_history or is_measured_reply


def read(log: LogFile) -> list[Recording]:
    if sessions := list(log.documents(_ClineSession, _is_session)):
        return [each for name, session in sessions for each in _read_session(name, session)]
    if rows := list(log.records(_ScreenRow, _is_row)):
        history = objects(_records_beside(log, CLINE_HISTORY, object))
    else:
        history = list(log.records(dict, lambda fields: "role" in fields))
        rows = _records_beside(log, CLINE_SCREEN, _ScreenRow) if log.name == CLINE_HISTORY else []
    metadata = objects(_records_beside(log, CLINE_METADATA, object))
    models = [use for each in metadata for use in objects(each.get("model_usage"))]
    folder = log.path.absolute().parent
    name = folder.name if log.name in (CLINE_SCREEN, CLINE_HISTORY) else log.name
    return _read_task(name, history, rows, models, is_roo="roo-cline" in str(folder))


def _is_session(fields: Fields) -> bool:
    return {"sessionId", "updated_at", "messages"} <= fields.keys()


def _is_row(fields: Fields) -> bool:
    return {"ts", "type"} <= fields.keys() and ("say" in fields or "ask" in fields)


def _records_beside(log: LogFile, name: str, shape: type) -> list[Any]:
    for path in beside(log.path, name):
        with LogFile(path) as other:
            return list(other.rows(shape))
    return []


def _read_session(name: str, session: _ClineSession) -> list[Recording]:
    builder = Builder(name, "cline", agent="" if session.agent == "lead" else text_of(session.agent))
    builder.add(built("system", Text(session.system_prompt or "")))
    for message in session.messages:
        call = None
        if message.get("role") == "assistant":
            model, usage = as_object(message.get("modelInfo")).get("id"), inclusive(counts_in(message, *_IN_SESSION))
            call = new_call(text_of(model), message.get("ts"), usage, text_of(message.get("id")))
        builder.add(read_messages(message), call)
    return builder.recordings()


def _read_task(
    name: str, history: Sequence[Json], rows: Sequence[_ScreenRow], models: Sequence[Json], *, is_roo: bool
) -> list[Recording]:
    rows = list({(row.ts, row.say): row for row in rows}.values())  # In a stream, a row comes again as it fills.
    requests = list(_requests(rows))
    said = [read_messages(each) if "role" in each else [] for each in history]
    # The client's details follow what the user or a tool said, so they are the last part of a message.
    details = ["".join(m.text for m in each).rpartition("<environment_details>")[2] for each in said]
    is_roo = is_roo or any("apiProtocol" in each.report for each in requests) or any(map(_MODEL.search, details))
    replies = _replies(history, requests)
    markers = (index for index, entry in enumerate(history) if _is_marker(entry))
    cuts = list(zip((row.ts for row in rows if row.say in _CUTS), markers, strict=False))
    builder, model, view = Builder(name, "roo-code" if is_roo else "cline"), "", (0, 0)
    builder.project = next((found[1] for found in map(_FOLDER.search, details) if found), "")
    for index, entry in enumerate(history):
        model = found[1] if entry.get("role") == "user" and (found := _MODEL.search(details[index])) else model
        model = text_of(as_object(entry.get("modelInfo")).get("modelId")) or model
        request = replies.get(index)
        if request and (hidden := _hidden(request, cuts, history)) != view and hidden[1] <= index:
            view = hidden
            builder.compact(chain(*said[: view[0]], *said[view[1] : index]))
        call = _call(request, model, models, is_roo=is_roo) if request else None
        if not requests and _is_reply(entry):  # Newer versions of Cline repeat the usage here.
            call = new_call(model, entry.get("ts"), inclusive(counts_in(entry, *_IN_HISTORY), cache_apart=True))
        if entry.get("isSummary"):
            builder.summaries.update(part.text for m in said[index] for part in m.parts if isinstance(part, Text))
        builder.add([] if _is_marker(entry) else said[index], call)
    answered = set(map(id, replies.values()))
    for request in (each for each in requests if id(each) not in answered):
        call = _call(request, model, models, is_roo=is_roo)
        if history or request.row.say in _SUMS:
            builder.add_side_call(_SUMS.get(request.row.say or "", OTHER_CALLS), call)
        elif call.usage:
            builder.add([], call)
    is_merged = not requests and any(counts_in(entry, *_IN_HISTORY).cache_read for entry in history)
    unbilled = UNBILLED_SUMMARY if any(row.say == _CUTS[0] for row in rows) else None
    return with_gaps(builder.recordings(), unbilled, _MERGED_CACHE if is_merged else None)


def _requests(rows: Sequence[_ScreenRow]) -> Iterator[_ShownRequest]:
    last = None
    for index, row in enumerate(rows):
        if row.say == "api_req_finished" and last:  # Early versions logged the usage in a row of its own.
            last.report |= as_object(embedded(row.text))
        elif row.say == "api_req_started" or row.say in _SUMS:
            # The history is cut after a request is announced, so the next row is the first to tell.
            deleted = rows[min(index + 1, len(rows) - 1)].conversation_history_deleted_range
            yield (last := _ShownRequest(row, as_object(embedded(row.text)), deleted))


def _replies(history: Sequence[Json], requests: Sequence[_ShownRequest]) -> dict[int, _ShownRequest]:
    """The request that each reply answered, by the reply's place in the history. Of several, the last one did."""
    places = [index for index, entry in enumerate(history) if _is_reply(entry)]
    sent = [each for each in requests if each.row.say not in _SUMS]
    if sent and all(each.row.conversation_history_index is not None for each in sent):
        starts = [each.row.conversation_history_index or 0 for each in sent]
        first_reply = {bisect_right(starts, place - 1): place for place in reversed(places)}
    elif places and all(isinstance(history[place].get("ts"), int | float) for place in places):
        times = [each.row.ts for each in sent]
        first_reply = {bisect_right(times, history[place]["ts"]): place for place in reversed(places)}
    else:
        finished = [each for each in sent if tokens_in(each.report, "tokensOut") or each.report.get("cancelReason")]
        return dict(zip(places, sent if len(sent) == len(places) else finished, strict=False))
    # A later reply to the same request is one that the client wrote, as it does when a task is interrupted.
    return {place: sent[number - 1] for number, place in first_reply.items() if number}


def _is_marker(entry: Json) -> bool:
    return bool(entry.get("isSummary") or entry.get("isTruncationMarker"))


def _is_reply(entry: Json) -> bool:
    return entry.get("role") == "assistant" and not _is_marker(entry)


def _hidden(request: _ShownRequest, cuts: Sequence[tuple[float, int]], history: Sequence[Json]) -> tuple[int, int]:
    """The start and the end of the messages that the request left out."""
    if request.deleted:
        return request.deleted[0], request.deleted[1] + 1
    if not (markers := [marker for time, marker in cuts if time <= request.row.ts]):
        return 0, 0
    marker = history[markers[-1]]
    keeps_task = not (marker.get("isSummary") and marker.get("role") == "user")
    return int(keeps_task), markers[-1]


def _call(request: _ShownRequest, model: str, models: Sequence[Json], *, is_roo: bool) -> RecordedCall:
    """Cline leaves the cache out of its input, except from an OpenAI-compatible server. Roo Code has come to add it."""
    row, named = request.row, as_object(request.row.model_info)
    chosen = [each for each in models if tokens_in(each, "ts") <= row.ts][-1:] or models[:1] or [{}]
    provider = named.get("providerId") or chosen[0].get("model_provider_id")
    model = text_of(named.get("modelId") or chosen[0].get("model_id")) or model
    counts = counts_in(request.report, *_ON_SCREEN)
    usage = inclusive(counts, cache_apart=not is_roo and provider != "openai")
    return new_call(model, row.ts, usage, f"{row.say} {counts.input}")
