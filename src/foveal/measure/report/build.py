"""Joins the parts into the report of one log."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.report import losses, tables
from foveal.measure.report.cache import cache_breaks, cache_evidence
from foveal.measure.report.exact import Count, exact_buckets, marginal_costs, request_of
from foveal.measure.report.exchanges import exchanges_in
from foveal.measure.report.find import find
from foveal.measure.report.findings import findings_of
from foveal.measure.report.health import health
from foveal.measure.report.period import Period, names_in, unknown_name
from foveal.measure.report.prices import DEARER_TIERS
from foveal.measure.report.profile import piece_at, profile_log
from foveal.measure.report.saving import saving, saving_evidence
from foveal.measure.report.selection import billed, with_traces
from foveal.measure.report.timeline import CallStep, Timeline
from foveal.measure.report.traced import traced
from foveal.measure.report.values import VERSION, By, Report
from foveal.measure.report.waste import waste_in
from foveal.measure.setup import Setup
from foveal.wire.model import Call, Text, Usage

_LEAST_SHORTFALL = 1_000
_LONGEST_ITEM, _EXCERPT = 20_000, 300  # Characters.


class Options(Struct, frozen=True):
    find: str = ""
    items: bool = False
    """Include the text of each history, for a page."""
    hindsight: bool = True
    """Find what the replies quoted, and replay the log through Foveal. These take most of the time."""
    quick: bool = False
    """For one log among many: size long results from samples, quote little and list no tools. Totals stay exact."""
    setup: Setup = Setup()
    """What the saving is simulated with."""
    count: Count | None = None
    count_all: bool = False
    """Count every call exactly, not only the largest."""
    period: Period = Period()
    by: tuple[By, ...] = ()
    traces: Path | None = None
    """The folder of Foveal's traces, in case the log is of a run through it."""


def build_report(name: str, recordings: Sequence[Recording], options: Options | None = None) -> Report:
    options = options or Options()
    period = options.period
    if period.only and recordings and not any(period.names(each, call) for each in recordings for call in each.calls):
        raise unknown_name(period.only, names_in(recordings))
    if not (inside := period.of(billed(recordings))) and billed(recordings):
        undated = " Its calls have no dates." * bool(period.undated(recordings))
        raise InputError(f"{name} holds no call that --since, --until and --only leave.{undated}")
    report, _ = report_on(name, recordings, options)
    if outside := sum(len(each.calls) for each in billed(recordings)) - sum(len(each.calls) for each in inside):
        report.notes.append(f"Calls outside what was asked for ({outside:,}) are left out.")
    return report


def report_on(name: str, whole: Sequence[Recording], options: Options) -> tuple[Report, Timeline]:
    """The whole log is measured, so that a period's first call is seen against the one before it."""
    whole = with_traces(whole, options.traces)
    recordings, counted = options.period.of(whole), billed(whole)
    if not counted:
        raise InputError(f"{name} holds no model call, so there is nothing to report.")
    has_text = any(recording.messages for recording in counted)
    if (options.find or options.count) and not has_text:
        raise InputError(f"{name} holds no text to search or count.{_how_to_record_text(counted)}")
    is_wanted = options.period.holds if options.period != Period() else None
    timeline = Timeline(profile_log(counted, quick=options.quick), is_wanted)
    largest = max(timeline.main, key=lambda step: step.usage.input)
    marginal, refused = {}, []
    if options.count:
        refused = list(_count(timeline.steps if options.count_all else [largest], options.count))
        marginal = marginal_costs(request_of(largest.track.recording, largest.call), options.count)
    exchanges, breaks = exchanges_in(timeline), cache_breaks(timeline)
    refetched = list(losses.refetches(timeline, exchanges))
    scores, lost = losses.quote_scores(timeline) if options.hindsight and has_text else (None, [])
    saved = saving(recordings, options.setup) if options.hindsight else None
    evidence = chain(
        waste_in(timeline, exchanges, marginal),
        cache_evidence(timeline, breaks),
        (("compaction_losses", each) for each in refetched + lost),
        saving_evidence(saved),
    )
    causes = {number: each.cause for number, each in breaks.items()}
    shortfalls = list(_shortfalls(recordings, timeline))
    calls = [tables.call_row(step, causes.get(step.number), too_low=bool(shortfalls)) for step in timeline.steps]
    histories = tables.histories(timeline, exchanges, (_EXCERPT if options.quick else _LONGEST_ITEM) * options.items)
    grouped = ((by, tables.group_name(by, call, histories[call.history]), call) for by in options.by for call in calls)
    bill = tables.bill_of(calls)
    if all(recording.total_usage for recording in counted):
        bill = replace(bill, estimated=False)
    endings = [step.usage.input for step in timeline.endings()]
    paid = sum(step.usage.input for step in timeline.main)
    report = Report(
        version=VERSION,
        name=name,
        bill=bill,
        conversations=len(endings),
        last_call=timeline.main[-1].number,
        largest_call=largest.number,
        times_paid=paid / sum(endings) if any(endings) else None,
        findings=findings_of(evidence, lambda _: recordings[0].client),
        health=health(timeline, exchanges, len(refetched)),
        proxy=scores,
        traced=traced(recordings, timeline),
        saving=saved,
        tools=[] if options.quick else tables.tool_rows(timeline, exchanges, marginal),
        search=find(timeline, options.find) if options.find else None,
        notes=[*_notes(recordings, timeline), *shortfalls, *refused[:1]],
        gaps=list(dict.fromkeys(gap.reason for recording in recordings for gap in recording.gaps)),
        histories=histories,
        calls=calls,
        groups=tables.groups_of(grouped),
        period=options.period.described(),
    )
    return report, timeline


