"""Tool calls paired with their results. One that several recordings share is one exchange, paid for in each."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from foveal.lazy import cached_property
from foveal.measure.report.pieces import NO_TOOL
from foveal.measure.report.timeline import Timeline, Track
from foveal.measure.report.values import Cost
from foveal.signals.actions import Action
from foveal.signals.segments import Segment, segments_of
from foveal.signals.speakers import read_result
from foveal.wire.fields import to_json
from foveal.wire.model import Call, Message, Result, Text

_WORD = re.compile(r"[\w-]+")
_DEEP_FOLDERS = re.compile(r"(?<!\S)/(?:[^\s/]+/){3,}(?=[^\s/]+/[^\s/])")  # A path is known by its end.
_FIGURE = re.compile(r"-?[\d.]+|true|false|null|\[\]|\{\}")
_SUBJECT_LENGTH = 300
_UNFRAMED = Action("reads")  # What a read shows is not searched for the client's wordings, which takes long.


class Occurrence(Struct, frozen=True):
    """The pieces that hold a call and its result."""

    track: Track
    call: int
    result: int

    @property
    def arrival(self) -> int:
        return self.track.arrival(self.result)


class Exchange(Struct, dict=True):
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
        """It takes a search of the text, so ask last."""
        return bool(self.answer.failure)

    @cached_property
    def output(self) -> str:
        """Without what the client put around it, which differs from run to run."""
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


def exchanges_in(timeline: Timeline) -> list[Exchange]:
    """In the order they were made."""
    found: dict[tuple[Call, str, int], Exchange] = {}
    for track in sorted(timeline.tracks, key=lambda track: track.steps[0].number):
        seen: Counter[tuple[Call, str]] = Counter()  # Some clients give every call the same id.
        for call, result, place in _pairs(track):
            seen[call, result.text] += 1
            key = (call, result.text, seen[call, result.text])
            found.setdefault(key, Exchange(call, result, [])).places.append(place)
    return sorted(found.values(), key=lambda exchange: exchange.number)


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
