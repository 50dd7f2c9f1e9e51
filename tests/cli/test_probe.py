import json
import re

import pytest

from foveal.cli import main
from tests.support import probes as models
from tests.support.llama import llama_server
from tests.support.logs import claude_session, write_lines
from tests.support.provider import Provider, Status

HOSTILE = """version = 1
[[fact]]
statement = "<script>alert(1)</script> [bold]The door code is {value}."
value = "D-#####"
questions = ["What is the door code?"]
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on(provider, *words):
    return main(["probe", *words, "--model", "gpt-5", "--url", provider.url])


def test_with_no_model_it_shows_what_is_in_view(capsys):
    assert main(["probe", "--policy", "window,summary"]) == 0
    screen = capsys.readouterr().out
    assert "0/12" in next(line for line in screen.splitlines() if line.startswith("window"))
    assert "summary: not measured" in screen
    assert "Not measured: position, length, interference" in screen


def test_curves_as_a_screen_a_page_and_json_are_paid_for_once(capsys, tmp_path):
    words = ("position", "length", "--lengths", "1,9", "--trials", "2", "--resume", "saved")
    with Provider(models.lost_in_the_middle) as provider:
        assert on(provider, *words, "--html", "page.html") == 0
        screen = capsys.readouterr()
        assert on(provider, *words, "--json") == 0
    assert len(provider.log) == 24
    assert "24 trials on gpt-5" in screen.err
    assert "0% in the middle third" in screen.out
    assert (tmp_path / "page.html").read_text().count("<polyline") == 8
    points = json.loads(capsys.readouterr().out)["curves"]["position"]["points"]
    assert [point["abstained"]["hits"] for point in points] == [0, 0, 0, 2, 2, 2, 0, 0, 0]


def test_the_estimate_calls_nothing(capsys):
    with Provider(models.careful) as provider:
        assert on(provider, "--policy", "summary", "--trials", "1", "--estimate") == 0
    assert re.search(r"about [\d.]+M tokens in, \$\d", capsys.readouterr().out)
    assert not provider.log


def test_errors_are_reported_and_fail_the_run(capsys):
    with Provider(models.careful) as provider:
        provider.fail(Status(400, "Too long."))
        assert on(provider, "length", "--lengths", "5", "--trials", "1") == 1
    said = capsys.readouterr()
    assert "1 error" in said.err
    assert "not measured" in said.out


def test_a_model_in_a_settings_file_is_not_sent_a_log(tmp_path, monkeypatch, capsys):
    log = write_lines(tmp_path / "log.jsonl", claude_session())
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "foveal").mkdir()
    with Provider(models.careful) as provider:
        (tmp_path / "foveal" / "foveal.toml").write_text(f'model = "gpt-5"\nurl = "{provider.url}"')
        assert main(["probe", "--log", str(log), "--json"]) == 0
    assert not provider.log
    assert json.loads(capsys.readouterr().out)["retention"]["conditions"]["full"]["in_view"]["rate"] == 1


def test_a_users_fact_stays_text_on_the_page(tmp_path):
    (tmp_path / "mine.toml").write_text(HOSTILE)
    assert main(["probe", "--fixtures", "mine.toml", "--policy", "full", "--html", "page.html"]) == 0
    assert "&lt;script&gt;alert(1)" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["position"], "position needs a model"),
        (["--policy", "nope"], "no policy named"),
        (["length", "--log", "a.jsonl"], "Only the retention probe"),
        (["--log", "a.jsonl", "--html", "./a.jsonl"], "would overwrite"),
    ],
)
def test_misuse_is_explained(capsys, words, message):
    assert main(["probe", *words]) == 2
    assert message in capsys.readouterr().err


def test_a_tiny_real_model_answers_in_valid_json(capsys):
    flags = ["length", "--lengths", "1", "--trials", "1", "--temperature", "0", "--max-tokens", "48", "--json"]
    with llama_server() as url:
        assert main(["probe", *flags, "--model", "tiny", "--url", url]) == 0
    (point,) = json.loads(capsys.readouterr().out)["curves"]["length"]["points"]
    assert (point["right"]["trials"], point["errors"]) == (1, 0)
