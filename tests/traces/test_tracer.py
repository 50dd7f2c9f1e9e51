import json
import stat
import threading
import time
import weakref

import pytest
from anthropic.types import TextBlock

from foveal.context import Context
from foveal.errors import InputError
from foveal.traces.files import default_folder
from foveal.traces.finished import Finished
from foveal.traces.records import CallTrace, EventTrace, ToolUse, from_json
from foveal.traces.tracer import BACKLOG, DAY, Tracer
from foveal.wire.model import Usage
from tests.support.provider import Call, Provider, Reply

NOW = 1_800_000_000
KEY = "plain-words-key"


def finished(api="chat", **fields):
    said = [{"role": "user", "content": f"The zebra's key is {KEY} \ud83d"}]
    body = {"model": "claude-sonnet-4-6" if api == "messages" else "gpt-4o"}
    body["input" if api == "responses" else "messages"] = said
    reply = Reply("A zebra.", [Call("read", {"path": "zebra.txt"}), Call("recall", {"query": "zebra"})])
    response = Provider(lambda _: reply).respond(api, body)
    usual = {"api": api, "body": body, "response": response, "own_tools": {"recall"}, "secrets": [KEY]}
    return Finished(**usual | fields)


def stored(folder):
    return "".join(path.read_text() for path in sorted(folder.glob("*.jsonl")))


def traces(folder):
    return [from_json(json.loads(line)) for line in stored(folder).splitlines()]


@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
def test_a_call_is_traced_without_its_content(tmp_path, api):
    account = Context(budget=9_000).curate(finished(api).body, api=api).account
    with Tracer(tmp_path, clock=lambda: NOW) as tracer:
        tracer.call(finished(api, account=account, latency=2.0, scope="zebra@example.com", agent="helper"))
    [trace] = traces(tmp_path)
    assert (trace.time, trace.latency, trace.agent, trace.budget) == (NOW - 2, 2.0, "helper", 9_000)
    assert trace.regions == account.regions
    assert ([use.name for use in trace.tool_calls], [use.name for use in trace.recalls]) == (["read"], ["recall"])
    rates = (3, 15) if api == "messages" else (2.5, 10)
    assert trace.cost == pytest.approx((trace.usage.input * rates[0] + trace.usage.output * rates[1]) / 1e6)
    assert trace.cost > 0
    assert "zebra" not in stored(tmp_path) + next(tmp_path.iterdir()).name


def test_content_is_recorded_on_request_as_it_was_and_redacted(tmp_path):
    call = finished("messages")
    call.body["messages"].append({"role": "assistant", "content": [TextBlock(type="text", text="Hello.")]})
    with Tracer(tmp_path, content=True) as tracer:
        tracer.call(call)
        call.body["messages"].clear()
    [trace] = traces(tmp_path)
    assert trace.request["messages"] == [
        {"role": "user", "content": "The zebra's key is [redacted] \ud83d"},
        {"role": "assistant", "content": [{"type": "text", "text": "Hello."}]},
    ]
    assert trace.response == call.response
    assert json.loads(trace.recalls[0].arguments) == {"query": "zebra"}


def test_numbers_as_keys_become_text_as_they_do_in_json(tmp_path):
    with Tracer(tmp_path, content=True) as tracer:
        tracer.call(finished(body={"logit_bias": {7: -100}}))
        tracer.event("statuses", {"counts": {429: 3}})
    call, event = traces(tmp_path)
    assert (call.request, event.data) == ({"logit_bias": {"7": -100}}, {"counts": {"429": 3}})


def test_a_rejected_call_is_traced(tmp_path):
    with Tracer(tmp_path) as tracer:
        tracer.call(finished(response={"error": {"message": "zebra"}}, error="400", recovery="cut again"))
    [trace] = traces(tmp_path)
    assert (trace.error, trace.recovery, trace.usage, trace.cost) == ("400", "cut again", None, None)


def test_only_the_owner_can_read_traces():
    with Tracer() as tracer:
        tracer.call(finished())
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (default_folder(), *default_folder().iterdir())]
    assert modes == [0o700, 0o600]


def test_traces_expire_and_other_files_stay(tmp_path):
    (other := tmp_path / "2020-01-01.notes.txt").touch()
    for day in (0, 2, 8):
        with Tracer(tmp_path, days=7, clock=lambda day=day: NOW + day * DAY) as tracer:
            tracer.event("day", {"day": day})
    assert [trace.data["day"] for trace in traces(tmp_path)] == [2, 8]
    assert other.exists()


