"""Cline's and Roo Code's logs.

In an editor, a task is a folder. One file in it has the history, and another has what was shown on the screen, usage
included. Either may be named. Cline's newer engine writes one file for a session, with the usage in it.
"""

from typing import Any

from msgspec import Struct

from foveal.logs.billing import whole
from foveal.logs.cline.task import Row, read_task
from foveal.logs.companions import CLINE_HISTORY, CLINE_METADATA, CLINE_SCREEN, beside
from foveal.logs.decoding import Fields, decode, fields_of
from foveal.logs.files import LogFile
from foveal.logs.growth import Growth
from foveal.logs.loose import as_object, built, objects, read_messages, text_of
from foveal.logs.recording import RecordedCall, Recording
from foveal.logs.transcript import seconds
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Json, Text, Usage

_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")


class _Session(Struct):
    messages: list[Json]
    agent: Any = None
    system_prompt: str | None = None


def recognises(fields: Fields) -> bool:
    return _is_session(fields) or _is_row(fields) or _opens_history(fields) or _is_measured_reply(fields)


def read(log: LogFile) -> list[Recording]:
    if sessions := list(log.named_records(_is_session)):
        return [each for name, record in sessions for each in _read_session(name, decode(record, _Session))]
    rows = [decode(record, Row) for record in log.records(_is_row)]
    if rows:
        history = objects(_records_beside(log, CLINE_HISTORY, object))
    else:
        history = [decode(record, dict) for record in log.records(lambda fields: "role" in fields)]
        rows = _records_beside(log, CLINE_SCREEN, Row) if log.name == CLINE_HISTORY else []
    metadata = objects(_records_beside(log, CLINE_METADATA, object))
    models = [use for each in metadata for use in objects(each.get("model_usage"))]
    folder = log.path.absolute().parent
    name = folder.name if log.name in (CLINE_SCREEN, CLINE_HISTORY) else log.name
    return read_task(name, history, rows, models, is_roo="roo-cline" in str(folder))


def _is_session(fields: Fields) -> bool:
    return {"sessionId", "updated_at", "messages"} <= fields.keys()


def _is_row(fields: Fields) -> bool:
    return {"ts", "type"} <= fields.keys() and ("say" in fields or "ask" in fields)


def _opens_history(fields: Fields) -> bool:
    content = bytes(fields.get("content", b"")) if "role" in fields else b""
    return b"<environment_details>" in content and (b"<task>" in content or b"<user_message>" in content)


def _is_measured_reply(fields: Fields) -> bool:
    return "role" in fields and "tokens" in fields_of(fields.get("metrics", b"0"))


def _records_beside(log: LogFile, name: str, shape: type) -> list[Any]:
    for path in beside(log.path, name):
        with LogFile(path) as other:
            return list(other.rows(shape))
    return []


def _read_session(name: str, session: _Session) -> list[Recording]:
    growth = Growth()
    growth.add(built("system", Text(session.system_prompt or "")))
    for message in session.messages:
        call = None
        if message.get("role") == "assistant":
            usage = whole(Usage(*(tokens_in(message, "metrics", count) for count in _COUNTS)))
            model = text_of(as_object(message.get("modelInfo")).get("id"))
            call = RecordedCall(0, 0, model, seconds(message.get("ts")), usage, text_of(message.get("id")))
        growth.add(read_messages(message), call)
    return growth.recordings(name, "cline", agent="" if session.agent == "lead" else text_of(session.agent))
