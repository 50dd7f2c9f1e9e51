"""Fitting text into a number of tokens, so that whatever is left out is named and can be asked for."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta

from foveal.errors import InputError
from foveal.meter.tokens import count_text

Skip = Annotated[int, Meta(description="Characters to skip, to go on in one very long line")]

NOTICE = 40
"""Tokens held back for the line that says how to go on."""
_CHARACTERS_PER_TOKEN = 16  # Far above real text, so that a huge line is never counted whole.


def split_lines(text: str) -> list[str]:
    """As an editor numbers them. `str.splitlines` also breaks at form feeds and Unicode separators."""
    return text.removesuffix("\n").split("\n") if text else []


def clip(text: str, room: int) -> str:
    """A start of the text that takes at most `room` tokens."""
    text = text[: max(room, 0) * _CHARACTERS_PER_TOKEN]
    if count_text(text) <= room:
        return text
    return text[: bisect_right(range(1, len(text)), room, key=lambda size: count_text(text[:size]))]


def label(text: str, room: int) -> str:
    """The text on one short line."""
    line = " ".join(text.split())
    return line if (start := clip(line, room)) == line else f"{start}…"


def fitting(lines: Iterable[str], room: int) -> list[str]:
    """The leading lines that fit whole."""
    kept = []
    for line in lines:
        if len(line) > room * _CHARACTERS_PER_TOKEN or (room := room - count_text(line) - 1) < 0:
            break
        kept.append(line)
    return kept


def page(
    lines: Sequence[str], room: int, first: int = 1, skip: int = 0, *, last: int = 0, numbered: bool = False
) -> str:
    """Lines `first` to `last` (from 1; 0 for the end), or as many as fit and a notice of where to go on."""
    if not lines:
        return "[empty]"
    span = line_range(len(lines), first, last)

    def shown(number: int) -> str:
        line = lines[number - 1][max(skip, 0) if number == span.start else 0 :]
        return f"{number}: {line}" if numbered else line

    kept = fitting(map(shown, span), room - NOTICE)
    if not kept:
        whole = shown(span.start)
        start = clip(whole, max(room - NOTICE, NOTICE))
        if start != whole:
            done = len(lines[span.start - 1]) - (len(whole) - len(start))
            return f"{start}\n[This line goes on: ask with first={span.start}, skip={done}]"
        kept = [whole]
    if rest := span[len(kept) :]:
        kept.append(f"[{rest.start}-{rest[-1]} not shown: ask with first={rest.start}]")
    return "\n".join(kept)


def line_range(count: int, first: int, last: int) -> range:
    first = first or 1
    if not 1 <= first <= max(count, 1) or (last and last < first):
        raise InputError(f"first must be from 1 to {count}, and last no lower, but they are {first} and {last}.")
    return range(first, min(last or count, count) + 1)
