"""What is particular to a server."""

import sys
import traceback

import pytest

from foveal.cli import main
from foveal.context import Context
from foveal.errors import FovealError, InputError, StoreError
from foveal.sources.memory import Memory
from foveal.traces.tracer import Tracer
from tests.store.runs import process, together
from tests.support.postgres import PASSWORD


@pytest.mark.parametrize(
    "opener", [Memory, Tracer, lambda url: Context(store=url)], ids=["Memory", "Tracer", "Context"]
)
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (PASSWORD, "HUSH", "password authentication failed"),
        (PASSWORD, "a%zzHUSH", "malformed"),
        (PASSWORD, "a%ffHUSH", "malformed"),
        (PASSWORD, "a@HUSH", "malformed"),
        (PASSWORD, "12/HUSH", "malformed"),
        (f"{PASSWORD}@", "HUSH/", "malformed"),
        (":5432/postgres", ":5432/absent?password=HUSH", "password authentication failed"),
        (":5432/postgres", ":5432/absent", '"absent" does not exist'),
        (":5432/postgres", ":5432/postgres?password=a&HUSH", "malformed"),
        (":5432", ":5433", "No such file"),
        ("postgresql://", "postgresql+psycopg://", "starts with postgresql://"),
        ("postgresql://", "postgresql:/", "starts with postgresql://"),
        ("postgresql://", "dbname=a password=HUSH ", "starts with postgresql://"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(server, monkeypatch, tmp_path, opener, old, new, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FovealError, match=cause) as raised:
        opener(server.location.replace(old, new))
    told = "".join(traceback.format_exception(raised.value))
    assert "HUSH" not in told
    assert PASSWORD not in told
    assert list(tmp_path.iterdir()) == []


def test_the_password_can_come_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with Memory(server.location.replace(f":{PASSWORD}", "")) as memory:
        assert memory.notes() == []


def test_the_missing_extra_is_named(server, monkeypatch):
    monkeypatch.delitem(sys.modules, "foveal.store.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg_pool", None)
    with pytest.raises(InputError, match=r"foveal\[postgres\]"):
        Context(store=server.location)


def test_a_restart_between_calls_goes_unnoticed(server):
    with Memory(server.location) as memory:
        together(8, lambda number: memory.save(f"Note {number}"))
        for end in (server.server.stop, server.server.crash):
            end()
            server.server.start()
            assert len(memory.notes()) == 8


def test_other_roles_and_other_tables_are_kept_apart(server):
    server.server.execute("CREATE TABLE public.notes AS SELECT 'theirs' AS text", server.location)
    server.server.execute(f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'")
    with Memory(server.location) as memory:
        memory.save("Ours")
    assert server.sql("SELECT * FROM public.notes") == [("theirs",)]
    with pytest.raises(StoreError, match=r"permission denied|does not exist"):
        Memory(server.server.url("guest"))


def test_a_role_that_owns_only_the_schema_is_enough(server):
    server.server.execute(f"CREATE ROLE tenant LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA foveal AUTHORIZATION tenant")
    with Memory(server.server.url("tenant")) as memory:
        assert [memory.save("Ours")] == memory.notes()


FORKING = """
import os, sys
from foveal import Memory
memory = Memory(sys.argv[1])
memory.save("Before the fork")
scope = "parent" if (child := os.fork()) else "child"
for n in range(50):
    assert memory.save(f"{scope} {n}", "key", scope=scope) == memory.get("key", scope=scope)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else 0)
"""


def test_a_forked_worker_gets_connections_of_its_own(server):
    with process("-c", FORKING, server.location) as parent:
        assert parent.wait(60) == 0
    assert server.sql("SELECT count(*) FROM notes") == [(101,)]


def test_the_memory_command_follows_the_flag_or_the_users_settings(server, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert main(["memory", "add", "Staging runs PostgreSQL 16", "--store", server.location]) == 0
    capsys.readouterr()
    (tmp_path / "foveal").mkdir()
    (tmp_path / "foveal" / "foveal.toml").write_text(f'store = "{server.location}"')
    assert main(["memory", "search", "staging"]) == 0
    assert "PostgreSQL 16" in capsys.readouterr().out
