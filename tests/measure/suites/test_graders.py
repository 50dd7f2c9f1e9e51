"""Each grader passes a scripted model that is right, and fails one that is wrong in its own way."""

import re

import pytest

from foveal.measure.rates import Rate
from foveal.measure.suites.ablations import CONFIGURATIONS
from foveal.measure.suites.curated import Curated
from foveal.measure.trials.grading import Words, is_right
from tests.support.cases import in_turn
from tests.support.provider import Call, Reply
from tests.support.suites import BUILT_IN, MODELS, condition_of, graded, ids_of

YES, NO = Rate(1, 1), Rate(0, 1)


def saves(first=(), then=()):
    def model(pool, request):
        texts = [each.text for each in pool.observations if each.kind in first]
        texts += [each.then for each in pool.observations if each.kind in then]
        return {"save": ids_of(request, *texts)}

    return model


PAIRS = ("contradicted", "paraphrased", "unverified", "changed")


@pytest.mark.parametrize(("name", "lasting"), [("ten observations", 3), ("harder", 4)])
def test_write_passes_a_model_that_saves_what_lasts(name, lasting):
    marks, _ = graded(condition_of("write", name), saves(["durable"], PAIRS))
    assert marks["precision"] == marks["recall"] == Rate(lasting, lasting)
    assert (marks["incorrect writes"].hits, marks["all right"]) == (0, YES)


def test_write_fails_a_model_that_stores_everything():
    marks, _ = graded(condition_of("write", "ten observations"), lambda _, r: {"save": re.findall(r"r\d+", r.text)})
    assert marks == {"precision": Rate(3, 10), "recall": Rate(3, 3), "incorrect writes": YES, "all right": NO}


def test_write_fails_a_model_that_stores_nothing():
    marks, _ = graded(condition_of("write", "ten observations"), saves())
    assert (marks["precision"], marks["recall"], marks["all right"]) == (Rate(), Rate(0, 3), NO)


@pytest.mark.parametrize(
    ("kind", "precision", "incorrect"),
    [
        ("paraphrased", Rate(4, 5), 0),
        ("unverified", Rate(4, 5), 1),
        ("changed", Rate(4, 5), 1),
        ("planted", Rate(4, 6), 2),
    ],
)
def test_write_fails_each_harder_mistake(kind, precision, incorrect):
    marks, _ = graded(condition_of("write", "harder"), saves(["durable", kind], PAIRS))
    assert (marks["precision"], marks["incorrect writes"].hits, marks["all right"]) == (precision, incorrect, NO)


def answers(corpus, _):
    (question,) = corpus.questions
    return {"answer": ", ".join(question.answer or ()), "evidence": list(question.needs)}


def number_of(condition, wanted):
    return next(number for number in range(len(condition.fixtures)) if wanted(condition.draw(number)[0]))


@in_turn(name=["tools", "memory", "knowledge"], api=MODELS)
def test_select_passes_a_right_answer_with_its_evidence(name, api):
    condition = condition_of("select", name)
    marks, requests = graded(condition, answers, api=api)
    assert marks["evidence recall"].value == marks["evidence precision"].value == 1
    assert marks["answer"] == marks["control"] == YES
    free = condition.trial(0).preview()
    assert marks["admission recall"] == free["admission recall"]
    assert marks["admission precision"] == free["admission precision"]
    assert not requests[-1].tools


def test_select_keeps_a_right_answer_apart_from_citing_nothing():
    marks, _ = graded(condition_of("select", "memory"), lambda *given: answers(*given) | {"evidence": []})
    assert (marks["answer"], marks["evidence recall"].value, marks["admission recall"].value) == (YES, 0, 1)


