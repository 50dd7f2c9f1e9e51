"""The formats of JSON logs, and telling them apart. A reader is imported only when a record may be its own.

A reader is a module with `recognises(fields: Fields) -> bool` and `read(log: LogFile) -> list[Recording]`.
"""

from importlib import import_module
from itertools import islice
from types import ModuleType

from foveal.logs.decoding import kind_of
from foveal.logs.files import LogFile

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

_PROGRAMS = (
    *("Claude Code", "Codex", "Gemini CLI", "Qwen Code", "OpenCode", "pi", "Copilot CLI", "Cline", "Roo Code"),
    *("aider", "SWE-agent", "mini-swe-agent", "OpenHands", "NeMo Gym", "Inspect"),
)
CLIENTS = {name.lower().replace(" ", "-"): name for name in _PROGRAMS}
"""The formats that only one program writes, by `Recording.source`, with that program's name."""

_RECORDS_TO_TRY = 1_000


def reader_of(log: LogFile) -> ModuleType | None:
    plain: ModuleType | None = None
    for _, fields in islice(log.with_fields(), _RECORDS_TO_TRY):
        for module, telling in READERS.items():
            if not telling.isdisjoint(fields):
                reader = import_module(f"foveal.logs.{module}")
                if not reader.recognises(fields):
                    continue
                if module != "message_lists" or kind_of(fields, "role") != "user":
                    return reader
                plain = reader  # Any history opens so. The first reply may show whose it is.
                break
    return plain
