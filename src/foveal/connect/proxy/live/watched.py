"""One conversation as the live page shows it. It holds the texts in view and those of a few cuts, and no history."""

import time
from collections import deque
from hashlib import blake2b
from itertools import count
from math import inf

from msgspec import Struct

from foveal.connect.proxy.live.rows import Row, Rows
from foveal.context.draft import Draft
from foveal.context.journal import Decision
from foveal.context.lineage import Pinboard
from foveal.curate.account import Account
from foveal.curate.pins import pin_of
from foveal.curate.plan import Plan
from foveal.curate.settings import Pin
from foveal.errors import InputError
from foveal.meter.net import Net
from foveal.meter.tokens import count_text
from foveal.traces.finished import Finished, Identity
from foveal.traces.records import HOLDOUT
from foveal.wire.formats import DIALECTS

MOST_CALLS, MOST_CUTS, MOST_RECALLS, MOST_PINS = 500, 8, 30, 20
_FOR_PINS = 0.25  # Of the budget.
_LONGEST_TITLE = 200


class Point(Struct):
    """A call, and its size with Foveal and without."""

    number: int
    at: float
    tokens: int
    whole: int
    is_cut: bool = False
    error: str = ""


class Cut(Struct, frozen=True):
    call: int
    reason: str
    handover: list[Row]
    """What stands for all the messages that have left."""
    left: list[Row] = []
    sizes: tuple[int, int] | None = None
    """Before and after. There are none for a cut that this proxy found already made."""


class SideCall(Struct, frozen=True):
    """A summary or a recall."""

    call: int
    """The client's call that it went with."""
    at: float
    text: str
    dollars: float | None = None
    error: str = ""


