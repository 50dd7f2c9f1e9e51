"""Puts recordings in the form that a report counts: billed calls only, each with Foveal's trace if it has one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from foveal.logs.read import read_traces
from foveal.logs.recording import Gap, RecordedCall, Recording
from foveal.measure.report.prices import day_of
from foveal.traces.files import SUFFIX
from foveal.traces.records import CallTrace

_NEAR = 1_800  # Seconds. A client stamps a call when its reply ends, and a trace when it begins.
_UNSEEN = Gap("Foveal made calls that the client did not see. They count only under “With Foveal”.", too_low=True)


def billed(recordings: Sequence[Recording]) -> list[Recording]:
    """Where a log records usage, a reply with none is left out, so that every total is the provider's own."""
    if any(call.usage for recording in recordings for call in recording.calls):
        recordings = [
            each if each.total_usage else replace(each, calls=tuple(call for call in each.calls if call.usage))
            for each in recordings
        ]
    return [stretch for recording in recordings for stretch in _by_head(recording)]


def _by_head(recording: Recording) -> Iterator[Recording]:
    """One recording for each run of calls that sent the same system prompt and tools."""
    messages, opening = recording.messages, recording.opening
    for (system, tools), run in groupby(recording.calls, lambda call: (call.system, call.tools)):
        head, calls = messages[:opening] if system is None else system, list(run)
        shift = len(head) - opening
        yield replace(
            recording,
            messages=head + messages[opening : None if calls[-1] is recording.calls[-1] else calls[-1].reply_end],
            calls=tuple(replace(c, prompt_end=c.prompt_end + shift, reply_end=c.reply_end + shift) for c in calls),
            tools=recording.tools if tools is None else tools,
            compacted_from=recording.compacted_from if calls[0] is recording.calls[0] else "",
        )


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
    """A client sees the last round of a hidden exchange, but a cut comes on the first."""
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
