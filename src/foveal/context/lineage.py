"""Which conversation a request belongs to.

A decision is found by its messages, and anyone may send the same ones. What was made from those messages alone serves
them all. The rest is private: pins, the scratchpad, and whatever the model wrote while it could see those.

- With an id from the caller, what is private belongs to that id.
- Without one, it passes from a call only to the first request that continues it: one that holds the call's messages,
  system prompt and pins. Only in a scope of the caller's may that request leave the pins out.
- If two callers make the same call and are sent different things, no request continues it.
"""

import logging
import secrets
from collections.abc import Sequence
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from foveal.context.conversation import Conversation
from foveal.context.draft import Draft
from foveal.context.journal import DAY, Decision, Journal
from foveal.context.records import Lineage, Pins, Record
from foveal.curate.history import History
from foveal.curate.settings import Pin
from foveal.errors import StoreError
from foveal.store.vault import Place, Vault

_RETRY_SECONDS = 300
_PINS_LEFT_OUT = "Earlier pins were left out. Pass conversation= to make them last, or pass pins= on every call."


def pin_places(scope: str, conversation: str) -> dict[str, Place]:
    """Where the pins of a caller's id are kept, by the lineage that they are for: that of its work, then of its chores.

    A client gives its chores, such as making a title, the same id as its work. They offer no tools of the client's.
    """
    places = [Place.named(scope, f"{kind} {conversation}") for kind in ("work", "chores") if conversation]
    return {place.key[-16:]: place for place in places}


def is_young(history: History, length: int) -> bool:
    """Whether the first `length` messages hold no tool call, so that many conversations may have the same."""
    return length > 0 and not (history[length - 1].has_tools or history[0].traits.restarts)


def is_opening(history: History, decision: Decision) -> bool:
    """Whether it is for the first call that Foveal saw. One that had to be cut is too long to count as that."""
    return not (decision.plan.start or decision.record.lineage.parent) and is_young(history, decision.record.length)


def under_lineage(last: Draft, lineage: Lineage, pins: Pins) -> Draft:
    """The last decision as it passes to a request, without a summary that was written for another conversation."""
    old, was, prompt = last.decision, last.decision.record.lineage, last.conversation.preamble.fingerprint
    if not lineage.has_seen_more and (pins.pins or (lineage.id == was.id and old.record.prompt != prompt)):
        lineage = replace(lineage, has_seen_more=True)
    if lineage is not was:
        is_anothers = bool(old.record.length) and lineage.id != was.id
        old = replace(old, record=replace(old.record, lineage=lineage), is_anothers=is_anothers)
    is_unfit = old.written and not old.written.serves(lineage, prompt)
    if is_unfit or (old.is_anothers and old.written and was.has_seen_more):
        quotes_more = old.record.quotes_more or old.plan.start > 0  # The cut may have used it, or an earlier one.
        old = replace(old, record=replace(old.record, quotes_more=quotes_more), written=None)
    return last if old is last.decision else last.under(old)


class Pinboard(Struct, frozen=True):
    """Sets a conversation's pins between its calls. It holds no history, and any thread may use it."""

    vault: Vault
    place: Place
    is_record: bool
    """Without an id there is only the last call's record to put them on."""
    step: str

    def store(self, pins: Sequence[Pin]) -> None:
        """Raises `StoreError` if they did not reach the store."""
        new = Pins.of(pins)
        if not self.is_record:
            self.vault.write(self.place, new)
        elif (record := self.vault.read(self.place, Record)) and record.lineage.step == self.step:
            self.vault.write(self.place, replace(record, lineage=replace(record.lineage, next_pins=new)))
        if fault := self.vault.store.fault:
            raise StoreError(fault)


