"""A mapping that stays under a total weight by dropping what was used least recently."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Bounded(Generic[K, V]):
    """Safe across threads. The newest value stays even if it alone is over the limit."""

    def __init__(self, limit: int) -> None:
        self._limit, self._weight, self._lock = limit, 0, Lock()
        self._values: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        with self._lock:
            if (found := self._values.get(key)) is None:
                return None
            self._values.move_to_end(key)
            return found[0]

    def put(self, key: K, value: V, weight: int = 1) -> None:
        with self._lock:
            self._drop(key)
            self._values[key] = value, weight
            self._weight += weight
            while self._weight > self._limit and len(self._values) > 1:
                self._drop(next(iter(self._values)))

    def drop_where(self, unwanted: Callable[[K, V], bool]) -> None:
        with self._lock:
            for key in [key for key, (value, _) in self._values.items() if unwanted(key, value)]:
                self._drop(key)

    def _drop(self, key: K) -> None:
        if (found := self._values.pop(key, None)) is not None:
            self._weight -= found[1]
