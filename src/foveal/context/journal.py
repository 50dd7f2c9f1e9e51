"""Decisions, written before a request is sent and replayed byte for byte afterwards."""

import logging
from hashlib import blake2b

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from foveal.context.records import Piece, Pins, Step, Toolset
from foveal.context.resilient import ResilientStore
from foveal.curate.history import History
from foveal.curate.plan import Note, Plan, Rewrite
from foveal.store.bounded import Bounded

_DAY = 86_400
_FIRST_LOOK = 16  # Messages, from the end. Each further look covers eight times as many.
_CACHED_BYTES = 12 * 2**20  # Of JSON. In use, a text takes about four times that.
_STEP, _PIECE = msgspec.json.Decoder(Step), msgspec.json.Decoder(Piece)
_NO_TOOLS, _NO_PINS = Toolset(), Pins()
_log = logging.getLogger("foveal")


class Decision(Struct, frozen=True):
    """A step with the texts that it names."""

    step: Step = Step()
    plan: Plan = Plan()
    toolset: Toolset = Toolset()
    pins: Pins = Pins()
    stored: bytes | None = None
    """The step as the store holds it, or None before the first."""


class Place(Struct, frozen=True):
    """Where the decision for a history is kept."""

    scope: str
    key: str
    length: int
    before_prefill: tuple[str, int] | None = None
    """The key and length of the history without its prefill, if it has one."""

    @classmethod
    def of(cls, scope: str, history: History) -> "Place":
        end = history.prefill
        return cls(
            scope, history[-1].key, len(history), (history[end - 1].key, end) if 0 < end < len(history) else None
        )


class Journal:
    def __init__(self, store: ResilientStore) -> None:
        self._store = store
        self._pieces: Bounded[tuple[str, str], Piece] = Bounded(_CACHED_BYTES)

    def latest(self, scope: str, history: History, found: dict[str, bytes]) -> Decision:
        """The decision for this history, or else for the longest earlier one. `found` may hold it already."""
        end, look = len(history), _FIRST_LOOK
        while end > 0 and not found:
            found = self._store.get(scope, [entry.key for entry in history.entries[max(0, end - look) : end]])
            end, look = end - look, look * 8
        newest = (found[entry.key] for entry in reversed(history.entries) if entry.key in found)
        return self._load(scope, next(newest)) if found else Decision()

    def settle(self, place: Place, new: Decision, last: Decision) -> Decision:
        """Stores a decision that follows or replaces `last`. If another caller was first, returns theirs."""
        scope, length = place.scope, place.length
        pieces: list[Piece] = [*new.plan.notes, *new.plan.rewrites, new.toolset, new.pins]
        named = {_name(piece): piece for piece in pieces if piece != _NO_TOOLS and piece != _NO_PINS}
        plan, now = new.plan, new.step.at
        step = replace(new.step, length=length, start=plan.start, kept=plan.kept, pieces=tuple(named))
        step = replace(step, reason=plan.reason, summary_tokens=plan.summary_tokens)
        # Texts still in use are written again each day, so that they do not expire.
        written = set(last.step.pieces) if now // _DAY == last.step.at // _DAY else set()
        if values := {name: msgspec.json.encode(piece) for name, piece in named.items() if name not in written}:
            self._store.keep(scope, values, now)
            for name, value in values.items():
                self._pieces.put((scope, name), named[name], len(value))
        ours = msgspec.json.encode(step)
        replacing = last.stored if last.step.length in (0, length) else None
        winner = self._store.settle(scope, place.key, ours, now, replacing)
        if winner != ours:
            return self._load(scope, winner)
        if place.before_prefill:
            # The next history holds the whole reply in place of the prefill, and must find this decision too.
            key, end = place.before_prefill
            earlier = _up_to(last.step, end) if last.step.length == length else None
            self._store.settle(scope, key, _up_to(step, end), now, earlier)
        return replace(new, step=step, stored=ours)

    def amend(self, place: Place, decision: Decision, step: Step) -> Decision:
        """Stores what has been learnt of a call since it was decided."""
        return self.settle(place, replace(decision, step=step), decision)

    def forget(self, scope: str) -> None:
        self._pieces.drop_where(lambda key, _: key[0] == scope)

    def _load(self, scope: str, stored: bytes) -> Decision:
        try:
            step = _STEP.decode(stored)
            pieces = self._fetch(scope, step.pieces)
        except (msgspec.DecodeError, KeyError):
            _log.warning("A stored decision is damaged or has partly expired. The conversation gets a fresh one.")
            return Decision(stored=stored)
        notes = tuple([piece for piece in pieces if isinstance(piece, Note)])
        rewrites = tuple([piece for piece in pieces if isinstance(piece, Rewrite)])
        return Decision(
            step,
            Plan(step.start, step.kept, notes, rewrites, step.reason, step.summary_tokens),
            next((piece for piece in pieces if isinstance(piece, Toolset)), _NO_TOOLS),
            next((piece for piece in pieces if isinstance(piece, Pins)), _NO_PINS),
            stored,
        )

    def _fetch(self, scope: str, names: tuple[str, ...]) -> list[Piece]:
        pieces = {name: piece for name in names if (piece := self._pieces.get((scope, name))) is not None}
        if len(pieces) < len(names):
            for name, value in self._store.get(scope, [name for name in names if name not in pieces]).items():
                pieces[name] = _PIECE.decode(value)
                vars(pieces[name])["name"] = name
                self._pieces.put((scope, name), pieces[name], len(value))
        return [pieces[name] for name in names]


def _up_to(step: Step, end: int) -> bytes:
    """A step as stored for the first `end` messages of its history."""
    return msgspec.json.encode(replace(step, length=end, cut_at=min(step.cut_at, end), unbound=min(step.unbound, end)))


def _name(piece: Piece) -> str:
    """A piece's key. It is kept on the piece, which cannot change, so that a ledger is hashed only once."""
    known = vars(piece)
    if "name" not in known:
        known["name"] = "t" + blake2b(msgspec.json.encode(piece), digest_size=12).hexdigest()
    return str(known["name"])
