"""When to cut. A cached token is cheap to keep and dear to rewrite, so cuts are rare and deep."""

from foveal.curate.plan import Plan
from foveal.curate.regions import history_cap, measure, pinned_tokens, room_for_messages
from foveal.curate.turn import Turn

# A cut also loses information, so a cache with dearer reads does not make Foveal cut sooner than the usual one does.
_LEAST_PREMIUM = 11.5
TK=dict(half=0,gain=1.25,first=.3,user=.6,cold=1.2)


def forced_reason(turn: Turn, plan: Plan) -> str:
    size = turn.size(plan)
    if size > turn.budget and size - turn.fixed > room_for_messages(turn, pinned_tokens(turn, plan)):
        return "the request passed the budget"
    if turn.caps and measure(turn, plan)["history"] > history_cap(turn, pinned_tokens(turn, plan)):
        return "the history passed its cap"
    return ""


def saving_reason(turn: Turn, plan: Plan) -> str:
    """Why a cut that the budget does not force would lower the bill, or empty."""
    size, floor = turn.size(plan), _size_after_a_cut(turn, plan)
    is_early = size <= turn.share(turn.tuning.early) and (not turn.cut_at or turn.tuning.early == 1 or TK["half"])
    if is_early or size < TK["gain" if turn.warm else "cold"] * floor or _would_lose_reasoning(turn, plan):
        return ""
    if not turn.warm:
        return "the cache had gone cold, so a rewrite cost nothing extra"
    premium = max(_LEAST_PREMIUM, (turn.cache.write - turn.cache.read) / max(turn.cache.read, 1e-3))
    rewritten = floor - turn.fixed - turn.history.tokens(0, turn.history.opening)
    if _rent(turn, size - floor) > turn.tuning.patience * premium * rewritten * (TK["user"] if turn.history[-1].role == "user" else 1):
        return "the rent on stale tokens had passed the price of a rewrite"
    return ""


def _size_after_a_cut(turn: Turn, plan: Plan) -> int:
    pinned = turn.fixed + turn.history.tokens(0, turn.history.opening)
    if not plan.start:
        return int(pinned + TK["first"] * (turn.budget - pinned))
    last_ledger = sum(note.tokens for note in plan.notes if note.kind != "excerpts")
    return pinned + last_ledger + turn.share(turn.tuning.recent)


def _rent(turn: Turn, stale: int) -> int:
    """The tokens that a cut would remove, summed over the calls that have carried them."""
    rent, entries = 0, turn.history.entries
    for index in reversed(range(max(turn.cut_at, 1), len(entries))):
        if (stale := stale - entries[index].tokens) <= 0:
            break
        if entries[index].turn > entries[index - 1].turn:
            rent += stale
    return rent


def _would_lose_reasoning(turn: Turn, plan: Plan) -> bool:
    return turn.binds_reasoning and any(entry.sealed for entry in turn.history.entries[max(plan.start, turn.unbound) :])
