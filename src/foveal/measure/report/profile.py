"""What filled the window on each call, reconciled to the usage that the provider reported.

A provider reports one number for a prompt, but the difference between two calls is the price of what arrived between
them. Each difference is shared among the new pieces by their counted size, and a piece keeps that size afterwards.
What the pieces cannot explain is `unlogged`. So the buckets of a call always add up to its input.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import TypeVar

from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.report.pieces import BUCKETS, NO_TOOL, Bucket, Splitter
from foveal.measure.report.timeline import CallStep, Track, was_cut
from foveal.measure.report.values import Cut
from foveal.meter.models import model_named
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Usage

_Key = TypeVar("_Key")

# Between these multiples of its estimate, give or take the slack, a change in usage is put down to the new pieces.
_LEAST, _MOST, _SLACK = 0.6, 1.4, 40
_LEAST_CUT = 0.05  # The share of a prompt that must vanish for it to count as a cut.
_MOST_DENSITY = 3  # No tokenizer makes this many tokens of one of the counter's.
_TELLING_STEP = 200  # A smaller step says more about a provider's framing than about its tokenizer.


def profile_log(recordings: Sequence[Recording], *, quick: bool = False) -> list[Track]:
    """The recordings must each have a call. `quick` only samples long results, if usage will correct them."""
    splitter = Splitter(sampling=quick and all(call.usage for recording in recordings for call in recording.calls))
    tracks = [Track(each, [] if _is_bare_trace(each) else splitter.split(each)) for each in recordings]
    densities = _densities(tracks)
    omitted: dict[str, int] = {}
    for track, recording in zip(tracks, recordings, strict=True):
        if _is_bare_trace(recording):
            track.steps = list(_from_traces(track))
            continue
        reconciler = _Reconciler(track, omitted.get(recording.agent, 0))
        track.steps = [reconciler.advance(call, densities[call.model]) for call in recording.calls]
        reconciler.admit(len(track.pieces), densities[recording.calls[-1].model])  # No prompt holds the last reply.
        if recording.total_usage and not any(call.usage for call in recording.calls):
            _share(recording.total_usage, track)
        omitted.setdefault(recording.agent, track.steps[0].buckets["unlogged"])
    return tracks


def _is_bare_trace(recording: Recording) -> bool:
    return not recording.messages and all(call.trace for call in recording.calls)


def _apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole shares of `total` that add up to it, if any weight is positive."""
    marks = list(accumulate(weights, initial=0.0))
    return [high - low for low, high in pairwise(round(total * mark / (marks[-1] or 1)) for mark in marks)]


