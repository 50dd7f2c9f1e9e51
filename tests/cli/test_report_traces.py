"""`foveal report` on the traces that Foveal writes by default, which hold no text."""

import json
import time
from datetime import UTC, datetime
from itertools import count

import pytest

from foveal.cli import main
from foveal.connect.wrap import wrap
from foveal.context import Context
from foveal.meter.models import price
from foveal.traces.files import default_folder
from foveal.traces.tracer import Tracer
from foveal.wire.model import Usage
from tests.connect.harness import Agent, client_for
from tests.logs.samples import trace
from tests.support.diary import Diary, lines
from tests.support.logs import reply_row, result_row, tool_use, user_row, write_lines
from tests.support.provider import Call, Provider, Reply, Status

BUDGET = 4_000


def run_agent(folder, steps=19, recall_at=17, cache_control=None, **options):
    """Twenty turns with one recall and one failed call, then a sub-agent. Returns the calls that were billed."""

    def script(request):
        call = Call("read", {"path": f"f{request.number}.py"})
        return Reply("Next.", [Call("recall", {"query": "value_f1_7"}) if request.number == recall_at else call])

    options = {"summary": False, **options}  # One comes at no fixed time, so no two runs would be alike.
    recall_at, ticks = None if options.get("observe") else recall_at, count(time.time())
    with (
        Provider(script) as provider,
        Tracer(folder, clock=lambda: next(ticks), **options.pop("tracing", {})) as tracer,
        Context(BUDGET) as context,
    ):
        client = wrap(client_for("messages", provider.url, max_retries=1), context=context, tracer=tracer, **options)
        main_agent, fields = Agent(client, "messages"), {"system": "Be careful. " * 100}
        fields |= {"cache_control": cache_control} if cache_control else {}
        main_agent.ask("Read the zebra's files.", **fields)
        provider.fail(Status(529))
        for _ in range(steps):
            main_agent.step(**fields)
        Agent(client, "messages").ask("Help.", extra_headers={"x-claude-code-agent-id": "a1"})
        tracer.event("subagent_start", {"subagent_type": "Explore"}, scope="other", agent="a1")
        tracer.event("context_snapshot", {"categories": {"Messages": 4_000}}, scope="other")
    return [each for each in (*provider.log, *provider.summaries) if each.status == 200]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    return folder, run_agent(folder)


