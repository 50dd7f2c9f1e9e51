"""What traced calls cost with Foveal and without."""

from collections import defaultdict
from collections.abc import Sequence

from foveal.measure.report.prices import day_of
from foveal.measure.report.values import Sent
from foveal.meter.models import price
from foveal.meter.net import Net, TwoBills
from foveal.traces.records import CallTrace
from foveal.wire.model import Usage


def sent_of(traces: Sequence[CallTrace]) -> Sent | None:
    """The calls are all curated or all observed."""
    if not (original := sum(trace.original_tokens for trace in traces if not trace.hidden)):
        return None
    conversations = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: trace.time):
        conversations[trace.scope, trace.session, trace.agent, trace.conversation].append(trace)
    net = sum(map(_net_of, conversations.values()), Net())
    ours, whole = (None, None) if net.unpriced else (net.ours, net.whole)
    return Sent(sum(trace.tokens for trace in traces), original, ours, whole)


def _net_of(conversation: Sequence[CallTrace]) -> Net:
    bills, last = TwoBills(), conversation[-1]
    net = sum((bills.add(trace, day_of(trace.time)) for trace in conversation), Net())
    # A summary by the conversation's own model is a call, traced or assumed. Any other is known only by its size.
    is_billed = any(trace.purpose == "summary" or trace.assumes_summary for trace in conversation)
    return net + Net(price(last.model, Usage(0 if is_billed else last.summary_tokens), day_of(last.time)) or 0)
