"""pi's sessions. Entries form a tree from version 2 on, and before that follow one another."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foveal.logs.billing import counts_in, inclusive
from foveal.logs.builder import OTHER_CALLS, Builder, Node, new_call
from foveal.logs.decoding import Fields, fields_of, kind_of
from foveal.logs.files import LogFile
from foveal.logs.loose import built, read_definitions, read_parts, read_result
from foveal.logs.recording import UNBILLED_SUMMARY, Gap, RecordedCall, Recording, with_gaps
from foveal.wire.model import Json, Message, Text, Tool

_KINDS = ("message", "compaction", "branch_summary", "custom_message", "context_edit", "usage")
_COUNTS = ("input", "output", "cacheRead", "cacheWrite", "cacheWrite1h")
# pi logs a summary bare, and sends it in these words. They also tell it from what the user said.
_FRAMES = {
    "compaction": "The conversation history before this point was compacted into the following summary:\n\n"
    "<summary>\n{}\n</summary>",
    "branch_summary": "The following is a summary of a branch that this conversation came back from:\n\n"
    "<summary>\n{}</summary>",
}


class _PiMessage(Struct, rename="camel"):
    role: str = ""
    content: Any = None
    model: str | None = None
    usage: Json | None = None
    stop_reason: str | None = None
    tool_call_id: str = ""
    is_error: bool | None = None
    command: str = ""
    output: str | None = None
    exclude_from_context: bool | None = None
    sections: dict[str, str | None] = {}
    tools_added: list[Json] = []
    tools_removed: list[Json] = []


class _PiEntry(Struct, rename="camel"):
    type: str
    id: str = ""
    parent_id: str | None = ""
    timestamp: Any = None
    cwd: str | None = None
    message: _PiMessage | None = None
    summary: str = ""
    content: Any = None
    kind: str | None = None
    model: str | None = None
    usage: Json | None = None
    from_hook: bool | None = None
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    target_id: str | None = None
    replacement: Any = None


class _Preamble(Struct, frozen=True):
    """System messages are changes to the prompt and the tools, not part of the history."""

    text: tuple[str, ...] = ()
    sections: dict[str, str | None] = {}
    system: tuple[Message, ...] | None = None
    tools: tuple[Tool, ...] | None = None

    def after(self, change: _PiMessage) -> "_Preamble":
        text = (*self.text, *(part.text for part in read_parts(change.content) if isinstance(part, Text)))
        sections, added = self.sections | change.sections, read_definitions(change.tools_added)
        gone = [tool.get("name") for tool in change.tools_removed] + [tool.name for tool in added]
        system = built("system", Text("\n\n".join(filter(None, (*text, *sections.values())))))
        return _Preamble(text, sections, tuple(system), (*(t for t in self.tools or () if t.name not in gone), *added))


def recognises(fields: Fields) -> bool:
    if kind_of(fields) == "session":
        return {"id", "cwd", "timestamp"} <= fields.keys()
    return kind_of(fields) == "message" and "parentId" in fields and "role" in fields_of(fields.get("message"))


def read(log: LogFile) -> list[Recording]:
    session = _PiSession(log.name)
    for entry in log.rows(_PiEntry, *_KINDS):
        session.add_entry(entry)
    return with_gaps(session.recordings(), session.gap)


class _PiSession(Builder):
    def __init__(self, name: str) -> None:
        super().__init__(name, "pi")
        self.gap: Gap | None = None
        self._preamble = _Preamble()
        self._after: dict[str, tuple[Node, _Preamble]] = {}
        self._entries: dict[Node, _PiEntry] = {}
        self._count = 0

    def add_entry(self, entry: _PiEntry) -> None:
        if entry.type == "session":
            self.project = self.project or entry.cwd or ""
            return
        self._count += 1
        entry.id = entry.id or str(self._count)  # The first version names an entry by its line.
        if entry.id in self._after:
            return
        if entry.parent_id is None:
            self.tip, self._preamble = None, _Preamble()
        elif entry.parent_id in self._after:
            self.tip, self._preamble = self._after[entry.parent_id]
        self._bill_apart(entry)
        if entry.type == "compaction":
            self._compact(entry)
        elif entry.type == "context_edit":
            self._edit(entry)
        elif entry.message and entry.message.role == "system":
            self._preamble = self._preamble.after(entry.message)
        node = self.add([] if entry.type == "compaction" else _messages(entry), self._reply_call(entry))
        self._entries[node], self._after[entry.id] = entry, (node, self._preamble)

    def _reply_call(self, entry: _PiEntry) -> RecordedCall | None:
        if not (reply := entry.message) or reply.role != "assistant":
            return None
        self.model = reply.model or self.model
        call = self._call(entry, reply.usage)
        if not call.usage and _failed(reply):
            return None
        return replace(call, system=self._preamble.system, tools=self._preamble.tools)

    def _bill_apart(self, entry: _PiEntry) -> None:
        if entry.type in ("compaction", "branch_summary"):
            self.add_side_call("compaction", self._call(entry, entry.usage))
            self.gap = self.gap or (None if entry.usage or entry.from_hook else UNBILLED_SUMMARY)
        elif entry.type == "usage":
            self.add_side_call((entry.kind or OTHER_CALLS).replace("_", " "), self._call(entry, entry.usage))
        elif entry.message and entry.message.role == "toolResult":
            self.add_side_call("tools", self._call(entry, entry.message.usage))

    def _call(self, entry: _PiEntry, counts: Json | None) -> RecordedCall:
        apart = counts_in(counts or {}, *_COUNTS, reasoning="reasoning")
        return new_call(entry.model or self.model, entry.timestamp, inclusive(apart, cache_apart=True), entry.id)

    def _compact(self, entry: _PiEntry) -> None:
        line = self._line()
        first_kept = entry.first_kept_entry_id or str(entry.first_kept_entry_index)
        start = next((index for index, (each, _) in enumerate(line) if each.id == first_kept), len(line))
        self._start_again([(entry, _messages(entry)), *line[start:]])

    def _edit(self, edit: _PiEntry) -> None:
        given = edit.replacement
        content = given.get("content") if isinstance(given, dict) else given

        def edited(entry: _PiEntry) -> list[Message]:
            message = entry.message and replace(entry.message, content=content)
            return [] if given is None else _messages(replace(entry, content=content, message=message))

        before = self._line()
        after = [(entry, edited(entry) if entry.id == edit.target_id else said) for entry, said in before]
        if after != before:
            self._start_again(after)

    def _line(self) -> list[tuple[_PiEntry, list[Message]]]:
        return [(self._entries[node], node.messages) for node in self.lineage() if node in self._entries]

    def _start_again(self, line: list[tuple[_PiEntry, list[Message]]]) -> None:
        self.compact()
        for entry, messages in line:
            self._entries[self.add(messages)] = entry


def _failed(reply: _PiMessage) -> bool:
    """Such a reply is logged, but never sent back."""
    return reply.stop_reason in ("error", "aborted")


def _messages(entry: _PiEntry) -> list[Message]:
    message = entry.message
    if message is None:
        framed = entry.summary and _FRAMES.get(entry.type, "{}").format(entry.summary)
        return built("user", *read_parts(entry.content if entry.type == "custom_message" else framed))
    if message.role == "system" or message.exclude_from_context or _failed(message):
        return []
    if message.role == "toolResult":
        return built("tool", read_result(message.tool_call_id, message.content, failed=bool(message.is_error)))
    if message.role == "bashExecution":
        output = f"```\n{message.output}\n```" if message.output else "(no output)"
        return built("user", Text(f"Ran `{message.command}`\n{output}"))
    return built("assistant" if message.role == "assistant" else "user", *read_parts(message.content))
