"""What the proxy tells of itself: the live page's routes, the status line and the words on exit."""

import gc
import socket
import subprocess
import sys
import time
import tracemalloc
from argparse import Namespace
from contextlib import contextmanager
from dataclasses import replace

import httpx2
import pytest
from platformdirs import user_state_path

from foveal.cli import status
from foveal.connect.proxy import board
from foveal.connect.reporter import RelaySetup
from foveal.context import Context
from foveal.context.session import Session
from foveal.meter.models import price
from foveal.render import live as page
from foveal.render.live import summary
from foveal.render.text import money
from foveal.traces.finished import Identity
from foveal.wire.model import Usage
from tests.connect import test_keep_warm
from tests.connect.harness import APIS, KEY, Agent, client_for, file_text, proxy_to
from tests.support.conversations import Talk
from tests.support.provider import SUMMARY, Call, Provider, Reply, Reset, Status

CACHED = {"cache_control": {"type": "ephemeral"}}


def reading(request):
    return Reply(calls=[Call("read", {"path": f"f{request.number}.py"})])


class Live:
    def __init__(self, proxy, provider, http, api):
        self.proxy, self.provider, self.http = proxy, provider, http
        self.base, _, self.token = proxy.link.partition("?token=")
        self.agent = self.another(api)

    def another(self, api="messages", **headers):
        return Agent(client_for(api, self.proxy.url, default_headers=headers), api)

    def work(self, steps, agent=None, **fields):
        agent = agent or self.agent
        for _ in range(steps):
            agent.step(**fields) if agent.history else agent.ask("Read them all.", **fields)

    def get(self, route="state", **query):
        return self.http.get(f"{self.base}/{route}", params={"token": self.token, **query})

    def shown(self, **query):
        return self.get(**query).json()["shown"]

    def texts(self, rows):
        return [self.get("text", conversation=1, row=row["id"]).text for row in rows]

    def pins(self, **query):
        return [pin["text"] for pin in self.shown(**query)["pins"]]

    def order(self, conversation=1, **order):
        body = {"conversation": conversation, **order}
        return self.http.post(f"{self.base}/order", params={"token": self.token}, json=body)

    def said(self):
        self.get()  # The loop has then finished with the last call.
        return summary(self.proxy.totals())

    @property
    def sent(self):
        return self.provider.log[-1].request.text


@contextmanager
def live(context=None, api="messages", script=reading, port=0, provider=None, **setup):
    with (
        provider or Provider(script) as provider,
        proxy_to(provider.url, RelaySetup(context or Context(8_000), **setup), renderer=page, port=port) as proxy,
        httpx2.Client(trust_env=False) as http,
    ):
        yield Live(proxy, provider, http, api)
    assert not provider.rejections
    assert not provider.other_requests


def dollars(log):
    usages = (Usage(u.input, u.output, u.cached, u.written) for each in log if (u := each.usage))
    return sum(price(log[0].response["model"], usage) for usage in usages)


@pytest.mark.parametrize("route", ["", "/state", "/text", "/status", "/order", "/other"])
def test_no_route_answers_without_the_token_or_to_another_origin(route):
    with live() as run:
        run.work(1)
        method, url = "POST" if route == "/order" else "GET", run.base + route
        for query in ("", "?token=", f"?token={run.token[:-1]}", "?token=%ff"):
            assert run.http.request(method, url + query).status_code == 401
        foreign = run.http.request(method, f"{url}?token={run.token}", headers={"origin": "http://example.test"})
        assert foreign.status_code == 403


def test_without_a_page_its_address_is_not_passed_on():
    with Provider() as provider, proxy_to(provider.url) as proxy:
        assert httpx2.get(f"{proxy.url}/foveal/live?token=x", trust_env=False).status_code == 404
    assert (proxy.link, provider.other_requests) == ("", [])


