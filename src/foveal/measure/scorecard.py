"""The scorecard: every figure of a run, under its dimension. There is no overall score, since they trade off."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct

from foveal.agent.endpoint import Tally
from foveal.errors import InputError
from foveal.measure.formats import check_version
from foveal.measure.rates import Rate, interval_of_mean
from foveal.measure.suites.marks import Marks
from foveal.measure.suites.plan import Condition, Scale
from foveal.measure.suites.shape import Better, Dimension, Unit
from foveal.measure.trials import Outcome, Totals
from foveal.sources.files import MEGABYTE, read_text

FORMAT, VERSION = "foveal-scorecard", 1


class Figure(Struct, frozen=True):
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

    @property
    def key(self) -> tuple[str, str, str]:
        return self.suite, self.condition, self.metric


class Scorecard(Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    system: str
    model: str | None
    budget: int
    scale: Scale
    figures: tuple[Figure, ...]
    errors: dict[str, int] = {}
    not_run: int = 0
    spent: Tally = Tally()


def score(planned: Sequence[Condition], model: str | None, paid: Sequence[Outcome[Marks]]) -> Scorecard:
    """Runs what needs no model, and adds the outcomes of the model's trials."""
    figures: list[Figure] = []
    totals = Totals.of(paid)
    errors = Counter(totals.errors)
    for condition in planned:
        free, names = condition.free_outcomes(), set(map(condition.trial_name, range(condition.scale.trials)))
        errors.update(outcome.error for outcome in free if outcome.error)
        figures += _figures(condition, free, [outcome for outcome in paid if outcome.name in names])
    return Scorecard(
        system=planned[0].system.name,
        model=model,
        budget=planned[0].system.budget,
        scale=planned[0].scale,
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


def _figures(condition: Condition, free: Sequence[Outcome[Marks]], paid: Sequence[Outcome[Marks]]) -> Iterator[Figure]:
    digest = condition.digest
    for metric in condition.metrics:
        needs_model = condition.needs_model(metric)
        found = (outcome.value.get(metric.name) for outcome in (paid if needs_model else free) if outcome.value)
        marks = [mark for mark in found if mark is not None]
        where = (metric.dimension, condition.suite.name, condition.name, metric.name)
        blank = (*where, metric.unit, metric.better, needs_model, digest)
        if rates := [mark for mark in marks if isinstance(mark, Rate)]:
            rate = sum(rates, Rate())
            yield Figure(*blank, rate.value, rate.interval, len(rates), rate)
        elif amounts := [mark for mark in marks if not isinstance(mark, Rate)]:
            yield Figure(*blank, fmean(amounts), interval_of_mean(amounts), len(amounts))
        else:
            yield Figure(*blank)
