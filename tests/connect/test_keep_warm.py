"""Keeping the cache warm, against the stand-in's cache and a clock that the test moves."""

import gc
import sqlite3
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from foveal import Context, wrap
from foveal.connect import pauses
from foveal.connect.background import Background
from foveal.connect.pauses import Pause
from foveal.connect.reporter import RelaySetup
from foveal.meter.models import CachePrices
from foveal.meter.warming import MOST_LOSS
from tests.connect.harness import Agent, client_for, proxy_to, settle
from tests.support.conversations import bulk
from tests.support.provider import Provider, Stall, Status

LARGE = bulk(800)


class Rig:
    """Only `wait` sends what is due."""

    def __init__(self, budget=100_000, **options):
        self.now, self.calls = 1_000_000.0, []
        self.context = Context(budget, clock=lambda: self.now, **options)
        self.pauses = Background.of(self.context).pauses
        self.pauses._is_watching = True

    def wait(self, seconds):
        for _ in range(seconds // 10):
            self.now += 10
            self.pauses.send_due()
            settle(self.context)

    @property
    def purposes(self):
        return [call.purpose for call in self.calls if call.purpose]


def rows_in(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM decisions").fetchone()[0]


@contextmanager
def running(api="messages", stream=False, budget=100_000, setup=None, **headers):
    rig = Rig(budget)
    setup = RelaySetup(rig.context, listeners=[rig.calls.append], **setup or {"keep_warm": True})
    with Provider(clock=lambda: rig.now) as rig.provider, proxy_to(rig.provider.url, setup) as proxy:
        rig.agent = Agent(client_for(api, proxy.url, default_headers=headers), api, stream)
        yield rig


@pytest.mark.parametrize("stream", [False, True])
def test_a_twelve_minute_pause_costs_reads_and_no_rewrite_or_cut(stream):
    with running(stream=stream, budget=30_000) as rig:
        rig.agent.ask("Hello.")
        rig.agent.ask(LARGE)
        rig.wait(720)
        rig.agent.ask("Go on.")
    _, before, *warming, after = rig.provider.log
    assert [(each.usage.cached, each.usage.written) for each in warming] == [(before.usage.input, 0)] * 2
    assert after.usage.cached == before.usage.input
    assert [call.purpose for call in rig.calls] == ["", "", "keep-warm", "keep-warm", ""]
    assert [call.usage().input for call in rig.calls] == [each.usage.input for each in rig.provider.log]


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_an_abandoned_conversation_stops_costing(api):
    with running(api) as rig:
        rig.agent.ask(LARGE)
        rig.wait(7_200)
        sent = len(rig.provider.log)
        rig.wait(86_400)
    assert 2 <= sent == len(rig.provider.log) <= 13
    assert not rig.provider.rejections
    assert all(each.usage.cached > 0.9 * each.usage.input for each in rig.provider.log[1:])


@pytest.mark.parametrize(
    ("options", "text", "fields"),
    [
        ({}, bulk(100), {}),
        ({"x-claude-code-agent-id": "a1"}, LARGE, {}),
        ({}, LARGE, {"thinking": {"type": "enabled", "budget_tokens": 500}}),
        ({"api": "chat"}, LARGE, {}),
        ({}, LARGE, {"extra_body": {"compaction": {"type": "summarize"}}}),
        ({"api": "responses", "x-codex-turn-metadata": '{"request_kind": "compaction"}'}, LARGE, {}),
        ({}, f"CRITICAL: Respond with TEXT ONLY. {LARGE}", {}),
    ],
    ids=["small", "finished sub-agent", "thinking budget", "no pre-warming", *["compaction"] * 3],
)
def test_what_is_not_worth_keeping_warm_is_not(options, text, fields):
    with running(**options) as rig:
        rig.agent.ask(text, **fields)
        rig.wait(720)
    assert len(rig.provider.log) == 1


def test_a_request_that_writes_ends_it_for_good():
    with running() as rig:
        rig.agent.ask(LARGE)
        rig.provider.clock = lambda: rig.now * 2  # Its cache is shorter than it says.
        for _ in range(2):
            rig.wait(1_200)
            rig.agent.ask("Go on.")
    assert [call.purpose for call in rig.calls] == ["", "keep-warm", "", ""]


@pytest.mark.parametrize("api", ["messages", "responses"])
@pytest.mark.parametrize(("status", "tries"), [(400, 1), (401, 1), (404, 1), (429, 2), (500, 2)])
def test_a_refusal_ends_it_for_good_and_so_does_a_second_passing_failure(api, status, tries):
    with running(api) as rig:
        rig.agent.ask(LARGE)
        for number in range(4):
            rig.provider.fail(*[Status(status)] * (number < tries))
            rig.wait(1_700)
            rig.agent.ask("Go on.")
    assert [call.error for call in rig.calls if call.purpose] == [str(status)] * tries


def test_one_passing_failure_costs_only_its_own_pause():
    with running() as rig:
        rig.agent.ask(LARGE)
        for faults in ([Status(529)], [], [Status(529)], []):
            rig.provider.fail(*faults)
            rig.wait(280)
            rig.agent.ask("Go on.")
    assert [call.error for call in rig.calls if call.purpose] == ["529", "", "529", ""]


def test_a_gateway_that_strips_the_option_and_so_bills_a_reply_ends_it_for_good():
    def stripping(request):
        return exchange(replace(request, body={**request.body, "prompt_cache_options": {}}))

    with running("responses") as rig:
        exchange, rig.provider.exchange = rig.provider.exchange, stripping
        rig.agent.ask(LARGE)
        for _ in range(3):
            rig.wait(1_700)
            rig.agent.ask("Go on.")
    [renewal] = [call for call in rig.calls if call.purpose]
    assert renewal.usage().output > 1


def test_a_pause_ends_when_a_cut_leaves_too_little_to_keep_warm():
    with running(budget=12_000, setup={"keep_warm": True, "summary": False}) as rig:
        rig.agent.ask("Hello.")
        while rig.provider.log[-1].usage.input >= max(each.usage.input for each in rig.provider.log):
            rig.agent.history += [{"role": "user", "content": "More."}, {"role": "assistant", "content": bulk(40)}]
            rig.agent.ask("Go on.")
        rig.wait(720)
    assert rig.provider.log[-1].usage.input < 10_000 < rig.provider.log[-2].usage.input
    assert not rig.purposes


@pytest.mark.parametrize("read", [0.1, 0.05])
def test_many_waiting_conversations_share_one_loss_limit(read):
    rig, sent = Rig(), []
    for number in range(200):
        rig.pauses.begin(
            number, Pause("", "m", rig.now, CachePrices(read), 150_000, lambda: sent.append(1) or "", None)
        )
        rig.wait(10)
    rig.wait(7_200)
    assert 0.4 * MOST_LOSS < len(sent) * read * 150_000 <= MOST_LOSS


@pytest.mark.parametrize("during_the_call", [False, True])
def test_forget_stops_every_client_wrapped_around_the_context_for_that_scope_alone(during_the_call):
    rig = Rig()
    with Provider(clock=lambda: rig.now) as provider:
        if during_the_call:
            provider.script = lambda request: (request.number or rig.context.forget("ada"), "Done.")[1]
        for scope in ("ada", "bo"):
            client = wrap(client_for("messages", provider.url), context=rig.context, scope=scope, keep_warm=True)
            Agent(client, "messages").ask(f"For {scope}.\n{LARGE}")
        if not during_the_call:
            rig.context.forget("ada")
        rig.wait(280)
    assert [each.request.text.count("For bo.") for each in provider.log] == [0, 1, 1]


def test_a_renewal_in_flight_at_forget_writes_nothing_back(tmp_path):
    rig, stall = Rig(store=tmp_path / "state.db"), Stall()
    with Provider(clock=lambda: rig.now) as provider, ThreadPoolExecutor(1) as pool:
        client = wrap(client_for("messages", provider.url), context=rig.context, keep_warm=True)
        Agent(client, "messages").ask(LARGE)
        provider.fail(stall)
        waiting = pool.submit(rig.wait, 720)
        assert stall.reached.wait(30)
        rig.context.forget()
        stall.resume.set()
        waiting.result()
    assert len(provider.log) == 2
    assert not rows_in(tmp_path / "state.db")


def test_nothing_is_sent_once_the_cache_has_expired_or_the_proxy_has_closed():
    with running() as rig:
        rig.agent.ask(LARGE)
        rig.now += 400
        rig.wait(600)
        rig.agent.ask("Go on.")
    rig.wait(600)
    assert len(rig.provider.log) == 2


def test_the_means_to_send_are_let_go_after_the_last_request():
    def renew():
        return ""

    rig, held = Rig(), weakref.ref(renew)
    rig.pauses.begin("a", Pause("", "m", rig.now, CachePrices(), 50_000, renew, None))
    del renew
    assert held()
    rig.wait(7_200)
    gc.collect()
    assert not held()


@pytest.mark.parametrize("api", ["messages", "responses"])
@pytest.mark.parametrize("keep_warm", [False, True])
def test_wrap_keeps_warm_by_itself_and_only_when_asked(api, keep_warm, monkeypatch):
    monkeypatch.setattr(pauses, "_TICK", 0.01)
    now = [1_000_000.0]
    with Provider(clock=lambda: now[0]) as provider:
        client = wrap(client_for(api, provider.url), context=Context(clock=lambda: now[0]), keep_warm=keep_warm)
        Agent(client, api, stream=True).ask(LARGE)
        now[0] += 280 if api == "messages" else 1_700
        for _ in range(1_000 if keep_warm else 20):
            time.sleep(0.01 * (len(provider.log) == 1))
    assert [each.usage.cached > 0 for each in provider.log] == [False, True][: 1 + keep_warm]
