"""A replay as one offline page."""

from collections.abc import Callable, Iterable
from itertools import accumulate

from foveal.measure.replay_results import BASELINE, Comparison, Replayed, Run
from foveal.render.charts import Chart, Series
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
        scores=comparison.scores,
        baseline=BASELINE,
        policy=policy,
        replays=replays,
        charts=[(each.name, _charts(each)) for each in replays[:_CHARTED]],
        starved=starved[:_STARVED_ROWS],
        words=words,
    )


def _charts(replayed: Replayed) -> list[Chart]:
    whole, runs = replayed.runs[BASELINE].score.bill or 1, replayed.runs.items()

    def series(values: Callable[[Run], Iterable[float]]) -> list[Series]:
        return [Series(policy, list(zip(replayed.numbers, values(run), strict=True))) for policy, run in runs]

    sizes = series(lambda run: (step.tokens for step in run.steps))
    bills = series(lambda run: accumulate(step.bill / whole for step in run.steps))
    return [
        Chart("Tokens sent on each call", sizes, "call"),
        Chart("The bill so far, against sending everything", bills, "call", y_format="{:g}×".format),
    ]
