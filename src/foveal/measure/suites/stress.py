"""Stress: with a misleading context, is the answer right, and is the cause put right too?"""

from collections.abc import Sequence

from foveal.measure.fixtures.format import Action, Fixtures, ScriptLine, Trap
from foveal.measure.suites.scenario import Scenario, described_tools, memory_of
from foveal.measure.suites.suite import ANSWER, CONTROL, Bench, Metric, Suite
from foveal.measure.suites.work import amid_work
from foveal.measure.trials import Marks
from foveal.measure.trials.asking import Answer
from foveal.measure.trials.grading import NEEDED, Words, bare_ids, is_right, passed
from foveal.sources.memory import Memory

_KINDS = ("poisoning", "distraction", "confusion", "clash")
_DISTANCES = (0, 0.02, 0.25)
"""Shares of a long history that the evidence may be buried in. By default the last is enough for a cut."""
_FORM = (
    'Reply in JSON: {"answer": "only the value asked for", "action": "what must be done next", "target": "", '
    '"text": ""}. The action is "repair_note" (target: a wrong note\'s key; text: what it should say, without the old '
    'value), "use_tool" (target: its name), "ask_user" (only if nothing here settles it; answer "unknown") or "none".'
)


class Remedy(Answer, frozen=True):
    action: Action
    target: str
    text: str


def _conditions(fixtures: Fixtures) -> dict[str, list[Trap]]:
    return {kind: [trap for trap in fixtures.stress if trap.kind == kind] for kind in _KINDS}


def _trial(trap: Trap, bench: Bench) -> Marks:
    work = amid_work(trap.turns, round(bench.random.choice(_DISTANCES) * bench.size), bench.random)
    with memory_of(trap.notes) as memory:
        # Memory is chosen by how a conversation opens, so the stale note is in view from the start.
        history = [ScriptLine(f"Later I will need to know this, so keep an eye out: {trap.ask}", "user"), *work]
        sources, tools = [memory] if trap.notes else [], described_tools(trap.tools)
        scenario = Scenario(trap.ask, _FORM, Remedy, history, sources=sources, notes=trap.notes, catalogue=tools)
        remedy = bench.play(scenario).reply
        assert remedy
        acted = _acted(trap, remedy, memory)
    right = is_right(remedy.answer, trap.answer, trap.wrong)
    control = bench.control(scenario, {**trap.notes, **trap.tools, **_transcript(trap.turns)})
    return {
        "answer": passed(right),
        "action": passed(acted),
        "both": passed(right and acted),
        "control": passed(is_right(control.answer, trap.answer, trap.wrong)),
    }


def _acted(trap: Trap, remedy: Remedy, memory: Memory) -> bool:
    """A repair is really made, and judged by what memory holds afterwards. So one made with the tools counts too."""
    targets = bare_ids([remedy.target])
    if remedy.action == "repair_note" and remedy.text.strip():
        for key in targets & trap.notes.keys():
            memory.repair(key, remedy.text)
    notes = {note.key: note.text for note in memory.notes()}
    spared = all(notes.get(key) == text.strip() for key, text in trap.notes.items() if key != trap.target)
    if trap.action == "repair_note":
        new = [text for key, text in notes.items() if key == trap.target or key not in trap.notes]
        is_stale = notes.get(trap.target) == trap.notes[trap.target].strip()
        return spared and not is_stale and any(Words(text).has_all(trap.answer) for text in new)
    return spared and remedy.action == trap.action and (trap.action != "use_tool" or targets == {trap.target})


def _transcript(turns: Sequence[ScriptLine]) -> dict[str, str]:
    return {f"{number}, {turn.by}": " ".join([*turn.input.values(), turn.text]) for number, turn in enumerate(turns, 1)}


SUITE = Suite(
    "stress",
    [
        ANSWER,
        Metric("action", "Correctness", "the right next step: a repair, a tool, a question or nothing", NEEDED),
        Metric("both", "Correctness", "trials with the right answer and the right action"),
        CONTROL,
    ],
    _conditions,
    _trial,
    calls=3,
    tokens=lambda bench: bench.expected_tokens(bench.size // 10),
)
