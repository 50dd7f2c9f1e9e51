"""What a report says. These values are also its JSON, which docs/report.md describes.

Text from a log stands only in fields named `name`, `path`, `agent`, `client`, `project`, `model`, `tool`, `quote`,
`reason` and `text`, and in the keys of `results_by_tool` and `snapshot`. Every other string is Foveal's own, so
`anonymous` can remove all content.
"""

from typing import ClassVar, Literal, TypeAlias

from msgspec import Struct

from foveal.measure.replay.values import Cost, Saving
from foveal.measure.report.holdout import Holdout
from foveal.measure.report.pieces import Bucket

VERSION = 1
Cut: TypeAlias = Literal["compaction", "cleared"]
By: TypeAlias = Literal["day", "week", "month", "project", "model", "agent"]
DATES: tuple[By, ...] = ("day", "week", "month")


class Curation(Struct, frozen=True):
    """What Foveal did on one call, by its own count. If it only observed, what it would have done."""

    observed: bool
    hidden: bool
    budget: int
    tokens: int
    original_tokens: int
    reason: str
    """Why it cut, or empty."""
    shaped: int
    brought_back: int
    recalls: int


class Charges(Struct, frozen=True):
    input_tokens: int
    """Whole prompts, cached or not."""
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    dollars: float | None
    """None unless every model has a known price."""


class Itemised(Charges, frozen=True):
    estimated: bool
    """The log has no usage, so the counts are Foveal's."""
    too_low: bool
    """The true cost is known to be higher than `dollars`, or the log lacks some of what was billed."""
    buckets: dict[Bucket, int]
    """`input_tokens`, by what they were spent on."""
    results_by_tool: dict[str, int]


class CallRow(Itemised, frozen=True):
    calls: ClassVar[int] = 1
    number: int
    history: int
    """An index into `Report.histories`."""
    agent: str
    model: str
    time: float | None
    buckets_exact: bool
    window: int | None
    free_tokens: int | None
    cut: Cut | None
    cleared_tokens: int
    """How much of the logged history had been cleared by now. The log does not say which."""
    cache_break: str | None
    """The cause."""
    curation: Curation | None


class HistoryItem(Struct, frozen=True, array_like=True):
    """One piece of a history, and the calls that held it."""

    bucket: Bucket
    tool: str
    tokens: int
    first_call: int
    last_call: int
    since: int
    """The first call to hold it in any history, since it may have outlived a compaction or a rewind."""
    quote: str
    """For a call or a result, what it was about."""
    text: str


class HistoryRow(Struct, frozen=True):
    """One recording: a conversation, or a branch, sub-agent or compacted continuation of it."""

    name: str
    agent: str
    source: str
    client: str
    project: str
    items: tuple[HistoryItem, ...] = ()


class Spend(Charges, frozen=True):
    model: str
    calls: int


class Bill(Itemised, frozen=True):
    calls: int
    by_model: list[Spend]

    @property
    def known_dollars(self) -> float:
        """For the models whose price is known."""
        return sum(spend.dollars or 0 for spend in self.by_model)

    def dearest_first(self) -> tuple[float, int]:
        return -self.known_dollars, -self.input_tokens


class Group(Struct, frozen=True):
    """The calls of one day, project or model, say."""

    by: By
    name: str
    """Empty where the log does not say. A week has the date of its Monday."""
    bill: Bill


class ToolRow(Struct, frozen=True):
    tool: str
    calls: int
    failures: int | None
    """None for traces without text, like `argument_tokens`."""
    definition_tokens: int | None
    """What declaring it adds to each prompt, or None when the log omits its definition."""
    definition_exact: bool
    argument_tokens: int | None
    result_tokens: int


class Evidence(Struct, frozen=True):
    note: str
    cost: Cost
    calls: tuple[int, ...] = ()
    tool: str = ""
    quote: str = ""
    name: str = ""
    """The log, in an overview."""


Found: TypeAlias = tuple[str, Evidence]
"""Evidence, with the kind of finding that it is for."""


class ReportFinding(Struct, frozen=True):
    kind: str
    title: str
    remedy: str
    cost: Cost
    evidence: list[Evidence]
    """The dearest first."""


class Signal(Struct, frozen=True):
    kind: str
    value: float | None
    """None when the log gives it no occasion."""
    warning: bool
    reading: str


class QuoteScores(Struct, frozen=True):
    """Context recall and precision, from what the replies quoted. Neither is task success."""

    quotes: int
    recall: float | None
    precision: float | None


class Sighting(Struct, frozen=True):
    """One place that held the text sought."""

    bucket: Bucket
    tool: str
    quote: str
    first_call: int


class TextSearch(Struct, frozen=True):
    text: str
    in_view: list[int]
    uncertain: list[int]
    """Calls among those in view that came after a clearing whose extent the log does not show."""
    left: list[Evidence]
    sightings: list[Sighting]


class SentInput(Struct, frozen=True):
    """Input tokens by Foveal's count, with it and without."""

    tokens: int
    original_tokens: int
    dollars: float | None
    original_dollars: float | None
    """The whole bill, with Foveal and without. One of the two was paid, and the other is worked out from it."""
    assumptions: tuple[str, ...] = ()
    """What the bill that was not paid takes for granted, as sentences."""


class CutReason(Struct, frozen=True):
    reason: str
    calls: list[int]


class Traced(Struct, frozen=True):
    """What Foveal's own traces add up to."""

    curated: SentInput | None
    observed: SentInput | None
    cuts: list[CutReason]
    recalls: int
    brought_back: int
    summary_tokens: int
    warmings: int
    """Keep-warm requests."""
    errors: dict[str, int]
    """Calls that got no reply, by cause. They are not among the report's calls."""
    retried: int
    faults: int
    snapshot: dict[str, int]
    """The Claude Agent SDK's last account of its own context, by category."""
    holdout: Holdout | None


class BaseReport(Struct, frozen=True, tag_field="kind"):
    """What is said of one log and of many alike."""

    version: int
    name: str
    period: str
    """The dates asked for, in words."""
    bill: Bill
    groups: list[Group]
    findings: list[ReportFinding]
    saving: Saving | None
    traced: Traced | None
    notes: list[str]


class Report(BaseReport, frozen=True, tag="report"):
    conversations: int
    last_call: int
    """The main agent's last call."""
    largest_call: int
    times_paid: float | None
    """The main agent's input, over the last prompt of each conversation."""
    health: list[Signal]
    proxy: QuoteScores | None
    tools: list[ToolRow]
    search: TextSearch | None
    gaps: list[str]
    """Those of the notes that come from the log's reader, and may name a file."""
    histories: list[HistoryRow]
    calls: list[CallRow]

    def call(self, number: int) -> CallRow:
        return next(call for call in self.calls if call.number == number)


class LogRow(Struct, frozen=True):
    name: str
    path: str
    source: str
    client: str
    project: str
    time: float | None
    quote: str
    """The first request."""
    bill: Bill
    """All its calls, whether or not another log has them too."""
    repeated_calls: int
    """Those that the totals count under another log."""
    largest_prompt: int
    findings: list[ReportFinding]
    search: TextSearch | None
    detail: Report | None
    """For the page alone."""


class UnreadFile(Struct, frozen=True):
    name: str
    text: str
    """Why."""
    harmless: bool
    """It is no log, or has no call of its own."""


class Looked(Struct, frozen=True):
    """One of the places where agents usually keep their logs."""

    client: str
    path: str
    files: int


class Overview(BaseReport, frozen=True, tag="overview"):
    logs: list[LogRow]
    unread: list[UnreadFile]
    looked: list[Looked] = []
