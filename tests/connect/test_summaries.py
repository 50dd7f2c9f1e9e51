"""The model's own summary, asked for in the background by `wrap` and the proxy."""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, pairwise
from types import SimpleNamespace

import pytest

from foveal import Context, wrap
from foveal.connect import background
from foveal.connect.proxy.server import THREADS
from foveal.connect.reporter import RelaySetup
from foveal.connect.tally import Meter
from foveal.connect.transport import Wait
from foveal.traces.tracer import Tracer
from tests.clients.task import calls_in, stored_traces
from tests.connect.harness import ALL_APIS, KEY, Agent, body_for, client_for, connected, file_text, proxy_to, settle
from tests.connect.test_keep_warm import rows_in, running
from tests.support.conversations import Talk, bulk
from tests.support.provider import SUMMARY, Call, Provider, Reply, Reset, Stall, Status

BUDGET = 8_000
WAYS = [*(("wrap", api) for api in ALL_APIS), *(("async", api) for api in ("messages", "gemini", "chat"))]
WAYS += [("proxy", "responses"), ("proxy", "messages")]


def reading(request):
    return Reply(calls=[Call("read", {"path": f"f{request.number}.md"})])


@pytest.fixture
def waits(monkeypatch):
    """Counts the calls that wait for a summary. `then` is run as each begins to."""
    seen = SimpleNamespace(count=threading.Semaphore(0), then=lambda: None)

    def waiting(*arguments):
        seen.then()
        seen.count.release()
        return Wait(*arguments)

    monkeypatch.setattr(background, "Wait", waiting)
    return seen


def work(agent, context, calls=25, **fields):
    """Enough for a cut, at a pace that every summary keeps up with."""
    for _ in range(calls):
        agent.step(**fields) if agent.history else agent.ask("Go.", **fields)
        settle(context, agent.runner)


def until_cut(agent, provider):
    """The replies that the agent got."""
    seen = [agent.ask("Go.")]
    while len(provider.log) < 2 or provider.log[-1].usage.input > provider.log[-2].usage.input:
        seen.append(agent.step())
    return seen


def until_asked(agent, context):
    agent.ask(f"Go, {id(agent)}.")
    before = sum(len(gate.running) for gate in background.Background.of(context)._gates.values())
    for _ in range(40):
        agent.step()
        if sum(len(gate.running) for gate in background.Background.of(context)._gates.values()) > before:
            return
    pytest.fail("No summary was asked for.")


@pytest.mark.parametrize(("way", "api", "stream"), [(*each, bool(at % 2)) for at, each in enumerate(WAYS)])
def test_by_default_a_summary_is_written_beside_the_calls_and_only_a_forced_cut_waits(way, api, stream, waits):
    calls, stall, waited_at = [], Stall(), []
    waits.then = lambda: (waited_at.append(len(provider.log)), stall.resume.set())
    tracer = SimpleNamespace(call=calls.append)
    with (
        Provider(reading) as provider,
        connected(way, api, provider.url, Context(BUDGET), stream=stream, tracer=tracer) as agent,
    ):
        provider.fail_summaries(stall)
        agent.read = partial(file_text, lines=40)
        seen = until_cut(agent, provider)
    [asked], (*before, cut) = provider.summaries, provider.log
    beside = [each for each in before if each.usage.input < asked.usage.input]
    assert not provider.rejections
    assert waited_at == [len(before)]
    assert len(beside) < len(before), "no call went on while the summary was being written"
    assert 0.8 * asked.usage.input < asked.usage.cached <= asked.usage.input <= BUDGET
    assert SUMMARY in cut.request.text
    assert not any("iterations" in each.usage for each in seen)
    billed = [(call.purpose, call.usage().input) for call in calls]
    assert sorted(billed) == sorted(
        [("summary", asked.usage.input), *(("", each.usage.input) for each in provider.log)]
    )


def test_a_summary_that_has_come_is_not_waited_for_or_asked_for_again(waits):
    context = Context(BUDGET)
    with Provider(reading) as provider, proxy_to(provider.url, RelaySetup(context)) as proxy:
        work(Agent(client_for("messages", proxy.url), "messages", read=partial(file_text, lines=50)), context, 55)
    totals = proxy.totals()
    assert background.MOST_WASTED_IN_A_CONVERSATION < totals.cuts <= len(provider.summaries) <= totals.cuts + 1
    assert not waits.count.acquire(blocking=False)
    assert totals.side_calls == {"summary": len(provider.summaries)}
    assert totals.usage.input == sum(each.usage.input for each in (*provider.log, *provider.summaries))


