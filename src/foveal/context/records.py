"""What is stored, as sealed JSON. What earlier releases stored must still read, so a new field needs a default.

A `Record` is kept under the chain key of the history that it was decided for. The texts that it names are kept apart,
under names of their own, because the records between two cuts share them.
"""

from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from foveal.curate.plan import Note, Rewrite
from foveal.curate.settings import Pin
from foveal.curate.turn import Summary
from foveal.meter.calibration import Gauge
from foveal.wire.fields import well_formed
from foveal.wire.model import Json, Role, Tool

_STORED_NAMES = {"pending": "owed"}


class Toolset(Struct, frozen=True, dict=True, tag=True):
    """The tools that Foveal declares, exactly as first sent, and whether it defers the client's."""

    own: tuple[Tool, ...] = ()
    defers: bool = False


class Pins(Struct, frozen=True, dict=True, tag=True):
    pins: tuple[Pin, ...] = ()

    @classmethod
    def of(cls, pins: Iterable[str | Pin]) -> "Pins":
        given = [pins] if isinstance(pins, str) or not isinstance(pins, Iterable) else pins
        typed = (pin if isinstance(pin, Pin) else Pin(pin) for pin in given)
        return cls(tuple(dict.fromkeys(replace(pin, text=well_formed(pin.text)) for pin in typed)))


class Lineage(Struct, frozen=True, omit_defaults=True):
    """Which conversation a decision belongs to. `lineage.py` has the rules."""

    id: str = ""
    """What is private passes only between decisions with the same id."""
    label: str = ""
    """The id that accounts and sources are given. If it is empty, the task's key stands in."""
    name: str = ""
    """A digest of the id that the caller gave, if any."""
    serial: int = 0
    parent: str = ""
    """The `step` of the decision that this one went on from."""
    passed_pins: bool = False
    """The pins came with this very request."""
    has_seen_more: bool = False
    """The model has been shown pins or another system prompt, and may repeat them in whatever it writes."""
    is_shared: bool = False
    """Two callers with the same messages were sent different things, so nobody can tell which of them comes next."""
    next_pins: Pins | None = None
    """Pins that were set after the call."""

    @property
    def step(self) -> str:
        return f"{self.id}/{self.serial}"


class StoredSummary(Struct, frozen=True, dict=True, tag=True):
    """A summary by the conversation's own model."""

    summary: Summary
    lineage: str
    """The id of the one that it was written for."""
    prompt: str
    """The system prompt under which it serves any request with the same messages. Empty if the model saw more."""

    def serves(self, lineage: Lineage, prompt: str) -> bool:
        return self.lineage == lineage.id or self.prompt == prompt


StoredText: TypeAlias = Note | Rewrite | Toolset | Pins | StoredSummary


class Record(Struct, frozen=True, omit_defaults=True):
    """The decision for one call, and what the next one needs to know of it."""

    at: float = 0
    length: int = 0
    start: int = 0
    kept: tuple[int, ...] = ()
    pieces: tuple[str, ...] = ()
    reason: str = ""
    is_cut: bool = False
    cuts: int = 0
    cut_at: int = 0
    unbound: int = 0
    counted: int = 0
    """The size of what was sent, for `gauge` to compare with the usage reported."""
    gauge: Gauge = Gauge()
    window: int = 0
    """The model's window, if the provider has named it in an error."""
    limit: int = 0
    """A lower budget that an overflow has shown to be needed."""
    most_bytes: int = 0
    """The same, for the size of the messages in bytes."""
    most_images: int = 0
    takes_turns: bool = False
    """Whether notes are joined to their neighbours, so that the user and the model alternate."""
    withholds: bool = False
    """Whether the request had no place for some of Foveal's tools."""
    summary_tokens: int = 0
    wants_summary: bool = False
    left_out: tuple[str, ...] = ()
    prompt: str = ""
    """The fingerprint of the system prompt."""
    lineage: Lineage = Lineage()
    quotes_more: bool = False
    """The plan may hold text that its request does not."""
    has_fallback: bool = False
    """A copy is kept under a shorter history, in case the client takes its last message back."""
    is_fallback: bool = False

    @property
    def owner(self) -> str:
        """Conversations with the same messages and different owners keep their records apart."""
        return self.prompt + self.lineage.name


class Anchor(Struct, frozen=True):
    """A record with an outline of its history, by which to know that history after the client has edited it."""

    record: Record
    messages: list[tuple[Role, str]]
    """The role and a short digest of each."""


class Splice(Struct, frozen=True, rename=_STORED_NAMES):
    """A hidden exchange, kept under the chain key of the reply that the client saw."""

    shown: int
    """How many messages that reply is."""
    actual: list[Json]
    pending: tuple[tuple[str, str, bool], ...] = ()
    """The call id, text and error flag of each result that must join the client's."""


class Redirect(Struct, frozen=True, rename=_STORED_NAMES):
    """A hidden exchange that the provider keeps, stored under the id that the client saw."""

    last_id: str
    pending: list[Json]
