"""What every grader is made of. Ids and phrases are compared; no model judges another."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias
from unicodedata import normalize

from foveal.measure.rates import Rate

Marks: TypeAlias = dict[str, Rate | float]
"""One trial's result for each metric that applies to it."""

# A number keeps its decimals, so 2.1 is not found in 2.1.3. Scripts without spaces go character by character.
_WORD = re.compile(r"[^\W\u0e00-\u0e7f\u3040-\u9fff]+(?:\.\d+)*|\w")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


class Words:
    """A text to look for phrases in, whatever their case, punctuation, line breaks or JSON quoting."""

    def __init__(self, text: str) -> None:
        plain = _THOUSANDS.sub("", normalize("NFKC", text).replace("\\n", " ").casefold())
        self._words = f" {' '.join(_WORD.findall(plain))} "

    def __contains__(self, phrase: str) -> bool:
        return Words(phrase)._words in self._words

    def has_all(self, phrases: Iterable[str]) -> bool:
        return all(phrase in self for phrase in phrases)

    def shown(self, records: Mapping[str, str]) -> set[str]:
        """The records that have a line here. A first line with more below is a title, and does not count."""
        lines = {name: [line for line in text.split("\n") if _WORD.search(line)] for name, text in records.items()}
        bodies = {name: set(each[1:] or each) for name, each in lines.items()}
        uses = Counter(line for body in bodies.values() for line in body)
        own = {name: {line for line in body if uses[line] == 1} or body for name, body in bodies.items()}
        return {name for name, body in own.items() if any(line in self for line in body)}


def passed(outcome: bool) -> Rate:
    return Rate.of([outcome])


def is_right(answer: str, right: Iterable[str], wrong: Iterable[str] | None = None) -> bool:
    """An answer that also names a wrong value is a hedge, and fails."""
    words = Words(answer)
    return words.has_all(right) and not any(phrase in words for phrase in wrong or ())


def overlap(stage: str, chosen: Collection[str], needed: Collection[str]) -> Marks:
    """Choosing nothing has no precision, and a recall of zero."""
    return {
        f"{stage} recall": Rate.of(each in chosen for each in set(needed)),
        f"{stage} precision": Rate.of(each in needed for each in set(chosen)),
    }


def bare_ids(cited: Iterable[str]) -> set[str]:
    """Ids as models cite them: in brackets, as a passage of the record's file, or as a tool of an MCP server."""
    return {re.sub(r"^mcp__\w+?__|\.md(#.*)?$", "", each.strip("[]` ")) for each in cited} - {""}
