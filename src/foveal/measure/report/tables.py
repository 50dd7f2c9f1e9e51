"""The report's tables: a row for each call, tool and piece of history, and the bills that the calls add up to."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from foveal.logs.recording import day_of
from foveal.measure.report.calls import DEARER_TIERS
from foveal.measure.report.pieces import BUCKETS, Piece
from foveal.measure.report.timeline import CallStep, Timeline, Track, recalls_in
from foveal.measure.report.values import (
    DATES,
    Bill,
    By,
    CallRow,
    Charges,
    Curation,
    Group,
    HistoryItem,
    HistoryRow,
    Spend,
    ToolRow,
)
from foveal.meter.models import model_named
from foveal.traces.records import CallTrace


def call_row(step: CallStep, history: int, *, too_low: bool) -> CallRow:
    call, usage = step.call, step.usage
    window = model_named(call.model).window
    if window and window < usage.input:
        window = None  # The account had a longer one than the model's listing says.
    return CallRow(
        number=step.number,
        history=history,
        agent=step.track.recording.agent,
        model=call.model,
        time=call.time,
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        dollars=step.dollars,
        estimated=call.usage is None,
        too_low=too_low or call.tier in DEARER_TIERS,
        buckets=step.buckets,
        results_by_tool=step.results,
        buckets_exact=step.is_exact,
        window=window,
        free_tokens=window - usage.input if window else None,
        cut=step.cut,
        cleared_tokens=step.cleared,
        cache_break=step.cache_break,
        curation=_curation(call.trace) if call.trace else None,
    )


def _curation(trace: CallTrace) -> Curation:
    return Curation(
        observed=trace.observed,
        hidden=trace.hidden,
        budget=trace.budget,
        tokens=trace.tokens,
        original_tokens=trace.original_tokens,
        reason=trace.cut,
        shaped=trace.shaped,
        brought_back=trace.brought_back,
        recalls=recalls_in(trace),
    )


def bill_of(parts: Sequence[CallRow | Bill]) -> Bill:
    spent: defaultdict[str, list[CallRow | Spend]] = defaultdict(list)
    results: Counter[str] = Counter()
    for part in parts:
        results.update(part.results_by_tool)
        for each in part.by_model if isinstance(part, Bill) else [part]:
            spent[each.model].append(each)
    by_model = [Spend(model=model, **_sums(each)) for model, each in spent.items()]
    return Bill(
        **_sums(by_model),
        estimated=any(part.estimated for part in parts),
        too_low=any(part.too_low for part in parts),
        by_model=sorted(by_model, key=lambda spend: (-(spend.dollars or 0), -spend.input_tokens)),
        buckets={bucket: sum(part.buckets[bucket] for part in parts) for bucket in BUCKETS},
        results_by_tool=dict(results.most_common()),
    )


def _sums(parts: Sequence[Charges]) -> dict[str, Any]:
    """A sum is unknown if any part is."""
    columns = {name: [getattr(part, name) for part in parts] for name in ("calls", *Charges.__struct_fields__)}
    return {name: None if None in column else sum(column) for name, column in columns.items()}


def groups_of(parts: Iterable[tuple[By, str, CallRow | Bill]]) -> list[Group]:
    """One for each kind and name: dates in order, and anything else with the dearest first."""
    grouped = defaultdict(list)
    for by, name, part in parts:
        grouped[by, name].append(part)
    kinds = [by for by, _ in grouped]

    def rank(group: Group) -> tuple[object, ...]:
        within = (not group.name, group.name) if group.by in DATES else group.bill.dearest_first()
        return kinds.index(group.by), within

    return sorted((Group(*key, bill_of(each)) for key, each in grouped.items()), key=rank)


def group_name(by: By, call: CallRow, history: HistoryRow) -> str:
    if by not in DATES:
        return {"project": history.project, "model": call.model, "agent": history.client or history.source}[by]
    if not (moment := day_of(call.time)):
        return ""
    day = moment.astimezone().date()
    return f"{day:%Y-%m}" if by == "month" else str(day - timedelta(day.weekday() if by == "week" else 0))


def tool_rows(timeline: Timeline, exact: Mapping[str, int]) -> list[ToolRow]:
    """The tools that took most room come first. `exact` holds what a counting endpoint gave for their definitions."""
    sized = (pair for track in timeline.tracks for pair in zip(track.pieces, track.sizes, strict=True))
    definitions = {piece.tool: size for piece, size in sized if piece.message < 0} | dict(exact)
    calls, failures, arguments, results, traced = (Counter[str]() for _ in range(5))
    for exchange in timeline.exchanges:
        name = exchange.call.name
        calls[name] += 1
        failures[name] += exchange.failed
        arguments[name] += exchange.argument_tokens
        results[name] += exchange.result_tokens
    for step in timeline.steps:
        if (trace := step.call.trace) and not step.track.recording.messages:
            traced.update(use.name for use in (*trace.tool_calls, *trace.recalls))
            traced.update(dict.fromkeys(step.arrived, 0))
            results.update(step.arrived)
    rows = (
        ToolRow(name, calls[name] + traced[name], None, None, False, None, results[name])
        if name in traced
        else ToolRow(
            name, calls[name], failures[name], definitions.get(name), name in exact, arguments[name], results[name]
        )
        for name in dict.fromkeys([*calls, *definitions, *traced])
    )
    return sorted(
        rows, key=lambda row: -(row.result_tokens + (row.argument_tokens or 0) + (row.definition_tokens or 0))
    )


def histories(timeline: Timeline, longest: int) -> list[HistoryRow]:
    """`longest` is the most characters of an item's text. At 0 there are no items."""
    subjects: dict[tuple[Track, int], str] = {}
    for exchange in timeline.exchanges if longest else ():
        for place in exchange.places:
            subjects[place.track, place.call] = subjects[place.track, place.result] = exchange.subject
    since = _in_view_since(timeline) if longest else {}
    found = []
    for track in timeline.tracks:
        each, items = track.recording, _items(track, subjects, since[track], longest) if longest else ()
        found.append(HistoryRow(each.name, each.agent, each.source, each.client, each.project, tuple(items)))
    return found


