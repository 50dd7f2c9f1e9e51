import json
import lzma

import pytest

from foveal.wire.formats import DIALECTS, dialect_of, read_request, violations, write_request
from foveal.wire.model import Call, Result, Text
from tests.support.conversations import APIS, Talk, accepted
from tests.support.outside import shared_data

FILES = {"messages": "anthropic_messages", "chat": "openai_chat", "responses": "openai_responses"}


@pytest.mark.parametrize("api", APIS)
def test_every_recorded_request_is_recognised_valid_and_written_back_unchanged(api):
    for line in lzma.decompress(shared_data(f"calls/{FILES[api]}.jsonl.xz")[0].read_bytes()).splitlines():
        body = json.loads(line)["request"]
        request = read_request(body)
        assert request.api == api
        assert json.dumps(write_request(request)) == json.dumps(json.loads(line)["request"])
        if isinstance(listed := body[DIALECTS[api].list_field], list):
            assert [item for message in (*request.system, *request.messages) for item in message.items] == listed
        assert violations(request) == [] or not dialect_of(body).holds_whole_history(body)


@pytest.mark.parametrize("target", APIS)
@pytest.mark.parametrize("source", APIS)
def test_a_request_means_the_same_in_another_format(source, target):
    talk = Talk(source, "Read it.").use("read", {"path": "a"}, "text", text="Reading.")
    body = write_request(read_request(talk.body), target)
    request = read_request(accepted(target, {"max_tokens": 9, **body} if target == "messages" else body), target)
    task, remark, call, result = (part for message in request.messages for part in message.parts)
    assert (task, remark, result) == (Text("Read it."), Text("Reading."), Result("call_1", "text"))
    assert isinstance(call, Call)
    assert json.loads(call.arguments) == {"path": "a"}
    assert [message.text for message in request.system] == ["Be careful."]
    assert [tool.name for tool in request.tools] == ["read", "run"]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("removed", "complaint"), [(-1, "has no result"), (-2, "has no call")])
def test_a_broken_pair_is_a_violation(api, removed, complaint):
    talk = Talk(api).work(1)
    del talk.items[removed]
    (found,) = violations(read_request(talk.body, api))
    assert complaint in found


def marked(ttl):
    return {"type": "text", "text": "a", "cache_control": {"type": "ephemeral", "ttl": ttl}}


@pytest.mark.parametrize(
    ("talk", "complaint"),
    [
        (Talk("messages", [marked("5m")] * 5), "5 cache markers"),
        (Talk("messages", [marked("5m"), marked("1h")]), "one-hour"),
        (Talk("messages").say("Note.", "system").say("Hi."), "directly before a user"),
        (Talk("messages", " "), "empty"),
    ],
)
def test_the_rules_of_messages(talk, complaint):
    (found,) = violations(read_request(talk.body))
    assert complaint in found


def test_a_reasoning_item_is_read_with_the_item_that_follows_it():
    talk = Talk("responses").work(1)
    talk.items.insert(1, {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"})
    assert [len(message.items) for message in read_request(talk.body).messages] == [1, 2, 1]
    assert "reasoning item lacks" in violations(read_request({"input": talk.items[:2]}))[0]


CLEARING = {
    "context_management": {"edits": [{"type": "clear_thinking_20251015"}, {"type": "clear_tool_uses_20250919"}]}
}


@pytest.mark.parametrize(
    ("api", "fields", "clears"),
    [
        ("messages", CLEARING, True),
        ("chat", CLEARING, True),
        ("converse", {"additionalModelRequestFields": CLEARING}, True),
        ("responses", {"truncation": "auto"}, True),
        ("responses", {"context_management": [{"type": "compaction", "compact_threshold": 90_000}]}, True),
        ("messages", {"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}}, False),
        ("responses", {"truncation": "disabled"}, False),
        ("gemini", {}, False),
    ],
)
def test_a_request_may_let_the_provider_drop_old_results(api, fields, clears):
    assert DIALECTS[api].clears_results(fields) is clears


def test_the_searches_that_a_provider_ran_are_part_of_its_usage():
    actions = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page", "search")]
    grounded = [{"groundingMetadata": {"webSearchQueries": ["tides", "", "moon"]}}]
    responses = {
        "messages": {"usage": {"server_tool_use": {"web_search_requests": 2}, "inference_geo": "us"}},
        "responses": {"usage": {"input_tokens": 1}, "output": actions},
        "gemini": {"usageMetadata": {"promptTokenCount": 1}, "candidates": grounded},
    }
    usages = [DIALECTS[api].usage_in(response) for api, response in responses.items()]
    assert [(usage.searches, usage.regional) for usage in usages] == [(2, 1), (2, 0), (2, 0)]


@pytest.mark.parametrize(
    ("api", "given", "wanted"),
    [
        ("messages", {"max_tokens": 9, "stop_sequences": ["."]}, {"max_tokens": 50}),
        ("chat", {"max_completion_tokens": 90, "stop": "."}, {"max_completion_tokens": 90}),
        ("responses", {}, {}),
        ("gemini", {"generation_config": {"max_output_tokens": 9}}, {"generation_config": {"max_output_tokens": 50}}),
        ("gemini", {"generationConfig": {"stopSequences": ["."]}}, {"generationConfig": {}}),
        ("converse", {"inferenceConfig": {"maxTokens": 9}}, {"inferenceConfig": {"maxTokens": 50}}),
    ],
)
def test_a_reply_is_given_room(api, given, wanted):
    assert DIALECTS[api].with_room_to_reply(given, 50) == wanted


def test_a_request_for_the_providers_summary_cannot_be_warmed():
    assert DIALECTS["messages"].prewarming({"compaction": {"type": "summarize"}}) is None
    assert DIALECTS["responses"].prewarming({"input": [{"type": "compaction_trigger"}]}) is None
