"""What a replay's figures mean, in the words that the terminal, the page and the JSON share."""

from collections.abc import Sequence
from itertools import compress

from msgspec import Struct
from msgspec.structs import replace

from foveal.curate.settings import DEFAULT_BUDGET
from foveal.measure.replay.advice import OFFERED, WORTHWHILE, advise
from foveal.measure.replay.values import BASELINE, Choice, Comparison, Replayed, Score
from foveal.measure.report.values import Saving
from foveal.render.text import compact, money, net, one_line, pasteable, percent, plural, times

DESCRIPTIONS = {
    "full": "the client on its own, as it was",
    "foveal": "cut to the model's summary, quote what binds it, and recall the rest",
    "lossless": "say nothing twice, and cut only when the budget forces it",
    "window": "drop the oldest exchanges on every call",
    "mask": "hide all but the newest results on every call",
    "clear": "clear old results in batches",
    "words": "keep the user's words and the last turns",
    "summary": "a summary alone, when the budget is full",
    "notes": "have a model keep notes on older turns",
}
HEADINGS = ("tokens", "bill", "cost", "extra calls", "over budget", "words kept", "cuts")
METHOD = (
    "The bill is simulated: the client's input, with a prompt cache, and all that a policy adds to it.",
    "Where a recorded reply quoted something out of view, an extra call fetches it. That is a proxy for harm, not a "
    "measure of task success.",
)
_GAPS_SHOWN = 3
CHOICE_HEADINGS = ("budget", "cache", "bill", "cost", "extra calls", "over budget")
KINDS = {
    "user": "User",
    "system": "System",
    "reply": "Reply",
    "call": "Call",
    "result": "Result",
    "notice": "Client",
    "media": "Media",
    "reasoning": "Reasoning",
    "note": "Foveal's note",
    "shortened": "Shortened result",
}


class Cell(Struct, frozen=True):
    text: str
    warns: bool = False


class Verdict(Struct, frozen=True):
    helps: bool
    headline: str
    detail: str
    reality: str


class Ending(Struct, frozen=True):
    """The command to run, or an empty one and why there is none."""

    command: str
    saving: str
    risk: str = ""


def lead(comparison: Comparison) -> str:
    replays = comparison.replays
    budgets = sorted({each.runs[BASELINE].budget for each in replays})
    models = {each.model for each in replays if each.model}
    parts = (
        plural(len(replays), "conversation") if len(replays) > 1 else "",
        plural(comparison.scores[BASELINE].calls, "call"),
        plural(len(models), "model") if len(models) > 1 else one_line("".join(models), 40),
        "budget " + " to ".join(dict.fromkeys(f"{budgets[end]:,}" for end in (0, -1))),
        "kept warm" if comparison.keep_warm else "",
    )
    return " · ".join(filter(None, parts))


def cells(score: Score, baseline: Score, *, is_estimate: bool = False) -> list[Cell]:
    """One for each of `HEADINGS`."""
    ratio = score.against(baseline)
    return [
        Cell(compact(score.tokens)),
        Cell("≈" * is_estimate + times(ratio), round(ratio or 0, 2) > 1),
        Cell(money(score.price)),
        Cell(f"{score.extra_calls:,}"),
        Cell(f"{score.over:,}", score.over > 0),
        Cell(percent(score.kept_share), score.kept < score.said),
        Cell(f"{score.cuts:,}"),
    ]


def policy_rows(comparison: Comparison) -> dict[str, list[Cell]]:
    scores, runs = comparison.scores, comparison.replays[0].runs
    return {name: cells(scores[name], scores[BASELINE], is_estimate=run.is_estimate) for name, run in runs.items()}


