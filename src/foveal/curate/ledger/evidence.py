"""The excerpts, commands and paths likeliest to be needed again, chosen by worth for each token.

A passage is worth its own lines, plus the names in it that nothing else in view shows. Taking one therefore lowers
the worth of others, so this is a greedy cover: the best offer is priced again before it is taken.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from heapq import heapify, heappop, heappush

from foveal.curate.exhibits import Exhibit
from foveal.curate.ledger.versions import Versions
from foveal.curate.passages import GUTTER, Passage, is_path, names_in
from foveal.curate.quoting import Span, excerpt, fenced

_CHARACTERS_PER_TOKEN = 3.6
_RUN_FRAME, _EXHIBIT_FRAME, _TYPICAL_LINE = 4, 25, 20  # Tokens.
_TRIVIAL_LINE = 12  # Characters. Shorter lines, such as a closing brace, repeat everywhere.
_LINE_REACH = 100


class Evidence:
    """Collects offers, takes the best that fit, and writes them out."""

    def __init__(self, versions: Versions, name_worth: Mapping[str, float], in_view: Iterable[str]) -> None:
        self._versions, self._wanted = versions, dict(name_worth)
        self._lines_shown: set[str] = set()
        self._offers: list[tuple[float, int, float, Exhibit, Passage | str | None]] = []
        self._spans: defaultdict[Exhibit, list[Span]] = defaultdict(list)
        self._commands: list[Exhibit] = []
        self._paths: list[str] = []
        for text in in_view:
            self._show(text, names_in(text))

    def offer_passages(self, exhibit: Exhibit, worths: Sequence[float], least: float) -> None:
        wanted, offers = self._wanted, self._offers
        for passage, worth in zip(exhibit.passages, worths, strict=True):
            total = worth + sum([wanted.get(name, 0) for name in passage.names])
            rate = total / (_RUN_FRAME + (passage.end - passage.start) / _CHARACTERS_PER_TOKEN)
            if rate >= least:
                offers.append((-rate, len(offers), worth, exhibit, passage))

    def offer_command(self, call: Exhibit, worth: float) -> None:
        self._offers.append((-1.0, len(self._offers), worth, call, None))

    def offer_names(self, holders: Mapping[str, Exhibit], least: float) -> None:
        """Each name alone: a path as itself, any other in the line where it last appeared."""
        for name, worth in sorted(self._wanted.items()):
            rate = worth / (_tokens(name) if is_path(name) else _TYPICAL_LINE)
            if rate >= least:
                self._offers.append((-rate, len(self._offers), 0, holders[name], name))

    def take(self, allowance: float, least: float) -> None:
        """Takes offers until the allowance is spent, or none is worth `least` for each token."""
        offers = self._offers
        heapify(offers)
        while offers and allowance >= _TYPICAL_LINE:
            _, order, own_worth, exhibit, subject = heappop(offers)
            if isinstance(subject, str) and subject not in self._wanted:
                continue
            text, spans, tokens = self._content(exhibit, subject)
            names = subject.names if isinstance(subject, Passage) else names_in(text)
            worth = own_worth * self._novelty(text) + sum([self._wanted.get(name, 0) for name in sorted(names)])
            if not text or worth < least * tokens or tokens > allowance:
                continue
            if offers and worth / tokens < -0.8 * offers[0][0]:
                heappush(offers, (-worth / tokens, order, own_worth, exhibit, subject))
                continue
            allowance -= tokens + (_EXHIBIT_FRAME if spans and exhibit not in self._spans else 0)
            self._show(text, names)
            if spans:
                self._spans[exhibit] += spans
            elif subject is None:
                self._commands.append(exhibit)
            else:
                self._paths.append(text)

    def sections(self, *, handles: bool) -> list[str]:
        sections = []
        if self._paths:
            sections.append("## Paths seen\n" + fenced("\n".join(sorted(self._paths)), "tool output"))
        if self._commands:
            commands = (call.action.command for call in sorted(self._commands, key=lambda call: call.index))
            sections.append("## Commands run\n" + fenced("\n".join(commands), "tool call"))
        if self._spans:
            sections.append("## Excerpts\n" + self.excerpts(handles=handles))
        return sections

    def excerpts(self, *, handles: bool) -> str:
        """Those of one file stand together, oldest first."""
        order = sorted(self._spans, key=lambda exhibit: (exhibit.action.files, exhibit.index, exhibit.part))
        edited = self._versions.was_edited
        return "\n".join(excerpt(each, self._spans[each], handles=handles, edited=edited(each)) for each in order)

    def _content(self, exhibit: Exhibit, subject: Passage | str | None) -> tuple[str, list[Span], float]:
        """What taking an offer would show, where that lies in the exhibit if it is an excerpt, and its cost."""
        if subject is None or (isinstance(subject, str) and is_path(subject)):
            text = subject or exhibit.action.command
            return text, [], _tokens(text)
        start, end = (subject.start, subject.end) if isinstance(subject, Passage) else _line_with(subject, exhibit.text)
        spans = _without(exhibit, start, end, self._versions.removed_lines(exhibit))
        text = "\n".join(exhibit.text[start:end] for start, end in spans)
        text = GUTTER.sub("", text) if exhibit.lines.numbered else text
        return text, spans, _RUN_FRAME + _tokens(text)

    def _novelty(self, text: str) -> float:
        lines = [line for raw in text.split("\n") if len(line := raw.strip()) >= _TRIVIAL_LINE]
        return sum([line not in self._lines_shown for line in lines]) / max(1, len(lines))

    def _show(self, text: str, names: Iterable[str]) -> None:
        self._lines_shown.update(map(str.strip, GUTTER.sub("", text).split("\n")))
        for name in names:
            self._wanted.pop(name, None)


def _tokens(text: str) -> float:
    # Counting each offer would cost more time than the whole choice. The finished ledger is counted exactly.
    dense = len(text.encode()) - len(text)
    return 1 + (len(text) + dense) / _CHARACTERS_PER_TOKEN


def _line_with(name: str, text: str) -> Span:
    at = max(0, text.find(name))
    end = text.find("\n", at)
    start = max(text.rfind("\n", 0, at) + 1, at - _LINE_REACH)
    return start, min(len(text) if end < 0 else end, at + len(name) + _LINE_REACH)


def _without(exhibit: Exhibit, start: int, end: int, removed: frozenset[str]) -> list[Span]:
    """The span, less the lines that are no longer in the file."""
    if not removed:
        return [(start, end)]
    spans = []
    for line in exhibit.text[start:end].split("\n"):
        bare = GUTTER.sub("", line).strip()
        if not (bare and (bare in removed or (bare[0] == "-" and bare[1:].strip() in removed))):
            spans.append((start, min(end, start + len(line))))
        start += len(line) + 1
    return spans
