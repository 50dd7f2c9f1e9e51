import json
import shlex
import sys
from types import SimpleNamespace

import pytest
from platformdirs import user_data_path

from foveal.cli import main


@pytest.fixture
def foveal(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        assert main(["memory", *shlex.split(line)]) == code
        output = capsys.readouterr()
        return output.err if code else output.out

    return run


def test_looking_creates_nothing(foveal):
    assert foveal("") == foveal("search tea") == "No notes.\n"
    assert not (user_data_path("foveal", appauthor=False) / "memory.db").exists()
    assert "no store at typo.db" in foveal("list --store typo.db", 2)


def test_a_note_from_adding_to_forgetting(foveal):
    foveal("add 'Staging runs MySQL' --key db")
    foveal("quarantine db doubtful")
    assert foveal("list") == "No notes.\n"
    assert "quarantined: doubtful" in foveal("list --all")
    foveal("edit db 'Staging runs PostgreSQL'")
    assert [note["text"] for note in json.loads(foveal("search staging --json"))] == ["Staging runs PostgreSQL"]
    assert foveal("history db").count("MySQL") == 2
    foveal("forget db")
    assert "no note with the key 'db'" in foveal("forget db", 2)


def test_scopes_and_options_on_either_side_of_the_action(foveal):
    foveal("--store m.db --scope ann add tea")
    foveal("add coffee --store m.db --scope bob")
    assert foveal("--store m.db forget --all --scope ann") == "Erased 1 note.\n"
    assert "coffee" in foveal("--store m.db --scope bob")


def test_export_and_import(foveal, tmp_path):
    foveal("add 'Café at noon' --key lunch --days 3 --always")
    foveal("export notes.md")
    assert (tmp_path / "notes.md").stat().st_mode & 0o077 == 0
    assert "File exists" in foveal("export notes.md", 2)
    assert foveal("import notes.md --store other.db") == "Imported 1 note.\n"
    assert foveal("list --store other.db") == foveal("list")


def test_editing_in_an_editor(foveal, monkeypatch):
    foveal("add old --key k")
    monkeypatch.setenv("VISUAL", "false")
    assert "unchanged" in foveal("edit k", 2)
    monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-c", "import sys; open(sys.argv[1], 'a').write('new')"]))
    foveal("edit k")
    assert json.loads(foveal("--json"))[0]["text"] == "old\nnew"


@pytest.mark.parametrize(
    ("editor", "words"),
    [
        ("", ["notepad"]),
        (r"C:\Tools\vim.exe -n", [r"C:\Tools\vim.exe", "-n"]),
        (r'"C:\Program Files\edit.exe" --wait', [r"C:\Program Files\edit.exe", "--wait"]),
        ("code --wait", [r"C:\bin\code.cmd", "--wait"]),
    ],
)
def test_the_editor_is_found_as_windows_names_it(foveal, monkeypatch, editor, words):
    started = []
    foveal("add old --key k")
    monkeypatch.setenv("VISUAL", editor)
    monkeypatch.delenv("EDITOR", raising=False)
    monkeypatch.setattr("foveal.cli.memory.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("shutil.which", {"code": r"C:\bin\code.cmd"}.get)
    monkeypatch.setattr("subprocess.run", lambda command, check: started.append(command[:-1]))
    foveal("edit k")
    assert started == [words]


def test_a_note_cannot_drive_the_terminal(foveal):
    foveal("add 'tea \x1b[2J' --key 'k\x1b[0m'")
    assert "\x1b" not in foveal("list") + foveal("history 'k\x1b[0m'")


def test_a_damaged_store_is_left_alone(foveal, tmp_path):
    (tmp_path / "m.db").write_text("not a database " * 20)
    assert "left as it is" in foveal("add tea --store m.db", 2)
    assert (tmp_path / "m.db").read_text() == "not a database " * 20


def test_a_key_given_in_place_of_its_variable_is_not_printed(foveal):
    assert "sk-made-up" not in foveal("--caller sk-made-up", 2)