def choice_rows(comparison: Comparison) -> list[tuple[str, list[Cell], bool]]:
    """Each choice's policy, its cells under `CHOICE_HEADINGS`, and whether it is advised.

    Those are left out that change two things at once, unless they are advised, and those that change nothing.
    """
    scores, advice, rows = comparison.choices, advise(comparison), []
    given = next(iter(scores), None)
    for choice in sorted(scores, key=lambda each: (each.policy, each.hour, each.keep_warm, _budget(each))):
        is_advised = advice is not None and advice.choice == choice
        is_plain = given and (choice.budget == given.budget or replace(choice, budget=given.budget) == given)
        is_idle = choice.keep_warm and choice != given and not scores[choice].warmings
        if is_advised or (is_plain and not is_idle):
            cache = "one hour" if choice.hour else "kept warm" if choice.keep_warm else "as it was"
            figures = cells(scores[choice], comparison.scores[BASELINE], is_estimate=_is_estimate(choice, comparison))
            rows.append((choice.policy, [Cell(f"{_budget(choice):,}"), Cell(cache), *figures[1:5]], is_advised))
    return rows if len(rows) > len({choice.policy for choice in scores}) else []


def _is_estimate(choice: Choice, comparison: Comparison) -> bool:
    return choice != replace(next(iter(comparison.choices)), policy=choice.policy)


def _budget(choice: Choice) -> int:
    return choice.budget or DEFAULT_BUDGET


def featured(comparison: Comparison) -> str:
    """The policy to follow through single conversations."""
    return featured_among(list(comparison.replays[0].runs))


def featured_among(policies: Sequence[str]) -> str:
    return next((policy for policy in OFFERED if policy in policies), policies[-1])


def place(replayed: Replayed) -> str:
    """What to give a command to see this conversation."""
    return pasteable(replayed.path) if replayed.path else one_line(replayed.name)


def costliest(comparison: Comparison) -> list[Replayed]:
    return sorted(comparison.replays, key=lambda each: -each.runs[BASELINE].score.bill)


def verdict(saving: Saving) -> Verdict:
    """For `foveal replay` and `foveal report` alike."""
    whole, share = saving.whole.dollars, saving.share
    amounts = f", from {money(whole)} to {money(whole * (1 - share))}" if whole else ""
    size = "about " * saving.is_estimate + percent(abs(share))
    change = f"{'lower' if share > 0 else 'raise'} the input bill by {size}{amounts}"
    if saving.helps:
        headline = f"Foveal would {change}."
    elif better := saving.better:
        headline = f"Foveal would help with other settings: {better.command} saves about {percent(better.share)}."
    else:
        headline = "Foveal would not help here."
    logs = f"{saving.replayed:,} of {saving.among:,} logs" if saving.replayed < saving.among else "every log"
    remarks = {
        _work(saving): True,
        f"That would {change}.": share <= -WORTHWHILE,
        f"{plural(saving.over, 'call')} would still be over the budget.": saving.over,
        f"Foveal failed on {plural(saving.faults, 'call')}.": saving.faults,
        f"This leaves out {plural(saving.unpriced, 'call')} with no known price.": saving.unpriced,
        f"It is worked out from the sizes in {logs}.": saving.is_estimate,
    }
    return Verdict(saving.helps, headline, " ".join(compress(remarks, remarks.values())), _reality(saving))


def _work(saving: Saving) -> str:
    summaries = "1 summary" if saving.summaries == 1 else f"{saving.summaries:,} summaries"
    costs = {
        f"{summaries} (assumed, of {saving.summary_size:,} tokens)": saving.summaries,
        f"{plural(saving.extra_calls, 'extra call')} to fetch what left": saving.extra_calls,
    }
    paid = " and ".join(compress(costs, costs.values()))
    cuts = f"{plural(saving.cuts, 'cut')} in {plural(saving.calls, 'call')}"
    return f"At a budget of {saving.budget:,} it makes {cuts}{paid and f', and pays for {paid}'}."


def _reality(saving: Saving) -> str:
    """The log's own bill, beside the simulated one."""
    if not (paid := saving.paid):
        return "With no usage to go by, the simulation assumes that the client used the prompt cache."
    gap = f": {saving.gap}" * bool(saving.gap)
    if paid.dollars is None:
        simulated = compact(saving.simulated_tokens)
        return f"The logged input was {compact(paid.tokens)} tokens, against {simulated} simulated{gap}."
    return (
        f"The logged bill was {money(saving.paid_in_all)}, of which these calls' input was {money(paid.dollars)}, "
        f"against {money(saving.whole.dollars)} simulated{gap}."
    )


