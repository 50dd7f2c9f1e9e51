import pytest

from foveal.logs.read import find_logs, read_log
from foveal.wire.model import Usage
from tests.support.logs import claude_session, reply_row, result_row, text, tool_use, user_row, write_lines


@pytest.fixture
def read(tmp_path):
    return lambda rows: read_log(write_lines(tmp_path / "s.jsonl", rows))


def inputs(recording):
    return [call.usage.input for call in recording.calls]


def test_rows_that_share_a_message_id_are_one_call_with_the_last_usage(read):
    (recording,) = read(
        [
            user_row("u1", None, "Go"),
            reply_row("a1", "u1", "m1", text("One"), output=1),
            reply_row("a2", "a1", "m1", text("Two"), output=1),
            reply_row("a3", "a2", "m1", text("Three"), output=90),
        ]
    )
    (call,) = recording.calls
    assert call.usage == Usage(input=100, output=90, cache_read=90)
    assert (call.prompt_end, call.reply_end, call.time) == (1, 2, 1767634547.0)
    assert recording.messages[1].items == ({"role": "assistant", "content": [text("One"), text("Two"), text("Three")]},)


FIRST, SECOND = reply_row("a1", "u1", "m1", tool_use("t1")), reply_row("a2", "a1", "m1", tool_use("t2"))


@pytest.mark.parametrize(
    "rows",
    [
        [FIRST, SECOND, result_row("r1", "a1", "t1", "one"), result_row("r2", "a2", "t2", "two")],
        [
            FIRST,
            result_row("r1", "a1", "t1", "one"),
            SECOND | {"parentUuid": "r1"},
            result_row("r2", "a2", "t2", "two"),
        ],
    ],
    ids=["forked", "interleaved"],
)
def test_parallel_calls_are_one_exchange(read, rows):
    (recording,) = read([user_row("u1", None, "Go"), *rows, reply_row("a3", "r2", "m2", text("Done"))])
    assert [message.role for message in recording.messages] == ["user", "assistant", "tool", "assistant"]
    assert [result.text for result in recording.messages[2].results] == ["one", "two"]


def test_a_skill_loaded_among_parallel_results_stays_in_the_history(read):
    skill = user_row("k", "r1", "The skill's text", isMeta=True, sourceToolUseID="t1")
    results = [result_row("r1", "a1", "t1", "one"), skill, result_row("r2", "a2", "t2", "two")]
    (recording,) = read([user_row("u1", None, "Go"), FIRST, SECOND, *results, reply_row("a3", "r2", "m2", text("Ok"))])
    assert [message.text for message in recording.messages[3:]] == ["The skill's text", "Ok"]


def test_a_rewind_is_a_branch_and_shared_calls_count_once(read):
    main, branch = read(
        [
            *claude_session(),
            user_row("u3", "a2", "Use red"),
            reply_row("a3", "u3", "m3", text("Red"), 300),
            user_row("u4", "a2", "Use blue"),
            reply_row("a4", "u4", "m4", text("Blue"), 400),
        ]
    )
    assert (inputs(main), inputs(branch)) == ([100, 200, 400], [300])
    assert [message.text for message in branch.messages[3:]] == ["Done.", "Use red", "Red"]
    assert (branch.name, branch.calls[0].prompt_end) == ("s, branch 2", 5)


def boundary(**metadata):
    row = {"type": "system", "subtype": "compact_boundary", "uuid": "c", "parentUuid": None}
    return row | {"logicalParentUuid": "a2", "compactMetadata": metadata}


def test_a_compaction_starts_a_new_recording(read):
    rows = [boundary(), user_row("u3", "c", "Summary"), reply_row("a3", "u3", "m3", text("On"), 50)]
    before, after = read([*claude_session(), *rows])
    assert (after.compacted_from, inputs(after)) == (before.name, [50])
    assert [message.text for message in after.messages] == ["Summary", "On"]


@pytest.mark.parametrize("parent", ["u3", "a2"])
def test_turns_that_a_compaction_kept_follow_its_summary(read, parent):
    kept = boundary(preservedSegment={"headUuid": "a2", "anchorUuid": "u3", "tailUuid": "a2"})
    rows = [
        kept,
        user_row("u3", "c", "Summary"),
        user_row("u4", parent, "More"),
        reply_row("a3", "u4", "m3", text("On")),
    ]
    before, after = read([*claude_session(), *rows])
    assert [message.text for message in after.messages] == ["Summary", "Done.", "More", "On"]
    assert (len(before.calls), len(after.calls)) == (2, 1)


def test_results_that_the_client_cleared_are_gone_from_later_calls(read):
    cleared = {"type": "system", "uuid": "c", "parentUuid": "a2", "microcompactMetadata": {"compactedToolIds": ["t1"]}}
    before, after = read(
        [*claude_session(), cleared, user_row("u3", "c", "More"), reply_row("a3", "u3", "m3", text("On"))]
    )
    assert before.messages[2].results[0].text == "PRICES = {}"
    assert "cleared" in after.messages[2].results[0].text
    assert (len(after.calls), after.compacted_from) == (1, "s")


def sub_agent(**fields):
    return [user_row("s1", None, "Search", **fields), reply_row("s2", "s1", "sub1", tool_use("t9"), 70, **fields)]


def echoed():
    data = ({"type": "agent_progress", "agentId": "x7", "message": row} for row in sub_agent())
    return [{"type": "progress", "uuid": f"p{n}", "parentUuid": "a1", "data": each} for n, each in enumerate(data)]


def test_a_side_chain_is_a_sub_agent(read):
    session = claude_session()
    main, sub = read([*session[:2], *sub_agent(isSidechain=True, agentId="x7"), *session[2:]])
    assert (inputs(main), inputs(sub), sub.agent) == ([100, 200], [70], "x7")


def test_a_sub_agent_known_only_from_progress_rows_is_counted_with_its_last_call(read):
    session = claude_session()
    session[2]["toolUseResult"] = {"agentId": "x7", "content": [text("Found")], "usage": {"input_tokens": 85}}
    main, sub = read([*session[:2], *echoed(), *session[2:]])
    assert (inputs(main), inputs(sub), sub.messages[-1].text) == ([100, 200], [70, 85], "Found")


def test_a_sub_agents_own_file_is_read_once_with_its_session(tmp_path, read):
    copied = claude_session()[:2]
    write_lines(tmp_path / "s/subagents/agent-x7.jsonl", copied + sub_agent(isSidechain=True))
    main, sub = read(claude_session() + echoed())
    assert (inputs(main), inputs(sub), sub.agent) == ([100, 200], [70], "x7")
    assert find_logs([tmp_path]) == [tmp_path / "s.jsonl"]


def test_notices_repeated_rows_and_missing_parents_change_nothing(read):
    session = claude_session()
    notice = reply_row("n", "u2", "n1", text("API Error"), model="<synthetic>")
    assert read([*session[:3], notice, *session[:2], session[3] | {"parentUuid": "lost"}]) == read(session)


def test_words_typed_while_the_agent_worked_are_the_users(read):
    session = claude_session()
    queued = {"type": "attachment", "uuid": "q", "parentUuid": "u2"}
    queued["attachment"] = {"type": "queued_command", "prompt": "Keep the prices"}
    (recording,) = read([*session[:3], queued, session[3] | {"parentUuid": "q"}])
    assert (recording.messages[3].role, recording.messages[3].text) == ("user", "Keep the prices")
