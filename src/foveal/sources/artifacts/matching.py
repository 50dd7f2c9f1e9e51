"""Searching with a pattern that a model wrote. RE2 never backtracks, and a deadline bounds what is left."""

import re
import time
import unicodedata
from collections.abc import Iterator, Sequence

import re2  # type: ignore[import-untyped]

from foveal.errors import InputError

SECONDS = 5.0
_LARGEST_PROGRAM = 10_000
# One search cannot be interrupted, so a long line is searched in overlapping windows.
_WINDOW, _OVERLAP = 16_000, 4_000
_BATCH = 32
_WHOLE_TEXT_ANCHOR = re.compile(r"\\[Az]|\(\?\w*-")  # These would not match inside a batch.


def find(pattern: str, texts: Sequence[str]) -> dict[int, int]:
    """For each text that matches, its position and the character at which the match starts. Case is ignored."""
    search, deadline = _compile(pattern).search, time.monotonic() + SECONDS
    found = {}
    for position in _candidates(pattern, texts, deadline):
        data = _encoded(texts[position])
        for start in range(0, len(data) or 1, _WINDOW):
            _check(deadline)
            if match := search(data, start, start + _WINDOW + _OVERLAP):
                found[position] = len(data[: match.start()].decode(errors="ignore"))
                break
    return found


def _candidates(pattern: str, texts: Sequence[str], deadline: float) -> Iterator[int]:
    """A call costs more than a short line does, so lines are first ruled out in batches."""
    search = None if _WHOLE_TEXT_ANCHOR.search(pattern) else _compile(f"(?m){pattern}").search
    for start in range(0, len(texts), _BATCH):
        _check(deadline)
        batch = texts[start : start + _BATCH]
        if not search or sum(map(len, batch)) > _WINDOW or search(_encoded("\n".join(batch))):
            yield from range(start, start + len(batch))


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise InputError(f"The search took over {SECONDS:g} seconds. Give a simpler pattern or fewer lines.")


def _encoded(text: str) -> bytes:
    return unicodedata.normalize("NFC", text).encode()


def _compile(pattern: str) -> "re2._Regexp":
    options = re2.Options()
    options.case_sensitive, options.log_errors, options.never_capture = False, False, True
    try:
        compiled = re2.compile(_encoded(pattern), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")[:100]
        raise InputError(f"The pattern is not valid RE2, which has no lookaround or backreferences: {reason}") from None
    if compiled.programsize > _LARGEST_PROGRAM:
        raise InputError("The pattern is too large. Give a shorter one, with smaller repeat counts.")
    return compiled
