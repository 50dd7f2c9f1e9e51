"""The newest conversations, as the live page and `foveal status` show them. Only pins are stored.

Calls write to the board from their threads, and the page reads it and leaves orders. For each conversation it holds
the texts in view and those of a few cuts, and no history.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from itertools import count
from math import inf

from msgspec import Struct

from foveal.connect.reporter import INTERRUPTED
from foveal.context.conversation import Conversation
from foveal.context.draft import Draft
from foveal.context.journal import Decision
from foveal.context.lineage import Pinboard
from foveal.context.session import Session
from foveal.curate.account import Account
from foveal.curate.entry import Entry
from foveal.curate.pins import pin_of
from foveal.curate.plan import Note, Plan, Rewrite
from foveal.curate.quoting import caption
from foveal.curate.settings import Pin
from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.signals.segments import Segment
from foveal.traces.bills import Net
from foveal.traces.finished import Finished, Identity
from foveal.traces.records import HOLDOUT
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Text

MOST_CONVERSATIONS = 24
MOST_CALLS, MOST_CUTS, MOST_RECALLS, MOST_PINS = 500, 8, 30, 20
_FOR_PINS = 0.25  # Of the budget.
_LONGEST_TITLE = 200


class Row(Struct, frozen=True):
    """One text in a view."""

    id: str
    """The same for as long as this text stands in this place."""
    kind: str
    """The kind of its segment or note, or `prompt`."""
    text: str
    tokens: int
    """By Foveal's own count. Multiply by `BoardEntry.density` for the model's."""
    index: int | None = None
    """The place of its message in the history. The system prompt and Foveal's notes have none."""
    caption: str = ""
    shortened_from: int = 0
    segment: Segment | None = None
    """What to pin, if it can be pinned."""


class Point(Struct):
    """A call, and its size with Foveal and without."""

    number: int
    at: float
    tokens: int
    whole: int
    is_cut: bool = False
    error: str = ""


class PastCut(Struct, frozen=True):
    call: int
    reason: str
    handover: list[Row]
    """The summary and ledger that replace all the messages cut so far."""
    left: list[Row] = []
    sizes: tuple[int, int] | None = None
    """The tokens before and after. None for a cut that was made before this proxy started."""


class ExtraCall(Struct, frozen=True):
    """A summary or a recall."""

    call: int
    """The client's call that it went with."""
    at: float
    text: str
    dollars: float | None = None
    error: str = ""


