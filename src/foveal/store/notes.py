"""Notes and scratchpads, in SQL that any database can run.

A scope's notes are a log. Every change adds a row with the scope's next revision, and a key's newest row is its note.
So a reader catches up by asking for later revisions. Erasing is the one exception, and gives the scope a new epoch.
"""

import secrets
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import astuple

from foveal.store.database import Database, Schema


class SavedNote(Struct, frozen=True):
    key: str
    text: str
    scope: str = ""
    source: str = ""
    saved: float = 0.0
    """Seconds since 1970, as is `expires`."""
    expires: float | None = None
    always: bool = False
    """Loaded at the start of every conversation, whatever its task."""
    quarantine: str = ""
    """Why the note is withheld from search and from the model, or empty if it is not."""

    def usable(self, now: float) -> bool:
        return not self.quarantine and (self.expires is None or now < self.expires)


class NoteRevision(Struct, frozen=True):
    revision: int
    note: SavedNote
    vector: bytes | None


NOTES = Schema(
    "memory",
    [
        [
            "CREATE TABLE note_scopes (scope TEXT PRIMARY KEY, epoch TEXT NOT NULL, revision BIGINT NOT NULL)",
            """CREATE TABLE notes (
                scope TEXT NOT NULL, revision BIGINT NOT NULL, key TEXT NOT NULL, text TEXT NOT NULL,
                source TEXT NOT NULL, saved DOUBLE PRECISION NOT NULL, expires DOUBLE PRECISION,
                always BOOLEAN NOT NULL, quarantine TEXT NOT NULL, vector BYTEA, PRIMARY KEY (scope, revision))""",
            "CREATE INDEX notes_by_key ON notes (scope, key, revision)",
            """CREATE TABLE scratchpads (
                scope TEXT NOT NULL, task TEXT NOT NULL, key TEXT NOT NULL, text TEXT NOT NULL,
                PRIMARY KEY (scope, task, key))""",
        ]
    ],
)
_NOTE = ", ".join(SavedNote.__struct_fields__)
_INSERT = f"INSERT INTO notes (revision, {_NOTE}) VALUES (?{', ?' * len(SavedNote.__struct_fields__)})"
_NEWEST = """NOT EXISTS (
    SELECT 1 FROM notes AS later WHERE later.scope = notes.scope AND later.key = notes.key
    AND later.revision > notes.revision)"""


class NoteStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def revise(
        self, scope: str, changes: Iterable[tuple[str, Callable[[SavedNote | None], SavedNote]]]
    ) -> list[SavedNote]:
        """Replace each key's note by what its function makes of it: all or none, with no writer in between."""
        notes = []
        with self._database.transaction():
            for key, change in changes:
                # Taking a revision locks the scope's row, so revisions are committed in order.
                [(revision,)] = self._database.execute(
                    "INSERT INTO note_scopes VALUES (?, ?, 1) ON CONFLICT (scope) "
                    "DO UPDATE SET revision = note_scopes.revision + 1 RETURNING revision",
                    (scope, secrets.token_hex(8)),
                )
                old = self.newest(scope, key)
                notes.append(new := change(old))
                if new != old:
                    self._database.execute(_INSERT, (revision, *astuple(new)))
        return notes

    def newest(self, scope: str, key: str) -> SavedNote | None:
        return next(iter(self._notes("scope = ? AND key = ? ORDER BY revision DESC LIMIT 1", scope, key)), None)

    def history(self, scope: str, key: str) -> list[SavedNote]:
        return self._notes("scope = ? AND key = ? ORDER BY revision", scope, key)

    def notes(self, scope: str) -> list[SavedNote]:
        return self._notes(f"scope = ? AND {_NEWEST} ORDER BY revision", scope)

    def scopes(self) -> list[str]:
        rows = self._database.execute("SELECT scope FROM notes UNION SELECT scope FROM scratchpads")
        return sorted(scope for (scope,) in rows)  # Here, since each database has its own order for text.

    def epoch(self, scope: str) -> str:
        """When this changes, what was read from the scope before may have been erased."""
        rows = self._database.execute("SELECT epoch FROM note_scopes WHERE scope = ?", (scope,))
        return rows[0][0] if rows else ""

    def since(self, scope: str, revision: int) -> list[NoteRevision]:
        """The newest note of each key that has changed after `revision`, in order."""
        rows = self._database.execute(
            f"SELECT revision, vector, {_NOTE} FROM notes WHERE scope = ? AND revision > ? AND {_NEWEST} "
            "ORDER BY revision",
            (scope, revision),
        )
        return [NoteRevision(row[0], _note(*row[2:]), row[1]) for row in rows]

    def keep_vectors(self, scope: str, epoch: str, vectors: Mapping[int, bytes]) -> None:
        """By revision. A scope that was forgotten counts from 1 again, so its epoch must still be the same."""
        with self._database.transaction():
            lock = "UPDATE note_scopes SET epoch = epoch WHERE scope = ? AND epoch = ? RETURNING 1"
            if self._database.execute(lock, (scope, epoch)):
                for revision, vector in vectors.items():
                    self._database.execute(
                        "UPDATE notes SET vector = ? WHERE scope = ? AND revision = ?", (vector, scope, revision)
                    )

    def erase(self, scope: str, key: str) -> bool:
        with self._database.transaction():
            self._database.execute("UPDATE note_scopes SET epoch = ? WHERE scope = ?", (secrets.token_hex(8), scope))
            rows = self._database.execute("DELETE FROM notes WHERE scope = ? AND key = ? RETURNING 1", (scope, key))
        self._database.scrub()
        return bool(rows)

    def forget(self, scope: str) -> int:
        """Returns how many keys the scope had."""
        with self._database.transaction():
            self._database.execute("DELETE FROM note_scopes WHERE scope = ?", (scope,))
            self._database.execute("DELETE FROM scratchpads WHERE scope = ?", (scope,))
            keys = self._database.execute("DELETE FROM notes WHERE scope = ? RETURNING key", (scope,))
        self._database.scrub()
        return len(set(keys))

    def scratchpad(self, scope: str, task: str) -> dict[str, str]:
        rows = self._database.execute("SELECT key, text FROM scratchpads WHERE scope = ? AND task = ?", (scope, task))
        return dict(sorted(rows))

    def set_scratch(self, scope: str, task: str, key: str, text: str) -> None:
        self._database.execute(
            "INSERT INTO scratchpads VALUES (?, ?, ?, ?) ON CONFLICT (scope, task, key) "
            "DO UPDATE SET text = excluded.text",
            (scope, task, key, text),
        )

    def delete_scratch(self, scope: str, task: str, key: str) -> bool:
        sql = "DELETE FROM scratchpads WHERE scope = ? AND task = ? AND key = ? RETURNING 1"
        return bool(self._database.execute(sql, (scope, task, key)))

    def close(self) -> None:
        self._database.close()

    def _notes(self, condition: str, *parameters: str) -> list[SavedNote]:
        rows = self._database.execute(f"SELECT {_NOTE} FROM notes WHERE {condition}", parameters)
        return [_note(*row) for row in rows]


def _note(
    key: str, text: str, scope: str, source: str, saved: float, expires: float | None, always: int, quarantine: str
) -> SavedNote:
    return SavedNote(key, text, scope, source, saved, expires, bool(always), quarantine)
