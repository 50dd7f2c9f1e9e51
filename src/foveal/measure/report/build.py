"""Joins the parts into the report of one log."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.replay.values import Setup
from foveal.measure.report import tables
from foveal.measure.report.cache import mark_cache_breaks
from foveal.measure.report.calls import DEARER_TIERS, Period, billed
from foveal.measure.report.exact import Count, count_steps, marginal_costs
from foveal.measure.report.find import find
from foveal.measure.report.findings import findings_of, waste_in
from foveal.measure.report.health import health, quote_scores, refetches
from foveal.measure.report.profile import profile_log
from foveal.measure.report.saving import saving, saving_evidence
from foveal.measure.report.timeline import CallStep, Timeline
from foveal.measure.report.traced import traced, with_traces
from foveal.measure.report.values import VERSION, By, Report
from foveal.wire.model import Call, Text

_LEAST_SHORTFALL = 1_000
_LONGEST_ITEM, _EXCERPT = 20_000, 300  # Characters.


class Options(Struct, frozen=True):
    find: str = ""
    """A text to follow from call to call."""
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
    """Raises `InputError` if the log has no call to report, or no text for an option that needs it."""
    options = options or Options()
    period, counted = options.period, billed(recordings)
    if names := period.other_names(recordings):
        raise period.unknown_name(names)
    if not (inside := period.of(counted)) and counted:
        undated = " Its calls have no dates." * bool(period.undated(recordings))
        raise InputError(f"{name} holds no call that --since, --until and --only leave.{undated}")
    report, _ = report_on(name, recordings, options)
    if outside := sum(len(each.calls) for each in counted) - sum(len(each.calls) for each in inside):
        report.notes.append(f"Calls outside what was asked for ({outside:,}) are left out.")
    return report


def report_on(name: str, whole: Sequence[Recording], options: Options) -> tuple[Report, Timeline]:
    """The whole log is measured, so that a period's first call is seen against the one before it."""
    whole = with_traces(whole, options.traces)
    if not (counted := billed(whole)):
        raise InputError(f"{name} holds no model call, so there is nothing to report.")
    has_text = any(recording.messages for recording in counted)
    if (options.find or options.count) and not has_text:
        raise InputError(f"{name} holds no text to search or count.{_how_to_record_text(counted)}")
    timeline = Timeline(profile_log(counted, quick=options.quick), whole, options.period)
    recordings, largest = timeline.recordings, max(timeline.main, key=lambda step: step.usage.input)
    marginal, refused = {}, []
    if options.count:
        refused = count_steps(timeline.steps if options.count_all else [largest], options.count)
        marginal = marginal_costs(largest, options.count)
    refetched = list(refetches(timeline))
    scores, lost = quote_scores(timeline) if options.hindsight and has_text else (None, [])
    saved = saving(recordings, options.setup) if options.hindsight else None
    evidence = chain(
        waste_in(timeline, marginal),
        mark_cache_breaks(timeline),
        (("compaction_losses", each) for each in refetched + lost),
        saving_evidence(saved),
    )
    shortfalls, indexes = list(_shortfalls(timeline)), {track: at for at, track in enumerate(timeline.tracks)}
    calls = [tables.call_row(step, indexes[step.track], too_low=bool(shortfalls)) for step in timeline.steps]
    histories = tables.histories(timeline, (_EXCERPT if options.quick else _LONGEST_ITEM) * options.items)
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
        health=health(timeline, len(refetched)),
        proxy=scores,
        traced=traced(timeline),
        saving=saved,
        tools=[] if options.quick else tables.tool_rows(timeline, marginal),
        search=find(timeline, options.find) if options.find else None,
        notes=[*_notes(timeline), *shortfalls, *refused[:1]],
        gaps=list(dict.fromkeys(gap.reason for recording in recordings for gap in recording.gaps)),
        histories=histories,
        calls=calls,
        groups=tables.groups_of(grouped),
        period=options.period.described(),
    )
    return report, timeline


def _notes(timeline: Timeline) -> Iterator[str]:
    """What a reader should know about the log before trusting the figures."""
    recordings = timeline.recordings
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


def _shortfalls(timeline: Timeline) -> Iterator[str]:
    """Why the log as a whole is known to show less than was billed."""
    yield from dict.fromkeys(gap.reason for each in timeline.recordings for gap in each.gaps if gap.too_low)
    reported, held = sum(step.usage.output for step in timeline.steps), sum(map(_reply, timeline.steps))
    if held > max(2 * reported, reported + _LEAST_SHORTFALL):
        yield f"The log reports {reported:,} tokens out but holds ≈{round(held, -2):,}: the true cost is higher."


def _reply(step: CallStep) -> int:
    """The tokens of a reply that are plain to see."""
    track = step.track
    pieces = range(step.end, track.piece_at(step.call.reply_end))
    return sum(track.sizes[at] for at in pieces if isinstance(track.pieces[at].part, Text | Call))
