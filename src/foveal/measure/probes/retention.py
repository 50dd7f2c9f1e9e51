"""The retention probe: one story replayed under each strategy, and then each fact asked for in each phrasing.

Every question continues the same history, and none sees another's answer. The model may not call tools, `recall`
included, so an answer shows what the view alone gave it.
"""

from collections.abc import Sequence

from msgspec import Struct

from foveal.agent.endpoint import Endpoint
from foveal.measure.probes.stories import Story
from foveal.measure.probes.views import Sight, StoryViews, Strategy
from foveal.measure.replay.values import Setup
from foveal.measure.trials import Condition, Marks, Trial, digest
from foveal.measure.trials.asking import REPLY_TOKENS, Answer, Sampling, without_calls
from foveal.measure.trials.grading import kind_of, marks_for, passed
from foveal.wire.model import Usage


class _SightAndAnswer(Struct, frozen=True):
    sight: Sight
    answer: str


def strategies(policies: Sequence[str], *, only: bool = False) -> list[Strategy]:
    """The control and the policies, and unless `only` the other ways to keep a fact: pins and a sub-agent."""
    others = [
        Strategy("pins at start", "foveal", pins="start"),
        Strategy("pins at end", "foveal", pins="end"),
        Strategy("sub-agent", fresh="search"),
    ]
    return [Strategy("control", fresh="facts"), *(Strategy(name, name) for name in policies), *(() if only else others)]


def retention_condition(stories: Sequence[Story], strategy: Strategy, setup: Setup, sampling: Sampling) -> Condition:
    """A trial for each question of each story."""
    values = {fact.value for story in stories for fact in story.facts}

    def trial(name: str, story: Story, replay: StoryViews, at: int) -> Trial[_SightAndAnswer]:
        fact, question = story.asked[at]

        def run(endpoint: Endpoint) -> _SightAndAnswer:
            prompt, sight = replay.seen(endpoint, sampling)[at]
            body = without_calls(endpoint.body((), max_tokens=sampling.max_tokens) | prompt.body, endpoint.api)
            answer = sampling.ask(endpoint, endpoint.dialect.caching_all_but_last(body), Answer).answer
            return _SightAndAnswer(sight, answer)

        def grade(found: _SightAndAnswer) -> Marks:
            return _view_marks(found.sight, fact.via) | marks_for(kind_of(found.answer, fact.value, values))

        inputs: object = (story.recording.messages, setup, (fact, question))
        sight, preview = replay.sight, None
        if replay.known:
            prompt, sight = replay.known[at]
            inputs, preview = {"body": prompt.body, "sight": sight}, lambda: _view_marks(sight, fact.via)
        expected, calls = Usage(sight.last_call + replay.summary_length, REPLY_TOKENS), 1
        if at == 0:  # The first question pays for the summaries.
            expected, calls = expected + replay.summary_usage, 1 + replay.summaries
        return Trial(
            name,
            run,
            _SightAndAnswer,
            lambda: digest(inputs, sampling),
            expected,
            calls,
            prefix=replay,
            grade=grade,
            preview=preview,
            subject=question,
        )

    trials: list[Trial[_SightAndAnswer]] = []
    for number, story in enumerate(stories):
        replay = StoryViews(story, story.asked, strategy, setup)
        trials += (
            trial(f"retention/{strategy.name}/{number}/{at}", story, replay, at) for at in range(len(story.asked))
        )
    return Condition("retention", strategy.name, trials)


def _view_marks(sight: Sight, via: str) -> Marks:
    return {
        "in view": passed(sight.in_view),
        f"in view from {via}": passed(sight.in_view),
        "last call": sight.last_call,
        "all calls": sight.all_calls,
        "summary tokens": sight.summary_tokens,
        "budget": sight.budget,
    }