class Watched:
    def __init__(self, number: int, identity: Identity) -> None:
        self.number, self.identity = number, identity
        self.id = blake2b(ascii(identity).encode(), digest_size=16).hexdigest()
        """Unlike its number, this is the same after a restart."""
        self.title, self.has_tools = "", False
        self.account, self.net = Account(), Net()
        self.calls, self.cut_count = 0, 0
        self.is_observed = self.is_held_out = self.wants_a_cut = False
        self.rows = Rows()
        self.points: deque[Point] = deque(maxlen=MOST_CALLS)
        self.cuts: deque[Cut] = deque(maxlen=MOST_CUTS)
        self.summaries: deque[SideCall] = deque(maxlen=MOST_CUTS)
        self.recalls: deque[SideCall] = deque(maxlen=MOST_RECALLS)
        self.standing: tuple[Pin, ...] = ()
        """The pins that the settings give every conversation."""
        self.pins: dict[Pin, int] = {}
        """Its own, each with a number that is never used again."""
        self.has_new_pins = self.has_lost_pins = False
        """Whether the last call went out before a change of pins, or without pins that it should have had."""
        self.length = 0
        """Of its last history."""
        self._pin_numbers, self._plan, self._pins_stored_at = count(), Plan(), -inf
        self._pinboard: Pinboard | None = None
        self._lineage = ""

    @property
    def matters(self) -> bool:
        """It is no sub-agent, and none of a client's chores, such as a title, which take one call and no tools."""
        return not self.identity.agent and (self.calls > 1 or self.has_tools)

    @property
    def failure(self) -> str:
        return self.points[-1].error if self.points else ""

    @property
    def handover(self) -> list[Row]:
        return [row for row in self.rows if row.kind in ("ledger", "summary")]

    def sending(self, draft: Draft, account: Account, *, is_observed: bool, group: str) -> Point:
        history, plan = draft.conversation.history, Plan() if group == HOLDOUT else draft.decision.plan
        self.calls += 1
        point, before = Point(self.calls, time.time(), account.tokens, account.original_tokens), [*self.rows]
        self.rows.follow(draft, plan)
        self._note_any_cut(point, before, plan, account)
        self.points.append(point)
        self.account, self._plan, self.standing = account, plan, draft.options.pins
        self.is_observed, self.is_held_out = is_observed, group == HOLDOUT
        self.title = self.title or next((each.text[:_LONGEST_TITLE] for each in history.of_kind("user")), "")
        self.length, self.has_tools = len(history), self.has_tools or draft.conversation.preamble.is_for_work
        return point

    def answered(self, point: Point, call: Finished, net: Net) -> None:
        self.net += net
        began = time.time() - call.latency
        if call.purpose == "summary":
            dialect, dollars = DIALECTS[call.api], None if net.unpriced else net.with_foveal
            reply = dialect.read_items(dialect.reply_items(call.response)) if call.response else []
            text = "\n".join(message.text for message in reply)
            self.summaries.append(SideCall(point.number, began, text, dollars, call.error))
        if call.purpose:
            return
        recalls = dict.fromkeys(f"{each.name} {each.arguments}" for each in call.recalls())
        self.recalls.extend(SideCall(point.number, began, text) for text in recalls)
        if call.error not in ("", "interrupted") and not call.recovery:  # A user may interrupt at will.
            point.error = call.error
        if not (billed := usage.input if (usage := call.usage()) else 0):
            return
        if self.is_observed:
            point.tokens, point.whole = billed if self.is_held_out else point.tokens, billed
            return
        if not point.is_cut:  # Both sizes had the same error, from the newest messages.
            point.whole = max(point.whole + billed - point.tokens, min(point.whole, billed))
        point.tokens = billed

    def row(self, name: str) -> Row:
        rows = (*self.rows, *(row for cut in self.cuts for row in cut.left))
        if not (row := next((row for row in rows if row.id == name), None)):
            raise InputError("That text is no longer on the page.")
        return row

    def pin_row(self, name: str) -> None:
        if not (segment := self.row(name).segment):
            raise InputError("Only a message that went out whole can be pinned.")
        self.pin(pin_of(segment))

    def pin(self, pin: Pin) -> None:
        if pin in self.pins:
            return
        room = int(_FOR_PINS * self.account.budget)
        if len(self.pins) >= MOST_PINS or sum(count_text(each.text) for each in (*self.pins, pin)) > room:
            raise InputError(
                f"A conversation takes {MOST_PINS} pins, of {room:,} tokens in all. Drop one, or pin less."
            )
        self._change_pins(self.pins | {pin: next(self._pin_numbers)})

    def unpin(self, number: int) -> None:
        if number not in self.pins.values():
            raise InputError("That pin has already gone.")
        self._change_pins({pin: each for pin, each in self.pins.items() if each != number})

    def store_pins(self) -> None:
        try:
            if self._pinboard:
                self._pinboard.store([*self.pins])
        finally:
            self._pins_stored_at = time.monotonic()

    def sent_pins(self, decision: Decision, pinboard: Pinboard | None, began: float) -> None:
        """The call's pins become the page's, unless the user has changed those since it began."""
        sent, is_proven = decision.pins.pins, decision.record.lineage.id == self._lineage
        self._pinboard, self._lineage = pinboard, decision.record.lineage.id
        if is_proven and self._pins_stored_at >= began:
            self.has_new_pins = set(sent) != set(self.pins)
            return
        self.has_lost_pins = not (sent or self.identity.session) and (self.has_lost_pins or bool(self.pins))
        self.pins = {pin: self.pins[pin] if pin in self.pins else next(self._pin_numbers) for pin in sent}
        self.has_new_pins = False

    def _change_pins(self, pins: dict[Pin, int]) -> None:
        self.pins, self.has_new_pins, self.has_lost_pins, self._pins_stored_at = pins, True, False, inf

    def _note_any_cut(self, point: Point, before: list[Row], plan: Plan, account: Account) -> None:
        """The account also says `cut` of a retry, and of a change that removes nothing, such as a dropped pin."""
        if not self.points:
            self.cut_count = account.cuts
        elif account.cut and plan.start > self._plan.start:
            left = [row for row in before if row.index is not None and not plan.shows(row.index)]
            sizes = self.points[-1].tokens, point.tokens
            self.cuts.append(Cut(point.number, account.cut, self.handover, left, sizes))
            self.cut_count, self.wants_a_cut, point.is_cut = self.cut_count + 1, False, True
        if (handover := self.handover) and all(cut.handover != handover for cut in self.cuts):
            self.cuts.append(Cut(point.number, plan.reason, handover))
