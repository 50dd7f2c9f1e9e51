"""Side calls: Foveal's own requests, for a summary or to keep a cache warm, sent to where a client's call went.

A summary has paid only once a later call has found it, which will not happen if the request fails, the user leaves, or
the client edits its history. So each request counts as wasted until then, and too many in a row stop the asking: a few
in one conversation, or a few more among one scope's calls to one model.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import replace

from foveal.connect.pauses import Pause, Pauses
from foveal.connect.reporter import INTERRUPTED, UNUSABLE, Reporter, surviving
from foveal.connect.transport import Transport, Wait
from foveal.context import Context
from foveal.context.session import Session
from foveal.curate.account import Account
from foveal.curate.history import History
from foveal.meter.baseline import SUMMARY_TOKENS
from foveal.meter.models import CachePrices, model_named, summary_pays
from foveal.meter.warming import SMALLEST_PROMPT
from foveal.store.bounded import Bounded
from foveal.traces.finished import Identity
from foveal.wire.model import Call, Json, Usage

log = logging.getLogger("foveal")

MOST_WASTED_IN_A_CONVERSATION, MOST_WASTED_ON_A_MODEL = 3, 6
RETRY_AFTER = 3_600
"""Seconds after which one more is tried, since an outage must not end a service's summaries for good."""
LONGEST_WAIT = 60.0
"""Seconds for which a forced cut waits for a summary that is under way."""
_LONGEST_CALL = 240  # Seconds. A request that a stopped event loop holds for longer would find its cache cold.
_MOST_ALIKE = 64
_READ = 0.8  # The part of a keep-warm request that must come from the cache.
_joining = threading.Lock()


class Gate:
    """A switch for one scope's side calls. Once it is shut, they send, store and report nothing more."""

    def __init__(self) -> None:
        self.is_open, self.lock = True, threading.RLock()
        self.running: set[SideCall] = set()

    def shut(self, *, is_erased: bool) -> None:
        """Gives up the calls in flight. They are reported, unless that would leave a record of an erased scope."""
        with self.lock:
            self.is_open &= not is_erased
            for call in [*self.running]:
                call.end()
            self.is_open = False


class Origin(Struct, frozen=True):
    """The client's call that side calls may follow. `transport` holds the client's credential."""

    session: Session
    account: Account
    reporter: Reporter
    transport: Transport
    gate: Gate
    began: float
    cache: CachePrices
    can_recall: bool
    keep_warm_request: Json | None


class SideCall:
    """One request, sent at once. `take` stores what the response brings, and says whether that was usable."""

    def __init__(self, origin: Origin, purpose: str, body: Json, take: Callable[[Json], bool]) -> None:
        self.error: Future[str] = Future()
        """Set at the end, to nothing, an HTTP status, `INTERRUPTED` or `UNUSABLE`."""
        self.error.set_running_or_notify_cancel()  # Whoever gives up waiting for it then cannot cancel it.
        self._origin, self._purpose, self._take, self._began = origin, purpose, take, time.perf_counter()
        with origin.gate.lock:
            if not origin.gate.is_open:
                self.error.set_result(INTERRUPTED)
                return
            self._exchange = origin.transport.send_in_background(body)
            origin.gate.running.add(self)
        threading.Thread(target=self._await_end, name=f"foveal-{purpose}", daemon=True).start()

    def end(self) -> None:
        """Takes in the response if it has come, and otherwise gives it up."""
        gate, error = self._origin.gate, INTERRUPTED
        with gate.lock:
            if self not in gate.running:
                return
            gate.running.remove(self)
            self._exchange.cancel()
            if gate.is_open:
                with surviving(f"read the reply to its {self._purpose} request"):
                    error = self._take_in()
            self.error.set_result(error)

    def _await_end(self) -> None:
        with suppress(Exception):  # `end` looks at how it went.
            self._exchange.result(_LONGEST_CALL)
        self.end()

    def _take_in(self) -> str:
        session, main, reporter = self._origin.session, self._origin.account, self._origin.reporter
        response, error = None, INTERRUPTED
        if not (self._exchange.cancelled() or self._exchange.exception()):
            status, content = self._exchange.result()
            if status != 200:
                error = str(status)
            elif response := session.dialect.reply().whole(content):
                error = "" if self._take(response) else UNUSABLE
        finished = reporter.finished(session, response, self._began, hidden=True, purpose=self._purpose, error=error)
        tokens = (finished.usage() or Usage()).input
        account = Account(main.conversation, main.api, main.model, main.budget, tokens, regions=main.regions)
        reporter.tell(replace(finished, account=account))
        return error


