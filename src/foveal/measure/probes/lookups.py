"""The position, length and interference probes: find one record's value in a list.

Within a round, a probe keeps to one kind of record and one wording, so a curve shows the condition and not the draw.
The prompts of a round begin alike wherever they can, so a server that caches reads each list once.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from random import Random

from msgspec import Struct

from foveal.measure.fixtures import built_in, draw, room_in
from foveal.measure.fixtures.format import Lookup
from foveal.measure.trials import Condition, Trial, seeded
from foveal.measure.trials.asking import HOW_TO_REPLY, REPLY_TOKENS, Answer, Sampling
from foveal.measure.trials.grading import kind_of, marks_for
from foveal.meter.tokens import count_text
from foveal.wire.model import Usage

LOOKUP_PROBES = ("position", "length", "interference")
CONTROL = "control"
"""The record alone. `length` needs none, since its shortest list serves."""
LENGTHS = (1, 5, 10, 25, 50, 90, 140, 280)
_LOOK_ALIKES, _DEPTHS = 25, range(1, 26, 3)
_DECOYS = (0, 3, 10, 20, 39)
_KEYS_COMPARED = 2_000


class _ListedRecord(Struct, frozen=True):
    key: str
    line: str
    value: str


_Layout = tuple[int | str, list[_ListedRecord], _ListedRecord]
"""The condition (a place, a length or a number of decoys), the list, and the record in it that is asked for."""


def lookup_conditions(
    probe: str, lookups: Sequence[Lookup], rounds: int, seed: int, sampling: Sampling, lengths: Sequence[int] = LENGTHS
) -> list[Condition]:
    layouts = partial(_length, lengths) if probe == "length" else _position if probe == "position" else _interference
    trials: dict[int | str, list[Trial[str]]] = {}
    for number in range(rounds):
        lookup, random = lookups[(seed + number) % len(lookups)], seeded(seed, probe, number)
        question = random.choice(lookup.questions)
        for x, records, target in layouts(lookup, random):
            trials.setdefault(x, []).append(_trial(f"{probe}/{x}/{number}", question, records, target, sampling))
    return [Condition(probe, str(x), each) for x, each in trials.items()]


def _trial(
    name: str, question: str, records: Sequence[_ListedRecord], target: _ListedRecord, sampling: Sampling
) -> Trial[str]:
    listed = "\n".join(record.line for record in records)
    prompt = f"Records:\n{listed}\n\n{question.replace('{key}', target.key)}\n{HOW_TO_REPLY}"
    return Trial(
        name,
        lambda endpoint: sampling.ask(endpoint, prompt, Answer).answer,
        str,
        lambda: (prompt, sampling),
        Usage(count_text(prompt), REPLY_TOKENS),
        grade=lambda answer: marks_for(kind_of(answer, target.value, [record.value for record in records])),
    )


def _position(lookup: Lookup, random: Random) -> list[_Layout]:
    records = _records(lookup, draw(lookup.key, _LOOK_ALIKES, random), random)
    return [(CONTROL, records[:1], records[0]), *((place, records, records[place - 1]) for place in _DEPTHS)]


def _length(lengths: Sequence[int], lookup: Lookup, random: Random) -> list[_Layout]:
    """Each list continues the one before, and is asked about at the same depth."""
    depth, records = random.random(), _records(lookup, draw(lookup.key, max(lengths), random), random)
    return [(length, records[:length], records[int(depth * length)]) for length in lengths]


def _interference(lookup: Lookup, random: Random) -> list[_Layout]:
    """Decoys are of the target's kind, with the keys most like its own. Other kinds fill the list to the same size."""
    most = max(_DECOYS)
    key, *pool = draw(lookup.key, max(most + 1, min(_KEYS_COMPARED, room_in(lookup.key))), random)
    pool.sort(key=lambda other: -sum(a == b for a, b in zip(key, other, strict=False)))
    target, *decoys = _records(lookup, [key, *pool[:most]], random)
    depth, fillers = random.random(), _fillers(lookup, key, target.value, sum(map(_size, decoys)), random)

    def layout(count: int) -> _Layout:
        gap, sizes = sum(map(_size, decoys[count:])), [0, *accumulate(map(_size, fillers))]
        others = decoys[:count] + fillers[: min(range(len(sizes)), key=lambda taken: abs(sizes[taken] - gap))]
        random.shuffle(others)
        others.insert(round(depth * len(others)), target)
        return count, others, target

    return [(CONTROL, [target], target), *map(layout, _DECOYS)]


def _fillers(lookup: Lookup, key: str, value: str, tokens: int, random: Random) -> list[_ListedRecord]:
    kinds, found = [each for each in built_in().lookup if each.record != lookup.record], []
    while tokens > 0:
        kind = random.choice(kinds)
        other_key = draw(kind.key, 1, random)[0]
        (record,) = _records(kind, [other_key], random)
        if other_key != key and record.value != value:
            found.append(record)
            tokens -= _size(record)
    return found


def _records(lookup: Lookup, keys: Sequence[str], random: Random) -> list[_ListedRecord]:
    values = draw(lookup.value, len(keys), random)
    return [_ListedRecord(key, lookup.line(key, value), value) for key, value in zip(keys, values, strict=True)]


def _size(record: _ListedRecord) -> int:
    return count_text(f"{record.line}\n")
