"""What every store does alike."""

import json
import random
import time
from contextlib import closing

import pytest

from foveal.errors import InputError, StoreError
from foveal.sources.memory import Memory
from foveal.store.database import Schema
from foveal.store.decisions import open_store
from foveal.store.location import open_database
from foveal.store.notes import NOTES, NoteStore
from foveal.traces.records import EventTrace, from_json
from foveal.traces.table import TraceTable
from tests.store.runs import together


@pytest.fixture(params=["memory", "file", pytest.param("server", marks=pytest.mark.outside)])
def store(request):
    location = None if request.param == "memory" else request.getfixturevalue(request.param).location
    with closing(open_store(location)) as store:
        yield store


def test_values_come_back_exactly_and_only_in_their_scope(store):
    values = {"bytes": bytes(range(256)), "digits": b"007", "empty": b"", "large": random.randbytes(3 * 2**20)}
    store.keep("a", values, 0)
    assert store.get("a", [*values, "absent"]) == values
    assert store.get("A", values) == store.get("", values) == store.get("a", []) == {}


def test_any_text_can_be_a_scope_or_a_key(store):
    long = random.randbytes(5_000).hex()
    names = ["", " ", "'; DROP TABLE decisions; --", "%s ? %", "é", "e\u0301", "\0", "\ud800", long, f"{long}!"]
    for scope in names:
        store.keep(scope, {key: ascii([scope, key]).encode() for key in names}, 0)
    store.forget(long)
    for scope in names:
        expected = {} if scope == long else {key: ascii([scope, key]).encode() for key in names}
        assert store.get(scope, names) == expected


def test_there_is_no_limit_to_the_keys_in_one_call(store):
    values = {str(number): b"x" for number in range(0, 70_000, 50)}
    store.keep("", values, 0)
    assert store.get("", [str(number) for number in range(70_000)]) == values
    store.expire(100)
    assert store.get("", values) == {}


def test_the_first_to_settle_wins_until_its_value_is_named(store):
    assert store.settle("", "k", b"first", 0) == b"first"
    assert store.settle("", "k", b"second", 0) == b"first"
    assert store.settle("", "k", b"third", 0, replacing=b"second") == b"first"
    assert store.settle("", "k", b"fourth", 0, replacing=b"first") == b"fourth"
    assert store.settle("", "absent", b"new", 0, replacing=b"gone") == b"new"
    assert store.get("", ["k", "absent"]) == {"k": b"fourth", "absent": b"new"}


def test_racing_threads_agree_on_one_winner(store):
    def race(number):
        keys = [str(key) for key in range(30)]
        store.keep("shared", dict.fromkeys(random.sample(keys, len(keys)), b"same"), 0)
        return tuple(store.settle("", key, bytes([number]), 0) for key in keys)

    assert len(set(together(12, race))) == 1


def test_only_what_was_not_renewed_expires(store):
    now = time.time()
    store.keep("a", {"old": b"1", "renewed": b"2"}, now - 30)
    store.settle("b", "old", b"3", now - 30)
    store.keep("a", {"renewed": b"2"}, now - 10)
    store.expire(now - 20)
    assert (store.get("a", ["old", "renewed"]), store.get("b", ["old"])) == ({"renewed": b"2"}, {})


def test_forgetting_leaves_no_byte_behind_and_every_other_scope(place):
    """Rows of mixed sizes, rewritten at random, move between pages and leave copies there."""
    chance, kept = random.Random(3), {}
    with closing(open_store(place.location)) as store:
        for _ in range(1_500):
            scope, key = chance.choice(["SECRET", "SECRE", "%"]), str(chance.randrange(1_000))
            value = f"{scope} text ".encode() * chance.choice([1, 5, 20, 60, 600])
            kept[scope, key] = store.settle(scope, key, value, 0, kept.get((scope, key)))
        assert b"SECRET" in place.contents()
        store.forget("SECRET")
        assert b"SECRET" not in place.contents()
        assert all(store.get(scope, [key]) == {key: kept[scope, key]} for scope, key in kept if scope != "SECRET")


