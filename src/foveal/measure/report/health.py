"""Three signals of whether a history is cut too gently, too harshly, or in the wrong places."""

from collections.abc import Sequence
from statistics import fmean

from foveal.measure.report.exchanges import Exchange
from foveal.measure.report.pieces import Bucket
from foveal.measure.report.timeline import Timeline
from foveal.measure.report.traced import recalls_in
from foveal.measure.report.values import Signal

_LEAST_CALLS = 5
_LARGE_PROMPT = 50_000  # Growth that ends below this has cost too little to be worth a cut.
_MOST_SUMMARY, _MOST_REFETCHED = 0.5, 0.1
_RECENT: tuple[Bucket, ...] = ("history", "user", "assistant", "reasoning", "arguments", "results", "media")


def health(timeline: Timeline, exchanges: Sequence[Exchange], again: int) -> list[Signal]:
    """`again` is the number of results that fetched what a compaction had discarded."""
    return [_growth(timeline), _summary(timeline), _refetching(timeline, exchanges, again)]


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


def _refetching(timeline: Timeline, exchanges: Sequence[Exchange], again: int) -> Signal:
    traces = (step.call.trace for step in timeline.steps)
    if after_cuts := [trace for trace in traces if trace and trace.cuts and not trace.observed]:
        later = sum(len(trace.tool_calls) + len(trace.recalls) for trace in after_cuts)
        return _went_back(sum(map(recalls_in, after_cuts)) + again, later)
    if not any(track.compacted_from and track.pieces for track in timeline.tracks):
        was_cut = any(step.cut for step in timeline.steps)
        reading = "The log does not show what was discarded." if was_cut else "The log shows no cut."
        return Signal("refetching", None, False, reading)
    return _went_back(again, sum(bool(exchange.track.compacted_from) for exchange in exchanges))


def _went_back(again: int, later: int) -> Signal:
    if not later:
        return Signal("refetching", None, False, "No tool was called after a cut.")
    share, count = again / later, f"{again:,} of {later:,} tool calls"
    if share >= _MOST_REFETCHED:
        return Signal("refetching", share, True, f"Dropping what the task needs: {count}.")
    return Signal("refetching", share, False, f"Sound: only {count} went back.")
