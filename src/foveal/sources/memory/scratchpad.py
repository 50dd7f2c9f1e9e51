"""One task's working state."""

from collections.abc import Iterator, MutableMapping

from foveal.sources.memory.checks import checked_key, checked_text
from foveal.store.notes import NoteStore


class Scratchpad(MutableMapping[str, str]):
    """A stored dictionary. It outlasts cuts and restarts, keeps no history, and is never searched."""

    def __init__(self, store: NoteStore, scope: str, task: str) -> None:
        self._store, self._scope, self._task = store, scope, task

    def read(self) -> dict[str, str]:
        """Every entry, as of one moment."""
        return self._store.scratchpad(self._scope, self._task)

    def __getitem__(self, key: str) -> str:
        return self.read()[checked_key(key)]

    def __setitem__(self, key: str, text: str) -> None:
        self._store.jot(self._scope, self._task, checked_key(key), checked_text(text))

    def __delitem__(self, key: str) -> None:
        if not self._store.strike(self._scope, self._task, checked_key(key)):
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.read())

    def __len__(self) -> int:
        return len(self.read())
