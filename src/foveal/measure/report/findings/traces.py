"""Findings that rest on Foveal's own traces: recalls, calls over the budget, and huge results with no text."""

from collections.abc import Iterator

from foveal.measure.report.findings.results import HUGE, PAGE
from foveal.measure.report.timeline import Step, Timeline, Track
from foveal.measure.report.traced import recalls_in
from foveal.measure.report.values import Cost, Evidence


def traced_evidence(timeline: Timeline) -> Iterator[tuple[str, Evidence]]:
    over: list[tuple[Step, int]] = []
    for track in timeline.tracks:
        yield from _huge_results(track)
    for step in timeline.steps:
        if not (trace := step.moment.call.trace) or trace.observed:
            continue
        if trace.excess:
            over.append((step, trace.excess))
        if trace.hidden and step.previous and (asked := step.previous.moment.call.trace) and recalls_in(asked):
            yield "recalls", Evidence("one more call, to read what was recalled", step.whole(), (step.number,))
    if over:
        cost = sum((step.holding(tokens) for step, tokens in over), Cost())
        note = f"by up to {max(tokens for _, tokens in over):,} tokens"
        yield "over_budget", Evidence(note, cost, tuple(step.number for step, _ in over))


def _huge_results(track: Track) -> Iterator[tuple[str, Evidence]]:
    for position, step in enumerate(track.steps):
        for tool, tokens in step.moment.arrived.items():
            if tokens >= HUGE:
                note = f"{tokens:,} tokens of results in one turn"
                yield "huge_results", Evidence(note, track.rent_from(position, tokens - PAGE), (step.number,), tool)
