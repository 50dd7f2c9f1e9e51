import json
import re

import pytest

from foveal.cli import main
from foveal.measure.suites.suite import DIMENSIONS
from tests.support.browser import chromium, spilling, visit
from tests.support.llama import llama_server
from tests.support.provider import Provider, Status

SMALL = ["--size", "6k", "--budget", "4k", "--trials", "1"]
ONE_JOB = """version = 1
[[compress]]
task = "Clean up the backend."
facts = [{kind = "decision", ask = "Which queue?", keep = ["RabbitMQ"], user = ["We're going with RabbitMQ."]}]
disposable = [{input.command = "make build", text = "Built in /tmp/$nonce"}]
"""
COMPRESS = ["eval", "compress", "--fixtures", "job.toml", "--size", "12k", "--budget", "3k", "--trials", "1"]
ANYTHING = {"save": [], "answer": "", "evidence": [], "brief": "Read.", "records": [], "finding": "None."}
ANYTHING |= {"action": "none", "target": "", "text": "", "cause": "", "fix": "", "rejected": []}
ANYTHING |= {f"q{number}": "" for number in range(1, 8)}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.toml").write_text(ONE_JOB)


@pytest.fixture
def provider():
    with Provider(lambda _: json.dumps(ANYTHING)) as started:
        started.flags = ["--model", "gpt-5.5", "--url", started.url]
        yield started
    assert started.rejections == []


def printed(capsys):
    return json.loads(capsys.readouterr().out)


def test_without_a_model_it_scores_what_needs_none(capsys):
    assert main(["eval", *SMALL]) == 0
    screen = capsys.readouterr().out
    assert re.findall(r"(?m)^(\w+)  \w.*\?$", screen) == list(DIMENSIONS)
    assert re.findall(r"(?m)^(\w+)  .*\nnot measured, since it needs a model", screen) == [
        "Write",
        "Correctness",
        "Outcome",
    ]
    assert re.search(r"user turns +[✓✗] \d+/14 \(\d+–\d+%\)", screen)


def test_a_system_that_keeps_nothing_fails_and_gets_no_credit_for_what_it_dropped(capsys):
    assert main([*COMPRESS, "--system", "window", "--json"]) == 0
    card = printed(capsys)
    assert (card["verdict"]["passes"], card["verdict"]["headline"]) == (False, "window fails Compress.")
    results = {(each["metric"], each["result"]) for each in card["figures"] if each["result"]}
    assert results == {("kept", "missed"), ("dropped", "void"), ("removed", "void")}
    assert [each["misses"] for each in card["figures"] if each["metric"] == "kept"] == [["decision (RabbitMQ)"]]
    assert [remedy.partition(":")[0] for remedy in card["verdict"]["remedies"]] == ["compress, kept"]
    main([*COMPRESS, "--system", "window"])
    screen = capsys.readouterr().out
    assert screen.splitlines()[2] == "window fails Compress."
    assert ("✓" not in screen.partition("Efficiency")[0], "since this run left out write" in screen) == (True, True)


def test_a_system_that_never_cuts_is_told_why_nothing_was_measured(capsys):
    main([*COMPRESS, "--system", "full"])
    screen = capsys.readouterr().out
    assert "Nothing that has a mark was measured for full." in screen
    assert "since the system never cut" in screen


def test_with_a_model_every_dimension_is_measured_and_a_second_run_is_free(provider, capsys):
    command = ["eval", *SMALL, *provider.flags, "--json", "--resume", "trials.jsonl"]
    assert main(command) == 0
    first, calls = printed(capsys), len(provider.log)
    assert {figure["dimension"] for figure in first["figures"] if figure["value"] is not None} == set(DIMENSIONS)
    assert first["spent"]["calls"] == calls
    assert main(command) == 0
    assert (printed(capsys)["figures"], len(provider.log)) == (first["figures"], calls)


def test_the_estimate_calls_no_model(provider, capsys):
    assert main(["eval", "write", *provider.flags, "--estimate"]) == 0
    assert ("8 trials" in capsys.readouterr().out, provider.log) == (True, [])


def test_a_failed_call_is_an_error_and_no_wrong_answer(provider, capsys):
    provider.fail(Status(400, "Bad luck."))
    assert main(["eval", "write", *provider.flags, "--json", "--trials", "2"]) == 1
    card = printed(capsys)
    assert list(card["errors"].values()) == [1]
    assert sum(figure["trials"] for figure in card["figures"] if figure["metric"] == "all right") == 3


