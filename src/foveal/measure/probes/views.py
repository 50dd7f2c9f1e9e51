"""What questions about a story would be sent with, under one strategy. Only a summariser can call a model."""

from collections.abc import Iterator, Sequence
from functools import partial
from threading import Lock
from typing import Literal

from msgspec import Struct

from foveal.agent.endpoint import Endpoint
from foveal.context import Context
from foveal.curate.account import Account
from foveal.curate.policies import NEED_A_MODEL
from foveal.curate.settings import Pin
from foveal.curate.turn import Summariser
from foveal.errors import FovealError
from foveal.measure.hindsight import readable
from foveal.measure.probes.stories import Fact, Story
from foveal.measure.replay import Replayer
from foveal.measure.replay.policies import find_policy
from foveal.measure.replay.values import Setup
from foveal.measure.replay.views import tokens_of
from foveal.measure.trials.asking import HOW_TO_REPLY, Sampling, SentView, user
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Json, Message, Request, Usage


class Strategy(Struct, frozen=True):
    name: str
    policy: str = "full"
    pins: Literal["start", "end"] | None = None
    """Where each fact is pinned, from the call on which it first appears."""
    fresh: Literal["facts", "search"] | None = None
    """Asks in a new conversation, given only the facts, or only what a search of the story finds for the question."""


class Sight(Struct, frozen=True):
    """Whether one question's fact was in view, and what that took in tokens."""

    in_view: bool
    last_call: int
    all_calls: int
    """Input over the whole story and the question, with all that summarisers read and wrote."""
    summary_tokens: int
    budget: int
    """What the engine held to, which the model's window may have lowered. 0 in a new conversation."""


class StoryViews:
    """One story under one strategy, replayed once however many trials ask about it.

    A policy that summarises cannot be replayed until there is a model. Meanwhile, for the estimate, it is rehearsed
    up to the first question with summaries that are empty.
    """

    def __init__(self, story: Story, asked: Sequence[tuple[Fact, str]], strategy: Strategy, setup: Setup) -> None:
        self._replay = partial(views, story, strategy=strategy, setup=setup)
        self._asked, self._lock = asked, Lock()
        self._failure: FovealError | None = None
        self.summaries = 0
        self.known = None if strategy.policy in NEED_A_MODEL else self._replay(asked)
        self.first, self.sight = (self.known or self._replay(asked[:1], summarise=self._count_summary))[0]

    @property
    def summary_length(self) -> int:
        """The most that one summary may take."""
        return self.sight.budget // 8 if self.summaries else 0

    @property
    def summary_usage(self) -> Usage:
        return Usage(self.sight.summary_tokens, self.summaries * self.summary_length)

    def seen(self, endpoint: Endpoint, sampling: Sampling) -> list[tuple[SentView, Sight]]:
        """If a summary fails, it is not paid for again: every later trial gets the same error."""
        with self._lock:
            if self._failure:
                raise self._failure
            try:
                summarise = partial(sampling.write, endpoint, length=self.summary_length)
                self.known = self.known or self._replay(self._asked, summarise=summarise)
            except FovealError as error:
                self._failure = error
                raise
            return self.known

    def _count_summary(self, _: str) -> str:
        self.summaries += 1
        return ""


def views(
    story: Story,
    asked: Sequence[tuple[Fact, str]],
    strategy: Strategy,
    setup: Setup,
    summarise: Summariser | None = None,
) -> list[tuple[SentView, Sight]]:
    """One for each question. With none, the view of the story's last call as it stands."""
    if strategy.fresh:
        return list(_afresh(story, asked, strategy))
    replayer, questions = Replayer(story.recording), [_question(text) for _, text in asked]
    policy, pins = find_policy(strategy.policy), _pins(story, strategy)
    earlier, facts, found = 0, (fact for fact, _ in asked), []
    played = replayer.play(policy, setup.leaving(story.reserved), summarise, pins=pins, endings=questions, window=None)
    for sent in played:
        body, account = sent.prepared.body, sent.prepared.account
        if account.fault:
            raise FovealError(f"The policy {strategy.policy} failed: {account.fault}")
        if sent.call is replayer.calls[-1]:
            found.append(_view(replayer, body, next(facts, None), earlier, account))
        else:
            earlier += tokens_of(replayer.views.pieces(body), sent.call)
    return found


def _afresh(story: Story, asked: Sequence[tuple[Fact, str]], strategy: Strategy) -> Iterator[tuple[SentView, Sight]]:
    replayer, api, last = Replayer(story.recording), story.recording.api, story.recording.calls[-1]
    whole, facts = replayer.requests.body(last), "\n".join(fact.statement for fact in story.facts)
    with Context(policy="full") as context:
        for fact, question in asked:
            given = context.recall(whole, question, api=api) if strategy.fresh == "search" else facts
            # Quoted tool output must not gain a system prompt's authority.
            messages = (user(f"From an earlier conversation:\n{given}"), _question(question))
            yield _view(replayer, DIALECTS[api].write(Request(api, last.model, (), (), messages)), fact, 0, Account())


def _pins(story: Story, strategy: Strategy) -> list[tuple[int, Pin]]:
    if not strategy.pins:
        return []
    texts = [readable(message) for message in story.recording.messages]
    return [
        (next(at for at, text in enumerate(texts) if fact.value in text), Pin(fact.statement, at=strategy.pins))
        for fact in story.facts
    ]


def _view(replayer: Replayer, body: Json, fact: Fact | None, earlier: int, account: Account) -> tuple[SentView, Sight]:
    pieces = replayer.views.pieces(body)
    in_view = fact is not None and any(fact.value in piece.text for piece in pieces)
    tokens, summarised = tokens_of(pieces, replayer.calls[-1]), account.summary_tokens
    sight = Sight(in_view, tokens, earlier + tokens + summarised, summarised, account.budget)
    return SentView(body, replayer.recording.api), sight


def _question(text: str) -> Message:
    return user(f"{text}\n{HOW_TO_REPLY}")