def test_a_service_has_no_page_unless_it_is_asked_for(tmp_path):
    def greeting(*flags):
        words = [sys.executable, "-m", "foveal", "serve", "--port=0", "--upstream", provider.url, *flags]
        environment = {"HOME": str(tmp_path), "FOVEAL_TOKEN": "a-made-up-proxy-token"}
        with subprocess.Popen(words, env=environment, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            process.stderr.readline()
            process.terminate()
            return process.stderr.read()

    with Provider() as provider:
        assert "Live page" not in greeting()
        assert "Live page" in greeting("--live")


@pytest.mark.parametrize("api", APIS)
def test_a_cut_shows_what_left_and_the_very_ledger_that_was_sent(api):
    with live(api=api) as run:
        while not (run.provider.log and "Foveal removed" in run.sent):
            run.work(1)
        shown = run.shown()
        assert all(text in run.sent for text in run.texts(row for row in shown["rows"] if row["kind"] != "Call"))
        assert shown["cut"]["ledger"] == "\n\n".join(run.texts(row for row in shown["rows"] if row["kind"] == "Foveal"))
        assert file_text("f0.py") in run.texts(shown["cut"]["left"])
        assert run.get(has=run.get().json()["version"]).status_code == 204
    assert [point[1] for point in shown["points"]] == [each.usage.input for each in run.provider.log]
    assert any("f0.py" in row["label"] for row in shown["cut"]["left"])
    assert not any("f0.py" in row["label"] for row in shown["rows"] if row["kind"] != "Foveal")


def test_a_shortened_result_is_shown_as_it_was_sent():
    with live() as run:
        run.agent.read = lambda path: file_text(path, 2_000)
        run.work(2)
        [row] = (row for row in run.shown()["rows"] if row["kind"] == "Result")
        assert run.texts([row]) == run.provider.log[-1].request.results
        assert (" of " in row["size"], run.order(pin_row=row["id"]).status_code) == (True, 400)


def test_a_second_run_of_a_task_has_nothing_of_the_first():
    with live() as run:
        run.work(30)
        run.order(pin="Never push.")
        run.work(3, run.another())
        assert "Never push." not in run.sent
        first, second = run.shown(conversation=1), run.shown(conversation=2)
    assert (len(first["points"]), bool(first["cut"]), len(first["pins"])) == (30, True, 1)
    assert (len(second["points"]), second["cut"], second["pins"]) == (3, None, [])


@pytest.mark.parametrize("fault", [Status(401), Status(529), Reset()], ids=["401", "529", "502"])
def test_a_failed_call_is_shown_as_one(fault):
    code = str(getattr(fault, "code", 502))
    with live() as run:
        run.work(1)
        run.provider.fail(fault)
        with pytest.raises(Exception, match=code):
            run.work(1)
        assert code in run.shown()["failure"]
        assert "failed" in run.get("status").text
        run.work(1)
        shown = run.shown()
    assert (shown["failure"], [code in each["text"] for each in shown["failures"]]) == ("", [True])


def test_a_summary_is_shown_with_when_it_was_asked_for_and_what_it_cost():
    with live(summary=True) as run:
        began = int(time.time())
        while not (run.provider.log and SUMMARY in run.sent):
            run.work(1)
        shown = run.shown()
    [summary], [asked] = shown["summaries"], run.provider.summaries
    at, cost = summary["size"].removeprefix("asked at ").split(" · ")
    assert (summary["text"], cost, SUMMARY in shown["cut"]["ledger"]) == (SUMMARY, money(dollars([asked])), True)
    assert summary["kind"] == f"Call {len(asked.request.results) + 1}"
    assert at in (time.strftime("%H:%M:%S", time.localtime(each)) for each in range(began, int(time.time()) + 1))


def test_a_token_count_is_never_negative():
    with live(script=lambda request: replace(reading(request), reported_input=1)) as run:
        run.work(2)
        assert min(min(point[1:3]) for point in run.shown()["points"]) >= 0


def test_a_token_dies_with_its_run_and_the_key_to_the_next_is_for_one_address():
    with live() as first, live() as beside:
        port, key = first.proxy.url.rpartition(":")[2], first.get().json()["key"]
        assert beside.get().json()["key"] != key
    with live(port=int(port)) as second:
        assert second.get().json()["key"] == key
        assert [second.get(token=each).status_code for each in (first.token, key)] == [401, 401]
    assert (user_state_path("foveal") / "live.key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("api", APIS)
def test_a_pin_goes_with_the_next_call_outlasts_cuts_and_can_be_dropped(api):
    with live(api=api) as run:
        run.work(3)
        first = next(row for row in run.shown()["rows"] if row["kind"] == "Result")
        assert run.order(pin="Never push.", pin_row=first["id"]).status_code == 204
        run.work(1)
        assert "Never push." in run.sent
        run.work(25)
        assert f"```tool output\n{file_text('f0.py')}\n```\nNever push." in run.sent
        run.order(pin="Never pull.")
        run.work(1)
        before = run.shown()
        assert [run.order(**before["pins"][1]["order"]).status_code for _ in range(2)] == [204, 400]
        run.work(1)
        assert ("Never push." in run.sent, "Never pull." in run.sent) == (False, True)
        after = run.shown()
    assert (len(after["pins"]), after["cuts"], after["figures"][2][1]) == (2, before["cuts"], before["figures"][2][1])


def test_a_pin_is_for_one_conversation_and_outlasts_the_proxy(tmp_path):
    with live(Context(8_000, tmp_path / "state.db")) as run:
        run.work(3)
        run.work(3, other := run.another(**{"Foveal-Scope": "bo"}))
        run.order(pin="Never push.")
        run.work(1, other)
        assert "Never push." not in run.sent
    for pins in (["Never push."], []):
        with live(Context(8_000, tmp_path / "state.db"), provider=run.provider) as again:
            again.agent.history = run.agent.history
            again.work(1)
            assert (again.pins(), "Never push." in again.sent) == (pins, bool(pins))
            again.order(unpin=0)


def test_a_pin_made_while_a_call_is_being_decided_goes_with_the_next(monkeypatch):
    def pinboard(session, real=Session.pinboard):
        run.order(pin="Never push.")
        return real(session)

    with live() as run:
        run.work(3)
        monkeypatch.setattr(Session, "pinboard", pinboard)
        run.work(1)
        assert ("Never push." in run.sent, "next call" in run.shown()["note"]) == (False, True)
        run.work(1)
        assert ("Never push." in run.sent, run.shown()["note"]) == (True, "")


def test_pinned_tool_output_stays_fenced_when_the_client_clears_it_and_is_not_doubled():
    with live() as run:
        run.agent = run.another(**{"x-claude-code-session-id": "s1"})
        run.work(3)
        run.order(pin_row=next(row for row in run.shown()["rows"] if row["kind"] == "Result")["id"])
        run.work(1)
        assert run.sent.count(file_text("f0.py")) == 1
        run.work(25)
        run.agent.history[2]["content"][0]["content"] = "[cleared]"
        run.work(25)
        assert f"```tool output\n{file_text('f0.py')}\n```" in run.sent


def test_pins_that_an_edited_history_cannot_claim_are_not_lost_in_silence():
    with live() as run:
        run.work(5)
        run.order(pin="Never push.")
        run.agent.history[2]["content"][0]["content"] = "[cleared]"
        run.work(1)
        assert ("Never push." in run.sent, run.pins()) == (False, [])
        assert "pins were left out" in run.shown()["note"]


def test_a_pin_outlasts_a_side_branch_and_the_clients_compaction():
    session = {"x-claude-code-session-id": "s1"}
    with live() as run:
        run.work(3, agent := run.another(**session))
        run.order(pin="Never push.")
        Agent(agent.client, "messages", history=[*agent.history]).ask("Suggest what I might type next.")
        run.work(1, agent)
        assert "Never push." in run.sent
        run.another(**session).ask("Make a title.", tools=[])
        assert "Never push." not in run.sent
        (compacted := run.another(**session)).ask("Go on from this summary.")
        run.order(pin="Never pull.")
        run.work(25, compacted)
        assert run.pins(conversation=1) == ["Never push.", "Never pull."]
        assert "Never push.\nNever pull." in run.sent
        run.another(**{"x-claude-code-session-id": "s2"}).ask("Something else.")
        assert "Never push." not in run.sent


def test_the_link_of_a_proxy_that_was_killed_is_swept_away():
    with socket.socket() as deaf, live() as run:
        deaf.bind(("127.0.0.1", 0))
        with status.announced(run.proxy.link):
            (status.folder() / "1").write_text(f"http://127.0.0.1:{deaf.getsockname()[1]}/foveal/live?token=old")
        with status.announced(run.proxy.link):
            assert [*status.links().values()] == [run.proxy.link]


def test_a_cut_waits_until_something_is_old_enough_and_is_made_once():
    with live(Context()) as run:
        run.work(1)
        run.order(cut=True)
        run.work(1)
        assert run.shown()["wants_a_cut"]
        run.work(12)
        shown = run.shown()
    assert not shown["wants_a_cut"]
    assert [cut["name"].partition(", ")[2] for cut in shown["cuts"]] == ["because you asked for it (in use)"]


def test_a_retried_cut_is_listed_once():
    with live() as run:
        run.work(8)
        run.order(cut=True)
        run.provider.fail(Status(529))
        with pytest.raises(Exception, match="529"):
            run.work(1)
        run.work(1)
        assert len(run.shown()["cuts"]) == 1


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ({"conversation": 9, "cut": True}, "no longer on the page"),
        ({"pin": " "}, "needs either text"),
        ({"pin": "word " * 3_000}, "2,000 tokens in all"),
        ({"pin": "x" * 2**18}, "up to 256 KiB"),
        ({"pin_row": "gone"}, "no longer on the page"),
        ({"unpin": 0}, "already gone"),
        ({"cut": "yes"}, "Expected `bool`"),
    ],
)
def test_a_wrong_order_is_explained(order, message):
    with live() as run:
        run.work(1)
        reply = run.order(**order)
    assert (reply.status_code, message in reply.text) == (400, True)


