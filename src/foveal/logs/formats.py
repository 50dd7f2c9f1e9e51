"""The formats of JSON logs, and telling them apart. A reader is imported only when a record may be its own."""

from importlib import import_module
from itertools import islice
from typing import Protocol, cast

from foveal.logs.decoding import Fields, kind_of
from foveal.logs.files import LogFile
from foveal.logs.recording import Recording


class LogReader(Protocol):
    """What each format's module offers."""

    def recognises(self, fields: Fields) -> bool: ...

    def read(self, log: LogFile) -> list[Recording]: ...


READERS: dict[str, set[str]] = {
    "traces": {"foveal_trace"},
    "qwen_code": {"message"},
    "claude_code": {"message"},
    "codex": {"payload"},
    "gemini_cli": {"projectHash"},
    "pi": {"cwd", "parentId"},
    "copilot_cli": {"data"},
    "atif": {"schema_version"},
    "mini_swe_agent": {"trajectory_format"},
    "swe_agent": {"trajectory"},
    "openhands": {"source", "history"},
    "pairs": {"response"},
    "opencode": {"info"},
    "cline": {"say", "ask", "role", "updated_at"},
    "inspect_ai": {"eval", "epoch"},
    "langfuse": {"observations", "traceId", "trace_id", "data"},
    "message_lists": {"role", "type", "messages", "traj", "input"},
    "otel": {"resourceSpans", "resource_spans", "batches", "data", "spans", "attributes", "tags"},
}
"""Each module under `foveal.logs`, with the fields of which a record must have one to be worth showing to it.

The most particular come first, since many formats hold a message list.
"""

CLIENTS = {
    "aider": "aider",
    "claude-code": "Claude Code",
    "cline": "Cline",
    "codex": "Codex",
    "copilot-cli": "Copilot CLI",
    "gemini-cli": "Gemini CLI",
    "inspect": "Inspect",
    "mini-swe-agent": "mini-swe-agent",
    "nemo-gym": "NeMo Gym",
    "opencode": "OpenCode",
    "openhands": "OpenHands",
    "pi": "pi",
    "qwen-code": "Qwen Code",
    "roo-code": "Roo Code",
    "swe-agent": "SWE-agent",
}
"""The formats that only one program writes."""

_RECORDS_TO_TRY = 1_000


def reader_of(log: LogFile) -> LogReader | None:
    plain: LogReader | None = None
    for _, fields in islice(log.with_fields(), _RECORDS_TO_TRY):
        for module, telling in READERS.items():
            if not telling.isdisjoint(fields):
                reader = cast("LogReader", import_module(f"foveal.logs.{module}"))
                if not reader.recognises(fields):
                    continue
                if module != "message_lists" or kind_of(fields, "role") != "user":
                    return reader
                plain = reader  # Any history opens so. The first reply may show whose it is.
                break
    return plain
