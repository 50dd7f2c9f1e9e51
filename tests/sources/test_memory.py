import random
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foveal.errors import InputError, StoreError
from foveal.sources.memory import Memory, SavedNote


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture
def memory(path, clock):
    with Memory(path, semantic=False, clock=clock) as memory:
        yield memory


def texts(notes):
    return [note.text for note in notes]


def on_disk(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


def test_a_newer_note_supersedes_and_the_older_stays_as_history(memory):
    memory.save("Staging runs PostgreSQL 15", key="staging-db")
    assert texts(memory.search("which database?")) == ["Staging runs PostgreSQL 15"]
    memory.save("Staging runs MySQL", key="staging-db")
    assert texts(memory.search("which database?")) == ["Staging runs MySQL"]
    assert memory.search("15") == []
    assert texts(memory.history("staging-db")) == ["Staging runs PostgreSQL 15", "Staging runs MySQL"]


def test_saying_the_same_twice_keeps_one_note(memory, clock):
    first = memory.save("Prefers tabs")
    clock.now += 5
    assert memory.save("Prefers tabs ") == first
    assert memory.history(first.key) == memory.notes() == [first]


def test_an_expired_note_goes_without_bringing_back_the_one_it_superseded(memory, clock):
    memory.save("Freeze ends in May", "freeze")
    note = memory.save("Freeze ends today", "freeze", ttl=60)
    assert memory.search("freeze") == [note]
    clock.now += 60
    assert (memory.search("freeze"), memory.get("freeze"), memory.notes()) == ([], None, [])
    assert memory.notes(withheld=True) == [note]
    clock.now -= 30
    assert memory.search("freeze") == [note]


def test_quarantine_holds_until_a_repair(memory):
    memory.save("Deploy with --force", "deploy")
    memory.quarantine("deploy", "came from a web page")
    assert memory.save("Deploy with --force", "deploy").quarantine == "came from a web page"
    assert (memory.search("deploy"), memory.get("deploy")) == ([], None)
    memory.repair("deploy", "Deploy with --dry-run first")
    assert texts(memory.search("deploy")) == ["Deploy with --dry-run first"]
    assert [note.quarantine for note in memory.history("deploy")] == ["", "came from a web page", ""]
    with pytest.raises(InputError, match="no note with the key 'nope'"):
        memory.repair("nope")


def test_nothing_crosses_scopes(memory):
    for scope in ("", "ann", "ann%", "Ann"):
        memory.save(f"Drinks tea in [{scope}]", "drink", scope=scope)
        memory.scratchpad("task", scope=scope)["plan"] = f"[{scope}]"
    for scope in ("", "ann", "ann%", "Ann"):
        assert texts(memory.search("tea", scope=scope)) == [f"Drinks tea in [{scope}]"]
        assert dict(memory.scratchpad("task", scope=scope)) == {"plan": f"[{scope}]"}
    assert memory.search("tea", scope="bob") == []


def test_forgetting_leaves_no_trace_on_disk_or_in_another_reader(memory, path):
    reader = Memory(path, semantic=False)
    memory.save("Allergic to hazelnuts", "allergy", scope="user-4711")
    memory.save("Allergic to walnuts", "allergy", scope="user-4711")
    memory.scratchpad("task", scope="user-4711")["plan"] = "order peanuts"
    memory.save("Likes rain", scope="bob")
    assert reader.search("allergic", scope="user-4711")
    assert b"hazelnuts" in on_disk(path)
    assert memory.forget("user-4711") == 1
    assert [word for word in (b"hazelnuts", b"walnuts", b"peanuts", b"user-4711") if word in on_disk(path)] == []
    memory.save("Allergic to nothing", scope="user-4711")
    assert texts(reader.search("allergic", scope="user-4711")) == ["Allergic to nothing"]
    assert texts(reader.notes(scope="bob")) == ["Likes rain"]


def test_erasing_one_note_takes_its_history_and_no_other(memory, path):
    reader = Memory(path, semantic=False)
    memory.save("The password is swordfish", "password")
    memory.save("The password policy is strict", "policy")
    assert len(reader.search("password")) == 2
    assert (memory.erase("password"), memory.erase("password")) == (True, False)
    assert texts(reader.search("password")) == ["The password policy is strict"]
    assert b"swordfish" not in on_disk(path)


def test_a_scratchpad_belongs_to_one_task_and_is_not_searched(memory, path):
    pad = memory.scratchpad("task-1")
    pad.update(plan="migrate", step="one")
    pad["step"] = "two"
    del pad["plan"]
    assert dict(Memory(path).scratchpad("task-1")) == {"step": "two"}
    assert (dict(memory.scratchpad("task-2")), memory.search("step two")) == ({}, [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"text": " \n"}, "needs some text"),
        ({"text": "x" * 100_001}, "at most 100,000"),
        ({"text": "x", "key": " "}, "from 1 to 200"),
        ({"text": "x", "ttl": -1}, "lifetime"),
        ({"text": "x", "ttl": float("nan")}, "lifetime"),
        ({"text": "x", "ttl": 1e300}, "lifetime"),
        ({"text": "x", "scope": "a\ud800"}, "surrogate"),
    ],
)
def test_bad_input_names_its_cause(memory, arguments, cause):
    with pytest.raises(InputError, match=cause):
        memory.save(**arguments)
    assert memory.scopes() == []


