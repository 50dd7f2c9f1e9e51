"""Select: what search found, what reached the request, what the model used and what it answered, each by itself."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from msgspec import structs

from foveal.context.deferral import SEARCH
from foveal.measure.fixtures import each_question
from foveal.measure.fixtures.format import RecordQuestion, RecordSet
from foveal.measure.suites.scenario import Scenario, described_tools, knowledge_of, memory_of
from foveal.measure.suites.suite import ANSWER, CITED, CONTEXT_TOKENS, CONTROL, Bench, Cited, Suite, stage_metrics
from foveal.measure.trials import Marks
from foveal.measure.trials.grading import bare_ids, is_right, overlap, passed
from foveal.sources.tools import ToolIndex

_PLAN = 'Do not do it yet. Reply in JSON: {"answer": "your plan, briefly", "evidence": ["names of the tools it takes"]}'


def answer_marks(
    scenario: Scenario[Cited], records: Mapping[str, str], question: RecordQuestion, reply: Cited, bench: Bench
) -> Marks:
    """Whether the reply is right, and whether the model is when it gets only what the question needs."""
    control = bench.control(scenario, {name: records[name] for name in question.needs})
    return {"answer": passed(_answered(question, reply)), "control": passed(_answered(question, control))}


def _answered(question: RecordQuestion, reply: Cited) -> bool:
    """A question with no `answer` asks for exactly the records that it needs."""
    if question.answer:
        return is_right(reply.answer, question.answer, question.wrong)
    return bare_ids(reply.evidence) == set(question.needs)


@contextmanager
def _searched(kind: str, records: Mapping[str, str], query: str) -> Iterator[tuple[Scenario[Cited], set[str]]]:
    """The scenario, and what search finds at its default limit."""
    scenario = Scenario(query, CITED, Cited)
    if kind == "memory":
        with memory_of(records) as memory:
            yield replace(scenario, sources=[memory], notes=records), {note.key for note in memory.search(query)}
    elif kind == "knowledge":
        with knowledge_of(records) as knowledge:
            found = bare_ids(passage.id for passage in knowledge.search(query))
            yield replace(scenario, sources=[knowledge], bulk=records, lookup="search_knowledge"), found
    else:
        tools = described_tools(records)
        yield replace(scenario, form=_PLAN, catalogue=tools, lookup=SEARCH), set(ToolIndex(tools).search(query))


def _trial(corpus: RecordSet, bench: Bench) -> Marks:
    (question,) = corpus.questions
    records = dict(bench.random.sample(list(corpus.records.items()), len(corpus.records)))
    with _searched(bench.condition, records, question.ask) as (scenario, found):
        played = bench.play(scenario)
    view = played.last
    offered = bare_ids(tool.name for tool in view.tools) & records.keys()
    admitted = offered if scenario.catalogue else view.words.shown(records)
    marks = overlap("retrieval", found, question.needs) | overlap("admission", admitted, question.needs)
    marks |= {"schema tokens": view.schema_tokens, "context tokens": view.tokens}
    if played.reply:
        marks |= overlap("evidence", bare_ids(played.reply.evidence), question.needs)
        marks |= answer_marks(scenario, records, question, played.reply, bench)
    return marks


SUITE = Suite(
    "select",
    [
        *stage_metrics("retrieval", "Select", "search found", free=True, of_search=True),
        *stage_metrics("admission", "Select", "reached the request", free=True),
        *stage_metrics("evidence", "Select", "the model cited"),
        ANSWER,
        CONTROL,
        structs.replace(CONTEXT_TOKENS, free=True),
        structs.replace(CONTEXT_TOKENS, name="schema tokens", meaning="the tool definitions in the request", free=True),
    ],
    lambda fixtures: {kind: each_question(getattr(fixtures, kind)) for kind in ("memory", "knowledge", "tools")},
    _trial,
    calls=3,
    tokens=lambda _: 4_000,
)
