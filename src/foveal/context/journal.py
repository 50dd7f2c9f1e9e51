"""Decisions, written before a request is sent and replayed byte for byte afterwards."""

import logging
from collections.abc import Iterator
from hashlib import blake2b
from typing import cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from foveal.context.records import Pins, Record, StoredSummary, StoredText, Toolset
from foveal.curate.entry import Entry
from foveal.curate.history import History
from foveal.curate.plan import Note, Plan, Rewrite
from foveal.store.bounded import Bounded
from foveal.store.vault import Place, Vault

DAY = 86_400
_RECENT = 32
_FIRST_LOOK = 16  # Messages, from the end. Each further look covers eight times as many.
_CACHED_BYTES = 12 * 2**20  # Of JSON. In use, a text takes about four times that.
_STORED_TEXT = cast("type[StoredText]", StoredText)
_NO_TOOLS, _NO_PINS = Toolset(), Pins()


class Slot(Struct, frozen=True):
    """Where the record for the first `length` messages of a history is kept."""

    place: Place = Place("", "", b"")
    length: int = 0
    fallback: "Slot | None" = None
    """Where the next history finds the record if this one ends in a prefill, or in a reminder that moves."""
    is_open: bool = False
    """It is a fallback that leaves out the user's last message, so whoever differs only in that finds it too."""

    @classmethod
    def after(cls, scope: str, history: History, length: int, owner: str = "") -> "Slot":
        """With `owner`, the slot for when another's conversation has taken the usual one."""
        role, fallback = history[-1].role, None
        if length == len(history) and role != "tool" and (end := min(history.prefill, length - 1)):
            fallback = cls(place_of(scope, history[end - 1], owner), end, is_open=role == "user")
        return cls(place_of(scope, history[length - 1], owner), length, fallback)


class Decision(Struct, frozen=True):
    """A record with the texts that it names."""

    record: Record = Record()
    plan: Plan = Plan()
    toolset: Toolset = _NO_TOOLS
    pins: Pins = _NO_PINS
    written: StoredSummary | None = None
    """The newest summary that had arrived when it was made."""
    slot: Slot = Slot()
    stored: bytes | None = None
    """The record as the store holds it, or None before the first."""
    is_displaced: bool = False
    """Another's record has the usual slot for the history that this decision was found for."""
    is_carried: bool = False
    """It was made for another form of the history, before the client edited that."""
    is_anothers: bool = False
    """Nothing proves that it was made for the conversation that has found it."""

    @property
    def pieces(self) -> list[StoredText]:
        rest = [each for each in (self.toolset, self.pins, self.written) if each and each not in (_NO_TOOLS, _NO_PINS)]
        return [*self.plan.notes, *self.plan.rewrites, *rest]


def place_of(scope: str, entry: Entry, owner: str = "") -> Place:
    return Place(scope, f"2d{entry.key}{owner}", entry.secret)


