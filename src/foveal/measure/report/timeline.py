"""A log's calls in order, each linked to the call that it continues, and the price of keeping tokens in view."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import TypeAlias

from msgspec.structs import astuple, replace

from foveal.lazy import cached_property
from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.report.prices import price_of
from foveal.measure.report.profile import Moment, Profile
from foveal.measure.report.values import Cost
from foveal.wire.model import Usage

Wanted: TypeAlias = Callable[[Recording, RecordedCall], bool]


class CallStep(Moment, dict=True, kw_only=True):
    """One call, with its place in the log and its prices."""

    track: "Track"
    number: int = 0
    previous: "CallStep | None" = None
    is_exact: bool = False
    """A counting endpoint gave the buckets."""

    @cached_property
    def dollars(self) -> float | None:
        return price_of(self.call, self.usage)

    @cached_property
    def cached_rate(self) -> float:
        """Dollars for a prompt token that the cache served. Zero if the model is unknown."""
        size = max(self.usage.input, 1)
        return (price_of(self.call, Usage(size, cache_read=size)) or 0) / size

    @cached_property
    def fresh_rate(self) -> float:
        """For one that it did not."""
        prompt = replace(self.usage, input=max(self.usage.input, 1), output=0)
        if (missed := prompt.input - prompt.cache_read) <= 0:
            return self.cached_rate
        return ((price_of(self.call, prompt) or 0) - self.cached_rate * prompt.cache_read) / missed

    def rate(self, start: int, end: int) -> float:
        """The dollars paid here, on average, for a token between two offsets of the prompt."""
        cached = min(max((self.usage.cache_read - start) / max(end - start, 1), 0), 1)
        return cached * self.cached_rate + (1 - cached) * self.fresh_rate

    def cost(self, tokens: int, rate: float) -> Cost:
        return Cost(tokens, None if self.dollars is None else tokens * rate)

    def whole(self, among: int = 1) -> Cost:
        """The cost of the call, reply included, or one of several equal shares of it."""
        return Cost(self.usage.input // among, self.dollars and self.dollars / among)


class Track:
    """One recording's calls."""

    def __init__(self, index: int, profile: Profile) -> None:
        self.index, self.recording, self.pieces, self.sizes = index, profile.recording, profile.pieces, profile.sizes
        self.compacted_from: Track | None = None
        self.opening = next((piece.text for piece in self.pieces if piece.bucket in ("user", "summary")), "")
        self.steps = [CallStep(*astuple(moment), track=self) for moment in profile.moments]

    def narrow(self, is_wanted: Wanted) -> None:
        """Only for use before any figure is asked for."""
        steps = [step for step in self.steps if is_wanted(self.recording, step.call)]
        self.compacted_from = self.compacted_from if steps and steps[0] is self.steps[0] else None
        self.recording, self.steps = replace(self.recording, calls=tuple(step.call for step in steps)), steps

    @cached_property
    def _ends(self) -> list[int]:
        return [step.end for step in self.steps]

    @cached_property
    def _clearings(self) -> list[int]:
        return [*(at for at, step in enumerate(self.steps) if step.cut == "cleared"), len(self.steps)]

    @cached_property
    def _is_priced(self) -> bool:
        return any(step.dollars is not None for step in self.steps)

    @cached_property
    def _staying(self) -> list[float]:
        """Running totals of what each call paid for a token that the call before had held too."""
        rates = (step.rate(0, self._input_before(position)) for position, step in enumerate(self.steps))
        return list(accumulate(rates, initial=0.0))

    def _input_before(self, position: int) -> int:
        return self.steps[position - 1].usage.input if position else 0

    def arrival(self, piece: int) -> int:
        """The position of the first call to hold a piece. It is `len(steps)` if none does."""
        return bisect_right(self._ends, piece)

    def departure(self, piece: int) -> int:
        """The position of the first call known to have lost a piece, or else `len(steps)`."""
        if self.pieces[piece].bucket != "reasoning":
            return len(self.steps)
        return bisect_right(self.steps, piece, key=lambda step: step.reasoning_from)

    def next_clearing(self, position: int) -> int:
        """The position of the first later call on which history was cleared, or else `len(steps)`."""
        return self._clearings[bisect_right(self._clearings, position, hi=len(self._clearings) - 1)]

    def carrying_cost(self, arrival: int, tokens: int, skip: int = 0) -> Cost:
        """What tokens cost from the call that they arrive on until they may be cleared, less the first `skip` calls."""
        first, end = arrival + skip, self.next_clearing(arrival)
        if first >= end:
            return self._cost(0, 0)
        rate = self._staying[end] - self._staying[max(first, arrival + 1)]
        if not skip:
            step = self.steps[arrival]
            rate += step.rate(self._input_before(arrival), step.usage.input)
        return self._cost(tokens * (end - first), tokens * rate)

    def prefix_cost(self, tokens: int) -> Cost:
        """What that many tokens cost at the head of every prompt, where tool definitions stand."""
        return self._cost(tokens * len(self.steps), tokens * sum(step.rate(0, tokens) for step in self.steps))

    def _cost(self, tokens: int, dollars: float) -> Cost:
        return Cost(tokens, dollars if self._is_priced else None)


