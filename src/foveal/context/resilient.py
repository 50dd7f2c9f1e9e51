"""A store that keeps working when the real one does not, so that an outage costs neither the run nor its cache."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from foveal.errors import StoreError
from foveal.store.base import IDLE_SECONDS, Store
from foveal.store.memory import MemoryStore

T = TypeVar("T")
_SHADOW_BYTES = 32 * 2**20
_REST_SECONDS = 10  # A locked or unreachable store is slow to fail, so it is not asked again at once.
_SWEEP_SECONDS = 3_600
_log = logging.getLogger("foveal")


class ResilientStore:
    """Copies recent records to memory, and reads those once the store has failed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._shadow = None if isinstance(store, MemoryStore) else MemoryStore(_SHADOW_BYTES)
        self._resting_until, self._swept_at = 0.0, float("-inf")
        self.fault = ""
        """What is wrong with the store now."""
        self.failures = 0

    def get(self, scope: str, keys: Collection[str]) -> dict[str, bytes]:
        found = self._attempt(lambda: self._store.get(scope, keys)) or {}
        return self._shadow.get(scope, keys) | found if self._shadow and self.failures else found

    def keep(self, scope: str, values: Mapping[str, bytes], now: float) -> None:
        self._attempt(lambda: self._store.keep(scope, values, now))
        if self._shadow:
            self._shadow.keep(scope, values, now)

    def settle(self, scope: str, key: str, value: bytes, now: float, replacing: bytes | None = None) -> bytes:
        winner = self._attempt(lambda: self._store.settle(scope, key, value, now, replacing))
        if self._shadow and winner is None:
            return self._shadow.settle(scope, key, value, now, replacing)
        if self._shadow and winner:
            self._shadow.keep(scope, {key: winner}, now)
        if abs(now - self._swept_at) > _SWEEP_SECONDS:
            self._swept_at = now
            self.expire(now - IDLE_SECONDS)
        return winner or value

    def expire(self, before: float) -> None:
        self._attempt(lambda: self._store.expire(before))
        if self._shadow:
            self._shadow.expire(before)

    def forget(self, scope: str) -> None:
        """Raises if the store cannot be reached: the caller must know that nothing was erased there."""
        if self._shadow:
            self._shadow.forget(scope)
        self._store.forget(scope)

    def close(self) -> None:
        self._store.close()

    def _attempt(self, operation: Callable[[], T]) -> T | None:
        if self.fault and time.monotonic() < self._resting_until:
            return None
        try:
            result = operation()
        except StoreError as error:
            _log.warning("%s Decisions stay in this process's memory until it recovers.", error)
            self.fault, self._resting_until = str(error), time.monotonic() + _REST_SECONDS
            self.failures += 1
            return None
        self.fault = ""
        return result
