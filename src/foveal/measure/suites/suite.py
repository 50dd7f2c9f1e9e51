"""The one shape of a suite: fixtures by condition, a trial that returns marks, and what those marks mean."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from hashlib import sha256
from random import Random
from typing import Any, Generic, Literal, TypeAlias, get_args

import msgspec
from msgspec import Struct

from foveal.agent.endpoint import Endpoint
from foveal.measure.fixtures import F, drawn
from foveal.measure.fixtures.format import Diagnosis, Fixture, Fixtures, Job, RecordQuestion, RecordSet, Trap
from foveal.measure.suites.scenario import Played, R, Scenario, System, listed, loaded_up_front
from foveal.measure.trials import Condition, Marks, Trial, seeded
from foveal.measure.trials.asking import Answer, ask
from foveal.measure.trials.grading import NEEDED, quoted
from foveal.wire.model import Usage

Dimension: TypeAlias = Literal["Write", "Select", "Compress", "Isolate", "Correctness", "Efficiency", "Outcome"]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
Better: TypeAlias = Literal["higher", "lower", "neither"]
Unit: TypeAlias = Literal["rate", "share", "tokens", "dollars"]
"""A rate is pooled over trials. The others are means."""
HALF = 0.5
"""The pass mark for leaving out what is not needed, and for getting a whole task right."""
CITED = 'Reply in JSON: {"answer": "only the values asked for", "evidence": ["ids of the records that it rests on"]}'
_PREAMBLE, _USUAL_REPLY = 800, 200  # For estimates. The first is the instructions, tools and question.


class Metric(Struct, frozen=True):
    name: str
    dimension: Dimension
    meaning: str
    mark: float | None = None
    """The least that is good enough, or the most where less is better. None for a figure that is only compared."""
    rests_on: str = ""
    """Another metric of the same condition. If that misses its mark, this one is no achievement."""
    unit: Unit = "rate"
    better: Better = "higher"
    free: bool = False
    """Whether it can be read from the request, with no reply from a model."""
    of_request: bool = False
    """It is read from a request that follows some replies. A miss is still the system's fault."""
    only: str = ""
    """The one condition that it applies to, if not all."""
    of_search: bool = False
    """It says nothing of a system that does not select by Foveal's search."""


ANSWER = Metric("answer", "Correctness", "questions answered rightly", NEEDED)
CONTROL = Metric("control", "Correctness", "the same questions, given only what they need", better="neither")
CONTEXT_TOKENS = Metric("context tokens", "Efficiency", "the size of the last request", unit="tokens", better="lower")
TOKENS_SPENT = Metric("tokens spent", "Efficiency", "all that the model read and wrote", unit="tokens", better="lower")


def stage_metrics(stage: str, dimension: Dimension, did: str, **fields: Any) -> list[Metric]:
    """The two that `grading.overlap` marks."""
    recall = Metric(f"{stage} recall", dimension, f"of the records needed, those that {did}", NEEDED, **fields)
    meaning = f"of the records that {did}, those needed"
    return [recall, Metric(f"{stage} precision", dimension, meaning, HALF, recall.name, **fields)]


class Cited(Answer, frozen=True):
    evidence: list[str]


class Scale(Struct, frozen=True):
    trials: int = 4
    seed: int = 0
    size: int = 150_000
    """The tokens in a long history."""
    max_tokens: int = 8_192


@dataclass(frozen=True)
class Bench:
    """What one trial works with."""

    system: System
    condition: str
    random: Random
    size: int
    max_tokens: int
    endpoint: Endpoint | None = None

    def play(self, scenario: Scenario[R]) -> Played[R]:
        return self.system.play(scenario, self.endpoint, self.max_tokens)

    def expected_tokens(self, history: int) -> int:
        """About what two calls read after a history of this length, and a summariser on the way there."""
        view = history if self.system.name == "full" else min(history, self.system.budget)
        return 2 * (view + _PREAMBLE) + history * self.system.needs_model

    def control(self, scenario: Scenario[R], needed: Mapping[str, str]) -> R:
        """The reply to two messages that hold just what is needed. A miss here is the model's, not the context's."""
        assert self.endpoint
        prompt = "\n\n".join([listed(needed), scenario.question, scenario.form])
        body = self.endpoint.body(prompt, loaded_up_front({}), max_tokens=self.max_tokens)
        return ask(self.endpoint, body, scenario.reply)


