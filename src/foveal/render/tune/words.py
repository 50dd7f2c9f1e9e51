"""What the tuning's figures mean, in the words that the terminal and the page share."""

from collections.abc import Iterator, Sequence

from foveal.measure.rates import Rate
from foveal.measure.tune.changes import Value, differences, values_of
from foveal.measure.tune.guardrails import Figures
from foveal.measure.tune.search import Side, Tried, Tuned
from foveal.render.replay.words import METHOD
from foveal.render.text import money, one_line, percent, plural, times

ALONE = ("setting", "change", "bill", "recall", "")
PLACE = "Put this in foveal.toml:"


def lead(tuned: Tuned) -> str:
    chosen = tuned.chosen_on
    sizes = f"{plural(chosen.conversations, 'conversation')} ({plural(chosen.current.score.calls, 'call')})"
    return f"chosen on {sizes} · budget {values_of(tuned.current)['budget']:,}"


def verdict(tuned: Tuned) -> str:
    if tuned.objection or not tuned.set_aside:
        return f"Keep the current settings: {tuned.objection}."
    return f"These settings lower the bill by {percent(1 - (tuned.set_aside.bill or 1))} on conversations set aside."


def proposal(tuned: Tuned) -> str:
    old, new = values_of(tuned.current), differences(tuned.current, tuned.proposed)
    return ", ".join(f"{name} {_step(old[name], value)}" for name, value in new.items())


def effective(tuned: Tuned) -> list[Tried]:
    return [tried for tried in tuned.alone if tried.figures != tuned.chosen_on.current]


def alone(tuned: Tuned) -> Iterator[list[str]]:
    """Rows under `ALONE`, the current settings first."""
    start, old, taken = tuned.chosen_on.current, values_of(tuned.current), values_of(tuned.proposed)
    yield ["current", "", _bill(start, start), str(start.recall), ""]
    for tried in effective(tuned):
        name, value = tried.change.name, tried.change.value
        remark = tried.objection or ("proposed" if taken[name] == value else "helps only alone")
        bill, recall = _bill(tried.figures, start), str(tried.figures.recall)
        yield [name.rpartition(".")[2], _step(old[name], value), bill, recall, remark]


def sides(tuned: Tuned) -> list[tuple[str, list[list[str]]]]:
    """A title, and rows of a measure under the current and the proposed settings."""
    if tuned.proposed == tuned.current:
        return []
    named = {"chosen on": tuned.chosen_on, "set aside": tuned.set_aside}
    return [
        (f"{name}: {side.conversations:,}", _rows(side, side is tuned.set_aside))
        for name, side in named.items()
        if side
    ]


def notes(tuned: Tuned, problems: Sequence[str]) -> Iterator[str]:
    yield from (f"Left out: {one_line(problem, 300)}" for problem in problems)
    active = {tried.change.name for tried in effective(tuned)}
    if idle := dict.fromkeys(tried.change.name for tried in tuned.alone if tried.change.name not in active):
        yield f"No effect: {', '.join(idle)}."
    if not any(figures.score.cuts for figures in (tuned.chosen_on.current, *(tried.figures for tried in tuned.alone))):
        yield "These conversations fit the budget, so nothing is cut. Try a smaller --budget."
    yield METHOD[0]
    yield (
        "Recall counts the calls that had in view all that their recorded reply quoted. It is a proxy. It may fall by "
        f"{100 * tuned.tolerance / 2:g} points in the search, and by {100 * tuned.tolerance:g} in the check."
    )


def _rows(side: Side, is_check: bool) -> list[list[str]]:
    both = (side.current, side.proposed)
    rates: dict[str, list[Rate]] = {
        "recall": [each.recall for each in both],
        "user's words kept": [each.words for each in both],
        "planted facts in view": [each.facts for each in both],
        "answered by a model": [each.answered for each in both],
    }
    costs = [["cost", *(money(each.score.price) for each in both)]] if side.current.score.price is not None else []
    return [
        ["bill", *(_bill(each, side.current) for each in both)],
        *costs,
        *([name, *map(str, pair)] for name, pair in rates.items() if is_check or pair[0].trials),
        ["calls over budget", *(f"{each.score.over:,}" for each in both)],
    ]


def _bill(figures: Figures, against: Figures) -> str:
    return times(figures.score.against(against.score), 3)


def _step(old: Value, new: Value) -> str:
    return f"{old:,} → {new:,}"
