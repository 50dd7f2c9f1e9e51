"""End to end: the research agent's three variants, on one question and one folder of sources."""

from foveal.agent.research import VARIANTS, research
from foveal.measure.fixtures import each_question
from foveal.measure.fixtures.format import RecordSet
from foveal.measure.rates import Rate
from foveal.measure.suites.scenario import finished, knowledge_of
from foveal.measure.suites.suite import CONTEXT_TOKENS, HALF, TOKENS_SPENT, Bench, Metric, Suite
from foveal.measure.trials import Marks
from foveal.measure.trials.asking import SentView
from foveal.measure.trials.grading import NEEDED, Words, bare_ids, itemised, passed

_MAX_TURNS = 24


def _trial(corpus: RecordSet, bench: Bench) -> Marks:
    assert bench.endpoint
    (question,), variant = corpus.questions, next(each for each in VARIANTS if each == bench.condition)
    with knowledge_of(corpus.records) as knowledge:
        report = research(
            bench.endpoint,
            question.ask,
            knowledge,
            variant,
            budget=bench.system.budget,
            max_turns=_MAX_TURNS,
            max_tokens=bench.max_tokens,
        )
    run, spent, words = finished(report.run), bench.endpoint.tally, Words(report.text)
    sound = bare_ids(citation.id for citation in report.citations if not citation.fault)
    topics = question.answer or ()
    is_whole = run.stop == "done" and words.has_all(topics) and sound.issuperset(question.needs)
    return {
        "report passes": passed(is_whole and not report.faults),
        **itemised("topics covered", ((topic, topic in words) for topic in topics)),
        **itemised("sources cited", ((name, name in sound) for name in question.needs)),
        "sound citations": Rate.of(not citation.fault for citation in report.citations),
        "context tokens": SentView(run.sent, bench.endpoint.api).tokens,
        "tokens spent": spent.usage.input + spent.usage.output,
        **({} if spent.cost is None else {"cost": spent.cost}),
    }


SUITE = Suite(
    "end-to-end",
    [
        Metric("report passes", "Outcome", "reports with every topic and source, and no unsound citation", HALF),
        Metric("topics covered", "Outcome", "topics that the report names", NEEDED),
        Metric("sources cited", "Outcome", "needed documents that are soundly cited", NEEDED),
        Metric("sound citations", "Outcome", "citations that hold up", NEEDED, "sources cited"),
        CONTEXT_TOKENS,
        TOKENS_SPENT,
        Metric("cost", "Efficiency", "the whole run, at list prices", unit="dollars", better="lower"),
    ],
    lambda fixtures: dict.fromkeys(VARIANTS, each_question(fixtures.research)),
    _trial,
    calls=12,
    tokens=lambda bench: 120_000 if bench.condition == "evaluated" else 60_000,
    applies_to=lambda system: system.name == "foveal",  # The research agent builds its own contexts.
)
