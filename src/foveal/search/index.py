"""The one search: texts ranked by the words they share with a query and, given an embedder, by meaning too."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from math import log, sqrt
from typing import TYPE_CHECKING

from msgspec import Struct

from foveal.search.terms import terms

if TYPE_CHECKING:
    from foveal.search.meanings import Meanings

_CANDIDATES = 30  # From each of the two rankings.
_WORDS_WEIGHT = 0.8  # The most that shared words can add to a cosine.
_USUAL_COSINE, _CHANCE_COSINE = 0.1, 0.15  # What unrelated texts often reach, and seldom pass.
_STRONG, _FAINT, _FAINT_WITH_MEANING = 0.5, 0.2, 0.3  # Shares of the best score.
_FRONT = 0.05  # The share of texts that count as leading.

# These seldom name a subject, though in a small collection they can be as rare as a word that does.
_EVERYDAY_WORDS = """able actually after again all already always another anything around back before best better big
    both come day different each else enough even ever every everything few first get give good got great help keep
    kind know last let like little long look lot make many maybe more most much must never new next now off often okay
    old once one only other out over own part put quite really right same say see seem several since small something
    soon still sure take tell thank thing think three through time today try two under until up use usual way week
    well without work year yes yet"""
_EVERYDAY = frozenset(terms(_EVERYDAY_WORDS))

_SATURATION = 1.5
_LENGTH_WEIGHT = 0.3  # Low, because a longer note or description says more; it is seldom just wordier.
_ROOT = 5  # Letters that two forms of one word must share.
_MOST_RELATIVES = 50
_RELATIVE_WEIGHT, _EVERYDAY_WEIGHT = 0.6, 0.4
_MOST_POSTINGS = 20_000  # Past this many, only a shortlist is scored in full.
_SHORTLIST = 300
_SHORTLIST_TERMS = 48
_COMMON = 64  # A term is common if more than one text in this many holds it.


class Ranked(Struct, frozen=True):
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

    def search(self, query: str, limit: int) -> list[Ranked]:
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

    def _without_weak(self, scores: Mapping[int, float], weights: Mapping[str, float], limit: int) -> list[Ranked]:
        """A hit stays if it is nearly as good as the best, or names a subject of the query more than better hits do.

        Coming second of a thousand texts is evidence, and second of ten is not. So the bar rises with the share of
        all texts that rank above the hit.
        """
        hits: list[Ranked] = []
        subjects, best = weights.keys() - _EVERYDAY, max(scores.values(), default=0)
        # A true match scores by meaning too, so there a shared word alone is less of a reason.
        floor = max(0, best * (_FAINT_WITH_MEANING if self._meanings else _FAINT))
        covered: Counter[str] = Counter()
        for rank, (position, score) in enumerate(sorted(scores.items(), key=lambda item: (-item[1], item[0]))):
            if len(hits) == limit or score <= floor:
                break
            mentions = self._lexicon.mentions(subjects, position)
            if mentions - covered or score >= _STRONG * best * min(1, rank / (_FRONT * len(self._lexicon))):
                hits.append(Ranked(position, score))
                covered |= mentions
        return hits


class Lexicon:
    """BM25 over an inverted index that texts can join and leave."""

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
                weights[term] = sqrt(count) * self._rarity(term) * (_EVERYDAY_WEIGHT if term in _EVERYDAY else 1)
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
