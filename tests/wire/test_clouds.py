"""Reading, editing and checking Gemini's and Converse's bodies."""

import pytest

from foveal import Context
from foveal.errors import InputError
from foveal.wire.dialect import Edit
from foveal.wire.formats import DIALECTS, read_request, violations, write_request
from tests.support.conversations import ALL_APIS, CLOUD_MODELS, MODELS, accepted, bulk, cloud_result, talk_in, text_of

each_api = pytest.mark.parametrize("api", CLOUD_MODELS)
POINT = {"cachePoint": {"type": "default"}}


@each_api
@pytest.mark.parametrize("tools", [(), ("read",)])
def test_a_body_is_recognised_and_written_as_it_came(api, tools):
    request = read_request(body := talk_in(api, tools=tools).work(2 * len(tools)).body)
    assert (request.api, write_request(request), violations(request)) == (api, body, [])


@each_api
@pytest.mark.parametrize("source", ALL_APIS)
def test_any_format_can_be_translated_to_it(api, source):
    uses = [("read", {"path": "a"}, "First."), ("run", {}, "Second.")]
    body = write_request(read_request(talk_in(source).use_all(uses, text="Looking.").body), api)
    assert "Second." in text_of(accepted(api, {**body, "model": CLOUD_MODELS[api]}))


@each_api
def test_a_lost_result_or_a_lost_opening_is_a_violation(api):
    talk = talk_in(api).work(2)
    del talk.items[2], talk.items[0]
    found = " ".join(violations(read_request(talk.body, api)))
    assert "has no result" in found
    assert "the model speaks first" in found


@pytest.mark.parametrize(
    ("blocks", "rule"),
    [
        ([POINT, {"text": "a"}], "follows nothing"),
        ([{"text": "a"}, POINT] * 5, "more than 4"),
        ([{"text": " "}], "empty"),
    ],
)
def test_converses_own_rules(blocks, rule):
    assert rule in " ".join(violations(read_request(talk_in("converse", blocks).body, "converse")))


@pytest.mark.parametrize(("tools", "fault"), [(3, r"tools must be a list"), ([POINT, 3], r"tools\[1\] must be an")])
def test_converses_malformed_tools_are_named(tools, fault):
    with pytest.raises(InputError, match=rf"^toolConfig\.{fault}"):
        read_request(talk_in("converse").body | {"toolConfig": {"tools": tools}})


@pytest.mark.parametrize(("model", "points"), [(MODELS["converse"], 2), ("meta.llama3-3-70b-instruct-v1:0", 0)])
def test_cache_points_go_only_to_a_model_that_takes_them(model, points):
    sent = Context(4_000).prepare(talk_in("converse", model=model).work(20).body)
    assert str(accepted("converse", sent)).count("cachePoint") == points


def test_bytes_stay_bytes_in_a_result_that_is_shortened():
    talk, image = talk_in("converse").use("run", {}, bulk(2_000)), {"format": "png", "source": {"bytes": b"\x89PNG"}}
    talk.items[-1]["content"][0]["toolResult"]["content"].append({"image": image})
    sent = Context(8_000).prepare(talk.body)["messages"][-1]["content"][0]["toolResult"]["content"]
    assert (len(sent[0]["text"]) < 30_000, sent[1]) == (True, {"image": image})


def test_snake_case_is_read_and_kept():
    call, result = (
        {"function_call": {"name": "run"}},
        {"function_response": {"name": "run", "response": {"a": bulk(900)}}},
    )
    body = {
        "model": MODELS["gemini"],
        "system_instruction": {"parts": [{"text": bulk(100)}]},
        "tools": [{"function_declarations": [{"name": "run"}]}],
        "contents": [{"parts": [{"text": "Go."}]}, {"role": "model", "parts": [call]}, {"parts": [result]}],
    }
    context = Context(8_000)
    prepared = context.curate(body)
    assert prepared.account.shaped == 1
    assert accepted("gemini", prepared.body)["contents"][2]["parts"][0]["function_response"]["response"].keys() == {"a"}
    shorter = context.curate({**body, "system_instruction": {"parts": [{"text": "Short."}]}})
    assert shorter.account.regions["system"] < 100 < prepared.account.regions["system"]


