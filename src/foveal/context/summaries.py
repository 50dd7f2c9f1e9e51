"""Keeping the model's summaries. Each is stored under the history that it covers, so an edit leaves it out of reach."""

from itertools import pairwise

import msgspec

from foveal.context.records import Written
from foveal.curate.entry import Entry
from foveal.curate.history import History
from foveal.store.bounded import Bounded
from foveal.store.resilient import ResilientStore
from foveal.store.sealing import seal, unseal

LATELY = 12
"""Every call looks for a summary of a history that was up to so many messages shorter."""


def summary_keys(history: History, start: int) -> dict[str, Entry]:
    """Where a summary would be for each request of more than `start` messages that led to this one."""
    entries = history.entries[max(0, start) :]
    ends = [entry for entry, following in pairwise(entries) if following.turn > entry.turn]
    return {f"m{entry.key}": entry for entry in ends + entries[-1:]}


class Summaries:
    def __init__(self, store: ResilientStore) -> None:
        self._store = store
        self._asked: Bounded[tuple[str, str], bool] = Bounded()
        """For each history that this process has asked about, whether its decision was in the store."""
        self._erased: Bounded[str, bool] = Bounded()

    def newest(self, scope: str, history: History, start: int, found: dict[str, bytes] | None) -> Written | None:
        """The summary that covers most, if that is more than `start` messages. `found` spares a trip to the store."""
        keys = summary_keys(history, start if found is None else max(start, len(history) - LATELY))
        found = self._store.get(scope, keys) if found is None else found
        for key in filter(found.__contains__, reversed(keys)):
            try:
                return msgspec.json.decode(unseal(found[key], keys[key].secret), type=Written)
            except ValueError:
                continue
        return None

    def expect(self, scope: str, key: str, *, is_stored: bool) -> None:
        self._asked.put((scope, key), is_stored)

    def keep(self, scope: str, key: str, secret: bytes, written: Written, now: float) -> bool:
        """False if the scope has been erased since the summary was asked for, which its missing decision shows."""
        was_stored = self._asked.get((scope, key))
        if (self._erased.get(scope) if was_stored is None else was_stored) and not self._store.get(scope, [key]):
            return False
        value = seal(msgspec.json.encode(written), secret)
        if (held := self._store.settle(scope, f"m{key}", value, now)) != value:
            self._store.settle(scope, f"m{key}", value, now, replacing=held)
        return True

    def forget(self, scope: str) -> None:
        self._asked.drop_where(lambda key, _: key[0] == scope)
        self._erased.put(scope, True)
