"""One request from a client, through however many rounds it takes: every decision of the hidden tool loop.

`prepare`, `take` and `recover` use the `Context`, and so may block on its store. A fault in them is logged and the
client's call goes on. The one error that escapes is `BudgetError`.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec import Struct

from foveal.connect import chained, complaints, hidden
from foveal.connect.replies import REPLIES
from foveal.connect.routes import credentials_in
from foveal.context import Context
from foveal.context.prepared import Receipt
from foveal.curate.account import Account
from foveal.errors import BudgetError, InputError
from foveal.traces.finished import Finished
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Api, Call, Json, Message, Result

log = logging.getLogger("foveal")

ROUNDS = 8
"""The most rounds that the model may spend on Foveal's tools alone before it has to reply."""
RECOVERIES = 4
REFUSED = BudgetError.__name__
"""The error of a round that Foveal would not send."""
LAST_LOOK = "\n\n[Foveal: that was the last look-up for this reply. Go on with what you have.]"
GAVE_UP = f"[Foveal ended this reply: the model was still only looking things up after {ROUNDS} rounds.]"


class Round(Finished, frozen=True, kw_only=True):
    mended: tuple[str, ...] = ()
    """The recoveries that this call shows to have worked."""


class Setup(Struct, frozen=True):
    """What every call through one wrapped client or proxy shares."""

    context: Context
    observe: bool = False
    listeners: Sequence[Callable[[Round], None]] = ()


