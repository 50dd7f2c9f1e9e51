"""One request's whole life: it is read once, and then prepared, answered, mended and remembered."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foveal.context import toolbox
from foveal.context.conversation import Incoming, check_scope
from foveal.context.draft import Draft
from foveal.context.faults import fall_back
from foveal.context.journal import Decision
from foveal.context.lineage import Pinboard, under_lineage
from foveal.context.records import Pins, Record, Redirect, Splice
from foveal.context.runtime import AFTER_OVERFLOW, Receipt, Runtime
from foveal.context.summaries import SummaryRequest
from foveal.curate import account, overwrites, recall
from foveal.curate.account import Account, Explanation
from foveal.curate.history import History
from foveal.curate.policies import wants_summary
from foveal.curate.settings import Pin
from foveal.curate.turn import voided
from foveal.errors import BudgetError, InputError
from foveal.meter.tokens import count_text
from foveal.signals.clients import HELD_BACK
from foveal.wire import complaints
from foveal.wire.fields import expect, plain
from foveal.wire.model import Call, Json, Message, Result

_FILLER = "This line stands in for a line of the summary that the model would write.\n"
DISCLOSURES = {
    "overflow": "The provider found the request too long. Foveal cut it further and sent it again.",
    "reasoning": "The provider rejected reasoning bound to an earlier view. Foveal removed it and sent the rest again.",
    "role order": "The server wants roles to alternate. Foveal joined its notes to the user's messages and sent again.",
    "usage option": "The server cannot report usage in a stream. Foveal sent the request again without that option.",
}


class Prepared(Struct, frozen=True):
    body: Json
    """The request to send. It shares unchanged messages with the caller's."""
    own_tools: frozenset[str]
    """The tools in it that Foveal declared, and that `Context.answer` answers."""
    account: Account
    receipt: Receipt | None = None
    """For `Context.calibrate`. There is none if no decision was made for this request."""


