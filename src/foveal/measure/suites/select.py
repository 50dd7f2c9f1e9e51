"""Select: what search found, what reached the request, what the model used and what it answered, each by itself."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from foveal.context.deferral import SEARCH
from foveal.measure.suites.fixtures import each_question
from foveal.measure.suites.fixtures.format import Corpus, Question
from foveal.measure.suites.marks import Marks, bare_ids, is_right, overlap, passed
from foveal.measure.suites.scene import Scene, described_tools
from foveal.measure.suites.shape import ANSWER, Answer, Bench, Metric, Suite
from foveal.sources.knowledge import Knowledge
from foveal.sources.memory import Memory
from foveal.sources.tools import ToolIndex

_PLAN = 'Do not do it yet. Reply in JSON: {"answer": "your plan, briefly", "evidence": ["names of the tools it takes"]}'


@contextmanager
def memory_of(notes: Mapping[str, str]) -> Iterator[Memory]:
    with Memory(scope="eval", clock=lambda: 1_767_225_600) as memory:  # Notes show their date.
        for key, text in notes.items():
            memory.save(text, key)
        yield memory


@contextmanager
def knowledge_of(documents: Mapping[str, str]) -> Iterator[Knowledge]:
    with TemporaryDirectory() as folder:
        for name, text in documents.items():
            Path(folder, f"{name}.md").write_text(text, encoding="utf-8")
        yield Knowledge(folder)


def answered(question: Question, reply: Answer) -> bool:
    """A question with no `answer` asks for exactly the records that it needs."""
    if question.answer:
        return is_right(reply.answer, question.answer, question.wrong)
    return bare_ids(reply.evidence) == set(question.needs)


@contextmanager
def _searched(kind: str, records: Mapping[str, str], query: str) -> Iterator[tuple[Scene[Answer], set[str]]]:
    """The scene, and what search finds at its default limit."""
    scene = Scene(query, ANSWER, Answer)
    if kind == "memory":
        with memory_of(records) as memory:
            yield replace(scene, sources=[memory], notes=records), {note.key for note in memory.search(query)}
    elif kind == "knowledge":
        with knowledge_of(records) as knowledge:
            found = bare_ids(passage.id for passage in knowledge.search(query))
            yield replace(scene, sources=[knowledge], bulk=records, lookup="search_knowledge"), found
    else:
        tools = described_tools(records)
        yield replace(scene, form=_PLAN, catalogue=tools, lookup=SEARCH), set(ToolIndex(tools).search(query))


def _trial(corpus: Corpus, bench: Bench) -> Marks:
    (question,) = corpus.questions
    records = dict(bench.random.sample(list(corpus.records.items()), len(corpus.records)))
    with _searched(bench.condition, records, question.ask) as (scene, found):
        played = bench.play(scene)
    view = played.last
    offered = bare_ids(tool.name for tool in view.tools) & records.keys()
    admitted = offered if scene.catalogue else view.words.shown(records)
    marks = overlap("retrieval", found, question.needs) | overlap("admission", admitted, question.needs)
    marks |= {"schema tokens": view.schema_tokens, "context tokens": view.tokens}
    if played.reply:
        control = bench.control(scene, {name: records[name] for name in question.needs})
        marks |= overlap("evidence", bare_ids(played.reply.evidence), question.needs)
        marks |= {"answer": passed(answered(question, played.reply)), "control": passed(answered(question, control))}
    return marks


SUITE = Suite(
    "select",
    [
        *(
            Metric(f"{stage} {measure}", "Select", needs_model=stage == "evidence", of_search=stage == "retrieval")
            for stage in ("retrieval", "admission", "evidence")
            for measure in ("recall", "precision")
        ),
        Metric("answer", "Correctness"),
        Metric("control", "Correctness", better="neither"),
        Metric("context tokens", "Efficiency", "tokens", "lower", needs_model=False),
        Metric("schema tokens", "Efficiency", "tokens", "lower", needs_model=False),
    ],
    lambda fixtures: {kind: each_question(getattr(fixtures, kind)) for kind in ("memory", "knowledge", "tools")},
    _trial,
    calls=3,
    tokens=lambda _: 4_000,
)
