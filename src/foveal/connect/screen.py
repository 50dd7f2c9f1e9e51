"""Looking at a streamed call before the client does, in case it has to be held back."""

from collections.abc import Collection

from foveal.wire.reply import Reply
from foveal.wire.sse import Event

_SILENCE = 50  # Events.


class Screen:
    """From the first event that names one of the tools, the rest of a round waits here."""

    def __init__(self, scout: Reply, tools: Collection[str]) -> None:
        self.scout = scout
        """Puts the round together, for nobody to see."""
        self.waiting: list[Event] = []
        self._names = [f'"{tool}"'.encode() for tool in tools]
        self._is_holding, self._heard = False, 0

    def is_silent(self) -> bool:
        """True once for every so many events that wait."""
        if is_silent := len(self.waiting) - self._heard >= _SILENCE:
            self._heard = len(self.waiting)
        return is_silent

    def passes(self, event: Event) -> bool:
        self.scout.feed(event)
        # A stream's opening may repeat the request, with its list of tools.
        self._is_holding |= self.scout.spoke and any(name in event.raw for name in self._names)
        if self._is_holding:
            self.waiting.append(event)
        return not self._is_holding
