"""What the common policies would send, worked out from sizes alone. That is a hundred times faster than the engine.

No view is built, so nothing here knows what a ledger would quote or a shortened result would keep. A test holds the
bills close to the engine's.
"""

from bisect import bisect_left
from collections.abc import Set

from msgspec.structs import replace

from foveal.curate.baselines import CLEAR_KEEPS, RECENT_TURNS
from foveal.curate.timing import LEAST_GAIN, Occasion, summary_is_due
from foveal.curate.turn import LARGEST_RESULT
from foveal.measure.hindsight import Quote
from foveal.measure.replay.simulation import Sending, Simulation, cache_of, gets_summaries, room_beside, summary_size
from foveal.measure.replay.sketch import SizedCall, Sketch
from foveal.measure.replay.values import BASELINE, PolicyRun, Setup

# What the engine writes, in tokens, as measured on recorded conversations.
_RECALL = 200
_BESIDE_A_SUMMARY, _LEDGER = 1_500, 7_000
_CLEARED = 15
# What replies go back for after a cut, on the same conversations.
_CALLS_TO_A_FETCH, _RESULTS_IN_A_FETCH = 9, 4


class _Whole:
    """The client on its own."""

    def __init__(self, sketch: Sketch, setup: Setup, budget: int) -> None:
        self._sketch, self._setup, self._budget = sketch, setup, budget

    def send(self, index: int, idle: float) -> Sending:
        call = self._sketch.calls[index]
        return Sending(call.tokens, call.shared)

    def summarise(self, *, in_a_pause: bool) -> int:
        return 0


class _Cutting(_Whole):
    """Sends the head, some notes, and the messages from `_start` on."""

    _start = _notes = _sent = 0

    def _size(self, call: SizedCall) -> int:
        if not self._start:
            return call.tokens + self._notes
        kept = self._sketch.head + self._between(self._start, call.recorded.prompt_end)
        return min(kept, call.tokens) + self._notes  # The client may have cleared messages that are still counted.

    def _between(self, start: int, end: int) -> int:
        return self._sketch.totals[end] - self._sketch.totals[max(start, self._sketch.opening)]

    def _reply(self, index: int) -> int:
        """Where the reply to that call begins."""
        return self._sketch.calls[index].recorded.prompt_end if index >= 0 else 0

    def _sending(self, call: SizedCall, tokens: int, is_cut: bool, quoted: Set[int] = frozenset()) -> Sending:
        """What is `quoted` counts as in view wherever it stands."""
        shared, self._sent = call.shared and min(tokens, self._sketch.head if is_cut else self._sent), tokens
        gone = [quote for quote in call.quotes if quote.source < self._start] if self._start else ()
        missing = [quote for quote in gone if not (quote.is_in_opening or quote.source in quoted)] if gone else ()
        return Sending(tokens, shared, is_cut, missing)


