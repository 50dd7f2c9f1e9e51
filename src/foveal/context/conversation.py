"""Reading a request into what the engine works on."""

from collections.abc import Callable, Sequence
from functools import partial
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from foveal.context.options import Options
from foveal.context.preamble import Preamble, Preambles
from foveal.context.recognise import KnownHistory, Recogniser
from foveal.context.splices import Splices, restore
from foveal.curate.history import History
from foveal.errors import InputError
from foveal.lazy import cached_property
from foveal.meter.models import Model, model_named
from foveal.store.vault import Place, Vault
from foveal.wire.codec import Units
from foveal.wire.dialect import Dialect
from foveal.wire.fields import map_strings
from foveal.wire.model import Json


class Incoming(Struct, frozen=True):
    """A request as the caller handed it over."""

    dialect: Dialect
    body: Json
    scope: str
    conversation: str
    path: str

    @property
    def model(self) -> str:
        return self.dialect.model_of(self.body, self.path)


class Conversation(Struct, frozen=True, dict=True):
    body: Json
    scope: str
    id_given: str
    """The id that the caller gave the conversation, if any."""
    name: str
    """A digest of that."""
    dialect: Dialect
    model: Model
    preamble: Preamble
    opening: Units
    """The system messages that open the list."""
    units: Units
    """The caller's own items for each message of `history`, with hidden exchanges put back."""
    known: KnownHistory
    found: dict[str, bytes]
    """The stored values that came with the reading. If any is a record of this history, its newest is."""
    whole: History
    """`history`, after any messages that the provider has replaced by a summary."""
    ignored: Sequence[Json]
    """Those messages, as the caller has them."""

    @cached_property
    def history(self) -> History:
        return self.known.history

    @cached_property
    def id(self) -> str:
        return self.whole[max(0, self.whole.opening - 1)].key[:16] if self.whole else ""

    @property
    def owner(self) -> str:
        """As in `Record`."""
        return self.preamble.fingerprint + self.name

    @cached_property
    def is_within_reach(self) -> bool:
        return bool(self.history) and self.dialect.holds_whole_history(self.body)

    @cached_property
    def markers(self) -> list[Json]:
        """All the client's cache markers, in order."""
        return [*self.preamble.markers, *[marker for _, marker in self.known.markers]]


class RequestReader:
    def __init__(self, vault: Vault, splices: Splices, options: Options) -> None:
        self._vault, self._preambles, self._splices, self._options = vault, Preambles(), splices, options
        self._as_sent, self._as_restored, self._since_summary = Recogniser(), Recogniser(), Recogniser()

    def read(self, request: Incoming, wanted: Callable[[History], list[Place]]) -> Conversation:
        """Also fetches what is `wanted` for the history."""
        dialect, body, scope, model = request.dialect, request.body, request.scope, request.model
        opening, units = _parted(dialect, dialect.items(body))
        sent = known = self._as_sent.recognise(scope, dialect, model, units)
        preamble = self._preambles.read(scope, dialect, body, opening)
        name = (
            request.conversation and blake2b(request.conversation.encode(errors="replace"), digest_size=16).hexdigest()
        )
        splices, found = self._splices.find(scope, name or preamble.fingerprint, known, wanted(known.history))
        if splices:
            if self._options.erasable:
                clean = partial(map_strings, partial(self._options.without_erased, scope=scope))
                splices = {
                    at: replace(s, actual=clean(s.actual), pending=clean(s.pending)) for at, s in splices.items()
                }
            units = restore(dialect, units, splices)
            known = self._as_restored.recognise(scope, dialect, model, units, like=known)
        whole, restart = known.history, known.history.restart
        ignored: Sequence[Json] = ()
        if restart:
            ignored, units = units.between(0, restart).items, units.between(restart)
            known = self._since_summary.recognise(scope, dialect, model, units)
        if known is not sent:
            found = self._vault.fetch(wanted(known.history))
        head = (body, scope, request.conversation, name, dialect, model_named(model), preamble, opening)
        return Conversation(*head, units, known, found, whole, ignored)

    def as_sent(self, dialect: Dialect, items: Sequence[Json], model: str, scope: str) -> History:
        """A history that the client has yet to send."""
        return self._as_sent.recognise(scope, dialect, model, _parted(dialect, items)[1], keep=False).history

    def forget(self, scope: str) -> None:
        for cache in (self._preambles, self._splices, self._as_sent, self._as_restored, self._since_summary):
            cache.forget(scope)


def _parted(dialect: Dialect, items: Sequence[Json]) -> tuple[Units, Units]:
    """The system messages that open the list, and the rest."""
    units = dialect.units(items)
    first = next((at for at, unit in enumerate(units) if not dialect.is_system(unit)), len(units))
    return units.between(0, first), units.between(first)


def check_scope(scope: object) -> None:
    if not isinstance(scope, str) or not scope.isprintable():
        raise InputError(f"scope must be printable text, but is {str(scope)[:40]!r}.")
