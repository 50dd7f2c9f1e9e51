"""Qwen Code's sessions: rows that form a tree, as Claude Code's do, around messages in Gemini's format.

Each call is also logged as telemetry. That repeats the usage of the replies, and is the only trace of retries, of
compactions and of most sub-agents.
"""

from collections import Counter
from typing import Any

from msgspec import Struct, field

from foveal.logs.billing import counts_in, inclusive
from foveal.logs.builder import OTHER_CALLS, Builder, Node, new_call
from foveal.logs.decoding import Fields, fields_of
from foveal.logs.files import LogFile, log_name
from foveal.logs.folders import qwen_code_agents
from foveal.logs.loose import built, read_messages, read_parts
from foveal.logs.recording import RecordedCall, Recording, with_gaps
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Json, Usage

_IN_REPLY = ("promptTokenCount", "candidatesTokenCount", "cachedContentTokenCount", "thoughtsTokenCount")
_IN_TELEMETRY = ("input_token_count", "output_token_count", "cached_content_token_count", "thoughts_token_count")


class _QwenMessage(Struct):
    parts: list[Any] | None = None


class _SystemPayload(Struct, rename="camel"):
    ui_event: Json | None = None
    compressed_history: list[Json] | None = None


class _QwenRow(Struct, rename="camel"):
    type: str
    uuid: str = ""
    parent_uuid: str | None = ""
    timestamp: Any = None
    cwd: str | None = None
    model: str | None = None
    message: _QwenMessage | None = None
    usage: Json | None = field(default=None, name="usageMetadata")
    system_payload: _SystemPayload | None = None
    agent_id: str | None = None


def recognises(fields: Fields) -> bool:
    return "uuid" in fields and "parts" in fields_of(fields.get("message"))


def read(log: LogFile) -> list[Recording]:
    main = _QwenAgent(log)
    agents, gaps = {}, []
    for path in qwen_code_agents(log.path):
        with LogFile(path) as own_file:
            agents[log_name(path).removeprefix("agent-")] = _QwenAgent(own_file)
            gaps += own_file.gaps
    replies = sum((agent.replies for agent in agents.values()), main.replies)
    for who, call in main.telemetry:
        replies[call.usage] -= 1
        if replies[call.usage] < 0:
            main.add_side_call(who, call)
    found = main.recordings()
    for name, agent in agents.items():
        agent.name, agent.agent, agent.project = f"{log.name}, agent {name}", name, main.project
        if agent.replies:  # Without usage, its calls would be counted again beside the telemetry.
            found += agent.recordings()
    return with_gaps(found, *gaps)


class _QwenAgent(Builder):
    def __init__(self, log: LogFile) -> None:
        super().__init__(log.name, "qwen-code")
        self.replies: Counter[Usage | None] = Counter()
        self.telemetry: list[tuple[str, RecordedCall]] = []
        self._by_row: dict[str, Node | None] = {}
        for row in log.rows(_QwenRow, "user", "assistant", "tool_result"):
            self._add_row(row)

    def _add_row(self, row: _QwenRow) -> None:
        payload = row.system_payload or _SystemPayload()
        self.agent, self.project = self.agent or row.agent_id or "", self.project or row.cwd or ""
        is_known = row.uuid in self._by_row
        if not is_known:
            self.tip = None if row.parent_uuid is None else self._by_row.get(row.parent_uuid, self.tip)
        if payload.compressed_history is not None:
            self.compact(read_messages(payload.compressed_history))
        elif payload.ui_event and not is_known:
            self._add_telemetry(row, payload.ui_event)
        elif row.type == "assistant":
            self._add_parts(row, self._by_row.get(row.uuid))
        elif row.type in ("user", "tool_result") and row.message and not is_known:
            self.add(built("user", *read_parts(row.message.parts)))
        if row.uuid and not is_known:
            self._by_row[row.uuid] = self.tip

    def _add_parts(self, row: _QwenRow, begun: Node | None) -> None:
        """A reply may come in several rows with the same id."""
        parts = read_parts(row.message and row.message.parts)
        usage = _usage(row.usage or {}, _IN_REPLY, "totalTokenCount")
        if begun and begun.call:
            earlier = [part for message in begun.messages for part in message.parts]
            begun.messages = built("assistant", *earlier, *(part for part in parts if part not in earlier))
            if begun.call.usage:
                return
            begun.amend(usage=usage)
        else:
            self.add(built("assistant", *parts), new_call(row.model, row.timestamp, usage, row.uuid))
        self.replies.update([usage] if usage else [])

    def _add_telemetry(self, row: _QwenRow, event: Json) -> None:
        if str(event.get("event.name")).endswith("api_response"):
            usage = _usage(event, _IN_TELEMETRY, "total_token_count")
            call = new_call(str(event.get("model") or ""), row.timestamp, usage, row.uuid)
            self.telemetry.append((str(event.get("subagent_name") or OTHER_CALLS), call))


def _usage(report: Json, names: tuple[str, ...], total: str) -> Usage | None:
    """Thoughts are part of the output from an OpenAI server, and apart from it from Gemini."""
    return inclusive(counts_in(report, *names[:3], reasoning=names[3]), tokens_in(report, total))