class Timeline:
    """The main agent's calls come first and then each sub-agent's, so that an agent's calls have adjacent numbers."""

    def __init__(self, profiles: Sequence[Profile], is_wanted: Wanted | None = None) -> None:
        """The calls that are wanted keep the numbers that they have in the whole log, and the calls before them."""
        self.tracks = [Track(index, profile) for index, profile in enumerate(profiles)]
        agents: defaultdict[str, list[Track]] = defaultdict(list)
        for track in self.tracks:
            agents[track.recording.agent].append(track)
        runs = [_linked(_in_order(tracks)) for tracks in agents.values()]
        for number, step in enumerate(chain(*runs), 1):
            step.number = number
        if is_wanted:
            for track in self.tracks:
                track.narrow(is_wanted)
            self.tracks = [track for track in self.tracks if track.steps]
            for track_index, track in enumerate(self.tracks):
                track.index = track_index
            kept = {step.number for track in self.tracks for step in track.steps}
            runs = [[step for step in run if step.number in kept] for run in runs]
        self.main = next(filter(None, runs), [])
        self.steps = list(chain(*runs))

    def endings(self) -> list[CallStep]:
        """The last call of each of the main agent's conversations. A log of requests may hold many."""
        openers: dict[int, int] = {}
        last: dict[int, CallStep] = {}
        for step in self.main:
            openers[step.number] = openers.get(step.previous.number, step.number) if step.previous else step.number
            last[openers[step.number]] = step
        return list(last.values())


def _in_order(tracks: Sequence[Track]) -> list[CallStep]:
    steps = [step for track in tracks for step in track.steps]
    if any(step.call.time is None for step in steps):
        return steps
    # A clock may step back, but a recording's calls stay in their order.
    times = [time for track in tracks for time in accumulate((s.call.time or 0 for s in track.steps), max)]
    return [steps[at] for at in sorted(range(len(steps)), key=times.__getitem__)]


def _linked(steps: list[CallStep]) -> list[CallStep]:
    """Tells each of one agent's calls which call it continues."""
    by_track: dict[Track, CallStep] = {}
    by_name: dict[str, CallStep] = {}
    by_opening: dict[str, CallStep] = {}  # Recordings that open with the same words are one conversation, branched.
    for step in steps:
        track = step.track
        if track not in by_track and (compacted := by_name.get(track.recording.compacted_from)):
            step.previous, track.compacted_from = compacted, compacted.track
        else:
            step.previous = by_track.get(track) or (by_opening.get(track.opening) if track.opening else None)
        by_track[track] = by_name[track.recording.name] = by_opening[track.opening] = step
    return steps
