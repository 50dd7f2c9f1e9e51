import io
import re

import pytest

from foveal.agent.citations import passages_shown
from foveal.cli import main
from tests.support.provider import Call, Provider, Reply, in_turn
from tests.support.trees import plant

FILES = {
    "AGENTS.md": "Always sign as Fern.",
    ".agents/skills/ship/SKILL.md": "---\ndescription: Release a build\n---\nTag it first.",
    "docs/refunds.md": "Refunds take nine days.",
    "sales.csv": "item,price\npen,2\nink,5\n",
}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(plant(tmp_path, FILES | {".git/HEAD": ""}))
    return tmp_path


def agent(script, *words):
    with Provider(script) as provider:
        status = main(["agent", "--url", provider.url, "--model", "claude-opus-5-6", *words])
    assert provider.rejections == []
    return status, [exchange.request for exchange in provider.log]


@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
def test_the_agent_uses_every_source(api, workspace, capsys):
    calls = [
        Call("load_skill", {"name": "ship"}),
        Call("search_knowledge", {"query": "refund"}),
        Call("read_artifact", {"name": "sales.csv", "stats": "price"}),
        Call("save_memory", {"key": "port", "text": "The release port is 8443", "about": "project"}),
        Call("write_file", {"path": "out.txt", "text": "7"}),
        Call("delegate", {"task": "Refunds?", "records": ["docs/refunds.md"]}),
    ]
    script = in_turn(Reply(calls=calls), '{"finding": "Nine.", "evidence": ["docs/refunds.md"]}', "Done \x1b[2J.")
    status, (first, inner, last) = agent(script, "Go.", "--api", api, "--knowledge", "docs", "--artifact", "sales.csv")
    assert all(text in first.text for text in ("sign as Fern", "ship: Release a build", "sales.csv: 2 rows"))
    assert "Fern" not in inner.text
    for result, text in zip(last.results, ("Tag it", "nine days", "sum 7", "Saved", "Wrote", "Nine."), strict=True):
        assert text in result
    out, err = capsys.readouterr()
    assert (status, out, (workspace / "out.txt").read_text()) == (0, "Done \\x1b[2J.\n", "7")
    assert re.search("Sub-agents: 1 call.*\nTotal: 3 calls", err)
    assert "8443" in agent(in_turn("Yes."), "Which release port?")[1][0].text
    assert "8443" not in agent(in_turn("Yes."), "Which release port?", "--workspace", "docs")[1][0].text


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stdin", "flags", "ran"),
    [
        (Terminal("y\n"), [], True),
        (Terminal("\n"), [], False),
        (io.StringIO("y\n"), [], False),
        (Terminal("y\n"), ["--shell", "deny"], False),
        (io.StringIO(), ["--shell", "allow"], True),
    ],
)
def test_a_command_needs_consent(stdin, flags, ran, workspace, monkeypatch):
    monkeypatch.setattr("sys.stdin", stdin)
    agent(in_turn(Reply(calls=[Call("run_command", {"command": "touch made"})]), "Done."), "Go.", *flags)
    assert (workspace / "made").exists() == ran


@pytest.mark.parametrize(("flag", "value", "calls"), [("--max-turns", "2", 2), ("--max-cost", "0.000001", 1)])
def test_a_limit_stops_it_and_names_its_flag(flag, value, calls, capsys):
    status, requests = agent(in_turn(Reply(calls=[Call("list_files")])), "Go.", flag, value)
    assert (status, len(requests)) == (1, calls)
    assert f"Raise {flag}" in capsys.readouterr().err


def test_research_saves_a_trace_that_tunes_the_next_run(capsys):
    def script(request):
        return f'They "take nine days" [{passages_shown(request.results[0])[0]}].'

    assert agent(script, "Refunds?", "--research", "docs", "--save-trace", "t.json")[0] == 0
    assert re.search(r"## Sources\n\n- \[refunds.md#\w+] line 1\n$", capsys.readouterr().out)
    status, requests = agent(script, "Refunds?", "--research", "docs", "--variant", "evaluated", "--tune-on", "t.json")
    assert (status, len(requests)) == (0, 1)
    assert "1 of 1 pass, with up to 1 result a search" in capsys.readouterr().err
    assert agent(in_turn("Uncited."), "Refunds?", "--research", "docs")[0] == 1
    assert "Citations: none, which fails the report" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--variant", "naive"], "needs --research"),
        (["--research", "docs", "--save-trace", "sales.csv"], "a new file"),
        (["--workspace", "nowhere"], "not a folder"),
        (["--artifact", "nowhere"], "does not exist"),
        (["--max-tokens", "0"], "at least 1"),
    ],
)
def test_wrong_flags_are_named_before_any_call(words, cause, capsys):
    assert agent(in_turn(""), "Go.", *words) == (2, [])
    assert cause in capsys.readouterr().err
