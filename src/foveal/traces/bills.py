"""What a conversation cost with Foveal and without.

One of the two bills was paid. The other is worked out call by call, and takes the cache's warmth from the first.
Without Foveal there is no hidden round, summary or keep-warm request, so each of those counts against it.
"""

import math
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from foveal.meter.baseline import CLIENT_SUMMARY_TOKENS, SUMMARY_TOKENS, SizedPrompt, Unaided, compacts_at, usage_of
from foveal.meter.models import LONG_LIFETIME, CachePrices, model_named, price
from foveal.traces.records import CallTrace
from foveal.wire.model import Usage

_NEAR = 0.9  # Of a threshold. A compaction below that is one that the user asked for, and would have either way.
_NO_MARKERS = "The client sets no cache markers, so without Foveal it has no cache."
_COMPACTS = "Without Foveal, {} is taken to compact at {:,} tokens, to a summary of {:,}."
_SUMMARIES = f"Each of Foveal's summaries is taken to have {SUMMARY_TOKENS:,} tokens."


class Net(Struct, frozen=True):
    """US dollars."""

    with_foveal: float = 0.0
    without_foveal: float = 0.0
    unpriced: int = 0
    """Calls that are in neither amount, because their model or their usage is unknown."""
    assumptions: tuple[str, ...] = ()
    """Sentences that say what the amount which was not paid rests on."""

    def __add__(self, other: "Net") -> "Net":
        return Net(
            self.with_foveal + other.with_foveal,
            self.without_foveal + other.without_foveal,
            self.unpriced + other.unpriced,
            tuple(dict.fromkeys(self.assumptions + other.assumptions)),
        )


