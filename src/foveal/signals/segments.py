"""Segments: the texts in a history that can be quoted, searched and recalled, one for each part of a message."""

import re
from collections.abc import Callable, Iterator
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from foveal.lazy import cached_property
from foveal.signals import actions, notable
from foveal.signals.passages import Lines, Span
from foveal.signals.speakers import Kind, Reading, Remark, kind_by_role, read_notice, read_result, speakers
from foveal.wire.blocks import data_url
from foveal.wire.fields import to_json, well_formed
from foveal.wire.model import Call, Media, Message, Opaque, Part, Result, Text

RECALL = "recall"
_DATA = (".md", ".txt", ".rst", ".log", ".csv", ".tsv", ".eml", ".json", ".jsonl")
_COLOUR = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
_SEARCH = re.compile(r"(?i)grep|glob|search|\b(rg|ag|ls|find|wc|stat|file|lsp)\b(?![./_-])|\bgit\b |\*")
_UNCHANGED = re.compile(r"(?i)(unchanged|not changed|not modified|no changes) since")
_FROM_OUTSIDE = frozenset(("web", "webfetch", "websearch", "fetch", "browse", "browser", "url", "http", "scrape"))


class Segment:
    def __init__(self, kind: Kind, source: Part, index: int, part: int, turn: int, cause: "Segment | None") -> None:
        self.kind, self.source, self.index, self.part, self.turn = kind, source, index, part, turn
        self.place, self.cause = (index, part), cause
        """Its message and part; and for a result, the call that asked for it."""
        self.role = ""
        self.call_id = source.id if isinstance(source, Call) else ""
        self.tool: str = source.name if isinstance(source, Call) else cause.tool if cause else ""

    @cached_property
    def text(self) -> str:
        """As it is read and quoted: without a terminal's colour codes."""
        match self.source:
            case Call():
                return "\n".join(f"{name}:{_joint(value)}{value}" if name else value for name, value in self.arguments)
            case Media(kind, _, reference):
                return f"[{kind} {reference[:200]}]" if reference else f"[{kind}]"
            case Opaque(_, raw):
                shown = (f"{name}: {value}" for name, value in _leaves(raw) if not name.startswith("encrypted"))
                return "\n".join(shown)
        return _uncoloured(self.source.text)

    @property
    def original(self) -> str:
        """What `recall` gives back."""
        if isinstance(self.source, Text | Result):
            return self.source.text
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
    def reading(self) -> Reading:
        if self.kind == "system":
            return read_notice(self.text)
        if isinstance(self.source, Result):
            return read_result(self.text, self.tool, failed=self.source.failed, action=self.action)
        return Reading((0, len(self.text)))

    @property
    def remarks(self) -> tuple[Remark, ...]:
        return self.reading.remarks

    @property
    def users_spans(self) -> list[Span]:
        """Where the user speaks in it: a whole message, or words that the client passed on in a result or notice."""
        if self.kind not in ("user", "result", "system"):
            return []
        spans = [(remark.start, remark.end) for remark in self.remarks if remark.is_users]
        spans += [self.reading.body] * (self.kind == "user")
        return sorted(span for span in spans if span[0] < span[1])

    @property
    def body(self) -> str:
        """The text without what the client put around it."""
        return self.text[slice(*self.reading.body)]

    @cached_property
    def is_from_outside(self) -> bool:
        """Whether it is a page or the like, whose author may imitate the client."""
        return not _FROM_OUTSIDE.isdisjoint(actions.words_of(self.tool))

    @cached_property
    def refusal(self) -> Remark | None:
        return next((each for each in self.remarks if each.meaning == "refusal" and not self.is_from_outside), None)

    @cached_property
    def purpose(self) -> tuple[str, ...]:
        """Two calls with one purpose give two versions of one thing. Any new plan replaces the last."""
        call = self.cause or self
        if call.action.command:
            return call.tool, *(value for name, value in call.arguments if name not in actions.INCIDENTAL_FIELDS)
        return call.tool, "" if call.action.effect == "plans" else call.text

    @cached_property
    def failure(self) -> str:
        """The line that shows a result to be a failure, or empty. Empty is no claim that it succeeded."""
        if self.kind != "result" or self.refusal:
            return ""
        flagged = isinstance(self.source, Result) and self.source.failed
        # A report or a page may well speak of errors, and an edit's result shows the file.
        quotes = self.action.effect in ("reads", "delegates") or self.is_from_outside or self.shows_an_edit
        output = self.text[: self.reading.body[1]] if self.body else self.text
        return notable.failure_in(output, flagged=flagged, shows_files=quotes)

    @property
    def has_failed(self) -> bool:
        """Whether the call itself did, going by its flag and its ends. A report may only list failures in its rows."""
        ends = "\n".join([self.text[:200], self.text[: self.reading.body[1]].rstrip().rpartition("\n")[2]])
        return bool(self.failure) and (
            self.failure in ends or getattr(self.source, "failed", False) or bool(notable.failures(ends))
        )

    @property
    def shows_an_edit(self) -> bool:
        return self.action.effect == "changes" and bool(self.action.files) and not self.action.command

    @property
    def went_through(self) -> bool:
        """For a result: nothing says that its call failed or was stopped."""
        return not (self.failure or self.refusal)

    @cached_property
    def file_names(self) -> frozenset[str]:
        """The files that the segment shows or changes, without their folders."""
        return frozenset(path.replace("\\", "/").rpartition("/")[2] for path in self.action.files)

    @cached_property
    def shows_a_file(self) -> bool:
        """Whether it is a run of lines from one file, as opposed to the lines that match a search."""
        is_a_read = bool(self.cause) and self.action.effect == "reads" and len(self.action.files) == 1
        is_other = self.failure or self.says_unchanged or self.is_recalled
        return is_a_read and not (
            is_other or _SEARCH.search(f"{self.tool} {self.action.command}".replace(self.action.files[0], ""))
        )

    @cached_property
    def unusual(self) -> list[Span] | None:
        """Its odd rows, or None unless it is rows that are alike. In source code, an odd line says nothing."""
        is_code = self.shows_an_edit or (self.shows_a_file and not self.action.files[0].endswith(_DATA))
        return None if is_code else notable.unusual(self.text, self.reading.body)

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text)

    @cached_property
    def long_lines(self) -> frozenset[int]:
        """As hashes, which take a tenth of the memory. A short line, such as a closing brace, is everywhere."""
        return frozenset([hash(line) for line in self.lines.bare(self.text).split("\n") if len(line.strip()) > 12])

    @property
    def folded(self) -> str:
        return notable.folded(self.text)

    @cached_property
    def says_unchanged(self) -> bool:
        """Whether the client answered a second read by pointing at the first."""
        return self.kind == "result" and len(self.text) < 500 and bool(_UNCHANGED.search(self.text))

    @property
    def is_sent_by_user(self) -> bool:
        """Their words, or what they attached. A block that Foveal does not know may be a document."""
        return self.kind == "user" or (
            self.role in ("user", "tool") and not self.cause and not isinstance(self.source, Text | Result)
        )

    @property
    def is_recalled(self) -> bool:
        """Whether the agent fetched this with `recall`, under any prefix that its client gave the tool."""
        return self.tool == RECALL or self.tool.endswith((f"_{RECALL}", f".{RECALL}", f"-{RECALL}"))

    @property
    def only_fetches(self) -> bool:
        """Whether it only fetched something for the view, which a cut undoes: an earlier text, or a tool."""
        return self.is_recalled or actions.words_of(self.tool)[-2:] in (["search", "tools"], ["tool", "search"])


def segments_of(
    message: Message, index: int, turn: int, find_call: Callable[[str], Segment | None], *, is_typed: bool = False
) -> list[Segment]:
    segments: list[Segment] = []
    parts = tuple([Text(_uncoloured(part.text)) if isinstance(part, Text) else part for part in message.parts])
    said_by = speakers(replace(message, parts=parts), is_typed=is_typed)
    for at, (part, (kind, reading)) in enumerate(zip(message.parts, said_by, strict=True)):
        if isinstance(part, Result):
            cause, parts = find_call(part.call_id), (part, *part.extras)
            segments += (Segment(kind_by_role(each, "tool"), each, index, at, turn, cause) for each in parts)
        elif isinstance(part, Call | Media | Opaque) or (isinstance(part, Text) and part.text.strip()):
            segments.append(Segment(kind, part, index, at, turn, None))
            segments[-1].role = message.role
            if reading:
                segments[-1].reading = reading
    return segments


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, key)
    elif isinstance(value, list | tuple) and value:
        for item in value:
            yield from _leaves(item, name)
    else:
        yield name, value if isinstance(value, str) else to_json(value)


def _uncoloured(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text


def _joint(value: str) -> str:
    return "\n" if "\n" in value else " "
