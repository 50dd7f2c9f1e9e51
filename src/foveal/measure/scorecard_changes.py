"""What has changed beyond noise since a saved scorecard.

A figure that needs no model has no noise while the fixtures are the same. Any other has changed when the two 95%
intervals are apart. That is stricter than a test at 5%, because a scorecard makes some two hundred comparisons.
"""

from typing import Literal

from msgspec import Struct

from foveal.measure.scorecard import Figure, Scorecard

_TOLERANCE = 0.05
"""The part of itself by which a mean may move unremarked."""
_LEAST_SHARE = 0.01


class Change(Struct, frozen=True):
    verdict: Literal["worse", "lost", "better"]
    """`lost` is a figure that this run tried for and did not get, as when no cut happens any more."""
    before: Figure
    after: Figure


class Comparison(Struct, frozen=True):
    system: str
    model: str | None
    """Those of the saved run."""
    compared: int
    skipped: int
    """The saved run's figures that this one did not try for."""
    changes: tuple[Change, ...]

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.verdict != "better"]


def compare(saved: Scorecard, card: Scorecard) -> Comparison:
    tried = {figure.key: figure for figure in card.figures if card.model or not figure.needs_model}
    earlier = [figure for figure in saved.figures if figure.value is not None and figure.better != "neither"]
    pairs = [(figure, tried[figure.key]) for figure in earlier if figure.key in tried]
    changes = sorted(filter(None, (_change(*pair) for pair in pairs)), key=lambda change: change.verdict == "better")
    return Comparison(saved.system, saved.model, len(pairs), len(earlier) - len(pairs), tuple(changes))


def _change(before: Figure, after: Figure) -> Change | None:
    if before.value is None or after.value is None:
        # Trials that ran and left no precision, or no price, have lost nothing that their other figures do not show.
        return None if after.trials or after.unit == "dollars" else Change("lost", before, after)
    gain = (after.value - before.value) * (1 if after.better == "higher" else -1)
    slack = {"rate": 0, "share": _LEAST_SHARE}.get(after.unit, _TOLERANCE * before.value)
    if abs(gain) <= slack or _may_be_noise(before, after):
        return None
    return Change("better" if gain > 0 else "worse", before, after)


def _may_be_noise(before: Figure, after: Figure) -> bool:
    if before.fixtures == after.fixtures and not (before.needs_model or after.needs_model):
        return False
    one, other = before.interval, after.interval
    return not (one and other) or (one[0] <= other[1] and other[0] <= one[1])