class Turn:
    def __init__(self, setup: Setup, api: Api, body: Json, scope: str, headers: Mapping[str, str]) -> None:
        """`headers` are the client's, to be looked up by names in lower case."""
        self.api, self.body, self.reply = api, body, REPLIES[api]()
        self.rounds: list[Json] = []
        """The responses so far."""
        self.recoveries: list[str] = []
        self.joined: Json | None = None
        """The client's reply, if it is not simply the provider's."""
        self.ending = b""
        """That reply's last events, if it is streamed."""
        self.delivered = False
        """The client has had them."""
        self._setup, self._scope, self._headers = setup, scope, headers
        self._context, self._dialect = setup.context, DIALECTS[api]
        # The reply to a background request is fetched later, where Foveal could not answer its own tools.
        self._observing = setup.observe or bool(body.get("background"))
        self._hidden: list[Json] = []
        """The items of the rounds that the client does not see, with Foveal's results."""
        self._discarded: list[Json] = []
        """Responses that were billed and then asked for again."""
        self._unproven: list[str] = []
        """The recoveries since the last round that got a reply."""
        self._finished: Round | None = None
        self._account: Account | None = None
        self._receipt: Receipt | None = None
        self._began: float | None = None

    def prepare(self) -> Json | None:
        """The next round's request, or None if it is the first and the client's should go out as it came."""
        self.report()
        history, is_first = self._history(), not (self._hidden or self.recoveries)
        self._account, self._receipt, sent = None, None, history
        self.reply.begin(frozenset())
        try:
            with surviving("prepare a request"):
                sent = self._curated(history)
        except BudgetError:
            self._began = time.perf_counter()
            self._end_round(error=REFUSED)
            raise
        if self._unproven:
            log.warning("%s", complaints.DISCLOSURES[self._unproven[-1]])
        self._began = time.perf_counter()
        return None if is_first and sent == self.body else sent

    def take(self, response: Json) -> bool:
        """Take in a round's response. True if another round is needed."""
        if not self._observing:
            with surviving("record usage"):
                if self._receipt:
                    self._context.calibrate(self._receipt, response)
            with surviving("read a response"):
                return self._starts_over(response) or self._answers_own_calls(response)
        self._end_round(response)
        return False

    def recover(self, status: int, complaint: str) -> bool:
        """Take in a round's error. True if it has been mended, and the round can be tried again."""
        recovery = ""
        if not self._observing:
            with surviving("recover from an error"):
                recovery = self._mend(status, complaint)
        again = self._may_retry(recovery)
        self._end_round(error="failed reply" if status == 200 else str(status), recovery=recovery if again else "")
        return again

    def report(self) -> None:
        """Tell the listeners of the last round. This waits until the client has its reply, or the next round begins."""
        self._end_round()
        finished, self._finished = self._finished, None
        if finished:
            for listener in self._setup.listeners:
                with surviving("report a call"):
                    listener(finished)

    def _curated(self, history: Json) -> Json:
        try:
            prepared = self._context.curate(history, scope=self._scope, api=self.api)
        except (InputError, BudgetError) as error:
            if isinstance(error, BudgetError) and not self._observing:
                raise
            log.warning("A request goes out as it came, for the provider to judge. %s", error)
            return history
        self._account, self._receipt, sent = prepared.account, prepared.receipt, prepared.body
        if self._observing:
            return history
        self.reply.begin(prepared.own_tools)
        if sent.get("previous_response_id"):
            sent = chained.follow(self._context.store, self._scope, sent)
        sent = hidden.in_container(sent, self.rounds)
        if len(self.rounds) == ROUNDS:
            sent = self._dialect.forbidding_calls(sent)
        return sent if sent == self.body or "usage option" in self.recoveries else self.reply.measurable(sent)

    def _end_round(self, response: Json | None = None, error: str = "interrupted", recovery: str = "") -> None:
        """Note how the round in flight ended, if there is one."""
        began, self._began = self._began, None
        mended: tuple[str, ...] = ()
        if response and not recovery:
            mended, self._unproven = tuple(self._unproven), []
        if began is None or not self._setup.listeners:
            return
        self._finished = Round(
            api=self.api,
            body=self._history(),
            response=response,
            account=self._account,
            own_tools=self.reply.own,
            latency=time.perf_counter() - began,
            scope=self._scope,
            session=self._header("x-claude-code-session-id", "session-id"),
            agent=self._header("x-claude-code-agent-id", "x-openai-subagent"),
            observed=self._observing,
            error="" if response else error,
            recovery=recovery,
            secrets=credentials_in(self._headers),
            hidden=bool(self._hidden),
            mended=mended,
        )

    def _header(self, *names: str) -> str:
        return next(filter(None, map(self._headers.get, names)), "")

    def _history(self) -> Json:
        """The request as the client would have built it, had it seen the hidden rounds."""
        return hidden.continued(self.body, self._hidden, self._dialect) if self._hidden else self.body

    def _mend(self, status: int, complaint: str) -> str:
        is_our_option = self.reply.usage_is_ours and complaints.rejects_usage_option(status, complaint)
        recovery = complaints.mend(self._context, self._history(), status, complaint, scope=self._scope, api=self.api)
        return recovery or ("usage option" if is_our_option else "")

    def _may_retry(self, recovery: str) -> bool:
        if not recovery or self.reply.spoke or len(self.recoveries) >= RECOVERIES:
            return False
        self.recoveries.append(recovery)
        self._unproven.append(recovery)
        return True

    def _starts_over(self, response: Json) -> bool:
        """Whether the model ran out of window while it wrote, and can start over with more room."""
        recovery = ""
        if response.get("stop_reason") == "model_context_window_exceeded":
            usage = self._dialect.read_usage(response["usage"])
            window, history = usage.input + usage.output, self._history()
            if self._context.overflowed(history, window, usage.input, scope=self._scope, api=self.api):
                recovery = "overflow"
        again = self._may_retry(recovery)
        self._end_round(response, recovery=recovery if again else "")
        if again:
            self._discarded.append(response)
        return again

    def _answers_own_calls(self, response: Json) -> bool:
        """Answer the round's calls to Foveal. True if those were all that the model asked for."""
        if not self.reply.own and not self.reply.altered and not self._hidden:
            return False
        items = self._dialect.reply_items(response)
        calls = [call for message in self._dialect.read_items(items) for call in message.calls]
        own = [call for call in calls if call.name in self.reply.own]
        if not (own or self.rounds or self._discarded or self.reply.altered):
            return False
        self.rounds.append(response)
        clients_turn = len(own) < len(calls) or any(item.get("type") == "mcp_approval_request" for item in items)
        if not own or self.reply.cut_short(response):
            self._finish(self._dialect.reply_items(self.reply.visible(response)))
        elif clients_turn:
            self._finish(items, owed=[self._answer(call) for call in own])
        elif len(self.rounds) > ROUNDS:
            self._give_up()
        else:
            results = Message("tool", tuple(self._answer(call) for call in own))
            self._hidden += [*items, *self._dialect.write_message(results)]
            return True
        return False

    def _answer(self, call: Call) -> Result:
        with surviving(f"answer {call.name}"):
            text = self._context.answer(self._history(), call, scope=self._scope, api=self.api)
            if text is not None:
                return Result(call.id, text + LAST_LOOK if len(self.rounds) == ROUNDS else text)
        return Result(call.id, f"{call.name} is not available just now. Go on without it.", failed=True)

    def _give_up(self) -> None:
        log.warning("%s", GAVE_UP)
        notice, self.ending = self.reply.say(GAVE_UP)
        self.rounds.append(notice)
        self._finish(self._dialect.reply_items(notice))

    def _finish(self, last: Sequence[Json], owed: Sequence[Result] = ()) -> None:
        """Make the client's reply, and store what really happened before the client can act on it."""
        self.joined = joined = self.reply.join([self.reply.visible(response) for response in self.rounds])
        if usage := self.reply.usage([*self._discarded, *self.rounds]):
            joined["usage"] = usage
        self.ending += self.reply.close(joined)
        shown, actual = self._dialect.reply_items(joined), hidden.sendable([*self._hidden, *last])
        with surviving("remember a hidden exchange"):
            if hidden.sendable(shown) != actual:
                self._context.remember(self.body, shown, actual, owed, scope=self._scope, api=self.api)
            if self.api == "responses" and self.body.get("store") is not False:
                last_id = next(response["id"] for response in reversed(self.rounds) if "id" in response)
                chained.leave(self._context.store, self._scope, joined["id"], last_id, owed, time.time())


@contextmanager
def surviving(doing: str) -> Iterator[None]:
    """A fault in Foveal must not end the agent's run."""
    try:
        yield
    except BudgetError:
        raise
    except Exception as error:
        # The message may quote the conversation, so it is logged only when debugging.
        log.error("Foveal failed to %s (%s). The call goes on.", doing, type(error).__name__)
        log.debug("The fault in full:", exc_info=True)
