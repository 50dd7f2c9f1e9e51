import json
import re

import pytest

from foveal.agent.citations import check_citations, passages_shown
from foveal.agent.research import UNTUNED, VARIANTS, ResearchTrace, read_trace, research, tune_admission
from foveal.errors import InputError
from foveal.sources.knowledge import Knowledge, Passage
from tests.agent.conftest import MODELS
from tests.support.provider import Call, Reply, in_turn
from tests.support.trees import plant

PASSAGES = {
    "a.md#11": Passage("a.md#11", "a.md", "", "line 1", "Graphs *recall* 1,250 facts,\nat 91.5% precision."),
    "my notes.md#22": Passage("my notes.md#22", "my notes.md", "", "line 1", "Vectors cost 40 cents."),
    "c.md#33": Passage("c.md#33", "c.md", "", "line 1", "Unread."),
}


@pytest.mark.parametrize(
    ("report", "faults"),
    [
        ("# Review 2026\n12. They “recall 1,250 … precision” in 2 ways, so 1250. [a.md#11]", [""]),
        ("91.5% for 40 cents [a.md#11][my notes.md#22]. Both [a.md#11, my notes.md#22].", [""] * 4),
        ("Precision is 91.5% [a.md#11]. So is 91.5% [my notes.md#22].", ["", "it does not have the number 91.5"]),
        ("Precision is 91% [a.md#11].", ["it does not have the number 91"]),
        ('Graphs "forget facts" [a.md#11].', ['it does not say "forget facts"']),
        ("So [a.md#11] (lines 35-36), and so [my notes.md#22] on page 12 [a.md#11].", [""] * 3),
        ("[a.md#11] (lines 35-36)\n[my notes.md#22] (line 70)", ["", ""]),
        ("[a.md#11] gives 91.5%.\n\n- [a.md#11]: 40 cents.", ["", "it does not have the number 40"]),
        ("[a.md#11][my notes.md#22] give 91.5% for 40 cents.", ["", ""]),
        ("See:\n[a.md#11] (line 1)\n> at 91.5% precision\n>\n[my notes.md#22]\n> Vectors … 40 cents\nSo.", ["", ""]),
        ("[a.md#11] (lines 35-36)\n> Vectors cost", ['it does not say "Vectors cost"']),
        ("> Note: they differ [a.md#11].", [""]),
        ("So [a.md#99]. And so [c.md#33].", ["no such passage", "it was never read"]),
        ("So [a.md#11](a.md). And so [x.md#1a2b3c4d](x.md#1a2b3c4d).", ["", "no such passage"]),
        ("# Graphs [x.md#1a2b3c4d]\nSo (x.md#1a2b3c4d), [they say](y.md#1a2b3c4d).", ["no such passage"] * 3),
        ("So [1][2]. And so [^3], as [a.md] says.", ["no such passage"] * 4),
        ("A [b.md](x.html#top), [C# code], [issue #12], a[0], `[1]` and\n```\nx = [2]\n```", []),
    ],
)
def test_citations_are_checked(report, faults):
    assert [each.fault for each in check_citations(report, PASSAGES, {"a.md#11", "my notes.md#22"})] == faults


def test_admission_follows_the_best_rank_of_what_was_cited():
    trace = ResearchTrace(searches=(tuple("abcdef"), tuple("xyf")), cited=("b", "f", "opened"))
    assert tune_admission([trace]) == 3
    assert tune_admission([ResearchTrace(admitted=1, searches=(("a",),), cited=("a",))]) == UNTUNED


def test_a_stored_trace_is_read_and_a_newer_one_refused(tmp_path):
    sample = '{"version":1,"admitted":10,"searches":[["a","b"]],"cited":["b"]}'
    plant(tmp_path, {"1": sample, "2": sample.replace(":1,", ":2,")})
    assert read_trace(tmp_path / "1") == ResearchTrace(1, 10, (("a", "b"),), ("b",))
    with pytest.raises(InputError, match="version 2"):
        read_trace(tmp_path / "2")


@pytest.fixture
def knowledge(tmp_path):
    def document(topic):
        return "\n\n".join(f"Topic{topic} study {n}: " + f"result {topic * n} was seen again. " * 20 for n in range(10))

    return Knowledge(plant(tmp_path, {f"{topic}.md": document(topic) for topic in range(12)}))


def searcher():
    """Searches each of 12 topics, then cites the second result of the last search."""
    searched = []

    def script(request):
        if len(searched) < 12:
            searched.append(None)
            return Reply(calls=[Call("search_knowledge", {"query": f"topic{len(searched) - 1}"})])
        searched.clear()
        return f"It was seen again [{passages_shown(request.results[-1])[1]}]."

    return script


def test_the_variants_differ_in_what_they_keep_in_view(connect, knowledge):
    provider, endpoint = connect(searcher())
    naive, engineered, evaluated = (
        research(endpoint, "Which topics?", knowledge, variant, budget=12_000)
        for variant in ("naive", "engineered", "evaluated")
    )
    assert [report.faults for report in (naive, engineered, evaluated)] == [[], [], []]
    assert naive.run.accounts[-1].cuts == 0 < engineered.run.accounts[-1].cuts
    assert naive.run.accounts[-1].tokens > 12_000 >= engineered.run.accounts[-1].tokens
    assert {len(search) for search in evaluated.trace.searches} == {2}
    assert (naive.pilot.calls, evaluated.pilot.calls, evaluated.tally.calls) == (0, 13, 13)
    assert provider.rejections == []


@pytest.mark.parametrize(("api", "variant"), list(zip(MODELS, VARIANTS, strict=True)))
def test_a_model_that_calls_no_tool_still_answers_from_a_search(connect, knowledge, api, variant):
    provider, endpoint = connect(lambda request: f"Seen [{passages_shown(request.results[0])[0]}].", api)
    report = research(endpoint, "What of topic3?", knowledge, variant)
    assert (report.faults, report.sources[0].path, provider.rejections) == ([], "3.md", [])


def test_no_prompt_holds_a_citation_that_could_be_copied(connect, knowledge):
    provider, endpoint = connect(in_turn("No citation."))
    research(endpoint, "Zebras?", knowledge)
    assert provider.log[-1].request.results == ["No passage matches. Try other words."]
    assert check_citations(provider.log[-1].request.text, {}, ()) == []


def test_what_a_sub_agent_read_may_be_cited(connect, knowledge):
    def script(request):
        if request.number == 0:
            return Reply(calls=[Call("delegate", {"task": "Look.", "tools": ["search_knowledge"]})])
        if request.number == 1:
            return Reply(calls=[Call("search_knowledge", {"query": "topic3"})])
        if request.number == 2:
            return json.dumps({"finding": "Seen.", "evidence": passages_shown(request.results[0])[:1]})
        return f"Seen [{re.search('Evidence: (.*)', request.results[-1])[1]}]."

    report = research(connect(script)[1], "What?", knowledge)
    assert (report.faults, report.sources[0].path, report.subagents.calls) == ([], "3.md", 2)


def test_a_failed_check_gets_one_revision_and_then_shows_in_the_report(connect, knowledge):
    provider, endpoint = connect(in_turn("No citation.", "Made up [x.md#00000000]."))
    report = research(endpoint, "What?", knowledge)
    assert "cites nothing" in provider.log[1].request.text
    assert (report.revised, len(provider.log)) == (True, 2)
    assert str(report).endswith("## Failed checks\n\n- [x.md#00000000]: no such passage.")
