"""How the budget is divided: among the five regions, and by a cut.

A share is a guarantee. Without `caps`, room that one region leaves unused is lent to the others, and under pressure
it is taken back from the buffer first, then the history, the config and the tools. The system prompt is never cut.
"""

from typing import NamedTuple

from msgspec import Struct

from foveal.curate.ledger.in_force import never_cut
from foveal.curate.ledger.words import least_for_words
from foveal.curate.plan import Plan
from foveal.curate.settings import Region
from foveal.curate.turn import Turn

SMALLEST_HISTORY = 120
"""Tokens for a gap mark and the stub of one result."""
SMALLEST_LEDGER = 150
_USEFUL_LEDGER, _USUAL_BUDGET = 2_200, 32_000
_MOST_FOR_LEDGER = 0.75  # Of what the newest messages leave, so that the next call has room too.
_RECENT_WITHOUT_RECALL = 0.35
_LEAST_HEADROOM, _MOST_HEADROOM, _MESSAGES_AHEAD = 0.12, 0.5, 20
_WORKING_MINIMUM, _WORKING_SHARE = 2_000, 0.25


class Allowance(NamedTuple):
    """For a handover: the size to aim at, the size to which what binds may take it, and all that the budget allows."""

    target: int
    most: int
    limit: int


class Room(Struct, frozen=True):
    """What one cut may fill, in tokens.

    | what no cut removes | handover | newest messages |   headroom   |
                          |------------- filled -------|
                          |---------------------- free ---------------|
    """

    total: int
    """The most for the whole request: the budget, unless that is less than what no cut removes."""
    free: int
    filled: int
    recent: int
    """Exchanges before the newest stay while they all fit in this."""
    newest: int
    """The newest results are shortened only beyond this."""
    utmost: int
    """For newest messages that cannot be shortened so far. Even this leaves room for the user's earlier words."""
    summary: int
    """The most for a summary, and again for the messages since it was asked for."""
    can_recall: bool

    @classmethod
    def of(cls, turn: Turn, plan: Plan) -> "Room":
        """`plan` holds the pins and the sources' text."""
        pinned = pinned_tokens(turn, plan)
        messages = room_for_messages(turn, pinned)
        messages = min(messages, history_cap(turn, pinned)) if turn.caps else messages
        free = messages - pinned
        words = least_for_words(turn.history, turn.history.unanswered)
        for_words = min(free // 2, int((SMALLEST_LEDGER + words) / _MOST_FOR_LEDGER)) if words else 0
        utmost = free - max(for_words, SMALLEST_HISTORY // 2)
        newest = min(utmost, free - min(free // 4, _USEFUL_LEDGER))
        if turn.can_recall:  # Past the usual budget it grows more slowly, since each further token is worth less.
            filled = int(turn.tuning.depth * free / max(1, turn.budget / _USUAL_BUDGET) ** (1 / 3))
            recent = min(turn.share(turn.tuning.recent), filled // 2)
        else:
            filled, recent = free - _headroom(turn, free), int(_RECENT_WITHOUT_RECALL * utmost)
        return cls(turn.fixed + messages, free, filled, recent, newest, utmost, utmost * 2 // 5, turn.can_recall)

    def for_handover(self, size: int) -> Allowance:
        """`size` is that of the request without one."""
        left = self.total - size
        most = int(left * (_MOST_FOR_LEDGER if self.can_recall else max(0.5, self.filled / max(1, self.free))))
        target = max(self.filled - (self.free - left), self.filled // 2, min(_USEFUL_LEDGER, left * 3 // 5))
        return Allowance(min(target, most), most, left)


def room_for_messages(turn: Turn, pinned: int) -> int:
    """What the budget leaves. If that is less than what cannot be cut, there is still a working minimum."""
    room = turn.budget - turn.fixed
    if room - pinned >= SMALLEST_HISTORY:
        return room
    working = pinned + max(_WORKING_MINIMUM, turn.share(_WORKING_SHARE))
    return working if turn.window is None else min(working, turn.window - turn.fixed)


def _headroom(turn: Turn, free: int) -> int:
    """Without `recall`, what goes is gone for good. So a cut frees only what the next few calls need to use the cache.

    It goes by the pace since the last cut.
    """
    since = len(turn.history) - turn.cut_at
    needed = _MESSAGES_AHEAD * turn.history.tokens(turn.cut_at) / since if turn.cut_at and since > 0 else 0
    return int(min(max(needed, _LEAST_HEADROOM * free), _MOST_HEADROOM * free))


def history_cap(turn: Turn, pinned: int) -> int:
    cap = turn.share(turn.shares.history)
    return cap if cap - pinned >= SMALLEST_HISTORY else pinned + _WORKING_MINIMUM


def pinned_tokens(turn: Turn, plan: Plan) -> int:
    """What a cut would leave: the task, system messages, pins and what the user has just sent."""
    history = turn.history
    stays = [index for index in never_cut(history, len(history)) if history[index].role != "tool"]
    shortened = sum(turn.growth(rewrite) for rewrite in plan.rewrites if rewrite.message < history.opening)
    pins = {note.text: note.tokens for note in plan.notes if note.kind in ("pins", "config")}
    return sum(history[index].tokens for index in stays) + shortened + sum(pins.values()) + just_sent(turn)


def just_sent(turn: Turn) -> int:
    """The size of the user's words and attachments that the model has yet to see, if the window can take them."""
    history = turn.history
    new = history.segments_in(max(history.unanswered, history.opening))
    tokens = sum([history.size_of(each) for each in new if each.is_sent_by_user])
    return (
        tokens if turn.window is None or turn.fixed + history.tokens(0, history.opening) + tokens < turn.window else 0
    )


def room_for_config(turn: Turn) -> int:
    guaranteed = turn.share(turn.shares.config)
    lent = turn.share(1 - turn.shares.history - turn.shares.buffer) - turn.fixed
    room = guaranteed if turn.caps else max(guaranteed, lent)
    left = turn.budget - turn.fixed - turn.history.tokens(0, turn.history.opening)
    return max(0, min(room, left // 2))


def measure(turn: Turn, plan: Plan, tools: int = 0) -> dict[Region, int]:
    total = turn.size(plan)
    config = sum(note.tokens for note in plan.notes if note.kind == "config")
    buffer = turn.buffer(plan)
    history = total - turn.fixed - config - buffer
    return {"system": turn.fixed - tools, "config": config, "tools": tools, "history": history, "buffer": buffer}
