"""The excerpts, commands and names likeliest to be needed again, chosen by worth for each token.

A passage is worth its own lines, plus the names in it that nothing else in view shows. Taking one therefore lowers
the worth of others, so this is a greedy cover: the best offer is priced again before it is taken.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from heapq import heappop, heappush
from itertools import count
from typing import Literal, TypeAlias

from msgspec import Struct

from foveal.curate.exhibits import Exhibit
from foveal.curate.ledger.selection import Selection, command_line
from foveal.curate.ledger.versions import Versions
from foveal.curate.passages import Contents, Passage, Span, line_at, lines_in, names_in

_CHARACTERS_PER_TOKEN = 3.6
_RUN_FRAME, _EXHIBIT_FRAME, TYPICAL_LINE = 3, 24, 20  # Tokens.
_LINE_REACH = 100
_CLOSE_ENOUGH = 0.8

Listed: TypeAlias = Literal["path", "definition", "line", "command"]


class _Offer(Struct, frozen=True, gc=False):
    exhibit: Exhibit
    worth: float = 0
    """Apart from the names that it would bring into view."""
    passage: Passage | None = None
    name: str = ""
    form: Listed = "line"


class Evidence:
    """Collects offers worth at least `least` for each token, and takes the best that fit."""

    def __init__(self, versions: Versions, wanted: Mapping[str, float], in_view: Sequence[Contents], least: float) -> None:
        self._versions, self._in_view, self._least = versions, in_view, least
        self._wanted = dict(wanted)
        self._offers: list[tuple[float, int, _Offer]] = []
        self._order = count()
        for contents in in_view:
            self._satisfy(self._wanted.keys() & contents.names)

    def offer_passages(self, exhibit: Exhibit, worths: Iterable[float]) -> None:
        wanted = self._wanted
        for passage, worth in zip(exhibit.passages, worths, strict=True):
            total = worth + sum([wanted[name] for name in passage.names if name in wanted])
            rate = total / (_RUN_FRAME + (passage.end - passage.start) / _CHARACTERS_PER_TOKEN)
            if rate >= self._least:
                self._push(rate, _Offer(exhibit, worth, passage))

    def offer_line(self, exhibit: Exhibit, offset: int, worth: float) -> None:
        start, end = line_at(exhibit.text, offset, 3 * _LINE_REACH)
        line = Passage(start, end, tuple(sorted(names_in(exhibit.text[start:end]))))
        self._push(worth / TYPICAL_LINE, _Offer(exhibit, worth, line))

    def offer_command(self, call: Exhibit, worth: float) -> None:
        self._push(2 * worth / _tokens(call.action.command), _Offer(call, worth, form="command"))

    def offer_names(self, exhibit: Exhibit, names: Iterable[str], form: Listed) -> None:
        """Each name by itself: a path or a definition in a list, any other in a line that holds it."""
        for name in sorted(self._wanted.keys() & names):
            rate = self._wanted[name] / (TYPICAL_LINE if form == "line" else _tokens(name))
            if rate >= self._least:
                self._push(rate, _Offer(exhibit, name=name, form=form))

    def take(self, allowance: float) -> Selection:
        offers, taken = self._offers, Selection()
        while offers and allowance >= TYPICAL_LINE:
            _, _, offer = heappop(offers)
            if offer.name and offer.name not in self._wanted:
                continue
            text, spans = self._content(offer)
            names = offer.passage.names if offer.passage else [offer.name] if text is offer.name else sorted(names_in(text))
            lines = lines_in(text) if offer.worth or spans else []
            worth = sum([self._wanted[name] for name in names if name in self._wanted])
            if offer.worth:
                worth += offer.worth * sum([len(line) for line in lines if line not in self._lines]) / (len(text) + 1)
            frame = _EXHIBIT_FRAME if spans and offer.exhibit not in taken.spans else 0
            tokens = _tokens(text) + _RUN_FRAME * len(spans)
            rate = worth / (tokens + frame / 3)  # Later passages of the same exhibit will share its heading.
            if not text or rate < self._least or tokens + frame > allowance:
                continue
            if offers and rate < -_CLOSE_ENOUGH * offers[0][0]:
                self._push(rate, offer)
                continue
            allowance -= tokens + frame
            self._lines.update(lines)
            self._satisfy(names)
            if spans:
                taken.add_excerpt(offer.exhibit, spans, names, edited=self._versions.was_edited(offer.exhibit))
            else:
                taken.add_listed(offer.exhibit, offer.form, text)
        return taken

    @cached_property
    def _lines(self) -> set[str]:
        return set().union(*(contents.lines for contents in self._in_view))

    def _push(self, rate: float, offer: _Offer) -> None:
        if rate >= self._least:
            heappush(self._offers, (-rate, next(self._order), offer))

    def _satisfy(self, names: Iterable[str]) -> None:
        for name in names:
            self._wanted.pop(name, None)
            self._wanted.pop(name.rpartition("/" if "/" in name else ".")[2], None)  # Shown inside the longer name.

    def _content(self, offer: _Offer) -> tuple[str, list[Span]]:
        """What taking an offer would show, and where that lies in the exhibit if it is an excerpt."""
        exhibit = offer.exhibit
        if offer.form != "line":
            return offer.name or command_line(exhibit), []
        if offer.passage:
            start, end = offer.passage.start, offer.passage.end
        else:
            half = len(offer.name) // 2
            start, end = line_at(exhibit.text, exhibit.text.find(offer.name) + half, _LINE_REACH + half)
        spans = self._versions.current(exhibit, start, end)
        return exhibit.lines.bare("\n".join([exhibit.text[start:end] for start, end in spans])), spans


def _tokens(text: str) -> float:
    # Counting each offer would take longer than the whole choice. What is chosen is counted exactly.
    return 1 + (len(text) if text.isascii() else len(text.encode())) / _CHARACTERS_PER_TOKEN
