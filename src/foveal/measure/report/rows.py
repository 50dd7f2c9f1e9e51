"""The report's tables: one row for each call, each tool and each piece of history."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from foveal.measure.report.exact import Exact
from foveal.measure.report.exchanges import Exchange
from foveal.measure.report.timeline import Step, Timeline, Track
from foveal.measure.report.traced import curation, traced_tools
from foveal.measure.report.values import CallRow, History, Item, ToolRow
from foveal.meter.models import model_named

LONGEST_ITEM = 20_000


def call_row(step: Step, cache_break: str | None, exact: Exact | None) -> CallRow:
    moment, usage = step.moment, step.moment.usage
    buckets, results = moment.buckets, moment.results
    if exact:
        buckets, results = exact.buckets | {"unlogged": usage.input - sum(exact.buckets.values())}, exact.results
    window = model_named(moment.call.model).window
    if window and window < usage.input:
        window = None  # The account had a longer one than the model's listing says.
    return CallRow(
        number=step.number,
        history=step.track.index,
        agent=step.track.recording.agent,
        model=moment.call.model,
        time=moment.call.time,
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        dollars=step.rates.total if step.rates else None,
        estimated=moment.call.usage is None,
        buckets=buckets,
        results_by_tool=results,
        buckets_exact=exact is not None,
        window=window,
        free_tokens=window - usage.input if window else None,
        cut=moment.cut,
        cache_break=cache_break,
        curation=curation(moment.call.trace) if moment.call.trace else None,
    )


def tool_rows(timeline: Timeline, exchanges: Sequence[Exchange], exact: Mapping[str, int]) -> list[ToolRow]:
    """The tools that took most room come first."""
    definitions: dict[str, int] = {}
    for track in timeline.tracks:
        definitions |= {
            piece.tool: size for piece, size in zip(track.pieces, track.sizes, strict=True) if piece.message < 0
        }
    definitions |= exact
    calls, failures, arguments, results = (Counter[str]() for _ in range(4))
    for exchange in exchanges:
        name = exchange.call.name
        calls[name] += 1
        failures[name] += exchange.failed
        arguments[name] += exchange.argument_tokens
        results[name] += exchange.result_tokens
    rows = {
        name: ToolRow(
            name, calls[name], failures[name], definitions.get(name), name in exact, arguments[name], results[name]
        )
        for name in [*calls, *definitions]
    }
    for row in traced_tools(timeline):
        rows[row.tool] = replace(
            row, calls=row.calls + calls[row.tool], result_tokens=row.result_tokens + results[row.tool]
        )
    return sorted(
        rows.values(), key=lambda r: -(r.result_tokens + (r.argument_tokens or 0) + (r.definition_tokens or 0))
    )


def histories(timeline: Timeline, exchanges: Sequence[Exchange], *, with_items: bool) -> list[History]:
    subjects: dict[tuple[Track, int], str] = {}
    for exchange in exchanges if with_items else ():
        for place in exchange.places:
            subjects[place.track, place.call] = subjects[place.track, place.result] = exchange.subject
    return [
        History(
            t.recording.name, t.recording.agent, t.recording.source, tuple(_items(t, subjects) if with_items else ())
        )
        for t in timeline.tracks
    ]


def _items(track: Track, subjects: Mapping[tuple[Track, int], str]) -> Iterator[Item]:
    for index, piece in enumerate(track.pieces):
        first, last = track.arrival(index), track.departure(index) - 1
        if first <= last:
            more = len(piece.text) - LONGEST_ITEM
            text = f"{piece.text[:LONGEST_ITEM]}\n[{more:,} more characters are in the log]" if more > 0 else piece.text
            numbers = track.steps[first].number, track.steps[last].number
            yield Item(piece.bucket, piece.tool, track.sizes[index], *numbers, subjects.get((track, index), ""), text)
