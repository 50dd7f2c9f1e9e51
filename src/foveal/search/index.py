"""The one search: BM25 over texts, with weak matches left out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import nlargest
from math import log

from msgspec import Struct

from foveal.search.terms import terms

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75
_WEAK = 0.3


class Hit(Struct, frozen=True):
    position: int
    score: float


class Index:
    def __init__(self, texts: Sequence[str]) -> None:
        self._postings: defaultdict[str, list[int]] = defaultdict(list)
        self._lengths: list[int] = []
        for position, text in enumerate(texts):
            found = terms(text)
            self._lengths.append(len(found))
            for term in found:
                self._postings[term].append(position)

    def search(self, query: str, limit: int) -> list[Hit]:
        """Best first. `limit` is a ceiling: weak matches are left out."""
        scores: defaultdict[int, float] = defaultdict(float)
        size, total = len(self._lengths), sum(self._lengths)
        for term in dict.fromkeys(terms(query)):
            counts = Counter(self._postings.get(term, ()))
            rarity = log(1 + (size - len(counts) + 0.5) / (len(counts) + 0.5))
            for position, count in counts.items():
                length = 1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * self._lengths[position] * size / total
                scores[position] += rarity * count / (count + _SATURATION * length)
        best = nlargest(limit, scores, key=scores.__getitem__)
        return [Hit(position, scores[position]) for position in best if scores[position] >= _WEAK * scores[best[0]]]
