"""What may be stored."""

import re
from hashlib import sha256

from foveal.errors import InputError
from foveal.sources.files import with_newlines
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


def expiry(now: float, ttl: float | None) -> float | None:
    if ttl is not None and not 0 < ttl < LAST_MOMENT - now:
        raise InputError("A note's lifetime must be above zero and end before the year 10000. Give none to keep it.")
    return None if ttl is None else now + ttl


def derived_key(text: str) -> str:
    """For a note that was given no key, so that saving it twice keeps one."""
    return f"note-{sha256(text.encode()).hexdigest()[:12]}"
