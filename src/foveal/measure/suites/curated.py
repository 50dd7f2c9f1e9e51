"""Foveal, or any other policy, in the reference agent's loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Self

import msgspec

from foveal.agent.endpoint import Endpoint
from foveal.agent.loop import Agent
from foveal.context import Context
from foveal.curate.account import Account
from foveal.curate.policies import NEED_A_MODEL, POLICIES
from foveal.curate.settings import Effects, Pin, Shares, Tuning
from foveal.errors import FovealError
from foveal.measure.replay.policies import WatchedSummariser, find_policy
from foveal.measure.suites.scenario import MAX_TURNS, Played, R, Scenario, Script, finished, loaded_up_front
from foveal.measure.trials.asking import Sampling, SentView, ask, ask_if_need_be, user
from foveal.sources.base import Caller
from foveal.wire.fields import to_json
from foveal.wire.formats import DIALECTS, SCHEMA_APIS, likely_api
from foveal.wire.model import Call, Json, Message, Request, Result, Text

BUDGET = 24_000
_ENDLESS = 10**9


@dataclass(frozen=True)
class Curated:
    """`name` is a built-in policy or `module:function`. A baseline selects nothing, so it is handed everything."""

    name: str = "foveal"
    budget: int = BUDGET
    shares: Shares = field(default_factory=Shares)
    tuning: Tuning = field(default_factory=Tuning)
    caps: bool = False
    pins: Sequence[Pin] = ()
    effects: Effects = field(default_factory=dict)

    def __post_init__(self) -> None:
        find_policy(self.name)

    @property
    def needs_model(self) -> bool:
        return self.name in NEED_A_MODEL

    @property
    def selects(self) -> bool:
        return self.name == "foveal" or self.name not in POLICIES

    def uncut(self) -> Self:
        return replace(self, name=self.name if self.selects else "full", budget=_ENDLESS)

    def play(self, scenario: Scenario[R], endpoint: Endpoint | None, max_tokens: int) -> Played[R]:
        chat, script = _ScriptedChat(self, scenario, endpoint, max_tokens), Script(scenario.history, scenario.more)
        for message in script:
            script.cuts += chat.add(message)
        before = chat.view() if scenario.history else None
        chat.add(user(scenario.question))
        if scenario.lookup and self.selects:
            call = Call("call_lookup", scenario.lookup, to_json({"query": scenario.question}))
            chat.add(Message("assistant", (call,)))
            chat.add(Message("tool", (Result(call.id, "No search is needed: everything is in view."),)))
        opening = chat.view()
        reply = chat.answer(endpoint) if endpoint else None
        return Played(before, script, opening, chat.view(), reply)


class _ScriptedChat(Generic[R]):
    """One conversation. Each scripted call goes through the context as a live one would, but none is paid for."""

    def __init__(self, system: Curated, scenario: Scenario[R], endpoint: Endpoint | None, max_tokens: int) -> None:
        self._scenario, self._endpoint, self._max_tokens = scenario, endpoint, max_tokens
        self._api = endpoint.api if endpoint else likely_api("", "", SCHEMA_APIS)
        self._own = {} if system.selects else scenario.source_tools
        self._tools = [*scenario.dummy_tools, *self._own.values()]
        self._system = loaded_up_front({} if system.selects else {**scenario.notes, **scenario.bulk})
        self._messages: list[Message] = []
        self._body: Json = {}
        self._sent: Json = {}
        self._conversation, self._summariser = "", WatchedSummariser(self._summarise)
        self._context = Context(
            system.budget,
            clock=lambda: 0,  # A slow machine must not let the cache go cold, and so cause a cut.
            policy=find_policy(system.name),
            summarise=self._summariser if system.needs_model else None,
            sources=scenario.sources if system.selects else (),
            defer_tools=bool(scenario.catalogue and scenario.lookup),
            shares=system.shares,
            tuning=system.tuning,
            caps=system.caps,
            pins=system.pins,
            effects=system.effects,
        )

    def view(self) -> SentView:
        return SentView(self._sent, self._api)

    def add(self, message: Message) -> bool:
        """Returns whether the call that follows the message was cut."""
        if message.role == "tool":
            (call,), (scripted,) = self._messages[-1].calls, message.results
            message = Message("tool", (Result(call.id, self._live_result(call) or scripted.text),))
        self._messages.append(message)
        if message.role == "assistant":
            return False
        self._body = self._write()
        prepared = self._context.curate(self._body, api=self._api)
        self._sent, self._conversation = prepared.body, prepared.account.conversation
        self._check([prepared.account])
        return bool(prepared.account.cut)

    def answer(self, endpoint: Endpoint) -> R:
        scenario = self._scenario
        if not endpoint.dialect.tools_in(self._sent):
            self.add(user(scenario.form))
            return ask(endpoint, self._sent, scenario.reply)
        agent = Agent(
            endpoint,
            self._context,
            system=self._system,
            tools=self._tools,
            max_turns=MAX_TURNS,
            max_tokens=self._max_tokens,
        )
        run = finished(agent.run(scenario.form, self._messages))
        self._sent = run.sent
        self._check(run.accounts)
        return ask_if_need_be(endpoint, run.sent, run.answer, scenario.reply)

    def _write(self) -> Json:
        tools = tuple(tool.definition for tool in self._tools)
        if self._endpoint:
            return self._endpoint.body(self._messages, self._system, tools, self._max_tokens)
        system = Message("system", (Text(self._system),))
        return DIALECTS[self._api].write(Request(self._api, "", (system,), tools, tuple(self._messages)))

    def _live_result(self, call: Call) -> str | None:
        if tool := self._own.get(call.name):
            return tool.run(msgspec.json.decode(call.arguments), Caller(conversation=self._conversation))
        is_dummy = any(tool.definition.name == call.name for tool in self._scenario.dummy_tools)
        return None if is_dummy else self._context.answer(self._body, call, api=self._api)

    def _summarise(self, prompt: str) -> str:
        assert self._endpoint
        return Sampling(self._max_tokens).write(self._endpoint, prompt)

    def _check(self, accounts: Sequence[Account]) -> None:
        """The context outlives a failing summariser or policy, but what it then sends is not the system under test."""
        self._summariser.check()
        if fault := next((account.fault for account in accounts if account.fault), ""):
            raise FovealError(f"The policy failed. {fault}")
