"""Joins the parts into the report of one log."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.report import losses, rows
from foveal.measure.report.bill import bill_of
from foveal.measure.report.exact import Count, Exact, exact_buckets, marginal_costs, request_of
from foveal.measure.report.exchanges import exchanges_in
from foveal.measure.report.find import find
from foveal.measure.report.findings import findings_of
from foveal.measure.report.findings.cache import cache_breaks, cache_evidence
from foveal.measure.report.findings.results import result_evidence
from foveal.measure.report.findings.saving import saving, saving_evidence
from foveal.measure.report.findings.tools import definition_evidence, unknown_tool_evidence
from foveal.measure.report.findings.traces import traced_evidence
from foveal.measure.report.health import health
from foveal.measure.report.joined import with_traces
from foveal.measure.report.labels import label
from foveal.measure.report.notes import how_to_record_text, notes, shortfalls
from foveal.measure.report.period import Period, groups_of, names_in, unknown_name
from foveal.measure.report.profile import profile_log
from foveal.measure.report.selection import billed
from foveal.measure.report.timeline import Step, Timeline
from foveal.measure.report.traced import traced
from foveal.measure.report.values import VERSION, By, Report
from foveal.measure.setup import Setup
from foveal.wire.model import Usage

_ONLY_COSTS = ("huge_results", "repeated_results")  # One that no call read is no fault.
_LONGEST_ITEM, _EXCERPT = 20_000, 300  # Characters.


class Options(Struct, frozen=True):
    find: str = ""
    items: bool = False
    """Include the text of each history, for a page."""
    hindsight: bool = True
    """Label what the replies quoted, and replay the log through Foveal. These take most of the time."""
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
        raise InputError(f"{name} holds no text to search or count.{how_to_record_text(counted)}")
    timeline = Timeline(
        profile_log(counted, quick=options.quick), options.period.holds if options.period != Period() else None
    )
    largest = max(timeline.main, key=lambda step: step.moment.usage.input)
    exact, marginal, remarks = _count(timeline, largest, options)
    exchanges, breaks = exchanges_in(timeline), cache_breaks(timeline)
    again = losses.refetches(timeline, exchanges)
    labels = label(timeline) if options.hindsight and has_text else None
    saved = saving(recordings, options.setup) if options.hindsight else None
    evidence = chain(
        definition_evidence(timeline, marginal),
        unknown_tool_evidence(timeline, exchanges),
        cache_evidence(timeline, breaks),
        result_evidence(exchanges),
        traced_evidence(timeline),
        losses.loss_evidence(again, labels.lost if labels else ()),
        saving_evidence(saved),
    )
    causes = {number: each.cause for number, each in breaks.items()}
    too_low = any(shortfalls(recordings, timeline))
    calls = [rows.call_row(s, causes.get(s.number), exact.get(s.number), too_low=too_low) for s in timeline.steps]
    histories = rows.histories(timeline, exchanges, (_EXCERPT if options.quick else _LONGEST_ITEM) * options.items)
    telling = ((kind, each) for kind, each in evidence if each.cost.tokens or kind not in _ONLY_COSTS)
    bill = bill_of(calls)
    if all(recording.total_usage for recording in counted):
        bill = replace(bill, estimated=False)
    endings = [step.moment.usage.input for step in timeline.endings()]
    paid = sum(step.moment.usage.input for step in timeline.main)
    report = Report(
        version=VERSION,
        name=name,
        bill=bill,
        conversations=len(endings),
        last_call=timeline.main[-1].number,
        largest_call=largest.number,
        times_paid=paid / sum(endings) if any(endings) else None,
        findings=findings_of(telling, lambda _: recordings[0].client),
        health=health(timeline, exchanges, again),
        proxy=labels.proxy if labels else None,
        traced=traced(recordings, timeline),
        saving=saved,
        tools=[] if options.quick else rows.tool_rows(timeline, exchanges, marginal),
        search=find(timeline, options.find) if options.find else None,
        notes=[*notes(recordings, timeline), *remarks],
        gaps=list(dict.fromkeys(gap.reason for recording in recordings for gap in recording.gaps)),
        histories=histories,
        calls=calls,
        groups=groups_of(options.by, calls, histories),
        period=options.period.described(),
    )
    return report, timeline


def _count(timeline: Timeline, largest: Step, options: Options) -> tuple[dict[int, Exact], dict[str, int], list[str]]:
    """Exact buckets by call number, each tool's marginal cost, and a note on any count that could not be used."""
    if not options.count:
        return {}, {}, []
    exact, refused = {}, []
    for step in timeline.steps if options.count_all else [largest]:
        found = exact_buckets(request_of(step.track.recording, step.moment.call), options.count)
        total, moment = sum(found.buckets.values()), step.moment
        if not (moment.call.usage or step.track.recording.total_usage):
            step.settle(Usage(total, moment.usage.output))
        if total <= step.moment.usage.input:
            exact[step.number] = found
        else:
            refused.append(f"{total:,} tokens for call {step.number}, which was billed {moment.usage.input:,}")
    request = request_of(largest.track.recording, largest.moment.call)
    marginal = marginal_costs(request, options.count) if request.tools else {}
    remarks = [f"The endpoint counted {first}. Where it counts more, the estimate stands." for first in refused[:1]]
    return exact, marginal, remarks
