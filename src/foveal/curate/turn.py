"""What a policy is given, and the one signature that every policy has."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import TypeAlias

from msgspec import Struct

from foveal.curate.entry import Entry
from foveal.curate.history import History
from foveal.curate.plan import Plan, Rewrite
from foveal.curate.settings import Pin, Shares, Tuning
from foveal.lazy import cached_property
from foveal.meter.models import CachePrices
from foveal.meter.sizes import count_part
from foveal.meter.tokens import count_text
from foveal.signals.actions import Effect
from foveal.signals.segments import Segment
from foveal.wire.model import Result

_SUMMARY_FRAME, LARGEST_RESULT = 40, 0.25

Summariser: TypeAlias = Callable[[str], str]


class Summary(Struct, frozen=True):
    """What the conversation's own model wrote about its view."""

    text: str
    spent: int
    """Tokens that it read and wrote."""
    length: int = 0
    """How many messages the history had when it was asked for. It stands for those. Another model's stands for none."""

    @property
    def tokens(self) -> int:
        return count_text(self.text) + _SUMMARY_FRAME


class Turn(Struct, frozen=True, dict=True):
    """One call, before it is sent. Sizes are in the counter's tokens; the budget is already scaled to match."""

    history: History
    budget: int
    plan: Plan = Plan()
    """The plan of the last call. Returning it sends the last request plus the new messages."""
    sent: int = 0
    """How many messages the provider has seen. Changing any of them is a cut."""
    is_first: bool = False
    """Whether Foveal meets the conversation for the first time, which may be in its middle."""
    fixed: int = 0
    """The system prompt and tools."""
    density: float = 1
    """The model's tokens for each of the counter's."""
    window: int | None = None
    cut_at: int = 0
    """The length of the history at the last cut, or 0."""
    cache: CachePrices = CachePrices()
    warm: bool = True
    binds_reasoning: bool = False
    """Whether a cut costs the model its earlier reasoning."""
    strips_reasoning: bool = False
    """Whether that reasoning then leaves the request."""
    unbound: int = 0
    """Reasoning before this message is already out."""
    can_recall: bool = False
    pins: tuple[Pin, ...] = ()
    new_pins: tuple[Pin, ...] = ()
    shares: Shares = Shares()
    tuning: Tuning = Tuning()
    caps: bool = False
    brief: Callable[[int], str] | None = None
    """Text for the config region, of at most so many tokens."""
    summarise: Summariser | None = None
    summary: Summary | None = None
    """The newest for this history, whether or not a cut has used it."""
    effects: Mapping[str, Effect] = {}
    """What tools do, by name, where the caller or a tool's own hints have said."""
    is_cut_asked: bool = False
    """Whether the user wants a cut on this call."""
    provider_clears: bool = False
    """Whether the request lets the provider take old results out of the model's view."""

    @property
    def has_new_summary(self) -> bool:
        return self.summary is not None and self.summary.length > self.cut_at

    @property
    def largest_result(self) -> int:
        """The most that one fresh result may take and still arrive whole."""
        return self.share(self.shares.buffer if self.caps else max(self.shares.buffer, LARGEST_RESULT))

    def editable(self, index: int) -> bool:
        """Whether the wire format lets a message's text be rewritten."""
        return self.history[index].traits.is_editable and not self.history[index].for_code

    def size(self, plan: Plan) -> int:
        """The whole request under a plan."""
        if id(plan) not in self._sizes:
            self._sizes[id(plan)] = plan, self._size(plan)  # Holding the plan keeps its id from being reused.
        return self._sizes[id(plan)][1]

    @cached_property
    def _sizes(self) -> dict[int, tuple[Plan, int]]:
        return {}

    def _size(self, plan: Plan) -> int:
        entries = self.history.entries
        shown = [entries[index] for index in plan.kept] + entries[plan.start :]
        tokens = self.fixed + sum([entry.tokens for entry in shown]) + sum([note.tokens for note in plan.notes])
        tokens += sum([self.growth(rewrite) for rewrite in plan.rewrites if plan.shows(rewrite.message)])
        return tokens - sum([entry.sealed for entry in voided(self.history, plan, self._unbound_under(plan))])

    def buffer(self, plan: Plan) -> int:
        """This turn's results, as the plan shows them."""
        first = max(plan.start, self.history.unanswered)
        results = [at for at in range(first, len(self.history)) if self.history[at].role == "tool"]
        shortened = sum([self.growth(rewrite) for rewrite in plan.rewrites if rewrite.message in results])
        return sum([self.history[at].tokens for at in results]) + shortened

    def growth(self, rewrite: Rewrite) -> int:
        """The tokens that a rewrite adds: negative when it shortens."""
        if rewrite.appends:
            return rewrite.tokens
        entry = self.history[rewrite.message]
        part = entry.message.parts[rewrite.part]
        media = part.extras if isinstance(part, Result) and rewrite.replaces == "text" else ()
        return rewrite.tokens - entry.sizes[rewrite.part] + sum(count_part(each, entry.model) for each in media)

    def hides(self, plan: Plan) -> Callable[[Segment], bool]:
        """Tells whether the plan removes or shortens a segment."""
        shortened = {(rewrite.message, rewrite.part) for rewrite in plan.rewrites if rewrite.shortens}
        start, kept = plan.start, set(plan.kept)
        return lambda each: (each.index < start and each.index not in kept) or each.place in shortened

    def _unbound_under(self, plan: Plan) -> int:
        cuts = self.strips_reasoning and not plan.extends(self.plan, self.sent)
        return len(self.history) if cuts else self.unbound

    def share(self, fraction: float) -> int:
        return int(fraction * self.budget)


def check_plan(plan: Plan, turn: Turn) -> None:
    """What a plan must get right before a view can be written from it."""
    history = turn.history
    if (plan.start, plan.kept) != (turn.plan.start, turn.plan.kept):
        edges, shown = {0, len(history), *history.boundaries}, set(plan.shown(len(history)))
        if not 0 <= plan.start <= len(history) or list(plan.kept) != sorted(shown.intersection(range(plan.start))):
            raise ValueError("the plan keeps messages that do not exist, or out of order")
        for start, end in pairwise(sorted(edge for edge in {*edges, history.opening} if edge >= history.opening)):
            # An instruction that arrived during a call outlives it.
            if end - start > 1 and len({at in shown for at in range(start, end) if history[at].role != "system"}) > 1:
                raise ValueError("the plan parts a call from its result, or cuts inside a reply")
    if any(not note.text.strip() for note in plan.notes):
        raise ValueError("the plan has an empty note")
    if not all(turn.editable(each.message) for each in plan.rewrites if each not in turn.plan.rewrites):
        raise ValueError("the plan rewrites a message that is neither the user's nor a result")


def voided(history: History, plan: Plan, unbound: int) -> list[Entry]:
    """The messages in view that go out without their reasoning, which is all of it before `unbound`."""
    entries = history.entries
    return [entries[index] for index in plan.shown(unbound) if index < unbound and entries[index].sealed]


Policy: TypeAlias = Callable[[Turn], Plan]