@pytest.fixture
def report(capsys):
    def run(*arguments, status=0):
        assert main(["report", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in arguments else "".join(printed)

    return run


def test_each_call_is_broken_down_and_adds_up_to_its_usage(served, report):
    folder, billed = served
    value = report(folder, "--json")
    calls = value["calls"]
    assert [sum(call["buckets"].values()) for call in calls] == [each.usage.input for each in billed]
    assert value["bill"]["buckets"]["unlogged"] == 0
    # Before the first cut, all that grows is the results and the short replies.
    growth = billed[3].usage.input - billed[0].usage.input
    assert 0.8 * growth < calls[3]["results_by_tool"]["read"] <= growth
    assert {row["tool"]: row["calls"] for row in value["tools"]} == {"read": 21, "recall": 1}
    assert calls[-1]["agent"] == "Explore a1"


def test_cuts_recalls_and_failures_are_told(served, report):
    value = report(served[0], "--json")
    traced, calls = value["traced"], value["calls"]
    sizes = [call["input_tokens"] for call in calls[:-1]]
    shrank = [at + 1 for at in range(1, len(sizes)) if sizes[at] < sizes[at - 1]]
    assert shrank
    assert sorted(number for cut in traced["cuts"] for number in cut["calls"]) == shrank
    assert [call["number"] for call in calls if call["cut"]] == shrank
    assert (traced["recalls"], traced["errors"], traced["snapshot"]) == (1, {"status 529": 1}, {"Messages": 4_000})
    assert traced["curated"]["original_tokens"] == sum(
        c["curation"]["original_tokens"] for c in calls if c["number"] != 19
    )
    assert [each["evidence"][0]["calls"] for each in value["findings"] if each["kind"] == "recalls"] == [[19]]
    refetching = value["health"][2]
    assert refetching["value"] == pytest.approx(1 / (len(sizes) - shrank[0] + 1))


def test_the_screen_and_the_page_show_it(served, report, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    screen = report(served[0], "--html", tmp_path / "page.html")
    assert "Not in the log" not in screen
    assert len(screen.splitlines()) <= 45
    for words in ("System prompt", "Tool results", "in place of", "Cut ×", "1 recall", "1 status 529", "tool calls"):
        assert words in screen
        assert words in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "--trace-content" in report(served[0], "--find", "zebra", status=2)


def test_an_observers_cuts_were_never_made(tmp_path, report):
    billed = run_agent(tmp_path, observe=True)
    value = report(tmp_path, "--json")
    traced = value["traced"]
    assert (traced["curated"], traced["cuts"], any(call["cut"] for call in value["calls"])) == (None, [], False)
    assert traced["observed"]["tokens"] < traced["observed"]["original_tokens"]
    assert value["calls"][19]["buckets"]["results"] > 0.8 * billed[19].usage.input


def test_traces_with_content_tell_the_same_of_foveal(served, tmp_path, report):
    run_agent(tmp_path, tracing={"content": True})
    full, bare = report(tmp_path, "--json"), report(served[0], "--json")
    assert full["traced"] == bare["traced"]
    assert full["bill"]["buckets"]["user"] > 0


def test_a_run_is_followed_across_files_and_a_compaction_and_a_bad_file_stops_nothing(tmp_path, report):
    def call(time, conversation, history, **fields):
        regions = {"system": 100, "history": history}
        known = {"tokens": 100 + history, "regions": regions, "session": "s", "latency": 5}
        return trace(100 + history, time=time, conversation=conversation, **known, **fields)

    boundary = {"foveal_trace": 1, "kind": "event", "time": 31, "session": "s", "name": "compact_boundary"}
    write_lines(tmp_path / "2027-01-01.a.foveal.jsonl", [call(10, "one", 500)])
    later = [call(20, "one", 900, ledger_tokens=800, cut="zebra"), call(30, "two", 50, error="zebra", usage=None)]
    write_lines(tmp_path / "2027-01-02.a.foveal.jsonl", [*later, call(30, "two", 50)])
    write_lines(tmp_path / "2027-01-02.b.foveal.jsonl", [boundary])
    write_lines(tmp_path / "2027-01-03.a.foveal.jsonl", [trace(-5)])

    value = report(tmp_path, "--json")
    assert ([call["cut"] for call in value["calls"]], value["conversations"]) == ([None, "cleared", "compaction"], 1)
    assert (value["health"][1]["value"], value["health"][1]["warning"]) == (pytest.approx(8 / 9), True)
    assert "2027-01-03.a.foveal.jsonl: A count of tokens" in report(tmp_path)
    assert "zebra" not in str(report(tmp_path, "--json", "--no-content"))


@pytest.mark.parametrize("steps", [4, 40])
def test_money_is_what_the_provider_billed_with_and_without_foveal(tmp_path, report, steps):
    def dollars(billed):
        usages = (Usage(u.input, u.output, u.cached, u.written) for u in (each.usage for each in billed))
        return sum(price(billed[0].response["model"], usage) for usage in usages)

    options = {"steps": steps, "recall_at": None, "cache_control": {"type": "ephemeral"}, "summary": True}
    ours, whole = run_agent(tmp_path / "live", **options), run_agent(tmp_path / "seen", observe=True, **options)
    live = report(tmp_path / "live", "--json")["traced"]["curated"]
    assert live["dollars"] == pytest.approx(dollars(ours))
    first_calls = 100 * 3 / 1e6  # No usage has calibrated their counts yet, so they may be 100 tokens off.
    assert live["original_dollars"] == pytest.approx(dollars(whole), rel=0.02, abs=first_calls)
    assert ("% more" if dollars(ours) > dollars(whole) else "% less") in report(tmp_path / "live").split("With Fov")[1]


def test_a_request_for_a_summary_is_broken_down_as_its_call_was(tmp_path, report):
    assert any(each.request.asks_for_summary for each in run_agent(tmp_path, summary=True))
    assert all(
        call["buckets"]["system"] for call in report(tmp_path, "--json")["calls"] if call["input_tokens"] > 3_000
    )


def cached_call(time, size, read, **fields):
    usage = {"input": size, "cache_read": read, "cache_write": size - read}
    known = {"model": "claude-sonnet-4-5", "tokens": size, "original_tokens": size, "regions": {"system": 2_000}}
    return trace(size, time=time, usage=usage, **known | fields)


def test_an_observers_cut_is_priced_as_a_rewrite(tmp_path, report):
    calls = [cached_call(1, 9_000, 0, observed=True), cached_call(2, 10_000, 9_000, observed=True, cut="budget")]
    calls[1]["tokens"] = 4_000
    sent = report(write_lines(tmp_path / "traces.jsonl", calls), "--json")["traced"]["observed"]
    assert sent["original_dollars"] == pytest.approx((3.75 * 10_000 + 0.3 * 9_000) / 1e6)
    assert sent["dollars"] == pytest.approx((3.75 * 11_000 + 0.3 * 2_000) / 1e6)


def test_a_cache_that_only_foveal_kept_would_have_expired_without_it(tmp_path, report):
    kept = [cached_call(time, 9_000, 9_000, hidden=True, purpose="keep-warm") for time in (271, 541)]
    calls = [cached_call(1, 9_000, 0), *kept, cached_call(721, 10_000, 9_000)]
    sent = report(write_lines(tmp_path / "traces.jsonl", calls), "--json")["traced"]["curated"]
    assert sent["dollars"] == pytest.approx((3.75 * 10_000 + 0.3 * 27_000) / 1e6)
    assert sent["original_dollars"] == pytest.approx(3.75 * 19_000 / 1e6)
    assert "with 2 requests" in report(tmp_path / "traces.jsonl")


def test_a_traced_summary_is_paid_for_once_and_is_not_the_clients_reply(tmp_path, report):
    summary = cached_call(2, 9_000, 9_000, hidden=True, purpose="summary")
    summary["usage"]["output"] = 500
    calls = [cached_call(1, 9_000, 0), summary, cached_call(3, 2_000, 0, cut="budget", summary_tokens=9_500)]
    calls[2]["original_tokens"] = 10_000
    sent = report(write_lines(tmp_path / "traces.jsonl", calls), "--json")["traced"]["curated"]
    assert sent["dollars"] == pytest.approx((3.75 * 11_000 + 0.3 * 9_000 + 15 * 500) / 1e6)
    assert sent["original_dollars"] == pytest.approx((3.75 * 10_000 + 0.3 * 9_000) / 1e6)


def test_a_hidden_round_counts_against_foveal(tmp_path, report):
    def call(time, tokens, **fields):
        known = {"model": "claude-sonnet-4-5", "tokens": tokens, "original_tokens": 1_000}
        return trace(tokens, time=time, **known, **fields)

    log = write_lines(tmp_path / "traces.jsonl", [call(1, 600), call(2, 700, hidden=True, summary_tokens=200)])
    sent = report(log, "--json")["traced"]["curated"]
    assert (sent["dollars"], sent["original_dollars"]) == pytest.approx((3 * 1_500 / 1e6, 3 * 1_000 / 1e6))


def test_a_clients_log_of_a_run_through_foveal_is_read_with_its_traces(tmp_path, report):
    diary = Diary(hidden=20_000).say("Go.")
    for number in range(8):
        diary.use("read", lines(300, f"file{number}"))
    diary.reply("Done.")
    sent = [call.usage.input for call in diary.calls[:7]] + [31_000, 35_000]
    rows, traces = [user_row("u0", None, "Go.")], []
    for number, (call, tokens) in enumerate(zip(diary.calls, sent, strict=True)):
        stamp, read = datetime.fromtimestamp(call.time, UTC).isoformat(), 15_000 if number == 7 else tokens - 10
        reply = reply_row(f"a{number}", f"u{number}", f"m{number}", tool_use(f"t{number}"), tokens, timestamp=stamp)
        reply["message"]["usage"] |= {"cache_read_input_tokens": read, "input_tokens": tokens - read}
        rows += [reply, result_row(f"u{number + 1}", f"a{number}", f"t{number}", lines(300, f"file{number}"))]
        cut = {"cut": "the request passed the budget", "ledger_tokens": 2_000} if number == 7 else {}
        known = {"tokens": tokens, "original_tokens": call.usage.input + 1, "regions": {"history": tokens - 20_000}}
        usage = {"input": tokens, "cache_read": read}
        traces.append(trace(tokens, time=call.time - 2, usage=usage, **known, **cut))
    log = write_lines(tmp_path / "client.jsonl", rows)
    assert report(log, "--json")["calls"][7]["cache_break"]
    default_folder().mkdir(parents=True)
    write_lines(default_folder() / f"{stamp[:10]}.scope.foveal.jsonl", traces)

    value = report(log, "--json", "--find", "file1_42 has")
    assert (value["search"]["in_view"], value["search"]["uncertain"]) == ([3, 4, 5, 6, 7], [])
    assert value["search"]["left"][0]["note"].startswith("Foveal cut")
    assert (value["calls"][7]["cache_break"], value["saving"]) == (None, None)
    (folder := tmp_path / "logs").mkdir()
    write_lines(folder / "client.jsonl", rows)
    overview = report(folder, "--json")
    assert (overview["traced"], overview["saving"]) == (value["traced"], None)
    assert "the request passed the budget" in report(folder)
    assert "no longer had it" in report(log, "--find", "file1_42 has")
    assert "In view on the last call" in report(log, "--find", "file7_42 has")
