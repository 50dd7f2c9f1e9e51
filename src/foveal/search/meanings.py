"""How close in meaning texts are to a query. This is the only part of search that needs numpy."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

import numpy as np

Embedder: TypeAlias = Callable[[str], bytes]
"""Text to a float32 vector of length one, or of length zero for text that the model cannot read."""

_BATCH = 256
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n+")
_FEWEST_WORDS, _MOST_SENTENCES = 4, 10
_ONE_SUBJECT, _MOST_READ, _DILUTION = 150, 1_200, 0.15  # Characters, characters, and an exponent.


class Meanings:
    """One vector for each position of an index, made when a search first needs it.

    While more than `most_to_embed` characters await embedding, a search embeds only the texts that matched its words.
    `keep` is handed the new vectors, by position, so that the owner can store them.
    """

    def __init__(
        self, embed: Embedder, most_to_embed: float, keep: Callable[[Mapping[int, bytes]], None] | None = None
    ) -> None:
        self._embed, self._most_to_embed, self._keep = embed, most_to_embed, keep
        self._vectors = np.zeros((0, 0), np.float32)
        self._size = 0
        self._waiting: dict[int, str] = {}
        self._waiting_length = 0

    def add(self, position: int, text: str, vector: bytes | None) -> None:
        self._size = position + 1
        if vector:
            self._place(position, text, vector)
        else:
            self._waiting[position] = text
            self._waiting_length += len(text)

    def remove(self, position: int) -> None:
        self._waiting_length -= len(self._waiting.pop(position, ""))
        self._vectors[position : position + 1] = 0

    def closeness(self, query: str, matched: Collection[int], count: int) -> dict[int, float]:
        """The cosine of each matched text, and of the `count` closest."""
        due = [*self._waiting] if self._waiting_length <= self._most_to_embed else [*self._waiting.keys() & matched]
        for start in range(0, len(due), _BATCH):
            self._catch_up(due[start : start + _BATCH])
        wanted, *sentences = (np.frombuffer(self._embed(text), np.float32) for text in (query, *_sentences(query)))
        self._make_room(len(wanted))
        # einsum keeps to one thread. A threaded product stalls for milliseconds when the cores are busy.
        cosines = np.einsum("ij,j->i", self._vectors[: self._size], wanted)
        closest = np.argpartition(-cosines, count)[:count].tolist() if count < self._size else range(self._size)
        found = [*matched, *closest]
        if sentences:  # A long message asks in one sentence, and the whole only sets the scene.
            cosines[found] = (cosines[found] + np.einsum("ij,kj->ik", self._vectors[found], sentences).max(axis=1)) / 2
        return dict(zip(found, cosines[found].tolist(), strict=True))

    def _catch_up(self, positions: list[int]) -> None:
        made = {position: self._embed(self._waiting[position]) for position in positions}
        for position, vector in made.items():
            self._waiting_length -= len(text := self._waiting.pop(position))
            self._place(position, text, vector)
        if self._keep:
            self._keep(made)

    def _place(self, position: int, text: str, vector: bytes) -> None:
        """A long text's vector averages several subjects and is less close to any one, so it is lengthened a little."""
        row = np.frombuffer(vector, np.float32)
        self._make_room(len(row))
        self._vectors[position] = row * (min(max(len(text), _ONE_SUBJECT), _MOST_READ) / _ONE_SUBJECT) ** _DILUTION

    def _make_room(self, width: int) -> None:
        if len(self._vectors) < self._size:
            grown = np.zeros((self._size * 3 // 2, width), np.float32)
            grown[: len(self._vectors), : self._vectors.shape[1]] = self._vectors
            self._vectors = grown


def _sentences(query: str) -> list[str]:
    """Nothing if there is just one, or so many that this is a pasted document."""
    sentences = [each for each in _SENTENCE_END.split(query) if len(each.split()) >= _FEWEST_WORDS]
    return sentences if 1 < len(sentences) <= _MOST_SENTENCES else []
