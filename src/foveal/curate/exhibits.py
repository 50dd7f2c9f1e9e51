"""Exhibits: the texts in a history that can be quoted, searched and recalled, one for each part of a message."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal, TypeAlias

import msgspec

from foveal.curate import actions, cues
from foveal.curate.passages import Lines, Passage, lowered, names_in, split_passages
from foveal.wire.blocks import data_url
from foveal.wire.fields import to_json, well_formed
from foveal.wire.model import Call, Media, Message, Opaque, Part, Result, Text

Kind: TypeAlias = Literal["user", "system", "reply", "call", "result", "notice", "media"]
"""`user` is what a person said. `notice` came in the user's role from the client, such as a reminder."""

RECALL = "recall"
_NOTICE = re.compile(r"\s*<(system[-_]reminder|environment_context|local-command-\w+|task-notification|turn_aborted)>")
_UNCHANGED = re.compile(r"(?i)(unchanged|not changed|not modified|no changes) since")
_OBSERVATION = re.compile(
    r"\s*(<(returncode|output|observation|(tool|function)[-_](response|results?|output)|bash-stdout)\b"
    r"|\[?(observation|tool (output|result)|command output|execution result|exit code)\b[^\n:\]]{0,60}[:\]])",
    re.IGNORECASE,
)


class Exhibit:
    def __init__(self, kind: Kind, source: Part, index: int, part: int, turn: int, cause: "Exhibit | None") -> None:
        self.kind, self.source, self.index, self.part, self.turn = kind, source, index, part, turn
        self.cause = cause
        """For a result, the call that asked for it."""
        self.call_id = source.id if isinstance(source, Call) else ""
        self.tool: str = source.name if isinstance(source, Call) else cause.tool if cause else ""

    @cached_property
    def text(self) -> str:
        match self.source:
            case Call():
                return "\n".join(f"{name}:{_joint(value)}{value}" if name else value for name, value in self.arguments)
            case Media(kind, _, reference):
                return f"[{kind} {reference[:200]}]" if reference else f"[{kind}]"
            case Opaque(_, raw):
                shown = (f"{name}: {value}" for name, value in _leaves(raw) if not name.startswith("encrypted"))
                return "\n".join(shown)
        return self.source.text

    @property
    def original(self) -> str:
        """What `recall` gives back."""
        return data_url(self.source) if isinstance(self.source, Media) else self.text

    @cached_property
    def arguments(self) -> list[tuple[str, str]]:
        """A call's arguments by name, decoded, so that a file's lines read as they do in the file."""
        if not isinstance(self.source, Call):
            return []
        try:
            return [(name, well_formed(value)) for name, value in _leaves(msgspec.json.decode(self.source.arguments))]
        except (msgspec.DecodeError, RecursionError):
            return [("", self.source.arguments)]

    @cached_property
    def handle(self) -> str:
        # Digits, because tokenizers pack three to a token and models copy them reliably.
        number = int.from_bytes(blake2b(self.original.encode(), digest_size=8).digest())
        return f"h{number % 10**9:09}"

    @cached_property
    def action(self) -> actions.Action:
        if self.kind == "call":
            return actions.read_action(self.tool, self.arguments)
        return self.cause.action if self.cause else actions.NO_ACTION

    @cached_property
    def failure(self) -> str:
        """The line that shows a result to be a failure, or empty. Empty is no claim that it succeeded."""
        if self.kind != "result":
            return ""
        flagged = isinstance(self.source, Result) and self.source.failed
        return actions.failure_in(self.text, flagged=flagged, shows_files=self.action.effect == "reads")

    @cached_property
    def names(self) -> frozenset[str]:
        return names_in(self.text)

    @cached_property
    def passages(self) -> list[Passage]:
        return split_passages(self.text, self.names)

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text)

    @cached_property
    def folded(self) -> str:
        return lowered(self.text)

    @cached_property
    def statements(self) -> list[tuple[int, int, int]]:
        return cues.statements(self.text, self.folded)

    @cached_property
    def firm_offsets(self) -> list[int]:
        """Where a tool's output states a decision or a rule. A file's own wording is not such a statement."""
        return [] if self.action.effect in ("reads", "changes") else cues.firm_offsets(self.folded)

    @property
    def says_unchanged(self) -> bool:
        """Whether the client answered a second read by pointing at the first."""
        return self.kind == "result" and len(self.text) < 500 and bool(_UNCHANGED.search(self.text))

    @property
    def is_recalled(self) -> bool:
        """Whether the agent fetched this with `recall`, under any prefix that its client gave the tool."""
        return self.tool == RECALL or self.tool.endswith((f"_{RECALL}", f".{RECALL}", f"-{RECALL}"))


def exhibits_of(message: Message, index: int, turn: int, find_call: Callable[[str], Exhibit | None]) -> list[Exhibit]:
    exhibits: list[Exhibit] = []
    for at, part in enumerate(message.parts):
        if isinstance(part, Result):
            cause = find_call(part.call_id)
            exhibits += (Exhibit(_kind(each, "tool"), each, index, at, turn, cause) for each in (part, *part.extras))
        elif isinstance(part, Call | Media | Opaque) or (isinstance(part, Text) and part.text.strip()):
            exhibits.append(Exhibit(_kind(part, message.role), part, index, at, turn, None))
    return exhibits


def _kind(part: Part, role: str) -> Kind:
    if not isinstance(part, Text):
        return "call" if isinstance(part, Call) else "media" if isinstance(part, Media) else "result"
    if role in ("assistant", "system"):
        return "reply" if role == "assistant" else "system"
    # Agents with a text protocol send tool output in the user's role.
    return "notice" if _NOTICE.match(part.text) else "result" if _OBSERVATION.match(part.text) else "user"


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, key)
    elif isinstance(value, list | tuple) and value:
        for item in value:
            yield from _leaves(item, name)
    else:
        yield name, value if isinstance(value, str) else to_json(value)


def _joint(value: str) -> str:
    return "\n" if "\n" in value else " "
