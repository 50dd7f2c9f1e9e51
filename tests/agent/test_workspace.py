import os
from types import SimpleNamespace

import pytest

from foveal.agent.workspace import Workspace, shell_tool
from foveal.errors import InputError
from foveal.sources.artifacts import Artifacts
from foveal.sources.base import Caller
from tests.support.trees import plant


@pytest.fixture
def workspace(tmp_path):
    plant(tmp_path, {"work/src/a.py": "x = 1\ny = 1\n", "work/.git/config": "", "outside/secret": "SECRET"})
    (tmp_path / "work/file-link").symlink_to(tmp_path / "outside/secret")
    (tmp_path / "work/folder-link").symlink_to(tmp_path / "outside")
    (tmp_path / "work/dangling").symlink_to(tmp_path / "outside/new")
    (tmp_path / "work/loop").symlink_to("loop")
    return Workspace(tmp_path / "work", Artifacts())


def use(workspace, name, **arguments):
    return next(tool for tool in workspace.tools() if tool.definition.name == name).run(arguments, Caller())


def test_files_are_listed_read_searched_written_and_edited(workspace):
    use(workspace, "write_file", path="docs/b.md", text="y marks it")
    use(workspace, "edit_file", path="src/a.py", old="y = 1", new="y = 2")
    assert use(workspace, "list_files") == "docs/b.md\nsrc/a.py"
    assert use(workspace, "read_file", path="src/a.py", first=2) == "2: y = 2"
    assert use(workspace, "search_files", match="^y") == "2 lines match.\ndocs/b.md:1: y marks it\nsrc/a.py:2: y = 2"


@pytest.mark.parametrize(
    "path",
    ["../outside/secret", "{top}/outside/secret", "file-link", "folder-link/secret", "dangling", "loop/../file-link"],
)
def test_no_tool_leaves_the_workspace(workspace, tmp_path, path):
    tools = {
        "list_files": {},
        "read_file": {},
        "search_files": {"match": "."},
        "write_file": {"text": "x"},
        "edit_file": {"old": "SECRET", "new": "x"},
    }
    for name, arguments in tools.items():
        with pytest.raises(InputError, match="outside the folder"):
            use(workspace, name, path=path.format(top=tmp_path), **arguments)
    with pytest.raises(InputError, match="outside the folder"):
        workspace[path.format(top=tmp_path)]
    assert use(workspace, "search_files", match="SECRET") == "0 lines match."
    assert {file.name: file.read_text() for file in (tmp_path / "outside").iterdir()} == {"secret": "SECRET"}


def test_an_edit_does_not_write_through_a_hard_link(workspace, tmp_path):
    (workspace.root / "twin").hardlink_to(tmp_path / "outside/secret")
    use(workspace, "edit_file", path="twin", old="SECRET", new="x")
    assert (tmp_path / "outside/secret").read_text() == "SECRET"


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("write_file", {"path": ".git/hooks/pre-commit", "text": "x"}, "without consent"),
        ("write_file", {"path": "src/a.py", "text": "x"}, "Read it before"),
        ("write_file", {"path": "src/a.py/b", "text": "x"}, "cannot be written"),
        ("edit_file", {"path": "src/a.py", "old": "= 1", "new": ""}, "2 times"),
        ("read_file", {"path": "pipe"}, "not a regular file"),
        ("read_file", {"path": "x" * 5_000}, "cannot be read"),
        ("list_files", {"path": "x" * 5_000}, "does not exist"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(workspace, name, arguments, cause):
    os.mkfifo(workspace.root / "pipe")
    with pytest.raises(InputError, match=cause):
        use(workspace, name, **arguments)
    assert workspace["src/a.py"] == "x = 1\ny = 1\n"


def test_the_users_own_change_and_a_read_only_file_are_not_overwritten(workspace):
    use(workspace, "read_file", path="src/a.py")
    plant(workspace.root, {"src/a.py": "The user's."})
    with pytest.raises(InputError, match="Read it before"):
        use(workspace, "write_file", path="src/a.py", text="x")
    (workspace.root / "src/a.py").chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        use(workspace, "edit_file", path="src/a.py", old="user", new="agent")


def test_an_edit_keeps_line_ends_and_permissions(workspace):
    (file := workspace.root / "run.bat").write_bytes(b"\xef\xbb\xbfa\r\nb\r\nc\r\n")
    file.chmod(0o750)
    use(workspace, "edit_file", path="run.bat", old="a\nb", new="a\nB")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\xef\xbb\xbfa\r\nB\r\nc\r\n", 0o750)


def test_a_bulky_file_becomes_an_artifact(workspace):
    plant(workspace.root, {"big.csv": "n,m\n" + "1,2\n" * 60_000})
    assert use(workspace, "read_file", path="big.csv").endswith("big.csv: 60,000 rows, 2 columns (n, m)")


def test_a_command_runs_only_with_consent_and_without_the_models_key(tmp_path, monkeypatch):
    keys = ("OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK")
    for key in keys:
        monkeypatch.setenv(key, "made-up")
    shell = shell_tool(tmp_path, lambda command: "touch" not in command)
    with pytest.raises(InputError, match="did not allow"):
        shell.run({"command": "touch made"}, Caller())
    command = f'ls; printf "[${"$".join(keys)}]" >&2; exit 3'
    assert shell.run({"command": command}, Caller()) == "[]\n[exit status 3]"


@pytest.mark.parametrize(("command", "timeout", "ending"), [("sleep 60", 0.1, "timed out"), ("yes", 60, "cut off")])
def test_a_runaway_command_is_ended(tmp_path, command, timeout, ending):
    assert ending in shell_tool(tmp_path, lambda _: True, timeout).run({"command": command}, Caller())[-50:]


def test_on_windows_commands_end_without_process_groups(tmp_path, monkeypatch):
    plant(tmp_path, {"System32/taskkill.exe": f'#!/bin/sh\necho "$@" > {tmp_path}/asked'})
    (tmp_path / "System32/taskkill.exe").chmod(0o700)
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    monkeypatch.setattr("foveal.agent.workspace.sys", SimpleNamespace(platform="win32"))
    monkeypatch.delattr(os, "killpg")
    shell = shell_tool(tmp_path, lambda _: True, 0.5)
    assert shell.run({"command": "echo hello"}, Caller()) == "hello\n\n[exit status 0]"
    process = shell.run({"command": "echo $$; exec sleep 60"}, Caller()).split()[0]
    assert (tmp_path / "asked").read_text() == f"/F /T /PID {process}\n"
