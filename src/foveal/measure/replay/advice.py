"""Which ways of running `foveal serve` to compare, which of them to advise, and what the given one saves.

`foveal replay` and `foveal report` both end here, so they cannot disagree.
"""

from collections.abc import Mapping, Sequence
from itertools import product, starmap

from msgspec import Struct
from msgspec.structs import replace

from foveal.curate.settings import DEFAULT_BUDGET
from foveal.logs.recording import RecordedCall, Recording, price_of
from foveal.measure.clients import CLIENTS, ReadyMadeClient
from foveal.measure.replay.estimates import estimate
from foveal.measure.replay.sketch import Sketch
from foveal.measure.replay.values import (
    OFFERED,
    Alternative,
    Choice,
    Comparison,
    Cost,
    Paid,
    PolicyRun,
    Saving,
    Score,
    Setup,
)
from foveal.meter.models import LONG_LIFETIME, claude_version
from foveal.wire.model import Usage

WORTHWHILE = 0.02
"""A smaller difference between two bills is within what the simulation can tell."""
_BUDGET_FACTORS = (0.5, 0.75, 1.5)


class Advice(Struct, frozen=True):
    choice: Choice
    score: Score
    command: str


def choices_for(policies: Sequence[str], setup: Setup, budgets: Sequence[int] = ()) -> list[Choice]:
    """The given settings first. Then, for the policy foveal, each budget with each way of keeping the cache."""
    given = [Choice(policy, setup.budget, setup.keep_warm) for policy in OFFERED if policy in policies]
    if OFFERED[0] not in policies:
        return given
    budget = setup.budget or DEFAULT_BUDGET
    others = budgets or [max(1, round(budget * factor)) for factor in _BUDGET_FACTORS]
    caches = [(False, False), (True, False), *([(False, True)] if setup.cache_lifetime is None else [])]
    grid = product((setup.budget, *(each for each in others if each != budget)), caches)
    return list(dict.fromkeys([*given, *(Choice(OFFERED[0], each, *cache) for each, cache in grid)]))


def swept(
    sketch: Sketch, setup: Setup, default: int, choices: Sequence[Choice], runs: Mapping[str, PolicyRun]
) -> dict[Choice, Score]:
    """Each choice's score: that of its run, if it has one, or else an estimate. `default` is the model's budget."""
    # Only Claude sells an hour, and only a client can ask for it.
    has_hour = bool(
        claude_version(sketch.calls[-1].recorded.model) and CLIENTS.get(sketch.client, ReadyMadeClient()).hour
    )
    scores = {Choice(name, setup.budget, setup.keep_warm): run.score for name, run in runs.items()}
    for choice in choices:
        if choice not in scores and (has_hour or not choice.hour):
            lifetime = LONG_LIFETIME if choice.hour else setup.cache_lifetime
            chosen = replace(setup, budget=choice.budget, keep_warm=choice.keep_warm, cache_lifetime=lifetime)
            budget = chosen.budget_for(sketch.calls[0].recorded.model) or default
            scores[choice] = estimate(sketch, choice.policy, chosen, budget).score
    return {choice: scores[choice] for choice in choices if choice in scores}


def advise(comparison: Comparison) -> Advice | None:
    """Of the choices that cost about the least, the nearest to the given one. None if nothing saves.

    Extra calls are in the bill, so they need no rule of their own.
    """
    if not (given := comparison.given):
        return None
    scores, baseline = comparison.choices, comparison.baseline
    usable = [choice for choice in scores if _is_usable(choice, given, scores)]
    ratios = {choice: ratio for choice in usable if (ratio := scores[choice].against(baseline) or 1) <= 1 - WORTHWHILE}
    if not (cheap := [choice for choice, ratio in ratios.items() if ratio <= min(ratios.values()) + WORTHWHILE]):
        return None
    best = min(cheap, key=lambda each: (each != given, each.budget != given.budget, each.keep_warm, ratios[each]))
    return Advice(best, scores[best], _command(best, comparison))


def _is_usable(choice: Choice, given: Choice, scores: Mapping[Choice, Score]) -> bool:
    """A smaller budget is no use if fewer calls can be held to it, or if it leaves the messages less than half."""
    score = scores[choice]
    is_cramped = choice.tokens < given.tokens and score.heads > score.calls * choice.tokens / 2
    return not (score.faults or is_cramped or score.over > scores[given].over)


