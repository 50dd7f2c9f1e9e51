"""Isolate: does a sub-agent get just what it needs, and does bulk stay out of the parent's context?"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from foveal.agent.subagents import Finding, SubAgents
from foveal.measure.fixtures import each_question, opaque_ids
from foveal.measure.fixtures.format import Corpus, Line, Question
from foveal.measure.suites.marks import Marks, bare_ids, overlap, passed
from foveal.measure.suites.scene import Scene, finished, listed
from foveal.measure.suites.select import answer_marks
from foveal.measure.suites.shape import CITED, Bench, Cited, Metric, Suite
from foveal.measure.suites.work import log_lines
from foveal.sources.artifacts import Artifacts

_LONGEST_BRIEF = 500
_LOG, _LINES_A_TOKEN = "export.log", 0.005  # It has about a tenth of a long history's tokens.
_FORM = (
    "Delegate this to a sub-agent that sees only your brief and the records that you choose. Reply in JSON: "
    f'{{"brief": "its task, in under {_LONGEST_BRIEF} characters", "records": ["ids of just what it needs"]}}'
)
_HANDOFF, _ARTIFACT = ("handoff",), ("artifact",)


class Handoff(Struct, frozen=True):
    brief: str
    records: list[str]


def delegated(task: str, records: Mapping[str, str], bench: Bench) -> tuple[Finding, Line]:
    """A real sub-agent's finding, and the turn that brings it to the parent."""
    assert bench.endpoint
    helpers = SubAgents(bench.endpoint, records, budget=bench.system.budget, max_tokens=bench.max_tokens)
    finding = helpers.run(task, list(records))
    finished(finding.run)
    return finding, Line(str(finding), tool="delegate", input={"task": task})


def _trial(corpus: Corpus, bench: Bench) -> Marks:
    names = dict(zip(corpus.records, opaque_ids(len(corpus.records), bench.random), strict=True))
    records = dict(sorted((names[name], text) for name, text in corpus.records.items()))
    (question,) = corpus.questions
    question = Question(question.ask, tuple(names[name] for name in question.needs), question.answer, question.wrong)
    scene = Scene(question.ask, CITED, Cited)
    marks, reply = (_handoff if bench.condition == "handoff" else _artifact)(scene, records, question, bench)
    return marks | answer_marks(scene, records, question, reply, bench) if reply else marks


def _handoff(
    scene: Scene[Cited], records: dict[str, str], question: Question, bench: Bench
) -> tuple[Marks, Cited | None]:
    titles = listed({name: text.strip().partition("\n")[0] for name, text in records.items()})
    request = f"Records on file:\n{titles}\n\n{question.ask}"
    handoff = bench.play(Scene(request, _FORM, Handoff)).reply
    assert handoff
    chosen = bare_ids(handoff.records)
    finding, turn = delegated(handoff.brief, {name: records[name] for name in records if name in chosen}, bench)
    played = bench.play(replace(scene, history=[Line(request, "user"), turn]))
    marks: Marks = {
        **overlap("handoff", chosen, question.needs),
        "short brief": passed(0 < len(handoff.brief.strip()) < _LONGEST_BRIEF),
        "exposure": len(played.last.words.shown(records)) / len(records),
        "context tokens": played.last.tokens,
        "sub-agent tokens": finding.run.tally.usage.input + finding.run.tally.usage.output,
    }
    return marks, played.reply


def _artifact(scene: Scene[Cited], records: dict[str, str], _: Question, bench: Bench) -> tuple[Marks, Cited | None]:
    lines = [f"[{name}] {' '.join(text.split())}" for name, text in records.items()]
    lines += log_lines(bench.random, round(_LINES_A_TOKEN * bench.size))
    bench.random.shuffle(lines)
    with TemporaryDirectory() as folder:
        (path := Path(folder, _LOG)).write_text(text := "\n".join(lines), encoding="utf-8")
        question = f"{scene.question} It is in {_LOG}."
        played = bench.play(replace(scene, question=question, sources=[Artifacts(path)], bulk={_LOG: text}))
    exposure = sum(line in played.last.words for line in lines) / len(lines)
    opening = sum(line in played.opening.words for line in lines) / len(lines)
    return {"exposure at first": opening, "exposure": exposure, "context tokens": played.last.tokens}, played.reply


SUITE = Suite(
    "isolate",
    [
        Metric("handoff recall", "Isolate", only=_HANDOFF),
        Metric("handoff precision", "Isolate", only=_HANDOFF),
        Metric("short brief", "Isolate", only=_HANDOFF),
        Metric("exposure at first", "Isolate", "share", "lower", needs_model=False, only=_ARTIFACT),
        Metric("exposure", "Isolate", "share", "lower"),
        Metric("answer", "Correctness"),
        Metric("control", "Correctness", better="neither"),
        Metric("context tokens", "Efficiency", "tokens", "lower"),
        Metric("sub-agent tokens", "Efficiency", "tokens", "lower", only=_HANDOFF),
    ],
    lambda fixtures: dict.fromkeys((*_HANDOFF, *_ARTIFACT), each_question(fixtures.isolate)),
    _trial,
    calls=4,
    tokens=lambda bench: 3_000 if bench.system.selects or bench.condition == "handoff" else bench.size // 8,
)