class BoardEntry:
    """One conversation on the board."""

    def __init__(self, number: int, identity: Identity) -> None:
        self.number, self.identity = number, identity
        self.id = blake2b(ascii(identity).encode(), digest_size=16).hexdigest()
        """Unlike its number, this is the same after a restart."""
        self.names = self.id, str(number)
        self.title, self.has_tools = "", False
        self.account, self.net = Account(), Net()
        self.calls, self.cut_count = 0, 0
        self.is_observed = self.is_held_out = self.wants_a_cut = False
        self.density = 1.0
        self._rows: dict[Hashable, list[Row]] = {}
        self.points: deque[Point] = deque(maxlen=MOST_CALLS)
        self.cuts: deque[PastCut] = deque(maxlen=MOST_CUTS)
        self.summaries: deque[ExtraCall] = deque(maxlen=MOST_CUTS)
        self.recalls: deque[ExtraCall] = deque(maxlen=MOST_RECALLS)
        self.common_pins: tuple[Pin, ...] = ()
        """The pins that the settings give every conversation."""
        self.pins: dict[Pin, int] = {}
        """This conversation's own pins, each with a number that is never used again."""
        self.has_new_pins = self.has_lost_pins = False
        """Whether the last call went out before a change of pins, or without pins that it should have had."""
        self.length = 0
        """The number of messages in its last request."""
        self._pin_numbers, self._plan, self._pins_stored_at = count(), Plan(), -inf
        self._pinboard: Pinboard | None = None
        self._lineage = ""

    @property
    def matters(self) -> bool:
        """False for a sub-agent, and for a client's single call with no tools, as when it makes a title."""
        return not self.identity.agent and (self.calls > 1 or self.has_tools)

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self._rows.values() for row in rows]

    @property
    def handover(self) -> list[Row]:
        return [row for row in self.rows if row.kind in ("ledger", "summary")]

    def sending(self, draft: Draft, account: Account, *, is_observed: bool, group: str) -> Point:
        history, plan = draft.conversation.history, Plan() if group == HOLDOUT else draft.decision.plan
        self.calls += 1
        point, before = Point(self.calls, time.time(), account.tokens, account.original_tokens), self.rows
        self._rows, self.density = _rows_in_view(draft, plan, self._rows), draft.gauge.density
        self._note_any_cut(point, before, plan, account)
        self.points.append(point)
        self.account, self._plan, self.common_pins = account, plan, draft.options.pins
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
            self.summaries.append(ExtraCall(point.number, began, text, dollars, call.error))
        if call.purpose:
            return
        recalls = dict.fromkeys(f"{each.name} {each.arguments}" for each in call.recalls())
        self.recalls.extend(ExtraCall(point.number, began, text) for text in recalls)
        if call.error not in ("", INTERRUPTED) and not call.recovery:  # A user may interrupt at will.
            point.error = call.error
        if not (billed := usage.input if (usage := call.usage()) else 0):
            return
        if self.is_observed:
            point.tokens, point.whole = billed if self.is_held_out else point.tokens, billed
            return
        if not point.is_cut:  # Both counts were out by the same amount, which came from the newest messages.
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
        """Shows the pins that a call sent, unless the user has changed the pins since that call began."""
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
            self.cuts.append(PastCut(point.number, account.cut, self.handover, left, sizes))
            self.cut_count, self.wants_a_cut, point.is_cut = self.cut_count + 1, False, True
        if (handover := self.handover) and all(cut.handover != handover for cut in self.cuts):
            self.cuts.append(PastCut(point.number, plan.reason, handover))


