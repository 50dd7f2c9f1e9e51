"""The scorecard: every figure of a run, under its dimension. There is no overall score, since they trade off."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from foveal.agent.endpoint import Tally
from foveal.errors import InputError, check_version
from foveal.measure.rates import Rate, interval_of_mean
from foveal.measure.suites.suite import ANSWER, CONTROL, Better, Dimension, Metric, Scale, SuiteRow, Unit
from foveal.measure.trials import RunTotals, Scores
from foveal.measure.trials.grading import fails_control
from foveal.sources.files import MEGABYTE, read_text

FORMAT, VERSION = "foveal-scorecard", 1
_FOR_CONTRAST = ("naive", "no ")  # Conditions that are built to do worse, and so have no marks.
_TOLERANCE, _LEAST_SHARE = 0.05, 0.01
"""A mean may move unremarked by this part of itself, and a share by this much."""


class ScoredFigure(Struct, frozen=True):
    dimension: Dimension
    suite: str
    condition: str
    metric: str
    unit: Unit
    better: Better
    needs_model: bool
    fixtures: str
    """A digest of the fixtures and of how they were drawn."""
    value: float | None = None
    """None if it was not measured."""
    interval: tuple[float, float] | None = None
    """95%: Wilson's for a rate, and Student's for a mean of two trials or more."""
    trials: int = 0
    rate: Rate | None = None
    meaning: str = ""
    mark: float | None = None
    result: Literal["met", "missed", "void"] | None = None
    """`void` meets its mark while a figure that it rests on misses: dropping everything also drops the noise."""
    blame: Literal["system", "model"] | None = None
    """For a figure that missed its mark."""
    misses: tuple[str, ...] = ()
    """What went wrong, by name."""
    why: str = ""
    """Why it was not measured."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.suite, self.condition, self.metric

    @property
    def is_short(self) -> bool:
        if self.mark is None or self.value is None:
            return False
        return self.value > self.mark if self.better == "lower" else self.value < self.mark


