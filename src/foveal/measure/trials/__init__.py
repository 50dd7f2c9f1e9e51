"""The one pipeline behind `foveal eval`, `foveal probe` and the model's check in `foveal tune`.

An experiment, which is a suite or a probe, lists its conditions. A condition is one row of a table, and has trials.
`runner.Runner` puts the trials to a model, each result is graded into marks, and `scored` pools the marks by condition:

    scored(conditions, runner.run(in_rounds(conditions)))

Some marks need no model, such as whether a fact is in view. So `scored(conditions)` is a whole run without one.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from hashlib import sha256
from itertools import zip_longest
from random import Random
from statistics import fmean
from typing import Any, Generic, TypeAlias, TypeVar

from msgspec import Struct, to_builtins

from foveal.agent.endpoint import Endpoint, Tally
from foveal.errors import FovealError
from foveal.measure.rates import Rate
from foveal.wire.model import Usage

T = TypeVar("T")
Marks: TypeAlias = dict[str, Rate | float]
"""One trial's score on each metric that applies to it. A key such as `kept: goal` is one item of the rate `kept`."""


class Trial(Struct, Generic[T], frozen=True):
    name: str
    """Unique in a run, as in `position/13/7`."""
    run: Callable[[Endpoint], T]
    """Called in a thread, with an endpoint whose tally is this trial's alone."""
    kind: type[T]
    """The type that `run` returns, which msgspec must be able to store."""
    inputs: Callable[[], object] = lambda: None
    """Gives all that decides the result besides the name and the model. A saved result holds while that is equal."""
    expected: Usage = Usage()
    """Roughly what the trial will use, for the estimate."""
    calls: int = 1
    prefix: Hashable = None
    """Equal for trials whose prompts begin alike, and so can be read from a cache."""
    stand_in: T | None = None
    """A made-up result, from which to estimate the trials that depend on this one."""
    grade: Callable[[T], Marks] = lambda _: {}
    preview: Callable[[], Marks] | None = None
    """Gives the marks that need no model."""
    subject: str = ""
    """What the trial asks, by which to name a miss."""


class TrialResult(Struct, Generic[T], frozen=True):
    """A value, or an error, or neither if the trial was not run. Only values belong in a rate."""

    name: str
    value: T | None = None
    error: str = ""
    tally: Tally = Tally()
    resumed: bool = False


class Condition(Struct, frozen=True):
    """One row of an experiment, such as `select` on memory, or `position` at place 13."""

    experiment: str
    name: str
    trials: Sequence[Trial[Any]]
    rounds: int | None = None
    """Only so many of the trials go to the model. All of them are previewed, since that is free."""


class Scores(Struct, frozen=True):
    """The marks of one condition's trials. Each result is named by its trial's subject."""

    experiment: str
    condition: str
    previews: Sequence[TrialResult[Marks]] = ()
    answers: Sequence[TrialResult[Marks]] = ()

    @property
    def errors(self) -> int:
        return sum(bool(each.error) for each in self.answers)

    def marks(self, metric: str) -> list[Rate | float]:
        """One from each trial that has the metric."""
        return [marks[metric] for _, marks in self._having(metric)]

    def rate(self, metric: str) -> Rate:
        return sum((mark for mark in self.marks(metric) if isinstance(mark, Rate)), Rate())

    def amounts(self, metric: str) -> list[float]:
        return [mark for mark in self.marks(metric) if not isinstance(mark, Rate)]

    def rounded_mean(self, metric: str) -> int | None:
        return round(fmean(amounts)) if (amounts := self.amounts(metric)) else None

    def misses(self, metric: str, *, hits_are_bad: bool = False) -> Counter[str]:
        """How often each item of a rate went wrong. Where a trial names no items, its subject stands for them."""
        missed, prefix = Counter[str](), f"{metric}: "
        for subject, marks in self._having(metric):
            items = {name.removeprefix(prefix): mark for name, mark in marks.items() if name.startswith(prefix)}
            for name, mark in (items or {subject: marks[metric]}).items():
                if isinstance(mark, Rate):
                    missed[name] += mark.hits if hits_are_bad else mark.trials - mark.hits
        return +missed

    def _having(self, metric: str) -> list[tuple[str, Marks]]:
        """The previews if they have the metric, since no failed call leaves a gap in them."""
        previews, answers = (
            [(each.name, each.value) for each in results if each.value and metric in each.value]
            for results in (self.previews, self.answers)
        )
        return previews or answers


class RunTotals(Struct, frozen=True):
    finished: int = 0
    resumed: int = 0
    """Those of the finished that an earlier run had saved."""
    not_run: int = 0
    errors: dict[str, int] = {}
    spent: Tally = Tally()
    """By this run alone."""

    @classmethod
    def of(cls, results: Sequence[TrialResult[Any]]) -> "RunTotals":
        finished = sum(each.value is not None for each in results)
        errors = Counter(each.error for each in results if each.error)
        spent = sum((each.tally for each in results if not each.resumed), Tally())
        not_run = len(results) - finished - errors.total()
        return cls(finished, sum(each.resumed for each in results), not_run, dict(errors.most_common()), spent)

    @property
    def is_complete(self) -> bool:
        return not (self.errors or self.not_run)


def in_rounds(conditions: Iterable[Condition]) -> list[Trial[Any]]:
    """The trials for the model: each condition's first, then each one's second. So a run that stops early is even."""
    rounds = zip_longest(*(condition.trials[: condition.rounds] for condition in conditions))
    return [trial for trials in rounds for trial in trials if trial]


def scored(conditions: Iterable[Condition], results: Iterable[TrialResult[Any]] = ()) -> list[Scores]:
    """Previews the trials, and grades the results of those that went to a model."""
    by_name = {result.name: result for result in results}
    return [
        Scores(
            condition.experiment,
            condition.name,
            [_previewed(trial.subject, trial.preview) for trial in condition.trials if trial.preview],
            [_graded(trial, by_name[trial.name]) for trial in condition.trials if trial.name in by_name],
        )
        for condition in conditions
    ]


def digest(*inputs: object) -> str:
    """Stands for inputs that are too large to keep with each trial."""
    return sha256(ascii(to_builtins(inputs)).encode()).hexdigest()


def seeded(*parts: object) -> Random:
    """A generator that depends only on `parts`, so one trial's fixture is the same however many others there are."""
    return Random(repr(parts))


def _previewed(subject: str, preview: Callable[[], Marks]) -> TrialResult[Marks]:
    try:
        return TrialResult(subject, preview())
    except FovealError as error:
        return TrialResult(subject, error=str(error))


def _graded(trial: Trial[T], result: TrialResult[T]) -> TrialResult[Marks]:
    return TrialResult(trial.subject, None if result.value is None else trial.grade(result.value), result.error)
