"""A side call is a request of Foveal's own, sent in the background to where a client's call went."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from foveal.connect.drivers import Resend
from foveal.connect.reporter import Reporter
from foveal.context.faults import surviving
from foveal.context.session import Session
from foveal.curate.account import Account
from foveal.wire.model import Json, Usage

INTERRUPTED, UNUSABLE = "interrupted", "unusable reply"
_LONGEST = 240  # Seconds. A request that a stopped event loop holds for longer would find its cache cold.


class Gate:
    """What one scope's side calls pass through. Once it is shut, they send, store and report nothing more."""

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
    """The client's call that a side call follows. `resend` holds the client's credential."""

    session: Session
    account: Account
    reporter: Reporter
    resend: Resend
    gate: Gate


class SideCall:
    """It starts at once. `take` stores what the response brings, and says whether that was of any use."""

    def __init__(self, origin: Origin, purpose: str, body: Json, take: Callable[[Json], bool]) -> None:
        self.error: Future[str] = Future()
        """Set at the end, to nothing, an HTTP status, `INTERRUPTED` or `UNUSABLE`."""
        self.error.set_running_or_notify_cancel()  # Whoever gives up waiting for it then cannot cancel it.
        self._origin, self._purpose, self._take, self._began = origin, purpose, take, time.perf_counter()
        with origin.gate.lock:
            if not origin.gate.is_open:
                self.error.set_result(INTERRUPTED)
                return
            self._exchange = origin.resend(body)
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
            self._exchange.result(_LONGEST)
        self.end()

    def _take_in(self) -> str:
        session, main, reporter = self._origin.session, self._origin.account, self._origin.reporter
        response, error = None, INTERRUPTED
        if not (self._exchange.cancelled() or self._exchange.exception()):
            head, content = self._exchange.result()
            if head.status != 200:
                error = str(head.status)
            elif response := session.dialect.reply().whole(content):
                error = "" if self._take(response) else UNUSABLE
        finished = reporter.report_of(session, response, self._began, error)
        tokens = (finished.usage() or Usage()).input
        account = Account(main.conversation, main.api, main.model, main.budget, tokens, regions=main.regions)
        reporter.tell(replace(finished, account=account, hidden=True, purpose=self._purpose, error=error))
        return error
