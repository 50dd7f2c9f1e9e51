"""What every log reader yields, whatever the log's format."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from foveal.meter.models import price
from foveal.traces.records import CallTrace, Trace
from foveal.wire.model import Api, Message, Tool, Usage

Tier: TypeAlias = Literal["", "fast", "priority", "flex", "batch"]
"""A way of being served that has prices of its own. Empty for the standard one."""

_DISCOUNTS = {"batch": 0.5, "flex": 0.5}
_EARLIEST, _LATEST = 10**9, 2**32  # Seconds. A log's clock may be wrong, or count from its own start.


class Gap(Struct, frozen=True):
    """Something that a log lacks, which whoever reads its figures should know."""

    reason: str
    """A whole sentence, for the user."""
    too_low: bool = False
    """The true cost is, or may be, higher than what the calls add up to. Mark the cost wherever it is shown."""


UNBILLED_SUMMARY = Gap("The client did not log what it was billed for summarising the history.", too_low=True)


class RecordedCall(Struct, frozen=True):
    """One model call: `messages[:prompt_end]` went in, and `messages[prompt_end:reply_end]` came out."""

    prompt_end: int
    reply_end: int
    model: str = ""
    time: float | None = None
    """Seconds since the epoch."""
    usage: Usage | None = None
    id: str = ""
    """The provider's id for the reply. A resumed session copies earlier calls into its own file, under the same ids."""
    system: tuple[Message, ...] | None = None
    tools: tuple[Tool, ...] | None = None
    """What this call sent in place of the recording's opening system messages and tools, where it differed."""
    curated: bool = False
    """Foveal changed the request, so `usage` is for its view and not for this prompt."""
    trace: CallTrace | None = None
    """Foveal's own figures for the call, without its content."""
    tier: Tier = ""
    after_unlogged_cut: bool = False
    """By this call the client had cleared part of its history without logging which, so less was sent than is here."""


class Recording(Struct, frozen=True):
    """A history that only grows, and the calls made along it. A branch, sub-agent or compaction starts another.

    Each billed call belongs to exactly one recording, even where recordings share their first messages.
    """

    name: str
    source: str
    """The log format, such as `claude-code`."""
    api: Api
    """The format of any `Message.items` and `Tool.raw` here."""
    messages: tuple[Message, ...]
    """System messages first, where the log has them."""
    calls: tuple[RecordedCall, ...]
    tools: tuple[Tool, ...] | None = None
    """None when the log omits the definitions."""
    agent: str = ""
    """The sub-agent, or empty for the main one."""
    compacted_from: str = ""
    """The name of the recording that the client compacted to start this one."""
    total_usage: Usage | None = None
    """The usage of all the calls together, where the log gives only that."""
    asides: tuple[Trace, ...] = ()
    """The failed calls and the client's events in a log of traces. Its first recording holds them all."""
    client: str = ""
    """The program that made the calls, as people write its name: `Claude Code`. Empty where the log does not say."""
    project: str = ""
    """The folder that the client worked in, as the log spells it. Empty where the log does not say."""
    gaps: tuple[Gap, ...] = ()
    """What the whole file lacks, such as lines that could not be read. Each of its recordings has them all."""
    summaries: frozenset[str] = frozenset()
    """Texts in `messages` that are the client's summaries of earlier history, though nothing in them says so."""

    @property
    def opening(self) -> int:
        """How many system messages stand first."""
        return next((at for at, message in enumerate(self.messages) if message.role != "system"), len(self.messages))


def with_gaps(recordings: Iterable[Recording], *gaps: Gap | None) -> list[Recording]:
    return [replace(each, gaps=(*each.gaps, *filter(None, gaps))) for each in recordings]


def day_of(time: float | None) -> datetime | None:
    """None where a log has no time, or one that is no date."""
    return datetime.fromtimestamp(time, UTC) if time and _EARLIEST < time < _LATEST else None


def price_of(call: RecordedCall, usage: Usage) -> float | None:
    """What that usage would have cost on this call. None if the model is unknown."""
    listed = price(call.model, usage, day_of(call.time))
    return listed and listed * _DISCOUNTS.get(call.tier, 1)