def test_forgetting_erases_one_scope(tmp_path):
    with Tracer(tmp_path) as tracer:
        for scope in ("ada", "", "*", "../bob"):
            tracer.call(finished(scope=scope, session=scope))
        tracer.forget("*")
        tracer.forget("")
    assert sorted(trace.session for trace in traces(tmp_path)) == ["../bob", "ada"]


def test_a_torn_line_does_not_spoil_the_next(tmp_path):
    with Tracer(tmp_path, clock=lambda: NOW) as tracer:
        tracer.event("first", {})
        tracer.flush()
        [path] = tmp_path.iterdir()
        path.write_text(path.read_text()[:20])
        tracer.event("second", {})
    assert json.loads(stored(tmp_path).splitlines()[1])["name"] == "second"


def test_a_broken_sink_or_closed_tracer_warns_once_and_never_raises(tmp_path, caplog):
    (tmp_path / "file").touch()
    with Tracer(tmp_path / "file") as tracer:
        tracer.call(finished())
        tracer.call(finished())
    assert len(caplog.records) == 1
    tracer.call(finished())
    assert len(caplog.records) == 2


class Stuck:
    def __init__(self):
        self.unstuck, self.written = threading.Event(), []

    def write(self, trace):
        self.unstuck.wait()
        self.written.append(trace)

    expire = close = staticmethod(lambda *_: None)


def test_a_waiting_report_keeps_no_history_alive_and_is_not_changed_afterwards():
    class History(list):
        """A plain list takes no weak reference."""

    with Tracer(sink := Stuck()) as tracer:
        tracer.event("first", {})
        tracer.call(finished(body={"model": "gpt-4o", "messages": (history := History())}))
        tracer.event("last", figures := {"done": [1]})
        figures["done"].append(2)
        alive = weakref.ref(history)
        del history
        kept = alive()
        sink.unstuck.set()
    assert kept is None
    assert (sink.written[1].model, sink.written[2].data) == ("gpt-4o", {"done": [1]})


def test_a_stuck_sink_does_not_hold_up_calls(caplog):
    with Tracer(sink := Stuck()) as tracer:
        for _ in range(2 * BACKLOG):
            tracer.event("tick", {})
        sink.unstuck.set()
    assert BACKLOG <= len(sink.written) <= BACKLOG + 1
    assert "waiting for the sink" in caplog.text


def test_the_first_format_still_reads_and_a_newer_is_refused():
    call = json.loads(
        '{"foveal_trace":1,"kind":"call","time":1.0,"api":"chat","regions":{"history":7},"cut":"budget",'
        '"recalls":[{"name":"recall","id":"c1"}],"usage":{"input":9,"cache_read":4}}'
    )
    assert from_json(call) == CallTrace(
        time=1.0,
        api="chat",
        regions={"history": 7},
        cut="budget",
        recalls=(ToolUse("recall", "c1"),),
        usage=Usage(input=9, cache_read=4),
    )
    assert from_json({"foveal_trace": 1, "kind": "event", "time": 2, "name": "x"}) == EventTrace(time=2, name="x")
    with pytest.raises(InputError, match="Upgrade Foveal"):
        from_json(call | {"foveal_trace": 2})
    with pytest.raises(InputError, match=r"damaged.*time"):
        from_json(call | {"time": "noon"})


def test_an_idle_tracer_expires_traces_too(tmp_path, monkeypatch):
    with Tracer(tmp_path, clock=lambda: NOW) as tracer:
        tracer.event("old", {})
    with Tracer(tmp_path, clock=lambda: NOW + 40 * DAY) as tracer:
        tracer.forget("another")
    assert len(traces(tmp_path)) == 1

    monkeypatch.setattr("foveal.traces.tracer.SWEEP_SECONDS", 0.01)
    with Tracer(tmp_path, clock=lambda: NOW + 40 * DAY):
        deadline = time.monotonic() + 10
        while any(tmp_path.iterdir()) and time.monotonic() < deadline:
            time.sleep(0.01)
    assert traces(tmp_path) == []


def test_a_tracer_that_nobody_closes_leaves_no_thread(tmp_path):
    before = set(threading.enumerate())
    tracer = Tracer(tmp_path)
    [sweeper] = set(threading.enumerate()) - before
    del tracer
    sweeper.join(10)
    assert not sweeper.is_alive()
