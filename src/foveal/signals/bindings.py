"""What binds the agent besides the user's words, and whether it still does.

Each binding has a topic. A later one on the same topic replaces it, and an ending removes it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from foveal.signals import clients
from foveal.signals.actions import Arguments, words_of
from foveal.signals.segments import Segment
from foveal.signals.speakers import Remark

Matter: TypeAlias = Literal["mode", "plan", "to-do list", "running", "instructions", "setting"]
"""In order of claim on the room."""

_INSTRUCTION_FILES = frozenset(("SKILL.md", "AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md"))
_TASK_NUMBER = re.compile(r"(?:#|Created task )(\w+)")
_DONE = ("completed", "closed")
_PLAN_FILE, _HOLDS_A_PLAN = re.compile(r"(?i)(^|/)plans?(/[^/]+)?\.md$"), "\n## Approved Plan"
_HEADER = 2_000  # Characters.


class Binding(Struct, frozen=True):
    matter: Matter
    source: Segment
    text: str
    remark: Remark | None = None
    """Where the text stands in its source, if the client framed it."""
    is_edited: bool = False


class Bindings(Struct):
    """Histories share one of these, so `plus` copies what it changes."""

    in_force: dict[tuple[Matter, str], Binding] = field(default_factory=dict)
    lapsed: list[Binding] = field(default_factory=list)
    """The modes that have ended."""
    draft: str = ""
    """The text of the plan file that the agent last wrote, which is what an approval may refer to."""
    tasks: dict[str, dict[str, str]] = field(default_factory=dict)
    """The items of a to-do list that is kept one call at a time."""

    def plus(self, segments: Iterable[Segment]) -> "Bindings":
        later = Bindings(dict(self.in_force), list(self.lapsed), self.draft, dict(self.tasks))
        for segment in segments:
            if segment.kind in ("reply", "call", "media"):
                continue
            later._note_work(segment)
            if segment.cause and segment.went_through:
                later._note_call(segment.cause, segment)
            for remark in () if segment.is_from_outside else segment.remarks:
                later._note_remark(segment, remark)
        return later

    def _note_remark(self, source: Segment, remark: Remark) -> None:
        text, name = source.text[remark.start : remark.end], remark.name
        match remark.meaning:
            case "instructions" | "setting" as matter:
                self.in_force[matter, name or "\n".join(source.purpose)] = Binding(matter, source, text, remark)
            case "mode goes on" if self._is_on(_mode(name)):
                self.lapsed.append(Binding("mode", source, text, remark))  # The full wording stands for it.
            case "mode" | "mode goes on" | "mode ends":
                self._end_mode(_mode(name))
                self.in_force["mode", _mode(name)] = Binding("mode", source, text, remark)
            case "plan":
                self._end_mode("plan")
                proposed = dict(source.cause.arguments if source.cause else ()).get("plan") or self.draft
                whole = text if _HOLDS_A_PLAN in text or proposed.strip() in text else f"{text}\n\n{proposed}"
                self.in_force["plan", ""] = Binding("plan", source, whole, remark)

    def _note_call(self, call: Segment, result: Segment) -> None:
        action, named, words = call.action, dict(call.arguments), words_of(call.tool)
        if action.effect == "changes" and any(map(_PLAN_FILE.search, action.files)):
            self.draft = _redrafted(self.draft, call)
        if action.effect == "plans" and {"mode", "exit"}.isdisjoint(words):
            if items := self._task_list(named, result) if "task" in words else "\n".join(_items(call.arguments)):
                self.in_force["to-do list", ""] = Binding("to-do list", call, items)
        elif action.effect in ("reads", "asks") and not {"todo", "todos", "todoread"}.isdisjoint(words):
            self.in_force["to-do list", ""] = Binding("to-do list", result, result.body)
        elif call.file_names & _INSTRUCTION_FILES and result.body and result.shows_a_file:
            name = "\n".join(call.purpose)
            self.in_force["instructions", name] = Binding("instructions", result, result.lines.bare(result.body))
        elif action.effect == "changes" and action.files:
            self._note_change(call)

    def _note_change(self, call: Segment) -> None:
        for (matter, name), each in [each for each in self.in_force.items() if each[0][0] == "instructions"]:
            if each.remark and any(path.startswith(name) for path in call.action.files):
                self.in_force[matter, name] = replace(each, is_edited=True)
            elif not each.remark and each.source.file_names & call.file_names:
                del self.in_force[matter, name]  # A file that the agent read and then edits is its work.

    def _note_work(self, segment: Segment) -> None:
        call = segment.cause
        # A poll says so again, but the first call says what the work is.
        if call and (work := left_running(segment)) and work not in call.text:
            self.in_force["running", work] = Binding("running", call, work)
        for topic in [topic for topic in self.in_force if topic[0] == "running"]:
            is_named = topic[1] in segment.text or (call and topic[1] in call.text)
            if is_named and self.in_force[topic].source is not call and _ends(segment, topic[1]):
                del self.in_force[topic]

    def _task_list(self, named: dict[str, str], result: Segment) -> str:
        made = _TASK_NUMBER.search(result.body) if named.keys() & {"subject", "title"} else None
        if not (number := named.get("taskId") or named.get("id") or (made and made[1])):
            return ""
        self.tasks[number] = {"status": "pending", **self.tasks.get(number, {}), **named}
        return "\n".join(_task(number, task) for number, task in self.tasks.items() if task["status"] != "deleted")

    def _is_on(self, mode: str) -> bool:
        binding = self.in_force.get(("mode", mode))
        return bool(binding and binding.remark and binding.remark.meaning != "mode ends")

    def _end_mode(self, mode: str) -> None:
        if ended := self.in_force.pop(("mode", mode), None):
            self.lapsed.append(ended)


def left_running(result: Segment) -> str:
    """The id of the work that its call left running, if any."""
    started = None if result.is_from_outside else clients.STARTS.match(result.text, 0, _HEADER)
    return started[started.lastindex or 0] if started else ""


def _redrafted(draft: str, call: Segment) -> str:
    """The plan file after a call that wrote it. Empty if that cannot be told, since an old draft would mislead."""
    if call.action.overwrites or "*** Add File:" in call.text:
        return max((value for _, value in call.arguments if value not in call.action.files), key=len, default="")
    olds, news = ([value for name, value in call.arguments if name.startswith(side)] for side in ("old", "new"))
    for old, new in zip(olds, news, strict=False):
        draft = draft.replace(old, new) if old and draft.count(old) == 1 else ""
    return draft if olds else ""


def _mode(name: str) -> str:
    return "plan" if name.lower().startswith("plan") else name.lower()


def _ends(segment: Segment, work: str) -> bool:
    """One text may report on several jobs, so the ending must follow this one's id, where the text has it."""
    at = max(0, segment.text.find(work))
    return bool(clients.ENDS.search(segment.text, max(0, at - 40), at + _HEADER // 3))


def _items(arguments: Arguments) -> Iterator[str]:
    """A to-do list, an item to a line. A name that comes round again begins the next item."""
    item: dict[str, str] = {}
    for name, value in (each for each in arguments if each[0] != "explanation"):
        if name in item:
            yield _item(item)
            item = {}
        item[name] = value
    if item:
        yield _item(item)


def _item(fields: dict[str, str]) -> str:
    """Whole, since the agent must send all of it again to change one status."""
    text = " / ".join(value for name, value in fields.items() if name != "status")
    return f"[{fields['status']}] {text}" if "status" in fields else text


def _task(number: str, task: dict[str, str]) -> str:
    details = f": {task['description']}" if task["status"] not in _DONE and task.get("description") else ""
    return f"#{number} [{task['status']}] {task.get('subject') or task.get('title', '')}{details}"
