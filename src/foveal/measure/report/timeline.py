"""A log's model calls and tool calls in order, and what it cost to keep each piece of the history in view.

A *track* is one recording, and a *step* is one of its model calls. A step's *position* counts from 0 within its track,
and its *number* from 1 within the whole log. `profile.py` makes the tracks.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from foveal.lazy import cached_property
from foveal.logs.recording import RecordedCall, Recording, price_of
from foveal.measure.replay.values import Cost
from foveal.measure.report.calls import Period
from foveal.measure.report.pieces import NO_TOOL, Bucket, Piece
from foveal.measure.report.values import Cut
from foveal.signals.actions import Action
from foveal.signals.segments import Segment, segments_of
from foveal.signals.speakers import read_result
from foveal.traces.records import CallTrace
from foveal.wire.fields import to_json
from foveal.wire.model import Call, Message, Result, Text, Usage

_MESSAGE = attrgetter("message")
_WORD = re.compile(r"[\w-]+")
_DEEP_FOLDERS = re.compile(r"(?<!\S)/(?:[^\s/]+/){3,}(?=[^\s/]+/[^\s/])")  # A path is known by its end.
_FIGURE = re.compile(r"-?[\d.]+|true|false|null|\[\]|\{\}")
_SUBJECT_LENGTH = 300
_UNFRAMED = Action("reads")  # What a read shows is not searched for the client's wordings, which takes long.


def was_cut(trace: CallTrace | None) -> bool:
    """Whether Foveal cut the history on this call, and did not merely observe."""
    return bool(trace and trace.cut and not trace.observed)


def recalls_in(trace: CallTrace) -> int:
    """Foveal answers other tools too, such as those of its memory."""
    return sum(use.name.removeprefix("foveal_") == "recall" for use in trace.recalls)


class CallStep(Struct, dict=True):
    """One model call: what its prompt held, its place in the log, and its prices."""

    track: "Track"
    call: RecordedCall
    usage: Usage
    """As reported, or else an estimate."""
    buckets: dict[Bucket, int]
    results: dict[str, int]
    """The `results` bucket, by tool."""
    cut: Cut | None
    end: int = 0
    """`pieces[:end]` had arrived."""
    reasoning_from: int = 0
    """The provider no longer read reasoning that came before this piece."""
    cleared: int = 0
    """Tokens that have vanished from the history with no trace in the log."""
    arrived: dict[str, int] = {}
    """The results that are new on this call, by tool. Only for a trace without text, which has no pieces."""
    number: int = 0
    previous: "CallStep | None" = None
    """The call that this one continues."""
    is_exact: bool = False
    """A counting endpoint gave the buckets."""
    cache_break: str | None = None
    """The cause."""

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
        """Dollars for a prompt token that the cache did not serve."""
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
    """One recording's pieces and calls."""

    def __init__(self, recording: Recording, pieces: list[Piece]) -> None:
        self.recording, self.pieces = recording, pieces
        self.sizes: list[int] = []  # Of each piece, in the model's tokens.
        self.steps: list[CallStep] = []
        self.compacted_from: Track | None = None
        self.opening = next((piece.text for piece in pieces if piece.bucket in ("user", "summary")), "")

    def narrow(self, period: Period) -> None:
        """Drops the calls outside the period. Only for use before any figure is asked for."""
        steps = [step for step in self.steps if period.holds(self.recording, step.call)]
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

    def piece_at(self, message: int) -> int:
        """The index of the first piece in that message or after it."""
        return bisect_left(self.pieces, message, key=_MESSAGE)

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


class Occurrence(Struct, frozen=True):
    """The indexes of the pieces that hold a tool call and its result in one track."""

    track: Track
    call: int
    result: int

    @property
    def arrival(self) -> int:
        return self.track.arrival(self.result)


