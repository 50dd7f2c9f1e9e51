"""A conversation's messages, and what follows from them as a whole.

Each call brings a new history that is the last one and a little more. So whatever takes a pass over all of it is a
fold, which the next history inherits and extends.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import inf
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from foveal.curate.entry import Entry
from foveal.lazy import cached_property
from foveal.signals.bindings import Bindings
from foveal.signals.clients import HELD_BACK
from foveal.signals.segments import Segment
from foveal.signals.speakers import Kind

T = TypeVar("T")
_Folds: TypeAlias = dict[object, tuple[int, Any]]
"""For each step, how many messages it has taken in, and its value."""
_ACTION = re.compile(r"```|</\w+>|^Action\b", re.MULTILINE)
_LONGEST_OPENING = 8
_INDEX = attrgetter("index")


class Outline(Struct, frozen=True):
    """What a cut must know of a whole history, oldest first. Histories share it, so `plus` copies what it changes."""

    by_kind: dict[Kind, list[Segment]] = {}
    by_tool: dict[str, list[Segment]] = {}
    """The results. Those of calls that Foveal held back are under the notice that it gave."""
    answers: dict[Segment, Segment] = {}
    """Each reply that the user answered, with that answer."""
    last_reply: Segment | None = None
    """The reply that the user would answer by speaking next."""
    boundaries: list[int] = []
    opened: dict[str, int] = {}
    """Where each call was made, by its id."""
    lingering: dict[str, tuple[int, float]] = {}
    """The calls that stayed open while the conversation went on: where each was made, and where it ended if it has."""
    uncuttable: list[Entry] = []
    """Instructions and the provider's own state."""

    def plus(self, entries: Sequence[Entry]) -> "Outline":
        by_kind = defaultdict(list, {kind: [*segments] for kind, segments in self.by_kind.items()})
        by_tool, results = dict(self.by_tool), defaultdict[str, list[Segment]](list)
        answers, reply = dict(self.answers), self.last_reply
        for segment in (segment for entry in entries for segment in entry.segments):
            by_kind[segment.kind].append(segment)
            if segment.kind == "result":
                results[HELD_BACK if segment.text.startswith(HELD_BACK) else segment.tool].append(segment)
            if segment.kind == "user" and reply:
                answers[reply] = segment
            if segment.kind not in ("system", "notice", "media"):
                reply = segment if segment.kind == "reply" else None
        by_tool |= {tool: [*by_tool.get(tool, ()), *new] for tool, new in results.items()}
        uncuttable = [
            *self.uncuttable,
            *(each for each in entries if each.role == "system" or each.traits.is_compaction),
        ]
        return Outline(by_kind, by_tool, answers, reply, *self._calls_with(entries), uncuttable)

    def _calls_with(self, entries: Sequence[Entry]) -> tuple[list[int], dict[str, int], dict[str, tuple[int, float]]]:
        boundaries, opened, lingering = [*self.boundaries], dict(self.opened), dict(self.lingering)
        for entry in entries:
            if entry.role != "tool" and not entry.continues_reply:
                boundaries.append(entry.index)
            opens, closes = entry.traits.opens, entry.traits.closes
            opened.update(dict.fromkeys(opens, entry.index))
            # Orphans bind nothing, and nor does a late result: its call is kept on its own.
            made = [opened.get(link, entry.index) for link in closes if link not in lingering]
            while boundaries and boundaries[-1] > min(made, default=entry.index):
                boundaries.pop()
            lingering |= {link: (lingering[link][0], entry.index) for link in closes if link in lingering}
            lingering |= {link: (opened[link], inf) for link in entry.traits.running if link in opened}
        return boundaries, opened, lingering


