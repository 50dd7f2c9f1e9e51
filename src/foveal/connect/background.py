"""What Foveal does beside a client's calls: it asks for summaries, and keeps caches warm through pauses."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from msgspec import Struct

from foveal.connect.drivers import Resend, Wait
from foveal.connect.pauses import Pause, Pauses, renew
from foveal.connect.reporter import Reporter
from foveal.connect.side_calls import Gate, Origin
from foveal.connect.summaries import Asked, Summaries
from foveal.context import Context
from foveal.context.session import Session
from foveal.curate.account import Account
from foveal.meter.baseline import SUMMARY_TOKENS
from foveal.meter.models import CachePrices, model_named
from foveal.meter.tariffs import list_price
from foveal.meter.warming import SMALLEST_PROMPT
from foveal.traces.finished import Identity
from foveal.wire.model import Call, Json, Usage

if TYPE_CHECKING:
    from foveal.connect.relay import Setup

LONGEST_WAIT = 60.0
"""Seconds for which a forced cut waits for a summary that is under way."""
_joining = threading.Lock()


class Background:
    """There is one for each `Context`, however many clients are wrapped around it, so its limits hold for them all."""

    def __init__(self, context: Context) -> None:
        self.clock, self.summaries, self.pauses = context.clock, Summaries(context.clock), Pauses(context.clock)
        self._gates: WeakValueDictionary[str, Gate] = WeakValueDictionary()
        self._lock = threading.Lock()

    @classmethod
    def of(cls, context: Context) -> "Background":
        with _joining:
            if not (found := next((each for each in context.dependants if isinstance(each, cls)), None)):
                context.dependants.append(found := cls(context))
            return found

    def gate(self, scope: str) -> Gate:
        with self._lock:
            return self._gates.setdefault(scope, Gate())

    def forget(self, scope: str) -> None:
        with self._lock:
            gate = self._gates.pop(scope, None)
        if gate:
            gate.shut(is_erased=True)
        self.summaries.forget(scope)
        self.pauses.forget(scope)

    def close(self) -> None:
        """Gives up all that is under way or planned, without waiting for the provider."""
        with self._lock:
            gates, self._gates = [*self._gates.values()], WeakValueDictionary()
        for gate in gates:
            gate.shut(is_erased=False)
        self.pauses.close()


class _Round(Struct, frozen=True):
    """A request in flight, and what may follow its reply."""

    origin: Origin
    began: float
    cache: CachePrices
    can_recall: bool
    prewarming: Json | None


class Beside:
    """The background work of one request from a client."""

    def __init__(self, setup: "Setup", reporter: Reporter, scope: str) -> None:
        self._background, self._setup, self._reporter = Background.of(setup.context), setup, reporter
        self._gate = self._background.gate(scope)  # Now, so that a `forget` during the call is seen after it.
        self._identity = Identity(scope, "", "", "")
        self._asked: Asked | None = None
        self._round: _Round | None = None
        self.has_assumed = False
        """Foveal is only observing, and has stood filler in for the summary that it would have asked for."""

    def wait_for_summary(self, session: Session) -> Wait | None:
        """Before each decision: what to wait for, if the budget forces a cut while its summary is under way."""
        # By the client's own id where it has one, so that a history which it has replaced is let go.
        ids, conversation = self._reporter.ids, session.draft.conversation
        self._identity = Identity(session.scope, ids.run, ids.agent, "" if ids.conversation else conversation.id)
        self._round = None
        self._asked = asked = self._background.summaries.asked_for(self._identity, conversation.history)
        if not asked:
            return None
        if asked.error.done():
            asked.is_found = True
        elif (now := time.monotonic()) < asked.deadline and session.must_cut():
            asked.deadline = min(asked.deadline, now + LONGEST_WAIT)
            return Wait(asked.error, asked.deadline - now)
        return None

    def sending(self, session: Session, account: Account, sent: Json, resend: Resend | None) -> None:
        asked, draft = self._asked, session.draft
        if asked and asked.is_found and not asked.error.result() and (account.cut or not account.wants_summary):
            self._background.summaries.paid(self._identity, account.model)
        chore = self._reporter.chore(draft)
        # A small chore, such as making a title, leaves the conversation as it was.
        if chore != "suggestion" and account.original_tokens >= SMALLEST_PROMPT:
            self._background.pauses.end(self._identity)
        if resend and not chore:
            prewarming = session.dialect.prewarming(sent) if self._setup.keep_warm else None
            origin = Origin(session, account, self._reporter, resend, self._gate)
            self._round = _Round(origin, self._background.clock(), draft.cache, draft.can_recall, prewarming)

    def answered(self, response: Json, calls_in: Callable[[Json], list[Call]]) -> None:
        """The round's prompt is now in the cache, from which a side call can read it."""
        sent, self._round = self._round, None
        if not sent or (self._reporter.ids.agent and not calls_in(response)):  # A sub-agent has then finished.
            return
        origin, setup = sent.origin, self._setup
        usage = origin.session.dialect.usage_in(response) or Usage()
        # One that was under way when the call began may have come since, unknown to the call's account.
        is_free = not self._asked or self._asked.is_found
        may_ask = is_free and (origin.account.wants_summary or setup.summary_in_pauses)
        may_ask = may_ask and (self._summary_pays(sent, response, usage) if setup.summary is None else setup.summary)
        asks_now = may_ask and origin.account.wants_summary
        if setup.observe:
            if asks_now:
                origin.session.assume_summary(SUMMARY_TOKENS)
                self.has_assumed = True
            return
        if asks_now:
            self._background.summaries.ask(self._identity, origin)
        if usage.cache_read + usage.cache_write and usage.input >= SMALLEST_PROMPT:
            self._pause(sent, usage.input, may_ask=may_ask and not asks_now and setup.summary_in_pauses)

    def _summary_pays(self, sent: _Round, response: Json, usage: Usage) -> bool:
        """Whether the model can recall, has known prices, and has just been served by a cache with cheap reads."""
        account, name, cache = sent.origin.account, sent.origin.account.model, sent.cache
        served_by = str(response.get("model") or name)  # A local server takes any name, but answers with its own.
        is_known = model_named(name).is_hosted and model_named(served_by).is_hosted and list_price(name)
        # A cache that writes for free reports no writes, so one hit is all that can show it.
        is_cached = usage.cache_read + usage.cache_write > (usage.input / 2 if cache.write > 1 else 0)
        would_be_marked = self._setup.observe and account.unmarked_tokens >= account.original_tokens
        return bool(is_known) and sent.can_recall and cache.read < 1 and (is_cached or would_be_marked)

    def _pause(self, sent: _Round, prompt: int, *, may_ask: bool) -> None:
        origin = sent.origin
        renewing = partial(renew, origin, sent.prewarming) if sent.prewarming else None
        summarising = partial(self._ask_in_a_pause, origin) if may_ask else None
        if renewing or summarising:
            pause = Pause(
                self._identity.scope, origin.account.model, sent.began, sent.cache, prompt, renewing, summarising
            )
            with self._gate.lock:
                if self._gate.is_open:
                    self._background.pauses.begin(self._identity, pause)

    def _ask_in_a_pause(self, origin: Origin) -> None:
        with self._gate.lock:
            is_wanted = self._gate.is_open and origin.session.wants_summary(in_a_pause=True)
            if is_wanted and self._background.summaries.ask(self._identity, origin):
                origin.session.renewed()
