"""What `foveal tune` shows, as blocks and as JSON. docs/tune.md describes the JSON."""

from collections.abc import Iterator, Sequence

from foveal.measure.tune import Side, Tuned
from foveal.measure.tune.changes import as_toml, differences, values_of
from foveal.measure.tune.guardrails import Figures
from foveal.render.blocks import (
    Block,
    Chart,
    Code,
    Column,
    DataTable,
    Document,
    Heading,
    Only,
    Panel,
    Paragraph,
    Series,
    SideBySide,
    TableRow,
)
from foveal.render.saving import METHOD
from foveal.render.text import money, one_line, percent, plural, times
from foveal.wire.model import Json

VERSION = 1
_RATES = {
    "recall": "recall",
    "words": "user's words kept",
    "facts": "planted facts in view",
    "answered": "answered by a model",
}
"""By their names in `Figures`."""


def tune_document(name: str, tuned: Tuned, problems: Sequence[str]) -> Document:
    chosen, old = tuned.chosen_on, values_of(tuned.current)
    sizes = f"{plural(chosen.conversations, 'conversation')} ({plural(chosen.current.score.calls, 'call')})"
    verdict = Panel(list(_verdict(tuned)))  # It opens the page, and ends the screen.
    blocks: list[Block] = [
        Only("page", [verdict]),
        Panel([Heading("One change at a time"), _alone(tuned), _charts(tuned)]),
    ]
    if proposed := differences(tuned.current, tuned.proposed):
        steps = ", ".join(f"{setting} {old[setting]:,} → {value:,}" for setting, value in proposed.items())
        aside = _side("set aside", tuned.set_aside, is_check=True) if tuned.set_aside else None
        sides = SideBySide([[_side("chosen on", chosen, is_check=False)], [aside]])
        blocks.append(Panel([Heading("Together"), Paragraph(steps), sides]))
    lead = f"chosen on {sizes} · budget {old['budget']:,}"
    return Document("tune", name, lead, blocks, list(_notes(tuned, problems)), [Only("terminal", [verdict])])


def _verdict(tuned: Tuned) -> Iterator[Block]:
    if tuned.objection or not tuned.set_aside:
        yield Heading(f"Keep the current settings: {tuned.objection}.")
        return
    saved = percent(1 - (tuned.set_aside.bill or 1))
    yield Heading(f"These settings lower the bill by {saved} on conversations set aside.", tone="good")
    yield Code(f"# Put this in foveal.toml:\n{as_toml(tuned.proposed, tuned.current)}")


def _alone(tuned: Tuned) -> DataTable:
    """The current settings, then each change that had an effect."""
    start, old, taken = tuned.chosen_on.current, values_of(tuned.current), values_of(tuned.proposed)
    rows = [TableRow(["current", "", _bill(start, start), str(start.recall)])]
    for tried in (each for each in tuned.alone if each.figures != start):
        name, value = tried.change.name, tried.change.value
        remark = tried.objection or ("proposed" if taken[name] == value else "helps only alone")
        figures = _bill(tried.figures, start), str(tried.figures.recall)
        cells = [name.rpartition(".")[2], f"{old[name]:,} → {value:,}", *figures, remark]
        rows.append(TableRow(cells, "strong" if remark == "proposed" else ""))
    return DataTable(["setting", "change", "bill", "recall", Column(words=True)], rows)


def _charts(tuned: Tuned) -> SideBySide | None:
    """The budget moves both figures most, so it is the trade-off worth drawing."""
    start = tuned.chosen_on.current
    by_budget = {each.change.value: each.figures for each in tuned.alone if each.change.name == "budget"}
    if not (by_budget and start.recall.trials):
        return None
    points = sorted((by_budget | {values_of(tuned.current)["budget"]: start}).items())
    bills = Series("bill", [(budget, each.score.against(start.score) or 0) for budget, each in points])
    starved = Series("starved calls", [(budget, 100 * (each.score.starved_share or 0)) for budget, each in points])
    left = Chart("The bill, against the current one", [bills], "budget", "{:g}×".format)
    right = Chart("Calls that lacked something which they quoted", [starved], "budget", "{:g}%".format)
    return SideBySide([[left], [right]])


def _side(name: str, side: Side, *, is_check: bool) -> DataTable:
    """The check shows every guardrail, also those that it could not measure."""
    both = (side.current, side.proposed)
    rows = [["bill", *(_bill(each, side.current) for each in both)]]
    if side.current.score.price is not None:
        rows.append(["cost", *(money(each.score.price) for each in both)])
    for field, label in _RATES.items():
        if is_check or getattr(side.current, field).trials:
            rows.append([label, *(str(getattr(each, field)) for each in both)])
    rows.append(["calls over budget", *(f"{each.score.over:,}" for each in both)])
    return DataTable([f"{name}: {side.conversations:,}", "current", "proposed"], list(map(TableRow, rows)))


def _bill(figures: Figures, against: Figures) -> str:
    return times(figures.score.against(against.score), 3)


def _notes(tuned: Tuned, problems: Sequence[str]) -> Iterator[str]:
    yield from (f"Left out: {one_line(problem, 300)}" for problem in problems)
    start = tuned.chosen_on.current
    active = {tried.change.name for tried in tuned.alone if tried.figures != start}
    if idle := dict.fromkeys(tried.change.name for tried in tuned.alone if tried.change.name not in active):
        yield f"No effect: {', '.join(idle)}."
    if not any(figures.score.cuts for figures in (start, *(tried.figures for tried in tuned.alone))):
        yield "These conversations fit the budget, so nothing is cut. Try a smaller --budget."
    yield METHOD[0]
    yield (
        "Recall counts the calls that had in view all that their recorded reply quoted. It is a proxy. It may fall by "
        f"{100 * tuned.tolerance / 2:g} points in the search, and by {100 * tuned.tolerance:g} in the check."
    )


def tune_data(name: str, tuned: Tuned, problems: Sequence[str]) -> Json:
    start = tuned.chosen_on.current
    return {
        "version": VERSION,
        "name": name,
        "accepted": not tuned.objection,
        "objection": tuned.objection,
        "toml": as_toml(tuned.settings, tuned.current),
        "current": values_of(tuned.current),
        "proposed": differences(tuned.current, tuned.proposed),
        "alone": [
            {"setting": each.change.name, "value": each.change.value, "objection": each.objection}
            | _figures_data(each.figures, start)
            for each in tuned.alone
        ],
        "chosen_on": _side_data(tuned.chosen_on),
        "set_aside": tuned.set_aside and _side_data(tuned.set_aside),
        "problems": list(problems),
    }


def _side_data(side: Side) -> Json:
    current, proposed = (_figures_data(each, side.current) for each in (side.current, side.proposed))
    return {"conversations": side.conversations, "current": current, "proposed": proposed}


def _figures_data(figures: Figures, against: Figures) -> Json:
    score = figures.score
    return {
        "calls": score.calls,
        "tokens": score.tokens,
        "bill_ratio": score.against(against.score),
        "dollars": score.price,
        "over": score.over,
        **{name: getattr(figures, name).to_json() for name in _RATES},
    }
