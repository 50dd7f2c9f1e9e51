"""Decisions, written before a request is sent and replayed byte for byte afterwards."""

import logging
from collections.abc import Iterator
from hashlib import blake2b

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from foveal.context import edits
from foveal.context.records import Anchor, Piece, Pins, Record, Toolset, Written
from foveal.curate.entry import Entry
from foveal.curate.history import History
from foveal.curate.plan import Note, Plan, Rewrite
from foveal.store.bounded import Bounded
from foveal.store.resilient import ResilientStore
from foveal.store.sealing import is_sealed, keyed, seal, unseal

_DAY = 86_400
_RECENT = 32
_FIRST_LOOK = 16  # Messages, from the end. Each further look covers eight times as many.
_CACHED_BYTES = 12 * 2**20  # Of JSON. In use, a text takes about four times that.
_RECORD, _PIECE = msgspec.json.Decoder(Record), msgspec.json.Decoder(Piece)
_NO_TOOLS, _NO_PINS = Toolset(), Pins()
_log = logging.getLogger("foveal")


class Slot(Struct, frozen=True):
    """Where the record for the first `length` messages of a history is kept, and what opens it."""

    scope: str = ""
    key: str = ""
    secret: bytes = b""
    length: int = 0
    before_prefill: "Slot | None" = None
    """The next history holds the whole reply in place of a prefill, and finds the record here."""

    @classmethod
    def after(cls, scope: str, history: History, length: int, prompt: str = "") -> "Slot":
        """With `prompt`, the slot for when a conversation with another system prompt has taken the usual one."""
        entry, has_prefill = history[length - 1], 0 < history.prefill < length == len(history)
        before = cls.after(scope, history, history.prefill, prompt) if has_prefill else None
        return cls(scope, entry.key + prompt, entry.secret, length, before)


class Decision(Struct, frozen=True):
    """A record with the texts that it names."""

    record: Record = Record()
    plan: Plan = Plan()
    toolset: Toolset = Toolset()
    pins: Pins = Pins()
    written: Written | None = None
    """The newest summary that had arrived when it was made."""
    slot: Slot = Slot()
    stored: bytes | None = None
    """The record as the store holds it, or None before the first."""
    rival: "Decision | None" = None
    """The decision of a conversation with the same messages and another system prompt."""
    is_carried: bool = False
    """It was made for another form of the history, before the client edited that."""


