"""Conversations and arguments of shapes that the usual agent loop does not make."""

import base64
import random
from itertools import pairwise

import pytest

from foveal import Context, InputError, Pin
from foveal.sources.base import Briefing
from tests.support.conversations import APIS, HANDLE, Talk, accepted, bulk, text_of, without_markers

every_api = pytest.mark.parametrize("api", APIS)
BUDGET = 4_000


def sent(talk, context=None, **options):
    """The request, which is within the budget and accepted."""
    prepared = (context or Context(BUDGET)).curate(talk.body, **options)
    assert (prepared.account.fault, prepared.account.excess) == ("", 0)
    return accepted(talk.api, prepared.body)


class HouseRules:
    def tools(self):
        return []

    def brief(self, task, caller):
        return Briefing("Indent with tabs.")


@every_api
@pytest.mark.parametrize("steps", [0, 2])
def test_instructions_join_a_conversation_that_is_met_in_its_middle_or_with_a_prefill(api, steps):
    for talk in (Talk(api).work(steps), Talk(api).work(steps).reply("{")):
        assert "Indent with tabs." in text_of(sent(talk, Context(BUDGET, sources=[HouseRules()])))


@every_api
@pytest.mark.parametrize("steps", [0, 20])
def test_a_prefill_stays_last_and_pins_stand_before_it(api, steps):
    talk = Talk(api).work(steps).reply("The answer is")
    body = sent(talk, pins=[Pin("Use metres.", at="end"), "Be brief."])
    assert body[talk.field][-1] == talk.items[-1]
    assert "Use metres." in text_of(body)
    assert "Be brief." in text_of(body)


@every_api
def test_the_newest_result_stays_in_view_before_a_prefill(api):
    talk = Talk(api).work(3).use("run", {}, f"{bulk(600)}\nall done").reply("The answer is")
    result, prefill = sent(talk)[talk.field][-2:]
    assert "all done" in str(result)
    assert "Foveal removed" not in str(result)
    assert prefill == talk.items[-1]


@every_api
def test_a_prefill_outlasts_a_call_that_is_too_large_to_keep(api):
    talk = Talk(api).work(3).use("run", {"command": bulk(600)}, "written").reply("The answer is")
    assert sent(talk)[talk.field][-1] == talk.items[-1]


@every_api
def test_an_agent_that_prefills_every_reply_keeps_its_cache_and_its_calibration(api):
    talk, context, views, accounts = Talk(api).work(20), Context(2 * BUDGET), [], []
    for number in range(3):
        prepared = context.curate(talk.reply("{").body)
        billed = prepared.account.tokens + 500
        context.record(talk.body, {"usage": {"input_tokens": billed, "prompt_tokens": billed}})
        views.append(without_markers(accepted(api, prepared.body)[talk.field][:-1]))
        accounts.append(prepared.account)
        talk.items.pop()
        talk.reply('{"done": true}').say(f"Now do {number}.")
    assert [bool(account.cut) for account in accounts] == [True, False, False]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(views))
    assert all(later.tokens > earlier.tokens + 500 for earlier, later in pairwise(accounts))


@pytest.mark.parametrize("steps", [1, 20])
def test_nothing_follows_a_compaction_trigger(steps):
    talk = Talk("responses").work(steps)
    talk.items.append({"type": "compaction_trigger"})
    body = Context(BUDGET).prepare(talk.body, pins=[Pin("Use metres.", at="end")])
    assert body["input"][-1] == talk.items[-1]
    assert "Use metres." in text_of(body)


@pytest.mark.parametrize("steps", [1, 20])
def test_only_results_follow_a_pending_server_tool(steps):
    talk = Talk("messages").work(steps).use("run", {}, "ok")
    talk.items[-2]["content"].insert(0, {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}})
    body = sent(talk, pins=[Pin("Use metres.", at="end")])
    assert body["messages"][-2:] == talk.items[-2:]
    assert "Use metres." in text_of(body)


