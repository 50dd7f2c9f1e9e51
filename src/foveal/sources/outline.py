"""Which lines of a Markdown text are headings, and which are code."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_HEADING = re.compile(r"(#{1,6})\s+(\S.*)")
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~~~)")  # Backticks that are closed on the same line are inline code.


class Line(NamedTuple):
    number: int
    text: str
    fenced: bool
    """True from the line that opens a block of code, up to but not including the one that closes it."""
    level: int = 0
    """From 1 to 6 for a heading, which then has a `title`."""
    title: str = ""


def outline(text: str) -> Iterator[Line]:
    """A fence is closed by one of its own kind: by as many backticks or more, or by any row of tildes.

    The length of tildes is ignored because reStructuredText underlines its titles with them.
    """
    opening = ""
    for number, line in enumerate(text.split("\n"), 1):
        if (fence := _FENCE.match(line)) and fence[1].startswith(opening):
            opening = "" if opening else fence[1]
        if not opening and (heading := _HEADING.match(line)):
            yield Line(number, line, False, len(heading[1]), heading[2])
        else:
            yield Line(number, line, bool(opening))
