"""The stand-in provider is only worth having if the real SDKs accept it and it rejects what it should."""

# ruff: noqa: E501  (the table of edits reads best with one to a line)

import copy

import anthropic
import httpx2
import openai
import pytest

from tests.support.provider import Call, Provider, RejectedError, Reply, Reset, Stall, Status

CLAUDE, GPT = "claude-opus-5-6", "gpt-6.3-astra"
WORK = Reply("Let me read both files.", [Call("read", {"path": "a.py"}), Call("read", {"path": "b.py"})], "Two files.")
TASK = {"role": "user", "content": "Fix the build. " * 400}
MARK = {"cache_control": {"type": "ephemeral"}}


def grow(provider, api, rounds=3, **settings):
    """A valid request that follows some rounds of tool calls."""
    key = "input" if api == "responses" else "messages"
    body = {"model": CLAUDE if api == "messages" else GPT, key: [dict(TASK)], **settings}
    for _ in range(rounds):
        body[key] += continuation(api, provider.respond(api, copy.deepcopy(body)))
    return body


def continuation(api, response):
    if api == "messages":
        calls = [block["id"] for block in response["content"] if block["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call, "content": "ok"} for call in calls]
        return [{"role": "assistant", "content": response["content"]}, {"role": "user", "content": results}]
    if api == "chat":
        said = response["choices"][0]["message"]
        return [said, *({"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in said["tool_calls"])]
    calls = [item["call_id"] for item in response["output"] if "call_id" in item]
    return [*response["output"], *({"type": "function_call_output", "call_id": c, "output": "ok"} for c in calls)]


def verdict(provider, api, body, headers=None):
    try:
        provider.respond(api, body, headers)
    except RejectedError as rejection:
        return rejection.rule
    return "accepted"


def block(body, message, index=0):
    return body["messages"][message]["content"][index]


def unthink(body, *messages):
    for message in messages:
        del body["messages"][message]["content"][0]


def mark(body, *places, **marker):
    for place in places:
        block(body, *place)["cache_control"] = {"type": "ephemeral", **marker}


SYSTEM = {"role": "system", "content": "Be brief."}
TOOL = {"name": "read", "input_schema": {"type": "object"}}
EDITS = {
    "messages": {
        "nothing": ("accepted", lambda b: None),
        "a string as a block": ("accepted", lambda b: b["messages"][0].update(content=[{"type": "text", "text": TASK["content"]}])),
        "oldest thinking dropped": ("accepted", lambda b: unthink(b, 1)),
        "newest thinking dropped": ("accepted", lambda b: unthink(b, 5)),
        "edit with later thinking dropped": ("accepted", lambda b: (block(b, 2).update(content="cut"), unthink(b, 3, 5))),
        "four markers": ("accepted", lambda b: mark(b, (2, 0), (2, 1), (4, 0), (6, 0))),
        "system message last": ("accepted", lambda b: b["messages"].append(SYSTEM)),
        "middle thinking dropped": ("binding", lambda b: unthink(b, 3)),
        "old result edited": ("binding", lambda b: block(b, 2).update(content="cut")),
        "system changed": ("binding", lambda b: b.update(system="New.")),
        "tool added": ("binding", lambda b: b.update(tools=[TOOL])),
        "thinking reworded": ("signature", lambda b: block(b, 1).update(thinking="Other.")),
        "result missing": ("pairing", lambda b: b["messages"][6]["content"].pop()),
        "call missing": ("pairing", lambda b: b["messages"][5]["content"].pop()),
        "ends on a call": ("pairing", lambda b: b["messages"].pop()),
        "text before results": ("pairing", lambda b: b["messages"][6]["content"].insert(0, {"type": "text", "text": "x"})),
        "system message first": ("system", lambda b: b["messages"].insert(0, SYSTEM)),
        "system message before user": ("system", lambda b: b["messages"].extend([SYSTEM, TASK])),
        "five markers": ("markers", lambda b: (mark(b, (2, 0), (2, 1), (4, 0), (6, 0)), b.update(MARK))),
        "short lifetime first": ("markers", lambda b: (mark(b, (2, 0)), mark(b, (4, 0), ttl="1h"))),
        "marker on thinking": ("markers", lambda b: mark(b, (1, 0))),
        "all tools deferred": ("tools", lambda b: b.update(tools=[TOOL | {"defer_loading": True}])),
        "undeclared reference": ("tools", lambda b: block(b, 6).update(content=[{"type": "tool_reference", "tool_name": "x"}])),
        "empty text": ("shape", lambda b: block(b, 5, 1).update(text="")),
        "too long": ("window", lambda b: block(b, 6).update(content="x" * 900_000)),
    },
    "chat": {
        "nothing": ("accepted", lambda b: None),
        "result missing": ("pairing", lambda b: b["messages"].pop(2)),
        "call missing": ("pairing", lambda b: b["messages"].pop(1)),
        "message among results": ("pairing", lambda b: b["messages"].insert(3, TASK)),
        "unsigned for Gemini": ("signature", lambda b: b.update(model="gemini-3-pro")),
        "too long": ("window", lambda b: b["messages"][-1].update(content="x" * 900_000)),
    },
    "responses": {
        "nothing": ("accepted", lambda b: None),
        "reasoning gone with the id after it": ("accepted", lambda b: (b["input"].pop(1), b["input"][1].pop("id"))),
        "reasoning gone alone": ("pairing", lambda b: b["input"].pop(1)),
        "reasoning left alone": ("pairing", lambda b: b["input"].insert(2, TASK)),
        "output missing": ("pairing", lambda b: b["input"].pop()),
        "call missing": ("pairing", lambda b: b["input"].pop(3)),
        "reasoning forged": ("signature", lambda b: b["input"][1].update(encrypted_content="x")),
        "too long": ("window", lambda b: b["input"][-1].update(output="x" * 900_000)),
    },
}  # fmt: skip


@pytest.mark.parametrize(("api", "name"), [(api, name) for api in EDITS for name in EDITS[api]])
def test_verdict_on_an_edited_history(api, name):
    provider = Provider(lambda _: WORK)
    body = grow(provider, api)
    expected, edit = EDITS[api][name]
    edit(body)
    assert verdict(provider, api, body) == expected
    assert len(provider.rejections) == (expected != "accepted")


def test_dropped_thinking_cannot_come_back():
    provider = Provider(lambda _: WORK)
    body = grow(provider, "messages", 1)
    thought = body["messages"][1]["content"].pop(0)
    body["messages"] += continuation("messages", provider.respond("messages", body))
    assert verdict(provider, "messages", body) == "accepted"
    body["messages"][1]["content"].insert(0, thought)
    assert verdict(provider, "messages", body) == "binding"


def test_unbound_thinking_passes_on_an_older_model_or_under_drop_block():
    provider = Provider(lambda _: WORK)
    body = grow(provider, "messages") | {"system": "New."}
    assert verdict(provider, "messages", body | {"model": "claude-sonnet-4-6"}) == "accepted"
    body["thinking"] = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert verdict(provider, "messages", body) == "shape"
    response = provider.respond("messages", body, {"anthropic-beta": "thinking-binding-controls-2026-08-01"})
    assert len(response["input_transformations"]) == len(provider.dropped) == 3


def test_responses_drops_reasoning_after_an_edit_and_succeeds():
    provider = Provider(lambda _: WORK)
    body = grow(provider, "responses")
    body["input"][5]["output"] = "cut"
    assert [each["id"] for each in provider.respond("responses", body)["input_transformations"]] == ["rs_2", "rs_3"]


@pytest.mark.parametrize(("api", "settings"), [("messages", MARK), ("chat", {}), ("responses", {})])
def test_the_cache_holds_the_last_request_until_it_expires(api, settings):
    now = [0]
    provider = Provider(lambda _: WORK, clock=lambda: now[0])
    body = grow(provider, api, **settings)
    first, second, _ = (each.usage for each in provider.log)
    assert (first.cached, first.written) == (0, first.input)
    assert (second.cached, second.written) == (first.input, second.input - first.input)
    now[0] = 1801
    provider.respond(api, body)
    assert provider.log[-1].usage.cached == 0


@pytest.mark.parametrize(("blocks", "hit"), [(20, True), (21, False)])
def test_a_marker_looks_back_twenty_blocks(blocks, hit):
    provider = Provider()
    provider.respond("messages", {"model": CLAUDE, "messages": [TASK], **MARK})
    more = {"role": "user", "content": [{"type": "text", "text": "More."}] * blocks}
    provider.respond("messages", {"model": CLAUDE, "messages": [TASK, more], **MARK})
    assert bool(provider.log[-1].usage.cached) == hit


def test_without_markers_only_older_openai_models_cache():
    provider = Provider(lambda _: WORK)
    grow(provider, "messages")
    assert not any(each.usage.cached for each in provider.log)
    grow(provider, "chat", 2, model="gpt-4o")
    assert provider.log[-1].usage.cached == provider.log[-2].usage.input // 128 * 128


@pytest.fixture
def provider():
    with Provider(lambda _: WORK) as running:
        yield running


ASK = {"model": CLAUDE, "max_tokens": 100, "messages": [TASK]}
CLAUDE_CLIENTS = {
    "direct": lambda url: anthropic.Anthropic(base_url=url, api_key="made-up", max_retries=0),
    "bedrock": lambda url: anthropic.AnthropicBedrock(
        base_url=url, aws_access_key="made-up", aws_secret_key="made-up", aws_region="us-east-1"
    ),
    "vertex": lambda url: anthropic.AnthropicVertex(base_url=url, access_token="made-up", region="r", project_id="p"),
}


@pytest.mark.parametrize("kind", CLAUDE_CLIENTS)
def test_the_anthropic_sdk_reads_replies_and_streams(provider, kind):
    client = CLAUDE_CLIENTS[kind](provider.url)
    assert client.messages.create(**ASK).to_dict() == provider.log[-1].response
    with client.messages.stream(**ASK) as stream:
        content = stream.get_final_message().content
    assert [each.to_dict(exclude_none=True) for each in content] == provider.log[-1].response["content"]


def test_the_openai_sdk_reads_streams_and_counts(provider):
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="made-up")
    with client.chat.completions.stream(model=GPT, messages=[TASK], stream_options={"include_usage": True}) as stream:
        completion = stream.get_final_completion()
    assert completion.choices[0].message.content == WORK.text
    assert completion.choices[0].message.tool_calls[1].function.arguments == '{"path": "b.py"}'
    assert completion.usage.prompt_tokens == provider.log[-1].usage.input
    with client.responses.stream(model=GPT, input=[TASK]) as stream:
        assert "".join(e.delta for e in stream if e.type == "response.output_text.delta") == WORK.text
        usage = stream.get_final_response().usage
    assert client.responses.input_tokens.count(model=GPT, input=[TASK]).input_tokens == usage.input_tokens


def test_faults_apply_in_order(provider):
    client = CLAUDE_CLIENTS["direct"](provider.url)
    provider.fail(Status(429), Reset(after=3), Stall(after=1))
    with pytest.raises(anthropic.RateLimitError):
        client.messages.create(**ASK)
    with pytest.raises((httpx2.TransportError, anthropic.APIConnectionError)):
        list(client.messages.create(**ASK, stream=True))
    with client.messages.create(**ASK, stream=True) as stream:
        assert next(stream).type == "message_start"
    assert provider.log[-1].abandoned.wait(5)
    counted = client.messages.count_tokens(model=CLAUDE, messages=[TASK]).input_tokens
    assert client.messages.create(**ASK).usage.input_tokens == counted
