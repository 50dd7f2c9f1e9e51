"""Who really said each part of a message.

Its role does not tell. Clients send much in the user's name, and pass on the user's words inside tool results.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from foveal.signals import clients
from foveal.signals.actions import NO_ACTION, Action
from foveal.signals.clients import ATTACHMENTS, LABELLED_OUTPUT, NOTICES, Frame, Meaning
from foveal.signals.passages import Span
from foveal.wire.model import Call, Media, Message, Part, Role, Text

Kind: TypeAlias = Literal["user", "system", "reply", "call", "result", "notice", "media"]
"""`user` is what a person said. `notice` came in the user's role from the client, such as a reminder."""

_OPENS = re.compile(rf"\s*({'|'.join(map(re.escape, clients.WRAPPERS))})\s*")
_CLOSINGS = tuple(clients.WRAPPERS.values())
_MOST_WRAPPERS, _LONGEST_TAG = 64, 40
_EXIT_STATUS = re.compile(r"(?i)exit(?:ed with)? (?:code|status)\W+\d+\W*\Z")
_SHOWING, _FETCHES = ("reads", "asks", "delegates"), re.compile(r"\b(?:cat|head|tail|curl|wget|gh|https?)\b")
_FOOTER = re.compile(r"</(output|untrusted_context)>\s*\Z")
_FIRST_WORDS = re.compile(r"[^\W\d]+")


class Remark(Struct, frozen=True):
    """A stretch of a text that the client framed."""

    meaning: Meaning
    start: int
    end: int
    name: str = ""

    @property
    def is_users(self) -> bool:
        return self.meaning in ("words", "refusal")


class Reading(Struct, frozen=True):
    body: Span
    """What is left for whoever the role names: the user's words, or the tool's output."""
    remarks: tuple[Remark, ...] = ()


def speakers(message: Message, *, is_typed: bool = False) -> Iterator[tuple[Kind, Reading | None]]:
    """Who said each part, with the reading that showed it, if one was needed.

    `is_typed` says that a person wrote any prose in a user message, even if it opens as tool output does.
    """
    is_output, last_attached = False, None
    for part in message.parts:
        if not isinstance(part, Text) or message.role in ("assistant", "system"):
            yield kind_by_role(part, message.role), None
        elif last_attached:
            last_attached = None if last_attached.match(part.text) else last_attached
            yield "result", Reading((0, len(part.text)))
        elif last_attached := next((end for start, end in ATTACHMENTS.items() if start.match(part.text)), None):
            yield "notice", Reading((0, 0), (Remark("passing", 0, len(part.text)),))
        else:
            reading = read_text(part.text, is_typed=is_typed)
            meanings, (start, end) = {remark.meaning for remark in reading.remarks}, reading.body
            if meanings & {"output", "output follows"}:
                yield "result", reading
            elif is_output and (start < end or not _OPENS.match(part.text)):
                yield "result", read_result(part.text, "", failed=False)
            else:
                yield "user" if start < end or meanings & {"words", "refusal"} else "notice", reading
            is_output = is_output or "output follows" in meanings


def kind_of(part: Part, role: Role) -> Kind:
    """Who said a part, going by it alone."""
    return next(speakers(Message(role, (part,))))[0]


def kind_by_role(part: Part, role: str) -> Kind:
    if isinstance(part, Text):
        return "reply" if role == "assistant" else "system"
    return "call" if isinstance(part, Call) else "media" if isinstance(part, Media) else "result"


def read_text(text: str, *, is_typed: bool = True) -> Reading:
    """A text in the user's role."""
    start, before = _leading(text)
    end, after = _trailing(text, start)
    frames = clients.TEXTS if is_typed else [*clients.TEXTS, LABELLED_OUTPUT]
    if not (remark := _framed(text, start, end, frames)):
        return Reading((start, end), (*before, *after))
    is_output = remark.meaning in ("output", "output follows")
    return Reading(_output(text, start, end) if is_output else (end, end), (*before, remark, *after))