class Session:
    """For one thread at a time. Any method may block on the store. `Context` documents those that it shares."""

    def __init__(self, runtime: Runtime, request: Incoming, first_round: Decision | None = None) -> None:
        self.dialect, self.body, self.scope = request.dialect, request.body, request.scope
        self._runtime, self._request, self._first_round = runtime, request, first_round
        self._draft: Draft | None = None
        self._receipt: Receipt | None = None
        self._safe: Draft | None = None
        """The last decision, once it is known to be this conversation's. It is what a fault falls back on."""
        self._is_cut_asked = False

    @property
    def draft(self) -> Draft:
        """The request under its decision. Before it has one, under the last for its messages, whoever's that was."""
        if self._draft is None:
            check_scope(self.scope)
            known = self._receipt.decision if self._receipt else None
            self._draft = self._runtime.read(self._request, known)
        return self._draft

    def continued(self, items: Sequence[Json], responses: Sequence[Json]) -> "Session":
        """The session for the next round, in which these responses have added these items to the history."""
        request = replace(self._request, body=self.dialect.continued(self.body, items, responses))
        return Session(self._runtime, request, self._receipt.decision if self._receipt else None)

    def set_aside(self) -> None:
        """Frees the reading, which is several times the size of the request, while the reply is awaited."""
        self._draft = self._safe = None

    def ask_for_a_cut(self) -> None:
        """The next decision cuts whatever is old enough to go, though the budget does not demand it."""
        self._is_cut_asked = True

    def prepare(self, pins: Iterable[str | Pin] | None = None) -> Json:
        return self._write(pins)[0]

    def curate(self, pins: Iterable[str | Pin] | None = None) -> Prepared:
        sent, draft, fault = self._write(pins)
        if draft is None:
            return Prepared(sent, frozenset(), Account(fault=fault))
        self._hold(draft)
        own, figures = frozenset(tool.name for tool in draft.own_tools), draft.account(fault)
        if added := _caused_by_foveal(draft.conversation.history, own):
            figures = replace(figures, original_tokens=draft.gauge.estimate(draft.counted_whole - added))
        return Prepared(sent, own, figures, self._receipt)

    def pinboard(self) -> Pinboard:
        return self._runtime.lineages.pinboard(self._settled())

    def wants_summary(self, *, in_a_pause: bool = False) -> bool:
        """Whether to ask for a summary of this view. It looks in the store for one first."""
        draft = self._settled(store=False)
        if not draft.may_ask:
            return False
        draft = self._runtime.with_summary(draft)
        return wants_summary(draft.options.policy, draft.turn, draft.decision.plan, in_a_pause=in_a_pause)

    def must_cut(self, pins: Iterable[str | Pin] | None = None) -> bool:
        """Whether the budget forces a cut on this request, with no new summary at hand. It stores nothing."""
        last = self.draft
        if last.counted <= last.turn.budget:
            return False
        new = self._decided(None if pins is None else Pins.of(pins), store=False).decision
        covered = new.written.summary.length if new.written else 0
        return new.plan.start > last.decision.plan.start and covered <= last.decision.record.cut_at

    def summary_request(self) -> SummaryRequest | None:
        """The request for a summary, with the means to take in its response from any thread."""
        return self._runtime.summaries.ask(self._settled(store=False))

    def summarised(self, response: Any) -> bool:
        draft = self._settled(store=False)
        return draft.may_ask and self._runtime.summaries.asked(draft).summarised(response)

    def assume_summary(self, tokens: int) -> None:
        """Stores filler of a summary's size, for a view that is only measured and never sent."""
        draft = self._settled(store=False)
        lines = round(tokens / draft.gauge.density / count_text(_FILLER))
        self._runtime.summaries.asked(draft).keep(_FILLER * lines)

    def renewed(self) -> None:
        """The provider has just read the last request from its cache, which therefore has not gone cold."""
        if receipt := self._receipt:
            record = replace(receipt.decision.record, at=self._runtime.clock())
            self._receipt = replace(receipt, decision=self._runtime.journal.amend(receipt.decision, record))

    def record(self, response: Any) -> None:
        if not self._receipt:
            self._hold(self._settled())
        if self._receipt:
            decision = self._runtime.calibrate(self._receipt, response)
            self._receipt = replace(self._receipt, decision=decision)
            self._draft = self._draft and self._draft.under(decision)

    def observe(self, response: Any) -> None:
        """`record`, for a request that went out whole, whatever was decided for it."""
        if receipt := self._receipt:
            self._runtime.calibrate(replace(receipt, counted=self.draft.counted_whole, unread=None), response)

    def unchanged(self) -> Prepared:
        """In place of `curate`, for a request that is to go out whole. It decides and stores nothing."""
        self._draft = self.draft.under(Decision())
        return Prepared(self.body, frozenset(), replace(self._draft.account(), budget=0, excess=0))

    def answer(self, call: Call) -> Result | None:
        draft = self._settled(store=False)
        if name := toolbox.resolve(draft.conversation, draft.decision.toolset, call.name):
            tools = draft.options.source_tools
            if name in tools and draft.is_decided:
                draft = self._hold(draft.under(self._runtime.lineages.forked(draft), is_fresh=draft.is_fresh))
            return toolbox.answer(draft.conversation, name, call, draft.caller(), tools, draft.hides)
        return self.held_back(call)

    def may_hold_back(self) -> list[str]:
        """The client's tools whose calls may have to be held back."""
        draft = self.draft if self.draft.is_decided else self._settled(store=False)
        if draft.options.is_baseline or not self.dialect.takes_rounds(self.body):
            return []
        return overwrites.may_overwrite(draft.turn, draft.decision.plan, draft.conversation.preamble.tool_tokens)

    def held_back(self, call: Call) -> Result | None:
        """The result for a call that would overwrite a file which the model can no longer see."""
        if call.name not in self.may_hold_back():
            return None
        draft = self._settled(store=False)
        text = overwrites.held_back(draft.turn, draft.decision.plan, call)
        return Result(call.id, text, failed=True) if text else None

    def recall(self, query: str | None, handle: str | None, lines: str | Sequence[int] | None) -> str:
        if not (query or handle):
            raise InputError("Give recall a query or a handle.")
        draft = self.draft
        history, handle = draft.conversation.whole, expect(handle or "", str, "handle")
        if query:
            return recall.find(history, expect(query, str, "query"), draft.hides, handle=handle)
        return recall.open_handle(history, handle, lines)

    def explain(self) -> Explanation:
        draft = self._settled(store=False)
        entries = account.entries(draft.turn, draft.decision.plan, draft.gauge.density)
        return Explanation(draft.account(self._runtime.store.fault), tuple(entries))

    def recover(self, status: int, error: str) -> str:
        """Mends what the provider complained of. Returns a key of `DISCLOSURES`, or nothing if nothing helps."""
        if status in complaints.ABOUT_THE_CALLER:
            return ""
        if complaints.is_unbound(error):
            return "reasoning" if self.unbind() else ""
        sent = self._settled()
        record, plan = sent.decision.record, sent.decision.plan
        if complaints.is_disordered(error) and not record.takes_turns and (plan.start or plan.notes):
            self._amend(replace(record, takes_turns=True))
            return "role order"
        if not (over := complaints.overflow_in(error, status, sent.tokens)) or not sent.is_decided:
            return ""
        if over.images and over.images != record.most_images:
            self._amend(replace(record, most_images=over.images))
            if self._settled().decision.plan != plan:
                return "overflow"
        if over.in_bytes:
            self._amend(replace(record, most_bytes=int(AFTER_OVERFLOW * sent.bytes)))
            return "overflow" if self._settled().bytes < sent.bytes else ""
        return "overflow" if self.overflowed(over.window, over.tokens) else ""

    def overflowed(self, window: int | None = None, tokens: int | None = None) -> bool:
        sent = self._settled()
        if not sent.is_decided:
            return False
        gauge = sent.gauge.observe(sent.counted, tokens) if tokens else sent.gauge
        record = replace(sent.decision.record, gauge=gauge, window=window or sent.decision.record.window)
        told = sent.under(replace(sent.decision, record=record))
        if told.tokens <= told.budget:  # The figures do not explain the refusal, so trust the refusal.
            record = replace(record, limit=int(AFTER_OVERFLOW * told.tokens))
        self._amend(record)
        return self._settled().counted < sent.counted

    def unbind(self) -> bool:
        sent = self._settled()
        history, record = sent.conversation.history, sent.decision.record
        bound = any(entry.index >= record.unbound for entry in voided(history, sent.decision.plan, len(history)))
        if not (bound and self.dialect.strips_reasoning and sent.is_decided):
            return False
        self._amend(replace(record, unbound=len(history)))
        return True

    def remember(self, shown: Sequence[Json], actual: Sequence[Json], pending: Sequence[Result] = ()) -> None:
        runtime, dialect, draft = self._runtime, self.dialect, self._settled(store=False)
        whose = draft.conversation.name or draft.open_prompt
        history = runtime.reader.as_sent(dialect, [*dialect.items(self.body), *shown], self._request.model, self.scope)
        if count := len(dialect.units(shown)):
            results = tuple((result.call_id, result.text, result.failed) for result in pending)
            runtime.splices.remember(self.scope, whose, history, Splice(count, plain(list(actual)), results))

    def redirect(self, shown: Json, responses: Sequence[Json], pending: Sequence[Result]) -> None:
        """`remember`, for a client that will go on from the id of the response `shown` and send no history."""
        if (ids := self.dialect.link_ids(self.body, [shown, *responses])) and (pending or ids[0] != ids[-1]):
            redirect = Redirect(ids[-1], self.dialect.write_message(Message("tool", tuple(pending))))
            self._runtime.splices.redirect(self.scope, ids[0], redirect)

    def _write(self, pins: Iterable[str | Pin] | None) -> tuple[Json, Draft | None, str]:
        """The request to send, the draft that it was written from, and what went wrong on the way."""
        given = None if pins is None else Pins.of(pins)
        try:
            draft = self._decided(given)
            draft.enforce_limits()
            sent = self._runtime.splices.redirected(self.scope, self.dialect, draft.body())
            return sent, draft, self._runtime.store.fault
        except Exception as error:
            if isinstance(error, BudgetError) or (isinstance(error, InputError) and self._draft is None):
                raise
            return fall_back(error, self.dialect, self.body, self._safe)

    def _settled(self, *, store: bool = True) -> Draft:
        """The conversation under the decision that it was last sent with, or else a new one."""
        last = self.draft
        if not last.is_decided or (last.decision.record.lineage.is_shared and not self._receipt):
            return self._decided(None, store=store)
        pins = None if last.conversation.id_given else last.decision.pins
        return last if last.tokens <= last.budget else self._decided(pins, store=store)

    def _traced(self, given: Pins | None, *, store: bool) -> tuple[Draft, Pins]:
        """The draft as this conversation's own, and its pins."""
        last, known = self.draft, self._receipt.decision if self._receipt else self._first_round
        if known and given in (None, known.pins) and (self._receipt or not last.is_decided):
            lineage, pins = known.record.lineage, known.pins
        else:
            lineage, pins = self._runtime.lineages.trace(last, given or (known.pins if known else None), store=store)
        return self._runtime.with_summary(under_lineage(last, lineage, pins), last.conversation.found), pins

    def _decided(self, given: Pins | None, *, store: bool = True) -> Draft:
        if not self.draft.conversation.is_within_reach:
            return self.draft
        last, pins = self._traced(given, store=store)
        old, runtime, history = self.draft.decision, self._runtime, last.conversation.history
        self._safe = None if last.decision.is_anothers or (given is None and pins != old.pins) else last
        if self._is_cut_asked:
            last = replace(last, is_cut_asked=not last.is_decided)
        new = runtime.decided(last, pins)
        if not store or new.record is old.record:
            return last.under(new, is_fresh=new is not last.decision)
        settled = runtime.settle(self.draft, new)
        is_ours = history[-1].turn and (settled.record.owner, settled.pins) == (new.record.owner, new.pins)
        if settled.plan is new.plan or is_ours:
            return self._hold(last.under(settled, is_fresh=settled.plan is new.plan and new is not last.decision))
        # Another conversation with the same messages was quicker.
        self._draft = self._receipt = None
        return self._decided(given, store=self.draft.decision.stored != old.stored)

    def _amend(self, record: Record) -> None:
        self._hold(self.draft.under(self._runtime.journal.amend(self.draft.decision, record)))

    def _hold(self, draft: Draft) -> Draft:
        self._draft = draft
        self._receipt = Receipt.of(draft) if draft.is_decided else None
        return draft


def _caused_by_foveal(history: History, own_tools: frozenset[str]) -> int:
    """The tokens of the exchanges that it answered itself. Sending everything would not have sent those."""
    results = (each for tool in (*own_tools, HELD_BACK) for each in history.results_of(tool))
    return sum(history.size_of(each) for result in results for each in (result, result.cause) if each)
