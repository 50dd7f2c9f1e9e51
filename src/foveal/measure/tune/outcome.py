"""The outcome guardrail: whether a model still answers for the planted facts under the proposed settings."""

from collections.abc import Sequence, Set
from functools import partial

from msgspec.structs import replace

from foveal.measure.probes.grading import Sampling
from foveal.measure.probes.retention import Asked, Retention
from foveal.measure.probes.stories import Audience, Story
from foveal.measure.probes.views import Condition
from foveal.measure.trials import Outcome, Trial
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


class OutcomeCheck:
    def __init__(self, tuned: Tuned, stories: Sequence[Story]) -> None:
        self._tuned = tuned
        setups = {"current": tuned.current, "proposed": tuned.proposed}
        self._sides = [Retention(stories, [Condition(name, "foveal")], setup) for name, setup in setups.items()]

    def trials(self) -> list[Trial[Asked]]:
        """In pairs: each question under the current settings, then under the proposed."""
        pairs = zip(*(side.trials(Sampling()) for side in self._sides), strict=True)
        return [trial for pair in pairs for trial in pair]

    def applied(self, outcomes: Sequence[Outcome[Asked]]) -> Tuned:
        if not (side := self._tuned.set_aside):
            return self._tuned
        before, after = (each.rows(outcomes[at::2])[0].marks.rate("right") for at, each in enumerate(self._sides))
        current, proposed = replace(side.current, answered=before), replace(side.proposed, answered=after)
        unanswered = sum(outcome.value is None for outcome in outcomes)
        return replace(self._tuned, set_aside=replace(side, current=current, proposed=proposed), unanswered=unanswered)
