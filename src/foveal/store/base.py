"""What the engine needs from a store: bytes by key, partitioned by scope."""

from collections.abc import Collection, Mapping
from typing import Protocol

IDLE_SECONDS = 30 * 86_400
"""A record that has not been written for this long expires."""


class Store(Protocol):
    """Safe across threads, and across processes if it is shared by them. Failures raise `StoreError`."""

    def get(self, scope: str, keys: Collection[str]) -> dict[str, bytes]:
        """The values of those keys that exist."""

    def keep(self, scope: str, values: Mapping[str, bytes], now: float) -> None:
        """Writes values that never change under their key, or renews them if they are there."""

    def settle(self, scope: str, key: str, value: bytes, now: float, replacing: bytes | None = None) -> bytes:
        """Writes if the key is absent or still holds `replacing`. Returns what it holds afterwards: the winner."""

    def expire(self, before: float) -> None:
        """Erases what was last written before that time, in every scope."""

    def forget(self, scope: str) -> None:
        """Erases everything in one scope."""

    def close(self) -> None: ...
