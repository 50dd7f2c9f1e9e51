"""What compactions discarded that the agent then went back for, and the proxy for context recall and precision."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat

from foveal.measure.hindsight import Quote, hindsight, out_of_view, readable
from foveal.measure.report.exchanges import Exchange
from foveal.measure.report.timeline import Timeline, Track
from foveal.measure.report.values import Cost, Evidence, QuoteScores

_LONG_LINE = 20  # Shorter lines, such as braces, recur everywhere.
_LEAST_LINES, _LEAST_SHARE = 3, 0.6


def refetches(timeline: Timeline, exchanges: Sequence[Exchange]) -> Iterator[Evidence]:
    """Results that mostly repeat what a compaction had discarded. Lines are compared, since ranges and tools vary."""
    made = defaultdict(list)
    for exchange in exchanges:
        made[exchange.track].append(exchange)
    for track in timeline.tracks:
        if not track.compacted_from:
            continue
        opening = track.steps[0].end
        later = [(exchange, _long_lines(exchange.output)) for exchange in made[track]]
        discarded = set[str]().union(*(lines for _, lines in later))
        discarded = discarded.intersection(_lines_of(track.compacted_from, len(track.compacted_from.pieces)))
        discarded.difference_update(_lines_of(track, opening))
        for each, lines in later:
            again = lines & discarded
            mostly = len(again) >= max(_LEAST_LINES, _LEAST_SHARE * len(lines))
            if mostly and each.places[0].result >= opening and each.asked.action.effect in ("reads", "asks"):
                note = f"fetched {round(each.result_tokens * len(again) / len(lines)):,} discarded tokens again"
                yield Evidence(note, each.extra_call(), (each.number,), each.call.name, each.subject)
            discarded -= again


def _lines_of(track: Track, end: int) -> Iterator[str]:
    return _lines("\n".join([piece.text for piece in track.pieces[:end]]))


def _long_lines(text: str) -> set[str]:
    return {line for line in _lines(text) if len(line) >= _LONG_LINE}


def _lines(text: str) -> Iterator[str]:
    # Line numbers are left off, since an edit above moves them.
    return map(str.rstrip, map(str.lstrip, text.split("\n"), repeat(" \t0123456789→:-")))


def quote_scores(timeline: Timeline) -> tuple[QuoteScores, list[Evidence]]:
    """The scores, and any evidence of quotes that a compaction had dropped."""
    quotes = needed = held = 0
    lost: list[tuple[int, str]] = []
    for track in timeline.tracks:
        labels = hindsight(track.recording)
        quotes += sum(map(len, labels))
        lost += _lost(track, labels)
        useful, total = _tokens_quoted_from(track, labels)
        needed, held = needed + useful, held + total
    # Both figures rest on knowing what was in view, and a clearing leaves no record of what it took.
    is_known = quotes and not any(step.cut == "cleared" or step.call.after_unlogged_cut for step in timeline.steps)
    scores = QuoteScores(quotes, 1 - len(lost) / quotes, needed / held) if is_known else QuoteScores(quotes, None, None)
    if not lost:
        return scores, []
    note = f"names and lines that were dropped, found again and used ({len(lost):,}), such as"
    examples = ", ".join([text for _, text in lost if " " not in text][:8]) or lost[0][1]
    return scores, [Evidence(note, Cost(), tuple(sorted({number for number, _ in lost})), quote=examples)]


def _lost(track: Track, labels: Sequence[tuple[Quote, ...]]) -> list[tuple[int, str]]:
    """Quotes that the agent had before the compaction, lacked after it, and got back from a tool, with their calls."""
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
