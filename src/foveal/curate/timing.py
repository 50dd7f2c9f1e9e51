"""When to cut. A cached token is cheap to keep and dear to rewrite, so cuts are rare and deep."""

from typing import Literal, TypeAlias

from foveal.curate.buffer import shape_answered_task
from foveal.curate.plan import Plan
from foveal.curate.regions import Room, history_cap, measure, pinned_tokens, room_for_messages
from foveal.curate.turn import Turn

LEAST_GAIN = 1.25
Occasion: TypeAlias = Literal["call", "user", "pause"]
"""A call in mid-work, a call on which the user has spoken, or a pause in which the cache is about to expire."""

_NEARLY_FULL = 0.8
_LARGE_VIEW = 40_000
"""Above this, a summary between requests soon pays for itself."""


def summary_is_due(size: int, stays: int, budget: int, occasion: Occasion) -> bool:
    """For a view of `size` of the model's tokens, of which a cut would leave `stays`."""
    if occasion != "call" and size >= max(_LARGE_VIEW, 2 * stays):
        return True
    # The request reads what stays too, so it does not pay where that is most of the view.
    return size - stays >= max(_NEARLY_FULL * (budget - stays), stays / 3) and budget > stays


def wants_summary(turn: Turn, plan: Plan, occasion: Occasion) -> bool:
    if turn.has_new_summary or turn.history.unanswered <= max(plan.start, turn.history.opening):
        return False
    occasion = occasion if turn.can_recall and turn.tuning.early < 1 else "call"
    size, budget = int(turn.density * turn.size(plan)), int(turn.density * turn.budget)
    if size < min(_LARGE_VIEW, _NEARLY_FULL * budget):
        return False
    handover = sum([note.tokens for note in plan.notes if note.kind in ("ledger", "summary")])
    stays = int(turn.density * (turn.fixed + pinned_tokens(turn, plan) + handover))
    return summary_is_due(size, stays, budget, occasion)


def forced_reason(turn: Turn, plan: Plan) -> str:
    if turn.size(plan) > turn.budget and _a_cut_would_help(turn, plan):
        return "the request passed the budget"
    if turn.caps and measure(turn, plan)["history"] > history_cap(turn, pinned_tokens(turn, plan)):
        return "the history passed its cap"
    newest = turn.history.exchange(turn.history.unanswered - 1)[0] if turn.is_cut_asked else 0
    return "you asked for it" if newest and newest > max(plan.start, turn.history.opening) else ""


def saving_reason(turn: Turn, plan: Plan) -> str:
    """Why a cut that the budget does not force would lower the bill, or empty."""
    is_cold = not (turn.warm or turn.is_first) and turn.size(plan) > turn.share(turn.tuning.early)
    if not (turn.can_recall and (is_cold or turn.has_new_summary)) or turn.size(plan) > turn.budget:
        return ""  # Without `recall`, the model could not get back what went.
    if turn.summary and turn.has_new_summary:
        return "a summary had arrived" * (turn.history.tokens(plan.start, turn.summary.length) > turn.summary.tokens)
    room = Room.of(turn, plan)
    if turn.size(plan) < LEAST_GAIN * (room.total - room.free + room.filled) or _would_lose_reasoning(turn, plan):
        return ""
    return "the cache had gone cold, so a rewrite cost nothing extra"


def _a_cut_would_help(turn: Turn, plan: Plan) -> bool:
    """Not when the excess is what cannot be cut, plus a working minimum."""
    if turn.size(plan) - turn.fixed > room_for_messages(turn, pinned_tokens(turn, plan)):
        return True
    is_whole = not any(rewrite.message < turn.history.opening for rewrite in plan.rewrites)
    return is_whole and bool(shape_answered_task(turn))


def _would_lose_reasoning(turn: Turn, plan: Plan) -> bool:
    return turn.binds_reasoning and any(entry.sealed for entry in turn.history.entries[max(plan.start, turn.unbound) :])
