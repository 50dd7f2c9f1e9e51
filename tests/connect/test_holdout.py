"""A share of conversations goes out unchanged, and the report compares them with the rest."""

import json
from collections import defaultdict

import pytest

from foveal.cli import main
from foveal.connect.reporter import RelaySetup
from foveal.context import Context
from foveal.traces.finished import Conduct, conduct_in
from foveal.traces.tracer import Tracer
from tests.connect.harness import APIS, Agent, client_for, proxy_to
from tests.support.conversations import Talk
from tests.support.provider import Call, Provider, Reply

SESSION = "x-claude-code-session-id"


def reading(request):
    return Reply(calls=[Call("read", {"path": f"f{request.number}.py"})])


@pytest.mark.parametrize(("api", "has_ids"), [("messages", True), ("chat", False), ("responses", False)])
def test_a_conversation_keeps_its_group_across_calls_restarts_and_replicas(tmp_path, api, has_ids):
    calls, histories = [], [[] for _ in range(12)]
    with Provider(reading) as provider:
        for _ in range(3):
            setup = RelaySetup(Context(store=tmp_path / "state.db"), listeners=[calls.append], holdout=0.5)
            with proxy_to(provider.url, setup) as proxy:
                client = client_for(api, proxy.url)
                for number, history in enumerate(histories):
                    agent = Agent(client, api, history=history)
                    headers = {"extra_headers": {SESSION: f"s{number}"} if has_ids else {}}
                    agent.step(**headers) if history else agent.ask("Go." if has_ids else f"Task {number}.", **headers)
    groups = defaultdict(set)
    for call, exchange in zip(calls, provider.log, strict=True):
        groups[call.identity()].add(call.group)
        assert (exchange.request.body == call.body) == (call.group == "holdout")
    assert (len(groups), {tuple(each) for each in groups.values()}) == (12, {("curated",), ("holdout",)})
    assert not provider.rejections


def test_a_held_out_conversation_is_never_cut_and_one_under_way_is_never_held_out():
    calls, context = [], Context(3_000)
    with Provider(reading) as provider:
        with proxy_to(provider.url, RelaySetup(context)) as proxy:
            begun = Agent(client_for("messages", proxy.url), "messages")
            begun.ask("Go.")
            begun.step()
        with proxy_to(provider.url, RelaySetup(context, listeners=[calls.append], holdout=1, summary=True)) as proxy:
            begun.client = client_for("messages", proxy.url)
            new = Agent(begun.client, "messages")
            new.ask("Go.")
            for _ in range(15):
                new.step()
            assert provider.log[-1].usage.input > 4_000
            assert (proxy.totals().net.without_foveal, {call.group for call in calls}) == (0, {"holdout"})
            for _ in range(15):
                begun.step()
            assert provider.log[-1].usage.input <= 3_000
    assert calls[-1].group == ""


@pytest.mark.parametrize("api", APIS)
def test_conduct_is_counted_in_the_newest_messages(api):
    def conduct(talk):
        return conduct_in(Context().session(talk.body).draft.conversation.history)

    talk, edit = Talk(api), {"path": "a.py", "old_string": "x = 1", "new_string": "x = 2"}
    assert conduct(talk) == Conduct(asked=True)
    assert conduct(talk.use("read", {"path": "a.py"}, "x = 1")) == Conduct()
    assert conduct(talk.use("read", {"path": "b/a.py"}, "y = 1")) == Conduct()
    assert conduct(talk.use("edit", edit, "Error: the text to replace was not found.")) == Conduct(failed_edits=1)
    assert conduct(talk.use("bash", {"command": "cat a.py"}, "x = 1")) == Conduct(rereads=1)
    assert conduct(talk.use("edit", edit, "Done.")) == Conduct()
    assert conduct(talk.use("read", {"path": "a.py"}, "x = 2")) == Conduct()


@pytest.mark.parametrize("is_planted", [False, True])
def test_the_report_finds_a_planted_difference_and_no_other(tmp_path, capsys, is_planted):
    """The planted model reads two files again whenever Foveal is there, which it can tell by the tools."""

    def script(request):
        task, step = divmod(int(request.headers["x-step"]), 100)
        paths = [f"f{number}.py" for number in range(2 + task % 3)] + ["f0.py"] * (task % 5 == 0)
        paths += ["f0.py", "f1.py"] * (is_planted and "recall" in request.tools)
        return Reply(calls=[Call("read", {"path": paths[step]})]) if step < len(paths) else "Done."

    def reported(*flags):
        assert main(["report", str(tmp_path), *flags]) == 0
        return capsys.readouterr().out

    with (
        Provider(script) as provider,
        Tracer(tmp_path) as tracer,
        proxy_to(provider.url, RelaySetup(Context(), listeners=[tracer.call], holdout=0.4)) as proxy,
    ):
        client = client_for("chat", proxy.url)
        for task in range(50):
            agent, step = Agent(client, "chat", history=[{"role": "user", "content": "Go."}]), 100 * task
            while agent.step(extra_headers={SESSION: f"s{task}", "x-step": str(step)}).calls:
                step += 1
            if task == 8:
                tracer.flush()
                assert "too few to tell" in " ".join(reported().split())
    traced = json.loads(reported("--json", "--no-content"))["traced"]
    holdout, screen = traced["holdout"], " ".join(reported().split())
    differs = {each["measure"]: each["differs"] for each in holdout["contrasts"]}
    assert (holdout["curated"] + holdout["holdout"], traced["observed"]) == (50, None)
    assert differs == {"dollars": is_planted, "calls": is_planted, "rereads": is_planted, "failed_edits": False}
    assert ("higher with Foveal" in screen, "no difference shown" in screen) == (is_planted, not is_planted)
