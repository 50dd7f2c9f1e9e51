from itertools import pairwise

import pytest

from foveal.agent.endpoint import Endpoint, EndpointError
from foveal.agent.loop import Agent
from foveal.agent.workspace import Workspace
from foveal.context import Context
from foveal.wire.model import Call as Called
from foveal.wire.model import Message, Result, Text
from tests.support.llama import llama_server
from tests.support.provider import Call, Reply, Status, in_turn
from tests.support.trees import plant


def reader(turns):
    """Reads one file a turn, with reasoning, then answers."""

    def script(request):
        if request.number < turns:
            return Reply(calls=[Call("read_file", {"path": f"{request.number}.txt"})], reasoning="Next file.")
        return "All read."

    return script


@pytest.fixture
def tools(tmp_path):
    files = {f"{n}.txt": "".join(f"file {n} line {line} holds {n * line}\n" for line in range(60)) for n in range(25)}
    return Workspace(plant(tmp_path, files)).tools()


def test_a_long_task_stays_within_the_budget_and_valid(connect, api, tools):
    provider, endpoint = connect(reader(25), api)
    run = Agent(endpoint, Context(8_000), tools=tools).run("Read every file.")
    assert (run.stop, run.answer, len(run.steps)) == ("done", "All read.", 25)
    assert provider.rejections == []
    assert run.accounts[-1].cuts > 0
    assert not any(account.fault for account in run.accounts)
    assert max(each.usage.input for each in provider.log) <= 8_000
    assert run.tally.usage.input == sum(each.usage.input for each in provider.log)
    assert run.tally.usage.cache_read > run.tally.usage.input / 2


def test_a_window_that_only_the_server_knows_is_learnt(connect, api, tools):
    provider, endpoint = connect(reader(25), api, window=9_000)
    assert Agent(endpoint, tools=tools, max_tokens=500).run("Read every file.").stop == "done"
    assert {rejection.partition(":")[0] for rejection in provider.rejections} == {"window"}


def test_mistakes_go_back_to_the_model(connect, api, tools):
    wrong = [Call("read_file", {"path": "../x"}), Call("read_file", {}), Call("fly")]
    provider, endpoint = connect(in_turn(Reply(calls=wrong), "Sorry."), api)
    run = Agent(endpoint, tools=tools).run("Go.")
    assert [step.result.failed for step in run.steps] == [True] * 3
    for result, cause in zip(provider.log[-1].request.results, ("outside", "`path`", "'fly'"), strict=True):
        assert cause in result


def test_the_turn_limit_is_announced_and_the_run_can_go_on(connect, api, tools):
    provider, endpoint = connect(reader(4), api)
    agent = Agent(endpoint, tools=tools, max_turns=3)
    run = agent.run("Read.")
    assert run.stop == "turns"
    assert ["last turn" in each.request.text for each in provider.log] == [False, False, True]
    assert agent.run("Go on.", run.history).answer == "All read."
    assert provider.rejections == []
    assert all(after.usage.input > before.usage.input for before, after in pairwise(provider.log))


def test_the_spending_limit_ends_the_run(connect, tools):
    provider, endpoint = connect(reader(25), max_cost=0.02)
    run = Agent(endpoint, tools=tools).run("Read.")
    assert (run.stop, run.tally.calls) == ("cost", len(provider.log))
    assert 0.02 <= run.tally.cost < 0.04


@pytest.mark.parametrize(
    ("api", "stop"),
    [("messages", "max_tokens"), ("messages", "refusal"), ("chat", "length"), ("chat", "content_filter")],
)
def test_a_call_in_a_reply_that_was_cut_off_does_not_run(connect, tools, tmp_path, api, stop):
    half = Reply(calls=[Call("write_file", {"path": "new", "text": "half"})], stop=stop)
    _, endpoint = connect(in_turn(half), api)
    assert Agent(endpoint, tools=tools).run("Write.").stop == "length"
    assert not (tmp_path / "new").exists()


def test_another_agent_can_go_on_from_a_history_with_bound_reasoning(connect, tools, caplog):
    provider, endpoint = connect(reader(3), "messages")
    begun = Agent(endpoint, tools=tools, max_turns=2).run("Read.")
    assert Agent(endpoint, tools=tools, system="Be brief.").run("Go on.", begun.history).answer == "All read."
    assert len(provider.rejections) == 1
    assert "rejected reasoning" in caplog.text


def test_a_rate_limit_in_the_words_of_an_overflow_cuts_nothing(connect, tools):
    provider, endpoint = connect(reader(12), retries=0)
    agent = Agent(endpoint, tools=tools)
    history = agent.run("Read.").history
    provider.fail(Status(429, "The input token count exceeds your quota for this minute."))
    with pytest.raises(EndpointError, match="429"):
        agent.run("Again.", history)
    assert agent.run("Again.", history).accounts[-1].cuts == 0


def test_against_llama_server(tools):
    """A small model cannot use tools. This shows that a real server takes the requests, calls and results included."""
    history = [
        Message("user", (Text("Read 0.txt."),)),
        Message("assistant", (Called("call_1", "read_file", '{"path": "0.txt"}'),)),
        Message("tool", (Result("call_1", "The sky is blue."),)),
    ]
    with llama_server() as url:
        for api in ("messages", "chat", "responses"):
            with Endpoint(url, api, "local") as endpoint:
                run = Agent(endpoint, tools=tools[1:2], max_turns=1, max_tokens=12).run("What colour?", history)
            assert run.answer.strip()
            assert 0 < run.tally.usage.output <= 12
            assert not run.accounts[0].fault
