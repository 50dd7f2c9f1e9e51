"""What the sections of a handover share. Each is a function from the material and its room to lines."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from foveal.curate.history import History
from foveal.curate.plan import Plan
from foveal.curate.quoting import tool_name
from foveal.curate.turn import Turn
from foveal.lazy import cached_property
from foveal.meter.tokens import count_text
from foveal.signals.actions import Effect
from foveal.signals.segments import Segment


class Line(Struct, frozen=True):
    """Lines under one title stand in the order of what they are about."""

    about: Segment
    text: str
    tokens: int
    offset: int = -1
    """Where in it, for what came with a result and so follows the line for its call."""

    @classmethod
    def of(cls, about: Segment, text: str, offset: int = -1) -> "Line":
        return cls(about, text, count_text(text) + 1, offset)


class Material(Struct, frozen=True, dict=True):
    turn: Turn
    plan: Plan
    """The view that the handover joins."""
    summarised: int
    """How many messages the model's own summary stands for."""
    told: list[Line]
    """What the earlier sections have said."""

    @property
    def history(self) -> History:
        return self.turn.history

    @property
    def handles(self) -> bool:
        return self.turn.can_recall

    @cached_property
    def hides(self) -> Callable[[Segment], bool]:
        return self.turn.hides(self.plan)

    def effect(self, segment: Segment) -> Effect:
        declared, action = self.turn.effects.get(segment.tool), segment.action
        if declared == "reads":
            return "reads" if action.files or action.command else "asks"
        return declared or action.effect

    def is_event(self, result: Segment) -> bool:
        """Whether its call may have changed something other than a file, as a booking does."""
        return (
            bool(result.cause)
            and not (result.action.files or result.action.command)
            and self.effect(result) == "changes"
        )


def as_many_as_fit(lines: Iterable[Line], room: int) -> list[Line]:
    kept = []
    for line in lines:
        if (room := room - line.tokens) < 0:
            break
        kept.append(line)
    return kept


def stretch(results: Sequence[Segment], *, handles: bool) -> Line:
    """One line for a run of calls that there is no room to tell."""
    counts = Counter(map(tool_name, results))
    calls = ", ".join(f"{count} {tool}" for tool, count in counts.most_common(4)) + " and others" * (len(counts) > 4)
    span = "..".join(dict.fromkeys((results[0].handle, results[-1].handle)))
    return Line.of(results[0], f"[… calls not shown: {calls}{f'; recall {span}' * handles}]")


def tokens_in(lines: Sequence[Line]) -> int:
    return sum([line.tokens for line in lines])
