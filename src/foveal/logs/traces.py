"""Foveal's own traces. Unless content was recorded they hold figures only, and their recordings have no messages."""

from collections import defaultdict

from foveal.errors import InputError
from foveal.logs.files import Fields, LogFile, decode
from foveal.logs.recording import RecordedCall, Recording
from foveal.logs.threads import Threads
from foveal.logs.transcript import reported
from foveal.traces.records import CallTrace, from_json
from foveal.wire.fields import FieldError, inside
from foveal.wire.formats import DIALECTS

SOURCE = "foveal"


def recognises(fields: Fields) -> bool:
    return "foveal_trace" in fields


def read(log: LogFile) -> list[Recording]:
    log.drop_torn_lines()  # The writer carries on after a crash.
    threads = Threads(log.name, SOURCE)
    bare: dict[tuple[str, ...], list[CallTrace]] = defaultdict(list)
    for _, record in log.named_records(recognises):
        if (trace := _answered_call(record)) is None:
            continue
        if trace.request is None:
            bare[trace.scope, trace.session, trace.agent, trace.conversation, trace.api].append(trace)
            continue
        dialect = DIALECTS[trace.api]
        with inside("request"):
            request = dialect.read(trace.request)
        with inside("response"):
            reply = dialect.read_items(dialect.reply_items(trace.response)) if trace.response else []
        threads.add(request, reply, _call(trace), trace.scope, trace.agent)
    found = threads.recordings()
    for traces in bare.values():
        name = f"{log.name}, conversation {len(found) + 1}" if found or len(bare) > 1 else log.name
        found.append(Recording(name, SOURCE, traces[0].api, (), tuple(map(_call, traces)), agent=traces[0].agent))
    return found


def _answered_call(record: bytes) -> CallTrace | None:
    try:
        trace = from_json(decode(record, dict))
    except InputError as error:
        raise FieldError("The record", f"cannot be read. {error}") from None
    return trace if isinstance(trace, CallTrace) and (trace.usage or not trace.error) else None


def _call(trace: CallTrace) -> RecordedCall:
    curated = not trace.observed and trace.tokens != trace.original_tokens
    return RecordedCall(0, 0, trace.model, trace.time, reported(trace.usage), curated=curated)
