"""A task in Cline or Roo Code: its history, joined with the requests that its screen showed.

Requests that failed or were cancelled have no reply, so the two do not simply pair off. Both clients keep the messages
that they stop sending: Cline notes the range on each row, and Roo Code puts a summary or a marker in the history.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foveal.logs.billing import whole
from foveal.logs.decoding import embedded
from foveal.logs.growth import OTHER_CALLS, Growth, noting
from foveal.logs.loose import as_object, read_messages, text_of
from foveal.logs.recording import UNBILLED_SUMMARY, Gap, RecordedCall, Recording
from foveal.logs.transcript import seconds
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Json, Message, Text, Usage

_COUNTS = ("tokensIn", "tokensOut", "cacheReads", "cacheWrites")
_SUMS = {"deleted_api_reqs": "deleted calls", "subagent_usage": "sub-agents"}
_CUTS = ("condense_context", "sliding_window_truncation")
_FOLDER = re.compile(r"# Current Work(?:ing|space) Directory \((.+)\) Files")
_MODEL = re.compile(r"<model>([^<\n]+)</model>")
_MERGED_CACHE = Gap(
    "Cline's history counts cache writes as reads, which cost less. ui_messages.json beside it tells them apart.",
    too_low=True,
)


class Row(Struct, rename="camel"):
    ts: float = 0
    say: str | None = None
    text: Any = None
    model_info: Json | None = None
    conversation_history_index: int | None = None
    """The last message in the history when the row was shown."""
    conversation_history_deleted_range: tuple[int, int] | None = None


class _Request(Struct):
    row: Row
    report: Json
    deleted: tuple[int, int] | None


def read_task(
    name: str, history: Sequence[Json], rows: Sequence[Row], models: Sequence[Json], *, is_roo: bool
) -> list[Recording]:
    rows = list({(row.ts, row.say): row for row in rows}.values())  # In a stream, a row comes again as it fills.
    requests = list(_requests(rows))
    said = [read_messages(each) if "role" in each else [] for each in history]
    # The client's details follow what the user or a tool said, so they are the last part of a message.
    details = ["".join(m.text for m in each).rpartition("<environment_details>")[2] for each in said]
    is_roo = is_roo or any("apiProtocol" in each.report for each in requests) or any(map(_MODEL.search, details))
    replies = _replies(history, requests)
    cuts = list(zip((row.ts for row in rows if row.say in _CUTS), _markers(history), strict=False))
    growth, model, view = Growth(), "", (0, 0)
    for index, entry in enumerate(history):
        model = found[1] if entry.get("role") == "user" and (found := _MODEL.search(details[index])) else model
        model = text_of(as_object(entry.get("modelInfo")).get("modelId")) or model
        request = replies.get(index)
        if request and (hidden := _hidden(request, cuts, history)) != view and hidden[1] <= index:
            view = hidden
            growth.compact(_joined(said[: view[0]] + said[view[1] : index]))
        call = _call(request, model, models, is_roo=is_roo) if request else None
        if not requests and _is_reply(entry):
            call = RecordedCall(0, 0, model, seconds(entry.get("ts")), _own_usage(entry))
        if entry.get("isSummary"):
            growth.summaries.update(part.text for each in said[index] for part in each.parts if isinstance(part, Text))
        growth.add([] if _is_marker(entry) else said[index], call)
    answered = set(map(id, replies.values()))
    for request in (each for each in requests if id(each) not in answered):
        call = _call(request, model, models, is_roo=is_roo)
        if history or request.row.say in _SUMS:
            growth.add_side_call(_SUMS.get(request.row.say or "", OTHER_CALLS), call)
        elif call.usage:
            growth.add([], call)
    project = next((found[1] for found in map(_FOLDER.search, details) if found), "")
    recordings = growth.recordings(name, "roo-code" if is_roo else "cline", project=project)
    is_merged = not requests and any(tokens_in(entry, "metrics", "tokens", "cached") for entry in history)
    is_summarised = any(row.say == _CUTS[0] for row in rows)
    return noting(recordings, UNBILLED_SUMMARY if is_summarised else None, _MERGED_CACHE if is_merged else None)


def _requests(rows: Sequence[Row]) -> Iterator[_Request]:
    last = None
    for index, row in enumerate(rows):
        if row.say == "api_req_finished" and last:  # Early versions logged the usage in a row of its own.
            last.report |= as_object(embedded(row.text))
        elif row.say == "api_req_started" or row.say in _SUMS:
            # The history is cut after a request is announced, so the next row is the first to tell.
            following = rows[min(index + 1, len(rows) - 1)]
            yield (last := _Request(row, as_object(embedded(row.text)), following.conversation_history_deleted_range))


def _replies(history: Sequence[Json], requests: Sequence[_Request]) -> dict[int, _Request]:
    """The request that each reply answered, by the reply's place in the history. Of several, the last one did."""
    places = [index for index, entry in enumerate(history) if _is_reply(entry)]
    sent = [each for each in requests if each.row.say not in _SUMS]
    if sent and all(each.row.conversation_history_index is not None for each in sent):
        starts = [each.row.conversation_history_index or 0 for each in sent]
        return _first_of_each({place: bisect_right(starts, place - 1) - 1 for place in places}, sent)
    if places and all(isinstance(history[place].get("ts"), int | float) for place in places):
        times = [each.row.ts for each in sent]
        return _first_of_each({place: bisect_right(times, history[place]["ts"]) - 1 for place in places}, sent)
    finished = [each for each in sent if tokens_in(each.report, "tokensOut") or each.report.get("cancelReason")]
    return dict(zip(places, sent if len(sent) == len(places) else finished, strict=False))


