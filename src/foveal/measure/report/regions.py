"""What filled the window on calls that Foveal traced without their text.

A trace sizes five regions. One of them, the buffer, holds the results that answer the call before, which names their
tools. Nothing leaves the view between cuts, so those results are followed from call to call. The rest of the history,
and all that a cut kept of it, cannot be told apart.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from foveal.measure.report.pieces import BUCKETS, NO_TOOL, Bucket
from foveal.traces.records import CallTrace


class Sized(Struct, frozen=True):
    """One call's window, in Foveal's tokens."""

    buckets: dict[Bucket, int]
    results: dict[str, int]
    tool: str
    arrived: int
    """The tokens of `tool`'s results that are new on this call."""
    is_cut: bool


def sized(traces: Sequence[CallTrace]) -> Iterator[Sized]:
    """The traces are those of one conversation, in order."""
    results: Counter[str] = Counter()
    tool, before, replied = NO_TOOL, 0, None
    for trace in traces:
        buckets = _fixed(trace)
        turns = max(0, sent_tokens(trace) - sum(buckets.values()))
        arrived, is_cut = trace.regions.get("buffer", 0), was_cut(trace)
        if trace.observed and replied is not None:  # Its buffer is the one that Foveal would have sent.
            arrived = max(arrived, turns - before - replied)
        if is_cut or turns < results.total():
            results.clear()
        else:
            arrived = min(arrived, max(0, turns - before))  # A retry holds the same results again.
        arrived = min(arrived, turns - results.total())
        results[tool] += arrived
        buckets["results"], buckets["history"] = results.total(), turns - results.total()
        yield Sized(buckets, dict(+results), tool, arrived, is_cut)
        called = {use.name for use in (*trace.tool_calls, *trace.recalls)}
        replied = trace.usage.output if called and trace.usage else None
        tool, before = called.pop() if len(called) == 1 else NO_TOOL, turns


def sent_tokens(trace: CallTrace) -> int:
    return trace.original_tokens if trace.observed else trace.tokens


def was_cut(trace: CallTrace) -> bool:
    return bool(trace.cut) and not trace.observed


def _fixed(trace: CallTrace) -> dict[Bucket, int]:
    buckets: dict[Bucket, int] = dict.fromkeys(BUCKETS, 0)
    buckets["system"], buckets["tools"] = trace.regions.get("system", 0), trace.regions.get("tools", 0)
    if not trace.observed:  # An observer's additions were never sent.
        buckets["instructions"], buckets["summary"] = trace.regions.get("config", 0), trace.ledger_tokens
    return buckets
