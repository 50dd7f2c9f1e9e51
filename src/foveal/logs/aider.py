"""aider's chat history, which is Markdown: `####` before the user's lines, `>` before aider's own, and replies bare.

A reply may have such lines too, but aider ends its own with two spaces. The system prompt, the repository's map and
the files in the chat are billed but not logged.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path

from foveal.logs.billing import inclusive
from foveal.logs.builder import OTHER_CALLS, Builder, Node, new_call
from foveal.logs.files import Located, log_name
from foveal.logs.loose import built
from foveal.logs.recording import Gap, Recording, with_gaps
from foveal.logs.usual import AIDER_HISTORY
from foveal.wire.model import Text, Usage

_START = re.compile(r"^# aider chat started at (.*)$", re.MULTILINE)
_MODEL = re.compile(r"(?:Main model|Models?): (\S+) with ")
_EDITOR = re.compile(r"Editor model: (\S+) with ")
_COUNT = re.compile(r"(\d[\d,]{0,15}(?:\.\d)?)(k?) (sent|received|cache write|cache hit)")
_REQUESTS = ("/ask", "/code", "/architect", "/context", "/help")
_ROUGH = Gap(
    "aider logs counts to two or three figures, and estimates them when it streams. It does not log the calls that "
    "write commit messages and summaries.",
    too_low=True,
)


def read_history(path: Path, text: str) -> list[Recording]:
    _, *pieces = _START.split(re.sub("\r\n?", "\n", text))
    project = str(path.absolute().parent) if path.name.startswith(AIDER_HISTORY) else ""
    name = Path(project).name or log_name(path)
    found: list[Recording] = []
    for started, body in zip(pieces[::2], pieces[1::2], strict=True):
        chat = _AiderChat(f"{name}, {started.strip()}", project, _local_time(started.strip()))
        with Located(f"{path}, chat of {started}"):
            for speaker, lines in _blocks(body):
                chat.add_block(speaker, lines)
        found += chat.recordings()
    return with_gaps(found, _ROUGH)


def _local_time(stamp: str) -> float | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(stamp).timestamp()
    return None


def _blocks(body: str) -> Iterator[tuple[str, list[str]]]:
    ending = "  " if "  \n" in body else ""  # An editor may have trimmed them.

    def speaker(line: str) -> str:
        prefix = line.partition(" ")[0]
        return prefix if prefix in ("####", ">") and line.endswith(ending) else ""

    for prefix, run in groupby(body.split("\n"), speaker):
        lines = [line[len(prefix) + 1 :].rstrip() if prefix else line for line in run]
        if any(line.strip() for line in lines):
            yield prefix, lines


class _AiderChat(Builder):
    def __init__(self, name: str, project: str, time: float | None) -> None:
        super().__init__(name, "aider")
        self.project, self._time, self._editor = project, time, ""
        self._reply: Node | None = None  # One whose usage is still to come.
        self._notices: list[str] = []
        self._is_users_turn = True
        self._is_architect = self._is_planning = False

    def add_block(self, speaker: str, lines: list[str]) -> None:
        if speaker == ">":
            for line in lines:
                self._notice(line)
        elif speaker:
            self._request("\n".join(lines))
        else:
            self._answer("\n".join(lines).strip())

    def _request(self, text: str) -> None:
        command, _, rest = text.partition(" ")
        self._notices, self._reply = [], None
        if command in ("/clear", "/reset"):
            self.tip = None
        elif command in _REQUESTS or not command.startswith(("/", "!")):
            self.add(built("user", Text(rest if command in _REQUESTS else text)))
            self._is_users_turn = False
            self._is_planning = command == "/architect" or (self._is_architect and command not in _REQUESTS)

    def _answer(self, text: str) -> None:
        model = self.model
        if self._is_users_turn:  # aider asked again by itself: to report a failed edit, or to have a plan carried out.
            self.add(built("user", Text("\n".join(self._notices))))
            model = self._editor or model if self._is_planning else model
        self._reply = self.add(built("assistant", Text(text)), new_call(model, self._time))
        self._notices, self._is_users_turn = [], True

    def _notice(self, line: str) -> None:
        if named := _MODEL.match(line):
            self.model, self._editor, self._is_architect = named[1], "", " architect edit format" in line
        elif named := _EDITOR.match(line):
            self._editor = named[1]
        elif not line.startswith("Tokens: "):
            self._notices += [] if line.startswith("Cost: ") else [line]
        elif self._reply:
            self._reply.amend(usage=_usage(line))
            self._reply = None
        else:
            self.add_side_call(OTHER_CALLS, new_call(self.model, self._time, _usage(line)))


def _usage(line: str) -> Usage | None:
    counts = {
        name: round(float(number.replace(",", "")) * (1_000 if thousands else 1))
        for number, thousands, name in _COUNT.findall(line)
    }
    sent, written, read = (counts.get(name, 0) for name in ("sent", "cache write", "cache hit"))
    # aider adds cache writes to a count that newer versions of its library have already added them to.
    if sent - written >= 0.9 * (written + read):
        sent = max(sent - written, written + read)
    return inclusive(Usage(max(sent, written + read), counts.get("received", 0), read, written))