def read_notice(text: str) -> Reading:
    """A system message, all of which is the client's."""
    start, before = _leading(text)
    end, after = _trailing(text, start)
    return Reading((end, end), (*before, *([_notice(text, start, end)] if start < end else ()), *after))


def read_result(text: str, tool: str, *, failed: bool, action: Action = NO_ACTION) -> Reading:
    """A file or a page can open with any words, so a call that may show one has no frame unless it was stopped."""
    end, after = _trailing(text, 0)
    was_stopped = failed and not _EXIT_STATUS.search(text, max(0, end - _LONGEST_TAG), end)
    may_be_framed = was_stopped or not (action.effect in _SHOWING or _FETCHES.search(action.command))
    frames = (f for f in clients.RESULTS if (not failed and f.tools.fullmatch(tool) if f.tools else may_be_framed))
    if remark := _framed(text, 0, end, frames):
        return Reading((end, end), (remark, *after))
    return Reading(_output(text, 0, end), after)


def _output(text: str, start: int, end: int) -> Span:
    header = clients.HEADER.match(text, start, end)
    if footer := _FOOTER.search(text, max(start, end - _LONGEST_TAG), end):
        end = footer.start()
    return min(header.end() if header else start, end), end


def _leading(text: str) -> tuple[int, tuple[Remark, ...]]:
    start, remarks = 0, list[Remark]()
    while len(remarks) < _MOST_WRAPPERS and (mark := _OPENS.match(text, start)):
        if (close := text.find(closing := clients.WRAPPERS[mark[1]], mark.end())) < 0:
            break
        start = close + len(closing)
        remarks.append(_wrapped(text, mark, start))
    return (len(text) - len(text[start:].lstrip()) if remarks else 0), tuple(remarks)


def _trailing(text: str, start: int) -> tuple[int, tuple[Remark, ...]]:
    """Only a wrapper that begins a line and ends the text is the client's. Any other is part of what it quotes."""
    end, remarks = _trimmed(text, start, len(text)), list[Remark]()
    while len(remarks) < _MOST_WRAPPERS and text.endswith(_CLOSINGS, start, end):
        opening = next(each for each, closing in clients.WRAPPERS.items() if text.endswith(closing, start, end))
        at = text.rfind(opening, start, end)
        if at < 0 or (at > start and text[at - 1] != "\n") or not (mark := _OPENS.match(text, at)):
            break
        remarks.append(_wrapped(text, mark, end))
        end = _trimmed(text, start, at)
    return (end if remarks else max(end, len(text) * (end > start))), tuple(reversed(remarks))


def _wrapped(text: str, mark: re.Match[str], end: int) -> Remark:
    """The wrapper's own frame comes first, so that a hook or a file inside it cannot choose another."""
    inside = mark.end(), _trimmed(text, mark.end(), end - len(clients.WRAPPERS[mark[1]]))
    remark = _framed(text, mark.start(1), end, clients.TEXTS) or _notice(text, *inside)
    return replace(remark, meaning="report") if remark.meaning == "output" else remark  # The rest may be the user's.


def _trimmed(text: str, start: int, end: int) -> int:
    while end > start and text[end - 1].isspace():
        end -= 1
    return end


def _notice(text: str, start: int, end: int) -> Remark:
    """One that no table knows may bind the agent. It holds until another opens with the same words."""
    if known := _framed(text, start, end, (*clients.TEXTS, *NOTICES)):
        return known
    return Remark("setting", start, end, " ".join(_FIRST_WORDS.findall(text, start, min(end, start + 200))[:8]))


def _framed(text: str, start: int, end: int, frames: Iterable[Frame]) -> Remark | None:
    for frame in frames if start < end else ():
        if found := frame.match(text, start, end):
            groups = found.groupdict()
            if (quote := groups.get("quote")) is not None:
                start = found.end("quote") - len(quote.lstrip())
                end = start + len(quote.strip())
            return Remark(frame.meaning, start, end, groups.get("name") or frame.name)
    return None