class _Foveal(_Cutting):
    def __init__(self, sketch: Sketch, setup: Setup, budget: int) -> None:
        super().__init__(sketch, setup, budget)
        self._notes, self._index, self._covered, self._shortened = _RECALL, 0, 0, 0
        self._gone, self._cut_at = list[int](), 0
        self._summary = summary_size(sketch, budget) if gets_summaries(sketch, setup) else 0
        self._lifetime = cache_of(sketch.calls[0].recorded.model, sketch, setup).lifetime
        self._free, self._early = room_beside(sketch, budget), setup.tuning.early * budget
        self._ledger = min(_LEDGER, int(setup.tuning.depth * self._free))

    def send(self, index: int, idle: float) -> Sending:
        call, start, head = self._sketch.calls[index], self._start, self._sketch.head
        tokens, self._index = self._size(call) - self._shortened, index
        if index and (start or tokens > head + self._free):
            tokens -= self._excess(index)
        is_over, is_cold = tokens > head + self._free, idle >= self._lifetime
        if self._covered:
            self._cut(self._covered, self._summary + min(_BESIDE_A_SUMMARY, self._ledger))
        elif is_over or (is_cold and tokens > max(self._early, LEAST_GAIN * (head + self._ledger))):
            self._cut(self._reply(index - 1), self._ledger)
        if (is_cut := self._start != start) or is_over:
            tokens = min(self._size(call) - self._excess(index), head + self._free * 3 // 5)
        self._shortened = self._size(call) - tokens
        if not self._sketch.has_quotes:
            return replace(self._sending(call, tokens, is_cut), missing=self._usually_missing(is_cut))
        # After a cut the user's words are quoted, and the index has most of what the model returns to in its own.
        return self._sending(call, tokens, is_cut, self._sketch.spoken)

    def summarise(self, *, in_a_pause: bool) -> int:
        if not self._summary or self._covered:
            return 0
        call = self._sketch.calls[self._index]
        occasion: Occasion = "pause" if in_a_pause else "user" if call.is_users else "call"
        stays = self._sketch.head + self._notes
        if not summary_is_due(self._sent, stays, self._budget, occasion if self._setup.tuning.early < 1 else "call"):
            return 0
        self._covered = call.recorded.prompt_end
        return self._summary

    def _usually_missing(self, is_cut: bool) -> list[Quote]:
        """Every few calls the model goes back for some results, the newest first."""
        if is_cut:
            self._gone = [at for at in range(self._sketch.opening, self._start) if at not in self._sketch.spoken]
            self._cut_at = self._index
        if not self._gone or (self._index - self._cut_at) % _CALLS_TO_A_FETCH:
            return []
        return [Quote("", self._gone.pop()) for _ in self._gone[:_RESULTS_IN_A_FETCH]]

    def _excess(self, index: int) -> int:
        """What shortening takes from the results that are new on this call."""
        sizes = map(self._sketch.size, range(max(self._reply(index - 1), self._sketch.opening), self._reply(index)))
        kept = int(self._setup.tuning.result_limit * self._budget)
        return sum([max(0, size - kept) for size in sizes if size > LARGEST_RESULT * self._budget])

    def _cut(self, start: int, notes: int) -> None:
        if self._between(self._start, start) > 0:
            self._start, self._notes = start, _RECALL + notes
        self._covered = 0


class _Summarising(_Cutting):
    def send(self, index: int, idle: float) -> Sending:
        call, start = self._sketch.calls[index], self._reply(index - RECENT_TURNS)
        if is_cut := self._size(call) > self._budget and self._between(self._start, start) > 0:
            self._start, self._notes = start, summary_size(self._sketch, self._budget)
        return replace(self._sending(call, self._size(call), is_cut), summary=self._notes * is_cut)


class _Clearing(_Whole):
    _cleared = _freed = _tokens = 0
    _gone = frozenset[int]()

    def send(self, index: int, idle: float) -> Sending:
        sketch, call = self._sketch, self._sketch.calls[index]
        end = bisect_left(sketch.results, call.recorded.prompt_end) - CLEAR_KEEPS
        shared = call.shared and self._tokens
        if is_cut := call.tokens - self._freed > self._budget and end > self._cleared:
            before = sketch.totals[sketch.results[self._cleared]] - sketch.totals[sketch.opening]
            shared = min(shared, sketch.head + before - self._freed)
            self._freed += sum([sketch.size(at) - _CLEARED for at in sketch.results[self._cleared : end]])
            self._cleared, self._gone = end, frozenset(sketch.results[:end])
        self._tokens = max(sketch.head, call.tokens - self._freed)
        missing = [quote for quote in call.quotes if quote.source in self._gone and not quote.is_in_opening]
        return Sending(self._tokens, shared, is_cut, missing)


_SENDERS = {BASELINE: _Whole, "foveal": _Foveal, "summary": _Summarising, "clear": _Clearing}


def estimate(sketch: Sketch, policy: str, setup: Setup, budget: int) -> PolicyRun:
    sender = _SENDERS[policy](sketch, setup, budget)
    simulation = Simulation(sketch, sender, setup, budget, is_unaided=policy == BASELINE)
    return PolicyRun(policy, budget, simulation.score, tuple(simulation), is_estimate=policy != BASELINE)
