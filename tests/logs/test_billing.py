import pytest

from foveal.logs.billing import inclusive
from foveal.logs.recording import UNBILLED_SUMMARY
from foveal.wire.model import Usage
from tests.logs.samples import ASK, DOCUMENTS, DONE, LINES, pair
from tests.support.logs import claude_session, inputs, reply_row, text, total, user_row


def spent(kind, tokens, **fields):
    return {"type": kind, "input_tokens": tokens, "output_tokens": 10, **fields}


def as_claude_code(usage):
    rows = claude_session()[:2]
    rows[1]["message"]["usage"] = usage
    return rows


def as_pair(usage):
    request = {"model": "claude-opus-4-5", "max_tokens": 9, "messages": [ASK]}
    return [{"request": request, "response": {"content": [text("Done.")], "usage": usage}}]


def as_mini_swe_agent(usage):
    reply = DONE | {"extra": {"response": {"model": "claude-opus-4-5", "usage": usage}}}
    return {"trajectory_format": "mini-swe-agent-1", "messages": [ASK, reply]}


in_each_format = pytest.mark.parametrize("log", [as_claude_code, as_pair, as_mini_swe_agent])


@in_each_format
def test_each_round_of_a_request_is_a_call_with_its_own_model(read, log):
    rounds = [spent("message", 500), spent("advisor_message", 520, model="wiser"), spent("message", 600)]
    own, advisor = read(log({"input_tokens": 1_100, "output_tokens": 20, "iterations": rounds}))
    assert (inputs(own), inputs(advisor), total([own, advisor]).output) == ([500, 600], [520], 30)
    assert [call.reply_end - call.prompt_end for call in own.calls] == [0, 1]
    assert (own.calls[0].model, advisor.calls[0].model, advisor.agent) == ("claude-opus-4-5", "wiser", "advisor")


@in_each_format
def test_a_providers_compaction_is_billed_beside_the_totals(read, log):
    rounds = [spent("compaction", 100, cache_creation_input_tokens=9_000), spent("message", 200)]
    own, compaction = read(log({"input_tokens": 200, "output_tokens": 10, "iterations": rounds}))
    assert (inputs(own), inputs(compaction)) == ([200], [9_100])
    assert total(read(log({"input_tokens": 0, "iterations": rounds[:1]}))).input == 9_100


@in_each_format
@pytest.mark.parametrize(
    ("fields", "tier"),
    [({"speed": "fast"}, "fast"), ({"service_tier": "batch"}, "batch"), ({"service_tier": "standard"}, "")],
)
def test_a_price_tier_is_read(read, log, fields, tier):
    assert read(log({"input_tokens": 100, **fields}))[0].calls[0].tier == tier


def test_openai_names_the_tier_beside_the_usage(read):
    row = pair([ASK], DONE, 100)
    row["response"]["service_tier"] = "flex"
    assert read([row])[0].calls[0].tier == "flex"


@pytest.mark.parametrize(
    ("stated", "flags", "expected"),
    [
        (120, {"cache_apart": True, "reasoning_apart": True}, (100, 20)),
        (185, {}, (160, 25)),
        (180, {}, (160, 20)),
        (0, {}, (100, 20)),
        (7, {"cache_apart": True}, (160, 20)),
    ],
)
def test_a_logs_own_total_settles_what_was_counted_apart(stated, flags, expected):
    assert inclusive(Usage(100, 20, 60, reasoning=5), stated, **flags) == Usage(*expected, 60, reasoning=5)


def test_a_part_larger_than_its_whole_was_counted_apart():
    assert inclusive(Usage(3, 20, 60, reasoning=50), 23) == Usage(63, 70, 60, reasoning=50)


def test_a_summary_whose_call_is_not_logged_marks_the_cost(read):
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": None}
    rows = [*claude_session(), boundary, user_row("u3", "b", "So far"), reply_row("a3", "u3", "m3", text("On."))]
    assert [each.gaps for each in read(rows)] == [(UNBILLED_SUMMARY,)] * 2
    assert read(claude_session())[0].gaps == ()


def test_swe_agents_own_count_marks_the_cost(read):
    assert [gap.too_low for gap in read(DOCUMENTS["swe-agent"])[0].gaps] == [True]


@pytest.mark.parametrize(
    ("sizes", "thought", "marked"),
    [
        ((50_000, 30_000, 31_000), 0, [False, True, True]),
        ((50_000, 49_000, 51_000), 0, [False] * 3),
        ((50_000, 30_000, 31_000), 90_000, [False] * 3),
    ],
    ids=["cleared", "noise", "reasoning left"],
)
def test_a_prompt_that_shrinks_while_the_history_grows_was_cut(read, sizes, thought, marked):
    rows = []
    for at, size in enumerate(sizes):
        block = {"type": "thinking", "thinking": "x" * thought}
        rows += [user_row(f"u{at}", f"a{at - 1}", "Go on"), reply_row(f"a{at}", f"u{at}", f"m{at}", block, size)]
    assert [call.after_unlogged_cut for call in read(rows)[0].calls] == marked


@pytest.mark.parametrize(
    ("sample", "client"),
    [("qwen-code", "Qwen Code"), ("pi", "pi"), ("copilot-cli", "Copilot CLI"), ("opencode export", "OpenCode")],
)
def test_a_recording_names_its_client_and_project(read, sample, client):
    (recording,) = read((LINES | DOCUMENTS)[sample])
    assert (recording.client, recording.project) == (client, "/app")
