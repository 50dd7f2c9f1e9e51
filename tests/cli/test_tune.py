import argparse
import json
import lzma
import re

import pytest

from foveal.cli import main
from foveal.cli.settings import load
from tests.support.logs import write_json
from tests.support.probes import reply
from tests.support.provider import Provider

FLAGS = ("--budget", "16k", "--only", "budget", "--no-summary")  # More summaries would eat so small a saving.
FACT = """version = 1
[[fact]]
statement = "The door code is {value}."
value = "D-#####"
questions = [%s]
"""


def conversation(number):
    """Each reply quotes only the result before it, so a smaller budget saves money and loses nothing."""
    messages = [{"role": "user", "content": f"Audit warehouse {number}."}]
    for step in range(18):
        call = {"id": f"c{step}", "type": "function", "function": {"name": "look", "arguments": f'"shelf_{step}"'}}
        output = "\n".join(
            [*(f"bin {row} of aisle {step} is in order" for row in range(140)), f"next shelf_{step + 1}"]
        )
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": output})
    return [*messages, {"role": "assistant", "content": "Done."}]


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    (tmp_path / "facts.toml").write_text(FACT % ", ".join(f'"What is the door code{"?" * n}"' for n in range(12)))
    for number in range(2):
        write_json(tmp_path / "logs" / f"{number}.json", conversation(number))
    return "logs", "--fixtures", "facts.toml", *FLAGS


def test_it_says_when_there_is_nothing_to_cut(logs, capsys):
    for budget, fits in (("900k", True), ("16k", False)):
        assert main(["tune", "logs", "--budget", budget, "--only", "depth"]) == 0
        assert ("so nothing is cut" in capsys.readouterr().out) == fits


def test_the_printed_settings_are_read_back(logs, tmp_path, capsys):
    (tmp_path / "logs" / "torn.json.xz").write_bytes(lzma.compress(b"[]" * 99)[:40])
    (tmp_path / "logs" / "package.json").write_text('{"name": "shop"}')
    assert main(["tune", *logs, "--html", "page.html"]) == 0
    screen = capsys.readouterr().out
    assert "on conversations set aside" in screen
    assert "torn.json" in screen
    assert "1 of the files had no conversation" in screen
    (tmp_path / "foveal.toml").write_text(screen[screen.index("# Put this") :])
    assert load(argparse.Namespace()).budget == 8_000
    assert "budget = 8000" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("needs_much", [False, True])
def test_a_model_guards_the_outcome(logs, capsys, needs_much):
    def model(request):
        code = re.search(r"D-\d{5}", request.text)[0]
        return reply("unknown" if needs_much and request.number >= 12 else code)  # The proposal's calls come last.

    with Provider(model) as provider:
        flags = ("--model", "scripted", "--url", provider.url, "--concurrency", "1", "--json")
        assert main(["tune", *logs, *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["set_aside"]["current"]["answered"]["hits"] == 12
    assert ("answers get worse" in result["objection"]) is needs_much
    assert result["toml"] == f"budget = {16_000 if needs_much else 8_000}"


def test_dask_gives_the_same(logs, capsys):
    distributed = pytest.importorskip("distributed")
    main(["tune", *logs, "--json"])
    local = capsys.readouterr().out
    with distributed.LocalCluster(
        1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert main(["tune", *logs, "--json", "--dask", cluster.scheduler_address]) == 0
    assert capsys.readouterr().out == local


def test_one_conversation_is_not_enough_to_advise(logs, capsys):
    assert main(["tune", "logs/0.json", *FLAGS]) == 0
    screen = capsys.readouterr().out
    assert "Keep the current settings" in screen
    assert "Put this" not in screen


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name a log"),
        (["--example", "--only", "deep"], "no setting 'deep'"),
        (["logs", "--html", "logs/0.json"], "would overwrite"),
    ],
)
def test_misuse_is_explained(logs, capsys, words, message):
    assert main(["tune", *words]) == 2
    assert message in capsys.readouterr().err