class Journal:
    def __init__(self, store: ResilientStore) -> None:
        self._store = store
        self._pieces: Bounded[tuple[str, str], Piece] = Bounded(_CACHED_BYTES)
        self._written: Bounded[tuple[str, bytes], Decision] = Bounded(most=_RECENT)
        """The newest decisions by their stored form, which spares the next call decoding its predecessor."""

    def latest(self, scope: str, history: History, prompt: str, found: dict[str, bytes]) -> Decision:
        """The decision for this history, or else for the longest earlier one. `found` may hold it already."""
        rival = None
        for entry, stored in self._newest_first(scope, history, found):
            decision = self._load(Slot.after(scope, history, entry.index + 1), stored)
            if decision.record.prompt not in ("", prompt):
                own = Slot.after(scope, history, entry.index + 1, prompt)
                if twin := self._store.get(scope, [own.key]):
                    decision = self._load(own, twin[own.key])
                elif own.length == len(history):
                    rival = decision
                    continue
            return replace(decision, rival=rival) if rival else decision
        return Decision(rival=rival)

    def anchored(self, scope: str, history: History, prompt: str, start: int, now: float) -> Decision | None:
        """A decision for this conversation from before the client edited it, if one reaches past `start`."""
        keys = dict(map(keyed, edits.anchor_names(history, prompt, start)))
        found = self._store.get(scope, keys)
        if not (key := next((key for key in reversed(keys) if key in found), None)):
            return None
        try:
            anchor = msgspec.json.decode(unseal(found[key], keys[key]), type=Anchor)
            old = self._with_texts(scope, anchor.record, are_sealed=True)
        except (ValueError, KeyError):
            return None
        if not (carried := edits.carried_over(anchor, old.plan, history)):
            return None
        return replace(old, record=replace(carried[0], at=now), plan=carried[1], written=None, is_carried=True)

    def anchor(self, scope: str, history: History, prompt: str, record: Record) -> None:
        for key, secret in map(keyed, edits.anchor_names(history, prompt, history.unanswered - 1)):
            value = seal(msgspec.json.encode(edits.anchor_for(history, record)), secret)
            if (held := self._store.settle(scope, key, value, record.at)) != value:
                self._store.settle(scope, key, value, record.at, replacing=held)

    def settle(self, scope: str, history: History, new: Decision, last: Decision) -> Decision:
        """Stores a decision that follows or replaces `last`. If another caller was first, returns theirs."""
        own = new.record.prompt if last.rival else ""
        slot = last.slot if last.slot.length == len(history) else Slot.after(scope, history, len(history), own)
        settled = self._write(slot, new, last)
        if last.rival and not last.rival.record.is_shared and last.rival.pins != new.pins:
            self.amend(last.rival, replace(last.rival.record, is_shared=True))
        return settled

    def amend(self, decision: Decision, record: Record) -> Decision:
        """Stores what has been learnt of a call since it was decided."""
        return self._write(decision.slot, replace(decision, record=record), decision)

    def forget(self, scope: str) -> None:
        for cache in (self._pieces, self._written):
            cache.drop_where(lambda key, _: key[0] == scope)

    def _newest_first(self, scope: str, history: History, found: dict[str, bytes]) -> Iterator[tuple[Entry, bytes]]:
        end, look = len(history), _FIRST_LOOK
        if (
            newest := next((entry for entry in reversed(history.entries) if entry.key in found), None)
            if found
            else None
        ):
            yield newest, found[newest.key]
            end = newest.index
        while end > 0:
            entries = history.entries[max(0, end - look) : end]
            found = self._store.get(scope, [entry.key for entry in entries])
            yield from ((entry, found[entry.key]) for entry in reversed(entries) if entry.key in found)
            end, look = end - look, look * 8

    def _write(self, slot: Slot, new: Decision, last: Decision) -> Decision:
        pieces: list[Piece] = [*new.plan.notes, *new.plan.rewrites, new.toolset, new.pins, *filter(None, [new.written])]
        named = {_name(piece): piece for piece in pieces if piece != _NO_TOOLS and piece != _NO_PINS}
        plan, now = new.plan, new.record.at
        record = replace(new.record, length=slot.length, start=plan.start, kept=plan.kept, pieces=tuple(named))
        record = replace(record, reason=plan.reason, summary_tokens=plan.summary_tokens)
        # Texts still in use are written again each day, so that they do not expire.
        is_current = now // _DAY == last.record.at // _DAY and is_sealed(last.stored or b"")
        written = set(last.record.pieces) if is_current else set()
        if not written.issuperset(named):
            self._keep(slot.scope, {name: piece for name, piece in named.items() if name not in written}, now)
        ours = _sealed(record, slot)
        is_again = last.slot == slot
        winner = self._store.settle(slot.scope, slot.key, ours, now, last.stored if is_again else None)
        if winner != ours:
            return self._load(slot, winner)
        if before := slot.before_prefill:
            held = _sealed(last.record, before) if is_again else None
            self._store.settle(slot.scope, before.key, _sealed(record, before), now, held)
        decision = Decision(record, plan, new.toolset, new.pins, new.written, slot, ours)
        self._written.put((slot.scope, ours), decision)
        return decision

    def _keep(self, scope: str, pieces: dict[str, Piece], now: float) -> None:
        values = {}
        for name, piece in pieces.items():
            key, secret = keyed(name)
            values[key] = seal(msgspec.json.encode(piece), secret)
            self._pieces.put((scope, name), piece, len(values[key]))
        self._store.keep(scope, values, now)

    def _load(self, slot: Slot, stored: bytes) -> Decision:
        if (known := self._written.get((slot.scope, stored))) and known.slot == slot:
            return known
        try:
            record = _RECORD.decode(unseal(stored, slot.secret))
            return replace(self._with_texts(slot.scope, record, is_sealed(stored)), slot=slot, stored=stored)
        except (ValueError, KeyError):
            _log.warning("A stored decision is damaged or has partly expired. The conversation gets a fresh one.")
            return Decision(slot=slot, stored=stored)

    def _with_texts(self, scope: str, record: Record, are_sealed: bool) -> Decision:
        pieces = self._fetch(scope, record.pieces, are_sealed)
        notes = tuple([piece for piece in pieces if isinstance(piece, Note)])
        rewrites = tuple([piece for piece in pieces if isinstance(piece, Rewrite)])
        return Decision(
            record,
            Plan(record.start, record.kept, notes, rewrites, record.reason, record.summary_tokens),
            next((piece for piece in pieces if isinstance(piece, Toolset)), _NO_TOOLS),
            next((piece for piece in pieces if isinstance(piece, Pins)), _NO_PINS),
            next((piece for piece in pieces if isinstance(piece, Written)), None),
        )

    def _fetch(self, scope: str, names: tuple[str, ...], are_sealed: bool) -> list[Piece]:
        pieces = {name: piece for name in names if (piece := self._pieces.get((scope, name))) is not None}
        if missing := {name: keyed(name) if are_sealed else (name, b"") for name in names if name not in pieces}:
            found = self._store.get(scope, [key for key, _ in missing.values()])
            for name, (key, secret) in missing.items():
                pieces[name] = _PIECE.decode(unseal(found[key], secret))
                vars(pieces[name])["name"] = name
                self._pieces.put((scope, name), pieces[name], len(found[key]))
        return [pieces[name] for name in names]


def _sealed(record: Record, slot: Slot) -> bytes:
    if (end := slot.length) < record.length:
        record = replace(record, length=end, cut_at=min(record.cut_at, end), unbound=min(record.unbound, end))
    return seal(msgspec.json.encode(record), slot.secret)


def _name(piece: Piece) -> str:
    """A piece's hash. It is kept on the piece, which cannot change, so that a ledger is hashed only once."""
    known = vars(piece)
    if "name" not in known:
        known["name"] = "t" + blake2b(msgspec.json.encode(piece), digest_size=12).hexdigest()
    return str(known["name"])
