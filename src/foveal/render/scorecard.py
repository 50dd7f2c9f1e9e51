"""What `foveal eval` shows: a verdict, the figures under each dimension, and what to do about each failure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct

from foveal.measure.rates import NOT_MEASURED, Rate
from foveal.measure.scorecard import CardComparison, Scorecard, ScoredFigure
from foveal.measure.suites import SUITES
from foveal.measure.suites.suite import DIMENSIONS, HALF, Dimension
from foveal.measure.trials.grading import fails_control
from foveal.render.blocks import (
    Bar,
    Block,
    Column,
    DataTable,
    Document,
    Heading,
    Inline,
    Panel,
    Paragraph,
    Styled,
    TableRow,
    Tone,
    listed,
)
from foveal.render.text import NO_FIGURE, commonest_errors, compact, money, one_line, percent, plural

K = TypeVar("K")
_QUESTIONS: dict[Dimension, str] = {
    "Write": "Is what should last saved, and nothing else?",
    "Select": "Does what is needed reach the model, and little else?",
    "Compress": "Does what matters survive a cut?",
    "Isolate": "Does bulk stay out of the main context?",
    "Correctness": "Are the answer and the action right?",
    "Efficiency": "What does it take?",
    "Outcome": "Does the whole task succeed?",
}
_REMEDIES = {  # By a metric's name, or else by its dimension.
    "retrieval recall": "Describe them in the words of requests, or try with and without the `semantic` extra.",
    "retrieval precision": "Reword the records that came along so that they differ, or merge those that overlap.",
    "admission recall": "Mend retrieval first. If search found them, raise --budget, or mark such notes `always`.",
    "admission precision": "Send only what a search finds: give notes and documents as sources, and set `defer_tools`.",
    "Select": "Mend any miss in retrieval or admission. Then keep stale and irrelevant records out of the history.",
    "kept": "Pin what must last, or list its tool in `keep_tools`. Otherwise the model needs `recall` to get it back.",
    "dropped": "These only cost tokens. A lower --budget or `tuning.depth` drops more of them, and more facts too.",
    "Compress": "Cut deeper: lower --budget or `tuning.depth`.",
    "exposure at first": "Offer the log as an artifact, which the model reads in parts.",
    "Isolate": "Give records titles that say what they hold, and ask for short briefs and findings.",
    "answer": "The model does better with less. Mend any miss in Select or Compress, and then try a lower --budget.",
    "Correctness": "Say in the system prompt when to repair a note, use a tool or ask the user.",
    "Outcome": "Mend any miss in Select or Compress first. If `naive` does better, raise --budget.",
}
_SIGNS: dict[str | None, tuple[str, Tone]] = {"met": ("✓ ", "good"), "missed": ("✗ ", "warn"), "void": ("∅ ", "soft")}
_MISSES_SHOWN = 7


class CardVerdict(Struct, frozen=True):
    passes: bool
    headline: str
    details: list[str]
    remedies: list[str]


def verdict(card: Scorecard) -> CardVerdict:
    """A dimension fails if any figure in it misses its mark. Nothing makes up for that."""
    figures, system = sorted(card.figures, key=lambda each: DIMENSIONS.index(each.dimension)), one_line(card.system)
    own, models = ([each for each in figures if each.blame == blame] for blame in ("system", "model"))
    judged, failed = _dimensions(each for each in figures if each.result), _dimensions(own + models)
    passed = [name for name in judged if name not in failed]
    shortfalls = _grouped(own, _name)
    details = [f"{name}: {_shortfall(alike)}." for name, alike in shortfalls.items()]
    by_remedy = _grouped([alike[0] for alike in shortfalls.values()], _remedy)
    remedies = [f"{'; '.join(map(_name, alike))}: {remedy}" for remedy, alike in by_remedy.items()]
    headline = f"{system} fails {_joined(_dimensions(own))}." if own else ""
    if models:
        blamed = f"The model, not {system}, is to blame for wrong replies in {_joined(_dimensions(models))}."
        headline = f"{blamed} Apart from those, {headline}" if own else blamed
        details.insert(0, _against_the_model(card, models))
        remedies.insert(0, "Wrong replies: try a stronger --model. With this one, they say little about context.")
    if failed and passed:
        details.append(f"What was measured of {_joined(passed)} meets every mark.")
    if others := [name for name in DIMENSIONS if name not in judged and name != "Efficiency"]:
        details.append(f"This run says nothing of {_joined(others, 'or')}.")
    if has_gaps := bool(card.errors or card.not_run):
        remedies.append("Trials without a result: see why above. With --resume FILE, a later run repeats only those.")
    if failed:
        return CardVerdict(False, headline, details, remedies)
    if not passed:
        return CardVerdict(False, f"Nothing that has a mark was measured for {system}.", details, remedies)
    but = ", but some trials gave no result" if has_gaps else ""
    return CardVerdict(not has_gaps, f"{system} meets every mark in {_joined(passed)}{but}.", details, remedies)


def scorecard_document(card: Scorecard, comparison: CardComparison | None) -> Document:
    found, scale = verdict(card), card.scale
    gaps = commonest_errors(card.errors) + [f"Not run: {plural(card.not_run, 'trial')}."] * bool(card.not_run)
    notes = ["✓ meets its mark, ✗ misses it, and ∅ rests on a figure that misses. Ranges are 95% intervals."]
    if card.model:
        notes += ["A miss in the control is the model's. Errors are in no figure.", f"Spent: {card.spent}."]
    else:
        notes.append("Being in view is not being used: --model NAME measures the rest.")
    return Document(
        "eval",
        f"Scorecard for {card.system}",
        f"{card.model or 'no model'} · budget {card.budget:,} · {plural(scale.trials, 'trial')} · seed {scale.seed}",
        [
            Panel([Heading(found.headline, tone="good" if found.passes else "warn"), listed(found.details)], "verdict"),
            Panel([Heading("Trials without a result"), listed(gaps, "warn")]) if gaps else None,
            *(Panel(list(_dimension(name, card))) for name in DIMENSIONS),
            _changes(comparison) if comparison else None,
        ],
        notes,
        [Panel([Heading("What to do next"), listed(found.remedies)])] if found.remedies else [],
    )


def _against_the_model(card: Scorecard, figures: Sequence[ScoredFigure]) -> str:
    controls, where = card.controls, _joined(_suites_and_metrics(figures))
    said = f"The model missed the marks of {where}."
    if fails_control(controls):
        return f"{said} It fails the controls too: given only what they need, it gets {_count(controls)} answers right."
    return f"{said} There it goes wrong even when it is given only what it needs."


def _shortfall(alike: Sequence[ScoredFigure]) -> str:
    """One metric, over the conditions in which it missed."""
    rate = sum((each.rate for each in alike if each.rate), Rate())
    amount = _count(rate) if rate.trials else _joined(list(map(_amount, alike)))
    return f"{amount} in {_joined([each.condition for each in alike])} ({_mark(alike[0])})"


def _name(figure: ScoredFigure) -> str:
    return f"{figure.suite}, {figure.metric}"


def _remedy(figure: ScoredFigure) -> str:
    return _REMEDIES.get(figure.metric) or _REMEDIES[figure.dimension]


def _dimension(name: Dimension, card: Scorecard) -> Iterator[Block | None]:
    yield Heading(name, _QUESTIONS[name], "accent")
    figures = [each for each in card.figures if each.dimension == name]
    measured = [each for each in figures if each.value is not None]
    for suite, own in _grouped(measured, lambda each: each.suite).items():
        yield from _table(suite, own)
    absent = _grouped((each for each in figures if each.value is None), lambda each: each.why)
    reasons = {why: ", ".join(_suites_and_metrics(alike, figures)) for why, alike in absent.items()}
    yield listed([f"{NOT_MEASURED}, since {why}: {where}" for why, where in reasons.items()], "soft")
    if not figures:
        suites = [suite.name for suite in SUITES.values() if any(each.dimension == name for each in suite.metrics)]
        yield listed([f"{NOT_MEASURED}, since this run left out {_joined(suites)}"], "soft")


def _table(suite: str, figures: Sequence[ScoredFigure]) -> Iterator[Block | None]:
    """One suite's figures in one dimension, what each column means, and what was missed."""
    columns, rows = _grouped(figures, lambda each: each.metric), _grouped(figures, lambda each: each.condition)
    cells = {(each.condition, each.metric): _cell(each) for each in figures}
    lines = [TableRow([row, *(cells.get((row, metric), NO_FIGURE) for metric in columns)]) for row in rows]
    yield DataTable([suite, *columns], lines)
    marked = (max(alike, key=lambda each: each.mark is not None) for alike in columns.values())
    yield listed([f"{each.metric}: {each.meaning}; {_mark(each)}" for each in marked], "soft")
    # A figure that met its mark lists its misses too, unless they are only extras that came along.
    missing = (each for each in figures if each.misses and (each.result == "missed" or (each.mark or 0) > HALF))
    for alike in _grouped(missing, lambda each: (each.metric, each.misses)).values():
        where = f"{_joined([each.condition for each in alike])}, {alike[0].metric}"
        yield Paragraph((Styled(f"Missed in {where}: ", "warn"), _misses(alike[0])))


