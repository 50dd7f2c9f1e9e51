"""What a conversation would be billed, given what each call sends.

The same loop bills the engine's views and those that `estimates` works out from sizes. Besides the client's calls it
pays for summaries, for keeping the cache warm, and for the extra call in which a model fetches what it lacks.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from foveal.logs.recording import day_of
from foveal.measure.hindsight import Quote
from foveal.measure.replay.sketch import SizedCall, Sketch
from foveal.measure.replay.values import BilledCall, Score, Setup
from foveal.meter.baseline import SUMMARY_TOKENS, SizedPrompt, Unaided, compacts_at, usage_of
from foveal.meter.models import CachePrices, model_named, summary_pays
from foveal.meter.tariffs import tariff
from foveal.meter.warming import Warming, renewal_interval
from foveal.wire.model import Usage

FETCH_TOKENS = 4_000
"""The most that is fetched of one message."""
_FETCH_REQUEST, _SUMMARY_REQUEST = 100, 300  # Tokens that the model writes to fetch, and that ask it for a summary.
_USUAL_OUTPUT = 5  # The price of an output token against an input token, where it is not known.


class Sending(Struct):
    """One request, in the model's tokens."""

    tokens: int
    shared: int
    is_cut: bool = False
    missing: Sequence[Quote] = ()
    summary: int = 0
    """The size of a summary of the last request, which this one had to wait for."""


class Sender(Protocol):
    """A policy at work on one conversation."""

    def send(self, index: int, idle: float) -> Sending:
        """The request for that call. The cache was last used `idle` seconds ago."""

    def summarise(self, *, in_a_pause: bool) -> int:
        """If a summary of the last request is due, takes one in and gives its size. Otherwise 0."""


def room_beside(sketch: Sketch, budget: int) -> int:
    """What the budget leaves for messages. Where the head takes it all, the engine still allows a quarter of it."""
    return budget - sketch.head if budget > sketch.head else budget // 4


