"""Reading a request into what the engine works on."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from foveal.context.hidden.splices import Splices, restore
from foveal.context.options import Options
from foveal.context.preamble import Preamble, Preambles
from foveal.context.recognise import Recogniser, Thread
from foveal.context.records import Splice
from foveal.context.summaries import LATELY, summary_keys
from foveal.curate.history import History
from foveal.errors import InputError
from foveal.lazy import cached_property
from foveal.meter.models import Model, model_named
from foveal.wire.dialect import Dialect
from foveal.wire.fields import map_strings
from foveal.wire.model import Json
from foveal.wire.units import Units

_FIRST_LOOK = 8


class Conversation(Struct, frozen=True, dict=True):
    body: Json
    scope: str
    name: str
    """The id that the caller gave the conversation, if any."""
    dialect: Dialect
    model: Model
    preamble: Preamble
    opening: Units
    """The system messages that open the list."""
    units: Units
    """The caller's own items for each message of `history`, with hidden exchanges put back."""
    thread: Thread
    records: dict[str, bytes]
    """Stored records of this history that came with the reading. If there are any, its newest is among them."""

    whole: History
    """`history`, after any messages that the provider has replaced by a summary."""
    ignored: Sequence[Json]
    """Those messages, as the caller has them."""

    @cached_property
    def history(self) -> History:
        return self.thread.history

    @cached_property
    def id(self) -> str:
        return self.whole[max(0, self.whole.opening - 1)].key[:16] if self.whole else ""

    @cached_property
    def is_within_reach(self) -> bool:
        return bool(self.history) and self.dialect.holds_whole_history(self.body)

    @cached_property
    def markers(self) -> list[Json]:
        """All the client's cache markers, in order."""
        return [*self.preamble.markers, *[marker for _, marker in self.thread.markers]]


class Reader:
    def __init__(self, splices: Splices, options: Options) -> None:
        self._preambles, self._splices, self._options = Preambles(), splices, options
        self._as_sent, self._as_restored, self._since_summary = Recogniser(), Recogniser(), Recogniser()

    def read(self, dialect: Dialect, body: Json, model: str, scope: str, name: str, now: float) -> Conversation:
        opening, units = _parted(dialect, dialect.items(body))
        thread = self._as_sent.recognise(scope, dialect, model, units)
        preamble = self._preambles.read(scope, dialect, body, opening)
        # The last call's history almost always ended among the newest few messages.
        newest = [entry.key for entry in thread.history.entries[-_FIRST_LOOK:]]
        newest += summary_keys(thread.history, len(thread.history) - LATELY)
        splices, records = self._splices.find(scope, thread.history, thread.serial, now, also=newest)
        if splices:
            records = {}
            if self._options.erasable:
                clean = partial(map_strings, partial(self._options.without_erased, scope=scope))
                splices = {at: Splice(s.shown, clean(s.actual), clean(s.owed)) for at, s in splices.items()}
            units = restore(dialect, units, splices)
            thread = self._as_restored.recognise(scope, dialect, thread.model, units, like=thread)
        whole, restart = thread.history, thread.history.restart
        ignored: Sequence[Json] = ()
        if restart:
            records, ignored, units = {}, units.between(0, restart).items, units.between(restart)
            thread = self._since_summary.recognise(scope, dialect, model, units)
        facts = model_named(model)
        return Conversation(
            body, scope, name, dialect, facts, preamble, opening, units, thread, records, whole, ignored
        )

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
