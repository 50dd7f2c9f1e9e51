"""What each question about a story would be sent with, under one condition. Only a summariser can call a model."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from foveal.context import Context, Prepared
from foveal.curate.account import Account
from foveal.curate.settings import DEFAULT_BUDGET, Pin
from foveal.curate.turn import Summariser
from foveal.errors import FovealError
from foveal.measure.hindsight import readable
from foveal.measure.probes.grading import HOW_TO_REPLY
from foveal.measure.probes.stories import Planted, Story
from foveal.measure.replay import Setup
from foveal.measure.replay_logs import find_policy
from foveal.measure.replay_views import Requests, Views
from foveal.meter.models import model_named
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Json, Message, Request, Text


class Condition(Struct, frozen=True):
    name: str
    policy: str = "full"
    pins: Literal["start", "end"] | None = None
    """Where each fact is pinned, from the call on which it first appears."""
    fresh: Literal["facts", "search"] | None = None
    """Asks in a new conversation, given only the facts, or only what a search of the story finds for the question."""


class Sight(Struct, frozen=True):
    in_view: bool
    last_call: int
    all_calls: int
    summary_tokens: int
    budget: int
    """What the engine held to, which the model's window may have lowered. 0 in a new conversation."""


class View(Struct, frozen=True):
    body: Json
    sight: Sight


def views(
    story: Story,
    asked: Sequence[tuple[Planted, str]],
    condition: Condition,
    setup: Setup,
    summarise: Summariser | None = None,
) -> list[View]:
    reading = _Reading(story)
    return list(reading.afresh(asked, condition) if condition.fresh else reading.on(asked, condition, setup, summarise))


def leaving(reserved: int, setup: Setup) -> Setup:
    """The setup with that much off its budget, down to half of it."""
    budget = setup.budget or DEFAULT_BUDGET
    return replace(setup, budget=max(budget - reserved, budget // 2)) if reserved else setup


class _Reading:
    def __init__(self, story: Story) -> None:
        self._recording, self._facts, self._reserved = story.recording, story.facts, story.reserved
        self._dialect, self._last = DIALECTS[story.recording.api], story.recording.calls[-1]
        self._requests, self._meter = Requests(story.recording), Views(story.recording)

    def afresh(self, asked: Sequence[tuple[Planted, str]], condition: Condition) -> Iterator[View]:
        api, whole = self._recording.api, self._requests.body(self._last)
        with Context(policy="full") as context:
            for fact, question in asked:
                given = "\n".join(each.statement for each in self._facts)
                if condition.fresh == "search":
                    given = context.recall(whole, question, api=api)
                # Quoted tool output must not gain a system prompt's authority.
                messages = (_user(f"From an earlier conversation:\n{given}"), _question(question))
                body = self._dialect.write(Request(api, self._last.model, (), (), messages))
                yield self._view(body, fact, 0, Account())

    def on(
        self, asked: Sequence[tuple[Planted, str]], condition: Condition, setup: Setup, summarise: Summariser | None
    ) -> Iterator[View]:
        now, failures = 0.0, list[FovealError]()
        context = Context(
            leaving(self._reserved, setup).budget,
            clock=lambda: now,
            policy=find_policy(condition.policy),
            summarise=summarise and _watched(summarise, failures),
            shares=setup.shares,
            tuning=setup.tuning,
            caps=setup.caps,
        )
        pins = self._pins(condition)

        def sent(body: Json, end: int) -> Prepared:
            prepared = context.curate(body, pins=[pin for at, pin in pins if at < end], api=self._recording.api)
            if failures:  # The engine carries on without a summary, and that must not be scored as one.
                raise failures[0]
            if prepared.account.fault:
                raise FovealError(f"The policy {condition.policy} failed: {prepared.account.fault}")
            return prepared

        with context:
            earlier = 0
            for call in filter(self._requests.has_prompt, self._recording.calls[:-1]):
                now = max(now, call.time or now)
                earlier += self._tokens(sent(self._requests.body(call), call.prompt_end).body)
            whole, field = self._requests.body(self._last), self._dialect.list_field
            for fact, question in asked:
                items = whole[field] + self._dialect.write_message(_question(question))
                prepared = sent(whole | {field: items}, self._last.prompt_end)
                yield self._view(prepared.body, fact, earlier, prepared.account)

    def _pins(self, condition: Condition) -> list[tuple[int, Pin]]:
        if not condition.pins:
            return []
        texts = [readable(message) for message in self._recording.messages]
        return [
            (next(at for at, text in enumerate(texts) if fact.value in text), Pin(fact.statement, at=condition.pins))
            for fact in self._facts
        ]

    def _view(self, body: Json, fact: Planted, earlier: int, account: Account) -> View:
        in_view = any(fact.value in piece.text for piece in self._meter.pieces(body))
        tokens, summarised = self._tokens(body), account.summary_tokens
        return View(body, Sight(in_view, tokens, earlier + tokens + summarised, summarised, account.budget))

    def _tokens(self, body: Json) -> int:
        return round(model_named(self._last.model).density * sum(piece.tokens for piece in self._meter.pieces(body)))


def _watched(summarise: Summariser, failures: list[FovealError]) -> Summariser:
    def watched(prompt: str) -> str:
        try:
            return summarise(prompt)
        except FovealError as error:
            failures.append(error)
            raise

    return watched


def _user(text: str) -> Message:
    return Message("user", (Text(text),))


def _question(text: str) -> Message:
    return _user(f"{text}\n{HOW_TO_REPLY}")