def worst(comparison: Comparison) -> tuple[str, str]:
    """A sentence on the conversation that the featured policy serves worst, and where to find it."""
    policy = featured(comparison)
    replayed, ratio = comparison.worst(lambda each: each.runs[policy].score)
    return f"The worst single conversation costs {times(ratio)} under {one_line(policy)}:", place(replayed)


def ending(comparison: Comparison) -> Ending | None:
    if not comparison.choices:
        return None
    if not (advice := advise(comparison)):
        return Ending("", f"Nothing that was tried lowers this bill by {WORTHWHILE:.0%}.")
    ours, full = advice.score, comparison.scores[BASELINE]
    saving = net(ours.dollars, full.dollars) if full.is_priced else net(ours.bill, full.bill, in_dollars=False)
    fetches = f"{plural(ours.extra_calls, 'extra call')} beside {ours.calls:,}, to fetch what left"
    risks = [fetches if ours.quoting else "no reply quoted its history, so harm is not measured"]
    if ours.warmings:
        share = percent(ours.warming_bill / ours.bill)
        risks.append(f"{plural(ours.warmings, 'request')} in your absence would be {share} of that bill")
    if len(comparison.replays) > 1:
        _, ratio = comparison.worst(lambda each: each.choices[advice.choice])
        risks.append(f"the worst single conversation would cost {times(ratio)}")
    about = "about " * _is_estimate(advice.choice, comparison)
    return Ending(advice.command, f"Input bill: {about}{saving} than without Foveal.", f"Risk: {'; '.join(risks)}.")


def example_note(replayed: Replayed) -> str:
    from foveal.logs import example

    note = (
        f"The example is a synthetic incident, held here to {replayed.runs[BASELINE].budget:,} tokens. Its last "
        f"request needs a rule from turn {example.RULE_TURN} and a fact from turn {example.FACT_TURN}."
    )
    for name, needed in (("rule", example.RULE_TICKET), ("fact", example.FACT_HOST)):
        losers = [policy for policy, run in replayed.runs.items() if any(needed in step.missing for step in run.steps)]
        note += f" The {name} is out of view under {one_line(', '.join(losers)) or 'no policy'}."
    return f"{note} A real summary might hold them, and Foveal's own policies let the model recall them."


def warnings(comparison: Comparison) -> list[str]:
    found = [f"Not replayed: {one_line(problem, 300)}" for problem in comparison.problems]
    gaps = dict.fromkeys((place(each), gap) for each in comparison.replays for gap in each.gaps)
    found += [f"{where}: {one_line(gap, 300)}" for where, gap in list(gaps)[:_GAPS_SHOWN]]
    if len(gaps) > _GAPS_SHOWN:
        found.append(f"The logs have {plural(len(gaps) - _GAPS_SHOWN, 'more gap')}, which foveal report lists.")
    for policy, score in comparison.scores.items():
        if score.faults:
            fault = next(each.runs[policy].fault for each in comparison.replays if each.runs[policy].fault)
            found.append(f"{policy} failed on {plural(score.faults, 'call')}, which fell back: {one_line(fault)}")
    return found


def notes(comparison: Comparison) -> list[str]:
    found = [*comparison.notes, *METHOD]
    if any(score.summaries for score in comparison.scores.values()):
        found.append(
            "Where no model is called, filler stands in for a summary: it is paid for, and holds nothing. Foveal asks "
            "for summaries as under foveal serve -- COMMAND, so also in pauses, even one that never ends."
        )
    if len(comparison.choices) > 1 or any(run.is_estimate for run in comparison.replays[0].runs.values()):
        found.append("≈ marks a bill that is worked out from sizes, and not by the engine.")
    if omitted := costliest(comparison)[0].omitted:
        found.append(
            f"What a client sent and did not log, such as its system prompt and tools (here about {compact(omitted)} "
            "tokens a call), counts in the bill and in the budget, as it does live."
        )
    if warmings := (ours := comparison.scores[featured(comparison)]).warmings:
        found.append(
            f"Keeping warm takes {plural(warmings, 'request')}, {percent(ours.warming_bill / ours.bill)} of the bill, "
            f"with those wasted after each last call. {BASELINE} is not kept warm."
        )
    if unpriced := comparison.scores[BASELINE].unpriced:
        found.append(f"Cost leaves out {plural(unpriced, 'call')} to a model whose price is unknown.")
    return found
