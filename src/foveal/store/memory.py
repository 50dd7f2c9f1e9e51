"""The store of a library that was given none: this process's memory, within a limit."""

from collections.abc import Collection, Mapping
from math import inf
from threading import Lock

from foveal.store.bounded import Bounded

_RECORD_OVERHEAD = 400


class MemoryStore:
    def __init__(self, limit: int = 64 * 2**20) -> None:
        self._records: Bounded[tuple[str, str], tuple[bytes, float]] = Bounded(limit, most=inf)
        self._settling = Lock()

    def get(self, scope: str, keys: Collection[str]) -> dict[str, bytes]:
        return {key: value for (_, key), (value, _) in self._records.some([(scope, key) for key in keys])}

    def keep(self, scope: str, values: Mapping[str, bytes], now: float) -> None:
        for key, value in values.items():
            self._records.put((scope, key), (value, now), len(value) + _RECORD_OVERHEAD)

    def settle(self, scope: str, key: str, value: bytes, now: float, replacing: bytes | None = None) -> bytes:
        with self._settling:
            if (held := self._records.get((scope, key))) and held[0] != replacing:
                return held[0]
            self._records.put((scope, key), (value, now), len(value) + _RECORD_OVERHEAD)
            return value

    def expire(self, before: float) -> None:
        self._records.drop_where(lambda _, record: record[1] < before)

    def forget(self, scope: str) -> None:
        self._records.drop_where(lambda key, _: key[0] == scope)

    def close(self) -> None:
        self._records.drop_where(lambda *_: True)
