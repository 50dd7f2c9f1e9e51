"""Searching with a pattern that a model wrote.

The engine is Rust's `regex`, which never backtracks and comes inside pydantic-core. It says only whether a text
matches, so the place of a match is found by halving. A deadline bounds what is left.
"""

import math
import re
import time
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from foveal.errors import InputError

SECONDS = 5.0
_LARGEST_UNROLLED = 5_000
# One search cannot be interrupted, so a long line is searched in overlapping windows.
_WINDOW, _OVERLAP = 16_000, 4_000
_BATCH = 32
_WHOLE_TEXT_ANCHOR = re.compile(r"\\[Az]|\(\?\w*-")  # These would not match inside a batch.
_BRACE = re.compile(r"\\[pPxu]\{|\\.|\{\d+(?:,\d*)?\}|(\{)", re.DOTALL)  # The group is one that means itself.
_COUNT = re.compile(r"(\)?)\{(?:\d+,)?0*(\d{1,9})\d*,?\}")


class Pattern:
    """Ignores case. All the searches with one `Pattern` share one allowance of time."""

    def __init__(self, pattern: str) -> None:
        self._source = _BRACE.sub(lambda found: r"\{" if found[1] else found[0], _normal(pattern))
        if _unrolled(self._source) > _LARGEST_UNROLLED:
            raise InputError("The pattern is too large. Give a shorter one, with smaller repeat counts.")
        _compile(self._source)  # Alone, since inside a group `a)(b` would pass.
        self._seconds = SECONDS

    def find(self, texts: Sequence[str]) -> Iterator[int]:
        """The positions of the texts that match."""
        # A call costs more than a short line does, so lines are first ruled out in batches.
        in_batch = None if _WHOLE_TEXT_ANCHOR.search(self._source) else _compile(f"(?m){self._source}")
        for first in range(0, len(texts), _BATCH):
            batch = [_normal(text) for text in texts[first : first + _BATCH]]
            if not in_batch or sum(map(len, batch)) > _WINDOW or self._timed(in_batch, "\n".join(batch)):
                yield from (first + at for at, text in enumerate(batch) if self._window(text) is not None)

    def start(self, text: str) -> int:
        """Where the first match to end starts, at its shortest. Zero if there is none."""
        if (first := self._window(text := _normal(text))) is None:
            return 0
        ends = range(first, min(first + _WINDOW + _OVERLAP, len(text)))
        end = first + bisect_left(ends, True, key=lambda end: self._within(text, first, end))
        return first + bisect_left(range(first + 1, end + 1), True, key=lambda at: not self._within(text, at, end))

    def _window(self, text: str) -> int | None:
        """The start of the first window that holds a match."""
        starts = range(0, len(text) or 1, _WINDOW)
        return next((start for start in starts if self._within(text, start, start + _WINDOW + _OVERLAP)), None)

    def _within(self, text: str, start: int, end: int) -> bool:
        """The character on either side is searched too, so that `^`, `$` and `\\b` do not take a cut for an end."""
        before, after = "(?s:.)" * (start > 0), "(?s:.)" * (end < len(text))
        return self._timed(_compile(f"{before}(?:{self._source}){after}"), text[max(start - 1, 0) : end + 1])

    def _timed(self, matches: Callable[[str], bool], text: str) -> bool:
        if self._seconds <= 0:
            raise InputError(f"The search took over {SECONDS:g} seconds. Give a simpler pattern or fewer lines.")
        began = time.perf_counter()
        found = matches(text)
        self._seconds -= time.perf_counter() - began
        return found


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _unrolled(pattern: str) -> int:
    """At least its length with every counted repeat written out, which is what one character of text can cost."""
    counts = [(bool(group), int(count) or 1) for group, count in _COUNT.findall(pattern[:_LARGEST_UNROLLED])]
    flat = len(pattern) + sum(count for of_group, count in counts if not of_group)
    return flat * math.prod(count for of_group, count in counts if of_group)


@lru_cache(maxsize=8)
def _compile(pattern: str) -> Callable[[str], bool]:
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        return SchemaValidator(core_schema.str_schema(pattern=f"(?i){pattern}")).isinstance_python
    except SchemaError as error:
        reason = str(error).splitlines()[-1].strip()[:100]
        raise InputError(f"The pattern cannot be used. It may have no lookaround or backreference: {reason}") from None
