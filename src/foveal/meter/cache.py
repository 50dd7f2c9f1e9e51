"""A model of a prompt cache: the prefix shared with the last request is read, and the rest is written."""

from collections.abc import Hashable, Sequence

from foveal.meter.models import CachePrices
from foveal.wire.model import Usage


class PromptCache:
    """Follows one conversation. A request is a sequence of pieces, each with an identity and a size."""

    def __init__(self, prices: CachePrices) -> None:
        self.prices = prices
        self._pieces: Sequence[Hashable] = ()
        self._used_at = float("-inf")

    def is_warm(self, now: float) -> bool:
        return now - self._used_at < self.prices.lifetime

    def send(self, pieces: Sequence[Hashable], sizes: Sequence[int], now: float) -> Usage:
        shared = shared_prefix(pieces, self._pieces) if self.is_warm(now) else 0
        self._pieces, self._used_at = pieces, now
        total, read = sum(sizes), sum(sizes[:shared])
        return Usage(input=total, cache_read=read, cache_write=total - read)

    def cost(self, usage: Usage) -> float:
        """The input bill, in uncached tokens."""
        uncached = usage.input - usage.cache_read - usage.cache_write
        return uncached + self.prices.read * usage.cache_read + self.prices.write * usage.cache_write


def shared_prefix(one: Sequence[object], other: Sequence[object]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