def _changes(comparison: CardComparison) -> Panel:
    count, saved = len(comparison.regressions), f"{comparison.system}, {comparison.model or 'no model'}"
    found = f"{plural(count, 'regression') if count else 'No regression'} in {plural(comparison.compared, 'figure')}"
    skipped = f" {comparison.skipped:,} more were not run this time." if comparison.skipped else ""
    rows = [
        TableRow(
            [each.verdict, " · ".join(each.after.key), _amount(each.before), _amount(each.after)],
            "good" if each.verdict == "better" else "warn",
        )
        for each in comparison.changes
    ]
    heading = Heading(f"{found}, against the saved run ({one_line(saved)}).{skipped}", tone="warn" if count else "good")
    return Panel([heading, DataTable(["change", Column("figure", words=True), "saved", "now"], rows)])


def _cell(figure: ScoredFigure) -> Inline:
    sign, tone = _SIGNS.get(figure.result, ("", ""))
    is_share = figure.unit in ("rate", "share")
    bar = Bar(figure.value or 0, tone or "soft", 0, figure.interval, figure.mark) if is_share else None
    return Styled(sign + _amount(figure), "" if figure.result == "met" else tone), bar


def _amount(figure: ScoredFigure) -> str:
    if figure.value is None:
        return NOT_MEASURED
    if figure.rate:
        return str(figure.rate)
    write = {"share": percent, "dollars": money}.get(figure.unit, compact)
    reach = write(figure.interval[1] - figure.value) if figure.interval else "0"
    return write(figure.value) + (f" ±{reach}" if reach.strip("<$0.%") not in ("", "1") else "")


