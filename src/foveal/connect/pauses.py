"""What is sent while a conversation pauses, as `meter.warming` advises: renewals of its cache, and last a summary.

A pause holds the last request and the means to send it, and so the caller's credential. That stays in memory, and is
let go when the conversation goes on or the last request has been sent.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Hashable

from msgspec import Struct

from foveal.connect.reporter import INTERRUPTED, UNUSABLE, surviving
from foveal.meter.models import CachePrices
from foveal.meter.warming import LONGEST, Warming, renewal_cost, renewal_interval
from foveal.store.bounded import Bounded

log = logging.getLogger("foveal")

_MOST_PAUSES = 64  # Each holds a whole request.
_TICK = 1.0  # Seconds. The clock may be the caller's, so it is watched and not slept on.
_MOST_FAILURES = 2  # Temporary ones in a row. One permanent failure is enough.


class Pause(Struct):
    scope: str
    model: str
    began: float
    """When the last call started, which is when its cache's lifetime did."""
    prices: CachePrices
    prompt: int
    renew: Callable[[], str] | None
    """Sends one keep-warm request, and returns its error."""
    summarise: Callable[[], object] | None
    renewals: int = 0
    """How many are planned."""
    sent: int = 0

    @property
    def is_busy(self) -> bool:
        return bool(self.renew or self.summarise)


class Pauses:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock, self._is_watching = clock, threading.Lock(), False
        self._open: dict[Hashable, Pause] = {}
        self._learned: Bounded[str, Warming] = Bounded()
        self._failures: Bounded[tuple[str, str], int] = Bounded()

    def begin(self, conversation: Hashable, pause: Pause) -> None:
        with self._lock:
            self._end(conversation, pause.began)
            for key, other in [*self._open.items()]:
                if len(self._open) >= _MOST_PAUSES or pause.began - other.began > LONGEST:
                    self._end(key, math.inf)
            learned = self._learned.get(pause.scope) or Warming()
            pause.renewals = len(learned.schedule(pause.prices, pause.prompt)) if pause.renew else 0
            pause.renew = pause.renew if pause.renewals else None
            pause.summarise = pause.summarise if learned.expects_return(pause.prices, pause.renewals) else None
            self._open[conversation] = pause
            if pause.is_busy and not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, name="foveal-pauses", daemon=True).start()

    def end(self, conversation: Hashable) -> None:
        with self._lock:
            self._end(conversation, self._clock())

    def send_due(self) -> None:
        """One renewal at a time, so that each knows how the last went and what all have cost."""
        with self._lock:
            busy = [(key, pause) for key, pause in self._open.items() if pause.is_busy]
        for key, pause in busy:
            with surviving("send a request in a pause"):
                self._send_next(key, pause)

    def forget(self, scope: str) -> None:
        with self._lock:
            self._open = {key: pause for key, pause in self._open.items() if pause.scope != scope}
            self._learned.drop_where(lambda key, _: key == scope)
            self._failures.drop_where(lambda key, _: key[0] == scope)

    def close(self) -> None:
        with self._lock:
            self._open.clear()

    def _send_next(self, conversation: Hashable, pause: Pause) -> None:
        with self._lock:
            interval = renewal_interval(pause.prices)
            idle = self._clock() - pause.began - pause.sent * interval
            if idle < interval or self._open.get(conversation) is not pause:
                return
            renew, summarise = pause.renew if self._may_renew(pause) else None, pause.summarise
            pause.renew = pause.summarise = None
            # After a machine's sleep the cache has expired, and a request now would only pay to write it.
            if idle >= pause.prices.lifetime:
                return
            pause.sent += bool(renew)
        if renew and self._went_well(pause, renew()):
            pause.renew, pause.summarise = renew if pause.sent < pause.renewals else None, summarise
        elif summarise and not renew:
            summarise()

    def _may_renew(self, pause: Pause) -> bool:
        """What the open pauses have spent counts as lost, since their users may never come back."""
        ours = (each for each in self._open.values() if each.scope == pause.scope)
        at_stake = sum((each.sent + (each is pause)) * renewal_cost(each.prices, each.prompt) for each in ours)
        has_failed = (self._failures.get((pause.scope, pause.model)) or 0) >= _MOST_FAILURES
        return not has_failed and at_stake <= (self._learned.get(pause.scope) or Warming()).allowance

    def _went_well(self, pause: Pause, error: str) -> bool:
        may_pass = error in (INTERRUPTED, "408", "409", "429") or error.startswith("5")
        before = self._failures.get((pause.scope, pause.model)) or 0
        failures = before + 1 if may_pass else _MOST_FAILURES if error else 0
        self._failures.put((pause.scope, pause.model), failures)
        if failures >= _MOST_FAILURES:
            how = "did more than read the cache" if error == UNUSABLE else f"failed ({error})"
            log.warning("A keep-warm request %s. No more are sent for %s.", how, pause.model)
        return not error

    def _end(self, conversation: Hashable, now: float) -> None:
        if pause := self._open.pop(conversation, None):
            learned = self._learned.get(pause.scope) or Warming()
            self._learned.put(pause.scope, learned.after(now - pause.began, pause.sent, pause.prices, pause.prompt))

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK)
            self.send_due()
            with self._lock:
                if not any(pause.is_busy for pause in self._open.values()):
                    self._is_watching = False
                    return