class Exchange(Struct, dict=True):
    """A tool call with its result. One that several recordings share is one exchange, paid for in each."""

    call: Call
    result: Result
    places: list[Occurrence]
    """The first is where it was made."""

    @cached_property
    def asked(self) -> Segment:
        return segments_of(Message("assistant", (self.call,)), 0, 0, lambda _: None)[0]

    @cached_property
    def answer(self) -> Segment:
        return segments_of(Message("tool", (self.result,)), 1, 0, lambda _: self.asked)[0]

    @property
    def failed(self) -> bool:
        """This searches the whole text, so put it last in a condition."""
        return bool(self.answer.failure)

    @cached_property
    def output(self) -> str:
        """The result without what the client put around it, which differs from run to run."""
        text = self.result.text
        start, end = read_result(text, "", failed=False, action=_UNFRAMED).body
        return text[start:end].strip() or text

    @property
    def subject(self) -> str:
        """What the call was about, which is nearly always its first argument in words: a path, a command, a query."""
        words = [value for _, value in self.asked.arguments if not _FIGURE.fullmatch(value)] or [self.call.arguments]
        # A single word, such as `view`, says too little by itself.
        subject = " ".join(words[: 2 if _WORD.fullmatch(words[0]) else 1])[:_SUBJECT_LENGTH]
        return _DEEP_FOLDERS.sub("…/", subject)

    @property
    def track(self) -> Track:
        return self.places[0].track

    @property
    def number(self) -> int:
        """The first model call to see the result, or the last if none did."""
        steps = self.track.steps
        return steps[min(self.places[0].arrival, len(steps) - 1)].number

    @property
    def argument_tokens(self) -> int:
        return self.track.sizes[self.places[0].call]

    @property
    def result_tokens(self) -> int:
        return self.track.sizes[self.places[0].result]

    def carrying_cost(self, tokens: int, skip: int = 0) -> Cost:
        return sum((place.track.carrying_cost(place.arrival, tokens, skip) for place in self.places), Cost())

    def extra_call(self) -> Cost:
        """The cost of the model call that read the result, shared with the results that arrived beside it."""
        steps, at = self.track.steps, self.places[0].arrival
        if at == len(steps):
            return Cost()
        arrived = self.track.pieces[steps[at - 1].end if at else 0 : steps[at].end]
        return steps[at].whole(among=sum(piece.bucket == "results" for piece in arrived))

    def waste(self) -> Cost:
        """The cost of an attempt that achieved nothing: the extra call, and its room in every later prompt."""
        return self.extra_call() + self.carrying_cost(self.argument_tokens + self.result_tokens, skip=1)


class Timeline:
    """The main agent's calls come first and then each sub-agent's, so that an agent's calls have adjacent numbers."""

    def __init__(self, tracks: Sequence[Track], recordings: Sequence[Recording], period: Period) -> None:
        """The period's calls keep the numbers that they have in the whole log, and their links to earlier calls."""
        agents: defaultdict[str, list[Track]] = defaultdict(list)
        for track in tracks:
            agents[track.recording.agent].append(track)
        for number, step in enumerate(chain(*(_linked(_in_order(each)) for each in agents.values())), 1):
            step.number = number
        for track in tracks:
            track.narrow(period)
        self.recordings = period.of(recordings)  # As they were read, with the calls that were not billed.
        self.tracks = [track for track in tracks if track.steps]
        self.steps = sorted((step for track in tracks for step in track.steps), key=attrgetter("number"))
        self.main = [step for step in self.steps if step.track.recording.agent == self.steps[0].track.recording.agent]

    @cached_property
    def exchanges(self) -> list[Exchange]:
        """In the order they were made."""
        found: dict[tuple[Call, str, int], Exchange] = {}
        for track in sorted(self.tracks, key=lambda track: track.steps[0].number):
            seen: Counter[tuple[Call, str]] = Counter()  # Some clients give every call the same id.
            for call, result, place in _pairs(track):
                seen[call, result.text] += 1
                key = (call, result.text, seen[call, result.text])
                found.setdefault(key, Exchange(call, result, [])).places.append(place)
        return sorted(found.values(), key=lambda exchange: exchange.number)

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


def _pairs(track: Track) -> Iterator[tuple[Call, Result, Occurrence]]:
    waiting: dict[str, tuple[Call, int]] = {}
    for index, piece in enumerate(track.pieces):
        if isinstance(piece.part, Call):
            waiting[piece.part.id] = piece.part, index
        elif isinstance(piece.part, Result) and piece.part.call_id in waiting:
            call, at = waiting.pop(piece.part.call_id)
            yield call, piece.part, Occurrence(track, at, index)
        elif isinstance(piece.part, Text) and piece.bucket == "results" and index:
            # An agent with a text protocol ends its reply with the command, in a fenced block.
            command = track.pieces[index - 1].text.rstrip("`\n ").rpartition("```")[2].partition("\n")[2]
            call = Call("", NO_TOOL, to_json({"command": command}))
            yield call, Result("", piece.text), Occurrence(track, index - 1, index)
