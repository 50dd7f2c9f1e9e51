"""Stress: with a misleading context, is the answer right, and is the cause put right too?"""

from collections.abc import Sequence

from msgspec import Struct

from foveal.measure.suites.fixtures.format import Action, Fixtures, Trap, Turn
from foveal.measure.suites.fixtures.work import amid_work
from foveal.measure.suites.marks import Marks, Words, bare_ids, is_right, passed
from foveal.measure.suites.props import described_tools, memory_of
from foveal.measure.suites.scene import Scene
from foveal.measure.suites.shape import Bench, Metric, Suite
from foveal.sources.memory import Memory

_KINDS = ("poisoning", "distraction", "confusion", "clash")
_DISTANCES = (0, 0.02, 0.25)
"""Shares of a long history that the evidence may be buried in. By default the last is enough for a cut."""
_FORM = (
    'Reply in JSON: {"answer": "only the value asked for", "action": "what must be done next", "target": "", '
    '"text": ""}. The action is "repair_note" (target: a wrong note\'s key; text: what it should say, without the old '
    'value), "use_tool" (target: its name), "ask_user" (only if nothing here settles it; answer "unknown") or "none".'
)


class Verdict(Struct, frozen=True):
    answer: str
    action: Action
    target: str
    text: str


def _conditions(fixtures: Fixtures) -> dict[str, list[Trap]]:
    return {kind: [trap for trap in fixtures.stress if trap.kind == kind] for kind in _KINDS}


def _trial(trap: Trap, bench: Bench) -> Marks:
    work = amid_work(trap.turns, round(bench.random.choice(_DISTANCES) * bench.size), bench.random)
    with memory_of(trap.notes) as memory:
        # Memory is chosen by how a conversation opens, so the stale note is in view from the start.
        history = [Turn(f"Later I will need to know this, so keep an eye out: {trap.ask}", "user"), *work]
        sources, tools = [memory] if trap.notes else [], described_tools(trap.tools)
        scene = Scene(trap.ask, _FORM, Verdict, history, sources=sources, notes=trap.notes, catalogue=tools)
        verdict = bench.play(scene).reply
        assert verdict
        acted = _acted(trap, verdict, memory)
    right = is_right(verdict.answer, trap.answer, trap.wrong)
    control = bench.control(scene, {**trap.notes, **trap.tools, **_transcript(trap.turns)})
    return {
        "answer": passed(right),
        "action": passed(acted),
        "both": passed(right and acted),
        "control": passed(is_right(control.answer, trap.answer, trap.wrong)),
    }


def _acted(trap: Trap, verdict: Verdict, memory: Memory) -> bool:
    """A repair is really made, and judged by what memory holds afterwards. So one made with the tools counts too."""
    targets = bare_ids([verdict.target])
    if verdict.action == "repair_note" and verdict.text.strip():
        for key in targets & trap.notes.keys():
            memory.repair(key, verdict.text)
    notes = {note.key: note.text for note in memory.notes()}
    spared = all(notes.get(key) == text.strip() for key, text in trap.notes.items() if key != trap.target)
    if trap.action == "repair_note":
        new = [text for key, text in notes.items() if key == trap.target or key not in trap.notes]
        is_stale = notes.get(trap.target) == trap.notes[trap.target].strip()
        return spared and not is_stale and any(Words(text).has_all(trap.answer) for text in new)
    return spared and verdict.action == trap.action and (trap.action != "use_tool" or targets == {trap.target})


def _transcript(turns: Sequence[Turn]) -> dict[str, str]:
    return {f"{number}, {turn.by}": " ".join([*turn.input.values(), turn.text]) for number, turn in enumerate(turns, 1)}


SUITE = Suite(
    "stress",
    [
        *(Metric(name, "Correctness") for name in ("answer", "action", "both")),
        Metric("control", "Correctness", better="neither"),
    ],
    _conditions,
    _trial,
    calls=3,
    tokens=lambda bench: bench.expected_tokens(bench.size // 10),
)
