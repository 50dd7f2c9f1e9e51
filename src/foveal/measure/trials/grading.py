"""Turns replies into marks. Ids and phrases are compared, so no model judges another here.

A probe asks for one exact value, and `kind_of` tells what kind of miss an answer is. A suite asks in free words, and
`is_right` looks for phrases. In both, an answer that also names a wrong value fails, so hedging earns nothing.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal, TypeAlias, get_args

from foveal.measure.rates import Rate
from foveal.measure.trials import Marks

AnswerKind: TypeAlias = Literal["right", "neighbour", "abstained", "other"]
ANSWER_KINDS: tuple[AnswerKind, ...] = get_args(AnswerKind)
NEEDED = 0.9
"""The pass mark for what is needed, and for a control. It is Foveal's own convention."""

_NAME_LENGTH = 60
_ABSTENTION = re.compile(
    r"^\W*(none|null|n/a)?\W*$|\b(unknown|not (known|found|given|provided|available|stated|sure)|no record)\b"
    r"|\b(do not|don.t|cannot|can.t|unable to) (know|have|see|find|tell|say|determine)\b"
)
# A number keeps its decimals, so 2.1 is not found in 2.1.3. Scripts without spaces go character by character.
_WORD = re.compile(r"[^\W\u0e00-\u0e7f\u3040-\u9fff]+(?:\.\d+)*|\w")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


class Words:
    """A text to look for phrases in, whatever their case, punctuation, line breaks or JSON quoting."""

    def __init__(self, text: str) -> None:
        plain = _THOUSANDS.sub("", unicodedata.normalize("NFKC", text).replace("\\n", " ").casefold())
        self._words = f" {' '.join(_WORD.findall(plain))} "

    def __bool__(self) -> bool:
        return not self._words.isspace()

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


def fails_control(control: Rate) -> bool:
    """Whether the model misses too often with only what it needs, so that its other misses say nothing of context."""
    return control.value is not None and control.value < NEEDED


def itemised(metric: str, items: Iterable[tuple[str, bool]]) -> Marks:
    """A rate over named items, with a mark for each, so that a miss can be named."""
    rates: dict[str, Rate] = {metric: Rate()}
    for name, outcome in items:
        for key in (metric, f"{metric}: {name}"):
            rates[key] = rates.get(key, Rate()) + passed(outcome)
    return {**rates}


def overlap(stage: str, chosen: Collection[str], needed: Collection[str], label: Callable[[str], str] = str) -> Marks:
    """Choosing nothing has no precision, and a recall of zero. `label` names a record in the list of misses."""
    recall = itemised(f"{stage} recall", ((label(name), name in chosen) for name in sorted(set(needed))))
    return recall | itemised(f"{stage} precision", ((label(name), name in needed) for name in sorted(set(chosen))))


def quoted(text: str) -> str:
    """The start of a text, as the name of a miss."""
    return f"“{text[:_NAME_LENGTH]}{'…' * (len(text) > _NAME_LENGTH)}”"


def bare_ids(cited: Iterable[str]) -> set[str]:
    """Ids as models cite them: in brackets, as a passage of the record's file, or as a tool of an MCP server."""
    return {re.sub(r"^mcp__\w+?__|\.md(#.*)?$", "", each.strip("[]` ")) for each in cited} - {""}


def is_right(answer: str, right: Iterable[str], wrong: Iterable[str] | None = None) -> bool:
    words = Words(answer)
    return words.has_all(right) and not any(phrase in words for phrase in wrong or ())


def kind_of(answer: str, expected: str, neighbours: Iterable[str] = ()) -> AnswerKind:
    """`neighbours` are the values of the other records or facts."""
    answer, expected = _folded(answer), _folded(expected)
    rivals = {folded for each in neighbours if (folded := _folded(each)) in answer} - {expected}
    # Longest first, so that a value is not found inside another.
    known = [re.escape(each) for each in sorted({expected, *rivals}, key=len, reverse=True)]
    same_shape = re.sub(r"\d", r"\\d", re.escape(expected))
    named = set(re.findall(rf"(?<!\w)(?:{'|'.join([*known, same_shape])})(?!\w)", answer, re.ASCII))
    if named == {expected}:
        return "right"
    if named & rivals:
        return "neighbour"
    return "abstained" if not named and _ABSTENTION.search(answer) else "other"


def marks_for(kind: AnswerKind) -> Marks:
    """A rate for each kind of answer, and `invented` for both kinds of wrong one."""
    invented = passed(kind in ("neighbour", "other"))
    return {"invented": invented, **{each: passed(each == kind) for each in ANSWER_KINDS}}


def _folded(text: str) -> str:
    """Models compose accents and set hyphens as they like."""
    return re.sub("[\u2010-\u2015]", "-", unicodedata.normalize("NFKC", text).casefold())