class Journal:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._pieces: Bounded[tuple[str, str], StoredText] = Bounded(_CACHED_BYTES)
        self._written: Bounded[bytes, Decision] = Bounded(most=_RECENT)
        """The newest decisions by their stored form, which spares the next call decoding its predecessor."""

    def latest(self, scope: str, history: History, owner: str, end: int, found: dict[str, bytes]) -> Decision:
        """The decision for the first `end` messages, or else for the most before that. `found` may hold it already."""
        is_displaced = False
        for entry, stored in self._newest_first(scope, history, end, found):
            decision = self._load(Slot.after(scope, history, entry.index + 1), stored)
            if decision.record.owner not in ("", owner):
                own = Slot.after(scope, history, entry.index + 1, owner)
                if twin := self._vault.fetch([own.place]):
                    decision = self._load(own, twin[own.place.key])
                elif own.length == len(history):
                    is_displaced = True
                    continue
            return replace(decision, is_displaced=True) if is_displaced else decision
        return Decision(is_displaced=is_displaced)

    def settle(self, scope: str, history: History, new: Decision, last: Decision) -> Decision:
        """Stores a decision that follows or replaces `last`. If another caller was first, returns theirs."""
        owner = new.record.owner if last.is_displaced else ""
        slot = last.slot if last.slot.length == len(history) else Slot.after(scope, history, len(history), owner)
        return self._write(slot, new, last)

    def amend(self, decision: Decision, record: Record) -> Decision:
        """Stores what has been learnt of a call since it was decided."""
        return self._write(decision.slot, replace(decision, record=record), decision)

    def with_texts(self, scope: str, record: Record) -> Decision | None:
        """None if one of them is damaged or has expired."""
        pieces = {name: self._pieces.get((scope, name)) for name in record.pieces}
        missing = {name: Place.named(scope, name) for name, piece in pieces.items() if piece is None}
        found = self._vault.fetch(missing.values())
        for name, place in missing.items():
            if (piece := place.open(found.get(place.key), _STORED_TEXT)) is None:
                logging.getLogger("foveal").warning("A stored decision has partly expired. It is made afresh.")
                return None
            vars(piece)["name"], pieces[name] = name, piece
            self._pieces.put((scope, name), piece, len(found[place.key]))
        texts = pieces.values()
        notes = tuple([piece for piece in texts if isinstance(piece, Note)])
        rewrites = tuple([piece for piece in texts if isinstance(piece, Rewrite)])
        return Decision(
            record,
            Plan(record.start, record.kept, notes, rewrites, record.reason, record.summary_tokens),
            next((piece for piece in texts if isinstance(piece, Toolset)), _NO_TOOLS),
            next((piece for piece in texts if isinstance(piece, Pins)), _NO_PINS),
            next((piece for piece in texts if isinstance(piece, StoredSummary)), None),
        )

    def forget(self, scope: str) -> None:
        self._pieces.drop_where(lambda key, _: key[0] == scope)
        self._written.drop_where(lambda _, decision: decision.slot.place.scope == scope)

    def _newest_first(
        self, scope: str, history: History, end: int, found: dict[str, bytes]
    ) -> Iterator[tuple[Entry, bytes]]:
        look = _FIRST_LOOK
        nearby = reversed(history.entries[-look:] if found else ())
        if newest := next((entry for entry in nearby if f"2d{entry.key}" in found), None):
            yield newest, found[f"2d{newest.key}"]
            end = newest.index
        while end > 0:
            places = {entry: place_of(scope, entry) for entry in reversed(history.entries[max(0, end - look) : end])}
            found = self._vault.fetch(places.values())
            yield from ((entry, found[place.key]) for entry, place in places.items() if place.key in found)
            end, look = end - look, look * 8

    def _write(self, slot: Slot, new: Decision, last: Decision) -> Decision:
        record = self._keep_texts(slot, new, last)
        ours, is_again = slot.place.seal(record), last.slot == slot
        if (winner := self._vault.settle(slot.place, ours, last.stored if is_again else None)) != ours:
            return self._load(slot, winner)
        decision = Decision(record, new.plan, new.toolset, new.pins, new.written, slot, ours)
        self._written.put(ours, decision)
        covered = max(record.start, new.written.summary.length if new.written else 0)
        if record.has_fallback and (fallback := slot.fallback) and covered <= fallback.length:
            held = self._as_fallback(fallback, last) if is_again else None
            self._vault.settle(fallback.place, self._as_fallback(fallback, decision), held)
        return decision

    def _as_fallback(self, slot: Slot, decision: Decision) -> bytes:
        end, record, plan = slot.length, decision.record, decision.plan
        notes = tuple(replace(note, before=end) if note.before > end else note for note in plan.notes)
        plan = replace(plan, notes=notes, rewrites=tuple(each for each in plan.rewrites if each.message < end))
        record = replace(record, cut_at=min(record.cut_at, end), unbound=min(record.unbound, end))
        lineage = replace(record.lineage, id="") if slot.is_open and not record.lineage.name else record.lineage
        record = replace(record, has_fallback=False, is_fallback=True, lineage=lineage)
        return slot.place.seal(self._keep_texts(slot, replace(decision, record=record, plan=plan), decision))

    def _keep_texts(self, slot: Slot, new: Decision, last: Decision) -> Record:
        """Stores those that are new, and returns the record that names them all."""
        scope, plan, named = slot.place.scope, new.plan, _named(new.pieces, last, slot.place.secret)
        # Texts still in use are written again each day, so that they do not expire.
        stored = set(last.record.pieces if new.record.at // DAY == last.record.at // DAY else ())
        if not stored.issuperset(named):
            values = {}
            for name in named.keys() - stored:
                place = Place.named(scope, name)
                values[place.key] = place.seal(named[name])
                self._pieces.put((scope, name), named[name], len(values[place.key]))
            self._vault.keep(scope, values)
        return replace(
            new.record,
            length=slot.length,
            start=plan.start,
            kept=plan.kept,
            pieces=tuple(named),
            reason=plan.reason,
            summary_tokens=plan.summary_tokens,
        )

    def _load(self, slot: Slot, stored: bytes) -> Decision:
        if (known := self._written.get(stored)) and known.slot.place == slot.place:
            return known
        record = slot.place.open(stored, Record)
        decision = record and self.with_texts(slot.place.scope, record)
        return replace(decision or Decision(), slot=slot, stored=stored)


def _named(pieces: list[StoredText], last: Decision, secret: bytes) -> dict[str, StoredText]:
    """A name opens its piece, so it cannot be worked out from the text alone. It is kept on the piece."""
    if unnamed := [piece for piece in pieces if "name" not in vars(piece)]:
        known = {msgspec.json.encode(piece): vars(piece).get("name") for piece in last.pieces}
        for piece in unnamed:
            text = msgspec.json.encode(piece)
            vars(piece)["name"] = known.get(text) or blake2b(text, key=secret, digest_size=16).hexdigest()
    return {vars(piece)["name"]: piece for piece in pieces}
