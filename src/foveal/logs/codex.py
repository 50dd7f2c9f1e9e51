"""Codex's session logs.

`response_item` rows are the history, and `event_msg` rows repeat it for the screen. Of those only `token_count` is
read. It is written again whenever rate limits change, so one counts only if the running total has moved.
"""

from typing import Any

from msgspec import Raw, Struct

from foveal.logs.files import Fields, LogFile, decode, kind_of
from foveal.logs.recording import Recording
from foveal.logs.transcript import Transcript, seconds
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Json, Message, Text, Usage

_KINDS = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_NEVER_SENT = ("ghost_snapshot",)


class _Row(Struct):
    type: str
    payload: Raw
    timestamp: Any = None


class _Settings(Struct):
    model: str | None = None
    base_instructions: Json | str | None = None
    agent_nickname: str | None = None


class _Counts(Struct):
    total_token_usage: Json
    last_token_usage: Json


class _TokenCount(Struct):
    info: _Counts | None = None


class _Rollback(Struct):
    num_turns: int


class _Event(Struct):
    type: str = ""


class _Compaction(Struct):
    message: str = ""
    replacement_history: list[Json] | None = None


def recognises(fields: Fields) -> bool:
    return "payload" in fields and kind_of(fields) in _KINDS


def read(log: LogFile) -> list[Recording]:
    session = _Session(log.name)
    for row in log.rows(_Row, *_KINDS):
        session.add(row)
    return [transcript.recording() for transcript in session.transcripts]


class _Session:
    def __init__(self, name: str) -> None:
        self.now = Transcript(name, "codex", "responses")
        self.transcripts = [self.now]
        self._instructions: list[Message] = []
        self._total: Json = {}

    def add(self, row: _Row) -> None:
        if row.type == "response_item":
            item = decode(row.payload, dict)
            if item.get("type") not in _NEVER_SENT:
                self.now.add(item, seconds(row.timestamp))
        elif row.type == "event_msg":
            kind = decode(row.payload, _Event).type
            if kind == "token_count" and (counts := decode(row.payload, _TokenCount).info):
                self._count(counts, seconds(row.timestamp))
            elif kind == "thread_rolled_back":
                self._roll_back(decode(row.payload, _Rollback).num_turns)
        elif row.type == "compacted":
            self._compact(decode(row.payload, _Compaction))
        elif row.type in ("session_meta", "turn_context"):
            self._configure(decode(row.payload, _Settings))

    def _configure(self, settings: _Settings) -> None:
        self.now.model = settings.model or self.now.model
        self.now.agent = self.now.agent or settings.agent_nickname or ""
        given = settings.base_instructions
        text = given.get("text") if isinstance(given, dict) else given
        if isinstance(text, str) and not self.now.messages:
            self._instructions = [Message("system", (Text(text),))]
            self.now.messages += self._instructions

    def _count(self, counts: _Counts, time: float | None) -> None:
        last, repeated = counts.last_token_usage, counts.total_token_usage == self._total
        self._total = counts.total_token_usage
        if repeated or not tokens_in(last, "input_tokens"):
            return
        usage = Usage(
            input=tokens_in(last, "input_tokens"),
            output=tokens_in(last, "output_tokens"),
            cache_read=tokens_in(last, "cached_input_tokens"),
            cache_write=tokens_in(last, "cache_write_input_tokens"),
            reasoning=tokens_in(last, "reasoning_output_tokens"),
        )
        if self.now.calls and self.now.calls[-1].usage is None:
            self.now.end_call(usage)
        else:
            self.now.begin_call(time, usage)  # Some versions write the count before the reply.

    def _compact(self, compaction: _Compaction) -> None:
        said = [item for message in self.now.messages if message.role == "user" for item in message.items]
        self._start(self.now.after_compaction(self._next_name("part")), self._instructions)
        for item in compaction.replacement_history or [*said, {"role": "user", "content": compaction.message}]:
            self.now.copy(item)

    def _roll_back(self, turns: int) -> None:
        requests = [index for index, message in enumerate(self.now.messages) if message.role == "user"]
        if turns > 0 and requests:
            self._start(self.now.fork(self._next_name("branch")), self.now.messages[: requests[-turns:][0]])

    def _next_name(self, word: str) -> str:
        return f"{self.transcripts[0].name}, {word} {len(self.transcripts) + 1}"

    def _start(self, transcript: Transcript, messages: list[Message]) -> None:
        self.now = transcript
        self.now.messages += messages
        self.transcripts.append(transcript)
