"""Cues in prose: the words by which a request points at something, and the sentences that settle something."""

import re
from bisect import bisect_left
from collections import Counter
from itertools import islice, pairwise

from foveal.search.terms import terms

_MOST_CUES, _MOST_HITS = 24, 12
# Decisions, rules, promises, dead ends and findings. The phrases are English; amounts and addresses are any language.
_FIRM = (
    *("decided", "decision", "agreed", "we chose", "i chose", "settled on", "going with", "approved", "goal"),
    *("objective", "constraint", "requirement", "must not", "must never", "must stay", "must be", "not allowed"),
    *("blocker", "blocked", "waiting on", "waiting for", "deadline", "promise", "guarantee", "refund", "root cause"),
    *("ruled out", "dead end", "tried", "did not work", "didn't work", "did not help", "didn't help", "did not fix"),
    *("failed approach", "abandon", "plan:", "plan is", "next step", "remember", "important:", "rule:", "source:"),
)
_SOFT = (
    *("must ", "never ", "always ", "do not ", "don't ", "cannot ", "can't ", "turns out", "caused by", "because"),
    *("the cause", "the problem is", "the issue is", "the bug is", "the fix", "we will", "we'll", "failed", "note:"),
    *("confirmed", "only if", "at most", "no more than", "http://", "https://"),
)
_ROUTINE_LINES, _ROUTINE_VARIETY, _ODD_WORDS, _MOST_ODD = 10, 0.3, 4, 4
_TO_LETTERS = bytes(byte if byte == 10 or 97 <= byte <= 122 else 32 for byte in range(256))
_AMOUNT = re.compile(r"[$€£¥] ?\d|\.\d\d(?![\d.a-z])")
_SENTENCE_END = re.compile(r"[.!?](\s+)(?=[^a-z\s])|[。！？]()|(\n)")


def cue_words(text: str) -> list[str]:
    """The stems of a request's words, taken from both ends of a long one. A stem is found by plain substring search."""
    stems = dict.fromkeys(terms(text if len(text) < 1_000 else f"{text[-500:]} {text[:500]}"))
    # Stemming turns a final y into i, which the original does not contain.
    usable = (stem.removesuffix("i") for stem in stems if len(stem) > 3 or not stem.isascii())
    return list(islice(filter(None, usable), _MOST_CUES))


def offsets_of(cue: str, folded: str) -> list[int]:
    """Where a cue occurs in lower-case text, unless it occurs so often that it points at nothing."""
    found: list[int] = []
    at = folded.find(cue)
    while at >= 0 and len(found) <= _MOST_HITS:
        found.append(at)
        at = folded.find(cue, at + len(cue))
    return found if len(found) <= _MOST_HITS else []


def firm_offsets(folded: str) -> list[int]:
    return [at for phrase in _FIRM if phrase in folded for at in offsets_of(phrase, folded)]


def odd_lines(folded: str) -> list[int]:
    """In output whose lines are mostly alike, such as a log or a table, where the few that are not begin."""
    if folded.count("\n") < _ROUTINE_LINES:
        return []
    letters = folded.encode("ascii", "replace").translate(_TO_LETTERS).decode()
    words = letters.split()
    counts = Counter(words)
    if len(counts) > _ROUTINE_VARIETY * len(words):
        return []
    rare = {word for word, count in counts.items() if count == 1 and len(word) > 2}
    odd, offset = [], 0
    for line in letters.split("\n") if rare else ():
        if len(rare.intersection(line.split())) >= _ODD_WORDS:
            odd.append(offset)
        offset += len(line) + 1
    return odd if len(odd) <= _MOST_ODD else []


def statements(text: str, folded: str) -> list[tuple[int, int, int]]:
    """The sentences that settle something: the start and end of each, and how firmly it does."""
    soft = [at for phrase in _SOFT if phrase in folded for at in offsets_of(phrase, folded)]
    offsets = sorted(2 * (firm_offsets(folded) + [amount.start() for amount in _AMOUNT.finditer(text)]) + soft)
    if not offsets:
        return []
    weighed = ((start, end, bisect_left(offsets, end) - bisect_left(offsets, start)) for start, end in sentences(text))
    return [sentence for sentence in weighed if sentence[2]]


def sentences(text: str) -> list[tuple[int, int]]:
    breaks = [(0, 0), *(end.span(end.lastindex or 0) for end in _SENTENCE_END.finditer(text)), (len(text), len(text))]
    return [(before[1], after[0]) for before, after in pairwise(breaks) if after[0] > before[1]]