class Scorecard(Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    system: str
    model: str | None
    budget: int
    scale: Scale
    figures: tuple[ScoredFigure, ...]
    errors: dict[str, int] = {}
    not_run: int = 0
    spent: Tally = Tally()

    @property
    def controls(self) -> Rate:
        return sum((each.rate for each in self.figures if each.metric == CONTROL.name and each.rate), Rate())


class FigureChange(Struct, frozen=True):
    verdict: Literal["worse", "lost", "better"]
    """`lost` is a figure that this run tried for and did not get, as when no cut happens any more."""
    before: ScoredFigure
    after: ScoredFigure


class CardComparison(Struct, frozen=True):
    system: str
    model: str | None
    """Those of the saved run."""
    compared: int
    skipped: int
    """The saved run's figures that this one did not try for."""
    changes: tuple[FigureChange, ...]

    @property
    def regressions(self) -> list[FigureChange]:
        return [change for change in self.changes if change.verdict != "better"]


def score(rows: Sequence[SuiteRow], scores: Sequence[Scores], totals: RunTotals, model: str | None) -> Scorecard:
    """`scores` has one for each row, and `totals` are those of the trials that went to the model."""
    errors = Counter(totals.errors) + Counter(each.error for row in scores for each in row.previews if each.error)
    controls = sum((each.rate(CONTROL.name) for each in scores), Rate())
    figures: list[ScoredFigure] = []
    for row, marks in zip(rows, scores, strict=True):
        found = {metric.name: _figure(row, metric, marks, model) for metric in row.metrics}
        for metric in row.metrics:
            figure, basis = found[metric.name], found.get(metric.rests_on)
            if figure.is_short:
                is_models = _is_models_fault(row, metric, marks, controls)
                figure = replace(figure, result="missed", blame="model" if is_models else "system")
            elif figure.mark is not None and figure.value is not None:
                figure = replace(figure, result="void" if basis and basis.is_short else "met")
            figures.append(figure)
    return Scorecard(
        system=rows[0].system.name,
        model=model,
        budget=rows[0].system.budget,
        scale=rows[0].scale,
        figures=tuple(figures),
        errors=dict(errors.most_common()),
        not_run=totals.not_run,
        spent=totals.spent,
    )


def read_scorecard(path: Path) -> Scorecard:
    try:
        fields = msgspec.json.decode(read_text(path, 16 * MEGABYTE), type=dict)
        if fields.get("format") != FORMAT:
            raise InputError(f"{path} is not a scorecard. `foveal eval --save FILE` writes one.")
        check_version(path, fields.get("version"), VERSION)
        return msgspec.convert(fields, Scorecard)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a scorecard that can be read: {error}.") from None


def compare(saved: Scorecard, card: Scorecard) -> CardComparison:
    """What has changed beyond noise since a saved scorecard."""
    tried = {figure.key: figure for figure in card.figures if card.model or not figure.needs_model}
    earlier = [figure for figure in saved.figures if figure.value is not None and figure.better != "neither"]
    pairs = [(figure, tried[figure.key]) for figure in earlier if figure.key in tried]
    changes = sorted(filter(None, (_change(*pair) for pair in pairs)), key=lambda change: change.verdict == "better")
    return CardComparison(saved.system, saved.model, len(pairs), len(earlier) - len(pairs), tuple(changes))


def _figure(row: SuiteRow, metric: Metric, scores: Scores, model: str | None) -> ScoredFigure:
    needs_model, name = row.needs_model(metric), metric.name
    misses = scores.misses(name, hits_are_bad=metric.better == "lower").most_common()
    figure = ScoredFigure(
        *(metric.dimension, row.suite.name, row.name, name, metric.unit, metric.better, needs_model, row.digest),
        trials=len(scores.marks(name)),
        meaning=metric.meaning,
        mark=None if row.name.startswith(_FOR_CONTRAST) else metric.mark,
        misses=tuple(miss + f" ×{count}" * (count > 1) for miss, count in misses),
    )
    if amounts := scores.amounts(name):
        return replace(figure, value=fmean(amounts), interval=interval_of_mean(amounts))
    rate = scores.rate(name)
    why = "" if rate.trials else _why_not(scores, needs_model, model)
    return replace(figure, value=rate.value, interval=rate.interval, rate=rate if figure.trials else None, why=why)


def _why_not(scores: Scores, needs_model: bool, model: str | None) -> str:
    if needs_model and not model:
        return "it needs a model (--model)"
    results = scores.answers if needs_model else scores.previews
    if not (finished := [result.value for result in results if result.value]):
        return "its trials failed" if any(result.error for result in results) else "its trials were not run"
    if all(marks.get("valid trials") == Rate(0, 1) for marks in finished):
        return "the system never cut"
    return "the trials gave nothing to count"


def _is_models_fault(row: SuiteRow, metric: Metric, scores: Scores, controls: Rate) -> bool:
    """A miss is the model's if it comes from a reply, and the model also fails with only what it needs.

    An answer has a control of its own, and is still the system's fault if it is worse than that beyond noise. Other
    replies are judged by all the run's controls. A `write` trial is like a control, since no system shapes its prompt.
    """
    if metric is ANSWER:
        control = scores.rate(CONTROL.name)
        return fails_control(control) and not scores.rate(metric.name).is_below(control)
    return not (metric.free or metric.of_request) and (row.suite.name == "write" or fails_control(controls))


def _change(before: ScoredFigure, after: ScoredFigure) -> FigureChange | None:
    if before.value is None or after.value is None:
        # Trials that ran and left no precision, or no price, have lost nothing that their other figures do not show.
        return None if after.trials or after.unit == "dollars" else FigureChange("lost", before, after)
    gain = (after.value - before.value) * (1 if after.better == "higher" else -1)
    slack = {"rate": 0, "share": _LEAST_SHARE}.get(after.unit, _TOLERANCE * before.value)
    if abs(gain) <= slack or _may_be_noise(before, after):
        return None
    return FigureChange("better" if gain > 0 else "worse", before, after)


def _may_be_noise(before: ScoredFigure, after: ScoredFigure) -> bool:
    """A figure that needs no model has no noise while the fixtures are the same. Any other has changed when the two
    95% intervals are apart. That is stricter than a test at 5%, because a scorecard makes some two hundred comparisons.
    """
    if before.fixtures == after.fixtures and not (before.needs_model or after.needs_model):
        return False
    one, other = before.interval, after.interval
    return not (one and other) or (one[0] <= other[1] and other[0] <= one[1])
