"""What a replay's figures mean, in the words that the terminal, the page and the JSON share."""

from msgspec import Struct

from foveal.measure.replay_results import BASELINE, Comparison, Replayed, Score
from foveal.render.text import NO_FIGURE, compact, money, one_line, percent, plural, times

DESCRIPTIONS = {
    "full": "send everything",
    "foveal": "cut rarely and deeply, and keep a ledger of what left",
    "window": "drop the oldest exchanges on every call",
    "mask": "hide all but the newest results on every call",
    "clear": "clear old results in batches",
    "words": "keep the user's words and the last turns",
    "summary": "have a model summarise older turns",
    "notes": "have a model keep notes on older turns",
}
HEADINGS = ("tokens", "bill", "cost", "starved", "over budget", "words kept", "cuts")
METHOD = (
    "The bill is simulated: input only, at list prices, with a prompt cache and one look-up for each starved call.",
    "A call is starved when its recorded reply quoted something that this view left out. That is a proxy for harm, "
    "not a measure of task success.",
)
_WORTHWHILE = 0.98  # A smaller saving is within what the simulation can tell.


class Cell(Struct, frozen=True):
    text: str
    warns: bool = False


class Verdict(Struct, frozen=True):
    helps: bool
    headline: str
    detail: str


def lead(comparison: Comparison) -> str:
    replays = comparison.replays
    budgets = sorted({each.runs[BASELINE].budget for each in replays})
    models = {each.model for each in replays if each.model}
    parts = (
        plural(len(replays), "conversation") if len(replays) > 1 else "",
        plural(comparison.scores[BASELINE].calls, "call"),
        plural(len(models), "model") if len(models) > 1 else one_line("".join(models), 40),
        "budget " + " to ".join(dict.fromkeys(f"{budgets[end]:,}" for end in (0, -1))),
    )
    return " · ".join(filter(None, parts))


def cells(score: Score, baseline: Score) -> list[Cell]:
    """One for each of `HEADINGS`."""
    ratio = score.against(baseline)
    return [
        Cell(compact(score.tokens)),
        Cell(times(ratio), round(ratio or 0, 2) > 1),
        Cell(money(score.price)),
        Cell(NO_FIGURE if score.starved_share is None else f"{score.starved_share:.1%}"),
        Cell(f"{score.over:,}", score.over > 0),
        Cell(percent(score.kept_share), score.kept < score.said),
        Cell(f"{score.cuts:,}"),
    ]


def featured(comparison: Comparison) -> str:
    """The policy to follow through single conversations."""
    policies = list(comparison.replays[0].runs)
    return "foveal" if "foveal" in policies else policies[-1]


def costliest(comparison: Comparison) -> list[Replayed]:
    return sorted(comparison.replays, key=lambda each: -each.runs[BASELINE].score.bill)


def verdict(comparison: Comparison) -> Verdict | None:
    scores = comparison.scores
    if "foveal" not in scores:
        return None
    ours, full = scores["foveal"], scores[BASELINE]
    ratio = ours.against(full) or 1
    if ratio > _WORTHWHILE and not full.over:
        why = f"The largest request has {comparison.peak(BASELINE):,} tokens, which is within the budget"
        return Verdict(False, "Foveal would not help here.", f"{why}. Try a smaller --budget to see what it would do.")
    held = f"{plural(ours.over, 'call')} would still be over budget" if ours.over else "Every call fits the budget"
    starved = f"{ours.starved:,} of the {ours.quoting:,}" if ours.starved else f"none of the {ours.quoting:,}"
    detail = f"{held}, and {starved} that quoted their history would lack something." if ours.quoting else f"{held}."
    if ratio > _WORTHWHILE:
        return Verdict(False, f"Foveal would not lower this bill: {times(ratio)} that of sending everything.", detail)
    amounts = "" if ours.unpriced else f", from {money(full.price)} to {money(ours.price)}"
    return Verdict(True, f"Foveal would lower the input bill by {percent(1 - ratio)}{amounts}.", detail)


def example_note(replayed: Replayed) -> str:
    from foveal.logs import example

    note = (
        f"The example is a synthetic incident, held here to {replayed.runs[BASELINE].budget:,} tokens. Its last "
        f"request needs a rule from turn {example.RULE_TURN} and a fact from turn {example.FACT_TURN}."
    )
    for name, needed in (("rule", example.RULE_TICKET), ("fact", example.FACT_HOST)):
        losers = [policy for policy, run in replayed.runs.items() if any(needed in step.missing for step in run.steps)]
        note += f" The {name} is out of view under {one_line(', '.join(losers)) or 'no policy'}."
    return note


def warnings(comparison: Comparison) -> list[str]:
    found = [f"Not replayed: {one_line(problem, 300)}" for problem in comparison.problems]
    for policy, score in comparison.scores.items():
        if score.faults:
            fault = next(each.runs[policy].fault for each in comparison.replays if each.runs[policy].fault)
            found.append(f"{policy} failed on {plural(score.faults, 'call')}, which fell back: {one_line(fault)}")
    return found


def notes(comparison: Comparison) -> list[str]:
    found = [*comparison.notes, *METHOD]
    if omitted := costliest(comparison)[0].omitted:
        found.append(
            f"What a client was billed for and did not log, such as its system prompt and tools (here about "
            f"{compact(omitted)} tokens a call), counts in the bill but not in this budget. A live budget "
            "must hold it too, so it is taken off the default."
        )
    if unpriced := comparison.scores[BASELINE].unpriced:
        found.append(f"Cost leaves out {plural(unpriced, 'call')} to a model whose price is unknown.")
    return found
