"""A store that keeps working when the real one does not, so that an outage costs neither the run nor its cache."""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from foveal.errors import StoreError
from foveal.store.decisions import IDLE_SECONDS, MemoryStore, Store

T = TypeVar("T")
_SHADOW_BYTES = 16 * 2**20
_MOST_OWED = 10_000
_REST_SECONDS = 10  # A locked or unreachable store is slow to fail, so it is not asked again at once.
_SWEEP_SECONDS = 3_600
_log = logging.getLogger("foveal")


class ResilientStore:
    """Copies recent records to memory and serves those in an outage. Afterwards it writes what the store missed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._shadow = MemoryStore(0 if isinstance(store, MemoryStore) else _SHADOW_BYTES)
        self._owed: deque[tuple[str, Callable[[], object]]] = deque(maxlen=_MOST_OWED)
        self._resting_until, self._swept_at = 0.0, float("-inf")
        self.fault = ""
        """What is wrong with the store now."""

    def get(self, scope: str, keys: Collection[str]) -> dict[str, bytes]:
        try:
            return self._attempt(partial(self._store.get, scope, keys))
        except StoreError:
            return self._shadow.get(scope, keys)

    def keep(self, scope: str, values: Mapping[str, bytes], now: float) -> None:
        self._shadow.keep(scope, values, now)
        write = partial(self._store.keep, scope, values, now)
        try:
            self._attempt(write)
        except StoreError:
            self._owed.append((scope, write))

    def settle(self, scope: str, key: str, value: bytes, now: float, replacing: bytes | None = None) -> bytes:
        write = partial(self._store.settle, scope, key, value, now, replacing)
        try:
            winner = self._attempt(write)
        except StoreError:
            self._owed.append((scope, write))
            return self._shadow.settle(scope, key, value, now, replacing)
        if not isinstance(self._store, MemoryStore):
            self._shadow.keep(scope, {key: winner}, now)
        if abs(now - self._swept_at) > _SWEEP_SECONDS:
            self._swept_at = now
            self.expire(now - IDLE_SECONDS)
        return winner

    def expire(self, before: float) -> None:
        self._shadow.expire(before)
        with suppress(StoreError):
            self._attempt(partial(self._store.expire, before))

    def forget(self, scope: str) -> None:
        """Raises if the store cannot be reached: the caller must know that nothing was erased there."""
        self._shadow.forget(scope)
        self._owed = deque([each for each in self._owed.copy() if each[0] != scope], _MOST_OWED)
        self._store.forget(scope)

    def close(self) -> None:
        self._store.close()

    def _attempt(self, operation: Callable[[], T]) -> T:
        if self.fault and time.monotonic() < self._resting_until:
            raise StoreError(self.fault)
        try:
            self._catch_up()
            result = operation()
        except StoreError as error:
            _log.warning("%s Decisions stay in this process's memory until it recovers.", error)
            self.fault, self._resting_until = str(error), time.monotonic() + _REST_SECONDS
            raise
        self.fault = ""
        return result

    def _catch_up(self) -> None:
        """Two threads may make the same write twice, which does no harm."""
        for owed in self._owed.copy() if self._owed else ():
            owed[1]()
            with suppress(ValueError):
                self._owed.remove(owed)