class PendingSummary(Struct):
    """A summary that has been asked for. This holds neither the history nor a credential."""

    length: int
    key: str
    """The chained hash of the first `length` messages, which are those that it sums up."""
    error: Future[str]
    deadline: float = math.inf
    """Until when a forced cut waits for it, once one has begun to."""
    is_found: bool = False
    """A later call has seen how the request ended."""

    def covers(self, history: History) -> bool:
        """Conversations that open alike and have no id share an identity. This tells them apart."""
        return self.length <= len(history) and history[self.length - 1].key == self.key


class Background:
    """The side calls of one `Context`. All clients that are wrapped around it share this, and so its limits."""

    def __init__(self, context: Context) -> None:
        self.clock, self.pauses, self._lock = context.clock, Pauses(context.clock), threading.Lock()
        self._gates: WeakValueDictionary[str, Gate] = WeakValueDictionary()
        self._pending: Bounded[Identity, list[PendingSummary]] = Bounded()
        self._wasted: Bounded[tuple[str, ...], tuple[int, float]] = Bounded()
        """By conversation, and by scope and model: how many summaries in a row were wasted, and when the last was."""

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
        self._pending.drop_where(lambda identity, _: identity.scope == scope)
        self._wasted.drop_where(lambda key, _: key[0] == scope)
        self.pauses.forget(scope)

    def close(self) -> None:
        """Gives up all that is under way or planned, without waiting for the provider."""
        with self._lock:
            gates, self._gates = [*self._gates.values()], WeakValueDictionary()
        for gate in gates:
            gate.shut(is_erased=False)
        self.pauses.close()

    def pending(self, identity: Identity) -> list[PendingSummary]:
        return [each for each in self._pending.get(identity) or [] if not each.is_found]

    def ask_for_summary(self, identity: Identity, origin: Origin) -> bool:
        """Sends the request, unless one is under way or the asking has stopped."""
        session, model = origin.session, (identity.scope, origin.account.model)
        if self._is_stopped(identity, MOST_WASTED_IN_A_CONVERSATION) or self._is_stopped(model, MOST_WASTED_ON_A_MODEL):
            return False
        if (question := session.summary_request()) is None:
            return False
        history, body = session.draft.conversation.history, session.dialect.reply().measurable(question.body)
        with origin.gate.lock:
            earlier = self.pending(identity)[-_MOST_ALIKE:]
            ours = (each for each in earlier if origin.reporter.ids.conversation or each.covers(history))
            if any(not each.error.done() for each in ours) or not origin.gate.is_open:
                return False
            self._waste(identity)
            error = SideCall(origin, "summary", body, question.summarised).error
            error.add_done_callback(partial(self._summary_ended, identity, origin.account.model))
            self._pending.put(identity, [*earlier, PendingSummary(question.length, question.key, error)])
        return True

    def summary_paid(self, identity: Identity, model: str) -> None:
        for key in (identity, (identity.scope, model)):
            self._wasted.put(key, (0, 0.0))

    def _summary_ended(self, identity: Identity, model: str, error: Future[str]) -> None:
        self._waste((identity.scope, model))
        if error.result() and self._is_stopped(identity, MOST_WASTED_IN_A_CONVERSATION):
            log.warning("%s keeps failing to write a summary (%s). Cuts go on without one.", model, error.result())

    def _waste(self, key: tuple[str, ...]) -> None:
        requests, _ = self._wasted.get(key) or (0, 0.0)
        self._wasted.put(key, (requests + 1, self.clock()))

    def _is_stopped(self, key: tuple[str, ...], most: int) -> bool:
        requests, last = self._wasted.get(key) or (0, 0.0)
        return requests >= most and self.clock() < last + RETRY_AFTER


