import json
import re
from pathlib import Path

import pytest

from foveal.cli import main
from foveal.render.text import money
from tests.logs.samples import DONE, trace
from tests.support.diary import MODEL, lines
from tests.support.logs import write_json, write_lines

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b1m[bold red]:smile:\u202e"


def write_log(path, mark="plain", model=MODEL, calls=4):
    """A Claude Code log with a huge result, repeated failures and a sub-agent. `mark` is in every string."""
    rows = [{"type": "user", "message": {"role": "user", "content": f"Please look at {mark}"}}]
    for index in range(calls):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 20_000 + 9_000 * index, "output_tokens": 7}
        use = {"type": "tool_use", "id": f"{mark}{index}", "name": f"mcp__{mark}", "input": {"path": f"/home/{mark}"}}
        reply = {"id": f"{path.name}{index}", "model": model, "usage": usage, "content": [use]}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": mark + lines(600), "is_error": True}
        rows += [{"type": "assistant", "message": reply}, {"type": "user", "message": {"content": [result]}}]
    side = {"isSidechain": True, "agentId": mark}
    reply = {"id": f"{path.name}side", "model": model, "usage": {"input_tokens": 500}, "content": mark}
    rows += [{"type": "user", "message": {"content": mark}} | side, {"type": "assistant", "message": reply} | side]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


@pytest.fixture
def report(capsys):
    def run(*arguments, status=0):
        assert main(["report", *map(str, arguments)]) == status
        return "".join(capsys.readouterr())

    return run