def test_a_regression_fails_the_job_and_the_same_run_does_not(capsys):
    assert main([*COMPRESS, "--save", "base.json"]) == 0
    assert main([*COMPRESS, "--compare", "base.json"]) == 0
    assert "No regression in 5 figures" in capsys.readouterr().out
    assert main([*COMPRESS, "--compare", "base.json", "--system", "window"]) == 1
    assert "worse   compress · user turns · kept" in capsys.readouterr().out
    assert main([*COMPRESS, "--compare", "base.json", "--system", "full"]) == 1
    assert "lost    compress · user turns · kept" in capsys.readouterr().out
    assert main(["eval", "isolate", *SMALL, "--compare", "base.json"]) == 2
    assert "Nothing was compared" in capsys.readouterr().err


def test_a_users_own_fixtures_replace_the_built_in_ones(tmp_path, capsys):
    (tmp_path / "mine.toml").write_text(
        'version = 1\n[[memory]]\nrecords = {port = "The shop is on port 80.", tea = "Green tea, please."}\n'
        'questions = [{ask = "Which port?", needs = ["port", "tea"]}]'
    )
    assert main(["eval", "--fixtures", "mine.toml", "--trials", "1", "--json"]) == 0
    figures = printed(capsys)["figures"]
    assert {figure["condition"] for figure in figures} == {"memory"}
    assert next(each["rate"] for each in figures if each["metric"] == "admission recall") == {"hits": 1, "trials": 2}
    assert {miss for each in figures if each["result"] == "missed" for miss in each["misses"]} == {"tea"}


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--save", "notes.txt"], "not a scorecard"),
        (["--save", "a.json", "--compare", "a.json"], "would overwrite"),
        (["--fixtures", "notes.txt", "--html", "notes.txt"], "would overwrite"),
        (["--html", "nowhere/page.html"], "folder does not exist"),
        (["--system", "best"], "no policy named 'best'"),
        (["end-to-end", "--system", "window"], "can test only foveal"),
        (["--size", "900m"], "at most 2,000,000"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(provider, tmp_path, capsys, flags, complaint):
    (notes := tmp_path / "notes.txt").write_text("Mine.")
    assert main(["eval", *flags, *provider.flags]) == 2
    assert complaint in capsys.readouterr().err
    assert (provider.log, notes.read_text()) == ([], "Mine.")


def test_the_page_has_seven_dimensions_and_an_error_stays_text(provider, tmp_path):
    provider.fail(Status(400, "<img src=x onerror=alert(1)>"))
    assert main(["eval", "select", *SMALL, "--save", "base.json"]) == 0
    flags = ["--system", "full", "--compare", "base.json", "--html", "page.html"]
    assert main(["eval", "select", *SMALL, *provider.flags, *flags]) == 1
    with chromium() as browser, visit(browser, tmp_path / "page.html", width=390) as page:
        headings = page.locator("h2").all_inner_texts()
        assert [heading.split()[0] for heading in headings[3:-1]] == list(DIMENSIONS)
        assert (headings[0].endswith("full fails Select."), "regressions" in headings[-1]) == (True, True)
        assert spilling(page) == []
        assert "<img src=x onerror=alert(1)>" in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_real_server_gives_answers_that_can_be_graded(capsys):
    with llama_server() as url:
        main(["eval", "write", "--trials", "2", "--max-tokens", "100", "--model", "local", "--url", url, "--json"])
    card = printed(capsys)
    graded = sum(figure["trials"] for figure in card["figures"] if figure["metric"] == "recall")
    assert graded == 4 - sum(card["errors"].values()) > 0
    assert all("cut short" in error for error in card["errors"])


def test_the_remedy_for_a_lost_fact_can_be_tried(tmp_path, capsys):
    def kept():
        assert main([*COMPRESS, "--json"]) == 0
        return next(each["value"] for each in printed(capsys)["figures"] if each["metric"] == "kept")

    rows = "\\n".join(f"queue {name}{n} is up" for n in range(30) for name in ("Kafka", "NATS", "SQS"))
    told = f'tool = [{{tool = "queues", text = "{rows}\\nqueue RabbitMQ is up\\n{rows}"}}]'
    (tmp_path / "job.toml").write_text(ONE_JOB.replace('user = ["We\'re going with RabbitMQ."]', told))
    assert kept() == 0
    (tmp_path / "foveal.toml").write_text('keep_tools = ["queues"]')
    assert kept() == 1
