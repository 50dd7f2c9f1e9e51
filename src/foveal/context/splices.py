"""Keeping hidden rounds. The model's cache and reasoning depend on them, so later requests get them back.

Where the client resends its history, they are spliced into it. Where the provider keeps the history, the client holds
the first round's id and is redirected to the last.

The model wrote them, and may have repeated anything that it saw. So they are kept under the caller's id, or without one
under the system prompt.
"""

import re
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from foveal.context.journal import DAY
from foveal.context.recognise import KnownHistory
from foveal.context.records import Redirect, Splice
from foveal.curate.entry import Entry
from foveal.curate.history import History
from foveal.store.bounded import Bounded
from foveal.store.vault import Place, Vault
from foveal.wire.codec import Units
from foveal.wire.dialect import Dialect
from foveal.wire.fields import repaired
from foveal.wire.model import Json, Result

_CACHED_BYTES = 32 * 2**20
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{20}")


class _Known(Struct, frozen=True):
    """The splices in a history's first `length` messages, by the position of each reply's last message."""

    length: int = 0
    splices: dict[int, bytes] = {}
    day: float = 0


class Splices:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._known: Bounded[tuple[str, str, object], _Known] = Bounded(_CACHED_BYTES)

    def remember(self, scope: str, whose: str, history: History, splice: Splice) -> None:
        """`history` ends with the reply as the client saw it. A retry that gives the same reply takes its place.

        With no `whose`, it is kept only if the reply itself sets its conversation apart.
        """
        if whose or _is_unique(history[-1]):
            self._vault.write(_place(scope, whose, history[-1]), repaired(msgspec.to_builtins(splice)))

    def find(
        self, scope: str, whose: str, sent: KnownHistory, also: Sequence[Place]
    ) -> tuple[dict[int, Splice], dict[str, bytes]]:
        """The history's splices, and the values in the places `also`, which one trip to the store fetches too.

        Only new messages are looked up: an exchange is stored before its reply ends, so none can appear later.
        """
        history, today, key = sent.history, self._vault.clock() // DAY, (scope, whose, sent.serial)
        known = self._known.get(key) or _Known()
        replies = [entry for entry in history.entries[known.length :] if entry.role == "assistant"]
        wanted = {entry.index: _place(scope, whose, entry) for entry in replies}
        found = self._vault.fetch([*wanted.values(), *also])
        sealed = known.splices | {at: found[place.key] for at, place in wanted.items() if place.key in found}
        places = {at: _place(scope, whose, history[at]) for at in sorted(sealed) if at < len(history)}
        sealed = {at: sealed[at] for at in places}
        if sealed and today != known.day:
            self._vault.keep(scope, {place.key: sealed[at] for at, place in places.items()})
        if not self._vault.store.fault:
            self._known.put(key, _Known(len(history), sealed, today), 200 + sum(map(len, sealed.values())))
        return {at: splice for at, place in places.items() if (splice := place.open(sealed[at], Splice))}, found

    def redirect(self, scope: str, shown_id: str, redirect: Redirect) -> None:
        self._vault.write(Place.named(scope, shown_id), redirect)

    def redirected(self, scope: str, dialect: Dialect, body: Json) -> Json:
        """The request, going on from where the provider really left off."""
        shown_id = dialect.chain_link(body)
        redirect = self._vault.read(Place.named(scope, shown_id), Redirect) if shown_id else None
        return dialect.relinked(body, redirect.last_id, redirect.pending) if redirect else body

    def forget(self, scope: str) -> None:
        self._known.drop_where(lambda key, _: key[0] == scope)


def restore(dialect: Dialect, units: Units, splices: dict[int, Splice]) -> Units:
    """The history as the model saw it."""
    restored: list[Json] = []
    at = 0
    for last, splice in splices.items():
        restored += (*units.between(at, last + 1 - splice.shown).items, *splice.actual)
        at = last + 1
        if splice.pending:
            restored += dialect.with_results(
                [Result(*each) for each in splice.pending], units[at] if at < len(units) else ()
            )
            at += 1
    return dialect.units([*restored, *units.between(min(at, len(units))).items])


def _place(scope: str, whose: str, last: Entry) -> Place:
    return Place(scope, f"2x{last.key}/{'' if _is_unique(last) else whose}", last.secret)


def _is_unique(reply: Entry) -> bool:
    """Whether it has a call with a random id, which the provider made up for this conversation and no other."""
    return any(map(_RANDOM.search, reply.traits.opens))
