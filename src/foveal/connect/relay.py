"""One request from a client, relayed to the provider: what to send, whether to try again, and whom to tell.

`prepare`, `take` and `recover` may block on the store. A fault in them is logged and the client's call goes on. The one
error that escapes is `BudgetError`.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from foveal.connect.background import SideCallPlanner
from foveal.connect.reporter import FAILED_REPLY, INTERRUPTED, REFUSED, RelaySetup, Reporter, group_of, surviving
from foveal.connect.rounds import Rounds
from foveal.connect.transport import Transport, Wait
from foveal.context.session import DISCLOSURES, Session
from foveal.curate.account import Account
from foveal.errors import BudgetError, InputError
from foveal.traces.finished import Conduct, Finished, conduct_in
from foveal.traces.records import HOLDOUT
from foveal.wire.complaints import ABOUT_THE_CALLER
from foveal.wire.dialect import Dialect
from foveal.wire.model import Json

log = logging.getLogger("foveal")

RECOVERIES = 4
_FAULT = "Foveal had a fault"


class Relay:
    def __init__(
        self, setup: RelaySetup, dialect: Dialect, body: Json, scope: str, headers: Mapping[str, str], path: str = ""
    ) -> None:
        """`headers` are the client's, to be looked up by names in lower case."""
        self._setup, self._reporter = setup, Reporter(setup, headers)
        name = self._reporter.ids.conversation
        self.rounds = Rounds(setup.context.session(body, scope=scope, conversation=name, api=dialect.api, path=path))
        self.reply, self.is_streamed = self.rounds.reply, dialect.is_streamed(body, path)
        self.recoveries: list[str] = []
        self.delivered = False
        """The client has had the last events of its stream."""
        self.saves_memory = False
        """Set when many calls are in flight. The parsed history is then let go during the call, and read again."""
        self._observing = setup.observe or self.reply.comes_later(body)
        self._unproven: list[str] = []
        """The recoveries that no reply has yet shown to work."""
        self._finished: Finished | None = None
        self._account: Account | None = None
        self._began: float | None = None
        self._uncurated, self._conduct, self._has_begun = "", Conduct(), False
        self._window: int | None = None
        self._side_calls = SideCallPlanner(self._reporter, scope)

    def prepare(self, transport: Transport) -> Json | Wait | None:
        """The next round's request, or None if it is the first and the client's should go out as it came.

        After a `Wait`, call it again.
        """
        self.report()
        self._before_first_round()
        with surviving("look for a summary"), suppress(InputError):
            if not self._observing and (wait := self._side_calls.wait_for_summary(self.rounds.session)):
                return wait
        self._account, sent = None, (body := self.rounds.session.body)
        self.reply.begin(frozenset())
        try:
            with surviving("prepare a request"):
                sent = self._curated(body, transport)
        except BudgetError:
            self._began = time.perf_counter()
            self._end_round(error=REFUSED)
            raise
        if not self._account:
            self._goes_uncurated(_FAULT)
        if self._unproven:
            log.warning("%s", DISCLOSURES[self._unproven[-1]])
        self._began = time.perf_counter()
        return None if not (self.rounds.items or self.recoveries) and sent == body else sent

    def take(self, response: Json) -> bool:
        """Take in a round's response. True if another round is needed."""
        with surviving("record usage"):
            if self._observing:
                self.rounds.session.observe(response)
            elif self._account:
                self.rounds.session.record(response)
        with surviving("start its work in the background"):
            self._side_calls.answered(response, self.rounds.calls_in)
        if not self._observing:
            with surviving("read a response"):
                if not self.reply.opened:
                    self.rounds.hold_back(response)
                return self._starts_over(response) or self.rounds.take(response)
        self._end_round(response)
        return False

    def recover(self, status: int, complaint: str) -> bool:
        """Take in a round's error. True if it has been mended, and the round can be tried again."""
        recovery = ""
        if not self._observing and status not in ABOUT_THE_CALLER:
            with surviving("recover from an error"):
                is_ours = self.reply.refuses_measuring(complaint)
                recovery = self.rounds.session.recover(status, complaint) or ("usage option" if is_ours else "")
        return self._end_round(error=FAILED_REPLY if status == 200 else str(status), recovery=recovery)

    def report(self) -> None:
        """Tell the listeners of the last round. This waits until the client has its reply, or the next round begins."""
        self._end_round()
        finished, self._finished = self._finished, None
        if finished:
            self._reporter.tell(finished)

    def _before_first_round(self) -> None:
        """Once, before anything is decided: which group the conversation is in, and what its user has asked for."""
        if self._has_begun or self._observing:
            return
        self._has_begun, setup, session, reporter = True, self._setup, self.rounds.session, self._reporter
        with surviving("look at a request"), suppress(InputError):  # `prepare` says what is wrong with it.
            if setup.holdout:
                reporter.group = group_of(session.draft, reporter.ids.run, setup.holdout)
                self._observing = reporter.group == HOLDOUT
            if setup.watcher and not self._observing:
                setup.watcher.steer(reporter.identity(session), session)
            if reporter.group:
                self._conduct = conduct_in(session.draft.conversation.history)

    def _curated(self, body: Json, transport: Transport) -> Json:
        session = self.rounds.session
        try:
            prepared = session.unchanged() if self._reporter.group == HOLDOUT else session.curate()
        except InputError as error:
            self._goes_uncurated("its body is malformed", str(error))
            return body
        except BudgetError as error:
            if not self._observing:
                raise
            self._goes_uncurated("it is over the limit, and Foveal is only observing", str(error))
            return body
        self._account = account = prepared.account
        if account.api:
            self._show(session, account)
        else:
            self._goes_uncurated(_FAULT)
        sent = body if self._observing else self.rounds.begin(prepared)
        if prepared.receipt and (self._setup.observe or not self._observing):
            with surviving("plan its work in the background"):
                self._side_calls.sending(session, account, sent, transport)
        if self.saves_memory:
            session.set_aside()
        return sent if sent == body or "usage option" in self.recoveries else self.reply.measurable(sent)

    def _show(self, session: Session, account: Account) -> None:
        """Notes what the listeners and the watcher will want of a request that has been read."""
        self._window, watcher = session.draft.window, self._setup.watcher
        if not session.dialect.holds_whole_history(session.body):
            self._goes_uncurated("the provider keeps its history, where Foveal cannot reach it")
        elif self.reply.comes_later(session.body):
            self._goes_uncurated("it runs in the background, where Foveal could not answer its own tools")
        elif watcher:
            with surviving("show a call"):
                identity, group = self._reporter.identity(session), self._reporter.group
                watcher.sending(identity, session, account, is_observed=self._observing, group=group)

    def _goes_uncurated(self, reason: str, detail: str = "") -> None:
        if not self._uncurated:
            self._uncurated = reason
            self._setup.notices.say(reason, detail)

    def _starts_over(self, response: Json) -> bool:
        """Whether the model ran out of window while it wrote, and can start over with more room."""
        session = self.rounds.session
        usage = session.dialect.usage_in(response) if self.reply.out_of_window(response) else None
        has_room = usage and session.overflowed(usage.input + usage.output, usage.input)
        if again := self._end_round(response, recovery="overflow" if has_room else ""):
            self.rounds.discarded.append(response)
        return again

    def _end_round(self, response: Json | None = None, error: str = INTERRUPTED, recovery: str = "") -> bool:
        """Note how the round in flight ended, if there is one. True if the recovery lets it be tried again."""
        began, self._began = self._began, None
        mended: tuple[str, ...] = ()
        if again := bool(recovery) and not self.reply.spoke and len(self.recoveries) < RECOVERIES:
            self.recoveries.append(recovery)
            self._unproven.append(recovery)
        elif response:
            mended, self._unproven = tuple(self._unproven), []
        if began is not None and self._setup.listeners:
            self._finished = self._reporter.finished(
                self.rounds.session,
                response,
                began,
                error="" if response else error,
                account=self._account,
                own_tools=self.reply.own,
                observed=self._observing,
                assumes_summary=self._side_calls.has_assumed,
                hidden=bool(self.rounds.items),
                uncurated=self._uncurated,
                conduct=Conduct() if self.rounds.items else self._conduct,
                window=self._window,
                recovery=recovery if again else "",
                mended=mended,
            )
        return again
