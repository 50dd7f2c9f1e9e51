from unittest.mock import ANY

from foveal.logs.recording import UNBILLED_SUMMARY
from foveal.measure.report.build import Options, build_report
from foveal.wire.model import Usage
from tests.logs.agent_samples import ANSWER, ASK, PI, pi_entry, pi_message
from tests.support.logs import inputs, prompt

SPENT = {"input": 50, "output": 5}


def reply(parent, key="a3"):
    return pi_message(key, parent, "assistant", "Yes.", 300)


def test_the_cache_is_added_to_the_input(read):
    assert read(PI)[0].calls[0].usage == Usage(100, 5, 60, 10)


def test_a_branch_shares_its_history_and_not_its_calls(read):
    kept, left = read([*PI, pi_entry("branch_summary", "b", "u1", summary="Tried ls", usage=SPENT), reply("b")])[:2]
    assert (inputs(kept), inputs(left), prompt(kept)) == ([300], [100, 200], [ASK, ANY])
    assert "<summary>\nTried ls</summary>" in prompt(kept)[1]


def test_each_compaction_keeps_what_it_names_and_is_billed(read):
    rows = [*PI, pi_entry("compaction", "c", "a2", summary="First", firstKeptEntryId="a1", usage=SPENT), reply("c")]
    rows += [pi_entry("compaction", "d", "a3", summary="Second", firstKeptEntryId="a2", usage=SPENT), reply("d", "a4")]
    first, second, third, summaries = read(rows)
    assert (prompt(second), prompt(third)) == ([ANY, "ls", "a.py", ANSWER], [ANY, ANSWER, "Yes."])
    assert ["First" in prompt(second)[0], "Second" in prompt(third)[0]] == [True, True]
    assert (second.compacted_from, third.compacted_from) == (first.name, second.name)
    assert (summaries.agent, inputs(summaries), first.gaps) == ("compaction", [50, 50], ())


def test_the_first_version_has_no_ids_and_no_usage_for_a_summary(read):
    rows = [*PI[1:], pi_entry("compaction", "", "", summary="So far", firstKeptEntryIndex=4), reply("")]
    _, after = read([PI[0], *({k: v for k, v in row.items() if k not in ("id", "parentId")} for row in rows)])
    assert (prompt(after), after.gaps) == ([ANY, ANSWER], (UNBILLED_SUMMARY,))


def test_a_summary_and_a_commands_output_are_not_the_users_words(read):
    ran = pi_entry("message", "x", "c", message={"role": "bashExecution", "command": "ls", "output": "a.py " * 50})
    rows = [*PI, pi_entry("compaction", "c", "a2", summary="So far. " * 20, firstKeptEntryId="a2"), ran, reply("x")]
    buckets = build_report("log", read(rows), Options(hindsight=False)).calls[-1].buckets
    assert (buckets["user"], buckets["summary"] > 40, buckets["results"] > 40) == (0, True, True)


def test_an_edit_changes_only_later_calls(read):
    edit = pi_entry("context_edit", "e", "a2", targetId="u2", replacement={"content": "-"})
    before, after = read([*PI, edit, pi_entry("context_edit", "f", "e", targetId="a2", replacement=None), reply("f")])
    assert (prompt(before), prompt(after)) == ([ASK, "ls", "a.py"], [ASK, "ls", "-"])


def test_failed_replies_are_not_sent_back_and_count_only_if_billed(read):
    rows = [*PI[:2], pi_message("e", "u1", "assistant", [], stopReason="error")]
    rows += [pi_message("f", "e", "assistant", "Hal", 80, stopReason="aborted"), reply("f")]
    (recording,) = read(rows)
    assert (inputs(recording), prompt(recording)) == ([80, 300], [ASK])


def test_usage_outside_the_conversation_counts(read):
    rows = [*PI, pi_entry("usage", "w", "a2", kind="cache_warm", model="m", usage={"cacheRead": 900})]
    rows += [pi_message("t", "w", "toolResult", "", usage=SPENT)]
    assert {each.agent: inputs(each) for each in read(rows)} == {"": [100, 200], "cache warm": [900], "tools": [50]}


def test_system_messages_change_the_prompt_and_the_tools(read):
    opening = pi_message("s1", None, "system", "", sections={"a": "Be brief."}, toolsAdded=[{"name": "ls"}])
    change = pi_message("s2", "a2", "system", "", sections={"a": None, "b": "Be kind."}, toolsRemoved=[{"name": "ls"}])
    (recording,) = read([PI[0], opening, PI[1] | {"parentId": "s1"}, *PI[2:], change, reply("s2")])
    assert (prompt(recording, 0), recording.tools[0].name) == (["Be brief.", ASK], "ls")
    assert (recording.calls[-1].system[0].text, recording.calls[-1].tools) == ("Be kind.", ())
