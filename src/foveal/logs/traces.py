"""Foveal's own traces. Unless content was recorded they hold figures only, and their recordings have no messages."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import astuple, replace

from foveal.errors import InputError
from foveal.logs.billing import check_counts, reported
from foveal.logs.builder import new_call
from foveal.logs.conversations import Conversations, LoggedCall
from foveal.logs.decoding import Fields
from foveal.logs.files import LogFile
from foveal.logs.recording import Recording
from foveal.traces.records import CallTrace, EventTrace, Trace, from_json
from foveal.wire.fields import FieldError, inside
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Json


def recognises(fields: Fields) -> bool:
    return "foveal_trace" in fields


def read(log: LogFile) -> list[Recording]:
    traces = TraceLog(log.name)
    traces.add(log)
    return traces.recordings()


class TraceLog:
    """Traces from any number of files. A run goes on past midnight, and a client's events have a file of their own."""

    def __init__(self, name: str) -> None:
        self._conversations = Conversations(name, "foveal")
        self._asides: list[Trace] = []

    def add(self, log: LogFile) -> None:
        for trace in map(_trace, log.records(dict, recognises)):
            if isinstance(trace, EventTrace):
                self._asides.append(trace)
            elif trace.error and not trace.usage:
                self._asides.append(replace(trace, request=None, response=None))
            else:
                self._conversations.add(_logged(trace))

    def recordings(self) -> list[Recording]:
        found = self._conversations.recordings()
        events = [each for each in self._asides if isinstance(each, EventTrace)]
        found = sorted(_with_kinds(_with_compactions(found, events), events), key=lambda each: bool(each.agent))
        return [replace(found[0], asides=tuple(self._asides)), *found[1:]] if found else []


def _trace(record: Json) -> Trace:
    try:
        trace = from_json(record)
    except InputError as error:
        raise FieldError("The record", f"cannot be read. {error}") from None
    if isinstance(trace, CallTrace):
        usage = astuple(trace.usage) if trace.usage else ()
        check_counts([value for value in (*astuple(trace), *trace.regions.values(), *usage) if isinstance(value, int)])
    return trace


def _logged(trace: CallTrace) -> LoggedCall:
    curated = not trace.observed and trace.tokens != trace.original_tokens
    figures = replace(trace, request=None, response=None)
    call = replace(new_call(trace.model, trace.time, reported(trace.usage)), curated=curated, trace=figures)
    conversation = trace.session, trace.conversation
    logged = LoggedCall(call, conversation=conversation, agent=trace.agent, scope=trace.scope, api=trace.api)
    if trace.request is None:
        return logged
    dialect = DIALECTS[trace.api]
    with inside("request"):
        request = dialect.read(trace.request)
    with inside("response"):
        reply = dialect.read_items(dialect.reply_items(trace.response)) if trace.response else []
    return replace(logged, prompt=request.system + request.messages, reply=reply, tools=request.tools)


def _with_compactions(recordings: Sequence[Recording], events: Sequence[EventTrace]) -> list[Recording]:
    """The conversation that a session starts just after a `compact_boundary` continues the one that called last."""
    sessions: defaultdict[str, list[tuple[CallTrace, Recording]]] = defaultdict(list)
    for recording in recordings:
        for call in recording.calls:
            if call.trace and not recording.agent:
                sessions[call.trace.session].append((call.trace, recording))
    earlier: dict[str, str] = {}
    for event in events:
        if event.name == "compact_boundary":
            calls = sorted(sessions[event.session], key=lambda each: each[0].time)
            # The client tells of the boundary while its next call is already under way.
            for (_, before), (trace, after) in pairwise(calls):
                if trace is after.calls[0].trace and trace.time + trace.latency >= event.time:
                    earlier[after.name] = before.name
                    break
    return [replace(each, compacted_from=earlier.get(each.name, "")) for each in recordings]


def _with_kinds(recordings: Sequence[Recording], events: Sequence[EventTrace]) -> list[Recording]:
    """Calls know a sub-agent by its id alone."""
    starts = (event for event in events if event.name == "subagent_start" and event.agent)
    names = {event.agent: f"{event.data.get('subagent_type') or ''} {event.agent}".strip() for event in starts}
    return [replace(each, agent=names.get(each.agent, each.agent)) for each in recordings]