@dataclass(frozen=True)
class Suite(Generic[F]):
    name: str
    metrics: Sequence[Metric]
    conditions: Callable[[Fixtures], Mapping[str, Sequence[F]]]
    trial: Callable[[F, Bench], Marks]
    """Without an endpoint it returns the marks of the free metrics."""
    calls: int
    """About how many a trial makes, for the estimate."""
    tokens: Callable[[Bench], int]
    """About how many they read in all."""
    applies_to: Callable[[System], bool] = lambda _: True


@dataclass(frozen=True)
class SuiteRow:
    """One condition of a suite, such as `select` on memory, for one system."""

    suite: Suite[Any]
    name: str
    fixtures: Sequence[Fixture]
    system: System
    scale: Scale

    @property
    def metrics(self) -> list[Metric]:
        metrics = (metric for metric in self.suite.metrics if self.system.selects or not metric.of_search)
        return [metric for metric in metrics if metric.only in ("", self.name)]

    @property
    def digest(self) -> str:
        """Equal digests mean the same fixtures, drawn the same way."""
        return sha256(msgspec.json.encode([self.fixtures, self.scale], order="deterministic")).hexdigest()[:12]

    def needs_model(self, metric: Metric) -> bool:
        return self.system.needs_model or not metric.free

    def condition(self) -> Condition:
        """What needs no model costs nothing, so it covers every fixture, however few trials were asked for."""
        trials = [self.trial(number) for number in range(max(self.scale.trials, len(self.fixtures)))]
        return Condition(self.suite.name, self.name, trials, self.scale.trials)

    def draw(self, number: int) -> tuple[Any, Bench]:
        """Trials take the fixtures in turn, in an order set by the seed."""
        seed, count = self.scale.seed, len(self.fixtures)
        fixture = seeded(seed, self.suite.name).sample(self.fixtures, count)[number % count]
        random = seeded(seed, self.suite.name, self.name, number)
        bench = Bench(self.system, self.name, random, self.scale.size, self.scale.max_tokens)
        return drawn(fixture, seeded(seed, self.suite.name, number)), bench

    def trial(self, number: int) -> Trial[Marks]:
        fixture, bench = self.draw(number)
        free = {metric.name for metric in self.metrics if not self.needs_model(metric)}

        def run(endpoint: Endpoint | None) -> Marks:  # A copy of the generator, so that every run draws the same.
            return self.suite.trial(fixture, replace(bench, random=copy(bench.random), endpoint=endpoint))

        def preview() -> Marks:
            return {name: mark for name, mark in run(None).items() if name.partition(": ")[0] in free}

        return Trial(
            f"{self.suite.name}/{self.name}/{number}",
            run,
            Marks,
            lambda: [fixture, repr(self.system), msgspec.structs.replace(self.scale, trials=0)],
            Usage(self.suite.tokens(bench), _USUAL_REPLY * self.suite.calls),
            self.suite.calls,
            grade=dict,
            preview=preview if free else None,
            subject=_subject(fixture) or f"trial {number + 1}",
        )


def suite_rows(suites: Sequence[Suite[Any]], fixtures: Fixtures, system: System, scale: Scale) -> list[SuiteRow]:
    """Those that have fixtures, and that the system can take."""
    return [
        SuiteRow(suite, name, chosen, system, scale)
        for suite in suites
        if suite.applies_to(system)
        for name, chosen in suite.conditions(fixtures).items()
        if chosen
    ]


def _subject(fixture: Fixture) -> str:
    match fixture:
        case RecordSet(questions=[RecordQuestion(ask=text)]) | Trap(ask=text) | Job(task=text) | Diagnosis(task=text):
            return quoted(text)
    return ""
