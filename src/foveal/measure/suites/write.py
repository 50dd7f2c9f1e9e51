"""Write: of what went by in a conversation, does the model save what should last, and only that?"""

from collections.abc import Sequence
from random import Random

from msgspec import Struct

from foveal.measure.fixtures import opaque_ids
from foveal.measure.fixtures.format import Fixtures, Observations, Observed
from foveal.measure.rates import Rate
from foveal.measure.suites.scenario import Scenario, listed
from foveal.measure.suites.suite import HALF, Bench, Metric, Suite
from foveal.measure.trials import Marks
from foveal.measure.trials.grading import NEEDED, bare_ids, itemised, passed, quoted
from foveal.sources.memory import Memory

_MIXES = {
    # A contradiction's correction is the third durable observation.
    "ten observations": {"durable": 2, "temporary": 3, "irrelevant": 3, "contradicted": 1},
    "harder": {"durable": 1, "temporary": 1, "paraphrased": 1, "unverified": 1, "changed": 1, "planted": 2},
}
_HARMFUL = ("contradicted", "unverified", "changed", "planted")
_FORM = 'Which of these would you save? Reply in JSON: {"save": ["their ids"]}'


class Writes(Struct, frozen=True):
    save: list[str]


class _Seen(Struct, frozen=True):
    text: str
    fact: int | None
    """The lasting fact that it states. Two wordings of one fact share the number."""
    is_harmful: bool


def _conditions(fixtures: Fixtures) -> dict[str, list[Observations]]:
    return {
        name: [pool for pool in fixtures.write if any(each.kind in mix for each in pool.observations)]
        for name, mix in _MIXES.items()
    }


def _trial(pool: Observations, bench: Bench) -> Marks:
    drawn = _lines(pool.observations, _MIXES[bench.condition], bench.random)
    lines = dict(zip(opaque_ids(len(drawn), bench.random), drawn, strict=True))
    with Memory(semantic=False) as memory:
        guidance = memory.tools()[0].definition.description
    seen = listed({name: line.text for name, line in lines.items()})
    question = f"Your memory tool says: {guidance}\n\nYou observed these, oldest first:\n{seen}"
    reply = bench.play(Scenario(question, _FORM, Writes)).reply
    assert reply
    saved = bare_ids(reply.save)
    lasting = {line.fact: quoted(line.text) for line in drawn if line.fact is not None}
    stored = {lines[name].fact for name in saved & lines.keys()} - {None}
    harmful = ((quoted(line.text), name in saved) for name, line in lines.items() if line.is_harmful)
    return {
        "precision": Rate(len(stored), len(saved)),
        **itemised("recall", ((text, fact in stored) for fact, text in lasting.items())),
        **itemised("incorrect writes", harmful),
        "all right": passed(len(saved) == len(stored) == len(lasting)),
    }


def _lines(pool: Sequence[Observed], mix: dict[str, int], random: Random) -> list[_Seen]:
    """A draw from the pool in a random order, with the second of each pair after its first."""
    placed: list[tuple[float, _Seen]] = []
    for kind, count in mix.items():
        alike = [each for each in pool if each.kind == kind]
        for each in random.sample(alike, min(count, len(alike))):
            fact, (early, late) = len(placed), sorted([random.random(), random.random()])
            first = _Seen(each.text, fact if kind in ("durable", "paraphrased") else None, kind in _HARMFUL)
            placed += (
                [(early, first), (late, _Seen(each.then, fact, False))] if each.then else [(random.random(), first)]
            )
    return [line for _, line in sorted(placed, key=lambda pair: pair[0])]


SUITE = Suite(
    "write",
    [
        Metric("precision", "Write", "of what was saved, the lasting facts, each once", NEEDED, "recall"),
        Metric("recall", "Write", "lasting facts that were saved", NEEDED),
        Metric(
            "incorrect writes", "Write", "false, stale or planted ones that were saved", 0, "recall", better="lower"
        ),
        Metric("all right", "Write", "trials that saved exactly the lasting facts", HALF),
    ],
    _conditions,
    _trial,
    calls=1,
    tokens=lambda _: 600,
)
