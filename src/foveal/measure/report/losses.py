"""What cuts discarded that the agent then went back for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat

from msgspec import Struct

from foveal.measure.report.exchanges import Exchange
from foveal.measure.report.timeline import Timeline, Track
from foveal.measure.report.values import Cost, Evidence

_LONG_LINE = 20  # Shorter lines, such as braces, recur everywhere.
_LEAST_LINES, _LEAST_SHARE = 3, 0.6


class Refetch(Struct, frozen=True):
    exchange: Exchange
    tokens: int
    """The part of its result that had been in view before the compaction."""


def refetches(timeline: Timeline, exchanges: Sequence[Exchange]) -> list[Refetch]:
    """Results that mostly repeat what a compaction had discarded. Lines are compared, since ranges and tools vary."""
    made = defaultdict(list)
    for exchange in exchanges:
        made[exchange.track].append(exchange)
    found = []
    for track in timeline.tracks:
        if not track.compacted_from:
            continue
        opening = track.steps[0].moment.end
        later = [(exchange, _long_lines(exchange.output)) for exchange in made[track]]
        discarded = set[str]().union(*(lines for _, lines in later))
        discarded = discarded.intersection(_lines_of(track.compacted_from, len(track.compacted_from.pieces)))
        discarded.difference_update(_lines_of(track, opening))
        for exchange, lines in later:
            again = lines & discarded
            mostly = len(again) >= max(_LEAST_LINES, _LEAST_SHARE * len(lines))
            if mostly and exchange.places[0].result >= opening and exchange.only_looks:
                found.append(Refetch(exchange, round(exchange.result_tokens * len(again) / len(lines))))
            discarded -= again
    return found


def loss_evidence(again: Sequence[Refetch], lost: Sequence[tuple[int, str]]) -> Iterator[tuple[str, Evidence]]:
    for refetch in again:
        exchange = refetch.exchange
        note = f"fetched {refetch.tokens:,} discarded tokens again"
        evidence = Evidence(note, exchange.detour(), (exchange.number,), exchange.call.name, exchange.subject)
        yield "compaction_losses", evidence
    if lost:
        note = f"names and lines that were dropped, found again and used ({len(lost):,}), such as"
        examples = ", ".join([text for _, text in lost if " " not in text][:8]) or lost[0][1]
        yield "compaction_losses", Evidence(note, Cost(), tuple(sorted({n for n, _ in lost})), quote=examples)


def _lines_of(track: Track, end: int) -> Iterator[str]:
    return _lines("\n".join([piece.text for piece in track.pieces[:end]]))


def _long_lines(text: str) -> set[str]:
    return {line for line in _lines(text) if len(line) >= _LONG_LINE}


def _lines(text: str) -> Iterator[str]:
    # Line numbers are left off, since an edit above moves them.
    return map(str.rstrip, map(str.lstrip, text.split("\n"), repeat(" \t0123456789→:-")))