def local(exchange):
    exchange.response["model"] = "smollm3.gguf"


def uncached(exchange):
    exchange.response["usage"] = {"input_tokens": exchange.usage.input, "output_tokens": 9}


@pytest.mark.parametrize("summary", [None, True])
@pytest.mark.parametrize(
    ("model", "served"), [("qwen3-coder", None), ("claude-next", None), ("claude-opus-5-6", local), (None, uncached)]
)
def test_where_it_is_not_known_to_pay_a_summary_must_be_asked_for(model, served, summary):
    def serving(request):
        exchange = judge(request)
        return (served and served(exchange)) or exchange

    context = Context(BUDGET)
    with Provider(reading) as provider:
        judge, provider.exchange = provider.exchange, serving
        agent = Agent(wrap(client_for("messages", provider.url), context=context, summary=summary), "messages")
        agent.read = partial(file_text, lines=60)
        work(agent, context, 12, **{"model": model} if model else {})
    assert bool(provider.summaries) == bool(summary)


def chatting(agent, context, text="Go on.", **fields):
    for _ in range(10):
        agent.ask(text, **fields)
        settle(context)


@pytest.mark.parametrize(
    ("setup", "headers", "text", "fields", "is_asked"),
    [
        ({}, {}, "Go on.", {}, True),
        ({"summary": False}, {}, "Go on.", {}, False),
        ({}, {}, "Go on.", {"tools": []}, False),
        ({"summary": True}, {}, "Go on.", {"tools": []}, True),
        ({"summary": True, "observe": True}, {}, "Go on.", {}, False),
        ({"summary": True, "holdout": 1}, {}, "Go on.", {}, False),
        ({"summary": True}, {"x-claude-code-agent-id": "a1"}, "Go on.", {}, False),
        ({"summary": True}, {"x-codex-turn-metadata": '{"request_kind": "compaction"}'}, "Go on.", {}, False),
        ({"summary": True}, {"x-opencode-session-id": "s1"}, "Go on.", {"tools": []}, False),
        ({"summary": True}, {"user-agent": "GeminiCLI/0.72"}, "Go on.", {"tools": []}, False),
        ({"summary": True}, {"foveal-conversation": "c1"}, "Go on.", {"tools": []}, True),
        ({"summary": True}, {}, "CRITICAL: Respond with TEXT ONLY. Do NOT call any tools.", {}, False),
        ({"summary": True}, {}, "[SUGGESTION MODE: Suggest what to type.]", {}, False),
    ],
    ids=[
        "control",
        "off",
        "no recall",
        "asked",
        "observe",
        "holdout",
        "finished helper",
        "codex",
        "opencode",
        "gemini cli",
        "named chat",
        "claude code",
        "suggestion",
    ],
)
def test_when_nobody_would_read_it_none_is_asked_for(setup, headers, text, fields, is_asked):
    context = Context(BUDGET)
    with Provider(lambda _: bulk(60)) as provider, proxy_to(provider.url, RelaySetup(context, **setup)) as proxy:
        chatting(Agent(client_for("messages", proxy.url, default_headers=headers), "messages"), context, text, **fields)
    assert bool(provider.summaries) == is_asked


def test_an_observer_sends_no_request_and_assumes_the_summaries_that_would_have_come():
    context, calls = Context(BUDGET), []
    with Provider(reading) as provider:
        tracer = SimpleNamespace(call=calls.append)
        work(
            Agent(wrap(client_for("messages", provider.url), context=context, observe=True, tracer=tracer), "messages"),
            context,
        )
    assert not provider.summaries
    assert [bool(after.account.cut) for call, after in pairwise(calls) if call.assumes_summary] == [True]


FAILURES = {
    "400": Status(400),
    "529": Status(529),
    "dropped": Reset(after=2),
    "empty": Reply(""),
    "refused": Reply(SUMMARY, stop="refusal"),
    "cut off": Reply(SUMMARY, stop="max_tokens"),
    "called a tool": Reply(SUMMARY, [Call("read", {"path": "a"})]),
}


