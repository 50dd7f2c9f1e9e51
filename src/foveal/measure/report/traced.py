"""What only Foveal's own traces can tell: what it cut and why, what the model went back for, and what failed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from foveal.logs.recording import Recording
from foveal.measure.report.holdout import holdout_in
from foveal.measure.report.prices import day_of
from foveal.measure.report.profile import was_cut
from foveal.measure.report.timeline import Timeline
from foveal.measure.report.values import Curation, CutReason, SentInput, Traced
from foveal.meter.models import price
from foveal.meter.net import Net, TwoBills
from foveal.traces.records import HOLDOUT, CallTrace, EventTrace
from foveal.wire.model import Usage

_ERRORS = {"BudgetError": "too long for Foveal to send", "interrupted": "interrupted"}


def curation(trace: CallTrace) -> Curation:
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


def recalls_in(trace: CallTrace) -> int:
    """Foveal answers other tools too, such as those of its memory."""
    return sum(use.name.removeprefix("foveal_") == "recall" for use in trace.recalls)


def traced(recordings: Sequence[Recording], timeline: Timeline) -> Traced | None:
    steps = [(step, trace) for step in timeline.steps if (trace := step.call.trace)]
    if not steps:
        return None
    answered, asides = [trace for _, trace in steps], [each for recording in recordings for each in recording.asides]
    failed = [each for each in asides if isinstance(each, CallTrace) and not each.usage]
    answered += [each for each in asides if isinstance(each, CallTrace) and each.usage]
    curated = [trace for trace in answered if not trace.observed]
    cuts = defaultdict(list)
    for step, trace in steps:
        if was_cut(trace):
            cuts[trace.cut].append(step.number)
    summarised = {(trace.scope, trace.conversation): trace.summary_tokens for trace in curated}  # A running total.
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
