"""The settings that relayed calls share, and reporting on each call: who made it, how it went, and any fault."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any, Literal, Protocol, TypeAlias

from msgspec import Struct, field

from foveal.connect.headers import CONVERSATION, credentials_in, ids_in
from foveal.context import Context
from foveal.context.draft import Draft
from foveal.context.session import Session
from foveal.curate.account import Account
from foveal.errors import BudgetError
from foveal.traces.finished import Finished, Identity
from foveal.traces.records import CURATED, HOLDOUT
from foveal.wire.fields import object_in
from foveal.wire.model import Json

log = logging.getLogger("foveal")

# A call's errors, besides the provider's status. `REFUSED` is for a round that Foveal would not send.
INTERRUPTED, FAILED_REPLY, UNUSABLE, REFUSED = "interrupted", "failed reply", "unusable reply", BudgetError.__name__
_MOST_REASONS = 32

Chore: TypeAlias = Literal["compaction", "suggestion"]
_CHORES: dict[str, Chore] = {"CRITICAL: Respond with TEXT ONLY": "compaction", "[SUGGESTION MODE": "suggestion"}
"""The words that open Claude Code's housekeeping calls. Codex uses a header, and other agents offer no tools."""
_CLIENTS = {"claude-cli": "Claude Code", "codex": "Codex", "GeminiCLI": "Gemini CLI"}
"""The clients that compact their history at a known threshold, by the start of their User-Agent header."""


@contextmanager
def surviving(doing: str) -> Iterator[None]:
    """Logs any fault in the block, and goes on. Only `BudgetError` escapes, since the caller must hear of it."""
    try:
        yield
    except BudgetError:
        raise
    except Exception as error:
        # The message may quote the conversation, so it is logged only when debugging.
        log.error("Foveal failed to %s (%s). The call goes on.", doing, type(error).__name__)
        log.debug("The fault in full:", exc_info=True)


class Notices:
    """Says when a call to a model goes out as it came, since nobody should believe in a budget that is not held.

    Each reason is logged once, at once, and then counted. Safe across threads.
    """

    log = logging.getLogger("foveal.uncurated")

    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()
        self._lock = threading.Lock()

    def say(self, reason: str, detail: str = "") -> None:
        """`detail` may quote the request, so it is not kept."""
        with self._lock:
            if reason not in self._calls and len(self._calls) >= _MOST_REASONS:
                reason = "Foveal does not know its route or format"
            self._calls[reason] += 1
            is_new = self._calls[reason] == 1
        if is_new:
            self.log.warning("%s", f"A call to a model went out as it came, uncurated: {reason}. {detail}".rstrip())

    def counts(self) -> Counter[str]:
        with self._lock:
            return self._calls.copy()


class Watcher(Protocol):
    """Sees each request before it goes out, and may steer it."""

    def steer(self, identity: Identity, session: Session) -> None: ...

    def sending(
        self, identity: Identity, session: Session, account: Account, *, is_observed: bool, group: str
    ) -> None: ...


class RelaySetup(Struct, frozen=True):
    """What every call through one wrapped client or proxy shares."""

    context: Context
    observe: bool = False
    listeners: Sequence[Callable[[Finished], object]] = ()
    summary: bool | None = None
    """Whether the conversation's own model is asked for summaries. By default it is, where that is known to pay."""
    keep_warm: bool = False
    holdout: float = 0.0
    """The share of conversations that go out unchanged."""
    summary_in_pauses: bool = False
    """Set only when the proxy runs the agent. Other callers would not expect a request while they make none."""
    watcher: Watcher | None = None
    notices: Notices = field(default_factory=Notices)


class Reporter:
    def __init__(self, setup: RelaySetup, headers: Mapping[str, str]) -> None:
        """`headers` are the client's, to be looked up by names in lower case."""
        self.setup, self._headers = setup, headers
        self.ids, user_agent = ids_in(headers), headers.get("user-agent", "")
        self._client = next((name for start, name in _CLIENTS.items() if user_agent.startswith(start)), "")
        self.group = ""
        """`curated` or `holdout`, where the two are being compared."""

    def identity(self, session: Session) -> Identity:
        return Identity(session.scope, self.ids.run, self.ids.agent, session.draft.id)

    def chore(self, draft: Draft) -> Chore | None:
        """What a call is for, if it is a client's housekeeping and no step of the conversation."""
        conversation, history = draft.conversation, draft.conversation.history
        kind = object_in(self._headers.get("x-codex-turn-metadata", "{}")).get("request_kind")
        is_an_agent = self._client or (self.ids.conversation and CONVERSATION not in self._headers)
        is_bare = is_an_agent and not conversation.preamble.has_tools
        if kind == "compaction" or is_bare or conversation.dialect.asks_for_summary(conversation.body):
            return "compaction"
        said = (each.text for each in history.segments_in(history.unanswered) if not each.tool)
        return next((chore for text in said for words, chore in _CHORES.items() if text.startswith(words)), None)

    def finished(self, session: Session, response: Json | None, began: float, **fields: Any) -> Finished:
        """What every kind of call reports, with these fields besides."""
        return Finished(
            api=session.dialect.api,
            body=session.body,
            response=response,
            latency=time.perf_counter() - began,
            scope=session.scope,
            session=self.ids.run,
            agent=self.ids.agent,
            client=self._client,
            group=self.group,
            secrets=credentials_in(self._headers),
            **fields,
        )

    def tell(self, finished: Finished) -> None:
        for listener in self.setup.listeners:
            with surviving("report a call"):
                listener(finished)


def group_of(draft: Draft, run: str, share: float) -> str:
    """Whether a conversation is curated, or goes out unchanged to be compared with the rest. Empty for neither.

    The group follows from a hash, so it is the same on every call, after a restart and on every replica, with nothing
    stored. Raising the share only adds to the holdout.

    `run` is the client's own id. It outlasts a compaction, and keeps sub-agents with the agent that started them.
    """
    conversation, decided = draft.conversation, draft.decision.record.length
    if not conversation.is_within_reach:
        return ""
    name = run or f"{conversation.scope}\n{conversation.id}"
    if int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=8).digest()) >= share * 2**64:
        return CURATED
    # One that Foveal has been curating must stay so: whole, it may not fit, and its reasoning is bound to the view.
    return "" if decided and conversation.history[decided - 1].turn else HOLDOUT