class TwoBills:
    """Follows one conversation, whose calls are all curated or all observed. It may join in mid-work."""

    def __init__(self, client: str = "") -> None:
        self._client = Unaided(client)
        self._seen = Usage()
        """All its usage, which shows what kind of cache it has."""
        self._least_cached = math.inf
        self._last: CallTrace | None = None
        """The client's last call."""
        self._output, self._last_dollars, self._credit = 0, 0.0, 0.0
        self._is_renewed = False
        """Whether Foveal has used the cache for its own ends since then."""

    def add(self, call: CallTrace, day: datetime | None = None) -> Net:
        """What the call adds to both bills, at the prices of `day`."""
        if not (real := call.usage) or (paid := price(call.model, real, day)) is None:
            return Net(unpriced=1)
        self._seen += real
        self._least_cached = min(self._least_cached, real.cache_read or real.cache_write or math.inf)
        if call.purpose:
            self._is_renewed = True
            return Net(paid)
        if call.hidden:  # The client would have had only the last round's output.
            instead, self._output = Usage(0, real.output - self._output, searches=real.searches), real.output
            return Net(paid, price(call.model, instead, day) or 0)
        if call.uncurated:
            return Net(paid, paid)
        usages, assumptions = self._with_foveal(call, real) if call.observed else self._without_foveal(call, real)
        other = (price(call.model, replace(each, regional=real.regional), day) or 0 for each in usages)
        worked_out = sum(other) + (price(call.model, Usage(searches=real.searches), day) or 0)
        if call.observed:
            worked_out = self._less_compactions(call, worked_out)
        self._last, self._output, self._is_renewed = call, real.output, False
        return Net(worked_out, paid, 0, assumptions) if call.observed else Net(paid, worked_out, 0, assumptions)

    def _less_compactions(self, call: CallTrace, dollars: float) -> float:
        """With Foveal, the client would not have reached its threshold and asked for a summary.

        That request shows only when the history shrinks. It is taken off the next calls, so that no total falls.
        """
        last, threshold = self._last, compacts_at(call.client, call.model) or math.inf
        if last and last.original_tokens > max(_NEAR * threshold, 2 * call.original_tokens):
            self._credit += self._last_dollars
        refund = min(self._credit, dollars)
        self._credit, self._last_dollars = self._credit - refund, dollars
        return dollars - refund

    def _without_foveal(self, call: CallTrace, real: Usage) -> tuple[list[Usage], tuple[str, ...]]:
        if call.original_tokens < call.tokens:
            size = real.input * call.original_tokens // call.tokens
        else:  # The count is calibrated on the last call, so its error is in the newest messages, or in a cut's notes.
            size = call.original_tokens + (0 if call.cut and self._last else real.input - call.tokens)
        threshold = compacts_at(call.client, call.model)
        threshold = threshold if threshold and real.input <= threshold else None
        usages = self._client.call(self._prompt(call, real, size), self._cache(call), threshold)
        said = [_NO_MARKERS] if _has_no_markers(call) and real.cache_read + real.cache_write else []
        if threshold and size > threshold:
            said.append(_COMPACTS.format(call.client or "the client", threshold, CLIENT_SUMMARY_TOKENS))
        return [self._as_reported(each) for each in usages], tuple(said)

    def _with_foveal(self, call: CallTrace, real: Usage) -> tuple[list[Usage], tuple[str, ...]]:
        size = real.input * call.tokens // call.original_tokens if call.original_tokens else real.input
        prompt, cache = self._prompt(call, real, size), self._cache(call)
        turns_on_caching = _has_no_markers(call) and bool(call.regions.get("tools") or prompt.tokens < real.input)
        if turns_on_caching:
            prompt = replace(prompt, unmarked=0, idle=self._idle(call, real))
        if call.cut:
            prompt = replace(prompt, shared=prompt.head, warm=min(prompt.warm, prompt.head))
        prompts = [prompt]
        if call.assumes_summary:
            prompts.append(replace(prompt, shared=prompt.tokens, idle=0, output=SUMMARY_TOKENS))
        usages = [usage_of(each, cache) for each in prompts]
        said = [_NO_MARKERS] * turns_on_caching + [_SUMMARIES] * call.assumes_summary
        return usages if turns_on_caching else [*map(self._as_reported, usages)], tuple(said)

    def _prompt(self, call: CallTrace, real: Usage, size: int) -> SizedPrompt:
        """The call at its other size, with a cache as warm as the real one was."""
        head = call.regions.get("system", 0) + call.regions.get("tools", 0)
        counted, was_cut = (call.original_tokens, False) if call.observed else (call.tokens, bool(call.cut))
        new = call.new_tokens or max(0, call.original_tokens - self._last.original_tokens if self._last else 0)
        new = min(size, max(0, new + (0 if was_cut else real.input - counted)))
        unmarked = max(0, size - call.original_tokens + call.unmarked_tokens) if call.unmarked_tokens else 0
        has_cache = self._seen.cache_read or self._seen.cache_write
        unmarked = unmarked if has_cache and not _has_no_markers(call) else size
        prompt = SizedPrompt(size, size - new, math.inf, head, unmarked, real.cache_read, real.output)
        idle, cache = self._idle(call, real), self._cache(call)
        if self._is_renewed and idle >= cache.lifetime:  # Only Foveal's own requests kept the cache.
            return replace(prompt, warm=0)
        if was_cut or real.input - new < cache.minimum:  # Such a miss says nothing of the whole history's cache.
            return replace(prompt, idle=idle)
        if real.cache_read <= (head + real.input - new) / 2:  # It expired, or the client changed its prompt.
            return prompt
        missed = real.input - real.cache_read
        return replace(prompt, shared=size - max(missed, new) if missed else size, idle=0, warm=0)

    def _idle(self, call: CallTrace, real: Usage) -> float:
        """After a restart, a cache that served anything is taken to have been warm."""
        if self._last:
            return call.time - self._last.time if call.model == self._last.model else math.inf
        return 0 if real.cache_read else math.inf

    def _cache(self, call: CallTrace) -> CachePrices:
        """As it is documented, but for what the usage shows."""
        model = model_named(call.model)
        cache = model.cache_for(max(LONG_LIFETIME, model.cache.lifetime) if self._seen.cache_write_long else None)
        return replace(cache, minimum=0) if self._least_cached < cache.minimum else cache

    def _as_reported(self, usage: Usage) -> Usage:
        """A provider that reports no writes bills them as plain input."""
        return usage if self._seen.cache_write else replace(usage, cache_write=0, cache_write_long=0)


def _has_no_markers(call: CallTrace) -> bool:
    return call.unmarked_tokens >= call.original_tokens > 0
