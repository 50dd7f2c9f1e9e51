import json
import sys

import pytest

from foveal.cli import main
from tests.support.logs import claude_session, user_row, write_lines
from tests.support.outside import shared_data
from tests.support.provider import Provider

HOSTILE = "\x1b[2J\x9b[bold]</script><img src=x>"


@pytest.fixture
def replay(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words, status=0):
        assert main(["replay", *map(str, words)]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.fixture
def log(tmp_path):
    return write_lines(tmp_path / "logs/s.jsonl", claude_session())


def test_the_example_says_its_budget_and_what_is_simulated_or_not_run(replay):
    screen = " ".join(replay("--example").split())
    for words in (
        "held here to 32,000 tokens",
        "bill is simulated",
        "proxy",
        "filler stands in for a summary",
        "lower the input bill",
    ):
        assert words in screen


def test_json_has_each_policy_against_the_baseline(replay):
    found = json.loads(
        replay("--example", "--budget", "32k", "--policy", "window,notes", "--policy", "foveal", "--json")
    )
    full, window, ours = found["policies"]
    assert (full["policy"], window["policy"], ours["policy"], found["needs_model"]) == (
        "full",
        "window",
        "foveal",
        ["notes"],
    )
    assert ours["bill_ratio"] == pytest.approx(ours["bill"] / full["bill"])
    (conversation,) = found["conversations"]
    assert max(step["tokens"] for step in conversation["policies"][2]["steps"]) <= conversation["budget"] == 32_000


def test_it_says_when_foveal_would_not_help(replay, log):
    assert "Foveal would not help here." in replay(log)


def test_it_ends_with_a_command_whose_figures_can_be_replayed(replay):
    advice = (found := json.loads(replay("--example", "--json")))["advice"]
    assert replay("--example").splitlines()[-1].strip() == advice["command"]
    assert {each["budget"] for each in found["choices"]} == {16_000, 24_000, 32_000, 48_000}
    settings = ("policy", "budget", "keep_warm", "hour")
    (advised,) = (each for each in found["choices"] if all(each[name] == advice[name] for name in settings))
    flags = [word for word in advice["command"].split()[2:] if word not in ("--policy", advice["policy"])]
    again = json.loads(replay("--example", "--json", "--policy", advice["policy"], *flags))
    assert again["policies"][1]["bill"] == pytest.approx(advised["bill"], rel=0.1)
    assert advised["bill"] < found["policies"][0]["bill"]
    assert [each["policy"] for each in found["policies"]] == ["full", "foveal", "lossless", "summary", "clear"]


def test_budgets_of_ones_own_can_be_swept(replay, log):
    found = json.loads(replay(log, "--policy", "foveal", "--sweep", "40k,60,000", "--json"))
    assert {each["budget"] for each in found["choices"]} == {None, 40_000, 60_000}
    assert "Add it to --policy" in replay(log, "--policy", "mask", "--sweep", "40k", status=2)


@pytest.mark.parametrize("budget", ["2k", "32k", "900k"])
def test_report_gives_the_same_verdict(replay, capsys, budget):
    verdict = json.loads(replay("--example", "--budget", budget, "--json"))["verdict"]
    assert main(["report", "--example", "--budget", budget, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == verdict


def test_the_simulated_bill_of_a_real_log_is_near_its_own(replay):
    (log,) = shared_data("logs/codex-01.jsonl.xz")
    saving = json.loads(replay(log, "--policy", "foveal", "--json"))["saving"]
    assert saving["whole"]["dollars"] == pytest.approx(saving["paid"]["dollars"], rel=0.02)


def test_a_folders_page_says_what_it_does_not_draw(replay, tmp_path):
    for name in "abcdefg":
        write_lines(tmp_path / f"many/{name}.jsonl", claude_session(name))
    replay("many", "--policy", "window", "--html", "page.html")
    assert "the 6 dearest of the 7 conversations" in (tmp_path / "page.html").read_text()


def test_no_content_leaves_out_text_and_names(replay, tmp_path):
    shown = replay("--example", "--policy", "window,foveal", "--json", "--html", "all.html")
    hidden = replay("--example", "--policy", "window,foveal", "--json", "--html", "none.html", "--no-content")
    pages = [(tmp_path / name).read_text() for name in ("all.html", "none.html")]
    assert "CHG-48213" in shown
    assert "checkout" in pages[0]
    assert not any(word in text for word in ("CHG-48213", "checkout") for text in (hidden, pages[1]))
    assert json.loads(hidden)["policies"] == json.loads(shown)["policies"]


def test_no_content_names_no_file(replay, log, tmp_path):
    log.rename(log.with_name("secret.jsonl"))
    log.with_name("secret.zip").touch()
    assert "secret.zipisanarchive" in "".join(replay(log.parent, "--policy", "foveal").split())
    printed = replay(log.parent, "--no-content", "--json", "--html", "page.html")
    assert "secret" not in printed + (tmp_path / "page.html").read_text()


def test_a_narrow_terminal_keeps_the_main_figures_whole(replay, log, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    screen = replay(log, "--policy", "window")
    assert "…" not in screen
    assert any(line.split()[:2] == ["window", "1.00×"] for line in screen.splitlines())


@pytest.mark.parametrize("columns", [64, 80, 90])
def test_no_policys_name_is_broken_over_two_lines(replay, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    rows = [line.split()[0] for line in replay("--example").split("\npolicy")[1].splitlines()[1:6]]
    assert rows == ["full", "foveal", "lossless", "summary", "clear"]


def test_a_folder_goes_on_past_a_bad_file(replay, log):
    write_lines(log.with_name("bad.jsonl"), [*claude_session("b"), {"type": "user"}])
    found = json.loads(replay(log.parent, "--json", "--policy", "foveal"))
    assert [each["name"] for each in found["conversations"]] == ["s"]
    assert "bad.jsonl, line 5" in found["problems"][0]


def test_a_policy_of_ones_own_is_found_in_the_working_folder(replay, log, tmp_path):
    (tmp_path / "my_policies.py").write_text("def same(turn):\n    return turn.plan\n")
    _, mine = json.loads(replay(log, "--policy", "my_policies:same", "--json"))["policies"]
    assert (mine["policy"], mine["calls"], mine["faults"]) == ("my_policies:same", 2, 0)


def test_show_prints_one_call(replay, log):
    assert "PRICES" not in replay(log, "--show", 1)
    assert "PRICES = {}" in replay(log, "--show", 2)
    assert len(json.loads(replay(log, "--show", 2, "--json"))["body"]["messages"]) == 3


def test_escapes_and_markup_stay_text(replay, tmp_path):
    rows = [user_row("u1", None, HOSTILE), *claude_session()[1:]]
    for row in rows[1::2]:
        row["message"]["model"] = HOSTILE
    log = write_lines(tmp_path / "\x1b[2J<img src=x>.jsonl", rows)
    for options in (["--html", "page.html"], ["--show", 2], ["--json"]):
        printed = replay(log, *options)
        assert "[bold]" in printed
        assert not {"\x1b", "\x9b"} & set(printed)
    page = (tmp_path / "page.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--example"], "or else pass --example"),
        (["--show", 3], "calls 1 to 2"),
        (["--show", 1, "--policy", "summary"], "needs a model"),
        (["--policy", "nope"], "no policy named 'nope'"),
        (["--html", "logs/s.jsonl"], "would overwrite a log"),
    ],
)
def test_mistakes_are_explained(replay, log, options, expected):
    assert expected in replay(log, *options, status=2)


def test_a_glob_after_html_does_not_cost_its_first_log(replay, log, tmp_path):
    first = write_lines(tmp_path / "logs/a.jsonl", claude_session())
    before = first.read_bytes()
    assert "would overwrite a log" in replay("--html", first, log, status=2)
    assert first.read_bytes() == before


@pytest.mark.parametrize(
    "option", ["--budget=0", "--budget=lots", "--budget=32.000", "--cache-read=2", "--cache-lifetime=1d"]
)
def test_wrong_numbers_are_refused(replay, log, option):
    with pytest.raises(SystemExit):
        replay(log, option)


def test_summarising_policies_call_the_model_that_is_named(replay):
    with Provider(lambda request: "Checkouts are slow.") as provider:
        options = ("--policy", "summary", "--model", "small", "--url", f"{provider.url}/v1", "--json")
        found = json.loads(replay("--example", *options))
    assert provider.log
    assert (found["needs_model"], found["policies"][1]["over"]) == ([], 0)
    assert found["policies"][1]["summary_tokens"] > 0


def test_a_models_own_budget_holds_in_every_row_and_in_a_report(replay, log, tmp_path, capsys):
    write_lines(log.with_name("t.jsonl"), claude_session())
    (tmp_path / "foveal.toml").write_text('budget = 90_000\nbudgets = {"claude-*" = 7_000, "gpt-*" = 5_000}')
    found = json.loads(replay(log, "--json"))
    assert found["conversations"][0]["budget"] == 7_000
    for path in (log, log.parent):
        assert main(["report", str(path), "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["saving"]["budget"] == 7_000
    (tmp_path / "foveal.toml").write_text('budgets = {"*" = 20_000}')
    choices = json.loads(replay("--example", "--json"))["choices"]
    swept = [each for each in choices if each["budget"] != 32_000 and not (each["keep_warm"] or each["hour"])]
    assert len(swept) == 3
    assert len({each["bill"] for each in swept}) == 1


def test_a_kept_tool_stays_in_a_replays_view(replay, tmp_path):
    def starved():
        return json.loads(replay("--example", "--policy=foveal", "--json"))["policies"][1]["starved"]

    without = starved()
    (tmp_path / "foveal.toml").write_text('keep_tools = ["describe_cluster"]')
    assert starved() < without
