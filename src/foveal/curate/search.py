"""Searching a history. It scans the texts and keeps no index, since it runs only when the model asks."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from math import log
from operator import itemgetter
from typing import NamedTuple
from unicodedata import normalize

from foveal.curate.quoting import CAPTION, LABELS, caption, fenced, handle_of, joined, merged
from foveal.meter.tokens import count_text
from foveal.signals.notable import cues_in, folded, line_at, shape
from foveal.signals.passages import Span, passages
from foveal.signals.segments import Segment

_QUOTED = re.compile(r'["“]([^"“”]*[^"“”\s][^"“”]*)["”]')
_VALUE = re.compile(r"\S{0,8}\d")
_COLUMNS = re.compile(r"\|?(?:[^\d|\t]+[|\t]){2,}\D*")
_BETWEEN_WORDS = r"\s+(?:\d+[→\t]\s*)?"  # A phrase may run on to a numbered line.
_LONGEST_PASSAGE, _HEADING = 800, 240  # Characters.
MOST_PLACES = 2_000
_MOST_TERMS, _FEW_PLACES, _RARE_WORD = 24, 12, 4
_IN_THE_HEADING, _WEAK = 0.6, 0.5


class Term(NamedTuple):
    text: str
    pattern: re.Pattern[str]
    matches: int
    weight: float
    is_exact: bool
    """A phrase, or a word that is rare. Every passage that holds it is wanted, however little else it matches."""
    inside: int = 0
    """How many matches of a phrase are only the start or the end of a longer word."""

    def tally(self) -> str:
        return f'"{self.text[:60]}" {self.matches}' + f" ({self.inside} inside a longer word)" * bool(self.inside)


class Hit(NamedTuple):
    segment: Segment
    span: Span
    score: float
    is_wanted: bool


def search(
    segments: Sequence[Segment], query: str, is_hidden: Callable[[Segment], bool] = bool
) -> tuple[list[Term], list[Hit]]:
    """What was looked for, and the passages that match well, best first. What is in view ranks lower."""
    texts = {each: each.folded for each in reversed(segments)}
    terms = _terms(query := folded(query), list(texts.values()))
    found = [term for term in terms if term.matches]
    needed = [term for term in found if term.text in _QUOTED.findall(query)]
    hits = list(_hits(texts, needed or found, found))
    least = _WEAK * max([hit.score for hit in hits if is_hidden(hit.segment)] or [hit.score for hit in hits] or [0])
    # Of equal hits, every text gets its first before any gets its second, so a late correction is not crowded out.
    ranked, seen = [], Counter[object]()
    for hit in (hit for hit in hits if hit.is_wanted or hit.score >= least):
        seen[hit.segment, hit.score] += 1
        seen[alike := (hit.segment, hit.score, shape(hit.segment.text, hit.span))] += 1
        if hit.is_wanted or len(terms) == 1 or seen[alike] <= _RARE_WORD:
            lower = hit.segment.kind == "call", not is_hidden(hit.segment)
            ranked.append(((*lower, -hit.score, seen[hit.segment, hit.score]), hit))
    return terms, [hit for _, hit in sorted(ranked, key=itemgetter(0))]


def fitting(hits: Sequence[Hit], room: int) -> Sequence[Hit]:
    """The first hits, as many as can be quoted in `room` tokens."""
    headed = set[Segment]()
    for at, hit in enumerate(hits):
        room -= count_text(hit.segment.text[slice(*hit.span)]) + 6
        if hit.segment not in headed:
            headed.add(hit.segment)
            room -= count_text(_excerpt(hit.segment, [], handles=True))
        if room < 0:
            return hits[:at]
    return hits


def quoted(hits: Sequence[Hit], *, handles: bool) -> str:
    """Oldest first, so that a correction follows what it corrects. The agent's own calls come last."""
    spans: dict[Segment, list[Span]] = {}
    for hit in sorted(hits, key=lambda hit: (hit.segment.kind == "call", hit.segment.index, hit.segment.part)):
        spans.setdefault(hit.segment, []).append(hit.span)
    return "\n".join(_excerpt(segment, each, handles=handles) for segment, each in spans.items())


