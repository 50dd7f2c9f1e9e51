"""What cuts discarded that the agent then went back for, and the proxy for context recall and precision."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from foveal.measure.hindsight import Quote, hindsight, out_of_view, readable
from foveal.measure.report.exchanges import Exchange
from foveal.measure.report.timeline import Timeline, Track
from foveal.measure.report.values import Cost, Evidence, Proxy

_LONG_LINE = 20  # Shorter lines, such as braces, recur everywhere.
_LEAST_LINES, _LEAST_SHARE = 3, 0.6


class Refetch(Struct, frozen=True):
    exchange: Exchange
    tokens: int
    """The part of its result that had been in view before the compaction."""


class Labels(Struct, frozen=True):
    proxy: Proxy
    lost: list[tuple[int, str]]
    """Each quote of something that a compaction had dropped, with the call that first made it."""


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
        discarded = _lines_of(track.compacted_from, len(track.compacted_from.pieces)) - _lines_of(track, opening)
        for exchange in made[track]:
            lines = _long_lines(exchange.output)
            again = lines & discarded
            mostly = len(again) >= max(_LEAST_LINES, _LEAST_SHARE * len(lines))
            if mostly and exchange.places[0].result >= opening and exchange.only_looks:
                found.append(Refetch(exchange, round(exchange.result_tokens * len(again) / len(lines))))
            discarded -= again
    return found


def label(timeline: Timeline) -> Labels:
    quotes = needed = held = 0
    lost: list[tuple[int, str]] = []
    for track in timeline.tracks:
        labels = hindsight(track.recording)
        quotes += sum(map(len, labels))
        lost += _lost(track, labels)
        useful, total = _tokens_quoted_from(track, labels)
        needed, held = needed + useful, held + total
    return Labels(Proxy(quotes, 1 - len(lost) / quotes if quotes else None, needed / held if quotes else None), lost)


def loss_evidence(again: Sequence[Refetch], lost: Sequence[tuple[int, str]]) -> Iterator[tuple[str, Evidence]]:
    for refetch in again:
        exchange = refetch.exchange
        note = f"fetched {refetch.tokens:,} discarded tokens again"
        yield (
            "compaction_losses",
            Evidence(note, exchange.detour(), (exchange.number,), exchange.call.name, exchange.subject),
        )
    if lost:
        note = f"names and lines that were dropped, found again and used ({len(lost):,}), such as"
        examples = ", ".join([text for _, text in lost if " " not in text][:8]) or lost[0][1]
        yield "compaction_losses", Evidence(note, Cost(), tuple(sorted({n for n, _ in lost})), quote=examples)


def _lost(track: Track, labels: Sequence[tuple[Quote, ...]]) -> list[tuple[int, str]]:
    """Quotes that the agent had before the compaction, lacked after it, and got back from a tool."""
    if not track.compacted_from:
        return []
    messages = track.recording.messages
    first: dict[str, tuple[int, Quote]] = {}
    for step, made in zip(track.steps, labels, strict=True):
        for quote in made:
            first.setdefault(quote.text, (step.number, quote))
    fetched = [quote for _, quote in first.values() if messages[quote.source].role == "tool"]
    missing = out_of_view(fetched, [readable(message) for message in messages[: track.recording.calls[0].prompt_end]])
    new = set(out_of_view(missing, [readable(message) for message in track.compacted_from.recording.messages]))
    return [(first[quote.text][0], quote.text) for quote in missing if quote not in new]


def _tokens_quoted_from(track: Track, labels: Sequence[tuple[Quote, ...]]) -> tuple[int, int]:
    """Over all calls: the history in view that this reply or a later one quoted from, and all the history in view."""
    last_use = {quote.source: position for position, made in enumerate(labels) for quote in made}
    useful = total = 0
    for index, (piece, size) in enumerate(zip(track.pieces, track.sizes, strict=True)):
        if piece.bucket not in ("system", "instructions", "tools", "reasoning"):
            arrival = track.arrival(index)
            total += size * (len(labels) - arrival)
            useful += size * max(0, last_use.get(piece.message, -1) + 1 - arrival)
    return useful, total


def _lines_of(track: Track, end: int) -> set[str]:
    return set[str]().union(*(_long_lines(piece.text) for piece in track.pieces[:end]))


def _long_lines(text: str) -> set[str]:
    # Line numbers are left off, since an edit above moves them.
    return {line for raw in text.split("\n") if len(line := raw.lstrip(" \t0123456789→:-").rstrip()) >= _LONG_LINE}
