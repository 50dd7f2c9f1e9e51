"""One scope whose notes every other scope reads, and no model writes."""

import subprocess
import sys

import pytest

from foveal.errors import InputError
from foveal.sources.base import Caller
from foveal.sources.memory import Memory
from tests.support.provider import Call, Provider, Reply

ANN = Caller(scope="ann", conversation="c1")
RULE = "Deploys go out on Tuesdays"


@pytest.fixture(params=["ops", ""])
def memory(request):
    with Memory(team=request.param, semantic=False) as memory:
        memory.save(RULE, "deploys", scope=memory.team)
        memory.save("Bob deploys by hand", "habit", scope="bob")
        yield memory


def call(memory, name, caller=ANN, **arguments):
    return next(tool for tool in memory.tools() if tool.definition.name == name).run(arguments, caller)


def test_a_scope_reads_the_teams_notes_beside_its_own(memory):
    call(memory, "save_memory", key="mine", text="Ann deploys the billing service", about="user")
    memory.save("Write in British English", "spelling", scope=memory.team, always=True)
    shown = memory.brief("When are deploys?", ANN).text
    assert [line.split(",")[0] for line in shown.splitlines()[1:]] == [
        "- spelling (team",
        "- mine (agent",
        "- deploys (team",
    ]
    assert RULE in call(memory, "load_memory", query="deploys")
    assert [note.key for note in memory.notes(scope="ann")] == ["mine"]


def test_no_scope_is_the_teams_unless_it_is_named():
    with Memory(semantic=False) as memory:
        for scope in ("", "team"):
            memory.save(RULE, "deploys", scope=scope, always=True)
        assert memory.brief("When are deploys?", ANN).text == ""


def test_no_model_adds_replaces_hides_or_retires_a_note_of_the_teams(memory):
    before = memory.history("deploys", scope=memory.team)
    for caller, arguments in [
        (ANN, {"key": "deploys"}),
        (ANN, {"key": "day", "contradicts": "deploys"}),
        (Caller(scope=memory.team), {"key": "day"}),
    ]:
        with pytest.raises(InputError, match="only an operator"):
            call(memory, "save_memory", caller, text="Deploys go out on Fridays", about="project", **arguments)
    with pytest.raises(InputError, match="No model may write"):
        memory.take_notes([], lambda _: "[]", scope=memory.team)
    memory.forget("ann")
    assert memory.notes(scope=memory.team, withheld=True) == before


def test_a_note_that_the_operator_erases_leaves_running_conversations(memory):
    shown = memory.brief("When are deploys?", ANN).text
    assert memory.erased(shown, "ann") == set()
    memory.erase("deploys", scope=memory.team)
    assert memory.erased(shown, "ann") == {shown.splitlines()[1]}


AGENT = """
import httpx2, os
body = {"model": "m", "messages": [{"role": "user", "content": "When are deploys, and what do I drink?"}]}
headers = {"authorization": "Bearer " + os.environ["KEY"], "foveal-scope": "ann"}
httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, headers=headers).raise_for_status()
"""


def test_the_command_manages_the_notes_that_the_proxy_uses(tmp_path):
    def foveal(*words):
        environment = {"HOME": str(tmp_path), "KEY": "made-up-key", "FOVEAL_SEMANTIC": "0"}
        command = [sys.executable, "-m", "foveal", *words]
        return subprocess.run(command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout

    (tmp_path / ".config/foveal").mkdir(parents=True)
    (tmp_path / ".config/foveal/foveal.toml").write_text('memory = "notes.db"\nteam_notes = "ops"')
    foveal("memory", "add", RULE, "--scope", "ops")
    foveal("memory", "add", "I drink tea", "--caller", "KEY", "--scope", "ann")
    save = Reply(calls=[Call("save_memory", {"key": "diet", "text": "Eats no fish", "about": "user"})])
    with Provider(lambda request: "Noted." if request.results else save) as provider:
        foveal("serve", "--upstream", provider.url, "--", sys.executable, "-c", AGENT)
    assert RULE in provider.log[0].request.text
    assert "I drink tea" in provider.log[0].request.text
    assert b"Eats no fish" in foveal("memory", "--caller", "KEY", "--scope", "ann")
