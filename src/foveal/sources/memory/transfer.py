"""Exporting and importing notes as Markdown that a person can read and edit.

Each note is a `## key` heading, a comment with its details, and then its text.
"""

import logging
import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial

import msgspec
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.sources.files import with_newlines
from foveal.sources.markdown import outline
from foveal.sources.memory.notes import (
    LAST_MOMENT,
    LONGEST_KEY,
    checked_key,
    checked_text,
    derived_key,
    storable,
    superseding,
)
from foveal.store.notes import NoteStore, SavedNote

_UNDATED = math.inf
_VERSION = 1
_MARK = re.compile(r"<!--\s*foveal-memory (\d{1,9})\s*-->")
_DETAILS = re.compile(r"\s*<!--\s*(\{.*\})\s*-->\s*")
_BULLET = re.compile(r"(?:[-*+]|\d+[.)])\s+")
# Lines of a note that would be read as structure.
_ESCAPED = r"\\*(?:#|[^\S\n]*(?:<!--|```|~~~))"
_ESCAPE, _UNESCAPE = re.compile(rf"(?m)^(?={_ESCAPED})"), re.compile(rf"(?m)^\\(?={_ESCAPED})")
_BESIDE = "Another note has the same heading, so both are kept. The imported one has the key %r."
_REPLACED = "The import replaced an older note with the key %r. Its text stays in the note's history."

log = logging.getLogger("foveal")


class _Details(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    source: str = "import"
    saved: datetime | None = None
    expires: datetime | None = None
    always: bool = False
    quarantine: str = ""


def export(notes: Iterable[SavedNote]) -> str:
    sections = [f"# Memory\n<!-- foveal-memory {_VERSION} -->\n"]
    for note in notes:
        expires = None if note.expires is None else datetime.fromtimestamp(note.expires, UTC)
        details = _Details(note.source, datetime.fromtimestamp(note.saved, UTC), expires, note.always, note.quarantine)
        comment = msgspec.json.encode(details).decode().replace(">", "\\u003e")
        text = _ESCAPE.sub(r"\\", note.text)
        sections.append(f"## {note.key}\n<!-- {comment} -->\n{text}\n")
    return "\n".join(sections)


def _read(text: str) -> list[SavedNote]:
    """Each `##` section is a note. Outside them, each bullet or paragraph is one, with no key of its own.

    `saved` is `_UNDATED` where the text does not give it, as an export always does.
    """
    notes: dict[str, SavedNote] = {}
    for number, key, lines in _sections(with_newlines(storable(text).removeprefix("\ufeff"))):
        if not any(map(str.strip, lines)):
            continue
        try:
            note = _note(key, lines)
            if key and note.key in notes:
                raise InputError(f"The key {note.key!r} is used twice. Rename or remove one.")
        except (InputError, msgspec.DecodeError) as error:
            raise InputError(f"Line {number}: {str(error).rstrip('.')}. Nothing was imported.") from None
        notes[note.key] = note
    return list(notes.values())


def _sections(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """The number of each note's first line, its key if it has one, and its lines."""
    start, key, body = 1, "", list[str]()
    for number, line, fenced, level, title in outline(text):
        if not fenced and (mark := _MARK.fullmatch(line.strip())):
            if int(mark[1]) > _VERSION:
                raise InputError(f"This export is in format {mark[1]}, and this release reads up to {_VERSION}.")
        elif level and (level <= 2 or not key):
            yield start, key, body
            start, key, body = number, title if level == 2 else "", []
        elif not key and not fenced and ((bullet := _BULLET.match(line)) or not line.strip()):
            yield start, key, body
            start, body = number, [line[bullet.end() :]] if bullet else []
        else:
            body.append(line)
    yield start, key, body


def _note(key: str, lines: list[str]) -> SavedNote:
    first, _, rest = (body := "\n".join(lines).strip()).partition("\n")
    comment = _DETAILS.fullmatch(first)
    details = msgspec.json.decode(comment[1], type=_Details) if comment else _Details()
    text = checked_text(_UNESCAPE.sub("", rest if comment else body))
    return SavedNote(
        checked_key(key) if key else derived_key(text),
        text,
        source=storable(details.source),
        saved=_seconds(details.saved) if details.saved else _UNDATED,
        expires=_seconds(details.expires) if details.expires else None,
        always=details.always,
        quarantine=storable(details.quarantine),
    )


def _seconds(moment: datetime) -> float:
    return min(max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0), LAST_MOMENT)


def import_all(store: NoteStore, scope: str, text: str, now: float) -> tuple[list[SavedNote], list[SavedNote]]:
    """The notes now stored, and those that a newer version outranks.

    An export dates its notes, so the later of two wins. A heading that a person wrote, such as "Testing", may well be
    in another file too, so an undated note is stored beside the one that has its key.
    """
    notes = _read(text)
    stored: list[SavedNote] = []
    outranked: list[SavedNote] = []
    notices: list[tuple[str, str]] = []
    clashes: list[SavedNote] = []

    def settle(note: SavedNote, old: SavedNote | None) -> SavedNote:
        new = replace(note, scope=scope, saved=min(note.saved, now))
        if old is None or old.text == new.text:
            stored.append(old if old and _is_later(old, new) else superseding(new, old))
            return stored[-1]
        if note.saved == _UNDATED:
            was_corrected = any(version.text == new.text for version in store.history(scope, note.key))
            (outranked if was_corrected else clashes).append(new)
            return old
        if _is_later(old, new):
            outranked.append(new)
            return old
        if _is_later(new, old):
            notices.append((_REPLACED, new.key))
        stored.append(new)
        return new

    def changes() -> Iterator[tuple[str, partial[SavedNote]]]:
        """The store makes each change before it asks for the next."""
        for note in notes:
            yield note.key, partial(settle, note)
            if clashes:
                key = f"{clashes.pop().key[: LONGEST_KEY - 20].rstrip()} ({derived_key(note.text)[-8:]})"
                notices.append((_BESIDE, key))
                yield key, partial(settle, replace(note, key=key))
                if clashes:  # The second key is taken too.
                    outranked.append(clashes.pop())

    store.revise(scope, changes())
    for notice in notices:
        log.warning(*notice)
    return stored, outranked


def _is_later(one: SavedNote, other: SavedNote) -> bool:
    return one.saved > other.saved + 1e-5  # An export's times are rounded to the microsecond.
