"""Foveal's own policies, and all that have a name. Any function from a `Turn` to a `Plan` is a policy too."""

from msgspec import Struct

from foveal.curate import baselines, pins, timing
from foveal.curate.ahead import bring_back
from foveal.curate.buffer import shape_large_results, squeeze
from foveal.curate.cut import config_notes, cut
from foveal.curate.plan import Plan, Rewrite
from foveal.curate.repeats import said_once, without_pointers
from foveal.curate.turn import Policy, Turn
from foveal.errors import InputError


def foveal(turn: Turn) -> Plan:
    """Extends the last request until the budget forces a cut, a summary arrives or the cache goes cold."""
    return _curated(turn, is_lossless=False)


def lossless(turn: Turn) -> Plan:
    """Says everything once, from the first call, and takes nothing out of view until the budget forces it."""
    return _curated(turn, is_lossless=True)


def _curated(turn: Turn, *, is_lossless: bool) -> Plan:
    plan = without_pointers(turn.plan) if turn.provider_clears else turn.plan
    if turn.is_first and turn.brief:
        # Met in its middle, a conversation may go on with results, and nothing may part those from their calls.
        is_free = turn.sent in (0, *turn.history.boundaries)
        plan = plan.adding(*config_notes(turn, turn.sent if is_free else turn.history.end_for_notes))
    plan = plan.adding(*_new_results(turn, plan, is_lossless=is_lossless))
    plan = plan.adding(*pins.between_cuts(turn, plan))  # After shaping, which may take a pin's text out of view.
    if reason := timing.forced_reason(turn, plan):
        plan = cut(turn, reason)
    elif not is_lossless and (reason := timing.saving_reason(turn, plan)):
        plan = min(plan, cut(turn, reason), key=turn.size)
    return bring_back(turn, plan)


def _new_results(turn: Turn, plan: Plan, *, is_lossless: bool) -> list[Rewrite]:
    """For the results that have not been sent. Until the budget has pressed once, even a large one goes whole."""
    history, sent = turn.history, max(turn.sent, plan.start)
    if turn.caps:
        others = sum(entry.tokens for entry in history.entries[sent:] if entry.role != "tool")
        return squeeze(turn, sent, others + turn.share(turn.shares.buffer), results_only=True)
    once = said_once(turn, plan) if is_lossless else []
    has_pressed = turn.can_recall and not is_lossless and (turn.cut_at or plan.shortens_more_than(Plan()))
    if not has_pressed and turn.size(plan.adding(*once)) <= turn.budget:
        return once
    # Pointers are worked out again, so that none leads to what has just been shortened.
    large = shape_large_results(turn, sent)
    return [*large, *said_once(turn, plan.adding(*large))] if is_lossless else large


class Baseline(Struct, frozen=True):
    """A policy that is here for comparison. It gets no tools of Foveal's, and is not held to the window."""

    plan: Policy
    needs_model: bool = False

    def __call__(self, turn: Turn) -> Plan:
        return self.plan(turn)


POLICIES: dict[str, Policy] = {
    "foveal": foveal,
    "lossless": lossless,
    "full": Baseline(baselines.full),
    "window": Baseline(baselines.window),
    "mask": Baseline(baselines.mask),
    "clear": Baseline(baselines.clear),
    "words": Baseline(baselines.words),
    "summary": Baseline(baselines.summary, needs_model=True),
    "notes": Baseline(baselines.notes, needs_model=True),
}
NEED_A_MODEL = tuple(name for name, each in POLICIES.items() if isinstance(each, Baseline) and each.needs_model)


def policy_named(name: str) -> Policy:
    if name not in POLICIES:
        raise InputError(f"There is no policy named {name!r}. Choose from {', '.join(POLICIES)}.")
    return POLICIES[name]


def wants_summary(policy: Policy, turn: Turn, plan: Plan, *, in_a_pause: bool = False) -> bool:
    """Whether to ask the conversation's model for a summary of this view. Only Foveal's own policies use one."""
    if policy is not foveal:
        return policy is lossless and timing.wants_summary(turn, plan, "call")
    has_spoken = bool(turn.history.of_kind("user", turn.history.unanswered))
    return timing.wants_summary(turn, plan, "pause" if in_a_pause else "user" if has_spoken else "call")