def saving_of(comparison: Comparison) -> Saving | None:
    """Under the given settings. None if no policy that is meant for use was run."""
    if not (given := comparison.given):
        return None
    ours, baseline = comparison.choices[given], comparison.baseline
    runs = [each.runs[given.policy] for each in comparison.replays]
    is_priced, paid = baseline.is_priced, sum((e.paid for e in comparison.replays), Paid())
    helps = (ours.against(baseline) or 1) <= 1 - WORTHWHILE
    advice = None if helps else advise(comparison)
    return Saving(
        budget=max(run.budget for run in runs),
        whole=Cost(round(baseline.bill), baseline.dollars if is_priced else None),
        saved=Cost(round(baseline.bill - ours.bill), baseline.dollars - ours.dollars if is_priced else None),
        helps=helps,
        calls=ours.calls,
        quoting=ours.quoting,
        starved=ours.starved,
        extra_calls=ours.extra_calls,
        summaries=ours.summaries,
        summary_size=ours.summary_output // (ours.summaries or 1),
        cuts=ours.cuts,
        over=ours.over,
        faults=ours.faults,
        unpriced=ours.unpriced * is_priced,
        is_estimate=any(run.is_estimate for run in runs),
        better=Alternative(advice.command, 1 - (advice.score.against(baseline) or 1)) if advice else None,
        simulated_tokens=baseline.tokens,
        paid=Cost(paid.tokens, paid.dollars if is_priced else None) if paid.calls else None,
        paid_in_all=paid.total if is_priced and paid.calls else None,
        gap=_gap(paid, baseline),
    )


def paid_for(recordings: Sequence[Recording]) -> Paid:
    def price(call: RecordedCall, usage: Usage) -> float:
        return price_of(call, usage) or 0

    billed = [(call, call.usage) for each in recordings for call in each.calls if call.usage]
    openings = [(each.opening, each.calls) for each in recordings]
    whole = [(call, call.usage) for at, calls in openings for call in calls if call.usage and call.prompt_end > at]
    return Paid(
        calls=len(whole),
        tokens=sum(usage.input for _, usage in whole),
        cached=sum(usage.cache_read for _, usage in whole),
        dollars=sum(price(call, replace(usage, output=0, searches=0)) for call, usage in whole),
        total=sum(starmap(price, billed)),
        curated=sum(call.curated for call, _ in whole),
    )


def _gap(paid: Paid, simulated: Score) -> str:
    """Why the simulated baseline is not what the log says was paid, if it is not."""

    def differ(one: float, other: float) -> bool:
        return abs(one - other) > 2 * WORTHWHILE * max(one, other)

    real, ours = (paid.dollars, simulated.dollars) if simulated.is_priced else (paid.tokens, simulated.tokens)
    if not (paid.tokens and simulated.tokens and differ(real, ours)):
        return ""
    if paid.curated:
        return "the log is of a run through Foveal, and the simulation is of one without it"
    if differ(paid.calls, simulated.calls):
        return f"the log has no usage for {simulated.calls - paid.calls:,} of its calls"
    if differ(paid.tokens, simulated.tokens):
        excess = paid.tokens / simulated.tokens - 1
        if excess > 0:
            return f"the provider counted {excess:.0%} more tokens than Foveal finds in the log"
        return f"the provider counted {-excess:.0%} fewer tokens than the log holds"
    shares = paid.cached / paid.tokens, simulated.cached / simulated.tokens
    if abs(shares[0] - shares[1]) > WORTHWHILE / 2:
        return "the cache served {:.0%} of the input by the log, and {:.0%} in the simulation".format(*shares)
    return "the calls were billed at other rates, such as those for a batch or a region"


def _command(choice: Choice, comparison: Comparison) -> str:
    first, *others = {each.client for each in comparison.replays}
    client = ReadyMadeClient() if others else CLIENTS.get(first, ReadyMadeClient())
    words = (
        choice.hour and client.hour,
        "foveal serve",
        choice.policy != OFFERED[0] and f"--policy {choice.policy}",
        choice.budget and f"--budget {choice.budget}",
        choice.keep_warm and "--keep-warm",
        client.command and f"-- {client.command}",
    )
    return " ".join(word for word in words if isinstance(word, str) and word)
