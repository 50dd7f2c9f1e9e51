"""BM25 over an inverted index that texts can join and leave."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from heapq import nlargest
from math import log, sqrt

from foveal.search.terms import terms
from foveal.search.words import EVERYDAY_WORDS

EVERYDAY = frozenset(terms(EVERYDAY_WORDS))

_SATURATION = 1.5
_LENGTH_WEIGHT = 0.3  # Low, because a longer note or description says more; it is seldom just wordier.
_ROOT = 5  # Letters that two forms of one word must share.
_MOST_RELATIVES = 50
_RELATIVE_WEIGHT, _EVERYDAY_WEIGHT = 0.6, 0.4
_MOST_POSTINGS = 20_000  # Past this many, only a shortlist is scored in full.
_SHORTLIST = 300
_SHORTLIST_TERMS = 48
_COMMON = 64  # A term is common if more than one text in this many holds it.


class Lexicon:
    def __init__(self) -> None:
        self._postings: dict[str, list[int]] = {}
        """For each term, one position for each time it occurs, in ascending order."""
        self._holders: Counter[str] = Counter()
        """How many texts hold each term."""
        self._families: defaultdict[str, list[str]] = defaultdict(list)
        """Terms by their first letters."""
        self._lengths: list[int] = []
        self._size = self._total_length = 0
        self._masks: dict[str, int] = {}
        """For common terms that were searched for, an integer with a byte set for each text that holds them."""

    def __len__(self) -> int:
        return self._size

    def add(self, text: str) -> int:
        position, found, postings = len(self._lengths), terms(text), self._postings
        for term in found:
            try:
                postings[term].append(position)
            except KeyError:
                postings[term] = [position]
                if len(term) >= _ROOT and term.isalpha():
                    self._families[term[:_ROOT]].append(term)
        self._holders.update(set(found))
        self._lengths.append(len(found))
        self._changed(found, +1)
        return position

    def remove(self, position: int, text: str) -> None:
        found = terms(text)
        for term in set(found):
            postings = self._postings[term]
            del postings[bisect_left(postings, position) : bisect_right(postings, position)]
            self._holders[term] -= 1
        self._changed(found, -1)

    def weigh(self, query: str) -> dict[str, float]:
        """What each term is worth. One mention of a term that only one text holds is worth 1."""
        weights: dict[str, float] = {}
        for term, count in Counter(terms(query)).items():
            if self._holders[term]:
                weights[term] = sqrt(count) * self._rarity(term) * (_EVERYDAY_WEIGHT if term in EVERYDAY else 1)
            else:
                for relative in self._relatives(term):
                    weights.setdefault(relative, _RELATIVE_WEIGHT * self._rarity(relative))
        return weights

    def best(self, weights: Mapping[str, float], count: int) -> dict[int, float]:
        """The highest scores by position, best first."""
        if sum(len(self._postings[term]) for term in weights) > _MOST_POSTINGS:
            scores = self.score(weights, self._shortlist(weights, max(count, _SHORTLIST)))
        else:
            scores = self._sum((weight, Counter(self._postings[term])) for term, weight in weights.items())
        return {position: scores[position] for position in nlargest(count, sorted(scores), key=scores.__getitem__)}

    def score(self, weights: Mapping[str, float], positions: Iterable[int]) -> dict[int, float]:
        positions = list(positions)
        return self._sum((weight, self._counts(term, positions)) for term, weight in weights.items())

    def mentions(self, wanted: Iterable[str], position: int) -> Counter[str]:
        """How often this text holds each of these terms."""
        return Counter({term: count for term in wanted for count in self._counts(term, [position]).values()})

    def _changed(self, found: list[str], sign: int) -> None:
        self._size += sign
        self._total_length += sign * len(found)
        if self._masks:
            for term in found:
                self._masks.pop(term, None)

    def _rarity(self, term: str) -> float:
        return log((self._size + 1) / (self._holders[term] + 0.5)) / log((self._size + 1) / 1.5)

    def _relatives(self, term: str) -> list[str]:
        """Other forms of a word that no text holds, such as a plural in a language that is not stemmed."""
        return [
            other
            for other in self._families.get(term[:_ROOT], ())[:_MOST_RELATIVES]
            if self._holders[other] and other.startswith(term[: min(len(term), len(other)) - 1])
        ]

    def _sum(self, matches: Iterable[tuple[float, Mapping[int, int]]]) -> dict[int, float]:
        scores: defaultdict[int, float] = defaultdict(float)
        lengths, base = self._lengths, _SATURATION * (1 - _LENGTH_WEIGHT)
        slope = _SATURATION * _LENGTH_WEIGHT * self._size / (self._total_length or 1)
        for weight, counts in matches:
            ceiling = weight * (1 + _SATURATION)
            for position, count in counts.items():
                scores[position] += ceiling * count / (count + base + slope * lengths[position])
        return scores

    def _counts(self, term: str, positions: list[int]) -> dict[int, int]:
        postings = self._postings[term]
        return {
            position: end - bisect_left(postings, position, 0, end)
            for position in positions
            if postings[(end := bisect_right(postings, position)) - 1] == position
        }

    def _shortlist(self, weights: Mapping[str, float], count: int) -> list[int]:
        """The texts that hold the greatest weight of the query's terms.

        Each text gets one byte of a long integer, so a common term is added to every text's total in one step.
        The weights are scaled to sum to at most 255, so that no byte carries into the next.
        """
        chosen = nlargest(_SHORTLIST_TERMS, weights, key=weights.__getitem__)
        scale = (255 - len(chosen)) / sum(weights[term] for term in chosen)
        rare, common = bytearray(len(self._lengths)), 0
        for term in chosen:
            points = 1 + int(scale * weights[term])
            if self._holders[term] * _COMMON > len(rare):
                common += points * self._mask(term)
            else:
                for position in set(self._postings[term]):
                    rare[position] += points
        totals = (common + int.from_bytes(rare, "little")).to_bytes(len(rare), "little")
        found: list[int] = []
        for total in range(255, 0, -1):
            position = -1
            while len(found) < count and (position := totals.find(total, position + 1)) >= 0:
                found.append(position)
        return found

    def _mask(self, term: str) -> int:
        if term not in self._masks:
            marks = bytearray(len(self._lengths))
            for position in self._postings[term]:
                marks[position] = 1
            self._masks[term] = int.from_bytes(marks, "little")
        return self._masks[term]
