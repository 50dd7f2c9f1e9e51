"""The policies that have a name. Any function from a `Turn` to a `Plan` is a policy too."""

from msgspec import Struct

from foveal.curate import baselines, timing
from foveal.curate.plan import Plan
from foveal.curate.policy import foveal, lossless
from foveal.curate.turn import Policy, Turn
from foveal.errors import InputError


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
