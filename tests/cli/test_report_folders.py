"""`foveal report` on many logs: periods, forks, the estimated saving, and the places where agents keep them."""

import json
import os
import shlex
import subprocess
import sys
import time

import pytest

from foveal.cli import main
from foveal.cli.flags import since, until
from foveal.measure.report.calls import project_name
from tests.cli.test_report import write_log
from tests.cli.test_tune import conversation
from tests.support.logs import reply_row, text, user_row, write_json, write_lines


def session(name, *stamps, tokens=1_000, model="claude-opus-4-5", project="/srv/shop", **usage):
    """A Claude Code log with a call at each time."""
    rows, parent = [], None
    for number, stamp in enumerate(stamps):
        asked, reply = f"{name}-u{number}", f"{name}-a{number}"
        rows.append(user_row(asked, parent, f"Please do {name}", cwd=project))
        rows.append(reply_row(reply, asked, reply, text("Done."), tokens, model=model, timestamp=stamp, cwd=project))
        rows[-1]["message"]["usage"] |= usage
        parent = reply
    return rows


@pytest.fixture(autouse=True)
def zone(monkeypatch):
    def choose(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    choose("UTC")
    yield choose
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def report(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(["report", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in arguments else "".join(printed)

    return run


@pytest.fixture
def folder(tmp_path):
    late = session("late", "2026-03-31T23:30:00Z", "2026-04-01T00:30:00Z", "2026-04-06T09:00:00Z")
    write_lines(tmp_path / "my logs/late.jsonl", late)
    other = session("other", "2026-04-01T12:00:00Z", tokens=50_000, model="claude-haiku-4-5", project="/srv/my blog")
    return write_lines(tmp_path / "my logs/it's other.jsonl", other).parent


def calls_by_group(value):
    return [(group["name"], group["bill"]["calls"]) for group in value["groups"]]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("day", [("2026-03-31", 1), ("2026-04-01", 2), ("2026-04-06", 1)]),
        ("week", [("2026-03-30", 3), ("2026-04-06", 1)]),
        ("month", [("2026-03", 1), ("2026-04", 3)]),
        ("project", [("/srv/my blog", 1), ("/srv/shop", 3)]),
        ("model", [("claude-haiku-4-5", 1), ("claude-opus-4-5", 3)]),
        ("agent", [("Claude Code", 4)]),
    ],
)
def test_the_rows_add_up_to_the_bill(report, folder, by, expected):
    value = report(folder, "--by", by, "--json")
    assert calls_by_group(value) == expected
    assert sum(group["bill"]["dollars"] for group in value["groups"]) == pytest.approx(value["bill"]["dollars"])


def test_a_period_divides_a_log_and_includes_its_last_day(report, folder):
    value = report(folder, "--since", "2026-04-01", "--until", "2026-04-01", "--json")
    assert (calls_by_group(value), value["bill"]["input_tokens"]) == ([("2026-04-01", 2)], 51_000)
    one = report(folder / "late.jsonl", "--since", "2026-04", "--json")
    assert (calls_by_group(one), len(one["calls"])) == ([("2026-04-01", 1), ("2026-04-06", 1)], 2)


def test_a_period_is_named_with_its_time_zone(report, folder, zone):
    zone("EST5")
    assert "2026-04-01 to 2026-04-30 (UTC-05:00)" in report(folder, "--since", "2026-04", "--until", "2026-04")
    assert report(folder, "--until", "2026-04-01T09:30", "--json")["period"] == "up to 2026-04-01 09:30 (UTC-05:00)"
    assert "By day (UTC-05:00)" in report(folder, "--by", "day")


def test_each_by_has_its_own_rows(report, folder):
    value = report(folder, "--by", "month", "--by", "agent", "--by", "month", "--json")
    assert calls_by_group(value) == [("2026-03", 1), ("2026-04", 3), ("Claude Code", 4)]
    with pytest.raises(SystemExit):
        report(folder, "--only", "shop", "--only", "my blog")


@pytest.mark.parametrize(
    ("name", "calls"), [("shop", 3), ("/srv/shop/", 3), ("My Blog", 1), ("claude-haiku-4-5", 1), ("claude code", 4)]
)
def test_only_takes_any_name_that_is_shown(report, folder, name, calls):
    assert report(folder, "--only", name, "--json")["bill"]["calls"] == calls


def test_a_name_that_nothing_has_is_refused(report, folder):
    for path in (folder, folder / "late.jsonl"):
        assert "The nearest: shop" in report(path, "--only", "shp", status=2)


@pytest.mark.parametrize(
    ("project", "name"),
    [
        ("/srv/shop/.worktrees/2", "shop/2"),
        ("/srv/shop/.claude/worktrees/fix-cart", "shop/fix-cart"),
        ("C:\\code\\shop.worktrees\\main", "shop/main"),
        ("/home/a/.cursor/worktrees/shop/xyz", "shop/xyz"),
        ("/srv/shop/2", "shop/2"),
        ("/srv/shop/", "shop"),
    ],
)
def test_a_worktree_is_named_with_its_repository(project, name):
    assert project_name(project) == name


def test_days_are_those_of_the_users_clock(report, folder, zone):
    zone("EST5")
    value = report(folder, "--until", "2026-03-31", "--json")
    assert calls_by_group(value) == [("2026-03-31", 2)]


def test_an_empty_period_and_calls_with_no_date_are_said(report, folder, tmp_path):
    write_log(folder / "undated.jsonl")
    screen = report(folder, "--since", "2030-01-01", "--html", "page.html")
    assert "0 logs" in " ".join(screen.split())
    assert "Calls with no date (5) are left out." in screen
    assert calls_by_group(report(folder, "--by", "month", "--json"))[-1] == ("", 5)


@pytest.mark.parametrize("typed", ["2026-04-01", "2026-4-1", "20260401", "2026/04/01", " 2026-04-01 "])
def test_a_day_as_people_type_it(typed):
    assert (since(typed), until(typed)) == (1_775_001_600, 1_775_001_600 + 86_400)


def test_other_spans():
    assert (since("2026-02"), until("2026-02")) == (since("2026-02-01"), until("2026-02-28"))
    assert since("2026-04-01T02:00+02:00") == since("2026-04-01")
    assert since("today") - since("1w") == 7 * 86_400 == until("yesterday") - since("7d")


@pytest.mark.parametrize("typed", ["last week", "2026-13", "2026-02-30", "01/04/2026", "9999-12-31", ""])
def test_what_is_no_date_is_refused(report, folder, typed):
    with pytest.raises(SystemExit):
        report(folder, "--since", typed)


def test_a_printed_name_can_be_pasted_back(report, folder, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    printed = report(folder, "--by", "project").splitlines()
    (path,) = shlex.split(next(line for line in printed if "other.jsonl" in line and " · " not in line))
    assert report(path, "--json")["bill"]["input_tokens"] == 50_000
    project = shlex.split(next(line for line in printed if "/srv/my blog" in line))[-1]
    assert report(folder, "--only", project, "--json")["bill"]["input_tokens"] == 50_000


def test_a_row_has_its_date_project_and_first_request(report, folder):
    assert "2026-04-01 · my blog · Please do other" in report(folder)
    assert not any(word in str(report(folder, "--by", "project", "--no-content", "--json")) for word in ("blog", "oth"))


@pytest.mark.parametrize("fork", ["a-fork", "z-fork"])
def test_a_log_is_ranked_by_its_own_cost_and_a_fork_adds_only_its_own_calls(report, tmp_path, fork):
    full = session("full", *(f"2026-04-01T10:0{minute}:00Z" for minute in range(6)), tokens=90_000)
    write_lines(tmp_path / "logs/full.jsonl", full)
    own = [user_row("fu", "full-a4", "Again"), reply_row("fa", "fu", "fa", text("Done."), 60_000)]
    write_lines(tmp_path / f"logs/{fork}.jsonl", [*full[:-2], *own])
    write_lines(tmp_path / "logs/small.jsonl", session("small", "2026-04-02T10:00:00Z", tokens=200_000))
    value = report("logs", "--json")
    assert [log["name"] for log in value["logs"]] == ["full.jsonl", f"{fork}.jsonl", "small.jsonl"]
    assert value["logs"][0]["bill"] == report("logs/full.jsonl", "--json")["bill"]
    assert (value["bill"]["calls"], sum(log["repeated_calls"] for log in value["logs"])) == (8, 5)


def test_no_file_is_left_out_silently(report, folder):
    for name in ("old.zip", "README.md"):
        (folder / name).write_text("x")
    screen = report(folder)
    assert "old.zip is an archive" in screen
    assert "Passed over 1 file" in screen


def test_a_cost_known_to_be_too_low_is_marked_wherever_it_is_shown(report, folder):
    write_lines(folder / "fast.jsonl", session("fast", "2026-05-01T10:00:00Z", tokens=400_000, speed="fast"))
    value, own = report(folder, "--by", "month", "--json"), report(folder / "fast.jsonl")
    assert [group["bill"]["too_low"] for group in value["groups"]] == [False, False, True]
    assert [log["name"] for log in value["logs"] if log["bill"]["too_low"]] == ["fast.jsonl"]
    marked = [word for word in report(folder, "--by", "month").split() if word.startswith("$") and word.endswith("+")]
    assert len(marked) >= 3  # The total, the month and the log.
    assert "fast tier (1)" in own


def test_a_batch_call_costs_half(report, tmp_path):
    def dollars(tier):
        log = write_lines(tmp_path / "log.jsonl", session("one", "2026-05-01T10:00:00Z", service_tier=tier))
        return report(log, "--json")["bill"]["dollars"]

    assert dollars("batch") == pytest.approx(dollars("standard") / 2)


def test_a_folders_saving_covers_every_log(report, tmp_path):
    (tmp_path / "logs").mkdir()
    bodies = ({"model": "claude-sonnet-4-5", "messages": conversation(number)} for number in range(7))
    logs = [write_json(tmp_path / f"logs/{number}.json", body) for number, body in enumerate(bodies)]
    saving = report("logs", "--budget", "16k", "--json")["saving"]
    exact = [report(log, "--budget", "16k", "--json")["saving"] for log in logs]
    assert (saving["replayed"], saving["calls"]) == (7, sum(each["calls"] for each in exact))
    assert saving["saved"]["dollars"] == pytest.approx(
        sum(each["saved"]["dollars"] for each in exact), abs=0.05 * saving["whole"]["dollars"]
    )
    assert saving["cuts"] >= 7
    assert "from the sizes in every log" in " ".join(report("logs", "--budget", "16k").split())


@pytest.mark.parametrize(("model", "helps"), [("claude-sonnet-4-5", True), ("a-local-model", False)])
def test_many_logs_assume_their_fetching_unless_other_settings_must_be_tried(
    report, tmp_path, monkeypatch, model, helps
):
    monkeypatch.setattr("foveal.measure.report.overview._FEW_LOGS", 1)
    for number in range(2):
        messages = conversation(number)[: None if helps else 8]
        write_lines(tmp_path / f"logs/{number}.json", [{"model": model, "messages": messages * (1 + 3 * helps)}])
    value = report("logs", "--json")
    assert value["verdict"]["helps"] == any("assumes the usual rate" in note for note in value["notes"]) == helps
    assert bool(value["saving"]["extra_calls"]) == helps


def as_a_new_user(home, *arguments):
    command = [sys.executable, "-m", "foveal", "report", *arguments]
    environment = {"HOME": str(home), "USERPROFILE": str(home), "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    return subprocess.run(command, env=environment, cwd=home, capture_output=True, encoding="utf-8", check=False)


def test_with_no_path_it_reads_the_usual_places_and_says_where_it_looked(tmp_path):
    nothing = as_a_new_user(tmp_path)
    assert nothing.returncode == 2
    assert str(tmp_path / ".codex/sessions") in nothing.stderr

    (tmp_path / ".codex/sessions").mkdir(parents=True)
    (tmp_path / ".claude/projects").mkdir(parents=True)
    write_lines(tmp_path / ".claude/projects/shop/s.jsonl", session("one", "2026-04-01T10:00:00Z"))
    write_lines(tmp_path / ".claude/history.jsonl", session("elsewhere", "2026-04-01T10:00:00Z"))
    value = json.loads(as_a_new_user(tmp_path, "--json").stdout)
    assert value["bill"]["calls"] == 1
    assert [each["client"] for each in value["looked"] if each["files"]] == ["Claude Code"]
    screen = as_a_new_user(tmp_path).stdout
    assert f"Claude Code: 1 file in {tmp_path / '.claude/projects'}" in screen
    assert f"Codex: nothing in {tmp_path / '.codex/sessions'}" in screen