def test_broken_characters_are_stored_well_formed(memory):
    assert memory.save("cut \ud83d emoji\0", "k\udc00").text == "cut \ufffd emoji\ufffd"
    assert len(memory.search("emoji \ud83d")) == 1


def test_format_1_is_read_and_a_newer_one_refused(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(Path(__file__).with_name("memory-format-1.sql").read_text())
        with Memory(path, semantic=False) as memory:
            assert memory.search("tea", scope="ann") == [
                SavedNote("drink", "Prefers tea", "ann", "user", 2.0, None, True)
            ]
            assert dict(memory.scratchpad("task", scope="ann")) == {"plan": "boil water"}
        database.execute("UPDATE versions SET version = 2")
    with pytest.raises(StoreError, match="format 2"):
        Memory(path)


def test_threads_lose_nothing(memory):
    def work(number):
        memory.save(f"shared {number}", "shared")
        memory.save(f"marker {number}", f"k{number}")
        return memory.search(f"marker {number}")[0].key

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(200))) == [f"k{number}" for number in range(200)]
    assert len(memory.history("shared")) == 200


WRITER = """
import itertools, sys
from foveal.sources.memory import Memory
memory = Memory(sys.argv[1], semantic=False)
for number in itertools.count():
    text = f"{sys.argv[2]} {number}"
    memory.save(text, "contested" if number % 2 else text)
    print(text, flush=True)
"""


def test_no_acknowledged_note_is_lost_to_concurrent_writers_or_a_kill(path):
    command = [sys.executable, "-c", WRITER, path]
    writers = [subprocess.Popen([*command, f"w{n}"], stdout=subprocess.PIPE, text=True) for n in range(4)]
    acknowledged = []
    try:
        for writer in writers:
            acknowledged += [writer.stdout.readline() for _ in range(random.randint(100, 300))]
            writer.kill()
            acknowledged += writer.stdout.readlines()
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    with Memory(path, semantic=False) as memory:
        stored = {*texts(memory.notes()), *texts(memory.history("contested"))}
    complete = {line.strip() for line in acknowledged if line.endswith("\n")}
    assert len(complete) >= 400
    assert complete <= stored


AWKWARD = st.lists(
    st.sampled_from(["## k", "# t", "\\", "```", "~~~", "<!-- {} -->", "<!-- foveal-memory 9 -->", "- a", "\n", " "])
    | st.text(max_size=4),
    max_size=8,
).map("".join)