def _terms(query: str, texts: Sequence[str]) -> list[Term]:
    size = sum(map(len, texts))

    def term(text: str, *, is_phrase: bool) -> Term:
        words = text.split()
        edge = r"(?<![^\W_])" * (not is_phrase and text.isascii() and (len(text) < 4 or text[0].isdigit()))
        pattern = re.compile(edge + _BETWEEN_WORDS.join("".join(map(_spellings, word)) for word in words))
        holding = [each for each in texts if words[0] in each or not text.isascii()]
        count = sum(len(pattern.findall(each)) for each in holding)
        alone = re.compile(rf"(?<!\w){pattern.pattern}(?!\w)", re.ASCII)
        whole = sum(len(alone.findall(each)) for each in holding) if is_phrase else 0
        is_rare = count <= (_RARE_WORD if text.isalpha() else _FEW_PLACES)
        return Term(
            text, pattern, count, log(2 + size / 100 / (count or 1)), is_phrase or is_rare, whole and count - whole
        )

    terms = [term(phrase, is_phrase=True) for phrase in _QUOTED.findall(query)[:_MOST_TERMS]]
    rest = _QUOTED.sub(" ", query) if any(each.matches for each in terms) else query
    words = [word for each in rest.split() if (word := each.strip("\"“”'`,;:.?!()[]{}|"))][:_MOST_TERMS]
    if not terms and len(words) > 1 and (whole := term(query.strip(), is_phrase=True)).matches:
        terms.append(whole)
    for word in dict.fromkeys(words):
        # A name is sought whole where it occurs whole, and any other word by its stem.
        whole, cues = term(word, is_phrase=False), cues_in(word)
        is_name = whole.matches and not (word.isalpha() and word.isascii() and len(words) > 1)
        stems = (term(cue, is_phrase=False)._replace(text=word if len(cues) == 1 else cue) for cue in cues)
        terms += [whole] if is_name else stems
    return list({each.text: each for each in reversed(terms)}.values())[::-1]


def _spellings(letter: str) -> str:
    """A pattern for it as it is, decomposed, or as JSON escapes it."""
    forms = {letter, normalize("NFD", letter), *(json.dumps(each)[1:-1] for each in (letter, letter.upper()))}
    return re.escape(letter) if letter.isascii() else f"(?:{'|'.join(map(re.escape, sorted(forms)))})"


def _hits(texts: dict[Segment, str], needed: Sequence[Term], terms: Sequence[Term]) -> Iterator[Hit]:
    """Newest first. A passage also matches by its text's call and opening. A short call is shown with its result."""
    places: dict[Segment, list[Span]] = {}
    for term in needed:
        found = ((each, match.span()) for each, text in texts.items() for match in term.pattern.finditer(text))
        for segment, span in islice(found, MOST_PLACES):
            places.setdefault(segment, []).append(span)
    captioned = {each.cause for each in texts if each.cause and len(each.cause.text) <= CAPTION}
    repeats = set[tuple[object, ...]]()
    for segment, text in texts.items():
        is_called = segment.cause in captioned and segment.cause in places
        if segment in captioned or not (spans := places.get(segment) or [(0, 1)] * is_called):
            continue
        call = texts.get(segment.cause, "") if segment.cause in captioned else ""
        heading = "\n".join([call, *(text[slice(*span)] for span in heading_of(segment))])
        headed = [term for term in terms if term.pattern.search(heading)]
        for start, end in _around(segment, spans):
            if (key := (*segment.purpose, text[start:end])) not in repeats:
                repeats.add(key)
                held = [term for term in terms if term.pattern.search(text, start, end)]
                score = sum(term.weight * (1 if term in held else _IN_THE_HEADING * (term in headed)) for term in terms)
                yield Hit(segment, (start, end), score, any(term.is_exact for term in held))


def _around(segment: Segment, spans: Sequence[Span]) -> list[Span]:
    """The whole record, row, paragraph or sentence that holds each span."""
    text = segment.text
    ends = [0, *(each.end for each in passages(text, (0, len(text)), _LONGEST_PASSAGE, by_paragraph=True))]

    def whole(start: int, end: int) -> Span:
        start, end = ends[bisect_right(ends, start) - 1], ends[min(len(ends) - 1, bisect_right(ends, end - 1))]
        first, last = text.rfind("\n", 0, start) + 1, text.find("\n", end - 1) % (len(text) + 1)
        return (first, last) if last - first <= _LONGEST_PASSAGE else (start, end)

    return sorted({whole(*span) for span in spans}) if text else [(0, 0)]


def heading_of(segment: Segment) -> list[Span]:
    """The lines that give a letter's subject or a table's columns. A first row would pass for a match."""
    if segment.kind != "result" or segment.lines.numbered:
        return []
    first = line_at(segment.text, segment.reading.body[0], _HEADING)
    second = line_at(segment.text, first[1] + 1, _HEADING)
    words, next_words = (set(shape(segment.text, span)[1:]) for span in (first, second))
    opens_with_values = all(_VALUE.match(segment.text, at) for at, _ in (first, second))
    is_a_row = opens_with_values or 2 * len(words & next_words) >= len(words)
    lines = [first] * (not is_a_row) + [second] * bool(_COLUMNS.fullmatch(segment.text, *second))
    return [span for span in lines if span[1] - span[0] < _HEADING]


def _excerpt(segment: Segment, spans: Sequence[Span], *, handles: bool) -> str:
    text, lines, title = segment.text, segment.lines, caption(segment, CAPTION) + handle_of(segment, handles)
    runs = merged(spans)
    if handles and not lines.numbered and (count := text.count("\n") + 1) > len(runs) + 10:
        numbers = ", ".join(str(lines.number_at(start)) for start, _ in runs[:_FEW_PLACES])
        title += f" ({count} lines). Matches from line {numbers}{' …' * (len(runs) > _FEW_PLACES)}"
    body = joined(text, (0, len(text)), [*heading_of(segment), *runs], "\n…\n")
    return f"{title}\n{fenced(body, LABELS[segment.kind])}"
