"""The one search: texts ranked by the words they share with a query and, given an embedder, by meaning too."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import sqrt
from typing import TYPE_CHECKING

from msgspec import Struct

from foveal.search.lexical import EVERYDAY, Lexicon
from foveal.search.terms import terms

if TYPE_CHECKING:
    from foveal.search.meanings import Meanings

_CANDIDATES = 30  # From each of the two rankings.
_WORDS_WEIGHT = 0.8  # The most that shared words can add to a cosine.
_USUAL_COSINE, _CHANCE_COSINE = 0.1, 0.15  # What unrelated texts often reach, and seldom pass.
_STRONG, _FAINT, _FAINT_WITH_MEANING = 0.5, 0.2, 0.3  # Shares of the best score.
_FRONT = 0.05  # The share of texts that count as leading.


class Hit(Struct, frozen=True):
    position: int
    score: float
    """Positive, and comparable only within one search."""


class Index:
    """Texts are known by position, in the order they were added. The caller serialises its threads."""

    def __init__(self, texts: Sequence[str] = (), meanings: "Meanings | None" = None) -> None:
        self._lexicon, self._meanings = Lexicon(), meanings
        for text in texts:
            self.add(text)

    def add(self, text: str, gist: str | None = None, vector: bytes | None = None) -> int:
        """Returns the text's position. Its meaning is `vector` if known, else that of `gist`, else its own."""
        position = self._lexicon.add(text)
        if self._meanings:
            self._meanings.add(position, gist or text, vector)
        return position

    def remove(self, position: int, text: str) -> None:
        """`text` is what was added there. Other texts keep their positions."""
        self._lexicon.remove(position, text)
        if self._meanings:
            self._meanings.remove(position)

    def search(self, query: str, limit: int) -> list[Hit]:
        """Best first. `limit` is a ceiling: weak matches are left out."""
        if limit < 1 or not self._lexicon or not (query_terms := len(set(terms(query)))):
            return []
        weights, count = self._lexicon.weigh(query), max(limit, _CANDIDATES)
        scores = self._lexicon.best(weights, count)
        if self._meanings:
            scores = self._blend(self._meanings.closeness(query, scores, count), weights, query_terms)
        return self._without_weak(scores, weights, limit)

    def _blend(self, cosines: Mapping[int, float], weights: Mapping[str, float], query_terms: int) -> dict[int, float]:
        """A text's score is its cosine above the usual, plus a bounded share for its words."""
        words, scores = self._lexicon.score(weights, cosines), {}
        for position, cosine in cosines.items():
            if (shared := words.get(position, 0)) or cosine > _CHANCE_COSINE:
                # One shared word is good evidence in a short query, and little in a long one.
                scores[position] = cosine - _USUAL_COSINE + _WORDS_WEIGHT * shared / (shared + sqrt(query_terms))
        return scores

    def _without_weak(self, scores: Mapping[int, float], weights: Mapping[str, float], limit: int) -> list[Hit]:
        """A hit stays if it is nearly as good as the best, or names a subject of the query more than better hits do.

        Coming second of a thousand texts is evidence, and second of ten is not. So the bar rises with the share of
        all texts that rank above the hit.
        """
        hits: list[Hit] = []
        subjects, best = weights.keys() - EVERYDAY, max(scores.values(), default=0)
        # A true match scores by meaning too, so there a shared word alone is less of a reason.
        floor = max(0, best * (_FAINT_WITH_MEANING if self._meanings else _FAINT))
        covered: Counter[str] = Counter()
        for rank, (position, score) in enumerate(sorted(scores.items(), key=lambda item: (-item[1], item[0]))):
            if len(hits) == limit or score <= floor:
                break
            mentions = self._lexicon.mentions(subjects, position)
            if mentions - covered or score >= _STRONG * best * min(1, rank / (_FRONT * len(self._lexicon))):
                hits.append(Hit(position, score))
                covered |= mentions
        return hits
