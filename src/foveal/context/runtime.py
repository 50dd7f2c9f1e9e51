"""What all the sessions of one context share: finding a conversation's last decision, and storing what follows it."""

import logging
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foveal.context import lineage
from foveal.context.conversation import Conversation, Reader
from foveal.context.draft import Draft
from foveal.context.hidden.splices import Splices
from foveal.context.journal import Decision, Journal
from foveal.context.options import Options
from foveal.context.summaries import Summaries
from foveal.meter.calibration import Gauge
from foveal.store.resilient import ResilientStore
from foveal.wire.dialect import Dialect
from foveal.wire.fields import expect, plain

_log = logging.getLogger("foveal")
_DAY = 86_400
AFTER_OVERFLOW = 0.8
_LEAST_CREDIBLE = 0.25
"""A server that reports less of the count than this has left out what it cached or truncated, or does not count."""


class Receipt(Struct, frozen=True):
    """All that it takes to learn from a response. It holds no history."""

    dialect: Dialect
    decision: Decision
    gauge: Gauge
    counted: int
    unread: int | None
    """The reasoning in view, which a server may skip, or None for a server that never truncates in silence."""

    @classmethod
    def of(cls, draft: Draft) -> "Receipt":
        history, unread = draft.conversation.history, None
        if not draft.conversation.model.is_hosted:
            unread = sum([history.entries[at].reasoning for at in draft.decision.plan.shown(len(history))])
        return cls(draft.conversation.dialect, draft.decision, draft.gauge, draft.counted, unread)


class Runtime:
    def __init__(self, options: Options, store: ResilientStore, clock: Callable[[], float]) -> None:
        self.options, self.store, self.clock = options, store, clock
        self.journal, self.splices, self.summaries = Journal(store), Splices(store), Summaries(store)
        self.reader = Reader(self.splices, options)

    def calibrate(self, receipt: Receipt, response: Any) -> Decision:
        billed, last = receipt.dialect.billed_prompt(expect(plain(response), dict, "The response")), receipt.decision
        gauge, counted, unread = receipt.gauge, receipt.counted, receipt.unread
        if unread is not None and not last.record.limit and gauge.shows_truncation(counted, billed, unread):
            _log.warning("The server seems to drop what passes %s tokens. Foveal now sends less.", f"{billed:,}")
            return self.journal.amend(last, replace(last.record, limit=int(AFTER_OVERFLOW * billed)))
        if billed <= _LEAST_CREDIBLE * counted or (unread is not None and gauge.is_stalled(counted, billed, unread)):
            return last
        return self.journal.amend(last, replace(last.record, gauge=gauge.observe(counted, billed)))

    def last_decision(self, conversation: Conversation) -> Decision:
        scope, history, prompt = conversation.scope, conversation.history, conversation.preamble.fingerprint
        last = self.journal.latest(scope, history, prompt, conversation.records)
        if not last.stored and conversation.whole is not history:
            last = lineage.restarted(self.journal.latest(scope, conversation.whole, prompt, {}))
        # One call adds one reply. If there are more since the last decision, the client may have edited its history.
        length = last.record.length
        if history[history.prefill - 1].turn > (history[length - 1].turn + 1 if length else 0):
            carried = self.journal.anchored(scope, history, lineage.wording(prompt), length, self.clock())
            return replace(carried, rival=last.rival) if carried else last
        return last

    def with_summary(self, draft: Draft, *, is_thorough: bool) -> Draft:
        """The draft with any summary that has arrived. Only a thorough look takes a trip to the store."""
        conversation, old = draft.conversation, draft.decision
        start = max(old.record.cut_at, old.written.summary.length if old.written else 0)
        found = None if is_thorough else conversation.records
        new = self.summaries.newest(conversation.scope, conversation.history, start, found)
        return draft.under(replace(old, written=new)) if new else draft

    def settle(self, draft: Draft, new: Decision) -> Decision:
        """Stores the decision that follows a draft's. If another caller was first, returns theirs."""
        scope, history, old = draft.conversation.scope, draft.conversation.history, draft.decision
        settled = self.journal.settle(scope, history, new, old)
        if claimed := lineage.claimed(history, old, has_sources=bool(self.options.sources)):
            self.journal.amend(old, claimed)
        is_worth_keeping = new.plan.start or new.plan.rewrites or new.pins.pins or new.record.conversation
        is_early = history[max(0, old.record.length - 1)].turn < 2  # A first call has no reply to anchor to.
        is_new = is_early or new.record.is_cut or new.plan.shortens_more_than(old.plan) or new.pins != old.pins
        if is_worth_keeping and (is_new or old.is_carried or new.record.at // _DAY != old.record.at // _DAY):
            self.journal.anchor(scope, history, lineage.wording(new.record.prompt), settled.record)
        return settled
