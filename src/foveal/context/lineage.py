"""Which conversation a request belongs to.

A decision is found by its messages, and anyone may send the same ones. What was made from those messages alone serves
them all. The rest is private: pins, the scratchpad, and whatever the model wrote while it could see those.

- With an id from the caller, what is private belongs to that id.
- Without one, it passes from a call to the first request that goes on from it, and to no other.
- If two callers make the same call with different pins, it passes to neither.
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
            lineage = replace(record.lineage, next_pins=new, passed_pins=False)
            self.vault.write(self.place, replace(record, lineage=lineage))
        if fault := self.vault.store.fault:
            raise StoreError(fault)


class Lineages:
    def __init__(self, vault: Vault, journal: Journal) -> None:
        self._vault, self._journal = vault, journal

    def trace(self, last: Draft, given: Pins | None, *, store: bool) -> tuple[Lineage, Pins]:
        """A request's lineage and pins. With `store`, it takes the place of the one that goes on from the last call."""
        old = last.decision
        if last.conversation.id_given:
            return self._by_id(last, given, store=store)
        if last.is_decided:
            lineage, pins = self._again(last, given, store=store)
            if lineage.id != old.record.lineage.id and (old.record.lineage.is_reused or (given or pins) != old.pins):
                lineage = replace(lineage, is_reused=True)
        else:
            lineage, pins = self._after(last, old, store=store)
        if given is None and old.pins.pins and not pins.pins and not old.record.lineage.next_pins and store:
            logging.getLogger("foveal").warning(
                "Pins were left out, since nothing proves that they are this conversation's. "
                "Pass conversation=, or pass pins= on every call."
            )
        if given is not None and lineage is not old.record.lineage:
            lineage = replace(lineage, passed_pins=bool(given.pins))
        return lineage, given or pins

    def has_gone_on(self, scope: str, lineage: Lineage) -> bool:
        return bool(self._vault.fetch([_successor(scope, lineage)]))

    def pinboard(self, draft: Draft) -> Pinboard:
        conversation, lineage = draft.conversation, draft.decision.record.lineage
        place = _pin_place(conversation, lineage) if conversation.id_given else draft.decision.slot.place
        return Pinboard(self._vault, place, not conversation.id_given, lineage.step)

    def parted(self, draft: Draft) -> Decision | None:
        """A call's decision under a new id, if a conversation that ran alike has since gone on with the scratchpad."""
        old, was = draft.decision, draft.decision.record.lineage
        if was.name or not old.stored or not self.has_gone_on(draft.conversation.scope, was):
            return None
        record = replace(old.record, lineage=_begun(draft, None, was.parent))
        return replace(self._journal.amend(old, record), record=record)

    def is_rebriefed(self, last: Draft, new: Decision) -> bool:
        """Whether a first call now gets other text from the sources, while its first maker may yet come back."""
        old, conversation = last.decision, last.conversation
        before, now = ([note.text for note in each.plan.notes if note.kind == "config"] for each in (old, new))
        is_changed = before != now and is_opening(conversation.history, old)
        return is_changed and not self.has_gone_on(conversation.scope, old.record.lineage)

    def _by_id(self, last: Draft, given: Pins | None, *, store: bool) -> tuple[Lineage, Pins]:
        conversation, old, was = last.conversation, last.decision, last.decision.record.lineage
        work, chores = pin_places(conversation.scope, conversation.id_given)
        name, pins, own = conversation.name, old.pins, work if conversation.preamble.is_for_work else chores
        if was.id and not was.serial and (heir := self._after(last, old, store=store))[0].id == was.id:
            was, pins = replace(was, name=name, serial=1), heir[1]  # It began before Foveal took ids.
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

    def _after(self, last: Draft, parent: Decision, *, store: bool) -> tuple[Lineage, Pins]:
        """For a request that has more messages than the call that `parent` was made for."""
        conversation, history, record = last.conversation, last.conversation.history, parent.record
        was, is_same_prompt = record.lineage, record.prompt in ("", conversation.preamble.fingerprint)
        replies = history[history.prefill - 1].turn - history[record.length - 1].turn if record.length else 0
        is_early = is_young(history, record.length)
        is_open = was.id and not (was.name or was.is_shared) and (is_same_prompt or not (is_early or replies > 1))
        if is_open and history.prefill <= record.length and not self.has_gone_on(conversation.scope, was):
            return was, was.next_pins or parent.pins  # The same call again, with the start of its reply.
        if not (is_open and self._is_next(last, was, store=store)):
            has_parted = parent.is_displaced or (was.id and is_same_prompt and replies <= 1)
            return _begun(last, None if has_parted else was.label, was.step if was.id else ""), Pins()
        # Many chats open alike, and Foveal may meet one of them only later. A scope keeps other users' away.
        is_direct = replies <= 1 and (history[-1].has_tools or not is_opening(history, parent))
        is_sure = is_direct or not is_early or (conversation.scope and was.passed_pins)
        lineage = Lineage(was.id, was.label, serial=was.serial + 1, parent=was.step, has_seen_more=was.has_seen_more)
        return lineage, (was.next_pins or parent.pins) if is_sure else Pins()

    def _again(self, last: Draft, given: Pins | None, *, store: bool) -> tuple[Lineage, Pins]:
        """For a request that has been made before. It is a retry, or another conversation that has run alike."""
        conversation, history, old = last.conversation, last.conversation.history, last.decision
        was, has_gone_on = old.record.lineage, self.has_gone_on(conversation.scope, old.record.lineage)
        before = self._journal.latest(conversation.scope, history, conversation.owner, history.unanswered - 1, {})
        other = before.record.lineage
        # A rival has made the call before this one, since this one was decided.
        has_rival = bool(other.id) and other.step != was.parent
        if has_rival and has_gone_on:
            return self._after(last, before, store=store)
        # With no pins of its own, a request gets the stored ones only if they cannot be a look-alike's.
        is_common = was.is_reused or (was.passed_pins and is_young(history, len(history)) and not conversation.scope)
        is_unsure = (has_rival and before.pins != old.pins) or (bool(old.pins.pins) and (is_common or other.is_shared))
        has_same_pins = not is_unsure if given is None else given == old.pins
        is_late = is_opening(history, old) and self._vault.clock() - old.record.at > _RETRY_SECONDS
        if has_same_pins and was.id and not (has_gone_on or was.is_shared or is_late):
            return was, was.next_pins or old.pins
        pins = given or Pins()
        is_harmless = has_gone_on or (pins == old.pins and (has_same_pins or not has_rival))
        is_shared = was.is_shared or not is_harmless
        return replace(_begun(last, None, other.step if other.id else ""), is_shared=is_shared), pins

    def _is_next(self, last: Draft, parent: Lineage, *, store: bool) -> bool:
        place = _successor(last.conversation.scope, parent)
        request = last.conversation.history[-1].key + last.conversation.owner
        ours = blake2b(request.encode(), key=place.secret, digest_size=16).digest()
        return ours == (self._vault.settle(place, ours) if store else self._vault.fetch([place]).get(place.key, ours))


def _pin_place(conversation: Conversation, lineage: Lineage) -> Place:
    places = pin_places(conversation.scope, conversation.id_given)
    return places.get(lineage.id) or next(iter(places.values()))


def _successor(scope: str, lineage: Lineage) -> Place:
    """Where the first request that goes on from a call leaves a digest of itself."""
    return Place(scope, f"2s{lineage.step}", lineage.id.encode())


def _begun(last: Draft, label: str | None, parent: str) -> Lineage:
    """A new lineage. It may keep a label that others have, unless sources store things under that."""
    own = secrets.token_hex(8)
    return Lineage(own, own if label is None or last.options.sources else label, serial=1, parent=parent)