def test_the_example_fits_one_screen(report, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    screen = report("--example")
    assert len(screen.splitlines()) <= 45
    assert max(map(len, screen.splitlines())) <= 80
    assert all(words in screen for words in ("Tool results", "What to change", "Too gentle", "proxy", "≈"))


def test_json_gives_each_calls_whole_input(report, tmp_path):
    value = json.loads(report(write_log(tmp_path / "log.jsonl"), "--json"))
    assert [call["input_tokens"] for call in value["calls"]] == [20_010, 29_010, 38_010, 47_010, 500]
    assert (value["version"], value["kind"], value["bill"]["input_tokens"]) == (1, "report", 134_540)


def test_the_manual_names_every_field_of_the_json(report, tmp_path):
    def fields(value):
        if isinstance(value, list):
            return set().union(*map(fields, value))
        if not isinstance(value, dict):
            return set()
        return set(value).union(*(fields(each) for name, each in value.items() if name != "results_by_tool"))

    log = write_log(tmp_path / "log.jsonl")
    (tmp_path / "other.json").write_text("{}")
    used = fields([json.loads(report(path, "--json", "--find", "plain", "--by", "model")) for path in (log, tmp_path)])
    manual = (Path(__file__).parents[2] / "docs" / "report.md").read_text(encoding="utf-8")
    assert used - set(re.findall(r"`(\w+)(?:\[\])?`", manual)) == set()


def test_a_log_that_cannot_be_replayed_is_reported_without_a_saving(report, tmp_path):
    odd = {"role": "user", "content": [{"type": "text", "text": "Hello"}, {"cachePoint": {}}]}
    value = json.loads(report(write_json(tmp_path / "log.json", [odd, DONE]), "--json"))
    assert (value["bill"]["calls"], value["saving"]) == (1, None)


@pytest.mark.parametrize(
    ("row", "is_ours"),
    [
        (trace(100, model="gpt-4o"), True),
        ({"traceId": "t", "spanId": "s", "attributes": {"gen_ai.usage.input_tokens": 100}}, False),
        ({"id": "g", "traceId": "t", "type": "GENERATION", "model": "gpt-4o", "usageDetails": {"input": 100}}, False),
    ],
    ids=["Foveal", "OpenTelemetry", "Langfuse"],
)
def test_only_foveals_own_traces_are_told_of_its_flag_for_text(report, tmp_path, row, is_ours):
    log = write_lines(tmp_path / "log.jsonl", [row])
    for said in (report(log, "--json"), report(log, "--find", "zebra", status=2)):
        assert "holds no text" in said
        assert ("--trace-content" in said) == is_ours


def test_an_unknown_model_shows_no_price(report, tmp_path):
    screen = report(write_log(tmp_path / "log.jsonl", model="house-model"))
    assert "no known price" in screen
    assert "$" not in screen


def test_a_file_as_people_save_it_gives_the_same_report(report, tmp_path):
    log = write_log(tmp_path / "log.jsonl")
    clean = report(log, "--json")
    log.write_bytes(
        b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n\r\n") + b'{"type":"novel"}\r\n{"type":"ass'
    )
    assert report(log, "--json") == clean


@pytest.mark.parametrize("flags", [(), ("--json",), ("--find", "title")])
@pytest.mark.parametrize("folder", [False, True])
def test_escapes_and_markup_reach_the_terminal_as_text(report, tmp_path, monkeypatch, folder, flags):
    monkeypatch.setenv("COLUMNS", "120")
    log = write_log(tmp_path / f"{ESCAPES}.jsonl", ESCAPES + "\ud83d", ESCAPES)
    output = report(tmp_path if folder else log, *flags)
    assert not set(output) & set("\x1b\x07\x9b\u202e")
    assert "[bold red]:smile:" in output


@pytest.mark.parametrize("folder", [False, True])
def test_no_content_leaves_nothing_of_the_conversation(report, tmp_path, folder):
    log = write_log(tmp_path / "canary" / "canary.jsonl", "canary", f"{MODEL}-canary")
    (log.parent / "canary-broken.jsonl").write_text('{"type":"user","message":{"content":[{"type":"text"}]}}\n{}')
    log.write_text(log.read_text().replace("\n", '\n{"type":"progress","uu\n', 1))
    page, target = tmp_path / "page.html", log.parent if folder else log
    for flags in ((), ("--json",), ("--find", "canary"), ("--find", "canary", "--json")):
        assert "canary" in report(target, "--html", page, *flags)
        shown = report(target, "--no-content", "--html", page, *flags) + page.read_text(encoding="utf-8")
        assert "canary" not in shown
        assert "row_1" not in shown
        assert "134,540" in shown


def test_one_bad_file_does_not_stop_a_folder(report, tmp_path):
    write_log(tmp_path / "small.jsonl", calls=1)
    (tmp_path / "copy.jsonl").write_bytes(write_log(tmp_path / "a.jsonl").read_bytes())
    (tmp_path / "bad.jsonl").write_text('{"type":"user","message":{"content":[{"type":"text"}]}}\n{}')
    value = json.loads(report(tmp_path, "--json"))
    assert [log["name"] for log in value["logs"]] == ["a.jsonl", "small.jsonl"]
    assert value["bill"]["input_tokens"] == 134_540 + 20_510
    assert [(file["name"], file["harmless"]) for file in value["unread"]] == [
        ("bad.jsonl", False),
        ("copy.jsonl", True),
    ]


def test_find_says_whether_the_agent_still_had_it(report):
    assert "it had it and did not" in report("--example", "--find", "orders-api")
    assert "In no prompt" in report("--example", "--find", "no such words")


def test_a_file_that_is_no_log_is_told_what_is_accepted(report, tmp_path):
    (tmp_path / "notes.json").write_text("milk, eggs")
    assert "Claude Code, Codex" in report(tmp_path / "notes.json", status=2)
    assert "Claude Code, Codex" in report(tmp_path, status=2)


def test_a_page_never_replaces_a_log(report, tmp_path):
    log = write_log(tmp_path / "log.jsonl")
    before = log.read_bytes()
    assert "would overwrite a log" in report(log, "--html", log, status=2)
    assert "would overwrite a log" in report("--example", "--html", log, status=2)
    assert log.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--example", "log.jsonl"), "Name a log"),
        (("--example", "--since", "2027-01-02", "--until", "2027-01-01"), "later than"),
        (("--example", "--since", "2099-01"), "holds no call"),
        (("--example", "--find", " "), "needs some text"),
        (("--example", "--count", "llama"), "--count-url"),
        (("--example", "--count-all"), "which kind of endpoint"),
    ],
)
def test_a_mistaken_command_is_explained(report, arguments, message):
    assert message in report(*arguments, status=2)


def test_the_saving_is_in_money_on_the_screen_the_page_and_in_json(report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "foveal.toml").write_text("budget = 40000")
    log = write_log(tmp_path / "log.jsonl", calls=20)
    saving = json.loads(report(log, "--json"))["saving"]
    whole, saved = saving["whole"]["dollars"], saving["saved"]["dollars"]
    words = f"from {money(whole)} to {money(whole - saved)}"
    assert (saving["budget"], saved > 0) == (40_000, True)
    assert words in " ".join(report(log, "--html", "page.html").split())
    assert words in (tmp_path / "page.html").read_text()
