"""What all the sessions of one context share: finding a conversation's last decision, and storing what follows it."""

import logging
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foveal.context import edits
from foveal.context.conversation import Conversation, Incoming, RequestReader
from foveal.context.decide import decide, restarted
from foveal.context.draft import Draft
from foveal.context.journal import DAY, Decision, Journal, place_of
from foveal.context.lineage import Lineages, pin_places
from foveal.context.options import Options
from foveal.context.records import Pins
from foveal.context.splices import Splices
from foveal.context.summaries import LATELY, Summaries, summary_places
from foveal.curate.history import History
from foveal.meter.calibration import Gauge
from foveal.store.decisions import ResilientStore
from foveal.store.vault import Place, Vault
from foveal.wire.dialect import Dialect
from foveal.wire.fields import expect, plain

_log = logging.getLogger("foveal")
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
        self.vault = vault = Vault(store, clock)
        self.journal, self.splices, self.summaries = Journal(vault), Splices(vault), Summaries(vault)
        self.reader, self.lineages = RequestReader(vault, self.splices, options), Lineages(vault, self.journal)

    def calibrate(self, receipt: Receipt, response: Any) -> Decision:
        billed, last = receipt.dialect.billed_prompt(expect(plain(response), dict, "The response")), receipt.decision
        gauge, counted, unread = receipt.gauge, receipt.counted, receipt.unread
        if unread is not None and not last.record.limit and gauge.shows_truncation(counted, billed, unread):
            _log.warning("The server seems to drop what passes %s tokens. Foveal now sends less.", f"{billed:,}")
            return self.journal.amend(last, replace(last.record, limit=int(AFTER_OVERFLOW * billed)))
        if billed <= _LEAST_CREDIBLE * counted or (unread is not None and gauge.is_stalled(counted, billed, unread)):
            return last
        return self.journal.amend(last, replace(last.record, gauge=gauge.observe(counted, billed)))

    def read(self, request: Incoming, known: Decision | None) -> Draft:
        """The request under the last decision for its messages, which may be another conversation's."""

        def wanted(history: History) -> list[Place]:
            """The last call's history almost always ended just before the newest reply."""
            nearby = [each for each in history.entries[-LATELY:] if each.turn == history[-1].turn]
            nearby = history.entries[max(0, nearby[0].index - 1) :] if nearby else []
            summaries = summary_places(request.scope, history, len(history) - LATELY)
            pins = pin_places(request.scope, request.conversation).values()
            return [*[place_of(request.scope, entry) for entry in nearby], *summaries, *pins]

        conversation = self.reader.read(request, wanted)
        decision = known or (self._last_decision(conversation) if conversation.is_within_reach else Decision())
        return Draft(self.options, conversation, decision)

    def with_summary(self, draft: Draft, found: dict[str, bytes] | None = None) -> Draft:
        """The draft with any summary that has arrived for it."""
        old, prompt = draft.decision, draft.conversation.preamble.fingerprint
        new = self.summaries.newest(draft, found)
        return draft.under(replace(old, written=new)) if new and new.serves(old.record.lineage, prompt) else draft

    def decided(self, last: Draft, pins: Pins) -> Decision:
        new = decide(last, pins, self.clock())
        # A summary that came too late for the usual look must be found before it is missed, or asked for again.
        is_due = new is not last.decision and (new.record.is_cut or new.record.wants_summary)
        later = self.with_summary(last) if is_due else last
        return new if later is last else decide(later, pins, self.clock())

    def settle(self, draft: Draft, new: Decision) -> Decision:
        """Stores the decision that follows a draft's. If another caller was first, returns theirs."""
        conversation, old, lineage = draft.conversation, draft.decision, new.record.lineage
        if not lineage.name and draft.is_decided and self.lineages.has_other_sources(draft, new):
            new = replace(new, record=replace(new.record, lineage=replace(lineage, is_shared=True)))
        settled = self.journal.settle(conversation.scope, conversation.history, new, old)
        is_worth_keeping = new.plan.start or (new.plan.rewrites and lineage.name)
        is_new = new.record.is_cut or old.is_carried or new.record.at // DAY != old.record.at // DAY
        if is_worth_keeping and (is_new or new.plan.shortens_more_than(old.plan)):
            edits.anchor(self.vault, conversation, settled.record)
        return settled

    def _last_decision(self, conversation: Conversation) -> Decision:
        scope, history, whole = conversation.scope, conversation.history, conversation.whole
        last = self.journal.latest(scope, history, conversation.owner, len(history), conversation.found)
        if not last.stored and whole is not history:
            last = restarted(self.journal.latest(scope, whole, conversation.owner, len(whole), {}))
        # One call adds one reply. If there are more since the last decision, the client may have edited its history.
        length = last.record.length
        if history[history.prefill - 1].turn > (history[length - 1].turn + 1 if length else 0):
            carried = edits.anchored(self.vault, self.journal, conversation, length)
            return replace(carried, is_displaced=last.is_displaced) if carried else last
        return last
