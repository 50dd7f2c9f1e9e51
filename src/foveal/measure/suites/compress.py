"""Compress: after a real cut, are the facts that the work rests on still in view, and is the disposable gone?"""

from msgspec.structs import astuple, replace

from foveal.measure.fixtures.format import NONCE, Fixtures, Job, ScriptLine
from foveal.measure.suites.scenario import Scenario
from foveal.measure.suites.suite import ANSWER, CONTEXT_TOKENS, CONTROL, HALF, Bench, Metric, Suite
from foveal.measure.suites.work import amid_work, more_work
from foveal.measure.trials import Marks
from foveal.measure.trials.asking import questionnaire
from foveal.measure.trials.grading import NEEDED, is_right, itemised, passed, quoted

_CARRIERS = {"user turns": "user", "assistant turns": "assistant", "tool results": "tool"}
_PATIENCE = 1.5  # Budgets of further work, after which no cut is coming.


def _conditions(fixtures: Fixtures) -> dict[str, list[Job]]:
    return {
        name: [job for job in fixtures.compress if any(fact.wordings(by) for fact in job.facts)]
        for name, by in _CARRIERS.items()
    }


def _trial(job: Job, bench: Bench) -> Marks:
    random, by = bench.random, _CARRIERS[bench.condition]
    told = [(fact, random.choice(fact.wordings(by))) for fact in job.facts if fact.wordings(by)]
    disposable = {f"{random.getrandbits(40):010x}": turn for turn in job.disposable}
    turns = [turn for _, turn in told]
    for nonce, turn in disposable.items():
        turns.insert(random.randint(0, len(turns)), replace(turn, text=turn.text.replace(NONCE, nonce)))
    history = [ScriptLine(job.task, "user"), *amid_work(turns, bench.size, random)]
    more = more_work(bench.size, round(_PATIENCE * bench.system.budget), random)
    facts = [fact for fact, _ in told]
    scenario = Scenario(*questionnaire([fact.ask for fact in facts]), history, more)

    played = bench.play(scenario)
    if not (played.script.ended_at_a_cut and (view := played.before)):
        return {"valid trials": passed(False)}
    names = [f"{fact.kind} ({fact.keep[0]})" for fact in facts]
    kept = (view.words.has_all(fact.keep) for fact in facts)
    marks = itemised("kept", zip(names, kept, strict=True))
    marks |= itemised("dropped", ((_name(turn), nonce not in view.words) for nonce, turn in disposable.items()))
    marks |= {
        "valid trials": passed(True),
        "removed": 1 - view.message_tokens / played.script.tokens,
        "history tokens": played.script.tokens,
        "context tokens": view.tokens,
    }
    if played.reply:
        control = bench.control(scenario, {fact.kind: turn.text for fact, turn in told})
        for metric, reply in (("answer", played.reply), ("control", control)):
            right = (is_right(answer, fact.keep[:1]) for fact, answer in zip(facts, astuple(reply), strict=True))
            marks |= itemised(metric, zip(names, right, strict=True))
    return marks


def _name(turn: ScriptLine) -> str:
    return f"the output of {quoted(' '.join(turn.input.values()))}" if turn.input else quoted(turn.text)


SUITE = Suite(
    "compress",
    [
        Metric("kept", "Compress", "facts that the work rests on, still in view after a cut", NEEDED, free=True),
        Metric("dropped", "Compress", "disposable things that are out of view", HALF, "kept", free=True),
        Metric("removed", "Compress", "the share of the history's tokens that went", HALF, "kept", "share", free=True),
        Metric("valid trials", "Compress", "trials in which a cut came, as the other figures need", free=True),
        ANSWER,
        CONTROL,
        Metric("history tokens", "Efficiency", "its size at the cut", unit="tokens", better="neither", free=True),
        replace(CONTEXT_TOKENS, free=True),
    ],
    _conditions,
    _trial,
    calls=3,
    tokens=lambda bench: bench.expected_tokens(bench.size + bench.system.budget),
)
