"""What Foveal would have saved, in the sentences that `replay` and `report` share with their JSON."""

from itertools import compress

from msgspec import Struct

from foveal.measure.replay.advice import WORTHWHILE, advise
from foveal.measure.replay.values import BASELINE, Comparison, Replayed, Saving
from foveal.render.blocks import Blocks, Heading, Paragraph
from foveal.render.text import compact, money, net, one_line, pasteable, percent, plural, times

METHOD = (
    "The bill is simulated: the client's input, with a prompt cache, and all that a policy adds to it.",
    "Where a recorded reply quoted something out of view, an extra call fetches it. That is a proxy for harm, not a "
    "measure of task success.",
)
_GAPS_SHOWN = 3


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


def place(replayed: Replayed) -> str:
    """What to give a command to see this conversation."""
    return pasteable(replayed.path) if replayed.path else one_line(replayed.name)


def verdict(saving: Saving) -> Verdict:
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


def verdict_blocks(saving: Saving) -> Blocks:
    said = verdict(saving)
    headline = Heading(said.headline, tone="good" if said.helps else "")
    return [headline, Paragraph(said.detail), Paragraph(said.reality, "soft")]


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


def ending(comparison: Comparison) -> Ending | None:
    if not comparison.choices:
        return None
    if not (advice := advise(comparison)):
        return Ending("", f"Nothing that was tried lowers this bill by {WORTHWHILE:.0%}.")
    ours, full = advice.score, comparison.baseline
    saving = net(ours.dollars, full.dollars) if full.is_priced else net(ours.bill, full.bill, in_dollars=False)
    fetches = f"{plural(ours.extra_calls, 'extra call')} beside {ours.calls:,}, to fetch what left"
    risks = [fetches if ours.quoting else "no reply quoted its history, so harm is not measured"]
    if ours.warmings:
        share = percent(ours.warming_bill / ours.bill)
        risks.append(f"{plural(ours.warmings, 'request')} in your absence would be {share} of that bill")
    if len(comparison.replays) > 1:
        _, ratio = comparison.worst(lambda each: each.choices[advice.choice])
        risks.append(f"the worst single conversation would cost {times(ratio)}")
    about = "about " * comparison.is_estimate(advice.choice)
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
    if len(comparison.choices) > 1 or comparison.estimated:
        found.append("≈ marks a bill that is worked out from sizes, and not by the engine.")
    if omitted := comparison.costliest[0].omitted:
        found.append(
            f"What a client sent and did not log, such as its system prompt and tools (here about {compact(omitted)} "
            "tokens a call), counts in the bill and in the budget, as it does live."
        )
    if warmings := (ours := comparison.scores[comparison.featured]).warmings:
        found.append(
            f"Keeping warm takes {plural(warmings, 'request')}, {percent(ours.warming_bill / ours.bill)} of the bill, "
            f"with those wasted after each last call. {BASELINE} is not kept warm."
        )
    if unpriced := comparison.baseline.unpriced:
        found.append(f"Cost leaves out {plural(unpriced, 'call')} to a model whose price is unknown.")
    return found
