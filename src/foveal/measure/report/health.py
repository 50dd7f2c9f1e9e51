"""How well a history is managed: three signals, what compactions lost, and a proxy for recall and precision."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from statistics import fmean

from foveal.measure.hindsight import Quote, hindsight, out_of_view, readable
from foveal.measure.replay.values import Cost
from foveal.measure.report.pieces import Bucket
from foveal.measure.report.timeline import Timeline, Track, recalls_in
from foveal.measure.report.values import Evidence, QuoteScores, Signal

_LONG_LINE = 20  # Shorter lines, such as braces, recur everywhere.
_LEAST_LINES, _LEAST_SHARE = 3, 0.6
_LEAST_CALLS = 5
_LARGE_PROMPT = 50_000  # Growth that ends below this has cost too little to be worth a cut.
_MOST_SUMMARY, _MOST_REFETCHED = 0.5, 0.1
_RECENT: tuple[Bucket, ...] = ("history", "user", "assistant", "reasoning", "arguments", "results", "media")


def health(timeline: Timeline, again: int) -> list[Signal]:
    """Whether it is cut too gently, too harshly, or in the wrong places. `again` counts the `refetches`."""
    return [_growth(timeline), _summary(timeline), _refetching(timeline, again)]


def _growth(timeline: Timeline) -> Signal:
    pairs = [(step.previous, step) for step in timeline.main if step.previous]
    rises = [after.usage.input - before.usage.input for before, after in pairs if not after.cut]
    if len(rises) < _LEAST_CALLS - 1:
        return Signal("growth", None, False, "Too few calls to show a trend.")
    rise, peak = fmean(rises), max(after.usage.input for _, after in pairs)
    cuts = sum(bool(after.cut) for _, after in pairs)
    first_cut = next((at for at, (_, after) in enumerate(pairs) if after.cut), len(pairs))
    if rise * len(rises) < 0.2 * peak:
        return Signal("growth", rise, False, "Level: the prompt is holding its size.")
    if peak < _LARGE_PROMPT:
        return Signal("growth", rise, False, "Growing, but the prompt is still small.")
    if cuts and (first_cut < len(pairs) / 4 or any(after.call.curated for _, after in pairs)):
        return Signal("growth", rise, False, "Growing between cuts, which hold it in bounds.")
    cut = f"uncut for {first_cut + 1:,} calls" if cuts else "never cut"
    return Signal("growth", rise, True, f"Too gentle: steady growth, {cut}.")


def _summary(timeline: Timeline) -> Signal:
    windows = [step.buckets for step in timeline.steps if step.buckets["summary"]]
    if not windows:
        return Signal("summary", None, False, "The log shows no summary.")
    summary = sum(buckets["summary"] for buckets in windows)
    share = summary / (summary + sum(buckets[bucket] for buckets in windows for bucket in _RECENT))
    if share > _MOST_SUMMARY:
        return Signal("summary", share, True, "Too harsh: the summary outweighs the recent turns.")
    return Signal("summary", share, False, "Sound: recent turns outweigh the summary.")


def _refetching(timeline: Timeline, again: int) -> Signal:
    traces = (step.call.trace for step in timeline.steps)
    if after_cuts := [trace for trace in traces if trace and trace.cuts and not trace.observed]:
        later = sum(len(trace.tool_calls) + len(trace.recalls) for trace in after_cuts)
        return _went_back(sum(map(recalls_in, after_cuts)) + again, later)
    if not any(track.compacted_from and track.pieces for track in timeline.tracks):
        was_cut = any(step.cut for step in timeline.steps)
        reading = "The log does not show what was discarded." if was_cut else "The log shows no cut."
        return Signal("refetching", None, False, reading)
    return _went_back(again, sum(bool(exchange.track.compacted_from) for exchange in timeline.exchanges))


def _went_back(again: int, later: int) -> Signal:
    if not later:
        return Signal("refetching", None, False, "No tool was called after a cut.")
    share, count = again / later, f"{again:,} of {later:,} tool calls"
    if share >= _MOST_REFETCHED:
        return Signal("refetching", share, True, f"Dropping what the task needs: {count}.")
    return Signal("refetching", share, False, f"Sound: only {count} went back.")


def refetches(timeline: Timeline) -> Iterator[Evidence]:
    """Results that mostly repeat what a compaction had discarded. Lines are compared, since ranges and tools vary."""
    made = defaultdict(list)
    for exchange in timeline.exchanges:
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
