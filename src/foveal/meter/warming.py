"""When to keep a prompt cache warm through a pause, and when to give up.

A keep-warm request reads the cached prompt, which renews it. It pays off if the conversation goes on before the cache
would next expire, because that call then reads the prompt and does not write it again:

    call ──── warm ──── warm ──── warm ───── expired
              each costs one read; a call up to here saves (write - read)

Nobody knows a pause's length in advance. So the number of requests is the one with the best expected gain over the
pauses seen so far, mixed with a prior. The same pauses say whether to ask for a summary before the cache is let go.
All amounts are in uncached tokens. There is no I/O here, and no clock.
"""

from bisect import bisect_right
from math import inf, log

from msgspec import Struct

from foveal.meter.models import CachePrices

SMALLEST_PROMPT = 10_000
"""Writing a smaller one again costs a few cents, which is not worth a request in the user's absence."""
LONGEST = 7_200
"""Seconds into a pause after which nothing is sent, so a credential is never needed for longer."""
MOST_LOSS = 1_000_000
"""How much more than it has saved a scope may spend. At $5 for a million input tokens, that is $5."""

_MOST_OF_A_REWRITE = 0.5  # What one pause may cost, against what it stands to save.
_RENEWAL = 0.9  # The part of the lifetime after which a request is due. The rest allows for a slow start.
_REMEMBERED = 64
_USUAL_READ = 0.1
_LEAST_RETURNING = 1 / 3  # A summary costs about a third of the rewrite that it spares someone who comes back.

# The prior, from public logs of coding agents: of the pauses that pass five minutes, a quarter never end, and half of
# the others end within fifteen. It counts as much as this many of the scope's own.
_PRIOR_WEIGHT, _PRIOR_FROM, _NEVER_END, _TAIL = 8, 300, 0.25, log(2) / log(3)


class Warming(Struct, frozen=True):
    """What one scope has learned. Ask `schedule` after each call, and tell `after` when the pause is over."""

    pauses: tuple[float, ...] = ()
    """The newest that were long enough for a keep-warm request, in seconds."""
    balance: float = 0.0
    """What keeping warm has saved, less what it has cost."""

    @property
    def allowance(self) -> float:
        """What may yet be spent in vain."""
        return MOST_LOSS + self.balance

    def schedule(self, prices: CachePrices, prompt: int) -> tuple[float, ...]:
        """When to send each request, in seconds from the start of the last call. After the last of them, give up."""
        # Only the providers that charge for a write have a request that warms the cache and generates nothing.
        if prompt < SMALLEST_PROMPT or prices.write <= 1 or prices.lifetime <= 0:
            return ()
        interval, saving, seen = renewal_interval(prices), prices.write - prices.read, sorted(self.pauses)
        gain, best, count = 0.0, 0.0, 0
        for number in range(1, int(LONGEST / interval) + 1):
            is_too_dear = number * prices.read > _MOST_OF_A_REWRITE * saving
            if is_too_dear or number * renewal_cost(prices, prompt) > self.allowance:
                break
            due = number * interval
            rescued = _lasting(seen, due - interval + prices.lifetime) - _lasting(seen, due + prices.lifetime)
            gain += saving * rescued - prices.read * _lasting(seen, due)
            if gain > best:
                best, count = gain, number
        return tuple(number * interval for number in range(1, count + 1))

    def expects_return(self, prices: CachePrices, renewals: int) -> bool:
        """Whether a pause that outlasts these renewals is likely enough to end that a summary then pays."""
        if not 0 < (due := (renewals + 1) * renewal_interval(prices)) <= LONGEST:
            return False
        endless = self.pauses.count(inf) + _PRIOR_WEIGHT * _NEVER_END
        return endless <= (1 - _LEAST_RETURNING) * _lasting(sorted(self.pauses), due)

    def after(self, pause: float, sent: int, prices: CachePrices, prompt: int) -> "Warming":
        """Learns from a pause in which `sent` requests went out. One that never ended lasted `math.inf` seconds."""
        interval = renewal_interval(prices)
        if pause <= interval:
            return self
        rescued = prices.lifetime <= pause < sent * interval + prices.lifetime
        gain = rescued * prompt * (prices.write - prices.read) - sent * renewal_cost(prices, prompt)
        return Warming((*self.pauses, pause)[-_REMEMBERED:], self.balance + gain)


def renewal_interval(prices: CachePrices) -> float:
    return _RENEWAL * prices.lifetime


def renewal_cost(prices: CachePrices, prompt: int) -> float:
    """As it counts against the limit, which must hold where a gateway does not pass on a maker's lower price."""
    return prompt * max(prices.read, _USUAL_READ)


def _lasting(seen: list[float], seconds: float) -> float:
    """How many pauses, seen or assumed, go on for longer."""
    return len(seen) - bisect_right(seen, seconds) + _PRIOR_WEIGHT * _prior(seconds)


def _prior(seconds: float) -> float:
    """The pauses that last longer, for each one that passes five minutes."""
    return _NEVER_END + (1 - _NEVER_END) * float((_PRIOR_FROM / seconds) ** _TAIL)
