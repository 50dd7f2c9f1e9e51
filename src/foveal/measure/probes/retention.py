"""The retention probe: one story replayed under each condition, and then each fact asked for in each phrasing.

Every question continues the same history, and none sees another's answer. The model may not call tools, `recall`
included, so an answer shows what the view alone gave it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from threading import Lock
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from foveal.agent.endpoint import Endpoint
from foveal.curate.policies import NEED_A_MODEL
from foveal.errors import FovealError
from foveal.measure.probes.grading import REPLY_TOKENS, Sampling, Verdicts, grade
from foveal.measure.probes.stories import Story
from foveal.measure.probes.views import Condition, Sight, rehearsal, views
from foveal.measure.rates import Rate
from foveal.measure.setup import Setup
from foveal.measure.trials import Answer, Outcome, Trial, digest, without_calls
from foveal.measure.trials.view import Fact, View
from foveal.wire.model import Json, Usage

_PINS: tuple[Literal["start", "end"], ...] = ("start", "end")


class Asked(Struct, frozen=True):
    sight: Sight
    answer: str


class _Question(Struct, frozen=True):
    """One question under one condition, with as much as is known of it."""

    fact: Fact
    text: str
    sight: Sight | None = None
    answer: str | None = None
    error: str = ""


class Row(Struct, frozen=True):
    """One condition over all its questions. Token counts are means, and None where nothing was seen."""

    condition: str
    in_view: Rate
    by_carrier: dict[str, Rate]
    """`in_view`, by who stated the fact."""
    marks: Verdicts
    last_call: int | None
    all_calls: int | None
    """Input over the whole story and one question, with all that summarisers read and wrote."""
    summary_tokens: int | None
    budget: int | None
    lost: tuple[str, ...]
    """The questions for which the fact was out of view."""


def conditions(policies: Sequence[str], *, only: bool = False) -> list[Condition]:
    """The control and the policies, and unless `only` the other ways to keep a fact: pins and a sub-agent."""
    others = [*(Condition(f"pins at {at}", "foveal", pins=at) for at in _PINS), Condition("sub-agent", fresh="search")]
    named = (Condition(policy, policy) for policy in policies)
    return [Condition("control", fresh="facts"), *named, *(() if only else others)]


class Retention:
    """Conditions that need no model are replayed at once. The others wait for their first trial."""

    def __init__(self, stories: Sequence[Story], chosen: Sequence[Condition], setup: Setup) -> None:
        self._chosen = chosen
        self._replays = [[_Replay(story, condition, setup) for condition in chosen] for story in stories]

    def trials(self, sampling: Sampling) -> list[Trial[Asked]]:
        return [replay.trial(number, at, sampling) for number, at, replay in self._order()]

    def rows(self, outcomes: Sequence[Outcome[Asked]] | None = None) -> list[Row]:
        """`outcomes` are those of `trials`, if there was a model."""
        order = list(self._order())
        groups: dict[str, list[_Question]] = {condition.name: [] for condition in self._chosen}
        for (_, at, replay), outcome in zip(order, outcomes or [Outcome("")] * len(order), strict=True):
            question = _Question(*replay.asked[at], replay.sight(at), error=outcome.error)
            if outcome.value:
                question = replace(question, sight=outcome.value.sight, answer=outcome.value.answer)
            groups[replay.condition.name].append(question)
        return [_row(name, questions) for name, questions in groups.items()]

    def _order(self) -> Iterator[tuple[int, int, "_Replay"]]:
        """Question by question, so that a run which stops early has covered all conditions evenly."""
        for number, replays in enumerate(self._replays):
            yield from ((number, at, replay) for at in range(len(replays[0].asked)) for replay in replays)


class _Replay:
    """One story under one condition, replayed once however many trials ask about it."""

    def __init__(self, story: Story, condition: Condition, setup: Setup) -> None:
        self.condition, self._story, self._setup, self._lock = condition, story, setup, Lock()
        self.asked = story.asked
        self._summarises = condition.policy in NEED_A_MODEL
        self._views = None if self._summarises else views(story, self.asked, condition, setup)
        self._failure: FovealError | None = None

    def sight(self, at: int) -> Sight | None:
        return self._views[at][1] if self._views else None

    def trial(self, number: int, at: int, sampling: Sampling) -> Trial[Asked]:
        def run(endpoint: Endpoint) -> Asked:
            view, sight = self._seen(endpoint, sampling)[at]
            return Asked(sight, sampling.ask(endpoint, _request(view.body, endpoint, sampling), Answer).answer)

        inputs: object
        if self._summarises or not self._views:
            inputs = (self._story.recording.messages, self._setup, self.asked[at])
            calls, expected = self._guess(at)
        else:
            view, sight = self._views[at]
            inputs, calls, expected = {"body": view.body, "sight": sight}, 1, Usage(sight.last_call, REPLY_TOKENS)
        name = f"retention/{self.condition.name}/{number}/{at}"
        return Trial(name, run, Asked, digest(inputs, sampling), expected, calls, self)

    def _guess(self, at: int) -> tuple[int, Usage]:
        """The first question bears the summaries, which are taken to be as long as they may be."""
        count, _, sight = self._rehearsal
        written = sight.budget // 8 if count else 0
        if at:
            return 1, Usage(sight.last_call + written, REPLY_TOKENS)
        return 1 + count, Usage(sight.last_call + written + sight.summary_tokens, REPLY_TOKENS + count * written)

    @cached_property
    def _rehearsal(self) -> tuple[int, View, Sight]:
        return rehearsal(self._story, self.asked, self.condition, self._setup)

    def _seen(self, endpoint: Endpoint, sampling: Sampling) -> list[tuple[View, Sight]]:
        with self._lock:
            if self._failure:
                raise self._failure
            if self._views is None:
                try:
                    summarise = sampling.writer(endpoint, self._rehearsal[2].budget // 8)
                    self._views = views(self._story, self.asked, self.condition, self._setup, summarise)
                except FovealError as error:
                    self._failure = error
                    raise
            return self._views


def _request(view: Json, endpoint: Endpoint, sampling: Sampling) -> Json:
    body = without_calls(endpoint.body((), max_tokens=sampling.max_tokens) | view, endpoint.api)
    return endpoint.dialect.caching_all_but_last(body)


def _row(name: str, questions: Sequence[_Question]) -> Row:
    seen = [(question, question.sight) for question in questions if question.sight]
    values = {question.fact.value for question in questions}
    verdicts = (grade(each.answer, each.fact.value, values) for each in questions if each.answer is not None)

    def mean(field: str) -> int | None:
        return round(sum(getattr(sight, field) for _, sight in seen) / len(seen)) if seen else None

    return Row(
        condition=name,
        in_view=Rate.of(sight.in_view for _, sight in seen),
        by_carrier={
            via: Rate.of(sight.in_view for question, sight in seen if question.fact.via == via)
            for via in dict.fromkeys(question.fact.via for question in questions)
        },
        marks=Verdicts(tuple(verdicts), sum(bool(question.error) for question in questions)),
        last_call=mean("last_call"),
        all_calls=mean("all_calls"),
        summary_tokens=mean("summary_tokens"),
        budget=mean("budget") or None,
        lost=tuple(dict.fromkeys(question.text for question, sight in seen if not sight.in_view)),
    )