def _mark(figure: ScoredFigure) -> str:
    if figure.mark is None:
        return "no mark, but less is better" if figure.better == "lower" else "no mark"
    return f"mark: {'at most' if figure.better == 'lower' else 'at least'} {percent(figure.mark)}"


def _misses(figure: ScoredFigure) -> str:
    shown, more = figure.misses[:_MISSES_SHOWN], len(figure.misses) - _MISSES_SHOWN
    return ", ".join(one_line(miss, 90) for miss in shown) + f", and {more:,} more in --json" * (more > 0)


def _suites_and_metrics(figures: Sequence[ScoredFigure], among: Sequence[ScoredFigure] = ()) -> list[str]:
    """As in `select (answer, control)`. If these are all that a suite has in `among`, only its name is given."""
    found = []
    for suite, own in _grouped(figures, lambda each: each.suite).items():
        is_all = len(own) == sum(each.suite == suite for each in among)
        found.append(suite if is_all else f"{suite} ({', '.join(dict.fromkeys(each.metric for each in own))})")
    return found


def _grouped(figures: Iterable[ScoredFigure], key: Callable[[ScoredFigure], K]) -> dict[K, list[ScoredFigure]]:
    groups: dict[K, list[ScoredFigure]] = {}
    for figure in figures:
        groups.setdefault(key(figure), []).append(figure)
    return groups


def _dimensions(figures: Iterable[ScoredFigure]) -> list[Dimension]:
    return list(dict.fromkeys(each.dimension for each in figures))


def _count(rate: Rate) -> str:
    return f"{rate.hits:,} of {rate.trials:,}"


def _joined(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