class History(Sequence[Entry]):
    """The messages after the system prompt."""

    def __init__(self, entries: list[Entry], earlier: "History | None" = None, shared: int = 0) -> None:
        """The first `shared` entries are the very same as in `earlier`."""
        self.entries = entries
        inherited = earlier._folds.copy() if earlier else {}  # Another thread may be adding to them.
        self._folds: _Folds = {step: fold for step, fold in inherited.items() if fold[0] <= shared}

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __getitem__(self, index: int) -> Entry:  # type: ignore[override]
        return self.entries[index]

    @cached_property
    def opening(self) -> int:
        """How many messages state the task: all before the model's first reply to the user."""
        asked = False
        for index, entry in enumerate(self.entries[:_LONGEST_OPENING]):
            if entry.role == "tool" or entry.message.calls or (asked and entry.role == "assistant"):
                return index
            asked = asked or entry.role == "user"
        return min(len(self), _LONGEST_OPENING)

    @cached_property
    def prefill(self) -> int:
        """Where a last reply begins that the model is to go on with. Usually there is none, and this is the length."""
        return self._before_any("assistant", len(self))

    @cached_property
    def unanswered(self) -> int:
        """Where the messages begin that the model has not replied to. A prefill is no reply yet."""
        return next((at + 1 for at in reversed(range(self.prefill)) if self.entries[at].role == "assistant"), 0)

    @property
    def end_for_notes(self) -> int:
        """The last place for a new message. A prefill and closing system items, such as a trigger, stay last."""
        end, reply = self._before_any("system", self.prefill), self.unanswered - 1
        # Only results may follow a reply in which one of the provider's own tools is still pending.
        if reply >= 0 and self.entries[end - 1].role == "tool" and self.entries[reply].traits.awaits_provider:
            return self.exchange(reply)[0]
        return end

    @cached_property
    def segments(self) -> list[Segment]:
        return self.segments_in(0)

    def segments_in(self, start: int, end: int | None = None) -> list[Segment]:
        return [segment for entry in self.entries[start:end] for segment in entry.segments]

    def of_kind(self, kind: Kind, start: int = 0, end: int | None = None) -> list[Segment]:
        found = self._outline.by_kind.get(kind, [])
        last = len(found) if end is None else bisect_left(found, end, key=_INDEX)
        return found[bisect_left(found, start, key=_INDEX) : last]

    def results_of(self, tool: str) -> Sequence[Segment]:
        return self._outline.by_tool.get(tool, ())

    def answers(self, end: int) -> dict[Segment, Segment]:
        """Each reply between the task and `end` that the user answered, with that answer, newest first."""
        answers = reversed(self._outline.answers.items())
        return {reply: answer for reply, answer in answers if self.opening <= reply.index < end}

    @property
    def bindings(self) -> Bindings:
        return self.fold(_with_bindings, Bindings(), len(self))

    @property
    def tools_called(self) -> frozenset[str]:
        return self.fold(_with_tools, frozenset[str](), len(self))

    @property
    def total_tokens(self) -> int:
        return self.fold(_with_tokens, 0, len(self))

    def tokens(self, start: int, end: int | None = None) -> int:
        return _with_tokens(0, self.entries[start:end])

    def size_of(self, segment: Segment) -> int:
        return self.entries[segment.index].sizes[segment.part]

    def reach(self, tokens: int) -> int:
        """Where the newest messages begin that hold this many tokens."""
        for index in reversed(range(len(self))):
            if (tokens := tokens - self.entries[index].tokens) <= 0:
                return index
        return 0

    @cached_property
    def requests(self) -> int:
        """How many things the user has asked: the opening, and one after each reply that did not call for action."""
        # An agent without tools may still run a reply's code block, and send its output in the user's role.
        has_tools = "call" in self._outline.by_kind
        return 1 + sum(has_tools or not _ACTION.search(reply.text) for reply in self.answers(len(self)))

    @cached_property
    def boundaries(self) -> list[int]:
        """Where a cut may fall: never inside a reply, nor between a call and its result."""
        return [*self._outline.boundaries]

    def standing(self, end: int) -> tuple[int, ...]:
        """The messages before `end` that no policy may cut: the task, instructions and the provider's own state."""
        stays = set(range(self.opening))
        instructions: dict[bytes, int] = {}
        compacted = range(0)
        for entry in (entry for entry in self._outline.uncuttable if self.opening <= entry.index < end):
            if entry.traits.is_compaction:
                compacted = range(*self.exchange(entry.index))  # Each such summary takes in the one before.
            elif not (entry.traits.lapses and entry.index < self.unanswered - 1):
                instructions[entry.digest] = entry.index  # A reminder that is repeated word for word stays once.
        stays.update(compacted, instructions.values())
        # Newest first, since the exchange that stays for one call may hold a late result of an older one.
        for link, (made, ended) in reversed(self._outline.lingering.items()):
            if ended >= end or any(link in self.entries[at].traits.closes for at in stays):
                stays.update(range(*self.exchange(made)))
        return tuple(sorted(index for index in stays if index < end))

    @cached_property
    def numbered(self) -> list[Entry]:
        """The messages that leave stand-ins if they are removed."""
        return self.fold(_with_numbered, list[Entry](), len(self))

    @property
    def restart(self) -> int:
        """Where the provider starts to read. It has replaced all before that by a summary."""
        return self.fold(_newest_restart, 0, len(self))

    def calls_answered(self, start: int) -> Iterator[int]:
        """Where the calls were made that the messages from `start` on answer."""
        opened = {link: entry.index for entry in self.entries[start:] for link in entry.traits.opens}
        for link in (link for entry in self.entries[start:] for link in entry.traits.closes):
            if (made := opened[link] if link in opened else self._outline.opened.get(link)) is not None:
                yield made

    def exchange(self, index: int) -> tuple[int, int]:
        """The span between the boundaries on either side of a message."""
        boundaries, after = self.boundaries, bisect_right(self.boundaries, index)
        return boundaries[after - 1] if after else 0, boundaries[after] if after < len(boundaries) else len(self)

    @property
    def _outline(self) -> Outline:
        return self.fold(Outline.plus, Outline(), len(self))

    def fold(self, step: Callable[[T, Sequence[Entry]], T], empty: T, end: int) -> T:
        length, value = self._folds.get(step) or (0, empty)
        if length < end:
            self._folds[step] = end, (value := step(value, self.entries[length:end]))
        return value

    def _before_any(self, role: str, end: int) -> int:
        """`end`, moved back over the messages of one role."""
        while end and self.entries[end - 1].role == role:
            end -= 1
        return end


def _with_bindings(bindings: Bindings, entries: Sequence[Entry]) -> Bindings:
    return bindings.plus(segment for entry in entries for segment in entry.segments)


def _with_tools(called: frozenset[str], entries: Sequence[Entry]) -> frozenset[str]:
    return called.union(segment.tool for entry in entries for segment in entry.segments)


def _with_numbered(numbered: list[Entry], entries: Sequence[Entry]) -> list[Entry]:
    return numbered + [entry for entry in entries if entry.traits.stand_ins]


def _newest_restart(index: int, entries: Sequence[Entry]) -> int:
    return max([index, *[entry.index for entry in entries if entry.traits.restarts]])


def _with_tokens(tokens: int, entries: Sequence[Entry]) -> int:
    return tokens + sum([entry.tokens for entry in entries])