@pytest.mark.parametrize(("way", "name"), [*(("wrap", name) for name in FAILURES), ("async", "dropped")])
def test_if_it_fails_the_ledger_stands_and_the_asking_stops(way, name, caplog):
    context, calls, failure = Context(BUDGET), [], FAILURES[name]
    with (
        Provider(reading, summarise=lambda _: failure if isinstance(failure, Reply) else SUMMARY) as provider,
        connected(
            way, "messages", provider.url, context, stream=True, tracer=SimpleNamespace(call=calls.append)
        ) as agent,
    ):
        provider.fail_summaries(*[] if isinstance(failure, Reply) else [failure] * 9)
        agent.read = partial(file_text, lines=60)
        work(agent, context, 28)
    asked = [call for call in calls if call.purpose]
    assert len(asked) == len(provider.summaries) == background.MOST_WASTED_IN_A_CONVERSATION
    assert all(call.error and bool(call.usage()) == isinstance(failure, Reply) for call in asked)
    assert calls[-1].account.cuts >= 2
    assert not any(SUMMARY in each.request.text or each.usage.input > BUDGET for each in provider.log)
    assert [record.levelname for record in caplog.records] == ["WARNING"]


@pytest.mark.parametrize("reply", [SUMMARY, FAILURES["cut off"]], ids=["taken", "not taken"])
def test_a_summary_is_in_the_meters_bill_and_the_traces(reply, tmp_path):
    context, meter = Context(BUDGET), Meter()
    with Provider(reading, summarise=lambda _: reply) as provider, Tracer(tmp_path) as tracer:
        client = wrap(client_for("messages", provider.url), context=context, meter=meter, tracer=tracer)
        work(Agent(client, "messages"), context)
    traces = calls_in(stored_traces(tmp_path))
    assert 0 < len(provider.summaries) == sum(trace.purpose == "summary" and trace.cost > 0 for trace in traces)
    assert meter.totals().net.with_foveal == pytest.approx(sum(trace.cost for trace in traces))


def test_failures_in_many_conversations_stop_the_asking_for_an_hour():
    now = [1_000_000.0]
    context = Context(BUDGET, clock=lambda: now[0])
    with Provider(reading, summarise=lambda _: "") as provider:
        for number in range(4):  # As a web service would, it wraps a client for each request.
            agent = Agent(wrap(client_for("messages", provider.url), context=context), "messages")
            agent.read = partial(file_text, lines=60)
            agent.ask(f"Task {number}.")
            work(agent, context, 18)
        assert len(provider.summaries) == background.MOST_WASTED_ON_A_MODEL
        now[0] += background.RETRY_AFTER
        provider.summarise = lambda _: SUMMARY
        work(agent, context, 20)
    assert len(provider.summaries) > background.MOST_WASTED_ON_A_MODEL + 1


def test_a_client_that_edits_its_history_on_every_call_is_not_billed_a_summary_each_time():
    context = Context(BUDGET)
    with Provider(reading) as provider:
        agent = Agent(wrap(client_for("messages", provider.url), context=context), "messages")
        until_asked(agent, context)
        for number in range(12):
            settle(context)
            del agent.history[-2:]
            agent.history[-1]["content"][0]["content"] += f" {number}"
            agent.step()
    assert len(provider.summaries) == background.MOST_WASTED_IN_A_CONVERSATION


@pytest.mark.parametrize("way", ["wrap", "async", "proxy"])
def test_a_forced_cut_does_not_wait_for_ever(way, monkeypatch):
    monkeypatch.setattr(background, "LONGEST_WAIT", 0.05)
    with Provider(reading) as provider, connected(way, "messages", provider.url, context := Context(BUDGET)) as agent:
        provider.fail_summaries(Stall())
        until_cut(agent, provider)
        context.close()
    assert len(provider.summaries) == 1
    assert SUMMARY not in provider.log[-1].request.text


def test_calls_that_wait_hold_up_no_other_and_shutdown_lets_them_go(waits):
    def run(agent):
        until_asked(agent, context)
        return pool.submit(lambda: [agent.step() for _ in range(9)])

    context, calls, waiting = Context(BUDGET), [], THREADS + 1
    with Provider(reading) as provider, ThreadPoolExecutor(waiting) as pool:
        provider.fail_summaries(*[Stall() for _ in range(waiting)])
        with proxy_to(provider.url, RelaySetup(context, listeners=[calls.append])) as proxy:
            agents = [Agent(client_for("messages", proxy.url), "messages") for _ in range(waiting + 1)]
            for agent in agents[1:]:
                run(agent)
                assert waits.count.acquire(timeout=30)
            assert agents[0].ask("Something else.", timeout=10).calls
            assert not any(call.account.cut for call in calls)
    assert sum(bool(call.account.cut) for call in calls) == waiting
    assert [call.error for call in calls if call.purpose] == ["interrupted"] * waiting


