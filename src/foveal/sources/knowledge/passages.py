"""Cutting a document into passages that can be cited."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from unicodedata import normalize

from msgspec import Struct

from foveal.sources.outline import outline
from foveal.wire.fields import well_formed

_LONGEST, _SHORTEST = 1_200, 300  # Characters. The embedding model reads about this many.
_LONGEST_HEADING = 120
# As much of a long line as fits, ending at a sentence if it can, and else at a word.
_PIECE = re.compile(
    rf".{{0,{_LONGEST}}}$|.{{{_SHORTEST},{_LONGEST}}}(?:[.!?] |。)|.{{{_SHORTEST},{_LONGEST}}} |.{{{_LONGEST}}}"
)


class Passage(Struct, frozen=True):
    id: str
    """The path and a hash of the words. It lasts while they do, whatever else changes in the file."""
    path: str
    heading: str
    """The headings above it, outermost first."""
    place: str
    """As in `lines 3-9` or `page 2`."""
    text: str


def split(path: str, pages: Mapping[int, str]) -> list[Passage]:
    passages, seen = [], Counter[str]()
    for page, text in pages.items():
        for heading, lines in _runs(well_formed(text)):
            if not (lines := _trimmed(lines)):
                continue
            first, last = lines[0][0], lines[-1][0]
            body = _joined(lines)
            digest = sha256(" ".join(normalize("NFKC", body).split()).encode()).hexdigest()[:8]
            seen[digest] += 1
            name = digest if seen[digest] == 1 else f"{digest}-{seen[digest]}"
            place = f"page {page}" if page else f"line {first}" if first == last else f"lines {first}-{last}"
            passages.append(Passage(f"{path}#{name}", path, heading, place, body))
    return passages


def _runs(text: str) -> Iterator[tuple[str, list[tuple[int, str]]]]:
    """Numbered lines under their headings. A run ends at a heading, at a paragraph once it has some length, or full."""
    headings: dict[int, str] = {}
    run: list[tuple[int, str]] = []
    size, has_body = 0, False
    for number, line, fenced, level, title in outline(text):
        for piece in _pieces(line.rstrip()):
            ended = level or (not piece and not fenced and size >= _SHORTEST)
            if (has_body and ended) or size + len(piece) > _LONGEST:
                yield " > ".join(headings.values()), run
                run, size, has_body = [], 0, False
            run.append((number, piece))
            size += len(piece) + 1
            if level:
                headings = {outer: name for outer, name in headings.items() if outer < level}
                headings[level] = title.strip()[:_LONGEST_HEADING]
                level = 0  # The other pieces of a very long heading are its body.
            elif piece:
                has_body = True
    yield " > ".join(headings.values()), run


def _pieces(line: str) -> list[str]:
    return [line] if len(line) <= _LONGEST else [piece for piece in _PIECE.findall(line) if piece]


def _trimmed(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    filled = [at for at, (_, line) in enumerate(lines) if line.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def _joined(lines: list[tuple[int, str]]) -> str:
    """Pieces of one long line go back together without a break."""
    return "\n".join("".join(piece for _, piece in pieces) for _, pieces in groupby(lines, itemgetter(0))).rstrip()
