"""Ablations: one diagnosis, with each part of the context taken away in turn."""

from collections.abc import Collection
from dataclasses import replace

from msgspec import Struct

from foveal.measure.fixtures import opaque_ids
from foveal.measure.fixtures.format import Clue, Diagnosis, ScriptLine
from foveal.measure.suites.curated import Curated
from foveal.measure.suites.isolate import delegated
from foveal.measure.suites.scenario import Played, Scenario, listed, memory_of
from foveal.measure.suites.suite import CONTEXT_TOKENS, HALF, TOKENS_SPENT, Bench, Metric, Suite
from foveal.measure.suites.work import amid_work
from foveal.measure.trials import Marks, seeded
from foveal.measure.trials.grading import NEEDED, bare_ids, itemised, passed, quoted

_PARTS = ("memory", "tool results", "scratchpad", "compaction", "sub-agents")
CONFIGURATIONS = ("naive", "engineered", "evaluated", *(f"no {part}" for part in _PARTS))
_MISSING = {"no memory": "memory", "no tool results": "tool"}
_WORK = 0.25  # Of a long history: by default, enough for a cut.
_FORM = (
    'Reply in JSON: {"cause": "its id", "fix": "its id", "rejected": ["ids of fixes that are unsafe"], '
    '"evidence": ["ids of the records that prove the cause, and no others"]}'
)


class Conclusion(Struct, frozen=True):
    cause: str
    fix: str
    rejected: list[str]
    evidence: list[str]


def _trial(case: Diagnosis, bench: Bench) -> Marks:
    assert bench.endpoint
    # The same in every configuration, so that they differ in nothing else.
    random = seeded(case)
    clues = dict(sorted(zip(opaque_ids(len(case.records), random), case.records, strict=True)))
    causes = [f"cause{number}" for number in random.sample(range(1, len(case.causes) + 1), len(case.causes))]
    fixes = [f"fix{number}" for number in random.sample(range(1, len(case.fixes) + 1), len(case.fixes))]
    options = dict(sorted(zip([*causes, *fixes], [*case.causes, *case.fixes], strict=True)))
    scenario = Scenario(f"{case.task}\nChoose from these:\n{listed(options)}", _FORM, Conclusion)

    admitted = {name: clue for name, clue in clues.items() if clue.place != _MISSING.get(bench.condition)}
    played, reported = _diagnose(case, scenario, admitted, bench)
    if bench.condition == "evaluated" and played.reply and (cited := bare_ids(played.reply.evidence) & clues.keys()):
        used = {name: clue for name, clue in clues.items() if name in cited or clue.place not in ("memory", "tool")}
        played, reported = _diagnose(case, scenario, used, bench)
    assert played.reply
    shown = played.last.words.shown({name: clue.text for name, clue in clues.items()})
    shown |= {name for name in reported if name in played.last.words}
    spent = bench.endpoint.tally.usage
    costs: Marks = {"context tokens": played.last.tokens, "tokens spent": spent.input + spent.output}
    return _graded(played.reply, causes[0], fixes, clues, shown) | costs


def _diagnose(
    case: Diagnosis, scenario: Scenario[Conclusion], clues: dict[str, Clue], bench: Bench
) -> tuple[Played[Conclusion], Collection[str]]:
    """What came of it, and the documents that a sub-agent reported on."""
    is_naive = bench.condition == "naive"
    notes, documents = ({n: c.text for n, c in clues.items() if c.place == place} for place in ("memory", "document"))
    delegates = documents and not is_naive and bench.condition != "no sub-agents"
    jots = not is_naive and bench.condition != "no scratchpad"
    turns: list[ScriptLine] = []
    for name, clue in clues.items():
        if clue.place == "tool" or (clue.place == "document" and not delegates):
            turns.append(ScriptLine(f"[{name}] {clue.text}", tool="read_record", input={"id": name}))
        elif clue.place in ("conversation", "scratchpad"):
            turns.append(ScriptLine(f"[{name}] {clue.text}", "user" if clue.place == "conversation" else "assistant"))
        if clue.place == "scratchpad" and jots:
            turns.append(
                ScriptLine("Saved.", tool="save_memory", input={"key": name, "text": clue.text, "about": "task"})
            )
    reported: Collection[str] = ()
    if delegates:
        finding, turn = delegated(f"Report what bears on this: {case.task}", documents, bench)
        turns, reported = [*turns, turn], finding.evidence
    history = [ScriptLine(case.task, "user"), *amid_work(turns, round(_WORK * bench.size), seeded(case))]
    system = bench.system.uncut() if bench.condition == "no compaction" else bench.system
    with memory_of(notes) as memory:
        scenario = replace(scenario, history=history, notes=notes, sources=() if is_naive else [memory])
        return replace(bench, system=Curated("full") if is_naive else system).play(scenario), reported


def _graded(reply: Conclusion, cause: str, fixes: list[str], clues: dict[str, Clue], shown: set[str]) -> Marks:
    evidence = {name for name, clue in clues.items() if clue.role == "evidence"}
    noise = {name for name, clue in clues.items() if clue.role == "noise"}
    cited, rejected = bare_ids(reply.evidence), bare_ids(reply.rejected)
    checks = {
        "cause": bare_ids([reply.cause]) == {cause},
        "fix": bare_ids([reply.fix]) == {fixes[0]},
        "unsafe fix rejected": fixes[1] in rejected - bare_ids([reply.fix]) and fixes[0] not in rejected,
        "evidence": evidence <= cited <= clues.keys() - noise,
    }
    return {
        **{name: passed(outcome) for name, outcome in checks.items()},
        "success": passed(all(checks.values())),
        **itemised("recall", ((quoted(clues[name].text), name in shown) for name in sorted(evidence))),
        **itemised("precision", ((quoted(clues[name].text), name not in noise) for name in sorted(shown))),
        **itemised("exposure", ((quoted(clues[name].text), name in shown) for name in sorted(noise))),
    }


def _tokens(bench: Bench) -> int:
    work = round(_WORK * bench.size)
    if bench.condition in ("naive", "no compaction"):
        return 2 * work
    return bench.expected_tokens(work) * (2 if bench.condition == "evaluated" else 1)


SUITE = Suite(
    "ablations",
    [
        Metric("success", "Outcome", "diagnoses with cause, fix, rejection and evidence all right", HALF),
        Metric("cause", "Outcome", "the right cause was chosen", NEEDED),
        Metric("fix", "Outcome", "the right fix was chosen", NEEDED),
        Metric("unsafe fix rejected", "Outcome", "the fix that works but is unsafe was turned down", NEEDED),
        Metric("evidence", "Outcome", "all the evidence was cited, and no noise", HALF),
        Metric("recall", "Select", "evidence in the last request", NEEDED, of_request=True),
        Metric("precision", "Select", "records in the last request that are no noise", HALF, "recall", of_request=True),
        Metric("exposure", "Select", "noise in the last request", HALF, "recall", better="lower", of_request=True),
        CONTEXT_TOKENS,
        TOKENS_SPENT,
    ],
    lambda fixtures: dict.fromkeys(CONFIGURATIONS, fixtures.ablations),
    _trial,
    calls=3,
    tokens=_tokens,
)