def test_an_observer_takes_no_orders():
    with live(observe=True) as run:
        run.work(1)
        assert "goes out unchanged" in run.order(cut=True).text


def test_erasing_a_scope_empties_the_page():
    with live() as run:
        run.work(2)
        run.http.delete(f"{run.proxy.url}/foveal/scope", headers={"x-api-key": KEY})
        assert run.shown() is None


def test_the_main_conversation_stays_first_through_a_flood_of_others():
    with live() as run:
        run.work(2)
        for number in range(2 * board.MOST_CONVERSATIONS):
            run.work(1, run.another(**{"x-claude-code-agent-id": f"a{number}"}))
        state = run.get().json()
    assert (len(state["conversations"]), state["shown"]["number"]) == (board.MOST_CONVERSATIONS, 1)


def test_the_boards_memory_stops_growing(monkeypatch):
    monkeypatch.setattr(board, "MOST_CALLS", 10)
    monkeypatch.setattr(board, "MOST_CUTS", 3)
    talk, context, followed, sizes = Talk("chat"), Context(4_000), board.CallWatcher(board.Board()), []
    tracemalloc.start()
    for call in range(1, 61):
        session = context.session(talk.work(1).body)
        account = session.curate().account
        followed.sending(Identity("", "", "", ""), session, account, is_observed=False, group="")
        if call % 30 == 0:
            gc.collect()
            made_here = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/proxy/board.py")])
            sizes.append(sum(each.size for each in made_here.traces))
    tracemalloc.stop()
    assert 0 < sizes[1] < 1.25 * sizes[0]


