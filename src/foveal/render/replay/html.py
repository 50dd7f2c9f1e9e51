"""A replay as one offline page."""

from collections.abc import Callable, Iterable
from itertools import accumulate

from msgspec.structs import replace

from foveal.curate.settings import DEFAULT_BUDGET
from foveal.measure.replay.advice import saving_of
from foveal.measure.replay.values import BASELINE, Comparison, PolicyRun, Replayed
from foveal.render.blocks import Chart, Series
from foveal.render.page import render_page
from foveal.render.replay import words

_CHARTED, _STARVED_ROWS = 6, 100


def replay_page(comparison: Comparison) -> str:
    policy, replays = words.featured(comparison), words.costliest(comparison)
    starved = [
        (each.name, number, step.missing)
        for each in replays
        for number, step in zip(each.numbers, each.runs[policy].steps, strict=True)
        if step.missing
    ]
    return render_page(
        "replay.html",
        comparison=comparison,
        saving=saving_of(comparison),
        scores=comparison.scores,
        baseline=BASELINE,
        policy=policy,
        replays=replays,
        charts=[(each, _charts(each)) for each in replays[:_CHARTED]],
        budgets=_budgets(comparison),
        starved=starved[:_STARVED_ROWS],
        words=words,
    )


def _budgets(comparison: Comparison) -> list[Chart]:
    """What the budget alone does to the bill and to the calls."""
    scores, full = comparison.choices, comparison.scores[BASELINE]
    alike = [each for first in list(scores)[:1] for each in scores if replace(each, budget=first.budget) == first]
    swept = sorted({each.budget or DEFAULT_BUDGET: scores[each] for each in alike}.items())
    if len(swept) < 2:
        return []
    bills = Series(alike[0].policy, [(budget, score.against(full) or 1) for budget, score in swept])
    extra = Series(alike[0].policy, [(budget, score.extra_calls) for budget, score in swept])
    return [
        Chart("The bill, against that without Foveal", [bills], "budget", y_format="{:g}×".format),
        Chart("Extra calls, to fetch what left", [extra], "budget"),
    ]


def _charts(replayed: Replayed) -> list[Chart]:
    whole, runs = replayed.runs[BASELINE].score.bill or 1, replayed.runs.items()

    def series(values: Callable[[PolicyRun], Iterable[float]]) -> list[Series]:
        return [Series(policy, list(zip(replayed.numbers, values(run), strict=True))) for policy, run in runs]

    sizes = series(lambda run: (step.tokens for step in run.steps))
    bills = series(lambda run: accumulate(step.bill / whole for step in run.steps))
    return [
        Chart("Tokens sent on each call", sizes, "call"),
        Chart("The bill so far, against that without Foveal", bills, "call", y_format="{:g}×".format),
    ]
