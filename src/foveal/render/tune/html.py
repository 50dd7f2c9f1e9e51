"""A tuning as one offline page."""

from collections.abc import Sequence

from foveal.measure.tune.changes import as_toml, values_of
from foveal.measure.tune.guardrails import Figures
from foveal.measure.tune.search import Tuned
from foveal.render.blocks import Chart, Series
from foveal.render.page import render_page
from foveal.render.tune import words


def tune_page(name: str, tuned: Tuned, problems: Sequence[str]) -> str:
    toml, charts = as_toml(tuned.proposed, tuned.current), _charts(tuned)
    return render_page("tune.html", name=name, tuned=tuned, problems=problems, toml=toml, charts=charts, words=words)


def _charts(tuned: Tuned) -> list[Chart]:
    """The budget moves both figures most, so it is the trade-off worth drawing."""
    start = tuned.chosen_on.current
    by_budget: dict[float, Figures] = {t.change.value: t.figures for t in tuned.alone if t.change.name == "budget"}
    if not (by_budget and start.recall.trials):
        return []
    points = sorted((by_budget | {values_of(tuned.current)["budget"]: start}).items())
    bills = Series("bill", [(budget, each.score.against(start.score) or 0) for budget, each in points])
    starved = Series("starved calls", [(budget, each.score.starved_share or 0) for budget, each in points])
    return [
        Chart("The bill, against the current one", [bills], "budget", y_format="{:g}×".format),
        Chart("Calls that lacked something which they quoted", [starved], "budget", y_format=_fine_percent),
    ]


def _fine_percent(share: float) -> str:
    return f"{100 * share:g}%"