def summary_size(sketch: Sketch, budget: int) -> int:
    """What a summary is taken to come to. Where there is little room, a shorter one is asked for."""
    return min(SUMMARY_TOKENS, room_beside(sketch, budget) // 4)


def gets_summaries(sketch: Sketch, setup: Setup) -> bool:
    """As a live call would. A log that names no model is taken to be of one that does."""
    if setup.summary is not None:
        return setup.summary
    call = sketch.calls[-1]
    name = call.recorded.model
    is_cached = sketch.lacks_markers or not call.caching or call.caching.unmarked != call.tokens
    return not name or summary_pays(name, model_named(name).cache, is_cached=is_cached)


def cache_of(model: str, sketch: Sketch, setup: Setup) -> CachePrices:
    cache = model_named(model).cache_for(sketch.lifetime if setup.cache_lifetime is None else setup.cache_lifetime)
    if (rates := tariff(model)) and rates.input:  # They may be the user's own.
        write = rates.cache_write_long if cache.is_long else rates.cache_write
        cache = replace(cache, read=round(rates.cache_read / rates.input, 4), write=round(write / rates.input, 4))
    return cache if setup.cache_read is None else replace(cache, read=setup.cache_read)


class Simulation:
    """Iterate over it for each call's step. `score` then has the sums."""

    def __init__(self, sketch: Sketch, sender: Sender, setup: Setup, budget: int, *, is_unaided: bool = False) -> None:
        """An unaided client has only its own cache markers and its own compaction."""
        self._sketch, self._sender, self._setup, self._budget = sketch, sender, setup, budget
        self._client = Unaided(sketch.client) if is_unaided else None
        self._model: str | None = None
        self._warming = Warming()
        self._fetched: dict[int, int] = {}
        """The size of each message that the model has fetched since the last cut. They stay in view."""
        self._held = self._unmarked = 0
        self._idle = 0.0
        self.score = Score()

    def __iter__(self) -> Iterator[BilledCall]:
        score = self.score
        for index, call in enumerate(self._sketch.calls):
            self._call, before = call, score.bill
            if call.recorded.model != self._model:
                self._change_model(call)
            sent = self._sender.send(index, self._idle)
            if sent.summary:
                self._pay_for_summary(sent.summary, self._idle)
            self._send(call, sent, is_first=not index)
            if sent.missing:
                self._fetch(sent.missing)
            if written := self._sender.summarise(in_a_pause=False):
                self._pay_for_summary(written)
            self._idle = self._wait(call.pause) if call.pause > self._interval and not self._client else call.pause
            score.calls += 1
            score.heads += self._sketch.head
            score.tokens += sent.tokens
            score.unpriced += self._rate is None
            score.quoting += bool(call.quotes)
            score.over += sent.tokens > self._budget
            score.cuts += sent.is_cut
            missing = tuple([quote.text for quote in sent.missing]) if sent.missing else ()
            yield BilledCall(sent.tokens, score.bill - before, sent.is_cut, missing)

    def _change_model(self, call: SizedCall) -> None:
        self._model = model = call.recorded.model
        self._cache, self._day = cache_of(model, self._sketch, self._setup), day_of(call.recorded.time)
        self._interval = renewal_interval(self._cache)
        rates = tariff(model, self._day)
        self._rate = rates and rates.input / 1e6
        self._output = rates.output / rates.input if rates and rates.input else _USUAL_OUTPUT
        self._has_tiers = rates != tariff(model, self._day, max([each.tokens for each in self._sketch.calls]))

    def _send(self, call: SizedCall, sent: Sending, *, is_first: bool) -> None:
        if sent.is_cut:
            self._fetched.clear()
        carried, head = sum(self._fetched.values()), self._sketch.head
        tokens, shared, warm, self._unmarked = sent.tokens + carried, sent.shared + carried, 0, 0
        if (real := call.caching) and (self._client or not self._sketch.lacks_markers):
            # What the real cache lost, or was never given, this view loses too, from its end and down to its head.
            warm = min(real.read, tokens if is_first else head)
            served = max(warm, shared - real.lost)
            shared, warm = (shared, served) if real.has_expired else (served, warm if is_first else 0)
            self._unmarked = min(real.unmarked, tokens - min(call.tokens - real.unmarked, head))
        prompt, self._held = SizedPrompt(tokens, shared, self._idle, head, self._unmarked, warm), tokens
        if self._client and call.recorded.curated:  # Only Foveal's cuts let so long a history go on.
            threshold = compacts_at(self._sketch.client, call.recorded.model)
            usages = self._client.call(prompt, self._cache, threshold)
        else:
            usages = [usage_of(prompt, self._cache)]
        for usage in usages:
            self._pay(usage)
        self.score.cached += usages[-1].cache_read

    def _fetch(self, missing: Sequence[Quote]) -> None:
        self.score.starved += 1
        if lacking := {quote.source for quote in missing} - self._fetched.keys():
            fetched = {at: min(FETCH_TOKENS, self._sketch.size(at)) for at in lacking}
            self._fetched |= fetched
            self._pay(self._beside(sum(fetched.values()), _FETCH_REQUEST))
            self.score.extra_calls += 1

    def _pay_for_summary(self, written: int, idle: float = 0) -> None:
        self._pay(usage := self._beside(_SUMMARY_REQUEST, written, idle))
        self.score.summaries += 1
        self.score.summary_output += written
        self.score.summary_tokens += usage.input + usage.output

    def _wait(self, pause: float) -> float:
        """Does what Foveal does in a pause. Returns for how long the cache has been idle at its end."""
        cache, score = self._cache, self.score
        planned = self._warming.schedule(cache, self._held) if self._setup.keep_warm else ()
        used = [at for at in planned if at < pause]
        score.warmings += len(used)
        score.warming_bill += sum([self._pay(self._beside(0, 0)) for _ in used])
        renewals, last_chance = len(used), (len(planned) + 1) * self._interval
        is_hopeful = last_chance < pause and self._warming.expects_return(cache, len(planned))
        if is_hopeful and (written := self._sender.summarise(in_a_pause=True)):
            self._pay_for_summary(written)
            used.append(last_chance)
        self._warming = self._warming.after(pause, renewals, cache, self._held)
        return pause - max(used, default=0)

    def _beside(self, added: int, output: int, idle: float = 0) -> Usage:
        """A request that adds to the last one."""
        unmarked = self._unmarked and self._unmarked + added
        return usage_of(
            SizedPrompt(self._held + added, self._held, idle, unmarked=unmarked, output=output), self._cache
        )

    def _pay(self, usage: Usage) -> float:
        """Returns the amount, in uncached input tokens."""
        read, written, cache = usage.cache_read, usage.cache_write, self._cache
        bill = usage.input + (cache.read - 1) * read + (cache.write - 1) * written + self._output * usage.output
        rates = self._has_tiers and tariff(self._call.recorded.model, self._day, usage.input)
        self.score.bill += bill
        self.score.dollars += bill * (rates.input / 1e6 if rates else self._rate or 0)
        return bill