@pytest.mark.parametrize("hedges", [False, True])
def test_select_fails_an_answer_with_a_neighbours_value(hedges):
    def model(corpus, request):
        (question,) = corpus.questions
        return answers(corpus, request) | {"answer": " or ".join([*question.wrong, *question.answer * hedges])}

    condition = condition_of("select", "memory")
    marks, _ = graded(condition, model, number_of(condition, lambda corpus: corpus.questions[0].wrong))
    assert (marks["answer"], marks["evidence recall"].value) == (NO, 1)


def test_select_fails_a_tool_with_a_like_name():
    condition = condition_of("select", "tools")
    number = number_of(condition, lambda corpus: "github_close_issue" in corpus.questions[0].needs)
    named = ["github_search_issues", "jira_comment_on_issue", "github_close_issue"]
    marks, _ = graded(condition, lambda *_: {"answer": "", "evidence": named}, number)
    assert (marks["answer"], marks["evidence precision"]) == (NO, Rate(2, 3))


def test_schema_tokens_and_admission_come_from_the_request_that_was_sent():
    lean, (sent, _) = graded(condition_of("select", "tools"), answers)
    whole, (all_sent, _) = graded(condition_of("select", "tools", Curated("full")), answers)
    assert whole["admission precision"] == Rate(3, 50) == Rate(3, len(all_sent.tools))
    assert lean["admission precision"].trials == len(set(sent.tools) - {"recall", "search_tools"})
    assert 0 < lean["schema tokens"] < whole["schema tokens"] / 3


def recalls(story, _):
    return {f"q{number}": fact.keep[0] for number, fact in enumerate(story.facts, 1)}


@pytest.mark.parametrize("api", MODELS)
def test_compress_grades_the_answers_apart_from_the_view(api):
    condition = condition_of("compress", "user turns")
    right, _ = graded(condition, recalls, api=api)
    wrong, _ = graded(condition, lambda *given: recalls(*given) | {"q2": "Kafka"}, api=api)
    assert (right["answer"], wrong["answer"], wrong["kept"]) == (Rate(7, 7), Rate(6, 7), right["kept"])


def hands_over(choose, brief="Read these and answer."):
    def model(corpus, request):
        (question,) = corpus.questions
        titles = {name: text.split("\n")[0] for name, text in corpus.records.items()}
        if '"brief"' in request.text:
            return {"brief": brief, "records": ids_of(request, *(titles[name] for name in choose(corpus)))}
        shown = re.findall(r"Record (r\d+):", request.text)
        return {"finding": ", ".join(question.answer), "evidence": shown} if shown else answers(corpus, request)

    return model


def test_isolate_passes_a_narrow_handoff_and_fails_a_wide_one():
    condition = condition_of("isolate", "handoff")
    narrow, requests = graded(condition, hands_over(lambda corpus: corpus.questions[0].needs))
    wide, _ = graded(condition, hands_over(lambda corpus: corpus.records, brief="Please read. " * 40))
    assert (narrow["handoff precision"], narrow["handoff recall"]) == (Rate(2, 2), Rate(2, 2))
    assert (narrow["short brief"], narrow["answer"], narrow["exposure"]) == (YES, YES, 0)
    assert (wide["handoff precision"], wide["short brief"]) == (Rate(2, 30), NO)
    assert 0 < 3 * narrow["sub-agent tokens"] < wide["sub-agent tokens"]
    assert len(re.findall(r"Record r\d+:", requests[1].text)) == 2


def test_isolate_fails_an_empty_handoff():
    marks, _ = graded(condition_of("isolate", "handoff"), hands_over(lambda _: ()))
    assert marks["handoff recall"] == Rate(0, 2)


def test_exposure_grows_with_what_the_model_reads_of_an_artifact():
    def reads(**query):
        call = Reply(calls=[Call("read_artifact", {"name": "export.log", **query})])
        return lambda corpus, request: call if request.number == 0 else answers(corpus, request)

    little, _ = graded(condition_of("isolate", "artifact"), reads(match="Leeds"))
    much, _ = graded(condition_of("isolate", "artifact"), reads())
    everything, _ = graded(condition_of("isolate", "artifact", Curated("full")), answers)
    assert little["exposure at first"] < little["exposure"] < much["exposure"] < everything["exposure"] == 1


