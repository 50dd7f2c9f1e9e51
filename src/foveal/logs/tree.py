"""Histories that fork, as when a user rewinds or retries, and the recordings that they unfold into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from foveal.logs.preamble import with_preamble
from foveal.logs.recording import RecordedCall, Recording
from foveal.wire.model import Message


@dataclass(eq=False, slots=True)
class Turn:
    """A user's message, or a reply with everything that its tool calls brought."""

    parent: "Turn | None"
    messages: list[Message] = field(default_factory=list)
    call: RecordedCall | None = None
    """The call that produced the first message, if there is one. Its positions are set when the tree is unfolded."""
    compacts: "Turn | None" = None
    """For a root, the end of the history that it replaces."""

    def lineage(self) -> list["Turn"]:
        turns = [self]
        while parent := turns[-1].parent:
            turns.append(parent)
        return turns[::-1]


def unfold(turns: Sequence[Turn], blank: Recording) -> Iterator[Recording]:
    """For each root, the line that was carried on, then each branch left behind. Parents come before children."""
    owners: dict[Turn, str] = {}
    part = 0
    for root, leaves in _leaves(turns).items():
        branch = 0
        for leaf in leaves:
            lineage = leaf.lineage()
            own = {turn for turn in lineage if turn not in owners}
            if not any(turn.call for turn in own):
                continue
            part, branch = part + (not branch), branch + 1
            name = blank.name + f", part {part}" * (part > 1) + f", branch {branch}" * (branch > 1)
            earlier = owners.get(root.compacts, "") if root.compacts and root in own else ""
            owners |= dict.fromkeys(own, name)
            yield _recording(lineage, own, replace(blank, name=name, compacted_from=earlier))


def _leaves(turns: Sequence[Turn]) -> dict[Turn, list[Turn]]:
    """The leaves under each root, starting with the one whose last call is the newest."""
    parents = {turn.parent for turn in turns}
    roots: dict[Turn, Turn] = {}
    newest_call: dict[Turn | None, int] = {None: -1}
    leaves: dict[Turn, list[Turn]] = {}
    for index, turn in enumerate(turns):
        roots[turn] = roots[turn.parent] if turn.parent else turn
        newest_call[turn] = index if turn.call else newest_call[turn.parent]
        found = leaves.setdefault(roots[turn], [])
        if turn not in parents:
            found.append(turn)
    return {root: sorted(found, key=newest_call.__getitem__)[::-1] for root, found in leaves.items()}


def _recording(lineage: list[Turn], own: set[Turn], blank: Recording) -> Recording:
    messages: list[Message] = []
    calls: list[RecordedCall] = []
    for turn in lineage:
        if turn.call and turn in own:
            calls.append(replace(turn.call, prompt_end=len(messages), reply_end=len(messages) + bool(turn.messages)))
        messages += turn.messages
    return with_preamble(replace(blank, messages=tuple(messages), calls=tuple(calls)))
