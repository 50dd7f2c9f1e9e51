"""What Foveal would have saved: the share that a replay saves, taken of what the input really cost."""

from collections.abc import Sequence

from foveal.curate.settings import DEFAULT_BUDGET
from foveal.logs.recording import Recording
from foveal.measure.report.timeline import Step, Timeline
from foveal.measure.report.values import Cost, Evidence


def saving(recordings: Sequence[Recording], timeline: Timeline, budget: int | None) -> Evidence | str:
    """The evidence, or a sentence that says why there is none."""
    if any(call.curated for recording in recordings for call in recording.calls):
        return (
            "Foveal curated these calls: the totals are for what it sent, and the text is the client's whole history."
        )
    logged = max(step.moment.usage.input - step.moment.buckets["unlogged"] for step in timeline.steps)
    if logged < (budget or DEFAULT_BUDGET) / 2:  # Foveal cuts nothing below half of its budget.
        return _nothing(budget or DEFAULT_BUDGET) if logged else ""
    from foveal.measure.replay import Setup, replay_log
    from foveal.measure.replay_results import BASELINE, totals

    replays = replay_log(recordings, ["foveal"], Setup(budget))
    scores, budget = totals(replays), replays[0].runs["foveal"].budget
    ours, everything = scores["foveal"], scores[BASELINE]
    share = 1 - (ours.against(everything) or 1)
    if share < 0.005:
        return _nothing(budget)
    spent = sum(map(_input_cost, timeline.steps), Cost())
    note = (
        f"{share:.0%} of the input bill at a budget of {budget:,}; "
        f"{ours.starved:,} of {ours.calls:,} calls lacked something that their reply quoted (a proxy for harm)"
    )
    return Evidence(note, Cost(round(share * spent.tokens), spent.dollars and share * spent.dollars))


def _input_cost(step: Step) -> Cost:
    tokens = step.moment.usage.input
    return Cost(tokens, tokens * step.span(0, tokens) if step.rates else None)


def _nothing(budget: int) -> str:
    return f"At a budget of {budget:,}, Foveal would have saved nothing here. --budget tries another."
