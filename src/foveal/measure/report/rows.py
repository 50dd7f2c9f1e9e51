"""The report's tables: one row for each call, each tool and each piece of history."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from foveal.measure.report.exact import Exact
from foveal.measure.report.exchanges import Exchange
from foveal.measure.report.pieces import Piece
from foveal.measure.report.prices import DEARER_TIERS
from foveal.measure.report.timeline import Step, Timeline, Track
from foveal.measure.report.traced import curation, traced_tools
from foveal.measure.report.values import CallRow, History, Item, ToolRow
from foveal.meter.models import model_named


def call_row(step: Step, cache_break: str | None, exact: Exact | None, *, too_low: bool) -> CallRow:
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
        too_low=too_low or moment.call.tier in DEARER_TIERS,
        buckets=buckets,
        results_by_tool=results,
        buckets_exact=exact is not None,
        window=window,
        free_tokens=window - usage.input if window else None,
        cut=moment.cut,
        cleared_tokens=moment.cleared,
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


def histories(timeline: Timeline, exchanges: Sequence[Exchange], longest: int) -> list[History]:
    """`longest` is the most characters of an item's text. At 0 there are no items."""
    subjects: dict[tuple[Track, int], str] = {}
    for exchange in exchanges if longest else ():
        for place in exchange.places:
            subjects[place.track, place.call] = subjects[place.track, place.result] = exchange.subject
    since = _in_view_since(timeline) if longest else {}
    return [
        History(
            each.name,
            each.agent,
            each.source,
            each.client,
            each.project,
            tuple(_items(track, subjects, since[track], longest) if longest else ()),
        )
        for track, each in ((track, track.recording) for track in timeline.tracks)
    ]


def _in_view_since(timeline: Timeline) -> dict[Track, list[int]]:
    """For each piece that some call held, the first such call. A track may open with what the call before it held."""
    since: dict[Track, list[int]] = {}
    for track in sorted(timeline.tracks, key=lambda track: track.steps[0].number):
        held: defaultdict[tuple[object, ...], deque[int]] = defaultdict(deque)
        if (before := track.steps[0].previous) and before.track in since:
            for piece, number in zip(before.track.pieces[: before.moment.end], since[before.track], strict=False):
                held[_identity(piece)].append(number)
        since[track] = [track.steps[track.arrival(at)].number for at in range(track.steps[-1].moment.end)]
        opening = range(track.steps[0].moment.end)
        # Among equal pieces, a compaction keeps the newest and a rewind the oldest.
        for at in reversed(opening) if track.compacted_from else opening:
            if numbers := held.get(_identity(track.pieces[at])):
                since[track][at] = numbers.pop() if track.compacted_from else numbers.popleft()
    return since


def _identity(piece: Piece) -> tuple[object, ...]:
    return piece.bucket, piece.tool, piece.text


def _items(
    track: Track, subjects: Mapping[tuple[Track, int], str], since: Sequence[int], longest: int
) -> Iterator[Item]:
    for index, piece in enumerate(track.pieces):
        first, last = track.arrival(index), track.departure(index) - 1
        if first <= last:
            more = len(piece.text) - longest
            text = f"{piece.text[:longest]}\n[{more:,} more characters are in the log]" if more > 0 else piece.text
            numbers = track.steps[first].number, track.steps[last].number, since[index]
            yield Item(piece.bucket, piece.tool, track.sizes[index], *numbers, subjects.get((track, index), ""), text)
