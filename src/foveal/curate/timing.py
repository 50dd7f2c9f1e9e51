"""When to cut. A cached token is cheap to keep and dear to rewrite, so cuts are rare and deep."""

from typing import Literal, TypeAlias

from foveal.curate.buffer import shape_answered_task
from foveal.curate.plan import Plan
from foveal.curate.regions import history_cap, ledger_room, measure, pinned_tokens, room_for_messages
from foveal.curate.turn import Turn

# A cut also loses information, so a cache with dearer reads does not make Foveal cut sooner than the usual one does.
_LEAST_PREMIUM = 11.5
_LEAST_GAIN = 1.25
_WHEN_THE_USER_SPEAKS = 0.6  # Between requests, less of what is in view is about to be needed.


Occasion: TypeAlias = Literal["call", "user", "pause"]
"""A call in mid-work, a call on which the user has spoken, or a pause in which the cache is about to expire."""

_NEARLY_FULL = 0.8
_LARGE_VIEW = {"user": 60_000, "pause": 40_000}
"""Above these, a summary soon pays for itself. See docs/figures.md."""


def summary_is_due(size: int, stays: int, budget: int, occasion: Occasion) -> bool:
    """For a view of `size` tokens, of which a cut would leave `stays`."""
    if size - stays >= _NEARLY_FULL * (budget - stays) > 0:
        return True
    return occasion != "call" and size >= max(_LARGE_VIEW[occasion], 2 * stays)


def wants_summary(turn: Turn, plan: Plan, occasion: Occasion) -> bool:
    is_waiting = turn.summary and turn.summary.length > turn.cut_at
    if is_waiting or not turn.can_recall or turn.history.unanswered <= max(plan.start, turn.history.opening):
        return False
    stays = turn.fixed + pinned_tokens(turn, plan) + sum(note.tokens for note in plan.notes if note.kind == "ledger")
    return summary_is_due(turn.size(plan), stays, turn.budget, occasion if turn.tuning.early < 1 else "call")


def forced_reason(turn: Turn, plan: Plan) -> str:
    if turn.size(plan) > turn.budget and _a_cut_would_help(turn, plan):
        return "the request passed the budget"
    if turn.caps and measure(turn, plan)["history"] > history_cap(turn, pinned_tokens(turn, plan)):
        return "the history passed its cap"
    if turn.is_cut_asked and turn.history.exchange(turn.history.unanswered - 1)[0] > max(
        plan.start, turn.history.opening
    ):
        return "you asked for it"
    return ""


def saving_reason(turn: Turn, plan: Plan) -> str:
    """Why a cut that the budget does not force would lower the bill, or empty."""
    if (size := turn.size(plan)) <= turn.share(turn.tuning.early) or size > turn.budget or turn.is_first:
        return ""
    if not turn.can_recall:  # The model could not get back what went.
        return ""
    pinned = turn.fixed + turn.history.tokens(0, turn.history.opening)
    rewritten = _size_of_a_cut(turn, plan, turn.budget - pinned)
    if size < _LEAST_GAIN * (pinned + rewritten) or _would_lose_reasoning(turn, plan):
        return ""
    if not turn.warm:
        return "the cache had gone cold, so a rewrite cost nothing extra"
    premium = max(_LEAST_PREMIUM, (turn.cache.write - turn.cache.read) / max(turn.cache.read, 1e-3))
    patience = turn.tuning.patience * (_WHEN_THE_USER_SPEAKS if turn.history[-1].role == "user" else 1)
    if _carried(turn, size - pinned - rewritten) > patience * premium * rewritten:
        return "carrying stale tokens had cost more than a rewrite"
    return ""


def _a_cut_would_help(turn: Turn, plan: Plan) -> bool:
    """Not when the excess is what cannot be cut, plus a working minimum."""
    if turn.size(plan) - turn.fixed > room_for_messages(turn, pinned_tokens(turn, plan)):
        return True
    is_whole = not any(rewrite.message < turn.history.opening for rewrite in plan.rewrites)
    return is_whole and bool(shape_answered_task(turn))


def _size_of_a_cut(turn: Turn, plan: Plan, free: int) -> int:
    """What a cut would write: as much as the last one did, if there was one."""
    if not plan.start:
        return ledger_room(turn, free)
    return sum([note.tokens for note in plan.notes if note.kind != "excerpts"]) + turn.share(turn.tuning.recent)


def _carried(turn: Turn, stale: int) -> int:
    """The tokens that a cut would remove, summed over the calls that have carried them."""
    carried, later = 0, turn.history[-1]
    for entry in reversed(turn.history.entries[max(turn.cut_at - 1, 0) : -1]):
        if (stale := stale - later.tokens) <= 0:
            break
        if later.turn > entry.turn:
            carried += stale
        later = entry
    return carried


def _would_lose_reasoning(turn: Turn, plan: Plan) -> bool:
    return turn.binds_reasoning and any(entry.sealed for entry in turn.history.entries[max(plan.start, turn.unbound) :])
