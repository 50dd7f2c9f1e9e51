"""Hindsight labels: what a recorded reply quoted from its history is taken to be what it needed.

A quote is a *name* (six characters or more, with a digit, an underscore, an inner dot or an inner capital: a file, an
identifier, an id) or a whole *line* of at least 24 characters, which the reply's text or tool arguments share with an
earlier message. Reasoning counts on neither side.

This is a proxy. A model can need what it does not quote, and quote what it would have known anyway.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, repeat

import msgspec
from msgspec import Struct

from foveal.logs.recording import Recording
from foveal.wire.fields import to_json
from foveal.wire.model import Call, Message, Result, Text

SHORTEST_NAME, SHORTEST_LINE = 6, 24
_NAME_LIKE = re.compile(r"[\d_]|\w\.\w|[a-z][A-Z]")
_QUANTITY = re.compile(r"\d+000|\d{1,4}-\d{1,4}")  # A timeout or a range of lines, not an id.
_MARGINS = " \t\r0123456789→│|:+->*#"  # Line numbers, diff signs and bullets differ between a line and its quote.


class _SeparatorsToSpaces(dict[int, int]):
    def __missing__(self, code: int) -> int:
        return self.setdefault(code, code if chr(code).isalnum() or chr(code) in "_.-" else ord(" "))


_SEPARATORS_TO_SPACES = _SeparatorsToSpaces()
_ASCII_SEPARATORS_TO_SPACES = bytes(_SEPARATORS_TO_SPACES[code] if code < 128 else code for code in range(256))


class Quote(Struct, frozen=True):
    text: str
    source: int
    """The index of the newest message in the call's prompt that holds it."""
    is_in_opening: bool = False
    """The system prompt or the task holds it too, and so it stays in view."""


def hindsight(recording: Recording, texts: Sequence[str] = ()) -> list[tuple[Quote, ...]]:
    """What each call's reply quoted, in the order of `recording.calls`. Time is linear in the recording's text.

    `texts` is each message's `readable` text, for a caller that has it already.
    """
    texts = texts or [readable(message) for message in recording.messages]
    always_there = set(_words(to_json([(t.name, t.description, t.schema) for t in recording.tools or ()])))
    replies = [_quotable("\n".join(texts[c.prompt_end : c.reply_end])) - always_there for c in recording.calls]
    sought = set[str]().union(*replies)
    newest: dict[str, int] = {}
    labels: list[tuple[Quote, ...]] = []
    opening: set[str] | None = None
    read_to = 0
    for call, reply in zip(recording.calls, replies, strict=True):
        for index in range(read_to, call.prompt_end):
            if opening is None and recording.messages[index].role == "assistant":
                opening = set(newest)
            newest.update(zip(sought.intersection(_words(texts[index])), repeat(index)))
            newest.update(zip(sought.intersection(_lines(texts[index])), repeat(index)))
        read_to = max(read_to, call.prompt_end)
        lasting = newest if opening is None else opening
        labels.append(tuple([Quote(text, newest[text], text in lasting) for text in sorted(reply & newest.keys())]))
    return labels


def out_of_view(quotes: Iterable[Quote], view: Sequence[str]) -> list[Quote]:
    """The quotes that a view does not show anywhere, given the `readable` text of each of its messages."""
    return [quote for quote in quotes if not any(quote.text in text for text in reversed(view))]


def readable(message: Message) -> str:
    """The text, results and argument values of a message."""
    pieces: list[str] = []
    for part in message.parts:
        if isinstance(part, Text | Result):
            pieces.append(part.text)
        elif isinstance(part, Call):
            pieces += _argument_values(part.arguments)
    return "\n".join(pieces)


def _argument_values(arguments: str) -> list[str]:
    try:
        return list(_leaves(msgspec.json.decode(arguments)))
    except (ValueError, RecursionError):
        return [arguments]


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield str(value)


def _quotable(text: str) -> set[str]:
    words = {word for word in _words(text) if len(word) >= SHORTEST_NAME}
    names = filterfalse(_QUANTITY.fullmatch, filter(_NAME_LIKE.search, words))
    return {*names, *(line for line in _lines(text) if len(line) >= SHORTEST_LINE)}


def _words(text: str) -> Iterator[str]:
    """Runs of letters, digits and underscores, with any inner dots and hyphens, in no order."""
    # One character beyond ASCII makes `str.translate` many times slower, so it gets only the runs that have one.
    # The commonest is the arrow after each line's number.
    spaced = text.replace("→", " ").encode(errors="replace").translate(_ASCII_SEPARATORS_TO_SPACES).decode()
    runs = set(spaced.split())
    if not spaced.isascii():
        others = list(filterfalse(str.isascii, runs))
        runs.difference_update(others)
        runs.update(" ".join(others).translate(_SEPARATORS_TO_SPACES).split())
    return map(str.strip, runs, repeat(".-"))


def _lines(text: str) -> Iterator[str]:
    return map(str.strip, text.split("\n"), repeat(_MARGINS))
