from itertools import product

import pytest
from msgspec.structs import replace

from foveal.curate.policies import POLICIES
from foveal.logs.example import example
from foveal.measure.clients import CLIENTS, remedy_for
from foveal.measure.replay import Replayer, Setup
from foveal.measure.replay.values import Cost
from foveal.measure.report.build import Options, build_report
from foveal.measure.report.findings import KINDS, findings_of
from foveal.measure.report.values import Evidence
from foveal.wire.model import Call, Message, Result, Text, Tool
from tests.support.diary import Diary, compacted, lines

SCHEMA = {"type": "object"}
READ, DEPLOY = Tool("read_file", "Reads a file.", SCHEMA), Tool("deploy", lines(20), SCHEMA)


def findings(*recordings, **options):
    return {each.kind: each for each in build_report("log", recordings, Options(**options)).findings}


def test_a_sound_conversation_has_no_findings():
    assert findings(Diary((READ,)).say("Go.").use("read_file", lines(200)).chat(5).recording()) == {}


def test_a_tool_that_is_never_called_is_charged_for_every_call():
    diary = (
        Diary((READ, DEPLOY, replace(DEPLOY, name="later", deferred=True))).say("Go.").use("read_file", "ok").chat(9)
    )
    report = build_report("log", [diary.recording()], Options(hindsight=False))
    (finding,) = report.findings
    size = next(row.definition_tokens for row in report.tools if row.tool == "deploy")
    assert (finding.kind, [each.tool for each in finding.evidence]) == ("unused_tools", ["deploy"])
    assert finding.cost.tokens == 10 * size
    assert finding.cost.dollars == pytest.approx(size * (3.75 + 9 * 0.3) / 1e6)


def test_a_long_description_is_charged_for_its_excess():
    found = findings(Diary((DEPLOY,)).say("Go.").use("deploy", "ok").chat(1).recording())
    (evidence,) = found["long_descriptions"].evidence
    length = int(evidence.note.split()[3])
    assert 240 < length < 300
    assert evidence.cost.tokens == 2 * (length - 100)


@pytest.mark.parametrize("deferred", [False, True])
def test_tool_search_that_defers_nothing(deferred):
    tools = (Tool("tool_search_tool_bm25"), READ, replace(DEPLOY, deferred=deferred))
    found = findings(Diary(tools).say("Go.").use("read_file", "ok").chat(1).recording(), hindsight=False)
    assert found.keys() == (set() if deferred else {"idle_tool_search", "unused_tools"})


@pytest.mark.parametrize(
    ("tools", "answer"), [((READ,), "Something went wrong"), (None, "<tool_use_error>Error: No such tool available: x")]
)
def test_an_imagined_tool_comes_with_the_nearest_real_name(tools, answer):
    diary = Diary(tools).say("Go.").use("ReadFile", answer, failed=True).use("read_file", "ok").chat(1)
    (evidence,) = findings(diary.recording())["unknown_tools"].evidence
    assert (evidence.tool, evidence.quote, evidence.calls) == ("ReadFile", "read_file", (2,))


def test_an_undeclared_tool_that_works_is_not_imagined():
    assert findings(Diary((READ,)).say("Go.").use("loaded", "ok").use("read_file", "ok").chat(1).recording()) == {}


def warm():
    return Diary(system="Rules.").say("Go.").use("read", lines(300)).chat(2)


def test_a_pause_expires_the_cache():
    diary = warm().reply("Back.", pause=1_200)
    (evidence,) = findings(diary.recording())["cache_expired"].evidence
    resent = diary.calls[-2].usage.input
    assert (evidence.calls, evidence.note) == ((4,), f"{resent:,} tokens sent afresh: idle for 20 min")
    assert evidence.cost.dollars == pytest.approx(resent * (3.75 - 0.3) / 1e6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": "claude-opus-4-5"}, "the model changed"),
        ({"tools": (READ,)}, "the tools changed"),
        ({"system": (Message("system", (Text("Other rules."),)),)}, "the system prompt changed"),
        ({}, "nothing matched"),
    ],
)
def test_a_break_is_put_down_to_what_changed(change, cause):
    diary = warm()
    diary.cached = 0
    diary.reply("Done.")
    diary.calls[-1] = replace(diary.calls[-1], **change)
    assert [call.cache_break for call in build_report("log", [diary.recording()]).calls] == [None] * 3 + [cause]


def test_an_edit_breaks_the_cache_but_a_rewind_does_not():
    first, edited = warm(), warm()
    rewound = replace(first.recording("rewound"), calls=(replace(first.calls[-1], time=first.time + 1),))
    assert findings(first.recording(), rewound) == {}
    edited.messages[2] = Message("assistant", (Call("call_2", "read", '{"edited":1}'),))
    edited.calls, edited.cached = [], 0
    (evidence,) = findings(first.recording(), edited.reply("Done.").recording("edited"))["cache_broken"].evidence
    assert evidence.note.endswith("edited or rewound at message 3")


def test_a_cache_that_is_never_read():
    diary = warm().chat(2)
    diary.calls = [replace(call, usage=replace(call.usage, cache_read=0, cache_write=0)) for call in diary.calls]
    found = findings(diary.recording())
    assert found.keys() == {"cache_unused", "foveal"}  # Foveal would turn it on.
    assert found["cache_unused"].cost.tokens == sum(call.usage.input for call in diary.calls[1:-1])


def test_a_huge_result_is_charged_once_as_a_write_and_then_as_reads():
    report = build_report(
        "log", [Diary().say("Go.").use("read", lines(700), path="/home/me/shop/logs/big.log").chat(4).recording()]
    )
    (evidence,) = report.findings[0].evidence
    excess = report.calls[-1].buckets["results"] - 2_000
    assert (evidence.quote, evidence.cost.tokens) == ("…/logs/big.log", 4 * excess)
    assert evidence.cost.dollars == pytest.approx(excess * (3.75 + 3 * 0.3) / 1e6)


