"""A mapping that stays under a total weight, and a number of values, by dropping what was used least recently."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from math import inf
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

MOST_VALUES = 8_000
"""A small value takes far more memory than its weight says, so weight alone would let in too many."""


class Bounded(Generic[K, V]):
    """Safe across threads. The newest value stays even if it alone is over the limit."""

    def __init__(self, limit: float = inf, most: float = MOST_VALUES) -> None:
        self._limit, self._most, self._weight, self._lock = limit, most, 0, Lock()
        self._values: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        with self._lock:
            if (found := self._values.get(key)) is None:
                return None
            self._values.move_to_end(key)
            return found[0]

    def some(self, keys: Iterable[K]) -> list[tuple[K, V]]:
        """Those keys that exist, with their values."""
        with self._lock:
            found = [(key, self._values[key][0]) for key in keys if key in self._values]
            for key, _ in found:
                self._values.move_to_end(key)
            return found

    def put(self, key: K, value: V, weight: int = 1) -> None:
        with self._lock:
            self._drop(key)
            self._values[key] = value, weight
            self._weight += weight
            while len(self._values) > (1 if self._weight > self._limit else self._most):
                self._drop(next(iter(self._values)))

    def drop_where(self, unwanted: Callable[[K, V], bool]) -> None:
        with self._lock:
            for key in [key for key, (value, _) in self._values.items() if unwanted(key, value)]:
                self._drop(key)

    def _drop(self, key: K) -> None:
        if (found := self._values.pop(key, None)) is not None:
            self._weight -= found[1]
