"""Isolate: does a sub-agent get just what it needs, and does bulk stay out of the parent's context?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct, structs

from foveal.agent.subagents import Finding, SubAgents
from foveal.measure.fixtures import each_question, opaque_ids
from foveal.measure.fixtures.format import RecordSet, ScriptLine
from foveal.measure.suites.scenario import Played, Scenario, finished, listed
from foveal.measure.suites.select import answer_marks
from foveal.measure.suites.suite import (
    ANSWER,
    CITED,
    CONTEXT_TOKENS,
    CONTROL,
    TOKENS_SPENT,
    Bench,
    Cited,
    Metric,
    Suite,
    stage_metrics,
)
from foveal.measure.suites.work import log_lines
from foveal.measure.trials import Marks
from foveal.measure.trials.grading import NEEDED, bare_ids, overlap, passed, quoted
from foveal.sources.artifacts import Artifacts

_LONGEST_BRIEF, _LITTLE = 500, 0.1
_LOG, _LINES_A_TOKEN = "export.log", 0.005  # It has about a tenth of a long history's tokens.
_FORM = (
    "Delegate this to a sub-agent that sees only your brief and the records that you choose. Reply in JSON: "
    f'{{"brief": "its task, in under {_LONGEST_BRIEF} characters", "records": ["ids of just what it needs"]}}'
)


class Handoff(Struct, frozen=True):
    brief: str
    records: list[str]


def delegated(task: str, records: Mapping[str, str], bench: Bench) -> tuple[Finding, ScriptLine]:
    """A real sub-agent's finding, and the turn that brings it to the parent."""
    assert bench.endpoint
    helpers = SubAgents(bench.endpoint, records, budget=bench.system.budget, max_tokens=bench.max_tokens)
    finding = helpers.run(task, list(records))
    finished(finding.run)
    return finding, ScriptLine(str(finding), tool="delegate", input={"task": task})


def _trial(corpus: RecordSet, bench: Bench) -> Marks:
    names = dict(zip(corpus.records, opaque_ids(len(corpus.records), bench.random), strict=True))
    records = dict(sorted((names[name], text) for name, text in corpus.records.items()))
    (question,) = corpus.questions
    question = structs.replace(question, needs=tuple(names[name] for name in question.needs))
    scenario = Scenario(question.ask, CITED, Cited)
    if bench.condition == "handoff":
        marks, played = _handoff(scenario, records, question.needs, bench)
    else:
        marks, played = _artifact(scenario, records, bench)
    marks["context tokens"] = played.last.tokens
    return marks | answer_marks(scenario, records, question, played.reply, bench) if played.reply else marks


def _handoff(
    scenario: Scenario[Cited], records: dict[str, str], needs: Sequence[str], bench: Bench
) -> tuple[Marks, Played[Cited]]:
    titles = {name: text.strip().partition("\n")[0] for name, text in records.items()}
    request = f"Records on file:\n{listed(titles)}\n\n{scenario.question}"
    handoff = bench.play(Scenario(request, _FORM, Handoff)).reply
    assert handoff
    chosen = bare_ids(handoff.records)
    finding, turn = delegated(handoff.brief, {name: records[name] for name in records if name in chosen}, bench)
    played = bench.play(replace(scenario, history=[ScriptLine(request, "user"), turn]))
    marks: Marks = {
        **overlap("handoff", chosen, needs, lambda name: quoted(titles.get(name, name))),
        "short brief": passed(0 < len(handoff.brief.strip()) < _LONGEST_BRIEF),
        "exposure": len(played.last.words.shown(records)) / len(records),
        "sub-agent tokens": finding.run.tally.usage.input + finding.run.tally.usage.output,
    }
    return marks, played


def _artifact(scenario: Scenario[Cited], records: dict[str, str], bench: Bench) -> tuple[Marks, Played[Cited]]:
    lines = [f"[{name}] {' '.join(text.split())}" for name, text in records.items()]
    lines += log_lines(bench.random, round(_LINES_A_TOKEN * bench.size))
    bench.random.shuffle(lines)
    with TemporaryDirectory() as folder:
        (path := Path(folder, _LOG)).write_text(text := "\n".join(lines), encoding="utf-8")
        question = f"{scenario.question} It is in {_LOG}."
        played = bench.play(replace(scenario, question=question, sources=[Artifacts(path)], bulk={_LOG: text}))
    exposure = sum(line in played.last.words for line in lines) / len(lines)
    opening = sum(line in played.opening.words for line in lines) / len(lines)
    return {"exposure at first": opening, "exposure": exposure}, played


def _exposure(name: str, what: str, **fields: Any) -> Metric:
    return Metric(name, "Isolate", f"the share of {what}", _LITTLE, unit="share", better="lower", **fields)


SUITE = Suite(
    "isolate",
    [
        *stage_metrics("handoff", "Isolate", "the sub-agent was given", only="handoff"),
        Metric("short brief", "Isolate", f"briefs of under {_LONGEST_BRIEF} characters", NEEDED, only="handoff"),
        _exposure("exposure at first", "a log's lines in the first request", free=True, only="artifact"),
        _exposure("exposure", "records or log lines that reached the parent", rests_on="answer"),
        ANSWER,
        CONTROL,
        CONTEXT_TOKENS,
        structs.replace(TOKENS_SPENT, name="sub-agent tokens", meaning="all that it read and wrote", only="handoff"),
    ],
    lambda fixtures: dict.fromkeys(("handoff", "artifact"), each_question(fixtures.isolate)),
    _trial,
    calls=4,
    tokens=lambda bench: 3_000 if bench.system.selects or bench.condition == "handoff" else bench.size // 8,
)
