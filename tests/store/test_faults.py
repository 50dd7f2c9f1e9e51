"""Each fault, through `Context` and `Memory`: the run goes on or is told why, and nothing acknowledged is lost."""

import json
import random
import re
import time
from contextlib import closing, suppress

import pytest

from foveal.context import Context
from foveal.errors import StoreError
from foveal.sources.memory import Memory
from foveal.store.decisions import open_store
from tests.connect.harness import body_for
from tests.store.runs import BUDGET, DAY, process, running

OUTAGES = [
    ("file", "locked"),
    ("file", "unreachable"),
    *[("server", name) for name in ("locked", "unreachable", "frozen")],
]
REAL_TIME = time.time


def exchange(call_id, tool, arguments, result):
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": tool, "input": arguments}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
    ]


@pytest.fixture(
    params=[pytest.param(each, marks=[pytest.mark.outside] * ("server" in each)) for each in OUTAGES], ids="-".join
)
def outage(request, impatient):
    place = request.getfixturevalue(request.param[0])
    return place.location, getattr(place, request.param[1])


def eventually(action):
    """A pool may take a moment to notice that its server is back."""
    for _ in range(10):
        with suppress(StoreError):
            return action()
    return action()


def test_a_run_outlasts_an_outage(outage, monkeypatch):
    location, failing = outage
    with running() as run, Context(BUDGET, location) as context:
        assert run.steps(context, 6) == []
        with failing(), monkeypatch.context() as patch:
            patch.setattr("foveal.store.decisions._REST_SECONDS", 1_000)
            faults = run.steps(context, 12)
        assert len(faults) >= 12
        assert all(fault.startswith("Cannot use the store") for fault in faults)
        eventually(lambda: context.forget("another scope"))
        context.store._resting_until = 0
        assert run.steps(context, 12) == []
        with Context(BUDGET, location) as restarted:
            assert run.steps(restarted, 4) == []
        run.assert_unbroken()


def test_memory_refuses_in_an_outage_and_then_recovers(outage):
    location, failing = outage
    with Memory(location) as memory:
        first = memory.save("Saved before")
        with failing(), pytest.raises(StoreError, match="Cannot use the store"):
            memory.save("Refused")
        second = eventually(lambda: memory.save("Saved after"))
        assert memory.notes() == [first, second]


def test_a_start_in_an_outage_gets_a_clear_error(outage):
    location, failing = outage
    with Memory(location) as memory:
        saved = memory.save("Saved before")
        with failing(), pytest.raises(StoreError, match=r"Cannot use the store .*(locked|exists|timeout|connect)"):
            Context(BUDGET, location)
    with Context(BUDGET, location), Memory(location) as memory:
        assert memory.notes() == [saved]


def fill(write):
    """Writes ever smaller pieces until none fits. Returns what `write` did."""
    written = []
    for size in (40_000, 900, 100):
        with pytest.raises(StoreError, match=r"Cannot use the store .*(I/O error|full|too large|extend)"):  # noqa: PT012
            while True:
                written.append(write(random.randbytes(size).hex()))
    return written


def test_a_full_disk_refuses_notes_and_loses_none(place):
    with Memory(place.location) as memory:
        with place.full():
            saved = fill(memory.save)
            assert memory.notes() == saved
        saved.append(memory.save("There is room again"))
    with Memory(place.location) as memory:
        assert memory.notes() == saved


def test_a_run_outlasts_a_full_disk(place, monkeypatch):
    monkeypatch.setattr("foveal.store.decisions._REST_SECONDS", 0)
    with running() as run, Context(BUDGET, place.location) as context, closing(open_store(place.location)) as store:
        run.steps(context, 6)
        with place.full():
            fill(lambda text: store.keep("filler", {text[:40]: text.encode()}, time.time()))
            assert run.steps(context, 12)
        assert run.steps(context, 12) == []
        run.assert_unbroken()


WRITER = """
import itertools, json, sys
from foveal import Context, Memory
context, memory = Context(store=sys.argv[1]), Memory(sys.argv[1])
for n in itertools.count():
    name = f"{sys.argv[2]}.{n}"
    memory.import_markdown("\\n".join(f"## {name}.{part}\\n{name * 2_000}" for part in range(5)))
    body = {"model": "gpt-5.5", "messages": [{"role": "user", "content": name}]}
    context.prepare(body, pins=[f"Pinned for {name}"], conversation=name)
    print(json.dumps(name), flush=True)
"""


def test_a_kill_during_writes_loses_nothing_acknowledged_and_leaves_no_half(place):
    acknowledged = []
    for attempt in range(2):
        with process("-c", WRITER, place.location, str(attempt)) as writer:
            lines = [writer.stdout.readline() for _ in range(3)]
            time.sleep(0.004 * attempt)
            writer.kill()
            acknowledged += map(json.loads, [*lines, *writer.stdout])
    with Memory(place.location) as memory, Context(store=place.location) as context:
        keys = [note.key.rpartition(".")[0] for note in memory.notes()]
        assert set(keys) >= set(acknowledged)
        assert {keys.count(key) for key in keys} == {5}
        for name in acknowledged:
            body = {"model": "gpt-5.5", "messages": [{"role": "user", "content": name}]}
            assert f"Pinned for {name}" in json.dumps(context.prepare(body, conversation=name))


