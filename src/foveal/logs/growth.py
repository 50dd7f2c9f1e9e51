"""Builds the recordings of one agent's session from the front, for clients that also rewind and rewrite it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from foveal.logs.billing import side_calls
from foveal.logs.loose import API, size_of
from foveal.logs.recording import Gap, RecordedCall, Recording
from foveal.logs.tree import Turn, unfold
from foveal.wire.model import Message

OTHER_CALLS = "other calls"
"""The agent that is named for calls that were billed and left nothing in the history, such as retries."""


class Growth:
    def __init__(self) -> None:
        self.tip: Turn | None = None
        """What the next turn follows. Move it back to start a branch."""
        self.summaries: set[str] = set()
        """The texts that the client wrote in place of history, where the log does not frame them as such."""
        self._turns: list[Turn] = []
        self._side: dict[str, list[RecordedCall]] = {}

    def add(self, messages: Iterable[Message], call: RecordedCall | None = None) -> Turn:
        """With a call, the first message is its reply."""
        said = list(messages)
        if call and said and said[0].role != "assistant":
            self.add([], call)
            call = None
        self.tip = Turn(self.tip, said, call)
        self._turns.append(self.tip)
        return self.tip

    def add_side_call(self, agent: str, call: RecordedCall) -> None:
        """A call whose prompt the log does not hold. Without usage there is nothing to say of it."""
        if call.usage:
            self._side.setdefault(agent, []).append(call)

    def history(self) -> list[Message]:
        return [message for turn in (self.tip.lineage() if self.tip else ()) for message in turn.messages]

    def compact(self, messages: Iterable[Message] = ()) -> Turn:
        """The client replaced its history with a shorter one, which starts with these."""
        before, self.tip = self.tip, None
        root = self.add(messages)
        root.compacts = before
        return root

    def rewrite(self, messages: Sequence[Message]) -> None:
        """The client replaced its history, which is a compaction only if it got shorter."""
        if size_of(messages) >= size_of(self.history()):
            self.tip = None
        self.compact(messages)

    def recordings(self, name: str, source: str, *, agent: str = "", project: str = "") -> list[Recording]:
        blank = Recording(name, source, API, (), (), agent=agent, project=project, summaries=frozenset(self.summaries))
        return [*unfold(self._turns, blank), *(side_calls(blank, who, calls) for who, calls in self._side.items())]


def noting(recordings: Iterable[Recording], *gaps: Gap | None) -> list[Recording]:
    return [replace(each, gaps=(*each.gaps, *filter(None, gaps))) for each in recordings]
