"""What a set of settings scores, and what may not get worse for a lower bill."""

from collections.abc import Sequence, Set
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.fixtures.format import FactTemplate
from foveal.measure.probes.stories import Audience, Story, planted_story
from foveal.measure.probes.views import Strategy, views
from foveal.measure.rates import Rate
from foveal.measure.replay import Replayer, Setup
from foveal.measure.replay.values import Score
from foveal.measure.tune.corpus import TuningLogs


class Planting(Struct, frozen=True):
    seed: int = 0
    facts: tuple[FactTemplate, ...] = ()
    """Empty for the built-in ones."""

    def story(self, audience: Audience, recording: Recording) -> Story | None:
        """None if the conversation has no place for the facts. Its length varies the draw from one to the next."""
        try:
            story = planted_story(recording, self.seed + len(recording.messages), audience, self.facts)
        except InputError:
            return None
        return replace(story, reserved=Replayer(recording).omitted)

    def stories(self, audience: Audience, logs: TuningLogs, families: Set[str], questions: int) -> list[Story]:
        """Enough for that many questions, from the longest conversations, since only those are cut."""
        found: list[Story] = []
        for family in sorted(families, key=lambda family: (-logs.families[family], family)):
            if sum(len(story.asked) for story in found) >= questions:
                break
            stories = filter(None, logs.each(partial(self.story, audience), {family}))
            found += sorted(stories, key=lambda story: len(story.recording.calls))[-1:]
        return found


class Figures(Struct, frozen=True):
    score: Score = field(default_factory=Score)
    facts: Rate = Rate()
    """Questions for which a planted fact was in view."""
    answered: Rate = Rate()
    """The outcome: those that a model answered rightly."""

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(self.score + other.score, self.facts + other.facts, self.answered + other.answered)

    @property
    def recall(self) -> Rate:
        """Of the calls whose recorded reply quoted the history, those with all of it in view. A proxy."""
        return Rate(self.score.quoting - self.score.starved, self.score.quoting)

    @property
    def words(self) -> Rate:
        return Rate(self.score.kept, self.score.said)


def figures_of(setups: Sequence[Setup], planting: Planting | None, recording: Recording) -> list[Figures]:
    """The bill and recall are of the conversation as recorded. Facts are planted in a copy."""
    replayer = Replayer(recording)
    if not replayer.calls:
        return [Figures()] * len(setups)
    story = planting.story(Audience(), recording) if planting else None
    runs = (replayer.run("foveal", setup) for setup in setups)
    return [Figures(run.score, _in_view(story, setup)) for run, setup in zip(runs, setups, strict=True)]


def objection(new: Figures, old: Figures, tolerance: float) -> str:
    """The first guardrail that `new` breaks, or nothing. `tolerance` is the fall in a rate that is put up with."""

    def falls(after: Rate, before: Rate) -> bool:
        return (after.value or 0) < (before.value or 0) - tolerance - 1e-9

    broken = {
        "a log failed": new.score.calls != old.score.calls or new.score.faults > old.score.faults,
        "recall unknown": not old.recall.trials and not old.facts.trials,
        "recall falls": falls(new.recall, old.recall),
        "loses facts": falls(new.facts, old.facts),
        "loses the user's words": new.score.kept < old.score.kept,
        "over its budget": new.score.over > old.score.over,
        "answers get worse": new.answered.is_below(old.answered),
    }
    return next((reason for reason, applies in broken.items() if applies), "")


def _in_view(story: Story | None, setup: Setup) -> Rate:
    if story is None:
        return Rate()
    return Rate.of(sight.in_view for _, sight in views(story, story.asked, Strategy("", "foveal"), setup))