def _in_view_since(timeline: Timeline) -> dict[Track, list[int]]:
    """For each piece that some call held, the first such call. A track may open with what the call before it held."""
    since: dict[Track, list[int]] = {}
    for track in sorted(timeline.tracks, key=lambda track: track.steps[0].number):
        held: defaultdict[tuple[object, ...], deque[int]] = defaultdict(deque)
        if (before := track.steps[0].previous) and before.track in since:
            for piece, number in zip(before.track.pieces[: before.end], since[before.track], strict=False):
                held[_identity(piece)].append(number)
        since[track] = [track.steps[track.arrival(at)].number for at in range(track.steps[-1].end)]
        opening = range(track.steps[0].end)
        # Among equal pieces, a compaction keeps the newest and a rewind the oldest.
        for at in reversed(opening) if track.compacted_from else opening:
            if numbers := held.get(_identity(track.pieces[at])):
                since[track][at] = numbers.pop() if track.compacted_from else numbers.popleft()
    return since


def _identity(piece: Piece) -> tuple[object, ...]:
    return piece.bucket, piece.tool, piece.text


def _items(
    track: Track, subjects: Mapping[tuple[Track, int], str], since: Sequence[int], longest: int
) -> Iterator[HistoryItem]:
    for index, piece in enumerate(track.pieces):
        first, last = track.arrival(index), track.departure(index) - 1
        if first <= last:
            more = len(piece.text) - longest
            text = f"{piece.text[:longest]}\n[{more:,} more characters are in the log]" if more > 0 else piece.text
            numbers = track.steps[first].number, track.steps[last].number, since[index]
            subject = subjects.get((track, index), "")
            yield HistoryItem(piece.bucket, piece.tool, track.sizes[index], *numbers, subject, text)
