"""What is stored, as sealed JSON. Records of earlier releases must still read, so a new field needs a default.

A `Record` is kept under the chain key of the history that it was decided for. The texts that it names are kept apart,
under their own hashes, because the records between two cuts share them.
"""

from typing import TypeAlias

from msgspec import Struct

from foveal.curate.plan import Note, Rewrite
from foveal.curate.settings import Pin
from foveal.curate.turn import Summary
from foveal.meter.calibration import Gauge
from foveal.wire.model import Json, Tool


class Toolset(Struct, frozen=True, dict=True, tag=True):
    """The tools that Foveal declares, exactly as first sent, and whether it defers the client's."""

    own: tuple[Tool, ...] = ()
    defers: bool = False


class Pins(Struct, frozen=True, dict=True, tag=True):
    pins: tuple[Pin, ...] = ()


class Written(Struct, frozen=True, dict=True, tag=True):
    """A summary by the conversation's own model."""

    summary: Summary


Piece: TypeAlias = Note | Rewrite | Toolset | Pins | Written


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
    takes_turns: bool = False
    """Whether notes are joined to their neighbours, so that the user and the model alternate."""
    withholds: bool = False
    """Whether the request had no place for some of Foveal's tools."""
    summary_tokens: int = 0
    wants_summary: bool = False
    left_out: tuple[str, ...] = ()
    conversation: str = ""
    """The id under which the sources keep state. If it is empty, the task's key stands in."""
    prompt: str = ""
    """The fingerprint of the system prompt."""
    is_first: bool = False
    sequel: str = ""
    """The key of the history with which the conversation went on, while it was young."""
    is_shared: bool = False
    """Another conversation has had these messages, and was sent something else."""
    has_rival_pins: bool = False
    """That one had other pins under the same system prompt, so nothing tells whose these are."""


class Anchor(Struct, frozen=True):
    """A record with an outline of its history, by which to know that history after the client has edited it."""

    record: Record
    messages: list[tuple[str, str, int]]
    """The role, a short digest and the tokens of each."""


class Splice(Struct, frozen=True):
    """A hidden exchange, kept under the chain key of the reply that the client saw."""

    shown: int
    """How many messages that reply is."""
    actual: list[Json]
    owed: tuple[tuple[str, str, bool], ...] = ()
    """The call id, text and error flag of each result that must join the client's."""


class Redirect(Struct, frozen=True):
    """A hidden exchange that the provider keeps, stored under the id that the client saw."""

    last_id: str
    owed: list[Json]
