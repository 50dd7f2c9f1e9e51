"""The tables and wording that a scorecard's screen and page share."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from foveal.measure.rates import NOT_MEASURED
from foveal.measure.scorecard import Figure, Scorecard
from foveal.measure.scorecard_changes import Change, Comparison
from foveal.measure.suites.shape import DIMENSIONS, Dimension
from foveal.render.text import NO_FIGURE, commonest_errors, compact, money, one_line, percent, plural

_QUESTIONS: dict[Dimension, str] = {
    "Write": "Is what should last saved, and nothing else?",
    "Select": "Does what is needed reach the model, and little else?",
    "Compress": "Does what matters survive a cut?",
    "Isolate": "Does bulk stay out of the main context?",
    "Correctness": "Are the answer and the action right?",
    "Efficiency": "What does it take?",
    "Outcome": "Does the whole task succeed?",
}


class Grid(Struct, frozen=True):
    """One suite's measured figures in one dimension."""

    suite: str
    headings: list[str]
    rows: dict[str, list[Figure | None]]


class Section(Struct, frozen=True):
    name: Dimension
    question: str
    grids: list[Grid]
    unmeasured: str


def sections(card: Scorecard) -> list[Section]:
    return [_section(name, [figure for figure in card.figures if figure.dimension == name]) for name in DIMENSIONS]


def cell(figure: Figure | None) -> str:
    if figure is None or figure.value is None:
        return NO_FIGURE
    if figure.rate:
        return str(figure.rate)
    write = {"share": percent, "dollars": money}.get(figure.unit, compact)
    reach = write(figure.interval[1] - figure.value) if figure.interval else "0"
    return write(figure.value) + (f" ±{reach}" if reach.strip("<$0.%") not in ("", "1") else "")


def lead(card: Scorecard) -> str:
    model = one_line(card.model) if card.model else "no model"
    return f"{model} · budget {card.budget:,} · {plural(card.scale.trials, 'trial')} · seed {card.scale.seed}"


def warnings(card: Scorecard) -> list[str]:
    not_run = [f"Not run: {plural(card.not_run, 'trial')}."] if card.not_run else []
    return commonest_errors(card.errors) + not_run


def notes(card: Scorecard) -> list[str]:
    reading = "Ranges are 95% intervals. ↓ marks a figure where less is better."
    if not card.model:
        return [reading, "Being in view is not being used: --model NAME measures the rest."]
    control = "The control is the same question with only what it needs. Errors are in no figure."
    return [reading, control, f"Spent: {card.spent}."]


def verdict(comparison: Comparison) -> str:
    count, saved = len(comparison.regressions), f"{comparison.system}, {comparison.model or 'no model'}"
    skipped = f" {comparison.skipped:,} more were not run this time." if comparison.skipped else ""
    found = plural(count, "regression") if count else "No regression"
    return f"{found} in {plural(comparison.compared, 'figure')}, against the saved run ({one_line(saved)}).{skipped}"


def described(change: Change) -> tuple[str, str, str, str]:
    after = NOT_MEASURED if change.verdict == "lost" else cell(change.after)
    return change.verdict, " · ".join(change.after.key), cell(change.before), after


def _section(name: Dimension, figures: Sequence[Figure]) -> Section:
    grids, missing = [], []
    for suite, group in groupby(figures, lambda figure: figure.suite):
        every = list(group)
        measured = {(figure.condition, figure.metric): figure for figure in every if figure.value is not None}
        found = {metric for _, metric in measured}
        metrics = {figure.metric: figure.better for figure in every if figure.metric in found}
        rows = {condition: [measured.get((condition, metric)) for metric in metrics] for condition, _ in measured}
        absent = dict.fromkeys(figure.metric for figure in every if figure.metric not in metrics)
        if measured:
            grids.append(Grid(suite, [metric + " ↓" * (way == "lower") for metric, way in metrics.items()], rows))
        if absent:
            missing.append(f"{suite} ({', '.join(absent)})" if measured else suite)
    unmeasured = NOT_MEASURED if not grids else f"{NOT_MEASURED}: {', '.join(missing)}" if missing else ""
    return Section(name, _QUESTIONS[name], grids, unmeasured)