def test_a_result_that_branches_share_is_one_piece_of_evidence():
    diary = Diary().say("Go.").use("read", lines(700)).chat(2)
    branch = replace(diary.recording("branch"), calls=diary.calls[-1:])
    assert len(findings(diary.recording(), branch)["huge_results"].evidence) == 1


def test_a_repeated_result_is_seen_through_a_shells_preamble():
    diary = Diary().say("Go.")
    for seconds in (0.1, 0.2):
        diary.use("shell", f"Wall time: {seconds} seconds\nOutput:\n{lines(40)}", cmd="cat notes")
    (evidence,) = findings(diary.chat(1).recording())["repeated_results"].evidence
    assert (evidence.calls, evidence.quote) == ((2, 3), "cat notes")


def test_the_same_failure_again():
    diary = Diary().say("Go.")
    for _ in range(3):
        diary.use("shell", "--- FAIL: TestRefund (the ledger is off by one)", cmd="go test")
    (evidence,) = findings(diary.chat(1).recording())["repeated_failures"].evidence
    assert (evidence.note, evidence.calls) == ("3 times", (2, 3, 4))


def test_failures_that_are_not_repeated_attempts():
    diary = (
        Diary()
        .say("Go.")
        .use("shell", "Exit code 1", True, cmd="grep a")
        .use("shell", "Exit code 1", True, cmd="grep b")
    )
    for _ in range(2):
        diary.use("edit", "The user doesn't want to proceed with this tool use.", failed=True)
    diary.reply(Call("x", "edit", "{}"), Call("y", "edit", "{}"))
    diary.add("tool", *(Result(name, "Error: the file has not been read yet, so read it", True) for name in "xy"))
    assert findings(diary.chat(1).recording()) == {}


def test_what_a_compaction_dropped_and_the_agent_went_back_for():
    first, after = compacted()
    after.use("read", lines(30), path="settings.py").use("read", lines(30, "new"), path="new.py").reply(
        "row_17 is wrong."
    )
    again, quoted = findings(first, after.recording("second", compacted_from="first"))["compaction_losses"].evidence
    assert (again.quote, again.calls) == ("settings.py", (5,))
    assert (quoted.quote, quoted.calls) == ("row_17", (6,))


def test_findings_are_ranked_by_cost():
    costs = [finding.cost.dollars for finding in findings(example()).values()]
    assert len(costs) > 3
    assert costs == sorted(costs, reverse=True)


def test_the_saving_is_the_replays():
    report = build_report("log", [example()], Options(setup=Setup(20_000)))
    ours, full = (Replayer(example()).run(policy, Setup(20_000)).score for policy in ("foveal", "full"))
    saved = next(finding for finding in report.findings if finding.kind == "foveal")
    assert saved.cost.dollars == pytest.approx(full.dollars - ours.dollars)


def test_a_saving_is_net_and_may_be_a_loss():
    report = build_report("log", [Diary().say("Go.").use("read", "ok").chat(2).recording()])
    assert report.saving.saved.dollars < 0  # Foveal's own tool is paid for, and nothing is cut.
    assert "foveal" not in {finding.kind for finding in report.findings}


def test_a_saving_says_when_the_policy_failed(monkeypatch):
    monkeypatch.setitem(POLICIES, "foveal", lambda turn: 1 / 0)
    assert build_report("log", [Diary().say("Go.").chat(3).recording()]).saving.faults == 3


@pytest.mark.parametrize(
    ("client", "tools", "words"),
    [
        ("", ["Bash"], ["Page or"]),
        ("Cline", ["Bash"], ["Ask for"]),
        ("Claude Code", ["Bash"], ["BASH_MAX"]),
        ("Claude Code", ["Read"], ["in parts"]),
        ("Claude Code", ["Grep"], ["Ask for"]),
        ("Claude Code", ["Read", "mcp__db__query"], ["in parts", "MAX_MCP"]),
    ],
)
def test_a_remedy_fits_the_client_and_the_tools_of_its_evidence(client, tools, words):
    diary = Diary().say("Go.")
    for tool in tools:
        diary.use(tool, lines(900, tool))
    remedy = findings(diary.chat(2).recording(client=client))["huge_results"].remedy
    assert [each for each in ("Page or", "Ask for", "BASH_MAX", "in parts", "MAX_MCP") if each in remedy] == words


def test_remedies_for_several_clients_say_whose_they_are():
    evidence = [("huge_results", Evidence("", Cost(1), tool="Bash", name=name)) for name in ("Codex", "Claude Code")]
    (finding,) = findings_of(evidence, lambda each: each.name)
    assert finding.remedy.startswith("Codex: Lower tool_output")
    assert "Claude Code: Lower BASH_MAX" in finding.remedy


def test_only_a_servers_tools_are_blamed_on_a_server():
    for kind, client in product(("unused_tools", "long_descriptions"), CLIENTS):
        assert "MCP" in remedy_for(kind, client, "mcp__db__query")
        assert "MCP" not in remedy_for(kind, client, "NotebookEdit")
    assert all(remedy_for(kind, name) for kind in KINDS for name in CLIENTS)


def test_foveals_own_cut_is_neither_a_break_nor_too_gentle():
    diary = Diary(hidden=60_000).say("Go.").chat(3).use("read", lines(2_000)).chat(1)
    diary.counted, diary.cached = 100, 0
    diary.calls = [replace(call, curated=True) for call in diary.chat(1).calls]
    report = build_report("log", [diary.recording()])
    assert (report.calls[-1].cut, report.calls[-1].cache_break, report.health[0].warning) == ("cleared", None, False)