class Board:
    def __init__(self) -> None:
        self.version = 0
        """Rises with every change."""
        self._entries: dict[Identity, BoardEntry] = {}
        """The one that called last is last."""
        self._numbers, self._lock = count(1), threading.Lock()
        self._storing = threading.Lock()
        """Held while pins are changed and stored, so that a slow store holds up no other call."""

    def wants_a_cut(self, identity: Identity, draft: Draft) -> bool:
        """Conversations with no session id share an identity if they began alike, so the length must match too."""
        if not ((entry := self._entries.get(identity)) and entry.wants_a_cut):
            return False
        return bool(identity.session) or draft.decision.record.length == entry.length

    @contextmanager
    def calling(self, identity: Identity) -> Iterator[BoardEntry]:
        with self.changing():
            entry = self._entries.pop(identity, None) or BoardEntry(next(self._numbers), identity)
            if len(self._entries) >= MOST_CONVERSATIONS:
                # A flood of single calls, or of sub-agents, must not push out a conversation that matters.
                older = [*self._entries.values()][: MOST_CONVERSATIONS // 2]
                del self._entries[min(older, key=lambda each: (each.matters, each.calls > 1)).identity]
            yield entry
            self._entries[identity] = entry
        if entry.has_new_pins:  # They were changed too late for this call, so store them again for the next.
            with self._storing:
                entry.store_pins()

    def forget(self, scope: str) -> None:
        with self._storing, self.changing():
            self._entries = {key: each for key, each in self._entries.items() if key.scope != scope}

    @contextmanager
    def reading(self) -> Iterator[list[BoardEntry]]:
        """The conversations, main ones first and from the newest. They do not change during the block."""
        with self._lock:
            newest = reversed(self._entries.values())
            yield sorted(newest, key=lambda each: 0 if each.matters else each.number)

    @contextmanager
    def ordering(self, name: str) -> Iterator[BoardEntry]:
        """The conversation to change. Its pins are stored afterwards, which may block or raise `StoreError`."""
        with self._storing:
            with self.changing():
                if (entry := named(name, self._entries.values())).is_observed:
                    raise InputError("This conversation goes out unchanged, so nothing can be pinned or cut.")
                yield entry
            if entry.has_new_pins:
                entry.store_pins()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._lock:
            self.version += 1
            yield


class CallWatcher:
    """Puts one request on the board, and later its reply and side calls, under the same conversation."""

    def __init__(self, board: Board) -> None:
        self._board, self._began = board, time.monotonic()
        self._sent: tuple[BoardEntry, Point] | None = None

    def steer(self, identity: Identity, session: Session) -> None:
        if self._board.wants_a_cut(identity, session.draft):
            session.ask_for_a_cut()

    def sending(self, identity: Identity, session: Session, account: Account, *, is_observed: bool, group: str) -> None:
        draft, pinboard = session.draft, None if is_observed else session.pinboard()
        with self._board.calling(identity) as entry:
            self._sent = entry, entry.sending(draft, account, is_observed=is_observed, group=group)
            entry.sent_pins(draft.decision, pinboard, self._began)

    def answered(self, call: Finished, net: Net) -> None:
        """`net` is what the call adds to the bills."""
        if self._sent:
            with self._board.changing():
                self._sent[0].answered(self._sent[1], call, net)

    def refused(self, status: int) -> None:
        """The proxy has answered with an error of its own, as when the upstream cannot be reached."""
        if self._sent:
            with self._board.changing():
                self._sent[1].error = str(status)


def named(name: str, conversations: Iterable[BoardEntry]) -> BoardEntry:
    for each in conversations:
        if name in each.names:
            return each
    raise InputError("That conversation is no longer on the page, or has not called since the proxy was restarted.")


def _rows_in_view(draft: Draft, plan: Plan, known: dict[Hashable, list[Row]]) -> dict[Hashable, list[Row]]:
    """In the order and the form in which they were sent. A message is read only if it is not among those `known`."""
    conversation, rewrites = draft.conversation, defaultdict[int, tuple[Rewrite, ...]](tuple)
    for rewrite in plan.rewrites:
        rewrites[rewrite.message] += (rewrite,)
    key: Hashable = conversation.preamble.fingerprint
    rows = {key: known[key] if key in known else _prompt(conversation)}
    for place in plan.layout(len(conversation.history)):
        if isinstance(place, Note):
            rows[place] = known.get(place) or [_note(place)]
        else:
            entry = conversation.history[place]
            key = place, entry.digest, rewrites[place]
            rows[key] = known.get(key) or [*_message(entry, rewrites[place])]
    return rows


def _prompt(conversation: Conversation) -> list[Row]:
    dialect, opening = conversation.dialect, conversation.opening
    listed = (dialect.read_units(opening, at) for at in range(len(opening)))
    parts = (part for message in (*dialect.read_system(conversation.body), *listed) for part in message.parts)
    texts = [part.text for part in parts if isinstance(part, Text)]
    return [Row(_id(at, text), "prompt", text, count_text(text)) for at, text in enumerate(texts)]


def _note(note: Note) -> Row:
    return Row(_id(note.before, note.text), note.kind, note.text, note.tokens)


def _message(entry: Entry, rewrites: Sequence[Rewrite]) -> Iterator[Row]:
    """The first segment of a part is its text. Any others are a result's media."""
    unshown = {each.part: each for each in rewrites if not each.appends}
    emptied = {each.part for each in rewrites if each.replaces == "all"}
    for at, each in enumerate(entry.segments):
        place, tokens = (entry.index, at), entry.sizes[each.part]
        label = caption(each, 80) if each.kind in ("call", "result") else ""
        # A copy, since the original gathers several times its size in analysis.
        plain = Segment(each.kind, each.source, each.index, each.part, each.turn, each.cause)
        source = plain if each.kind != "media" and each.text.strip() else None
        if rewrite := unshown.pop(each.part, None):
            text, source = rewrite.text, None if rewrite.shortens else source
            yield Row(_id(place, text), each.kind, text, rewrite.tokens, entry.index, label, tokens, source)
        elif each.part not in emptied:
            yield Row(_id(place, each.text), each.kind, each.text, tokens, entry.index, label, segment=source)
    yield from (_note(Note(entry.index, each.text, "excerpts")) for each in rewrites if each.appends)


def _id(place: object, text: str) -> str:
    return blake2b(f"{place} {text}".encode(errors="replace"), digest_size=8).hexdigest()
