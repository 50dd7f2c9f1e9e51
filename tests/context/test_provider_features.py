"""What a provider keeps, numbers or compares across a request stays as it needs it."""

import base64
import io
import json
import random
import re

import pypdf
import pytest

from foveal import Context, Memory, Pin
from tests.support.conversations import Session, Talk, accepted, bulk, curated, text_of
from tests.support.provider import Call, Reply

PIN = "Never deploy on Friday."


def blocks_of(body, kind):
    listed = [block for item in body["messages"] if isinstance(item["content"], list) for block in item["content"]]
    return [block for block in listed if block["type"] == kind]


def start_a_job(talk):
    talk.use("run", {"command": "slow"}, "Started.")
    if talk.api == "messages":
        talk.items[-1]["content"][0]["status"] = "running"
    else:
        talk.items.pop()
        talk.items[-1]["async"] = True
    return talk


@pytest.mark.parametrize("api", ["messages", "responses"])
@pytest.mark.parametrize("is_watched", [True, False])
def test_an_async_call_stays_for_its_late_result_and_what_lies_between_is_still_cut(api, is_watched):
    talk, context = start_a_job(Talk(api)), Context(4_000)
    for _ in range(20):
        talk.work(1)
        if is_watched:
            curated(talk, context)
    talk.reply("Waiting.").results([("call_1", "The job ended.")])
    assert "The job ended." in text_of(curated(talk, context))
    for _ in range(20):
        sent = curated(talk.work(1), context)
    assert '"call_1"' not in json.dumps(sent)


def test_a_late_result_for_a_call_that_was_removed_brings_the_call_back():
    talk, context = Talk("responses").work(1), Context(4_000)
    talk.items.pop()
    context.prepare(talk.say("Go on.").work(20).body)
    talk.results([("call_1", "At last.")])
    assert not context.curate(talk.body).account.fault
    accepted("responses", context.prepare(talk.body))


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_results_for_the_models_code_arrive_whole_and_take_no_room(api):
    talk, rows = Talk(api).work(20), bulk(3_000, 77)
    if api == "responses":
        talk.items.append({"type": "program", "id": "pr", "call_id": "code", "code": "sum()", "fingerprint": "x"})
    for number in range(2):
        talk.use("run", {}, rows)
        if api == "responses":
            talk.items[-2]["caller"] = talk.items[-1]["caller"] = {"type": "program", "caller_id": "code"}
            continue
        talk.items[-2]["content"][0]["caller"] = {"type": "code_execution_20260120", "tool_id": "code"}
        if not number:
            talk.items[-2]["content"].insert(0, {"type": "server_tool_use", "id": "code", "name": "code", "input": {}})
    sent = curated(talk, Context(4_000), pins=[Pin(PIN, at="end")])
    assert sent[talk.field][-4:] == talk.items[-4:]
    assert '"code"' in json.dumps(sent[talk.field][-5:-3])


@pytest.mark.parametrize("token", [{"resumption": {"type": "enabled", "token": "t"}}, {"fallback_credit_token": "t"}])
@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "us.anthropic.claude-sonnet-4-5"])
def test_a_resumed_turn_repeats_its_request_whatever_else_has_changed(token, model):
    now, talk = [0], Talk("messages", model=model).work(25)
    context = Context(6_000, clock=lambda: now[0])
    first = context.prepare(talk.body)
    now[0] = 1_000
    talk.reply(bulk(400, 99))
    again = context.prepare(talk.body | token, pins=[PIN])
    assert again == first | token | {"messages": [*first["messages"], talk.items[-1]]}


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_a_summary_is_made_from_the_whole_history_if_the_window_takes_it(api):
    session = Session(Talk(api, model={"messages": "claude-opus-5-6", "responses": "gpt-5"}[api]), Context(4_000))
    for step in range(15):
        session.step(Reply("", [Call("run")], "Hm."), bulk(40, step))
    talk = session.talk
    if api == "messages":
        talk.fields["compaction"] = {"type": "summarize"}
    else:
        talk.items.append({"type": "compaction_trigger"})
    view = text_of(curated(talk, session.context))
    assert all(bulk(40, step) in view for step in range(15))
    assert Context(window=6_000).curate(talk.body).account.tokens <= 6_000