def _from_traces(track: Track) -> Iterator[CallStep]:
    """For calls that Foveal traced without their text.

    A trace sizes five regions. One of them, the buffer, holds the results that answer the call before, which names
    their tools. Nothing leaves the view between cuts, so those results are followed from call to call. The rest of the
    history, and all that a cut kept of it, cannot be told apart.
    """
    results: Counter[str] = Counter()
    tool, before, replied = NO_TOOL, 0, None
    for call, trace in ((call, call.trace) for call in track.recording.calls if call.trace):
        sent, regions = trace.original_tokens if trace.observed else trace.tokens, Counter(trace.regions)
        buckets: dict[Bucket, int] = dict.fromkeys(BUCKETS, 0)
        buckets["system"], buckets["tools"] = regions["system"], regions["tools"]
        if not trace.observed:  # An observer's additions were never sent.
            buckets["instructions"], buckets["summary"] = regions["config"], trace.ledger_tokens
        turns, arrived = max(0, sent - sum(buckets.values())), regions["buffer"]
        if trace.observed and replied is not None:  # Its buffer is the one that Foveal would have sent.
            arrived = max(arrived, turns - before - replied)
        if was_cut(trace) or turns < results.total():
            results.clear()
        else:
            arrived = min(arrived, max(0, turns - before))  # A retry holds the same results again.
        arrived = min(arrived, turns - results.total())
        results[tool] += arrived
        buckets["results"], buckets["history"] = results.total(), turns - results.total()

        usage, counted = call.usage or Usage(sent), sum(buckets.values())
        # Foveal sizes no history that the provider keeps, so there the difference is not a matter of scale.
        explained = usage.input if usage.input <= _MOST_DENSITY * counted else counted
        buckets = _rescaled(buckets, explained)
        buckets["unlogged"] = usage.input - explained
        new = {tool: arrived * explained // counted} if arrived else {}
        by_tool = _rescaled(+results, buckets["results"])
        yield CallStep(track, call, usage, buckets, by_tool, _cut(track.recording, call), arrived=new)

        called = {use.name for use in (*trace.tool_calls, *trace.recalls)}
        replied = trace.usage.output if called and trace.usage else None
        tool, before = called.pop() if len(called) == 1 else NO_TOOL, turns


def _cut(recording: Recording, call: RecordedCall) -> Cut | None:
    """A cut that is on record, as opposed to one that only the usage shows."""
    if recording.compacted_from and call is recording.calls[0]:
        return "compaction"
    return "cleared" if was_cut(call.trace) else None


def _share(total: Usage, track: Track) -> None:
    """Scales the estimates so that they add up to the usage of the whole recording."""
    inputs, outputs = [step.usage.input for step in track.steps], [step.usage.output or 1 for step in track.steps]
    track.sizes = _apportion(round(total.input / (sum(inputs) or 1) * sum(track.sizes)), track.sizes)
    columns = (_apportion(total.input, inputs), _apportion(total.output, outputs))
    cached = (_apportion(tokens, inputs) for tokens in (total.cache_read, total.cache_write))
    for step, *tokens in zip(track.steps, *columns, *cached, strict=True):
        step.usage, step.buckets = Usage(*tokens), _rescaled(step.buckets, tokens[0])
        step.results = _rescaled(step.results, step.buckets["results"])


def _densities(tracks: Sequence[Track]) -> dict[str, float]:
    """Each model's tokens for one of the counter's. The median ignores steps where something unlogged came or went."""
    ratios = defaultdict(list)
    for track in tracks:
        totals = [0, *accumulate(piece.counted for piece in track.pieces)]
        for before, after in pairwise(track.recording.calls):
            step = totals[track.piece_at(after.prompt_end)] - totals[track.piece_at(before.prompt_end)]
            if before.usage and after.usage and step >= _TELLING_STEP:
                ratios[after.model].append((after.usage.input - before.usage.input) / step)
    plausible = {model: [ratio for ratio in found if 0.5 < ratio < _MOST_DENSITY] for model, found in ratios.items()}
    models = {call.model for track in tracks for call in track.recording.calls}
    return {
        model: median(plausible[model]) if len(plausible.get(model, ())) >= 3 else model_named(model).density
        for model in models
    }


class _Reconciler:
    """Follows one recording call by call, and sizes each piece as it arrives."""

    def __init__(self, track: Track, omitted: int) -> None:
        self._track, self._recording, self._pieces, self._sizes = track, track.recording, track.pieces, track.sizes
        self._omitted = omitted  # The unlogged system prompt and tools, which stay whatever else goes.
        self._buckets: dict[Bucket, int] = dict.fromkeys(BUCKETS, 0)
        self._results: Counter[str] = Counter()
        self._reasoning_from = self._cleared = 0
        self._last: RecordedCall | None = None

    def advance(self, call: RecordedCall, density: float) -> CallStep:
        end = self._track.piece_at(call.prompt_end)
        cut = _cut(self._recording, call)
        if call.usage is None:
            self.admit(end, density)
        elif self._last is None:
            self._open(end, density, call.usage.input)
        elif (vanished := self._grow(end, density, call.usage.input)) > _LEAST_CUT * call.usage.input:
            cut, self._cleared = "cleared", self._cleared + vanished
        self._last = call
        reply = self._pieces[end : self._track.piece_at(call.reply_end)]
        usage = call.usage or Usage(self._held(), round(density * sum(piece.counted for piece in reply)))
        buckets, results = dict(self._buckets), dict(self._results)
        return CallStep(self._track, call, usage, buckets, results, cut, end, self._reasoning_from, self._cleared)

    def admit(self, end: int, density: float) -> None:
        """Adds the new pieces at their estimated size."""
        weights = self._weights(end, density)
        self._add(round(sum(weights)), weights)

    def _open(self, end: int, density: float, billed: int) -> None:
        """Sizes the first prompt. If the log omits the tools, they are taken to be as large as when the agent began."""
        weights = self._weights(end, density)
        expected = round(sum(weights))
        if self._recording.tools is not None:
            self._add(billed if billed <= _MOST * expected + _SLACK else expected, weights)
        else:
            room = billed - self._omitted
            self._add(min(expected, room if room >= _LEAST * expected else billed), weights)
        self._buckets["unlogged"] = billed - self._held()
        self._omitted = self._buckets["unlogged"] if self._recording.tools is None else 0

    def _grow(self, end: int, density: float, billed: int) -> int:
        """Returns how many tokens of history vanished with no trace in the log."""
        weights = self._weights(end, density)
        if self._reasoning_left(weights, billed - self._held()):
            new = self._pieces[len(self._sizes) : end]
            weights = [0 if p.bucket == "reasoning" else weight for p, weight in zip(new, weights, strict=True)]
            self._buckets["reasoning"], self._reasoning_from = 0, end
        expected, room = round(sum(weights)), billed - self._held()
        explained = max(0, _LEAST * expected - _SLACK) <= room <= _MOST * expected + _SLACK
        self._add(room if explained else expected, weights)
        if (surplus := billed - self._held()) >= 0:
            self._buckets["unlogged"] += surplus
            return 0
        return self._shed(-surplus)

    def _weights(self, end: int, density: float) -> list[float]:
        new = self._pieces[len(self._sizes) : end]
        weights = [density * piece.counted for piece in new]
        thoughts = [index for index, piece in enumerate(new) if piece.bucket == "reasoning"]
        if self._last and self._last.usage and (reported := self._last.usage.reasoning):
            for index in thoughts:  # A report is better than a guess from ciphertext.
                weights[index] = reported / len(thoughts)
        return weights

    def _reasoning_left(self, weights: list[float], room: int) -> bool:
        """Many providers stop reading earlier reasoning when the user speaks again, and some never read it."""
        new = list(zip(self._pieces[len(self._sizes) : len(self._sizes) + len(weights)], weights, strict=True))
        may_never_read = DIALECTS[self._recording.api].may_ignore_reasoning and not self._buckets["reasoning"]
        if not (may_never_read or any(piece.bucket == "user" for piece, _ in new)):
            return False
        reasoning = self._buckets["reasoning"] + sum(weight for piece, weight in new if piece.bucket == "reasoning")
        shortfall = sum(weights) - room
        return reasoning > 0 and shortfall > max(reasoning / 2, 0.15 * sum(weights))

    def _add(self, total: int, weights: list[float]) -> None:
        for size in _apportion(total, weights):
            piece = self._pieces[len(self._sizes)]
            self._sizes.append(size)
            self._buckets[piece.bucket] += size
            if piece.bucket == "results":
                self._results[piece.tool] += size

    def _shed(self, tokens: int) -> int:
        """Takes first from unlogged extras, then from results, which is what clients clear, then from everything."""
        extras = min(tokens, max(0, self._buckets["unlogged"] - self._omitted))
        self._buckets["unlogged"] -= extras
        results = min(tokens - extras, self._buckets["results"])
        self._buckets["results"] -= results
        self._results = Counter(_rescaled(self._results, self._buckets["results"]))
        if rest := tokens - extras - results:
            self._buckets = _rescaled(self._buckets, self._held() - rest)
        return tokens - extras if self._pieces else tokens

    def _held(self) -> int:
        return sum(self._buckets.values())


def _rescaled(parts: dict[_Key, int], total: int) -> dict[_Key, int]:
    return dict(zip(parts, _apportion(total, list(parts.values())), strict=True))
