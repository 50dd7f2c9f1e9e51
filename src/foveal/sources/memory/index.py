"""One scope's usable notes, indexed in this process and kept up to date with the store."""

import logging
from collections.abc import Mapping
from heapq import heappop, heappush
from threading import Lock

from foveal.errors import StoreError
from foveal.search.index import Index
from foveal.sources.embedding import new_index
from foveal.sources.memory.notes import DERIVED_KEY
from foveal.store.notes import NoteRevision, NoteStore, SavedNote

_MOST_TO_EMBED = 2_000_000  # Characters. Generous, because each note is embedded only once.

_log = logging.getLogger(__name__)


class NoteIndex:
    def __init__(self, store: NoteStore, scope: str, semantic: bool | None) -> None:
        self._store, self._scope, self._semantic = store, scope, semantic
        self._lock = Lock()
        self._reset("")

    def search(self, query: str, limit: int, now: float) -> list[SavedNote]:
        with self._lock:
            self._catch_up(now)
            hits = self._index.search(query, limit) if self._index else []
            return [self._notes[hit.position] for hit in hits]

    def always(self, now: float) -> list[SavedNote]:
        """The notes that every conversation gets, newest first."""
        with self._lock:
            self._catch_up(now)
            return [self._notes[position] for position in sorted(self._always, reverse=True)]

    def clear(self) -> None:
        """Let go of erased text now, and not at the next search."""
        with self._lock:
            self._reset("")

    def _reset(self, epoch: str) -> None:
        self._epoch, self._revision, self._last_expiry = epoch, 0, float("-inf")
        self._index: Index | None = None  # Made with the first note, so that an empty memory loads no model.
        self._notes: dict[int, SavedNote] = {}
        self._revisions: dict[int, int] = {}
        self._positions: dict[str, int] = {}
        self._always: set[int] = set()
        self._expiries: list[tuple[float, int]] = []

    def _catch_up(self, now: float) -> None:
        epoch = self._store.epoch(self._scope)
        if epoch != self._epoch or now < self._last_expiry:  # A clock that was put back brings notes back.
            self._reset(epoch)
        for entry in self._store.since(self._scope, self._revision):
            self._drop(self._positions.get(entry.note.key, -1))
            if not entry.note.quarantine:
                self._add(entry)
            self._revision = entry.revision
        while self._expiries and self._expiries[0][0] <= now:
            self._last_expiry, position = heappop(self._expiries)
            self._drop(position)

    def _add(self, entry: NoteRevision) -> None:
        note = entry.note
        self._index = self._index or new_index(self._semantic, _MOST_TO_EMBED, self._keep)
        position = self._index.add(_searched(note), vector=entry.vector)
        self._notes[position], self._revisions[position], self._positions[note.key] = note, entry.revision, position
        if note.always:
            self._always.add(position)
        if note.expires is not None:
            heappush(self._expiries, (note.expires, position))

    def _drop(self, position: int) -> None:
        if self._index and (note := self._notes.pop(position, None)):
            self._index.remove(position, _searched(note))
            self._always.discard(position)
            del self._positions[note.key], self._revisions[position]

    def _keep(self, vectors: Mapping[int, bytes]) -> None:
        by_revision = {self._revisions[position]: vector for position, vector in vectors.items()}
        try:
            self._store.keep_vectors(self._scope, self._epoch, by_revision)
        except StoreError as error:  # A full disk need not fail a search: vectors can be made again.
            _log.warning("%s", error)


def _searched(note: SavedNote) -> str:
    """A key that someone chose often names the subject. A number or a hash does not."""
    return note.text if note.key.isdigit() or DERIVED_KEY.fullmatch(note.key) else f"{note.key}: {note.text}"
