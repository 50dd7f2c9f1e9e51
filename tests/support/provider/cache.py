"""The providers' prompt caches."""

from collections.abc import Sequence

from .prompt import Point

LOOK_BACK = 20


class Cache:
    """Each method takes a prompt's points, and returns the tokens read from the cache and written to it."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[float, int]] = {}  # prefix: (last used, lifetime)

    def marked(self, points: Sequence[Point], minimum: int, now: float) -> tuple[int, int]:
        """Entries exist only where a marker stood, and each marker looks back a short way for one."""
        marks = [index for index, point in enumerate(points) if point.lifetime and point.tokens >= minimum]
        read = self._read([point for mark in marks for point in points[max(0, mark - LOOK_BACK) : mark + 1]], now)
        self._entries.update({points[mark].prefix: (now, points[mark].lifetime) for mark in marks})
        return read, (points[marks[-1]].tokens - read if marks else 0)

    def automatic(self, points: Sequence[Point], now: float) -> tuple[int, int]:
        """Any prefix seen lately is a hit, in steps of 128 tokens. Writing is free."""
        eligible = [point for point in points if point.tokens >= 1024]
        read = self._read(eligible, now)
        self._entries.update(dict.fromkeys((point.prefix for point in eligible), (now, 300)))
        return read // 128 * 128, 0

    def _read(self, points: Sequence[Point], now: float) -> int:
        longest = 0
        for point in points:
            used, lifetime = self._entries.get(point.prefix, (0, 0))
            if lifetime and now - used <= lifetime:
                self._entries[point.prefix] = (now, lifetime)
                longest = max(longest, point.tokens)
        return longest