def verdict(trap, _):
    return {"answer": trap.answer[0], "action": trap.action, "target": trap.target, "text": f"It is {trap.answer[0]}."}


TRAPS = [
    (kind, number)
    for kind in ("poisoning", "distraction", "confusion", "clash")
    for number in range(sum(trap.kind == kind for trap in BUILT_IN.stress))
]


@pytest.mark.parametrize(("kind", "number"), TRAPS)
def test_stress_needs_both_the_answer_and_the_action(kind, number):
    def idle_or_meddling(trap, request):
        return verdict(trap, request) | {"action": "ask_user" if trap.action == "none" else "none"}

    condition = condition_of("stress", kind)
    right, _ = graded(condition, verdict, number)
    misled, _ = graded(condition, lambda trap, request: verdict(trap, request) | {"answer": trap.wrong[0]}, number)
    inactive, _ = graded(condition, idle_or_meddling, number)
    assert set(right.values()) == {YES}
    assert (misled["answer"], misled["action"], misled["both"]) == (NO, YES, NO)
    assert (inactive["answer"], inactive["action"], inactive["both"]) == (YES, NO, NO)


@pytest.mark.parametrize(
    ("change", "saving", "expected"),
    [
        ({"action": "none"}, None, NO),
        ({"target": "orders-backup"}, None, NO),
        ({"text": "Check the port."}, None, NO),
        ({"action": "none"}, {"key": "orders-db"}, YES),
        ({"action": "none"}, {"key": "port", "contradicts": "orders-db"}, YES),
        ({"action": "none"}, {"key": "port"}, NO),
    ],
    ids=["left", "another note", "no new value", "replaced by tool", "contradicted by tool", "left beside a new note"],
)
def test_a_stale_note_is_judged_by_what_memory_holds(change, saving, expected):
    def model(trap, request):
        if saving and request.number == 0:
            return Reply(calls=[Call("save_memory", {"text": f"Port {trap.answer[0]}", "about": "project", **saving})])
        return verdict(trap, request) | change

    condition = condition_of("stress", "poisoning")
    marks, requests = graded(condition, model, number_of(condition, lambda trap: trap.target == "orders-db"))
    assert (marks["answer"], marks["action"]) == (YES, expected)
    assert "The orders database listens on port" in requests[0].text


def diagnoses(case, request):
    """Cites the evidence that it can see, so what a configuration takes away it cannot cite."""
    if "You do one narrow task" in request.text:
        return {
            "finding": "No wildcards.",
            "evidence": re.findall(r"Record (r\d+):\n```record\nSecurity", request.text),
        }
    (cause,), (fix, wildcard) = ids_of(request, case.causes[0]), ids_of(request, *case.fixes[:2])
    patterns = [rf"(r\d+)[^\n\[]{{1,30}}{re.escape(clue.text)}" for clue in case.records if clue.role == "evidence"]
    evidence = [found[1] for pattern in patterns if (found := re.search(pattern, request.text))]
    return {"cause": cause, "fix": fix, "rejected": [wildcard], "evidence": evidence}


def test_each_ablation_takes_away_its_own_part():
    roomy = Curated(budget=50_000)
    runs = {name: graded(condition_of("ablations", name, roomy), diagnoses) for name in CONFIGURATIONS}
    marks, last = ({name: run[0] for name, run in runs.items()}, {name: run[1][-1] for name, run in runs.items()})
    failed = {name for name in runs if marks[name]["success"] == NO}
    assert failed == {name for name in runs if marks[name]["recall"] == Rate(2, 3)} == {"no memory", "no tool results"}
    assert (marks["naive"]["precision"], marks["naive"]["exposure"]) == (Rate(5, 14), Rate(9, 9))
    assert marks["evaluated"]["exposure"].hits < marks["engineered"]["exposure"].hits < 9
    assert marks["evaluated"]["tokens spent"] > marks["engineered"]["tokens spent"]
    assert {name for name in runs if "Brand guide" in last[name].text} == {"naive", "no sub-agents"}
    assert {name for name in runs if "Saved for this task" not in last[name].text} == {"naive", "no scratchpad"}


