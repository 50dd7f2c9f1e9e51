"""What the proxy or a wrapped client has sent, what that cost, and what the client would have paid alone."""

import threading
import time
from bisect import bisect_left
from collections import Counter
from copy import deepcopy

from msgspec import Struct, field

from foveal.connect.reporter import INTERRUPTED, REFUSED
from foveal.store.bounded import Bounded
from foveal.traces.bills import Net, TwoBills
from foveal.traces.finished import Finished, Identity, trace_of
from foveal.traces.records import HOLDOUT
from foveal.wire.model import Usage

BUCKETS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, float("inf"))
"""Seconds: the upper edges of the histogram of latencies."""
_MOST_FOLLOWED, _MOST_OVERGROWN = 2_000, 100
_USE_HTTP = 426  # The answer to a client that tries a WebSocket first. It is no failure.


class Overgrown(Struct, frozen=True):
    """A conversation whose whole history no longer fits its model."""

    conversation: str
    tokens: int
    window: int


class Totals(Struct):
    """The run so far. Tokens and money leave out the holdout. No label comes from a request, so its size is bounded."""

    observing: bool = False
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Calls by their format, and `ok` or `error`."""
    failures: Counter[str] = field(default_factory=Counter)
    """Calls that got an error in place of a reply, by its status, whether the provider's or the proxy's own."""
    refusals: Counter[int] = field(default_factory=Counter)
    side_calls: Counter[str] = field(default_factory=Counter)
    recoveries: Counter[str] = field(default_factory=Counter)
    uncurated: Counter[str] = field(default_factory=Counter)
    held_out: int = 0
    cuts: int = 0
    recalls: int = 0
    faults: int = 0
    original: int = 0
    curated: int = 0
    usage: Usage = Usage()
    net: Net = Net()
    seconds: float = 0.0
    latencies: list[int] = field(default_factory=lambda: [0] * len(BUCKETS))
    overgrown: dict[tuple[str, str], Overgrown] = {}

    @property
    def calls(self) -> int:
        return self.outcomes.total()


class Meter:
    """Adds up calls, for the proxy or for `wrap`. Safe across threads."""

    def __init__(self) -> None:
        self._totals, self._lock = Totals(), threading.Lock()
        self._bills: Bounded[Identity, TwoBills] = Bounded(most=_MOST_FOLLOWED)

    def totals(self) -> Totals:
        with self._lock:
            return deepcopy(self._totals)

    def add(self, call: Finished) -> Net:
        """Returns what the call adds to the two bills."""
        totals, trace = self._totals, trace_of(call, time.time() - call.latency, content=False)
        with self._lock:
            totals.outcomes[call.api, "error" if call.error else "ok"] += 1
            # A broken connection or a refusal is counted by the proxy's answer, and a user may interrupt at will.
            if call.error not in ("", INTERRUPTED, REFUSED) and not (call.recovery or call.purpose):
                totals.failures[call.error] += 1
            totals.recoveries.update(call.mended)
            totals.side_calls.update(filter(None, [call.purpose]))
            totals.uncurated.update([call.uncurated] if call.uncurated and not call.hidden else [])
            totals.observing |= call.observed and not (call.group or call.uncurated)
            totals.seconds += call.latency
            totals.latencies[bisect_left(BUCKETS, call.latency)] += 1
            totals.usage += trace.usage or Usage()
            totals.recalls += len(trace.recalls)
            totals.faults += bool(call.account.fault) if call.account else call.error != REFUSED
            totals.cuts += trace.cut not in ("", "a pin was dropped") and not call.error  # Its retry counts.
            totals.held_out += call.group == HOLDOUT
            # The provider may finish a request that Foveal has left, and bill it.
            may_be_billed = trace.usage or not call.error or (call.purpose and call.error == INTERRUPTED)
            if not may_be_billed or call.group == HOLDOUT:
                return Net()
            totals.curated += trace.tokens
            totals.original += 0 if call.hidden else trace.original_tokens
            bills = self._bills.get(call.identity()) or TwoBills(call.client)
            self._bills.put(call.identity(), bills)
            totals.net += (added := bills.add(trace))
            self._watch_growth(call)
            return added

    def refused(self, status: int) -> None:
        """The proxy has answered with an error of its own."""
        with self._lock:
            self._totals.refusals[status] += 1
            if status != _USE_HTTP:
                self._totals.failures[str(status)] += 1

    def _watch_growth(self, call: Finished) -> None:
        """Notes a history that no longer fits its model. Sub-agents are left out, since nobody resumes one."""
        if not (account := call.account) or call.agent or call.hidden or call.observed:
            return
        overgrown, run = self._totals.overgrown, (call.scope, call.session or account.conversation)
        if call.window and account.original_tokens > call.window:
            if run in overgrown or len(overgrown) < _MOST_OVERGROWN:
                overgrown[run] = Overgrown(account.conversation, account.original_tokens, call.window)
        # The client has compacted or rewound it. Its chores, such as making a title, share the run and offer no tools.
        elif (was := overgrown.get(run)) and (was.conversation == account.conversation or account.regions.get("tools")):
            del overgrown[run]
