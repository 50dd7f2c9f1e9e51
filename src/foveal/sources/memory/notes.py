"""What may be stored as a note or in a scratchpad, and when a new note replaces an old one."""

import re
from collections.abc import Iterator, MutableMapping
from hashlib import sha256

from foveal.errors import InputError
from foveal.sources.files import with_newlines
from foveal.store.notes import NoteStore, SavedNote
from foveal.wire.fields import well_formed

LONGEST_TEXT, LONGEST_KEY = 100_000, 200
LAST_MOMENT = 253_402_214_400  # The last day that a date can be written for.
DERIVED_KEY = re.compile("note-[0-9a-f]{12}")


def storable(text: str) -> str:
    return well_formed(text).replace("\0", "\ufffd")


def checked_text(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"A note holds at most {LONGEST_TEXT:,} characters, and this one has {len(text):,}.")
    if not (text := with_newlines(storable(text)).strip()):
        raise InputError("A note needs some text.")
    return text


def checked_key(key: str) -> str:
    if not 0 < len(key := " ".join(storable(key).split())) <= LONGEST_KEY:
        raise InputError(f"A key has from 1 to {LONGEST_KEY} characters, and this one has {len(key):,}.")
    return key


def checked_scope(scope: str) -> str:
    """Never repaired, because two scopes could then become one."""
    if storable(scope) != scope:
        raise InputError(f"The scope {scope!a} holds a NUL or half a surrogate pair.")
    return scope


def derived_key(text: str) -> str:
    """For a note that was given no key, so that saving it twice keeps one."""
    return f"note-{sha256(text.encode()).hexdigest()[:12]}"


def superseding(new: SavedNote, old: SavedNote | None) -> SavedNote:
    """Saying the same again adds no history, and does not end a quarantine."""
    if old is None or old.text != new.text:
        return new
    unchanged = (old.expires, old.always, bool(old.quarantine)) == (new.expires, new.always, bool(new.quarantine))
    return old if unchanged or old.quarantine else new


class Scratchpad(MutableMapping[str, str]):
    """A task's stored dictionary. It outlasts cuts and restarts, keeps no history, and is never searched."""

    def __init__(self, store: NoteStore, scope: str, task: str) -> None:
        self._store, self._scope, self._task = store, scope, task

    def read(self) -> dict[str, str]:
        """Every entry, as of one moment."""
        return self._store.scratchpad(self._scope, self._task)

    def __getitem__(self, key: str) -> str:
        return self.read()[checked_key(key)]

    def __setitem__(self, key: str, text: str) -> None:
        self._store.set_scratch(self._scope, self._task, checked_key(key), checked_text(text))

    def __delitem__(self, key: str) -> None:
        if not self._store.delete_scratch(self._scope, self._task, checked_key(key)):
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.read())

    def __len__(self) -> int:
        return len(self.read())
