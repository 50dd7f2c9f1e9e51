"""Notes that last across conversations: saving, finding, repairing and erasing them."""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import chain, zip_longest
from typing import Self

from msgspec.structs import replace

from foveal.errors import InputError
from foveal.sources.base import Briefing, Caller, OwnTool
from foveal.sources.memory import model_view, note_taker, transfer
from foveal.sources.memory.index import NoteIndex
from foveal.sources.memory.notes import (
    LAST_MOMENT,
    Scratchpad,
    checked_key,
    checked_scope,
    checked_text,
    derived_key,
    storable,
    superseding,
)
from foveal.store.location import Location, open_database
from foveal.store.notes import NOTES, NoteStore, SavedNote
from foveal.store.redaction import redact
from foveal.wire.model import Message

__all__ = ["Memory", "SavedNote"]

_INDEXED_SCOPES, _CHECKED_LINES = 256, 4_096
_BAD_LIFETIME = "A note's lifetime must be above zero and end before the year 10000. Give none to keep it."


class Memory:
    """Notes that last across conversations. Threads can share one `Memory`, and processes one store.

    `store` is a file or a PostgreSQL URL. A call that names no scope uses the `scope` given here. `semantic` forces
    ranking by meaning on or off; by default it is on when the `semantic` extra is installed. `team` names a scope
    whose notes every other scope reads, and no model writes.
    """

    def __init__(
        self,
        store: Location = ":memory:",
        *,
        scope: str = "",
        team: str | None = None,
        semantic: bool | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.scope, self._clock = checked_scope(scope), clock
        self.team = None if team is None else checked_scope(team)
        self._store = NoteStore(open_database(store, NOTES))
        self._index = lru_cache(_INDEXED_SCOPES)(partial(NoteIndex, self._store, semantic=semantic))
        self._holds = lru_cache(_CHECKED_LINES)(self._look_for)

    def save(
        self,
        text: str,
        key: str | None = None,
        *,
        scope: str = "",
        source: str = "user",
        ttl: float | None = None,
        always: bool = False,
    ) -> SavedNote:
        """Supersedes any note with the same key. The note is stored when this returns, and expires after `ttl` seconds.

        Saving a quarantined note's text again leaves it in quarantine.
        """
        text, now, scope = checked_text(text), self._clock(), self._scope(scope)
        key = derived_key(text) if key is None else checked_key(key)
        if ttl is not None and not 0 < ttl < LAST_MOMENT - now:
            raise InputError(_BAD_LIFETIME)
        note = SavedNote(key, text, scope, storable(source), now, None if ttl is None else now + ttl, always)
        return self._store.revise(scope, [(key, partial(superseding, note))])[0]

    def search(self, query: str, limit: int = 10, *, scope: str = "") -> list[SavedNote]:
        """Best first. `limit` is a ceiling: weak matches are left out. The team's notes alternate with the scope's."""
        found = [self._index(each).search(query, limit, self._clock()) for each in self._readable(scope)]
        return [note for note in chain.from_iterable(zip_longest(*found)) if note][:limit]

    def get(self, key: str, *, scope: str = "") -> SavedNote | None:
        """The key's note, or else the team's, unless it has expired or is in quarantine."""
        notes = (self._store.newest(each, checked_key(key)) for each in self._readable(scope))
        return next((note for note in notes if note and note.usable(self._clock())), None)

    def notes(self, *, scope: str = "", withheld: bool = False) -> list[SavedNote]:
        """Oldest first. `withheld` adds those that have expired or are in quarantine."""
        now = self._clock()
        return [note for note in self._store.notes(self._scope(scope)) if withheld or note.usable(now)]

    def history(self, key: str, *, scope: str = "") -> list[SavedNote]:
        """Every version of a note, oldest first."""
        return self._store.history(self._scope(scope), checked_key(key))

    def scopes(self) -> list[str]:
        return self._store.scopes()

    def quarantine(self, key: str, reason: str = "suspect", *, scope: str = "") -> SavedNote:
        """Withhold a note from search and from the model until it is repaired."""
        return self._amend(key, scope, quarantine=storable(reason).strip() or "suspect")

    def repair(self, key: str, text: str | None = None, *, scope: str = "", source: str = "user") -> SavedNote:
        """Correct a note's text, or with no text vouch for it as it is. Either ends its quarantine."""
        correction = {} if text is None else {"text": checked_text(text), "source": storable(source)}
        return self._amend(key, scope, quarantine="", **correction)

    def erase(self, key: str, *, scope: str = "") -> bool:
        """Remove a note and its history from the store. Returns whether there was one."""
        erased = self._store.erase(self._scope(scope), checked_key(key))
        self._drop_copies(scope)
        return erased

    def forget(self, scope: str) -> int:
        """Remove a scope's notes, history and scratchpads from the store. Returns how many notes it had."""
        count = self._store.forget(self._scope(scope))
        self._drop_copies(scope)
        return count

    def scratchpad(self, task: str, *, scope: str = "") -> Scratchpad:
        """The working state of one task. The tools use the conversation's id as `task`."""
        return Scratchpad(self._store, self._scope(scope), storable(task))

    def take_notes(
        self, messages: Sequence[Message], model: Callable[[str], str], *, scope: str = ""
    ) -> list[SavedNote]:
        """Have a model pick out what should last from a conversation. Each note must rest on the user's own words."""
        if self._scope(scope) == self.team:
            raise InputError("No model may write the team's notes. Give another scope.")
        proposals = note_taker.propose(messages, model, partial(self.search, scope=scope))
        return [
            self.save(proposal.text, proposal.key, scope=scope, source="note-taker")
            for proposal in proposals
            if (proposal.about == "project" or self._scope(scope)) and redact(proposal.text) == proposal.text
        ]

    def export_markdown(self, *, scope: str = "") -> str:
        """The newest version of every note, withheld ones included."""
        return transfer.export(self.notes(scope=scope, withheld=True))

    def import_markdown(self, text: str, *, scope: str = "") -> tuple[list[SavedNote], list[SavedNote]]:
        """Save every note in the text, or none. Returns those now stored, and those that a newer note outranks.

        A note whose heading is another note's key is stored beside it, unless it is dated, as in an export.
        """
        return transfer.import_all(self._store, self._scope(scope), text, self._clock())

    def tools(self) -> Sequence[OwnTool]:
        return model_view.tools(self)

    def brief(self, task: str, caller: Caller) -> Briefing:
        """The conversation's scratchpad, the notes that always apply, then those that match the task."""
        scopes = reversed(self._readable(caller.scope))  # So that a model's own notes cannot crowd out the team's.
        always = [note for each in scopes for note in self._index(each).always(self._clock())]
        return model_view.brief(self, [*always, *self.search(task, scope=caller.scope)], caller)

    def erased(self, text: str, scope: str) -> set[str]:
        """The lines of a text that show the model a note of which no version is left."""
        if not (quoted := model_view.quoted_notes(text)):
            return set()
        epochs = [(each, self._store.epoch(each)) for each in self._readable(scope)]
        return {line for line, key in quoted if not any(self._holds(*epoch, key, line) for epoch in epochs)}

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _drop_copies(self, scope: str) -> None:
        self._index(self._scope(scope)).clear()
        self._holds.cache_clear()

    def _scope(self, scope: str) -> str:
        return checked_scope(scope) or self.scope

    def _readable(self, scope: str) -> list[str]:
        own = self._scope(scope)
        return [own] if self.team is None or self.team == own else [own, self.team]

    def _look_for(self, scope: str, _epoch: str, key: str, line: str) -> bool:
        """`_epoch` is only part of the cache's key: it changes whenever one of the scope's notes is erased."""
        return any(model_view.shows(line, note) for note in self._store.history(scope, key))

    def _amend(self, key: str, scope: str, **fields: str) -> SavedNote:
        def amended(old: SavedNote | None) -> SavedNote:
            if old is None:
                raise InputError(f"There is no note with the key {key!r}.")
            return old if replace(old, **fields) == old else replace(old, saved=self._clock(), **fields)

        return self._store.revise(self._scope(scope), [(checked_key(key), amended)])[0]
