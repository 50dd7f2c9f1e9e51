"""What only Foveal's own traces can tell: what it cut and why, what the model went back for, and what failed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from foveal.logs.read import read_traces
from foveal.logs.recording import Gap, RecordedCall, Recording, day_of
from foveal.measure.report.holdout import holdout_in
from foveal.measure.report.timeline import Timeline, recalls_in, was_cut
from foveal.measure.report.values import CutReason, SentInput, Traced
from foveal.meter.models import price
from foveal.traces.bills import Net, TwoBills
from foveal.traces.files import SUFFIX
from foveal.traces.records import HOLDOUT, CallTrace, EventTrace
from foveal.wire.model import Usage

_ERRORS = {"BudgetError": "too long for Foveal to send", "interrupted": "interrupted"}
_NEAR = 1_800  # Seconds. A client stamps a call when its reply ends, and a trace when it begins.
_UNSEEN = Gap("Foveal made calls that the client did not see. They count only under “With Foveal”.", too_low=True)


def with_traces(recordings: Sequence[Recording], folder: Path | None) -> list[Recording]:
    """The recordings, with a trace on each call that has one. The calls that only Foveal saw become asides.

    A client's log of a run through Foveal holds the whole history, and the traces tell what was sent of it. Neither
    names the other's calls, so they are matched by what both record: the provider's counts, and the time.
    """
    times = [call.time for each in recordings for call in each.calls if call.time and not call.trace]
    if not (folder and times and (known := _traced_between(folder, min(times) - _NEAR, max(times) + _NEAR))):
        return list(recordings)
    waiting = defaultdict(list)
    for call in known:
        waiting[_counts(call)].append(call)

    def joined(call: RecordedCall) -> RecordedCall:
        def distance(other: RecordedCall) -> float:
            return abs((other.time or 0) - (call.time or 0))

        alike = waiting[_counts(call)]
        if not call.usage or not alike or distance(nearest := min(alike, key=distance)) > _NEAR:
            return call
        alike.remove(nearest)
        return replace(call, trace=nearest.trace, curated=nearest.curated)

    found = [replace(each, calls=tuple(map(joined, each.calls))) for each in recordings]
    others = [call.trace for alike in waiting.values() for call in alike if call.trace]
    unseen = _rounds_of([call.trace for each in found for call in each.calls if call.trace], others)
    if not unseen:
        return found
    found = [replace(each, calls=tuple(_with_its_cut(call, unseen) for call in each.calls)) for each in found]
    return [replace(found[0], asides=(*found[0].asides, *unseen), gaps=(*found[0].gaps, _UNSEEN)), *found[1:]]


def _rounds_of(seen: Sequence[CallTrace], others: Sequence[CallTrace]) -> list[CallTrace]:
    """The other calls of the same conversations, while the log was being written."""
    if not seen:
        return []
    theirs = set(map(_conversation, seen))
    start, end = min(trace.time for trace in seen), max(trace.time for trace in seen)
    during = (each for each in others if start <= each.time <= end or (each.hidden and each.time > end))
    return sorted((each for each in during if _conversation(each) in theirs), key=lambda trace: trace.time)


def _with_its_cut(call: RecordedCall, unseen: Sequence[CallTrace]) -> RecordedCall:
    """When Foveal answers tool calls itself, the client logs only the last round, though any cut came on the first."""
    if not ((trace := call.trace) and trace.hidden and not trace.cut):
        return call
    earlier = [each for each in unseen if _conversation(each) == _conversation(trace) and each.time <= trace.time]
    first = next((each for each in reversed(earlier) if not each.hidden), None)
    return replace(call, trace=replace(trace, cut=first.cut)) if first and first.cuts == trace.cuts else call


def _counts(call: RecordedCall) -> tuple[int, ...]:
    return (call.usage.input, call.usage.cache_read) if call.usage else ()


def _conversation(trace: CallTrace) -> tuple[str, ...]:
    return trace.scope, trace.conversation


def _traced_between(folder: Path, start: float, end: float) -> list[RecordedCall]:
    first, last = (f"{day:%Y-%m-%d}" if (day := day_of(each)) else "" for each in (start, end))
    files = (path for path in sorted(folder.glob(f"*{SUFFIX}")) if first <= path.name[: len(first)] <= last)
    return [call for path in files for call in _calls_in(path, path.stat().st_size) if start <= (call.time or 0) <= end]


@lru_cache(maxsize=16)
def _calls_in(path: Path, size: int) -> list[RecordedCall]:
    """The logs of a folder ask for the same days. `size` tells a file from itself once it has grown."""
    return [call for recording in read_traces("", [path], lambda _: None) for call in recording.calls]


def traced(timeline: Timeline) -> Traced | None:
    """What the traces of a log's calls add up to, if it has any."""
    steps = [(step, trace) for step in timeline.steps if (trace := step.call.trace)]
    if not steps:
        return None
    asides = [each for recording in timeline.recordings for each in recording.asides]
    failed = [each for each in asides if isinstance(each, CallTrace) and not each.usage]
    answered = [trace for _, trace in steps] + [each for each in asides if isinstance(each, CallTrace) and each.usage]
    curated = [trace for trace in answered if not trace.observed]
    cuts = defaultdict(list)
    for step, trace in steps:
        if was_cut(trace):
            cuts[trace.cut].append(step.number)
    summarised = {_conversation(trace): trace.summary_tokens for trace in curated}  # A running total.
    return Traced(
        curated=_sent(curated),
        observed=_sent([trace for trace in answered if trace.observed and trace.group != HOLDOUT]),
        cuts=sorted((CutReason(*each) for each in cuts.items()), key=lambda reason: -len(reason.calls)),
        recalls=sum(map(recalls_in, curated)),
        brought_back=sum(trace.brought_back for trace in curated),
        summary_tokens=sum(summarised.values()),
        warmings=sum(trace.purpose == "keep-warm" for trace in curated),
        errors=dict(Counter(_kind_of(trace.error) for trace in failed).most_common()),
        retried=sum(bool(trace.recovery) for trace in failed),
        faults=sum(bool(trace.fault) for trace in answered),
        snapshot=_snapshot([each for each in asides if isinstance(each, EventTrace)]),
        holdout=holdout_in(answered),
    )