def _count(steps: Sequence[CallStep], count: Count) -> Iterator[str]:
    """Puts exact buckets in place of the estimates. Yields a note for each count that could not be used."""
    for step in steps:
        buckets, results = exact_buckets(request_of(step.track.recording, step.call), count)
        total = sum(buckets.values())
        if not (step.call.usage or step.track.recording.total_usage):
            step.usage = Usage(total, step.usage.output)
        if total <= step.usage.input:
            step.buckets, step.results, step.is_exact = buckets | {"unlogged": step.usage.input - total}, results, True
        else:
            yield (
                f"The endpoint counted {total:,} tokens for call {step.number}, which was billed {step.usage.input:,}. "
                "Where it counts more, the estimate stands."
            )


def _notes(recordings: Sequence[Recording], timeline: Timeline) -> Iterator[str]:
    """What a reader should know about the log before trusting the figures."""
    unbilled = sum(len(recording.calls) for recording in recordings) - len(timeline.steps)
    if unbilled:
        yield f"Replies with no usage in the log ({unbilled:,}) are left out of the calls and the totals."
    if any(recording.total_usage for recording in recordings):
        yield "The log has usage only in total, which is shared among the calls by their estimated size."
    elif not any(step.call.usage for step in timeline.steps):
        yield "The log has no usage, so every count is an estimate and prices assume no cache."
    if not any(recording.messages for recording in recordings):
        yield f"The log holds no text, which some findings need.{_how_to_record_text(recordings)}"
    elif recordings[0].tools is None and timeline.steps[0].buckets["unlogged"]:
        yield "“Not in the log” was billed but not recorded, such as the client's tools."
    if any(step.call.curated and step.track.pieces for step in timeline.steps):
        yield "Foveal curated these calls: totals are for what it sent, and the text is the whole history."
    yield from dict.fromkeys(gap.reason for recording in recordings for gap in recording.gaps if not gap.too_low)
    for tier, count in Counter(step.call.tier for step in timeline.steps).items():
        if tier in DEARER_TIERS:
            yield f"Calls on the {tier} tier ({count:,}) are at the standard price here: the true cost is higher."


def _how_to_record_text(recordings: Sequence[Recording]) -> str:
    """A sentence to append, for Foveal's own traces. Its flag does nothing for another program's telemetry."""
    is_ours = any(call.trace for recording in recordings for call in recording.calls)
    return " Add --trace-content to foveal serve to record it." if is_ours else ""


def _shortfalls(recordings: Sequence[Recording], timeline: Timeline) -> Iterator[str]:
    """Why the log as a whole is known to show less than was billed."""
    yield from dict.fromkeys(gap.reason for recording in recordings for gap in recording.gaps if gap.too_low)
    reported, held = sum(step.usage.output for step in timeline.steps), sum(map(_reply, timeline.steps))
    if held > max(2 * reported, reported + _LEAST_SHORTFALL):
        yield f"The log reports {reported:,} tokens out but holds ≈{round(held, -2):,}: the true cost is higher."


def _reply(step: CallStep) -> int:
    """The tokens of a reply that are plain to see."""
    track = step.track
    pieces = range(step.end, piece_at(track.pieces, step.call.reply_end))
    return sum(track.sizes[at] for at in pieces if isinstance(track.pieces[at].part, Text | Call))