class SideCallPlanner:
    """Decides which side calls follow one request from a client."""

    def __init__(self, reporter: Reporter, scope: str) -> None:
        self._setup, self._reporter, self._background = reporter.setup, reporter, Background.of(reporter.setup.context)
        self._gate = self._background.gate(scope)  # Now, so that a `forget` during the call is seen after it.
        self._identity = Identity(scope, "", "", "")
        self._summary: PendingSummary | None = None
        self._origin: Origin | None = None
        self.has_assumed = False
        """Foveal is only observing, and has stood filler in for the summary that it would have asked for."""

    def wait_for_summary(self, session: Session) -> Wait | None:
        """Before each decision: what to wait for, if the budget forces a cut while its summary is under way."""
        # Where the client names the conversation, use that name alone: it stays when the client replaces its history.
        ids, conversation = self._reporter.ids, session.draft.conversation
        self._identity = Identity(session.scope, ids.run, ids.agent, "" if ids.conversation else conversation.id)
        newest_first, self._origin = reversed(self._background.pending(self._identity)), None
        self._summary = summary = next((each for each in newest_first if each.covers(conversation.history)), None)
        if not summary:
            return None
        if summary.error.done():
            summary.is_found = True
        elif (now := time.monotonic()) < summary.deadline and session.must_cut():
            summary.deadline = min(summary.deadline, now + LONGEST_WAIT)
            return Wait(summary.error, summary.deadline - now)
        return None

    def sending(self, session: Session, account: Account, sent: Json, transport: Transport) -> None:
        summary, draft, chore = self._summary, session.draft, self._reporter.chore(session.draft)
        if summary and summary.is_found and not summary.error.result() and (account.cut or not account.wants_summary):
            self._background.summary_paid(self._identity, account.model)
        # A small chore, such as making a title, leaves the conversation as it was.
        if chore != "suggestion" and account.original_tokens >= SMALLEST_PROMPT:
            self._background.pauses.end(self._identity)
        if transport.has_background and not chore:
            now, warming = self._background.clock(), session.dialect.prewarming(sent) if self._setup.keep_warm else None
            self._origin = Origin(
                session, account, self._reporter, transport, self._gate, now, draft.cache, draft.can_recall, warming
            )

    def answered(self, response: Json, calls_in: Callable[[Json], list[Call]]) -> None:
        """The round's prompt is now in the cache, from which a side call can read it."""
        origin, self._origin, setup = self._origin, None, self._setup
        if not origin or (self._reporter.ids.agent and not calls_in(response)):  # A sub-agent has then finished.
            return
        usage = origin.session.dialect.usage_in(response) or Usage()
        # If a summary was under way when the call began, it may have come since, so the account is out of date.
        is_free = not self._summary or self._summary.is_found
        may_ask = is_free and (origin.account.wants_summary or setup.summary_in_pauses)
        may_ask = may_ask and (self._summary_pays(origin, response, usage) if setup.summary is None else setup.summary)
        asks_now = may_ask and origin.account.wants_summary
        if setup.observe:
            if asks_now:
                origin.session.assume_summary(SUMMARY_TOKENS)
                self.has_assumed = True
            return
        if asks_now:
            self._background.ask_for_summary(self._identity, origin)
        if usage.cache_read + usage.cache_write and usage.input >= SMALLEST_PROMPT:
            self._pause(origin, usage.input, may_ask=may_ask and not asks_now and setup.summary_in_pauses)

    def _summary_pays(self, origin: Origin, response: Json, usage: Usage) -> bool:
        """Going by what this response shows of the server and its cache."""
        account, name, cache = origin.account, origin.account.model, origin.cache
        served_by = str(response.get("model") or name)  # A local server takes any name, but answers with its own.
        # A cache that writes for free reports no writes, so one hit is all that can show it.
        is_cached = usage.cache_read + usage.cache_write > (usage.input / 2 if cache.write > 1 else 0)
        would_be_marked = self._setup.observe and account.unmarked_tokens >= account.original_tokens
        can_summarise = origin.can_recall and model_named(served_by).is_hosted
        return can_summarise and summary_pays(name, cache, is_cached=is_cached or would_be_marked)

    def _pause(self, origin: Origin, prompt: int, *, may_ask: bool) -> None:
        renew = partial(_renew, origin, origin.keep_warm_request) if origin.keep_warm_request else None
        summarise = partial(self._ask_in_a_pause, origin) if may_ask else None
        pause = Pause(self._identity.scope, origin.account.model, origin.began, origin.cache, prompt, renew, summarise)
        if pause.is_busy:
            with self._gate.lock:
                if self._gate.is_open:
                    self._background.pauses.begin(self._identity, pause)

    def _ask_in_a_pause(self, origin: Origin) -> None:
        with self._gate.lock:
            is_wanted = self._gate.is_open and origin.session.wants_summary(in_a_pause=True)
            if is_wanted and self._background.ask_for_summary(self._identity, origin):
                origin.session.renewed()


def _renew(origin: Origin, body: Json) -> str:
    def only_read_the_cache(response: Json) -> bool:
        """A gateway may drop the option that asks for no reply, and bill a whole one. Some send one token."""
        usage = origin.session.dialect.usage_in(response)
        if not usage or usage.output > 1 or usage.cache_read < _READ * usage.input:
            return False
        origin.session.renewed()
        return True

    return SideCall(origin, "keep-warm", body, only_read_the_cache).error.result()