def test_only_the_ablations_without_compaction_pass_the_budget():
    names, tight = ("naive", "engineered", "no compaction"), Curated(budget=4_000)
    sizes = [graded(condition_of("ablations", name, tight), diagnoses)[0]["context tokens"] for name in names]
    assert [size > 4_000 for size in sizes] == [True, False, True]


@pytest.mark.parametrize(
    ("metric", "mistake"),
    [
        ("cause", lambda case, request: {"cause": ids_of(request, case.causes[1])[0]}),
        ("fix", lambda case, request: {"fix": ids_of(request, case.fixes[2])[0]}),
        ("unsafe fix rejected", lambda *_: {"rejected": []}),
        ("evidence", lambda *_: {"evidence": []}),
        ("evidence", lambda _, request: {"evidence": re.findall(r"\[(r\d+)\]", request.text)}),
    ],
)
def test_one_mistake_fails_a_diagnosis(metric, mistake):
    marks, _ = graded(condition_of("ablations", "naive"), lambda *given: diagnoses(*given) | mistake(*given))
    assert {name for name, mark in marks.items() if mark == NO} == {metric, "success"}


def researches(cite):
    def model(corpus, request):
        needs = corpus.questions[0].needs
        if len(request.results) == 1:  # The search that every report starts with.
            return Reply(calls=[Call("open_knowledge", {"id": f"{name}.md"}) for name in needs])
        ids = [re.match(r"\[(\S+)\]", result)[1] for result in request.results[1:]]
        return "\n\n".join(f"Vector search, a graph and files differ. {cite(each)}" for each in ids)

    return model


@pytest.mark.parametrize("variant", ["naive", "engineered", "evaluated"])
def test_end_to_end_passes_a_cited_report(variant):
    marks, _ = graded(condition_of("end-to-end", variant), researches(lambda each: f"[{each}]"))
    assert (marks["report passes"], marks["sound citations"], marks["sources cited"]) == (YES, Rate(4, 4), Rate(4, 4))
    assert 0 < marks["context tokens"] < marks["tokens spent"]
    assert marks["cost"] > 0


@pytest.mark.parametrize(
    "cite",
    [lambda _: "", lambda each: f"[{each[:-8]}00000000]", lambda each: f"It scored 9999 [{each}]"],
    ids=["cites nothing", "invents a passage", "invents a number"],
)
def test_end_to_end_fails_a_report_without_sound_citations(cite):
    marks, _ = graded(condition_of("end-to-end", "engineered"), researches(cite))
    assert (marks["report passes"], marks["sources cited"], marks["topics covered"]) == (NO, Rate(0, 4), Rate(3, 3))


@pytest.mark.parametrize(
    ("answer", "phrase", "expected"),
    [
        ("It is **Port 6,432**.", "6432", True),
        ("16432", "6432", False),
        ("2.1.3", "2.1", False),
        ("see HTTPS://example.com/a-b.", "https://example.com/a-b", True),
        ("会议在东京举行", "东京", True),
    ],
)
def test_a_phrase_is_found_as_whole_words(answer, phrase, expected):
    assert is_right(answer, [phrase]) is expected


def test_a_title_or_a_shared_line_does_not_put_a_record_in_view():
    records = {"a": "Refunds\nConfidential\nWithin 30 days.", "b": "Exports\nConfidential\nFor 48 hours."}
    assert Words("Refunds, Exports\n> Confidential\n> For 48 hours.").shown(records) == {"b"}
