"""The position, length and interference probes: find one record's value in a list.

Within a round, every condition of a probe asks about the same record, so a curve shows the condition and not the draw.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain
from random import Random

from msgspec import Struct

from foveal.agent.endpoint import Endpoint
from foveal.measure.probes.fixtures import Lookup, built_in, draw, room_in
from foveal.measure.probes.grading import HOW_TO_REPLY, REPLY_TOKENS, Marks, Sampling, Verdict, answer_to, grade
from foveal.measure.trials import Outcome, Trial, seeded
from foveal.meter.tokens import count_text
from foveal.wire.model import Usage

LENGTHS = (1, 5, 10, 25, 50, 90, 140, 280)
_LOOK_ALIKES, _DEPTHS = 25, range(1, 26, 3)
_DECOYS = (0, 3, 10, 20, 39)
_KEYS_COMPARED = 2_000


class Record(Struct, frozen=True):
    line: str
    value: str


class Case(Struct, frozen=True):
    probe: str
    x: int | None
    """The record's place, the list's length or the number of decoys. None is the control: the record alone."""
    round: int
    prompt: str
    expected: str
    neighbours: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.probe}/{'control' if self.x is None else self.x}/{self.round}"


class Curve(Struct, frozen=True):
    probe: str
    points: dict[int, Marks]
    control: Marks | None
    """None for length, whose shortest list serves."""


Layout = tuple[int | None, list[Record], int]
"""The value of x, the other records, and how many of them stand before the target."""
_Drawn = tuple[str, Record, Iterator[Layout]]


def cases(
    probes: Sequence[str], lookups: Sequence[Lookup], rounds: int, seed: int, lengths: Sequence[int] = LENGTHS
) -> list[Case]:
    """Round by round, so that a run which stops early has covered all conditions evenly."""
    makers: dict[str, Callable[[Lookup, Random], _Drawn]] = {
        "position": _position,
        "length": partial(_length, lengths),
        "interference": _interference,
    }
    found = []
    for number in range(rounds):
        for probe in probes:
            lookup, random = lookups[(seed + number) % len(lookups)], seeded(seed, probe, number)
            question = random.choice(lookup.questions)
            key, target, layouts = makers[probe](lookup, random)
            for x, others, before in layouts:
                listed = "\n".join(record.line for record in (*others[:before], target, *others[before:]))
                prompt = f"Records:\n{listed}\n\n{question.replace('{key}', key)}\n{HOW_TO_REPLY}"
                found.append(Case(probe, x, number, prompt, target.value, tuple(each.value for each in others)))
    return found


def trial_of(case: Case, sampling: Sampling) -> Trial[str]:
    def run(endpoint: Endpoint) -> str:
        return answer_to(endpoint, endpoint.body(case.prompt, max_tokens=sampling.max_tokens), sampling)

    return Trial(case.name, run, str, (case.prompt, sampling), Usage(count_text(case.prompt), REPLY_TOKENS))


def curves(asked: Sequence[Case], outcomes: Sequence[Outcome[str]]) -> list[Curve]:
    groups: dict[str, dict[int | None, list[tuple[Case, Outcome[str]]]]] = {}
    for case, outcome in zip(asked, outcomes, strict=True):
        groups.setdefault(case.probe, {}).setdefault(case.x, []).append((case, outcome))
    found = []
    for probe, conditions in groups.items():
        marks = {x: _marks(pairs) for x, pairs in conditions.items()}
        found.append(Curve(probe, {x: each for x, each in marks.items() if x is not None}, marks.get(None)))
    return found


def _marks(pairs: Sequence[tuple[Case, Outcome[str]]]) -> Marks:
    verdicts: list[Verdict] = [grade(o.value, c.expected, c.neighbours) for c, o in pairs if o.value is not None]
    return Marks(tuple(verdicts), sum(bool(outcome.error) for _, outcome in pairs))


def _position(lookup: Lookup, random: Random) -> _Drawn:
    keys = draw(lookup.key, _LOOK_ALIKES, random)
    target, *others = _records(lookup, keys, random)
    return keys[0], target, chain([(None, [], 0)], ((place, others, place - 1) for place in _DEPTHS))


def _length(lengths: Sequence[int], lookup: Lookup, random: Random) -> _Drawn:
    depth, keys = random.random(), draw(lookup.key, max(lengths), random)
    target, *others = _records(lookup, keys, random)
    return keys[0], target, ((length, others[: length - 1], int(depth * length)) for length in lengths)


def _interference(lookup: Lookup, random: Random) -> _Drawn:
    """Decoys are of the target's kind, with the keys most like its own. Other kinds fill the list to the same size."""
    most = max(_DECOYS)
    key, *pool = draw(lookup.key, max(most + 1, min(_KEYS_COMPARED, room_in(lookup.key))), random)
    pool.sort(key=lambda other: -sum(a == b for a, b in zip(key, other, strict=False)))
    target, *decoys = _records(lookup, [key, *pool[:most]], random)
    depth, fillers = random.random(), _fillers(lookup, key, target.value, sum(map(_size, decoys)), random)

    def layout(count: int) -> Layout:
        gap, sizes = sum(map(_size, decoys[count:])), [0, *accumulate(map(_size, fillers))]
        others = decoys[:count] + fillers[: min(range(len(sizes)), key=lambda taken: abs(sizes[taken] - gap))]
        random.shuffle(others)
        return count, others, round(depth * len(others))

    return key, target, chain([(None, [], 0)], map(layout, _DECOYS))


def _fillers(lookup: Lookup, key: str, value: str, tokens: int, random: Random) -> list[Record]:
    kinds, found = [each for each in built_in().lookup if each.record != lookup.record], []
    while tokens > 0:
        kind = random.choice(kinds)
        other_key = draw(kind.key, 1, random)[0]
        (record,) = _records(kind, [other_key], random)
        if other_key != key and record.value != value:
            found.append(record)
            tokens -= _size(record)
    return found


def _records(lookup: Lookup, keys: Sequence[str], random: Random) -> list[Record]:
    values = draw(lookup.value, len(keys), random)
    return [Record(lookup.line(key, value), value) for key, value in zip(keys, values, strict=True)]


def _size(record: Record) -> int:
    return count_text(f"{record.line}\n")
