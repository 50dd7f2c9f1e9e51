"""The outcome guardrail: whether a model still answers for the planted facts under the proposed settings."""

from collections.abc import Sequence, Set
from functools import partial

from msgspec.structs import replace

from foveal.measure.probes.retention import retention_condition
from foveal.measure.probes.stories import Audience, Story
from foveal.measure.probes.views import Strategy
from foveal.measure.trials import Condition, RunTotals, Scores
from foveal.measure.trials.asking import Sampling
from foveal.measure.tune.corpus import Corpus
from foveal.measure.tune.guardrails import Planting
from foveal.measure.tune.search import Tuned


def stories_for(corpus: Corpus, aside: Set[str], planting: Planting, audience: Audience, questions: int) -> list[Story]:
    """Enough for that many questions, from the longest conversations, since only those are cut."""
    found: list[Story] = []
    for family in sorted(aside, key=lambda family: (-corpus.families[family], family)):
        if sum(len(story.asked) for story in found) >= questions:
            break
        stories = filter(None, corpus.each(partial(planting.story, audience), {family}))
        found += sorted(stories, key=lambda story: len(story.recording.calls))[-1:]
    return found


def outcome_conditions(tuned: Tuned, stories: Sequence[Story]) -> list[Condition]:
    setups = {"current": tuned.current, "proposed": tuned.proposed}
    return [retention_condition(stories, Strategy(name, "foveal"), setup, Sampling()) for name, setup in setups.items()]


def with_outcome(tuned: Tuned, scores: Sequence[Scores], totals: RunTotals) -> Tuned:
    """`scores` are those of `outcome_conditions`."""
    if not (side := tuned.set_aside):
        return tuned
    before, after = (each.rate("right") for each in scores)
    current, proposed = replace(side.current, answered=before), replace(side.proposed, answered=after)
    unanswered = totals.not_run + sum(totals.errors.values())
    return replace(tuned, set_aside=replace(side, current=current, proposed=proposed), unanswered=unanswered)