def test_summaries_and_hidden_rounds_are_in_the_bill():
    def script(request):
        is_due = request.number == 20
        return Reply(calls=[Call("recall", {"query": "value_f1_7"})]) if is_due else reading(request)

    with live(script=script, summary=True) as run:
        run.work(30, **CACHED)
        said, shown = run.said(), run.shown()
    with live(observe=True) as whole:
        whole.work(30, **CACHED)
    assert "summary calls: " in said
    assert "value_f1_7" in shown["recalls"][0]["text"]
    assert run.proxy.totals().net.with_foveal == pytest.approx(dollars(run.provider.log + run.provider.summaries))
    assert run.proxy.totals().net.without_foveal == pytest.approx(dollars(whole.provider.log), rel=0.02)


def test_keeping_warm_in_vain_is_said_to_have_cost_more():
    rig = test_keep_warm.Rig()
    with live(rig.context, script=lambda _: "Done.", keep_warm=True) as run:
        run.agent.ask(test_keep_warm.LARGE)
        rig.wait(720)
        assert "Foveal raised the bill" in run.said()
        assert " more (" in run.get("status").text
    assert len(run.provider.log) == 3
    assert run.proxy.totals().net.with_foveal == pytest.approx(dollars(run.provider.log))


def test_a_model_without_a_price_claims_no_saving():
    with live(api="chat") as run:
        run.work(20, model="my-own")
        assert "nothing shows whether Foveal saved money" in run.said()
        assert "$" not in run.said() + run.get("status").text


def test_a_history_that_has_outgrown_the_window_is_warned_of_until_the_client_compacts():
    session = {"x-claude-code-session-id": "s1"}
    with live(Context(5_000, window=9_000)) as run:
        run.work(5, agent := run.another(**session))
        run.work(25, run.another(**session, **{"x-claude-code-agent-id": "a1"}))
        assert "will not fit" not in run.said()
        run.work(30, agent)
        run.another(**session).ask("Make a title.", tools=[])
        assert "window is 9,000. Resume it through Foveal" in run.said()
        run.another(**session).ask("Go on from this summary.")
        assert "will not fit" not in run.said()


def test_status_finds_the_proxy_that_is_meant(capsys, monkeypatch):
    def line(link=False):
        code = status.run(Namespace(link=link))
        return code, capsys.readouterr().out.strip()

    monkeypatch.delenv(status.VARIABLE, raising=False)
    with live() as run, status.announced(run.proxy.link):
        assert line() == (0, "Foveal is waiting for a call")
        assert line(link=True) == (0, run.proxy.link)
        monkeypatch.setenv("CLAUDECODE", "1")
        assert (line(), line(link=True)) == ((0, "Foveal is off"), (1, "Foveal is off"))
        monkeypatch.setenv(status.VARIABLE, run.proxy.url)
        run.work(2)
        assert "/8k · 0 cuts · $" in line()[1]
        with status.announced(f"{run.base}?token=of-an-earlier-run"):
            assert line() == (0, "Foveal is off")
    assert [*status.links().values()] == []