def test_only_the_providers_newest_summary_stays_and_the_result_beside_it_gives_way():
    talk = Talk("messages")
    for number in range(6):
        talk.use("run", {}, bulk(600, number))
        talk.items[-2]["content"].insert(0, {"type": "compaction", "content": bulk(40, 100 + number)})
    talk.reply([{"type": "compaction", "content": None}]).say("Go on.").work(10)
    blocks = [block for item in sent(talk)["messages"] for block in item["content"] if isinstance(block, dict)]
    assert [block["content"] for block in blocks if block["type"] == "compaction"] == [bulk(40, 105)]


def test_a_generated_image_is_priced_as_an_image():
    talk, image = Talk("responses"), base64.b64encode(random.Random(0).randbytes(100_000)).decode()
    talk.items.append({"type": "image_generation_call", "id": "ig_1", "result": image})
    assert Context(BUDGET).prepare(talk.say("Make it bluer.").body)["input"] == talk.items


@every_api
@pytest.mark.parametrize("opening", [f"<system-reminder>{bulk(3)}</system-reminder>", "Observation: it is slow."])
def test_the_users_words_stay_when_they_open_as_a_notice_or_an_output_does(api, opening):
    talk = Talk(api).work(2).reply("Done.").say(f"{opening}\nUse blue.").work(30)
    assert f"```user\n{opening}\nUse blue.\n```" in text_of(sent(talk))


@every_api
@pytest.mark.parametrize("billed", [-5, 1, 900_000])
def test_absurd_usage_neither_lifts_the_budget_nor_breaks_the_next_call(api, billed):
    talk, context = Talk(api).work(20), Context(BUDGET, window=10**7)
    context.record(talk.body, {"usage": {"input_tokens": billed, "prompt_tokens": billed}})
    prepared = context.curate(talk.work(5).body)
    assert not prepared.account.fault
    assert Context().explain(prepared.body).account.original_tokens <= BUDGET


def test_a_line_that_opens_with_thousands_of_digits_is_no_line_number():
    lines = [f"{number}\t{line}" for number, line in enumerate(bulk(600).splitlines(), start=1)]
    lines.insert(2, f"{'9' * 5_000}\tdigits")
    assert "not shown" in text_of(sent(Talk("chat").use("read", {"path": "a.py"}, "\n".join(lines))))


def test_recall_refuses_what_is_not_text_and_lines_that_do_not_exist():
    talk, context = Talk("chat").use("run", {}, bulk(600)), Context(BUDGET)
    handle = HANDLE.findall(text_of(sent(talk, context)))[0]
    for arguments, message in (
        ({"query": 5}, "query must be a string"),
        ({"handle": 5}, "handle must be a string"),
        ({"handle": handle, "lines": "0"}, "has lines 1-600"),
    ):
        with pytest.raises(InputError, match=message):
            context.recall(talk.body, **arguments)


@every_api
def test_a_task_over_the_budget_gives_way_as_soon_as_it_is_answered(api):
    talk, context = Talk(api, f"{bulk(600)}\nWhat failed?"), Context(BUDGET)
    assert context.prepare(talk.body)[talk.field][-1]["content"] == talk.items[0]["content"]
    assert "What failed?" in text_of(sent(talk.reply("Nothing.").say("Good."), context))
    assert not context.curate(talk.reply("Yes.").say("Bye.").body).account.cut


@every_api
@pytest.mark.parametrize("by_tool", [False, True])
def test_a_pin_stays_in_view_when_its_result_is_too_large_for_the_buffer(api, by_tool):
    talk, context, skill = Talk(api).work(25), Context(16_000), bulk(200, 999)
    rule = skill.splitlines()[100]
    assert context.curate(talk.body).account.cut
    body = sent(talk.use("read", {"path": "skill"}, skill), context, pins=[Pin(tool="read") if by_tool else rule])
    assert rule in text_of(body)


@pytest.mark.parametrize("api", ["messages", "chat"])
def test_a_prefill_that_holds_a_name_does_not_stop_a_cut(api):
    talk = Talk(api, tools=())
    for number in range(30):
        talk.reply(f"The invoice{number} was sent.\n{bulk(30, number)}").say(f"What about invoice{number}?")
    account = Context(4_000).curate(talk.reply('{"invoice_id":').body).account
    assert not account.fault
    assert account.tokens <= 4_000
