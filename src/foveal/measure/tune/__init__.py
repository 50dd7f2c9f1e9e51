"""Tries each change alone, adds the good ones one by one, and checks the result on conversations that had no say."""

from collections.abc import Callable, Sequence, Set
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.measure.probes.retention import retention_condition
from foveal.measure.probes.stories import Story
from foveal.measure.probes.views import Strategy
from foveal.measure.replay.values import Setup
from foveal.measure.trials import Condition, RunTotals, Scores
from foveal.measure.trials.asking import Sampling
from foveal.measure.tune.changes import Change, values_of
from foveal.measure.tune.corpus import TuningLogs
from foveal.measure.tune.guardrails import Figures, Planting, figures_of, objection

TOLERANCE = 0.01
_WORTH_A_STEP = 0.995  # A smaller saving is as likely to come from where a cut happened to fall.


class Tried(Struct, frozen=True):
    change: Change
    figures: Figures
    objection: str


class Side(Struct, frozen=True):
    """One part of the conversations, under the current settings and the proposed."""

    conversations: int
    current: Figures
    proposed: Figures

    @property
    def bill(self) -> float | None:
        return self.proposed.score.against(self.current.score)


class Tuned(Struct, frozen=True):
    current: Setup
    proposed: Setup
    tolerance: float
    alone: tuple[Tried, ...]
    chosen_on: Side
    set_aside: Side | None = None
    """None if nothing was proposed, or there was only one conversation."""
    unanswered: int = 0
    """Questions to a model that got no answer, which leaves the outcome in doubt."""

    @property
    def objection(self) -> str:
        """Why the current settings should stay, or nothing."""
        if self.proposed == self.current:
            return "no change lowers the bill within the guardrails"
        if (side := self.set_aside) is None:
            return "there was no conversation to set aside, so the proposal is unchecked"
        if self.unanswered:
            return "the model left questions unanswered, so the outcome is unchecked"
        reason = objection(side.proposed, side.current, self.tolerance) or _no_saving(side.proposed, side.current)
        return reason and f"the proposal failed on the conversations set aside ({reason})"

    @property
    def settings(self) -> Setup:
        return self.current if self.objection else self.proposed

    def conditions(self, stories: Sequence[Story]) -> list[Condition]:
        """The last guardrail: a model's answers about the planted facts, under each of the two settings."""
        setups = {"current": self.current, "proposed": self.proposed}
        return [retention_condition(stories, Strategy(name, "foveal"), setups[name], Sampling()) for name in setups]

    def with_answers(self, scores: Sequence[Scores], totals: RunTotals) -> "Tuned":
        """`scores` are those of `conditions`."""
        if not (side := self.set_aside):
            return self
        before, after = (each.rate("right") for each in scores)
        current, proposed = replace(side.current, answered=before), replace(side.proposed, answered=after)
        unanswered = totals.not_run + sum(totals.errors.values())
        return replace(self, set_aside=replace(side, current=current, proposed=proposed), unanswered=unanswered)


def tune(
    logs: TuningLogs,
    sides: tuple[Set[str], Set[str]],
    current: Setup,
    changes: Sequence[Change],
    planting: Planting = Planting(),  # noqa: B008 (it is frozen)
    tolerance: float = TOLERANCE,
) -> Tuned:
    """The search may use half the tolerance, which leaves the check room for the luck of the split.

    The user's own facts steer the search too. The built-in ones only check its result, as they double the replays.
    """
    choosing, aside = sides
    measure = partial(_measure, logs, choosing, planting if planting.facts else None)
    start, *others = measure([current, *(change.on(current) or current for change in changes)])
    if planting.facts and not start.facts.trials:
        raise InputError("No conversation could take these facts. `foveal probe --log` on one of them says why.")

    def judge(change: Change, figures: Figures, best: Figures) -> str:
        if change.name == "budget" and change.value > values_of(current)["budget"]:
            return "above your budget"
        return objection(figures, start, tolerance / 2) or _no_saving(figures, best)

    alone = [Tried(change, each, judge(change, each, start)) for change, each in zip(changes, others, strict=True)]
    proposed, best = _combined(alone, current, start, measure, judge)
    tuned = Tuned(current, proposed, tolerance, tuple(alone), Side(len(choosing), start, best))
    if proposed == current or not aside:
        return tuned
    return replace(tuned, set_aside=Side(len(aside), *_measure(logs, aside, planting, [current, proposed])))


def _combined(
    alone: Sequence[Tried],
    setup: Setup,
    best: Figures,
    measure: Callable[[Sequence[Setup]], list[Figures]],
    judge: Callable[[Change, Figures, Figures], str],
) -> tuple[Setup, Figures]:
    """Largest saving first. Changes interact, so each is measured again on top of those already taken."""
    taken: set[str] = set()
    for tried in sorted((each for each in alone if not each.objection), key=lambda each: each.figures.score.bill):
        if tried.change.name in taken or not (candidate := tried.change.on(setup)):
            continue
        (figures,) = measure([candidate]) if taken else (tried.figures,)
        if not judge(tried.change, figures, best):
            setup, best = candidate, figures
            taken.add(tried.change.name)
    return setup, best


def _measure(logs: TuningLogs, families: Set[str], planting: Planting | None, setups: Sequence[Setup]) -> list[Figures]:
    rows = logs.each(partial(figures_of, setups, planting), families)
    if not rows:
        raise InputError(" ".join(["No conversation could be replayed.", *logs.problems[-1:]]))
    return [sum(column, Figures()) for column in zip(*rows, strict=True)]


def _no_saving(new: Figures, old: Figures) -> str:
    if new.score.bill < _WORTH_A_STEP * old.score.bill:
        return ""
    if new == old:
        return "no effect"
    return "costs more" if (new.score.against(old.score) or 0) > 1 else "saves too little"
