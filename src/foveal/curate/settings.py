"""The numbers that a user may change."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict

from foveal.errors import InputError

DEFAULT_BUDGET = 100_000
Region: TypeAlias = Literal["system", "config", "tools", "history", "buffer"]
Effects: TypeAlias = Mapping[str, Literal["reads", "changes"]]
"""What the user says that each tool does."""


class Shares(Struct, frozen=True, forbid_unknown_fields=True):
    """Each region's part of the budget. A share is a guarantee, and unused room is lent unless `caps` is set."""

    system: float = 0.10
    config: float = 0.05
    tools: float = 0.10
    history: float = 0.60
    buffer: float = 0.15

    def __post_init__(self) -> None:
        _check_fractions(self)
        if (total := sum(asdict(self).values())) > 1 + 1e-9:
            raise InputError(f"The shares add up to {total:.0%}. They may add up to at most 100%.")


class Tuning(Struct, frozen=True, forbid_unknown_fields=True):
    """How Foveal's own policy trades the bill against what stays in view. All are fractions."""

    depth: float = 0.35
    """The most of the room for messages that a cut leaves filled, unless the user's words need more."""
    recent: float = 0.02
    """The part of the budget that a cut keeps as verbatim exchanges. The newest exchange stays whatever its size."""
    result_limit: float = 0.12
    """The part of the budget that a shortened result keeps."""
    ahead: float | None = None
    """The part of the budget for excerpts that answer the user unasked. By default none, or 0.05 without `recall`."""
    early: float = 0.50
    """How full the budget must be for a cut on a cold cache. At 1, only the budget brings a summary or a cut."""

    def __post_init__(self) -> None:
        _check_fractions(self, but="ahead" if self.ahead is None else "")


class Pin(Struct, frozen=True):
    """Text to keep in view, or a tool whose newest exchanges to keep, such as a to-do list or a loaded skill."""

    text: str = ""
    tool: str = ""
    at: Literal["start", "end"] = "start"
    """`start` stands after the task. `end` follows the newest message, at each cut and each time the user speaks."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or bool(self.text.strip()) == bool(self.tool):
            raise InputError("A pin needs either text or the name of a tool.")
        if self.at not in ("start", "end"):
            raise InputError(f"A pin stands at 'start' or 'end', not {self.at!r}.")


def budget_among(budgets: Mapping[str, int], model: str) -> int | None:
    """The model's: by its own name, or else by the longest pattern that it matches."""
    matching = [pattern for pattern in budgets if fnmatchcase(model, pattern.replace("[", "[[]"))]
    return budgets[max(matching, key=lambda pattern: (pattern == model, len(pattern)))] if matching else None


def _check_fractions(settings: Struct, but: str = "") -> None:
    for name, value in asdict(settings).items():
        if name != but and not (isinstance(value, int | float) and 0 <= value <= 1):
            raise InputError(f"{name} must be a fraction from 0 to 1, but is {value!r}.")