def _sent(traces: Sequence[CallTrace]) -> SentInput | None:
    """The calls are all curated or all observed."""
    if not (original := sum(trace.original_tokens for trace in traces if not trace.hidden)):
        return None
    conversations = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: trace.time):
        conversations[trace.scope, trace.session, trace.agent, trace.conversation].append(trace)
    net = sum(map(_net_of, conversations.values()), Net())
    ours, theirs = (None, None) if net.unpriced else (net.with_foveal, net.without_foveal)
    return SentInput(sum(trace.tokens for trace in traces), original, ours, theirs, net.assumptions)


def _net_of(conversation: Sequence[CallTrace]) -> Net:
    last = conversation[-1]
    bills = TwoBills(last.client)
    net = sum((bills.add(trace, day_of(trace.time)) for trace in conversation), Net())
    # A summary by the conversation's own model is a call, traced or assumed. Any other is known only by its size.
    is_billed = any(trace.purpose == "summary" or trace.assumes_summary for trace in conversation)
    return net + Net(price(last.model, Usage(0 if is_billed else last.summary_tokens), day_of(last.time)) or 0)


def _kind_of(error: str) -> str:
    """In Foveal's own words, so that a report can be shared whatever the trace holds."""
    if error.isdecimal() and len(error) == 3:
        return f"status {error}"
    return _ERRORS.get(error, "failed in mid-reply")


def _snapshot(events: Sequence[EventTrace]) -> dict[str, int]:
    snapshots = sorted((each for each in events if each.name == "context_snapshot"), key=lambda each: each.time)
    categories = snapshots[-1].data.get("categories") if snapshots else None
    sizes = categories.items() if isinstance(categories, dict) else ()
    return {name: tokens for name, tokens in sizes if isinstance(tokens, int) and 0 < tokens < 2**63}
