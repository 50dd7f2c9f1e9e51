"""A request's list of items, seen as messages."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeAlias

from foveal.wire.model import Json

Unit: TypeAlias = tuple[Json, ...]
"""The wire items of one `Message`."""


class Units(Sequence[Unit]):
    """No unit is made until it is asked for: thousands held on every call would keep the garbage collector busy."""

    def __init__(self, items: Sequence[Json], edges: Sequence[int]) -> None:
        """`edges` holds where each unit begins, and then where the last one ends."""
        self._items, self.edges = items, edges

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: int) -> Unit:  # type: ignore[override]
        index = range(len(self))[index]
        return tuple(self._items[self.edges[index] : self.edges[index + 1]])

    def __iter__(self) -> Iterator[Unit]:
        items, edges = self._items, self.edges
        if edges[-1] - edges[0] == len(self):
            return zip(islice(items, edges[0], edges[-1]))
        return map(tuple, map(items.__getitem__, map(slice, edges, edges[1:])))

    def between(self, start: int, end: int | None = None) -> "Units":
        return Units(self._items, self.edges[start : None if end is None else max(start, end) + 1])

    @property
    def items(self) -> Sequence[Json]:
        return self._items[self.edges[0] : self.edges[-1]]