def test_two_runs_of_one_task_neither_share_a_summary_nor_wait_for_each_others():
    context, numbers = Context(BUDGET), count()
    with Provider(reading, summarise=lambda _: f"This is summary {next(numbers)}.") as provider:
        provider.fail_summaries(Stall())
        first, second = (Agent(wrap(client_for("chat", provider.url), context=context), "chat") for _ in range(2))
        first.ask("Go.")
        while not provider.summaries:
            first.step()
        del provider.log[:]
        until_cut(second, provider)
        context.close()
    assert "This is summary 1." in provider.log[-1].request.text


@pytest.mark.parametrize("way", ["wrap", "async", "proxy"])
def test_a_summary_under_way_does_not_outlive_forget(way, tmp_path):
    context, calls, stall = Context(BUDGET, tmp_path / "state.db"), [], Stall(after=2)
    tracer, earlier = SimpleNamespace(call=calls.append), threading.enumerate()
    with (
        Provider(reading) as provider,
        connected(way, "messages", provider.url, context, stream=True, tracer=tracer) as agent,
    ):
        provider.fail_summaries(stall)
        until_asked(agent, context)
        while not stall.reached.wait(0.01):
            agent.runner and agent.runner.run(asyncio.sleep(0.01))
        context.forget(calls[0].scope)
        stall.resume.set()
        for thread in set(threading.enumerate()).difference(earlier):
            if thread.name in ("foveal-summary", "foveal-exchange"):
                thread.join(10)
    assert not rows_in(tmp_path / "state.db")
    assert not any(call.purpose for call in calls)


EXITING = """
import asyncio, json, sys, anthropic, foveal

body = json.loads(input())
budget = foveal.Context().curate(body).account.tokens * 10 // 9

async def main(kind):
    reply = foveal.wrap(kind(base_url=sys.argv[1], api_key=sys.argv[2]), budget).messages.create(**body)
    if kind is anthropic.AsyncAnthropic:
        await reply
    await asyncio.to_thread(input)

asyncio.run(main(anthropic.Anthropic))
asyncio.run(main(anthropic.AsyncAnthropic))
asyncio.new_event_loop().run_until_complete(main(anthropic.AsyncAnthropic))
"""


def test_a_program_exits_at_once_and_in_silence_with_summaries_under_way():
    """There is one for a blocking client, one in a loop that is closed, and one in a loop that is only left."""
    stalls = [Stall() for _ in range(3)]
    with Provider() as provider:
        provider.fail_summaries(*stalls)
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", EXITING, provider.url, KEY], **pipes) as program:
            print(json.dumps(body_for("messages", Talk("messages").work(30).items)), file=program.stdin, flush=True)
            for stall in stalls:
                assert stall.reached.wait(60)
                print(file=program.stdin, flush=True)
            _, said = program.communicate(timeout=20)
    assert (said, program.returncode) == ("", 0)


def large(rig, task="Go."):
    """A view that is worth a summary in a pause, but not before."""
    rig.provider.script, rig.agent.read, rig.agent.history = reading, lambda path: path + bulk(700), []
    rig.agent.ask(task)
    while rig.provider.log[-1].usage.input < 55_000:
        rig.agent.step()


@pytest.mark.parametrize(
    ("setup", "purposes"),
    [
        ({"summary_in_pauses": False}, []),
        ({"summary_in_pauses": True, "summary": False}, []),
        ({"summary_in_pauses": True}, ["summary"]),
        ({"summary_in_pauses": True, "keep_warm": True}, [*["keep-warm"] * 6, "summary"]),
    ],
)
def test_in_a_pause_it_is_asked_for_just_before_the_cache_is_let_go(setup, purposes):
    with running(setup=setup) as rig:
        large(rig)
        rig.wait(260)
        assert not rig.purposes
        rig.wait(7_200)
        rig.agent.ask("I am back.")
    assert rig.purposes == purposes
    assert all(each.usage.cached > 0.95 * each.usage.input for each in rig.provider.summaries)
    assert (SUMMARY in rig.provider.log[-1].request.text) == bool(purposes)


def test_a_suggestion_leaves_the_pause_alone_and_a_compaction_ends_it():
    for chore, purposes in (("[SUGGESTION MODE: Go.]", ["summary"]), ("CRITICAL: Respond with TEXT ONLY.", [])):
        with running(setup={"summary_in_pauses": True}, **{"x-claude-code-session-id": "s1"}) as rig:
            large(rig)
            rig.agent.ask(chore)
            rig.wait(300)
        assert rig.purposes == purposes
        assert not any(chore in each.request.text for each in rig.provider.summaries)
