"""What a cut must know about the whole of a history, in a form that new messages extend."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from msgspec import Struct

from foveal.curate.entry import Entry
from foveal.signals.clients import HELD_BACK
from foveal.signals.exhibits import Exhibit
from foveal.signals.speakers import Kind


class Outline(Struct, frozen=True):
    """Everything is oldest first. Histories share an outline, so `plus` copies what it changes."""

    by_kind: dict[Kind, list[Exhibit]] = {}
    by_tool: dict[str, list[Exhibit]] = {}
    """The results. Those of calls that Foveal held back are under the notice that it gave."""
    answers: dict[Exhibit, Exhibit] = {}
    """Each reply that the user answered, with that answer."""
    last_reply: Exhibit | None = None
    """The reply that the user would answer by speaking next."""
    boundaries: list[int] = []
    opened: dict[str, int] = {}
    """Where each call was made, by its id."""
    lingering: dict[str, tuple[int, float]] = {}
    """The calls that stayed open while the conversation went on: where each was made, and where it ended if it has."""
    may_stand: list[Entry] = []
    """Instructions and the provider's own state."""

    def plus(self, entries: Sequence[Entry]) -> "Outline":
        by_kind = defaultdict(list, {kind: [*exhibits] for kind, exhibits in self.by_kind.items()})
        by_tool, results = dict(self.by_tool), defaultdict[str, list[Exhibit]](list)
        answers, reply = dict(self.answers), self.last_reply
        for exhibit in (exhibit for entry in entries for exhibit in entry.exhibits):
            by_kind[exhibit.kind].append(exhibit)
            if exhibit.kind == "result":
                results[HELD_BACK if exhibit.text.startswith(HELD_BACK) else exhibit.tool].append(exhibit)
            if exhibit.kind == "user" and reply:
                answers[reply] = exhibit
            if exhibit.kind not in ("system", "notice", "media"):
                reply = exhibit if exhibit.kind == "reply" else None
        by_tool |= {tool: [*by_tool.get(tool, ()), *new] for tool, new in results.items()}
        standing = [*self.may_stand, *(each for each in entries if each.role == "system" or each.traits.is_compaction)]
        return Outline(by_kind, by_tool, answers, reply, *self._calls_with(entries), standing)

    def _calls_with(self, entries: Sequence[Entry]) -> tuple[list[int], dict[str, int], dict[str, tuple[int, float]]]:
        boundaries, opened, lingering = [*self.boundaries], dict(self.opened), dict(self.lingering)
        for entry in entries:
            if entry.role != "tool" and not entry.continues_reply:
                boundaries.append(entry.index)
            opens, closes = entry.links
            opened.update(dict.fromkeys(opens, entry.index))
            # Orphans bind nothing, and nor does a late result: its call is kept on its own.
            made = [opened.get(link, entry.index) for link in closes if link not in lingering]
            while boundaries and boundaries[-1] > min(made, default=entry.index):
                boundaries.pop()
            lingering |= {link: (lingering[link][0], entry.index) for link in closes if link in lingering}
            lingering |= {link: (opened[link], inf) for link in entry.traits.running if link in opened}
        return boundaries, opened, lingering