def test_results_out_of_order_are_paired_by_their_ids():
    talk = talk_in("gemini").reply([{"functionCall": {"id": n, "name": "read", "args": {"path": n}}} for n in "ab"])
    _, reply, results = read_request(talk.say([cloud_result("gemini", ("read", n), n) for n in "ba"]).body).messages
    assert {each.text: each.call_id for each in results.results} == {"a": reply.calls[0].id, "b": reply.calls[1].id}


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"googleSearch": {}}]},
        {"generationConfig": {"responseMimeType": "application/json"}},
        {"generation_config": {"candidate_count": 2}},
    ],
)
def test_recall_is_not_declared_where_gemini_could_not_take_it(fields):
    body = talk_in("gemini").work(20).body | fields
    prepared = Context(4_000).curate(body)
    assert (bool(prepared.account.cut), prepared.body["tools"]) == (True, body["tools"])


def test_a_request_on_cached_content_goes_out_as_it_came():
    body = talk_in("gemini", cachedContent="cachedContents/a").work(20).body
    assert Context(4_000).prepare(body) == body


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            {"contents": [{"parts": [{"functionCall": {"args": {}}}]}]},
            r"contents\[0\].parts\[0\].name must be a string",
        ),
        ({"contents": [{"parts": [{"text": "a"}]}], "config": {}}, "config is the SDK's own"),
        ({"modelId": "a", "messages": [{"role": "user", "content": "a"}]}, r"messages\[0\].content must be a list"),
    ],
)
def test_a_malformed_body_is_refused_with_its_place(body, cause):
    with pytest.raises(InputError, match=cause):
        Context().prepare(body)


def test_the_user_and_gemini_take_turns_after_a_cut():
    roles = [each["role"] for each in Context(4_000).prepare(talk_in("gemini").work(20).body)["contents"]]
    assert len(roles) < 20
    assert roles == ["user", "model"] * (len(roles) // 2) + ["user"]


def test_converses_system_messages_outlast_a_cut_and_wait_for_a_reply():
    talk, changes = talk_in("converse", model="global.anthropic.claude-opus-5-6"), []
    for block in ({"toolRemoval": {"tool": {"name": "read"}}}, {"text": "Be brief."}):
        changes.append({"role": "system", "content": [block]})
        talk.work(2).items.append(changes[-1])
    prepared = Context(4_000).curate(talk.work(20).body)
    sent = accepted("converse", prepared.body)["messages"]
    assert (bool(prepared.account.cut), prepared.account.fault) == (True, "")
    assert (sent[0]["role"], sent[1:3], sent[3]["role"]) == ("user", changes, "assistant")


def guard(text, *qualifiers):
    return {"guardContent": {"text": {"text": text, "qualifiers": list(qualifiers)}}}


def test_a_guarded_block_is_the_users_text_unless_it_is_a_source():
    blocks = [guard("The capital is Oslo.", "grounding_source"), guard("Which is it?", "query")]
    (message,) = read_request(talk_in("converse", blocks).body, "converse").messages
    assert message.text == "Which is it?"
    (edited,) = DIALECTS["converse"].edit(message.items, Edit(1, "Which?"))
    assert edited["content"] == [blocks[0], guard("Which?", "query")]


def test_a_note_guards_what_it_quotes_of_guarded_blocks_whole_or_in_part():
    dialect, long = DIALECTS["converse"], "Swap the oak shelves for birch ones, and keep the price."
    removed = dialect.units([{"role": "user", "content": [guard("No.\n\nSend it north.", "query"), guard(long)]}])
    note = dialect.write_note(f"Said:\nNo.\n\nSend it north.\nThen:\n{long[:30]}\nNo. That is all.")
    assert dialect.guarding(note, removed)[0]["content"] == [
        {"text": "Said:\n"},
        guard("No.\n\nSend it north.\n", "query"),
        {"text": "Then:\n"},
        guard(f"{long[:30]}\n"),
        {"text": "No. That is all."},
    ]


def test_a_guarded_request_is_still_guarded_after_a_cut():
    request = "Ship it to the northern depot, never to the harbour."
    talk = talk_in("converse").reply("What should I do?").say([guard(request)]).work(30)
    first, *_ = accepted("converse", Context(6_000).prepare(talk.body))["messages"]
    assert [block for block in first["content"] if request in str(block)] == [guard(f"{request}\n")]
