"""The five regions: how much room each gets, and how much each uses.

A share is a guarantee. Without `caps`, room that one region leaves unused is lent to the others, and under pressure
it is taken back from the buffer first, then the history, the config and the tools. The system prompt is never cut.
"""

from foveal.curate.plan import Plan
from foveal.curate.settings import Region
from foveal.curate.turn import Turn

SMALLEST_HISTORY = 120
"""Tokens for a gap mark and the stub of one result."""
_USUAL_BUDGET = 32_000
_WORKING_MINIMUM, _WORKING_SHARE = 2_000, 0.25


def room_for_messages(turn: Turn, pinned: int) -> int:
    """What the budget leaves. If that is less than what cannot be cut, there is still a working minimum."""
    room = turn.budget - turn.fixed
    if room - pinned >= SMALLEST_HISTORY:
        return room
    working = pinned + max(_WORKING_MINIMUM, turn.share(_WORKING_SHARE))
    return working if turn.window is None else min(working, turn.window - turn.fixed)


def ledger_room(turn: Turn, free: int) -> int:
    """What a cut leaves filled. Past the usual budget it grows more slowly, since each further token is worth less."""
    return int(turn.tuning.depth * free / scale(turn) ** (1 / 3))


def scale(turn: Turn) -> float:
    return max(1, turn.budget / _USUAL_BUDGET)


def history_cap(turn: Turn, pinned: int) -> int:
    cap = turn.share(turn.shares.history)
    return cap if cap - pinned >= SMALLEST_HISTORY else pinned + _WORKING_MINIMUM


def pinned_tokens(turn: Turn, plan: Plan) -> int:
    """The messages that a cut would leave: the task, system messages and pins."""
    history = turn.history
    standing = [index for index in history.standing(len(history)) if history[index].role != "tool"]
    shortened = sum(turn.growth(rewrite) for rewrite in plan.rewrites if rewrite.message < history.opening)
    pins = {note.text: note.tokens for note in plan.notes if note.kind in ("pins", "config")}
    return sum(history[index].tokens for index in standing) + shortened + sum(pins.values())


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
