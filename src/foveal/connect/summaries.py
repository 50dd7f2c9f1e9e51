"""Which conversations have a summary under way, and when to stop asking for them.

A summary has paid only once a later call has found it, which will not happen if the request fails, the user leaves, or
the client edits its history. So each request counts as wasted until then, and too many in a row stop the asking: a few
in one conversation, or a few more among one scope's calls to one model.
"""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from foveal.connect.side_calls import Origin, SideCall
from foveal.curate.history import History
from foveal.store.bounded import Bounded
from foveal.traces.finished import Identity

log = logging.getLogger("foveal")

MOST_WASTED_IN_A_CONVERSATION, MOST_WASTED_ON_A_MODEL = 3, 6
RESPITE = 3_600
"""Seconds after which one more is tried, since an outage must not end a service's summaries for good."""
_MOST_ALIKE = 64


class Asked(Struct):
    """One request for a summary. It holds neither the history nor a credential."""

    length: int
    key: str
    """That of the last message which it covers, which stands for the earlier ones too."""
    error: Future[str]
    deadline: float = math.inf
    """Until when a forced cut waits for it, once one has begun to."""
    is_found: bool = False

    def covers(self, history: History) -> bool:
        return self.length <= len(history) and history[self.length - 1].key == self.key


class _Waste(NamedTuple):
    requests: int = 0
    at: float = 0.0


class Summaries:
    """Conversations that open alike and have no id share an identity. `Asked.covers` tells them apart."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._asked: Bounded[Identity, list[Asked]] = Bounded()
        self._wasted: Bounded[tuple[str, ...], _Waste] = Bounded()

    def asked_for(self, identity: Identity, history: History) -> Asked | None:
        """The request for a summary of this history, unless an earlier call has found how it ended."""
        asked = self._asked.get(identity) or []
        return next((each for each in reversed(asked) if not each.is_found and each.covers(history)), None)

    def ask(self, identity: Identity, origin: Origin) -> bool:
        """Sends the request, unless one is under way or the asking has stopped."""
        session, model = origin.session, (identity.scope, origin.account.model)
        if self._is_stopped(identity, MOST_WASTED_IN_A_CONVERSATION) or self._is_stopped(model, MOST_WASTED_ON_A_MODEL):
            return False
        if (question := session.summary_request()) is None:
            return False
        history, body = session.draft.conversation.history, session.dialect.reply().measurable(question.body)
        with origin.gate.lock:
            earlier = [each for each in self._asked.get(identity) or [] if not each.is_found]
            ours = (each for each in earlier if origin.reporter.ids.conversation or each.covers(history))
            if any(not each.error.done() for each in ours) or not origin.gate.is_open:
                return False
            self._waste(identity)
            error = SideCall(origin, "summary", body, question.summarised).error
            error.add_done_callback(partial(self._ended, identity, origin.account.model))
            self._asked.put(identity, [*earlier[-_MOST_ALIKE:], Asked(question.length, question.key, error)])
        return True

    def paid(self, identity: Identity, model: str) -> None:
        self._wasted.put(identity, _Waste())
        self._wasted.put((identity.scope, model), _Waste())

    def forget(self, scope: str) -> None:
        self._asked.drop_where(lambda identity, _: identity.scope == scope)
        self._wasted.drop_where(lambda key, _: key[0] == scope)

    def _ended(self, identity: Identity, model: str, error: Future[str]) -> None:
        self._waste((identity.scope, model))
        if error.result() and self._is_stopped(identity, MOST_WASTED_IN_A_CONVERSATION):
            log.warning("%s keeps failing to write a summary (%s). Cuts go on without one.", model, error.result())

    def _waste(self, key: tuple[str, ...]) -> None:
        self._wasted.put(key, _Waste((self._wasted.get(key) or _Waste()).requests + 1, self._clock()))

    def _is_stopped(self, key: tuple[str, ...], most: int) -> bool:
        waste = self._wasted.get(key) or _Waste()
        return waste.requests >= most and self._clock() < waste.at + RESPITE
