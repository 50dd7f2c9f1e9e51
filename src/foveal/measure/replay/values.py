"""What a replay runs with and what it finds, as plain values."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import add

from msgspec import Struct
from msgspec.structs import astuple, replace

from foveal.curate.account import Explanation
from foveal.curate.settings import DEFAULT_BUDGET, Effects, Pin, Shares, Tuning, budget_among
from foveal.wire.model import Json

BASELINE = "full"
"""The client on its own, as the log has it. Every bill is also given against its bill."""
OFFERED = ("foveal", "lossless")
"""The policies meant for live use. The others are there to be compared with."""


def featured_among(policies: Sequence[str]) -> str:
    """The policy to follow through single conversations."""
    return next((policy for policy in OFFERED if policy in policies), policies[-1])


class Setup(Struct, frozen=True):
    """What a replay runs with. Whatever is None follows the recorded model."""

    budget: int | None = None
    """As for a live call: it holds the client's system prompt and tools, whether or not a log shows them."""
    cache_read: float | None = None
    """The price of a cached token against an uncached one."""
    cache_lifetime: float | None = None
    shares: Shares = Shares()
    tuning: Tuning = Tuning()
    caps: bool = False
    keep_warm: bool = False
    summary: bool | None = None
    """Whether the model is asked for summaries. By default it is where a live call's would be."""
    budgets: dict[str, int] = {}
    pins: tuple[Pin, ...] = ()
    effects: Effects = {}

    def budget_for(self, model: str) -> int | None:
        return budget_among(self.budgets, model) or self.budget

    def leaving(self, omitted: int) -> "Setup":
        """For requests that go to a real model without what their log omits: the budget less that, down to half."""
        budget = self.budget or DEFAULT_BUDGET
        return replace(self, budget=max(budget - omitted, budget // 2)) if omitted else self


class Score(Struct):
    """Sums over calls, so the scores of several conversations add up."""

    calls: int = 0
    tokens: int = 0
    """Sent over all calls, with what the log omits."""
    bill: float = 0.0
    """The simulated input bill, in uncached tokens. It includes extra calls, summaries and keeping warm."""
    dollars: float = 0.0
    unpriced: int = 0
    """Calls to a model of unknown price, which `dollars` leaves out."""
    quoting: int = 0
    """Calls whose recorded reply quoted the history."""
    starved: int = 0
    """Of those, the calls on which some of it was out of view. A proxy for harm."""
    over: int = 0
    """Calls above the budget."""
    cuts: int = 0
    """Calls that did not extend the request before them."""
    said: int = 0
    """The user's messages, leaving out long pastes."""
    kept: int = 0
    """Of those, the ones still whole in the last request."""
    summary_tokens: int = 0
    """What was read and written for summaries."""
    faults: int = 0
    """Calls on which the policy failed, and Foveal fell back."""
    warmings: int = 0
    """Keep-warm requests, with those that no call followed."""
    warming_bill: float = 0.0
    """Their part of the bill."""
    extra_calls: int = 0
    """Calls in which the model fetched what a starved call lacked. That stays in view until the next cut."""
    summaries: int = 0
    summary_output: int = 0
    """The tokens written in all the summaries."""
    cached: int = 0
    """The part of `tokens` that was read from the cache."""
    heads: int = 0
    """The part that no cut can take: the system prompt, the tools and the task."""

    def __add__(self, other: "Score") -> "Score":
        return Score(*map(add, astuple(self), astuple(other)))

    @property
    def starved_share(self) -> float | None:
        return self.starved / self.quoting if self.quoting else None

    @property
    def kept_share(self) -> float | None:
        return self.kept / self.said if self.said else None

    @property
    def price(self) -> float | None:
        return None if self.unpriced == self.calls else self.dollars

    @property
    def is_priced(self) -> bool:
        return self.dollars > 0 and self.unpriced < self.calls / 2

    def against(self, baseline: "Score") -> float | None:
        """This bill as a multiple of another: in dollars, or in tokens where most prices are unknown."""
        if baseline.is_priced:
            return self.dollars / baseline.dollars
        return self.bill / baseline.bill if baseline.bill else None


class BilledCall(Struct, frozen=True):
    """One call under one policy."""

    tokens: int
    bill: float
    cut: bool
    missing: tuple[str, ...]
    """What the recorded reply quoted and this view did not show."""


class MovedMessage(Struct, frozen=True):
    """A message that left the view or came into it."""

    kind: str
    tokens: int
    text: str
    tool: str = ""


class CutDetail(Struct, frozen=True):
    step: int
    """An index into `PolicyRun.steps`."""
    reason: str
    left: tuple[MovedMessage, ...]
    """Each by its opening."""
    came: tuple[MovedMessage, ...]
    """What the policy wrote: a ledger, a summary, or a shorter form of a result."""


class PolicyRun(Struct, frozen=True):
    """One recording under one policy."""

    policy: str
    budget: int
    score: Score
    steps: tuple[BilledCall, ...]
    fault: str = ""
    """The first, if there was any."""
    cuts: tuple[CutDetail, ...] = ()
    """Only where they were asked for."""
    is_estimate: bool = False
    """It was worked out from sizes, and not by the engine."""


class Choice(Struct, frozen=True):
    """One way to run `foveal serve`."""

    policy: str
    budget: int | None
    """None for the default."""
    keep_warm: bool = False
    hour: bool = False
    """The client asks for a cache that lasts an hour."""

    @property
    def tokens(self) -> int:
        return self.budget or DEFAULT_BUDGET


class Paid(Struct, frozen=True):
    """A log's own bill, by the usage that it records. Dollars are for the calls whose price is known."""

    calls: int = 0
    tokens: int = 0
    cached: int = 0
    dollars: float = 0.0
    """This and the fields above cover only the input of the calls that can be replayed."""
    total: float = 0.0
    """With output, and with the calls whose prompts the log lacks."""
    curated: int = 0
    """Calls that went through Foveal."""

    def __add__(self, other: "Paid") -> "Paid":
        return Paid(*map(add, astuple(self), astuple(other)))


class Replayed(Struct, frozen=True):
    """One recording under several policies."""

    name: str
    source: str
    model: str
    omitted: int
    """Tokens that each call was billed for and the log does not hold, such as a client's system prompt and tools."""
    runs: dict[str, PolicyRun]
    numbers: tuple[int, ...]
    """Each step's number among the calls of the whole log."""
    choices: dict[Choice, Score] = {}
    client: str = ""
    path: str = ""
    gaps: tuple[str, ...] = ()
    """What its log lacks."""
    paid: Paid = Paid()
    """The whole log's, on its first recording only, so that a sum counts it once."""


class Comparison(Struct, frozen=True, dict=True):
    """All that one run of `foveal replay` found."""

    name: str
    replays: tuple[Replayed, ...]
    needs_model: tuple[str, ...] = ()
    """Policies that were not run, because they summarise and no model was given."""
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    """Why some files were not replayed."""
    keep_warm: bool = False
    """Every policy but the baseline kept the cache warm."""

    @property
    def baseline(self) -> Score:
        return self.scores[BASELINE]

    @property
    def featured(self) -> str:
        return featured_among(list(self.scores))

    @property
    def estimated(self) -> list[str]:
        """The policies whose bills were worked out from sizes."""
        return [policy for policy, run in self.replays[0].runs.items() if run.is_estimate]

    @property
    def costliest(self) -> list[Replayed]:
        return sorted(self.replays, key=lambda each: -each.runs[BASELINE].score.bill)

    @property
    def given(self) -> Choice | None:
        """The user's own settings. None if no policy that is meant for use was run."""
        return next(iter(self.choices), None)

    def is_estimate(self, choice: Choice) -> bool:
        """Only the given settings go through the engine."""
        return replace(choice, policy="") != (self.given and replace(self.given, policy=""))

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Each policy over all the recordings, the baseline first."""
        policies = self.replays[0].runs
        return {name: sum((each.runs[name].score for each in self.replays), Score()) for name in policies}

    @cached_property
    def choices(self) -> dict[Choice, Score]:
        """Each choice that was tried on all the recordings, over them all."""
        tried = [choice for choice in self.replays[0].choices if all(choice in each.choices for each in self.replays)]
        return {choice: sum((each.choices[choice] for each in self.replays), Score()) for choice in tried}

    def worst(self, score_of: Callable[[Replayed], Score]) -> tuple[Replayed, float]:
        """The conversation whose bill is highest against its baseline, and that ratio."""
        ratios = ((each, score_of(each).against(each.runs[BASELINE].score) or 1) for each in self.replays)
        return max(ratios, key=lambda pair: pair[1])


class Shown(Struct, frozen=True):
    """One call as the model would see it."""

    name: str
    body: Json
    explanation: Explanation
    missing: tuple[str, ...]


class Cost(Struct, frozen=True):
    tokens: int = 0
    dollars: float | None = None
    """For the tokens whose price is known. None if none's is."""

    def __add__(self, other: "Cost") -> "Cost":
        known = [dollars for dollars in (self.dollars, other.dollars) if dollars is not None]
        return Cost(self.tokens + other.tokens, sum(known) if known else None)

    def dearest_first(self) -> tuple[float, int]:
        """A key for sorting: by money, and then by tokens, which is all that an unknown model has."""
        return -(self.dollars or 0), -self.tokens


class Alternative(Struct, frozen=True):
    command: str
    share: float
    """What it would save."""


class Saving(Struct, frozen=True):
    """What Foveal would have made of the input bill, in simulation. Its tokens are at the price of uncached ones."""

    budget: int
    whole: Cost
    """Without Foveal."""
    saved: Cost
    """Below zero if Foveal would have cost more."""
    helps: bool
    calls: int
    quoting: int
    starved: int
    """Of the calls that quoted their history, those whose view lacked something."""
    extra_calls: int
    summaries: int
    summary_size: int
    cuts: int
    over: int
    faults: int
    """Calls on which Foveal failed, and fell back."""
    unpriced: int
    """Calls that the dollars leave out."""
    is_estimate: bool
    """It was worked out from sizes, and not by the engine."""
    better: Alternative | None
    """Settings that would help, where the given ones do not."""
    simulated_tokens: int
    paid: Cost | None
    """The same calls' input by the log's own usage, in plain tokens like `simulated_tokens`."""
    paid_in_all: float | None
    gap: str
    """Why `paid` is not `whole`, if the two are far apart."""
    replayed: int = 1
    among: int = 1
    """For a folder: how many logs it covers, among them all. Some have no text, or went through Foveal."""

    @property
    def share(self) -> float:
        if self.whole.dollars and self.saved.dollars is not None:
            return self.saved.dollars / self.whole.dollars
        return self.saved.tokens / (self.whole.tokens or 1)