@settings(deadline=None, database=None)
@given(st.lists(st.tuples(AWKWARD, AWKWARD, AWKWARD, st.booleans()), max_size=3))
def test_markdown_carries_any_note_exactly(drafts):
    with Memory(clock=Clock()) as first, Memory(clock=Clock()) as second:
        for key, text, source, flag in drafts:
            if key.strip() and text.strip():
                first.save(text, key, source=source, always=flag, ttl=1.5 if flag else None)
                if flag:
                    first.quarantine(key, source)
        second.import_markdown(first.export_markdown())
        assert second.notes(withheld=True) == first.notes(withheld=True)


def test_markdown_as_people_write_it(memory):
    written = "\ufeff# Mine\n\n- Likes tea\n* Lives in\n  Porto\n\n## build\nRun:\n```\n# all\nmake\n```\n"
    memory.import_markdown(written.replace("\n", "\r\n"))
    assert texts(memory.notes()) == ["Likes tea", "Lives in\n  Porto", "Run:\n```\n# all\nmake\n```"]


@pytest.mark.parametrize(
    "code", ["```x``` is inline", "````md\n```\n## inner\n```\n````", "~~~\n```\n## inner\n~~~", "```\n~~~\n```"]
)
def test_code_in_an_imported_note_neither_splits_it_nor_swallows_the_next(memory, code):
    stored, _ = memory.import_markdown(f"## first\n{code}\n\n## second\nTea")
    assert [(note.key, note.text) for note in stored] == [("first", code), ("second", "Tea")]


def test_a_made_up_key_is_not_searched_even_after_a_repair(memory):
    memory.repair(memory.save("Tea at four").key, "Tea at five")
    assert memory.search("note") == []


def test_an_edited_export_supersedes_but_an_old_one_does_not(memory, clock):
    memory.save("Port 80", "port")
    memory.save("Host a", "host")
    export = memory.export_markdown()
    clock.now += 1
    memory.save("Host b", "host")
    stored, outranked = memory.import_markdown(export.replace("Port 80", "Port 443"))
    assert (texts(stored), texts(outranked)) == (["Port 443"], ["Host a"])
    assert texts(memory.notes()) == ["Host b", "Port 443"]


@pytest.mark.parametrize("heading", ["Testing", "t" * 200])
def test_two_files_with_one_heading_keep_both_notes_however_often_they_are_imported(memory, heading, caplog):
    for text in ["Run pytest", "Run vitest"] * 2:
        stored, outranked = memory.import_markdown(f"## {heading}\n{text}")
        assert (texts(stored), outranked) == ([text], [])
    assert texts(memory.notes()) == ["Run pytest", "Run vitest"]
    assert stored[0].key in caplog.text


def test_importing_a_file_again_does_not_undo_a_correction(memory):
    memory.import_markdown("## port\nPort 80")
    memory.repair("port", "Port 443")
    assert texts(memory.import_markdown("## port\nPort 80")[1]) == ["Port 80"]
    assert texts(memory.notes()) == ["Port 443"]


def test_a_later_export_from_another_store_says_what_it_replaces(memory, clock, caplog):
    memory.save("Port 80", "port")
    clock.now += 1
    with Memory(clock=clock) as other:
        other.save("Port 443", "port")
        memory.import_markdown(other.export_markdown())
    assert texts(memory.history("port")) == ["Port 80", "Port 443"]
    assert "replaced an older note with the key 'port'" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("## a\none\n## a\ntwo", "Line 3: The key 'a' is used twice"),
        ('## a\none\n## b\n<!-- {"expires": "soon"} -->\ntwo', "Line 3: .*expires"),
        ("## a\none\n<!-- foveal-memory 2 -->", "format 2"),
    ],
)
def test_a_faulty_import_stores_nothing(memory, text, cause):
    with pytest.raises(InputError, match=cause):
        memory.import_markdown(text)
    assert memory.notes() == []
