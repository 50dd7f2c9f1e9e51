"""Where a text may be cut: between records, paragraphs, lines or sentences. And how its lines are numbered."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

Span: TypeAlias = tuple[int, int]

GUTTER = re.compile(r"^ *(\d{1,30})(?:→|\t|: |:$)", re.MULTILINE)
"""The line numbers that a tool prints beside a file."""
_OPENS_DATA = re.compile(r"""\s*(?:["'][^"'\n]*["']: *)?[\[{]\s*["'{\[]|[^\[{\t]{,400}(?:\[\s*)?\{\s*"\w+":""")
_OPENS_RECORD = re.compile(r"^ *- (?=\w+:)|<\w+(?=[ >])", re.MULTILINE)
_DATA_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|([\[{])|([\]}])|(, *\r?\n?|\n)""")
_FIELD_OF_LINES = re.compile(
    r'^(?:(?:"(?:[^"\n]++|"")*+"|[^"\n,;\t]*+)[,;\t])++"(?:[^"\n]++|"")*+\n(?:[^"]++|"")*+"(?=[,;\t]|\r?$)',
    re.MULTILINE,
)
_ROW_END = re.compile(r'"[^"]*+"|(\n+)')
_PARAGRAPH_END = re.compile(r"\n(?: *(?:\d+[→\t])?\r?\n)+")
_LINE_END = re.compile(r"\n+")
_SENTENCE_END = re.compile(r"(?<!\d)[.!?]\s+(?=[^a-z\s])|\d[.!?] (?=[A-Z][a-z]+ [a-z])|[。！？।؟]\s*|\\n")
_DEEPEST, _OPENING, _FEWEST_RECORDS = 8, 400, 4
_LONGEST_SENTENCE = 300  # Characters, on average. A text with fewer full stops is no prose.


class Passage(NamedTuple):
    start: int
    end: int
    unit: str
    """What it is one of, for a mark that counts them."""


def passages(text: str, within: Span, longest: int, *, by_paragraph: bool = False) -> list[Passage]:
    """Passages that cover the span. Each is split no more finely than it takes to make it `longest` characters."""

    def split(start: int, end: int, depth: int) -> Iterator[Passage]:
        ways = _breaks(text, start, end, by_paragraph) if depth < _DEEPEST else ()
        unit, found = next((way for way in ways if way[1]), ("", _spaces(text, start, end, longest)))
        for first, last in pairwise([start, *found, end]):
            yield from split(first, last, depth + 1) if last - first > longest else [Passage(first, last, unit)]

    return list(split(*within, 0)) if within[1] - within[0] > longest else [Passage(*within, "line")]


def sentences(text: str) -> list[Span]:
    ends = sorted({*_ends(_SENTENCE_END, text, 0, len(text)), *_ends(_LINE_END, text, 0, len(text))})
    return [(start, start + len(text[start:end].rstrip())) for start, end in pairwise([0, *ends, len(text)])]


def _breaks(text: str, start: int, end: int, by_paragraph: bool) -> Iterator[tuple[str, list[int]]]:
    """The ways to split a span, coarsest first."""
    if _OPENS_DATA.match(text, start, end):
        yield "record", _record_ends(text, start, end)
    openers = dict.fromkeys(_OPENS_RECORD.findall(text, start, min(end, start + _OPENING)))
    if opener := next((each for each in openers if text.count(each, start, end) >= _FEWEST_RECORDS), None):
        before = rf"^{opener}" if opener.endswith(" ") else rf"(?:^ *|(?<=>)){opener}[ >]"  # YAML, or XML.
        yield "record", [each.start() for each in re.compile(before, re.MULTILINE).finditer(text, start, end)][1:]
    if _FIELD_OF_LINES.search(text, start, end):  # In CSV, a line may end inside a quoted field.
        yield "record", [at for each in _ROW_END.finditer(text, start, end) if each[1] and (at := each.end()) < end]
    if by_paragraph:
        yield "paragraph", _ends(_PARAGRAPH_END, text, start, end)
        # Prose may be wrapped, and then a line's end means nothing.
        if len(stops := _ends(_SENTENCE_END, text, start, end)) * _LONGEST_SENTENCE > end - start:
            yield "sentence", stops
    yield "line", _ends(_LINE_END, text, start, end)
    yield "sentence", _ends(_SENTENCE_END, text, start, end)


def _ends(pattern: re.Pattern[str], text: str, start: int, end: int) -> list[int]:
    return [at for found in pattern.finditer(text, start, end) if (at := found.end()) < end]


def _record_ends(text: str, start: int, end: int) -> list[int]:
    """After the least nested commas of JSON, or the line ends between whole values."""
    depth, commas = 0, list[tuple[int, int]]()
    for token in _DATA_TOKEN.finditer(text, start, end):
        depth += (token.lastindex == 1) - (token.lastindex == 2)
        if token.lastindex == 3 and token.end() < end and (depth <= 0 or token[0] != "\n"):
            commas.append((depth, token.end()))
    least = min(commas, default=(0, 0))[0]
    return [at for depth, at in commas if depth == least]


def _spaces(text: str, start: int, end: int, longest: int) -> Iterator[int]:
    while end - start > longest:
        half, most = start + longest // 2, start + longest
        yield (start := max(text.rfind(" ", half, most), text.rfind(",", half, most)) + 1 or most)


class Lines:
    """The line numbers of a text: the file's own where a tool printed them, otherwise counted from 1."""

    def __init__(self, text: str) -> None:
        self.text = text
        found = GUTTER.findall(text) if GUTTER.search(text, 0, 600) else []
        numbers = [int(number) for number in found if len(number) < 10]
        self.numbered = 2 * len(numbers) > text.count("\n") and len(numbers) > 1 and numbers == sorted(set(numbers))

    def bare(self, text: str) -> str:
        """A part of the text without the printed line numbers."""
        return GUTTER.sub("", text) if self.numbered else text

    def number_at(self, offset: int) -> int:
        start = self.text.rfind("\n", 0, offset) + 1
        if not self.numbered:
            return self.text.count("\n", 0, start) + 1
        found = GUTTER.search(self.text, start)
        return int(found[1] if found else GUTTER.findall(self.text)[-1])

    def span(self, first: int, last: int) -> Span:
        """The offsets of the lines from `first` to `last`, inclusive."""
        numbers, starts = zip(*self._starts(), strict=True)
        ends = (*starts, len(self.text) + 1)
        return ends[bisect_right(numbers, first - 1)], ends[bisect_right(numbers, last)] - 1

    def _starts(self) -> Iterator[tuple[int, int]]:
        if self.numbered:
            found = enumerate(GUTTER.finditer(self.text))
            return ((int(gutter[1]), gutter.start() if at else 0) for at, gutter in found)
        return enumerate((0, *(newline.end() for newline in re.finditer("\n", self.text))), start=1)