def test_notes_behave_alike(place):
    now = 1_800_000_000.123456
    with Memory(place.location, clock=lambda: now) as writer, Memory(place.location, clock=lambda: now) as reader:
        writer.save("Staging runs PostgreSQL 15", "db")
        assert reader.search("staging")[0].text == "Staging runs PostgreSQL 15"
        newer = writer.save("Staging runs PostgreSQL 16: 100% sure? 😀", "db", ttl=0.25, always=True)
        assert reader.search("staging") == [newer] == reader.history("db")[1:]
        writer.quarantine("db")
        assert reader.search("staging") == []
        for scope in ("a", "B"):
            writer.save(f"SECRET of {scope}", "fact", scope=scope)
            writer.scratchpad("task", scope=scope).update(a="first", B=f"SECRET of {scope}")
        assert (reader.scopes(), list(reader.scratchpad("task", scope="a"))) == (["", "B", "a"], ["B", "a"])
        assert reader.search("secret", scope="a")
        assert (writer.forget("a"), writer.erase("db"), writer.erase("db")) == (1, True, False)
        assert reader.search("secret", scope="a") == []
        assert [text in place.contents() for text in (b"SECRET of a", b"Staging", b"SECRET of B")] == [
            False,
            False,
            True,
        ]


def test_a_failed_change_leaves_nothing(place):
    with Memory(place.location) as memory:
        with pytest.raises(InputError, match="no note"):
            memory.repair("absent")
        assert place.sql("SELECT * FROM note_scopes") == []
        assert memory.save("It goes on") == memory.notes()[0]


def test_vectors_are_kept_only_for_the_epoch_that_they_were_made_in(place):
    with Memory(place.location) as memory, closing(NoteStore(open_database(place.location, NOTES))) as notes:
        memory.save("One")
        notes.keep_vectors("", notes.epoch(""), {1: b"\0\1"})
        notes.keep_vectors("", "an earlier epoch", {1: b"stale"})
        assert [entry.vector for entry in notes.since("", 0)] == [b"\0\1"]


def test_racing_writers_lose_no_note(place):
    def write(number):
        with Memory(place.location) as memory:
            for turn in range(10):
                memory.save(f"Version {number}.{turn}", "shared")

    together(6, write)
    with Memory(place.location) as memory:
        assert len({note.text for note in memory.history("shared")}) == 60


def test_traces_are_kept_expired_and_forgotten(place):
    def stored():
        return [from_json(json.loads(line)) for (line,) in place.sql("SELECT record FROM traces ORDER BY time")]

    traces = [
        EventTrace(time=10.0 * at, scope=scope, name=f"\0é\n{scope}") for at, scope in enumerate(["a", "a", "ERASED"])
    ]
    with closing(TraceTable(place.location)) as table:
        for trace in traces:
            table.write(trace)
        assert stored() == traces
        table.expire(5)
        table.forget("ERASED")
        assert stored() == traces[1:2]
        assert b"ERASED" not in place.contents()


FIRST, SECOND = ["CREATE TABLE things (a INTEGER)"], ["INSERT INTO things VALUES (1)"]


def test_each_migration_runs_once_however_many_start_together(place):
    together(8, lambda number: open_database(place.location, Schema(f"other{number % 2}", [[]])).close())
    together(8, lambda _: open_database(place.location, Schema("things", [FIRST])).close())
    together(8, lambda _: open_database(place.location, Schema("things", [FIRST, SECOND])).close())
    assert place.sql("SELECT * FROM things") == [(1,)]
    assert sorted(place.sql("SELECT * FROM versions")) == [("other0", 1), ("other1", 1), ("things", 2)]


def test_a_migration_that_fails_changes_nothing(place):
    open_database(place.location, Schema("things", [FIRST])).close()
    with pytest.raises(StoreError, match="absent"):
        open_database(place.location, Schema("things", [FIRST, SECOND, ["DROP TABLE absent"]]))
    assert (place.sql("SELECT * FROM things"), place.sql("SELECT * FROM versions")) == ([], [("things", 1)])


@pytest.mark.parametrize("opener", [open_store, Memory, TraceTable])
def test_a_newer_format_is_refused_and_left_alone(place, opener):
    opener(place.location).close()
    place.sql("UPDATE versions SET version = 99")
    before = place.contents()
    with pytest.raises(StoreError, match=r"in format 99, and this release reads up to \d\. Upgrade Foveal"):
        opener(place.location)
    assert place.contents() == before


def test_a_closed_store_says_so(place):
    (store := open_store(place.location)).close()
    with pytest.raises(StoreError, match="closed"):
        store.get("", ["k"])
