"""What the proxy or a wrapped client has sent, what that cost, and what the client would have paid alone."""

import threading
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from foveal.connect.relay import REFUSED
from foveal.meter.net import Net, TwoBills
from foveal.store.bounded import Bounded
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


class Totals(Struct, frozen=True, kw_only=True):
    """The run so far. Tokens and money leave out the holdout."""

    observing: bool
    calls: int
    failures: dict[str, int]
    """Calls that got an error in place of a reply, by its status, whether the provider's or the proxy's own."""
    held_out: int
    cuts: int
    recalls: int
    faults: int
    side_calls: dict[str, int]
    recoveries: dict[str, int]
    uncurated: dict[str, int]
    original: int
    curated: int
    usage: Usage
    net: Net
    overgrown: list[Overgrown]


class Meter:
    """Adds up calls, for the proxy or for `wrap`. No label comes from a request, so its size is bounded."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self.calls: Counter[tuple[str, str]] = Counter()
        self.errors: Counter[str] = Counter()
        self.recoveries: Counter[str] = Counter()
        self.refusals: Counter[int] = Counter()
        self.side_calls: Counter[str] = Counter()
        self.usage, self.net = Usage(), Net()
        self.original = self.curated = self.cuts = self.recalls = self.faults = self.held_out = 0
        self.seconds, self.latencies = 0.0, [0] * len(BUCKETS)
        self._is_observing, self._uncurated = False, Counter[str]()
        self.lock = threading.Lock()
        self._bills: Bounded[Identity, TwoBills] = Bounded(most=_MOST_FOLLOWED)
        self._overgrown: dict[tuple[str, str], Overgrown] = {}

    def add(self, call: Finished) -> Net:
        """Returns what the call adds to the two bills."""
        account, trace = call.account, trace_of(call, self._clock() - call.latency, content=False)
        with self.lock:
            self.calls[call.api, "error" if call.error else "ok"] += 1
            # A broken connection or a refusal is counted by the proxy's answer, and a user may interrupt at will.
            if call.error not in ("", "interrupted", REFUSED) and not (call.recovery or call.purpose):
                self.errors[call.error] += 1
            self.recoveries.update(call.mended)
            self.side_calls.update(filter(None, [call.purpose]))
            self._uncurated.update([call.uncurated] if call.uncurated and not call.hidden else [])
            self._is_observing |= call.observed and not (call.group or call.uncurated)
            self.seconds += call.latency
            self.latencies[bisect_left(BUCKETS, call.latency)] += 1
            self.usage += trace.usage or Usage()
            self.recalls += len(trace.recalls)
            self.faults += bool(account.fault) if account else call.error != REFUSED
            self.cuts += trace.cut not in ("", "a pin was dropped") and not call.error  # Its retry counts.
            self.held_out += call.group == HOLDOUT
            # The provider may finish a request that Foveal has left, and bill it.
            may_be_billed = trace.usage or not call.error or (call.purpose and call.error == "interrupted")
            if not may_be_billed or call.group == HOLDOUT:
                return Net()
            self.curated += trace.tokens
            self.original += 0 if call.hidden else trace.original_tokens
            bills = self._bills.get(call.identity()) or TwoBills(call.client)
            self._bills.put(call.identity(), bills)
            self.net += (added := bills.add(trace))
            self._watch_growth(call)
            return added

    def totals(self, *, observing: bool | None = None, uncurated: dict[str, int] | None = None) -> Totals:
        """The proxy knows more than its calls show, such as requests on routes that it does not curate."""
        with self.lock:
            refused = Counter({str(status): n for status, n in self.refusals.items() if status != _USE_HTTP})
            return Totals(
                observing=self._is_observing if observing is None else observing,
                calls=self.calls.total(),
                failures=dict((self.errors + refused).most_common()),
                held_out=self.held_out,
                cuts=self.cuts,
                recalls=self.recalls,
                faults=self.faults,
                side_calls=dict(self.side_calls),
                recoveries=dict(self.recoveries),
                uncurated=dict(self._uncurated) if uncurated is None else uncurated,
                original=self.original,
                curated=self.curated,
                usage=self.usage,
                net=self.net,
                overgrown=list(self._overgrown.values()),
            )

    def _watch_growth(self, call: Finished) -> None:
        """Only what a user would resume counts, and that is no sub-agent."""
        if not (account := call.account) or call.agent or call.hidden or call.observed:
            return
        run = call.scope, call.session or account.conversation
        if call.window and account.original_tokens > call.window:
            if run in self._overgrown or len(self._overgrown) < _MOST_OVERGROWN:
                self._overgrown[run] = Overgrown(account.conversation, account.original_tokens, call.window)
        # The client has compacted or rewound it. Its chores, such as making a title, share the run and offer no tools.
        elif (was := self._overgrown.get(run)) and (
            was.conversation == account.conversation or account.regions.get("tools")
        ):
            del self._overgrown[run]