@pytest.mark.parametrize("kind", ["2d", "2n", "2x", "2s"], ids=["steps", "texts", "hidden", "successors"])
def test_a_run_outlasts_damaged_records(place, kind):
    with running() as run:
        with Context(BUDGET, place.location) as context:
            run.steps(context, 16)
        with closing(open_store(place.location)) as store:
            records = [row for row in place.sql("SELECT key, value FROM decisions") if re.match(kind, row[0])]
            assert records
            for key, value in records:
                store.settle("", key, value[:-5], time.time(), replacing=value)
        with Context(BUDGET, place.location) as context:
            run.steps(context, 6)
        run.assert_fits()


@pytest.mark.parametrize("jump", [400 * DAY, -400 * DAY], ids=["forward", "back"])
def test_a_clock_jump_loses_nothing(place, monkeypatch, jump):
    def clock():
        return time.time()  # Looked up on each call, so that it jumps too.

    with running() as run, running("Another task.") as paused, Context(BUDGET, place.location, clock) as context:
        paused.steps(context, 18)
        run.steps(context, 18)
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: REAL_TIME() + jump)
            assert run.steps(context, 8) == []
        context.prepare({"model": "gpt-5.5", "messages": [{"role": "user", "content": "Time for a sweep."}]})
        for each in (run, paused):
            with Context(BUDGET, place.location) as restarted:
                each.steps(restarted, 3)
            each.assert_unbroken()


def test_a_clock_jump_hides_an_expiring_note_and_does_not_erase_it(place):
    now = REAL_TIME()
    with Memory(place.location, clock=lambda: now) as memory:
        note = memory.save("The office is shut", "office", ttl=DAY)
        now += 400 * DAY
        assert memory.search("office") == []
        now -= 800 * DAY
        assert memory.search("office") == [note]
        newer = memory.save("The office is open", "office")
        assert memory.search("office") == [newer]


def test_idle_conversations_expire_and_active_ones_keep_everything(place):
    now = REAL_TIME()
    with running() as active, running(scope="idle") as idle, Context(BUDGET, place.location, lambda: now) as context:
        idle.steps(context, 18)
        active.steps(context, 18)
        for _ in range(4):
            now += 20 * DAY
            active.steps(context, 1)
        assert place.sql("SELECT DISTINCT scope FROM decisions") == [("",)]
        with Context(BUDGET, place.location, lambda: now) as restarted:
            assert active.steps(restarted, 3) == []
        active.assert_unbroken()


def test_forgetting_reaches_decisions_and_notes_in_one_scope_only(place):
    memory = Memory(place.location)
    with running("Read SECRET files.", "ann") as ann, running(scope="ann/2") as other, closing(memory):
        with Context(BUDGET, place.location, sources=[memory]) as context:
            memory.save("A SECRET about files", scope="ann")
            kept = memory.save("Another's note", scope="ann/2")
            ann.steps(context, 18)
            other.steps(context, 18)
            assert sorted(place.sql("SELECT DISTINCT scope FROM decisions")) == [("ann",), ("ann/2",)]
            context.forget("ann")
            assert place.sql("SELECT DISTINCT scope FROM decisions") == [("ann/2",)]
            assert b"SECRET" not in place.contents()
            assert memory.notes(scope="ann/2") == [kept]
        with Context(BUDGET, place.location, sources=[memory]) as restarted:
            other.steps(restarted, 3)
        other.assert_unbroken()


def test_forgetting_in_an_outage_says_that_it_failed(outage):
    location, failing = outage
    with Context(BUDGET, location) as context:
        context.prepare({"model": "gpt-5.5", "messages": [{"role": "user", "content": "Hello."}]}, scope="ann")
        with failing(), pytest.raises(StoreError):
            context.forget("ann")


def test_an_exchange_hidden_in_an_outage_reaches_the_other_replicas_afterwards(file, impatient):
    body = body_for("messages", [{"role": "user", "content": "Read it."}])
    shown, result = exchange("toolu_shown", "read", {"path": "a.py"}, "Its text.")
    hidden = exchange("toolu_hidden", "recall", {"query": "a"}, "Nothing.")
    later = body | {"messages": [*body["messages"], shown, result]}
    with Context(BUDGET, file.location) as first, Context(BUDGET, file.location) as second:
        first.prepare(body)
        with file.unreachable():
            first.remember(body, [shown], [*hidden, shown])
        sent = first.prepare(later)
        assert "toolu_hidden" in json.dumps(sent)
        assert second.prepare(later) == sent
