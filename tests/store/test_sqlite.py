"""What is particular to a file."""

import os
import random
import shutil
import sqlite3
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from foveal.context import Context
from foveal.errors import StoreError
from foveal.sources.memory import Memory
from tests.store.runs import BUDGET, running

PAGE = 4_096


def modes(file):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in file.path.parent.iterdir()}


def damage(file):
    """Overwrites all but the list of tables and their versions, as a failing disk might."""
    file.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    with file.path.open("r+b") as raw:
        raw.seek(3 * PAGE)
        raw.write(b"\xff" * (file.path.stat().st_size - 3 * PAGE))


@pytest.mark.parametrize("before", ["absent", "empty", "copied"])
def test_only_the_owner_can_read_the_file_and_its_log(file, before):
    umask = os.umask(0)
    try:
        if before != "absent":
            file.path.parent.mkdir(0o700)
            file.path.touch()
        if before == "copied":
            Memory(file.path).close()
            file.path.chmod(0o666)
        with Memory(file.path) as memory:
            memory.save("Private")
            assert modes(file) == {"state.db": 0o600, "state.db-wal": 0o600, "state.db-shm": 0o600}
            assert stat.S_IMODE(file.path.parent.stat().st_mode) == 0o700
    finally:
        os.umask(umask)


@pytest.mark.parametrize("opener", [Memory, lambda path: Context(store=path)], ids=["Memory", "Context"])
@pytest.mark.parametrize("kind", ["text", "noise", "truncated", "foreign"])
def test_a_damaged_or_foreign_file_is_refused_and_left_as_it_was(file, opener, kind):
    if kind == "foreign":
        file.path.parent.mkdir()
        file.sql("CREATE TABLE customers (name TEXT)")
    else:
        Memory(file.path).close()
        whole = file.path.read_bytes()
        file.path.write_bytes({"text": b"my notes\n", "noise": random.randbytes(PAGE), "truncated": whole[:PAGE]}[kind])
    before = file.contents(), modes(file)
    with pytest.raises(StoreError, match=r"another program's|move it away"):
        opener(file.path)
    assert (file.contents(), modes(file)) == before


def test_damage_in_mid_run_is_left_alone_until_the_file_is_moved_away(file, impatient):
    with running() as run, Context(BUDGET, file.path) as context:
        run.steps(context, 6)
        damage(file)
        assert "malformed" in run.steps(context, 1)[-1]
        before = file.contents()
        assert len(run.steps(context, 12)) >= 12
        assert file.contents() == before
        file.path.parent.rename(file.path.parent.with_name("damaged"))
        assert run.steps(context, 6) == []
        assert file.sql("SELECT * FROM decisions")
        run.assert_unbroken()


def test_memory_refuses_a_damaged_file_and_takes_up_a_restored_one(file, tmp_path):
    with Memory(file.path) as memory:
        saved = memory.save("Backed up")
        (backup := tmp_path / "backup").mkdir()
        file.sql(f"VACUUM INTO '{backup / file.path.name}'")
        damage(file)
        for action in (memory.notes, lambda: memory.save("Refused"), lambda: memory.forget("")):
            with pytest.raises(StoreError, match="malformed"):
                action()
        shutil.rmtree(file.path.parent)
        backup.rename(file.path.parent)
        assert memory.search("backed up") == [saved]


@pytest.mark.parametrize("pattern", ["*", "*.db"])
def test_a_note_saved_after_the_file_was_deleted_is_not_lost(file, pattern):
    with Memory(file.path) as memory:
        memory.save("Deleted with the file")
        for path in file.path.parent.glob(pattern):
            path.unlink()
        saved = memory.save("Saved afterwards")
    with Memory(file.path) as memory:
        assert memory.notes() == [saved]


def test_erasing_does_not_claim_success_while_a_reader_holds_the_old_pages(file, impatient):
    with Memory(file.path) as memory:
        memory.save("A SECRET", scope="ann")
        with closing(sqlite3.connect(file.path, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM notes").fetchall()
            with pytest.raises(StoreError, match="still on disk"):
                memory.forget("ann")
        memory.forget("ann")
        assert b"SECRET" not in file.contents()


def test_threads_behind_a_locked_file_do_not_wait_in_turn(file, impatient):
    with Memory(file.path) as memory, file.locked(), ThreadPoolExecutor(20) as threads:
        began = time.monotonic()
        attempts = [threads.submit(memory.save, "Refused") for _ in range(20)]
        assert all("locked" in str(attempt.exception()) for attempt in attempts)
        assert time.monotonic() - began < 10
