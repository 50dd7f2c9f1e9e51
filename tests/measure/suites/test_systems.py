"""The systems under test, and what counts as an error."""

import json
import os

import pytest

from foveal.agent.endpoint import Endpoint, EndpointError, SpendingLimitError
from foveal.errors import FovealError
from foveal.measure.rates import Rate
from foveal.measure.suites.claude_sdk import ClaudeSdk
from foveal.measure.suites.curated import Curated
from foveal.measure.suites.suite import Scale
from foveal.measure.trials.asking import ReplyError
from tests.clients.isolation import isolated
from tests.support.provider import Call, Provider, Reply, Status
from tests.support.suites import BUDGET, MODELS, condition_of, graded

ANSWER = {"answer": "", "evidence": []}
BLANK = {f"q{number}": "" for number in range(1, 8)}


def view_marks(carrier, policy, budget=BUDGET, scale=Scale(size=30_000)):  # noqa: B008
    fixture, bench = (condition := condition_of("compress", carrier, Curated(policy, budget), scale)).draw(0)
    return condition.suite.trial(fixture, bench)


def test_foveal_keeps_the_users_facts_from_150k_tokens():
    marks = view_marks("user turns", "foveal", 24_000, Scale())
    assert (marks["kept"], marks["valid trials"]) == (Rate(7, 7), Rate(1, 1))
    assert 135_000 < marks["history tokens"] < 175_000
    assert marks["removed"] > 0.81


def test_a_policy_that_loses_the_facts_is_caught():
    marks = view_marks("user turns", "window")
    assert (marks["kept"], marks["dropped"]) == (Rate(0, 7), Rate(3, 3))


def test_a_policy_that_keeps_the_disposable_is_caught():
    marks = view_marks("assistant turns", "clear")
    assert (marks["kept"], marks["dropped"]) == (Rate(7, 7), Rate(2, 3))


def test_a_trial_without_a_cut_is_invalid():
    assert view_marks("user turns", "full") == {"valid trials": Rate(0, 1)}


def test_the_history_grows_until_it_is_cut():
    marks = view_marks("user turns", "window", 12_000, Scale(size=4_000))
    assert marks["history tokens"] > 11_000


def broken(turn):
    raise KeyError("oops")


def test_a_policy_that_raises_is_an_error():
    with pytest.raises(FovealError, match=r"The policy failed\. KeyError"):
        view_marks("user turns", f"{__name__}:broken")


def test_a_summary_is_the_models_and_is_what_gets_graded():
    def model(story, request):
        if "Summarise" in request.text:
            return "; ".join(phrase for phrase in story.facts[0].keep)
        return BLANK

    marks, _ = graded(condition_of("compress", "user turns", Curated("summary", BUDGET)), model)
    assert marks["kept"] == Rate(1, 7)


def test_a_failed_summary_is_an_error_and_not_a_lost_fact():
    trial = condition_of("compress", "user turns", Curated("summary", BUDGET)).trial(0)
    with Provider(lambda _: json.dumps(BLANK)) as provider, Endpoint(provider.url, "chat", "gpt-5.5") as endpoint:
        provider.fail(Status(400))
        with pytest.raises(EndpointError):
            trial.run(endpoint)


@pytest.mark.parametrize("api", MODELS)
def test_a_reply_in_prose_is_asked_for_again_with_the_schema(api):
    def model(_, request):
        return ANSWER if "json_schema" in json.dumps(request.body) else "Let me think."

    marks, (free, forced, _) = graded(condition_of("select", "memory"), model, api=api)
    assert (free.items, marks["answer"]) == (forced.items, Rate(0, 1))
    assert "none" in str(forced.body["tool_choice"])


def test_a_reply_that_never_fits_is_an_error():
    with pytest.raises(ReplyError):
        graded(condition_of("select", "memory"), lambda *_: "No.")


@pytest.mark.parametrize(
    ("suite", "name"), [("select", "memory"), ("end-to-end", "naive"), ("ablations", "engineered")]
)
def test_the_spending_limit_does_not_pass_for_an_answer(suite, name):
    with (
        Provider(lambda _: Reply(calls=[Call("recall", {"query": "a"})])) as provider,
        Endpoint(provider.url, "chat", "gpt-5.5", max_cost=1e-9) as endpoint,
        pytest.raises(SpendingLimitError),
    ):
        condition_of(suite, name).trial(0).run(endpoint)


@pytest.mark.outside
@isolated
def test_the_sdk_is_graded_on_its_own_compaction():
    def model(story, request):
        if "<summary>" in json.dumps(request.items[-1]):
            return f"<summary>{'; '.join(phrase for fact in story.facts[:3] for phrase in fact.keep)}</summary>"
        return BLANK

    # What the user's shell holds must not send the SDK anywhere else.
    os.environ |= {"CLAUDE_CODE_USE_BEDROCK": "1", "DISABLE_AUTO_COMPACT": "1"}
    marks, requests = graded(condition_of("compress", "tool results", ClaudeSdk(12_000)), model, api="messages")
    assert (marks["valid trials"], marks["kept"], marks["dropped"]) == (Rate(1, 1), Rate(3, 7), Rate(3, 3))
    assert marks["removed"] > 0.8
    assert 4 <= len(requests) <= 7  # The summaries, the question and the control. The script costs nothing.
    assert all(name.startswith("mcp__eval__") for request in requests for name in request.tools)


@pytest.mark.outside
@isolated
def test_the_sdk_searches_for_tools_itself_with_a_model_on_another_api():
    def model(corpus, request):
        names = [f"mcp__eval__{name}" for name in corpus.questions[0].needs]
        if request.number == 0:
            assert all(name in request.text and name not in request.tools for name in names)
            return Reply(calls=[Call("ToolSearch", {"query": f"select:{','.join(names)}"})])
        return {"answer": "", "evidence": names}

    marks, _ = graded(condition_of("select", "tools", ClaudeSdk(24_000)), model)
    assert (marks["admission recall"], marks["admission precision"]) == (Rate(3, 3), Rate(3, 3))
    assert marks["answer"] == Rate(1, 1)


@pytest.mark.outside
@isolated
def test_a_failed_call_under_the_sdk_is_an_error():
    trial = condition_of("write", "harder", ClaudeSdk(24_000)).trial(0)
    with Provider() as provider, Endpoint(provider.url, "messages", MODELS["messages"], "made-up") as endpoint:
        provider.fail(Status(400, "No credit."))
        with pytest.raises(EndpointError, match="No credit"):
            trial.run(endpoint)