class Lineages:
    def __init__(self, vault: Vault, journal: Journal) -> None:
        self._vault, self._journal = vault, journal

    def trace(self, last: Draft, given: Pins | None, *, store: bool) -> tuple[Lineage, Pins]:
        """A request's lineage and pins. With `store`, no other request can then continue the same call."""
        if last.conversation.id_given:
            return self._by_id(last, given, store=store)
        old = last.decision
        if last.is_decided:
            lineage, stored = self._repeating(last, given, store=store)
        else:
            lineage, stored = self._continuing(last, old, given, store=store)
        if given is None and old.record.lineage.passed_pins and not stored.pins and store:
            logging.getLogger("foveal").warning(_PINS_LEFT_OUT)
        if given is not None and lineage is not old.record.lineage:
            lineage = replace(lineage, passed_pins=bool(given.pins))
        return lineage, given or stored

    def pinboard(self, draft: Draft) -> Pinboard:
        conversation, lineage = draft.conversation, draft.decision.record.lineage
        place = _pin_place(conversation, lineage) if conversation.id_given else draft.decision.slot.place
        return Pinboard(self._vault, place, not conversation.id_given, lineage.step)

    def forked(self, draft: Draft) -> Decision:
        """A call's decision, under a new id if a look-alike has since continued the call and taken its scratchpad."""
        old, was = draft.decision, draft.decision.record.lineage
        if was.name or not old.stored or not self._is_continued(draft, was):
            return old
        record = replace(old.record, lineage=_begun(draft, None, was.parent))
        return replace(self._journal.amend(old, record), record=record)

    def has_other_sources(self, last: Draft, new: Decision) -> bool:
        """Whether a first call now gets other text from the sources, while its first maker may yet come back."""
        before, now = ([n.text for n in each.plan.notes if n.kind == "config"] for each in (last.decision, new))
        is_changed = before != now and is_opening(last.conversation.history, last.decision)
        return is_changed and not self._is_continued(last, last.decision.record.lineage)

    def _by_id(self, last: Draft, given: Pins | None, *, store: bool) -> tuple[Lineage, Pins]:
        conversation, old, was = last.conversation, last.decision, last.decision.record.lineage
        work, chores = pin_places(conversation.scope, conversation.id_given)
        name, pins, own = conversation.name, old.pins, work if conversation.preamble.is_for_work else chores
        if was.id and not was.serial and (heir := self._continuing(last, old, given, store=store))[0].id == was.id:
            was, pins = replace(was, name=name, serial=1), heir[1]  # It was stored by a release that took no ids.
        elif was.name != name or (was.id == chores and own == work):
            was, pins = Lineage(own, own, name, serial=1), pins if was.name == name else Pins()
        elif not (was.parent or last.is_decided):
            was = replace(was, parent=was.step)
        place = _pin_place(conversation, was)
        pins = place.open(conversation.found.get(place.key), Pins) or pins
        is_due = pins.pins and self._vault.clock() // DAY != old.record.at // DAY  # So that they do not expire.
        if store and (is_due or (given or pins) != pins or (given and place.key not in conversation.found)):
            self._vault.write(place, given or pins)
        return was, given or pins

    def _continuing(self, last: Draft, parent: Decision, given: Pins | None, *, store: bool) -> tuple[Lineage, Pins]:
        """For a request with more messages than the call that `parent` was made for. The pins are the stored ones."""
        history, record, was = last.conversation.history, parent.record, parent.record.lineage
        replies = history[history.prefill - 1].turn - history[record.length - 1].turn if record.length else 0
        is_alike = was.id and record.prompt in ("", last.conversation.preamble.fingerprint)
        stored, is_scoped = _stored_pins(parent), bool(last.conversation.scope and was.passed_pins)
        if not is_alike or (_has_own_pins(parent) and not set(parent.pins.pins) <= set((given or stored).pins)):
            return _begun(last, None if parent.is_displaced else was.label, was.step if was.id else ""), Pins()
        is_free = not (was.name or was.is_shared)
        if is_free and history.prefill <= record.length and not self._is_continued(last, was):
            return was, stored  # The same call again, with the start of its reply.
        if not (is_free and self._is_first_to_continue(last, was, store=store)):
            return _begun(last, was.label if replies > 1 and not parent.is_displaced else None, was.step), Pins()
        lineage = Lineage(was.id, was.label, serial=was.serial + 1, parent=was.step, has_seen_more=was.has_seen_more)
        # Many chats open alike, and Foveal may meet one of them only later.
        is_direct = replies <= 1 and (history[-1].has_tools or not is_opening(history, parent))
        return lineage, stored if is_direct or is_scoped or not is_young(history, record.length) else Pins()

    def _repeating(self, last: Draft, given: Pins | None, *, store: bool) -> tuple[Lineage, Pins]:
        """For a request that has been made before. It is a retry, or another conversation that has run alike."""
        conversation, history, old = last.conversation, last.conversation.history, last.decision
        was, is_continued = old.record.lineage, self._is_continued(last, old.record.lineage)
        before = self._journal.latest(conversation.scope, history, conversation.owner, history.unanswered - 1, {})
        other = before.record.lineage
        has_rival = bool(other.id) and other.step != was.parent  # Another has since made the call before this one.
        is_doubtful = (has_rival and before.pins != old.pins) or (other.is_shared and old.pins.pins)
        has_same_pins = given == old.pins if given else not (is_doubtful or _has_own_pins(old))
        is_late = is_opening(history, old) and self._vault.clock() - old.record.at > _RETRY_SECONDS
        if has_same_pins and was.id and not (is_continued or was.is_shared or is_late):
            return was, _stored_pins(old)
        if has_rival and is_continued:
            lineage, stored = self._continuing(last, before, given, store=store)
        else:
            lineage, stored = _begun(last, None, other.step if other.id else ""), Pins()
        is_shared = was.is_shared or (given or stored) != old.pins or not (has_same_pins or is_continued)
        return replace(lineage, is_shared=is_shared), stored

    def _is_continued(self, draft: Draft, lineage: Lineage) -> bool:
        return bool(self._vault.fetch([_successor(draft.conversation.scope, lineage)]))

    def _is_first_to_continue(self, last: Draft, parent: Lineage, *, store: bool) -> bool:
        place = _successor(last.conversation.scope, parent)
        request = last.conversation.history[-1].key + last.conversation.owner
        ours = blake2b(request.encode(), key=place.secret, digest_size=16).digest()
        return ours == (self._vault.settle(place, ours) if store else self._vault.fetch([place]).get(place.key, ours))


def _has_own_pins(decision: Decision) -> bool:
    """Whether its pins came with its request, and nothing says whose that was. They hold for that request alone."""
    return decision.record.lineage.passed_pins and not decision.slot.place.scope


def _stored_pins(decision: Decision) -> Pins:
    """What a request that continues the call gets if it passes none."""
    return decision.record.lineage.next_pins or (Pins() if _has_own_pins(decision) else decision.pins)


def _pin_place(conversation: Conversation, lineage: Lineage) -> Place:
    places = pin_places(conversation.scope, conversation.id_given)
    return places.get(lineage.id) or next(iter(places.values()))


def _successor(scope: str, lineage: Lineage) -> Place:
    """Where the first request that continues a call leaves a digest of itself."""
    return Place(scope, f"2s{lineage.step}", lineage.id.encode())


def _begun(last: Draft, label: str | None, parent: str) -> Lineage:
    """A new lineage. It may keep a label that others have, unless sources store things under that."""
    own = secrets.token_hex(8)
    return Lineage(own, own if label is None or last.options.sources else label, serial=1, parent=parent)