def _first_of_each(chosen: dict[int, int], sent: Sequence[_Request]) -> dict[int, _Request]:
    """A later reply to the same request is one that the client wrote, as it does when a task is interrupted."""
    places = {request: place for place, request in reversed(chosen.items()) if request >= 0}
    return {place: sent[request] for request, place in places.items()}


def _is_marker(entry: Json) -> bool:
    return bool(entry.get("isSummary") or entry.get("isTruncationMarker"))


def _is_reply(entry: Json) -> bool:
    return entry.get("role") == "assistant" and not _is_marker(entry)


def _markers(history: Sequence[Json]) -> list[int]:
    return [index for index, entry in enumerate(history) if _is_marker(entry)]


def _hidden(request: _Request, cuts: Sequence[tuple[float, int]], history: Sequence[Json]) -> tuple[int, int]:
    """The start and the end of the messages that the request left out."""
    if request.deleted:
        return request.deleted[0], request.deleted[1] + 1
    if not (markers := [marker for time, marker in cuts if time <= request.row.ts]):
        return 0, 0
    marker = history[markers[-1]]
    keeps_task = not (marker.get("isSummary") and marker.get("role") == "user")
    return int(keeps_task), markers[-1]


def _joined(said: Sequence[list[Message]]) -> list[Message]:
    return [message for each in said for message in each]


def _own_usage(reply: Json) -> Usage | None:
    """Newer versions of Cline repeat it in the history, but with the cache's reads and writes as one count."""
    counts = (tokens_in(reply, "metrics", "tokens", name) for name in ("prompt", "completion", "cached"))
    return whole(Usage(*counts), cache_apart=True)


def _call(request: _Request, model: str, models: Sequence[Json], *, is_roo: bool) -> RecordedCall:
    """Cline leaves the cache out of its input, except from an OpenAI-compatible server. Roo Code has come to add it."""
    row, named = request.row, as_object(request.row.model_info)
    chosen = [each for each in models if tokens_in(each, "ts") <= row.ts][-1:] or models[:1] or [{}]
    provider = named.get("providerId") or chosen[0].get("model_provider_id")
    counts = Usage(*(tokens_in(request.report, name) for name in _COUNTS))
    call = RecordedCall(0, 0, text_of(named.get("modelId") or chosen[0].get("model_id")) or model, seconds(row.ts))
    usage = whole(counts, cache_apart=not is_roo and provider != "openai")
    return replace(call, usage=usage, id=f"{row.say} {counts.input}")