def test_what_precedes_a_compaction_is_neither_counted_nor_changed_and_pins_follow_it():
    talk, context = Talk("messages").work(2), Context(6_000)
    context.prepare(talk.body, pins=[PIN], conversation="s")
    before = list(talk.work(30).items)
    talk.reply([{"type": "compaction", "content": "So far."}, {"type": "text", "text": "Next?"}]).say("Go on.")
    sent = curated(talk, context, conversation="s")["messages"]
    assert sent[: len(before)] == before
    assert PIN in json.dumps(sent[len(before) + 1 :])
    assert bulk(40, 3).split("\n")[6] in context.recall(talk.body, "job 3 3/7")


@pytest.mark.parametrize("steps", [0, 30])
@pytest.mark.parametrize("with_a_call", [False, True])
def test_a_signed_compaction_stays_first(steps, with_a_call):
    memory, talk = Memory(semantic=False), Talk("messages")
    memory.save("Always use tabs.", always=True)
    talk.use("run", {}, "ok") if with_a_call else talk.reply([]).say("Go on.")
    del talk.items[0]
    talk.items[0]["content"].insert(0, {"type": "compaction", "content": "So far.", "signature": "s"})
    sent = curated(talk.work(steps), Context(6_000, sources=[memory]), pins=[PIN])
    assert sent["messages"][0] == talk.items[0]
    assert all(text in text_of(sent) for text in (PIN, "Always use tabs."))


def test_of_responses_state_only_the_newest_stays_and_pins_follow_it():
    talk = Talk("responses")
    for number in range(3):
        talk.work(5).items.append({"type": "compaction", "encrypted_content": str(number) * 5_000})
    for effort in ("low", "high", "medium"):
        talk.work(5).items.append({"type": "configuration_update", "reasoning": {"effort": effort}})
    items = curated(talk.say("Go on.").work(10), Context(6_000), pins=[PIN])["input"]
    (summary,) = [at for at, item in enumerate(items) if item.get("type") == "compaction"]
    assert items[summary]["encrypted_content"][0] == "2"
    assert PIN in json.dumps(items[summary:])
    assert [item["reasoning"]["effort"] for item in items if "reasoning" in item] == ["medium"]


def document(number, lines):
    source = {"type": "text", "media_type": "text/plain", "data": bulk(lines, number)}
    return {"type": "document", "source": source, "title": f"D{number}", "citations": {"enabled": True}}


def citing(*numbers):
    cited = [{"type": "char_location", "document_index": n, "cited_text": bulk(1, n)} for n in numbers]
    return [{"type": "text", "text": "It says so.", "citations": cited}]


@pytest.mark.parametrize("in_results", [False, True])
def test_documents_keep_their_numbers_and_no_citation_points_at_text_that_has_gone(in_results):
    talk, context = Talk("messages", [document(0, 3)]), Context(8_000)
    for number in range(1, 20):
        if in_results:
            talk.use("read", {}, [document(number, 500 if number == 12 else 40)])
        else:
            talk.reply("Next?").say([document(number, 40)])
        curated(talk, context)
        sent = curated(talk.reply(citing(0, number - 1, number)).say("And?"), context)
        assert [f"D{n}" for n in range(number + 1)] == re.findall(r'"title": "(D\d+)"', json.dumps(sent))
    assert "Foveal removed" in text_of(sent)
    assert blocks_of(sent, "text")[-1]["citations"][0]["document_index"] == 0


def test_media_and_ciphertext_inside_a_server_tools_result_are_not_priced_as_text():
    writer, pdf = pypdf.PdfWriter(), io.BytesIO()
    writer.add_blank_page(612, 792)
    writer.add_attachment("font", random.Random(1).randbytes(100_000))
    writer.write(pdf)
    data = base64.b64encode(pdf.getvalue()).decode()
    attached = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}}

    def tokens(content):
        reply = [{"type": "web_fetch_tool_result", "tool_use_id": "s", "content": content}]
        return Context().explain(Talk("messages").reply(reply).say("And?").body).account.original_tokens

    assert 2_000 < tokens({"type": "web_fetch_result", "content": attached}) - tokens({}) < 5_000
    assert tokens([{"type": "web_search_result", "encrypted_content": data}]) < len(data) / 3
