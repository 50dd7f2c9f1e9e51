"""A loop of the caller's own asks its model for a summary, and the next cut uses it."""

import pytest

from foveal import Context, Memory
from foveal.store.decisions import MemoryStore
from foveal.wire.formats import DIALECTS
from tests.support.conversations import ALL_APIS, Talk, accepted, curated, talk_in, text_of, without_markers
from tests.support.provider import Call, Model, Reply

SUMMARY, BUDGET = "The lease is renewed by the worker.", 12_000
every_api = pytest.mark.parametrize("api", ALL_APIS)


def response_to(api, request, reply=SUMMARY):
    return Model(summarise=lambda _: reply).respond(api, request)


def until_wanted(talk, context):
    for _ in range(100):
        if context.curate(talk.work(1, 10).body, api=talk.api).account.wants_summary:
            return talk
    raise AssertionError("No summary was wanted.")


def asked(talk, context):
    """The body for which a summary was wanted, and the model's response."""
    body = until_wanted(talk, context).body
    return body, response_to(talk.api, context.summary_request(body, api=talk.api))


@every_api
def test_the_request_extends_the_view_and_another_process_cuts_to_its_summary(api, tmp_path):
    with Context(BUDGET, tmp_path / "s.db") as context:
        talk = until_wanted(talk_in(api), context)
        view, request = curated(talk, context), context.summary_request(talk.body, api=api)
        items = without_markers(view[talk.field])
        assert without_markers(request[talk.field][: len(items)]) == items
        assert DIALECTS[api].tools_in(request) == DIALECTS[api].tools_in(view)
        assert context.summarised(talk.body, response_to(api, request), api=api)
        again = context.curate(talk.body, api=api)
        assert (again.body, again.account.wants_summary) == (view, False)
        assert SUMMARY.encode() not in b"".join(file.read_bytes() for file in tmp_path.iterdir())
    with Context(BUDGET, tmp_path / "s.db") as other:
        assert SUMMARY in text_of(curated(talk.work(1), other))
    with Context(10 * BUDGET, tmp_path / "s.db") as roomy:
        assert not roomy.curate(talk.work(1).body, api=api).account.cut


@every_api
def test_a_small_limit_on_the_reply_is_raised(api):
    talk = talk_in(api, **DIALECTS[api].new_fields(200)).work(3)
    assert DIALECTS[api].reply_limit(accepted(api, Context().summary_request(talk.body, api=api))) >= 4_000


def test_a_summary_serves_a_history_that_was_never_prepared():
    talk, context = Talk("chat").work(30), Context(BUDGET)
    assert context.summarised(talk.body, {"choices": [{"message": {"role": "assistant", "content": SUMMARY}}]})
    assert SUMMARY in text_of(curated(talk, context))


def test_a_summary_that_comes_many_calls_late_is_used_and_not_asked_for_again():
    talk, context = Talk("chat"), Context(BUDGET)
    body, response = asked(talk, context)
    for _ in range(12):
        context.prepare(talk.work(1, 1).body)
    assert context.summarised(body, response)
    prepared = context.curate(talk.work(1, 1).body)
    assert SUMMARY in text_of(prepared.body)
    assert not prepared.account.wants_summary


@every_api
@pytest.mark.parametrize("how", ["calls a tool", "is empty", "is cut off"])
def test_a_reply_that_is_not_a_whole_summary_is_not_taken(api, how):
    stop = {"chat": "length", "responses": "max_output_tokens", "gemini": "MAX_TOKENS"}.get(api, "max_tokens")
    replies = {"calls a tool": Reply(SUMMARY, [Call("run", {})]), "is cut off": Reply(SUMMARY, stop=stop)}
    talk, context, reply = talk_in(api).work(3), Context(), replies.get(how, " ")
    response = response_to(api, context.summary_request(talk.body, api=api), reply)
    assert not context.summarised(talk.body, response, api=api)


@pytest.mark.parametrize(
    ("api", "response"),
    [
        *((api, failure) for api in ALL_APIS for failure in (None, {"error": {"message": "Busy."}}, {"id": "1"})),
        ("messages", {"role": "assistant", "content": [{"type": "text", "text": "No."}], "stop_reason": "refusal"}),
        ("chat", {"choices": [{"message": {"role": "assistant", "content": None, "refusal": "No."}}]}),
        ("responses", {"output": [{"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}]}),
    ],
)
def test_a_failure_or_a_refusal_is_not_taken(api, response):
    assert not Context().summarised(talk_in(api).work(3).body, response, api=api)


def test_there_is_no_request_over_the_budget_or_where_the_model_cannot_answer_in_prose():
    talk = Talk("messages").work(3)
    assert (
        Context(Context(policy="full").curate(talk.body).account.tokens + 20, policy="full").summary_request(talk.body)
        is None
    )
    assert Context().summary_request(talk.body | {"tool_choice": {"type": "any"}}) is None
    assert Context().summary_request(talk.reply("The answer is").body) is None


def test_a_summary_is_dropped_when_its_history_is_edited():
    talk, context = Talk("chat"), Context(BUDGET)
    assert context.summarised(*asked(talk, context))
    talk.items[4] = {**talk.items[4], "content": "Something else."}
    assert SUMMARY not in text_of(curated(talk.work(10), context))


@pytest.mark.parametrize("erased_by", ["this process", "another"])
def test_a_summary_that_arrives_after_its_scope_was_erased_is_not_kept(erased_by):
    store, talk = MemoryStore(), Talk("chat")
    body, response = asked(talk, context := Context(BUDGET, store))
    (context if erased_by == "this process" else Context(store=store)).forget()
    assert not context.summarised(body, response)
    assert SUMMARY not in text_of(curated(talk.work(10), context))


def test_a_summary_loses_the_lines_of_an_erased_note():
    memory, talk = Memory(semantic=False), Talk("chat")
    memory.save("Deploy to old-prod-7", "old", always=True)
    body = until_wanted(talk, context := Context(BUDGET, sources=[memory])).body
    request = context.summary_request(body)
    [line] = [line for line in text_of(request).splitlines() if "old-prod-7" in line]
    assert context.summarised(body, response_to("chat", request, f"{SUMMARY}\n{line}"))
    memory.erase("old")
    view = text_of(curated(talk.work(1), context))
    assert (SUMMARY in view, "old-prod-7" in view) == (True, False)


def test_a_usual_call_reads_the_store_once(monkeypatch):
    store, talk, reads = MemoryStore(), Talk("chat"), []
    context = Context(store=store)
    context.prepare(talk.work(9).body)
    monkeypatch.setattr(store, "get", lambda *asked: reads.append(asked) or MemoryStore.get(store, *asked))
    monkeypatch.setattr(store, "settle", lambda _scope, _key, value, *_: value)
    context.prepare(talk.work(1).body)
    assert len(reads) == 1


def test_a_forced_cut_can_wait_for_a_summary_that_is_under_way():
    talk, context = Talk("chat"), Context(BUDGET)
    question = context.session(until_wanted(talk, context).body).summary_request()
    assert not context.session(talk.work(1, 1).body).must_cut()
    session = context.session(talk.work(6).body)
    assert session.must_cut()
    assert session.draft.conversation.history[question.length - 1].key == question.key
    assert question.summarised(response_to("chat", question.body))
    assert not session.must_cut()
    assert SUMMARY in text_of(session.curate().body)
