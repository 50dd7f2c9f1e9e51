"""Replays a recording under a policy, through the same `Context` that live calls use, on the log's own clock.

The recorded replies stay as they were, whatever a view leaves out. So a replay shows what would have been sent and
what that would have cost, but not what the model would then have done.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import cached_property, lru_cache
from itertools import islice
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from foveal.context import Context, Prepared
from foveal.curate.exhibits import exhibits_of
from foveal.curate.settings import Pin
from foveal.curate.turn import Policy, Summariser
from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.hindsight import Quote, hindsight, out_of_view
from foveal.measure.policies import Watched
from foveal.measure.replay_results import Run, Score, Shown, Step
from foveal.measure.replay_views import Piece, Requests, Views, tokens_of
from foveal.measure.setup import Setup, room_left
from foveal.meter.cache import PromptCache
from foveal.meter.models import CachePrices, model_named, price
from foveal.meter.tokens import count_text
from foveal.wire.model import Json, Message, Usage

__all__ = ["Progress", "Replayer", "Sent", "Setup"]

LOOK_UP_TOKENS = 2_000
"""The most that a starved call is charged for fetching again what it lacked."""
PASTE_TOKENS = 300
"""A longer message from the user is taken to be pasted bulk, which a policy may shorten."""

Progress: TypeAlias = Callable[[], object]
_HOUR = 3_600
_ANY_WINDOW = 10**9  # The recorded calls did fit, whatever the model's listed window.


class Sent(Struct, frozen=True):
    """One call on its way out."""

    context: Context
    call: RecordedCall
    time: float
    body: Json
    """As the client built it."""
    prepared: Prepared


class Replayer:
    """One recording, ready to be replayed any number of times. Labels and counts are worked out once."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.requests, self.views = Requests(recording), Views(recording)
        self.calls = [call for call in recording.calls if self.requests.has_prompt(call)]
        """The calls that can be replayed: a log may lack what came before the first reply."""

    @cached_property
    def omitted(self) -> int:
        """Tokens that the provider billed and the log does not hold, going by the first call that has usage."""
        for call in self.calls:
            if call.usage and not call.curated:
                return max(0, call.usage.input - tokens_of(self.views.pieces(self.requests.body(call)), call))
        return 0

    def play(
        self,
        policy: str | Policy,
        setup: Setup,
        summarise: Summariser | None = None,
        *,
        pins: Sequence[tuple[int, Pin]] = (),
        endings: Sequence[Message] = (),
        window: int | None = _ANY_WINDOW,
    ) -> Generator[Sent, None, None]:
        """Each call in turn. A summariser's failure is raised.

        A pin holds from the first call whose prompt has the message at its index. With `endings`, the last call forks:
        it is made once with each of them added. A `window` of None is the model's own.
        """
        now, watched = 0.0, Watched(summarise) if summarise else None
        context = Context(
            budget=self._budget(setup),
            clock=lambda: now,
            policy=policy,
            summarise=watched,
            shares=setup.shares,
            tuning=setup.tuning,
            caps=setup.caps,
            cache=self._prices(setup, self.calls[0]) if self.calls else None,
            window=window,
        )
        with context:
            for call, now in zip(self.calls, self._times(), strict=True):
                pinned = [pin for at, pin in pins if at < call.prompt_end] if pins else None
                for ending in endings if endings and call is self.calls[-1] else [None]:
                    body = self.requests.body(call, ending)
                    prepared = context.curate(body, pins=pinned, api=self.recording.api)
                    if watched:
                        watched.check()
                    yield Sent(context, call, now, body, prepared)

    def run(
        self,
        policy: str | Policy = "foveal",
        setup: Setup = Setup(),  # noqa: B008 (it is frozen)
        summarise: Summariser | None = None,
        progress: Progress | None = None,
    ) -> Run:
        budget, cache = self._budget(setup), PromptCache(CachePrices())
        steps: list[Step] = []
        view: list[Piece] = []
        identities: list[object] = []
        faults: list[str] = []
        dollars: list[float] = []
        summarised = 0
        for sent, quotes in zip(self.play(policy, setup, summarise), self._quotes, strict=True):
            call, account = sent.call, sent.prepared.account
            view, before = self.views.pieces(sent.prepared.body), identities
            identities = [piece.identity for piece in view]
            missing = self._missing(quotes, view)
            cache.prices = self._prices(setup, call)
            spent = max(0, account.summary_tokens - summarised)
            bill, summarised = self._bill(cache, view, call, sent.time, missing) + spent, summarised + spent
            cut = identities[1 : len(before)] != before[1:]
            steps.append(Step(tokens_of(view, call), bill, cut, tuple(quote.text for quote in missing)))
            if (rate := _dollars_per_token(call.model)) is not None:
                dollars.append(bill * rate)
            if account.fault:
                faults.append(account.fault)
            if progress:
                progress()
        score = Score(
            calls=len(steps),
            tokens=sum(step.tokens for step in steps),
            bill=sum(step.bill for step in steps),
            dollars=sum(dollars),
            unpriced=len(steps) - len(dollars),
            quoting=sum(map(bool, self._quotes)),
            starved=sum(bool(step.missing) for step in steps),
            over=sum(step.tokens > budget for step in steps),
            cuts=sum(step.cut for step in steps),
            said=len(self._said),
            kept=sum(any(words in piece.text for piece in view) for words in self._said),
            summary_tokens=summarised,
            faults=len(faults),
        )
        name = policy if isinstance(policy, str) else getattr(policy, "__name__", "custom")
        return Run(name, budget, score, tuple(steps), faults[0] if faults else "")

    def show(self, index: int, policy: str | Policy, setup: Setup, summarise: Summariser | None = None) -> Shown:
        """`calls[index]`, after replaying all before it."""
        with closing(self.play(policy, setup, summarise)) as calls:
            sent = next(islice(calls, index, None))
            explanation = sent.context.explain(sent.body, api=self.recording.api)
        missing = self._missing(self._quotes[index], self.views.pieces(sent.prepared.body))
        return Shown(self.recording.name, sent.prepared.body, explanation, tuple(quote.text for quote in missing))

    def _missing(self, quotes: Sequence[Quote], view: Sequence[Piece]) -> list[Quote]:
        whole = {piece.identity for piece in view}  # A quote whose source is still there needs no search.
        doubtful = [quote for quote in quotes if self.views.recorded[quote.source].identity not in whole]
        return out_of_view(doubtful, [piece.text for piece in view]) if doubtful else []

    def _bill(
        self, cache: PromptCache, view: list[Piece], call: RecordedCall, time: float, missing: Sequence[Quote]
    ) -> float:
        density = model_named(call.model).density
        sizes = [piece.tokens for piece in view]
        sizes[0] += round(self.omitted / density)
        usage = cache.send([piece.identity for piece in view], sizes, time)
        if missing:  # The agent has to look it up: one more call, which reads this view and writes what it fetched.
            sources = {quote.source for quote in missing}
            fetched = min(LOOK_UP_TOKENS, sum(self.views.recorded[at].tokens for at in sources))
            usage += Usage(usage.input + fetched, cache_read=usage.input, cache_write=fetched)
        return density * cache.cost(usage)

    @cached_property
    def _quotes(self) -> list[tuple[Quote, ...]]:
        labelled = zip(self.recording.calls, hindsight(self.recording), strict=True)
        return [quotes for call, quotes in labelled if self.requests.has_prompt(call)]

    @cached_property
    def _said(self) -> list[str]:
        history = self.recording.messages[: self.calls[-1].prompt_end] if self.calls else ()
        exhibits = (each for message in history for each in exhibits_of(message, 0, 0, lambda _: None))
        return [each.text.strip() for each in exhibits if each.kind == "user" and count_text(each.text) <= PASTE_TOKENS]

    @cached_property
    def _recorded_lifetime(self) -> int | None:
        return _HOUR if any(call.usage and call.usage.cache_write_long for call in self.calls) else None

    def _times(self) -> Iterator[float]:
        """A call with no time follows the last at once, and the clock never runs back."""
        now = next((call.time for call in self.calls if call.time is not None), 0.0)
        for call in self.calls:
            yield (now := max(now, call.time or now))

    def _budget(self, setup: Setup) -> int:
        if setup.budget:
            return setup.budget
        return room_left(_default_budget(self.recording.calls[0].model), round(self.omitted, -3))

    def _prices(self, setup: Setup, call: RecordedCall) -> CachePrices:
        lifetime = self._recorded_lifetime if setup.cache_lifetime is None else setup.cache_lifetime
        prices = model_named(call.model).cache_for(lifetime)
        return prices if setup.cache_read is None else replace(prices, read=setup.cache_read)


@lru_cache(maxsize=256)
def _default_budget(model: str) -> int:
    """Whatever a live call to the model would get."""
    with Context() as context:
        return context.curate({"model": model, "messages": [{"role": "user", "content": "Hello"}]}).account.budget


@lru_cache(maxsize=256)
def _dollars_per_token(model: str) -> float | None:
    dollars = price(model, Usage(input=1_000))
    return None if dollars is None else dollars / 1_000
