"""The policies that have a name. Any function from a `Turn` to a `Plan` is a policy too."""

from foveal.curate import baselines
from foveal.curate.policy import foveal
from foveal.curate.turn import Policy
from foveal.errors import InputError

POLICIES: dict[str, Policy] = {
    "foveal": foveal,
    "full": baselines.full,
    "window": baselines.window,
    "mask": baselines.mask,
    "clear": baselines.clear,
    "words": baselines.words,
    "summary": baselines.summary,
    "notes": baselines.notes,
}
NEED_A_MODEL = ("summary", "notes")


def policy_named(name: str) -> Policy:
    if name not in POLICIES:
        raise InputError(f"There is no policy named {name!r}. Choose from {', '.join(POLICIES)}.")
    return POLICIES[name]
