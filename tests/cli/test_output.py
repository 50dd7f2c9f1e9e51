"""What all the measuring commands do with their files."""

import io
import json
import stat

import pytest

from foveal.cli import main

COMMANDS = [
    ["report", "--example", "--find", "shard-07"],
    ["replay", "--example", "--policy", "full"],
    ["probe", "--policy", "full", "--policies-only"],
    ["eval", "isolate", "--size", "10k"],
    ["tune", "--example", "--only", "system"],
]
each_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])


class ClosedPipe(io.StringIO):
    def write(self, text):
        raise OSError("Nobody is reading.")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each_command
@pytest.mark.parametrize(("page", "complaint"), [("absent/page.html", "does not exist"), (".", "it is a folder")])
def test_a_page_with_no_place_is_refused_before_the_run(command, page, complaint, capsys):
    assert main([*command, "--html", page]) == 2
    printed = capsys.readouterr()
    assert (printed.out, complaint in printed.err) == ("", True)


@each_command
def test_a_page_is_for_its_owner(command, tmp_path):
    assert main([*command, "--html", "page.html"]) == 0
    assert stat.S_IMODE((tmp_path / "page.html").stat().st_mode) == 0o600


def test_files_are_written_though_the_screen_cannot_be(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdout", ClosedPipe())
    with pytest.raises(OSError, match="Nobody"):
        main([*COMMANDS[3], "--html", "page.html", "--save", "card.json"])
    assert "Scorecard for foveal" in (tmp_path / "page.html").read_text()
    assert json.loads((tmp_path / "card.json").read_text())["figures"]
