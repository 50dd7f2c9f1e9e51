"""Asking the conversation's own model for a summary, and keeping its reply whole or not at all.

A summary is stored under the history that it covers, so an edit to that history leaves it out of reach.
"""

from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foveal.context.draft import Draft
from foveal.context.faults import BrokenRuleError, check
from foveal.context.journal import place_of
from foveal.context.records import StoredSummary
from foveal.curate import summary
from foveal.curate.entry import Entry
from foveal.curate.history import History
from foveal.curate.plan import Note
from foveal.curate.turn import Summary
from foveal.meter.tokens import count_text
from foveal.store.bounded import Bounded
from foveal.store.vault import Place, Vault
from foveal.wire.dialect import Dialect
from foveal.wire.fields import FieldError, expect, plain, well_formed
from foveal.wire.model import Json, Reasoning, Text

LATELY = 8
"""Every call looks for a summary of a history that was up to so many messages shorter."""
_KIND = "2m"
_REPLY = 4_096  # Tokens. Some models refuse a higher limit.


class SummaryRequest(Struct, frozen=True):
    """A request for a summary. It holds no history, and any thread may use it at any later time."""

    body: Json
    length: int
    """How many messages the summary will cover."""
    key: str
    """That of the last of them."""
    dialect: Dialect
    written: StoredSummary
    """The summary, but for its text."""
    place: Place
    decision: Place | None
    """The call's decision, if that must still be stored. Its absence shows that the scope has been erased."""
    vault: Vault

    def summarised(self, response: Any) -> bool:
        """Stores the summary in a response. False if there is none, or if the scope has been erased."""
        try:
            response = {} if response is None else expect(plain(response), dict, "The response")
            text, usage = _whole_text(self.dialect, response), self.dialect.usage_in(response)
        except FieldError:
            return False
        return self.keep(text, usage.input + usage.output if usage else 0)

    def keep(self, text: str, spent: int = 0) -> bool:
        if not text or (self.decision and not self.vault.fetch([self.decision])):
            return False
        spent = spent or self.written.summary.spent + count_text(text)
        self.vault.write(self.place, replace(self.written, summary=Summary(text, spent, self.length)))
        return True


class Summaries:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._watched: Bounded[Place | str, bool] = Bounded()
        """The scopes that were erased here, and the summaries that were asked for here after their call was stored."""

    def ask(self, draft: Draft) -> SummaryRequest | None:
        """The view as it is sent, so that it is read from the cache, and then the question."""
        if not draft.may_ask:
            return None
        conversation, decision = draft.conversation, draft.decision
        note = Note(conversation.history.end_for_notes, summary.request(draft.turn), "pins")
        asking = draft.under(replace(decision, plan=decision.plan.adding(note)))
        if asking.tokens > asking.budget:
            return None
        try:
            check(asking)
        except BrokenRuleError:
            return None
        if decision.slot.length == len(conversation.history):
            self._watched.put(_place(conversation.scope, conversation.history[-1]), True)
        room = min(_REPLY, asking.window - asking.tokens) if asking.window else _REPLY
        return replace(self.asked(asking), body=conversation.dialect.with_room_to_reply(asking.body(), room))

    def asked(self, draft: Draft) -> SummaryRequest:
        """The question about a request, for a caller that hands over only that request and the response."""
        conversation, scope, history = draft.conversation, draft.conversation.scope, draft.conversation.history
        place = _place(scope, history[-1])
        decision = place_of(scope, history[-1]) if self._watched.get(scope) or self._watched.get(place) else None
        written = StoredSummary(Summary("", draft.tokens), draft.decision.record.lineage.id, draft.open_prompt)
        return SummaryRequest(
            {}, len(history), history[-1].key, conversation.dialect, written, place, decision, self._vault
        )

    def newest(self, draft: Draft, found: dict[str, bytes] | None) -> StoredSummary | None:
        """A summary that covers more than the draft's. `found` spares a trip to the store, but has only the latest."""
        if found is not None and not any(key.startswith(_KIND) for key in found):
            return None
        history, old = draft.conversation.history, draft.decision
        start = max(old.record.cut_at, old.written.summary.length if old.written else 0)
        places = summary_places(draft.conversation.scope, history, start)
        found = self._vault.fetch(places) if found is None else found
        return next(
            (place.open(found[place.key], StoredSummary) for place in reversed(places) if place.key in found), None
        )

    def forget(self, scope: str) -> None:
        self._watched.put(scope, True)


def summary_places(scope: str, history: History, start: int) -> list[Place]:
    """One for each request of more than `start` messages that led to this one, and for this one."""
    entries = history.entries[max(0, start) :]
    ends = [entry for entry, following in pairwise(entries) if following.turn > entry.turn]
    return [_place(scope, entry) for entry in ends + entries[-1:]]


def _place(scope: str, last: Entry) -> Place:
    return Place(scope, _KIND + last.key, last.secret)


def _whole_text(dialect: Dialect, response: Json) -> str:
    """Empty if the model failed, refused, was cut off or went on with its work."""
    if not response or response.get("error") or dialect.reply.cut_short(response):
        return ""
    messages = dialect.read_items(dialect.reply_items(response))
    if not all(isinstance(part, Text | Reasoning) for message in messages for part in message.parts):
        return ""
    return well_formed("\n".join(message.text for message in messages)).strip()
