import pytest

from foveal.logs.read import find_logs, read_log
from foveal.logs.recording import UNBILLED_SUMMARY
from tests.logs.agent_samples import ANSWER, CLINE_HISTORY, MILLISECONDS, cline_row
from tests.support.logs import inputs, prompt, write_json

GO_ON = [{"role": "user", "content": "Go on"}, {"role": "assistant", "content": "Yes."}]


@pytest.fixture
def task(tmp_path):
    def read_task(history, rows):
        write_json(tmp_path / "api_conversation_history.json", history)
        return read_log(write_json(tmp_path / "ui_messages.json", rows))

    return read_task


def request(second, tokens, index=None, **fields):
    report = {"tokensIn": tokens, "tokensOut": 5} if tokens else {}
    return cline_row(second, report=report | fields.pop("report", {}), conversationHistoryIndex=index, **fields)


def timed(history):
    return [message | {"ts": MILLISECONDS + 1_000 * at + 500} for at, message in enumerate(history)]


def test_a_task_is_one_log_whichever_file_is_named(task, tmp_path):
    write_json(tmp_path / "task_metadata.json", {"model_usage": [{"ts": 1, "model_id": "claude-sonnet-4-5"}]})
    (recording,) = task(CLINE_HISTORY, [request(0, 40, -1, report={"cacheReads": 30}), request(2, 200, 1)])
    assert (inputs(recording), recording.calls[0].model) == ([70, 200], "claude-sonnet-4-5")
    assert (recording.name, recording.client, recording.project) == (tmp_path.name, "Cline", "/app")
    assert read_log(tmp_path / "api_conversation_history.json") == [recording]
    assert find_logs([tmp_path]) == [tmp_path / "ui_messages.json"]


@pytest.mark.parametrize("clue", ["index", "time", "order"])
def test_a_failed_request_does_not_shift_the_usage(task, clue):
    indexes = (-1, 1, 1) if clue == "index" else (None,) * 3
    rows = list(map(request, (0, 2, 3), (100, 0, 200), indexes))
    (recording,) = task(timed(CLINE_HISTORY) if clue == "time" else CLINE_HISTORY, rows)
    assert inputs(recording) == [100, 200]


def test_usage_with_no_reply_in_the_history_counts(task):
    rows = [request(0, 100, -1), request(1, 150, 1), request(2, 200, 1)]
    rows += [cline_row(3, "deleted_api_reqs", {"tokensIn": 900}), cline_row(4, "subagent_usage", {"tokensIn": 70})]
    found = {each.agent: inputs(each) for each in task(CLINE_HISTORY, rows)}
    assert found == {"": [100, 200], "other calls": [150], "deleted calls": [900], "sub-agents": [70]}


def test_the_screens_file_alone_gives_the_usage(tmp_path):
    rows = [request(0, 0), cline_row(1, "api_req_finished", {"tokensIn": 100})]
    (recording,) = read_log(write_json(tmp_path / "ui_messages.json", [*rows, request(2, 150), request(2, 200)]))
    assert (recording.agent, inputs(recording)) == ("", [100, 200])


def test_the_history_alone_may_have_usage_too(read):
    reply = CLINE_HISTORY[1] | {"metrics": {"tokens": {"prompt": 70, "completion": 5, "cached": 30}}}
    assert inputs(read([CLINE_HISTORY[0], reply])[0]) == [100]


def test_cline_leaves_out_its_deleted_range(task):
    rows = [request(0, 100, -1), request(2, 200, 1), request(4, 90, 3)]
    before, after = task(CLINE_HISTORY + GO_ON, [*rows, cline_row(5, "text", conversationHistoryDeletedRange=[2, 3])])
    assert (inputs(before), prompt(after)[1:]) == ([100, 200], ["ls", "Go on"])


@pytest.mark.parametrize(("logged", "billed"), [(100, 100), (4, 64)], ids=["with the cache", "without"])
def test_roo_code_has_counted_its_input_both_ways(task, logged, billed):
    opening = {"role": "user", "content": "<task>Hi</task><environment_details><model>gpt-5.5</model>"}
    (recording,) = task(timed([opening, GO_ON[1]]), [request(0, logged, report={"cacheReads": 60})])
    assert (inputs(recording), recording.client, recording.calls[0].model) == ([billed], "Roo Code", "gpt-5.5")


def test_roo_codes_summary_stands_before_the_messages_that_it_kept(task):
    summary = {"role": "assistant", "content": "So far", "isSummary": True}
    history = timed(CLINE_HISTORY + GO_ON)
    history.insert(3, summary)
    before, after = task(history, [request(0, 100), request(2, 200), cline_row(4, "condense_context"), request(5, 90)])
    assert (len(prompt(before)), prompt(after)[1:]) == (3, ["So far", ANSWER, "Go on"])
    assert after.gaps == (UNBILLED_SUMMARY,)


def test_a_history_alone_is_known_by_the_usage_on_its_replies(tmp_path):
    counts = {"prompt": 10, "completion": 5, "cached": 9_000}
    reply = GO_ON[1] | {"modelInfo": {"modelId": "claude-haiku-4-5"}, "metrics": {"tokens": counts}}
    (recording,) = read_log(write_json(tmp_path / "any name.json", [GO_ON[0], reply]))
    assert (recording.client, inputs(recording), recording.calls[0].model) == ("Cline", [9_010], "claude-haiku-4-5")
    assert [gap.too_low for gap in recording.gaps] == [True]
    assert read_log(write_json(tmp_path / "plain.json", GO_ON))[0].source == "messages"


def test_a_summary_of_roo_codes_is_marked_as_one(task):
    summary = {"role": "user", "content": "So far.", "isSummary": True}
    assert task([*GO_ON, summary, GO_ON[1]], [request(0, 40), request(2, 50)])[0].summaries == {"So far."}
