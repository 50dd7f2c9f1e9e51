"""Clients that change their own history on every call."""

import copy
import json
from itertools import pairwise

import pytest

from foveal import Context
from foveal.store.decisions import MemoryStore
from tests.support.cases import each_pair
from tests.support.conversations import APIS, Talk, accepted, bulk, text_of

PIN, STUB = "Never deploy on Friday.", "[Old tool result content cleared]"


def set_result(item, change):
    holder = item["content"][0] if isinstance(item.get("content"), list) else item
    field = "output" if "output" in holder else "content"
    holder[field] = change(holder[field])


def masking(items, keep=25):
    for item in items[2::2][:-keep]:
        set_result(item, lambda _: STUB)


def masking_all_but_one(items):
    masking(items, 1)


def trimming(items):
    for item in items[2::2][:-3]:
        set_result(item, lambda text: f"{text[:400]}...{text[-400:]}")


def sliding(items):
    del items[1:-50]


def reminding(items):
    items.append({"role": "user", "content": f"<system-reminder>{len(items)} messages so far.</system-reminder>"})


@each_pair(api=APIS, edit=[masking, masking_all_but_one, trimming, sliding, reminding], conversation=["", "session"])
def test_it_is_seldom_cut_though_each_call_meets_a_new_process_and_an_id_keeps_its_pins(api, edit, conversation):
    talk, store, cuts = Talk(api).work(20), MemoryStore(), 0
    for number in range(16):
        edited = copy.deepcopy(talk.work(1))
        edit(edited.items)
        pins = None if number and conversation else [PIN]
        prepared = Context(12_000, store).curate(edited.body, pins=pins, conversation=conversation)
        assert (prepared.account.fault, prepared.account.excess) == ("", 0)
        assert PIN in text_of(accepted(api, prepared.body))
        assert edited.items[-1] in prepared.body[talk.field][-2:]
        cuts += bool(prepared.account.cut)
    assert cuts <= 4


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("differs_in", ["task", "result"])
def test_another_conversation_with_the_same_replies_is_not_taken_for_an_edit(api, differs_in):
    context = Context(4_000)
    for name, pins in (("Annabelle Smith", [PIN]), ("Bob", None)):
        said = {differs_in: f"The customer is {name}.\n{bulk(3)}"}
        talk = Talk(api, said.get("task", "Go.")).use("read", {}, said.get("result", "ok")).work(20)
        sent = json.dumps(context.prepare(talk.body, pins=pins))
    assert "Annabelle" not in sent
    assert PIN not in sent


@pytest.mark.parametrize("conversation", ["", "session"])
def test_what_the_client_has_cleared_stays_in_the_ledger_and_the_cache_only_under_an_id(conversation):
    talk, context = Talk("chat").use("get_settings", {}, "The port is PORT-4242.").work(20), Context(8_000)
    before = context.prepare(talk.body, conversation=conversation)["messages"]
    talk.items[2] = {**talk.items[2], "content": STUB}
    after = context.curate(talk.work(1).body, conversation=conversation)
    assert "PORT-4242" in json.dumps(before)
    assert not after.account.cut
    assert after.body["messages"][-4:-2] == before[-2:]
    assert ("PORT-4242" in text_of(after.body)) == (after.body["messages"][:-2] == before) == bool(conversation)


@pytest.mark.parametrize("role", ["system", "user"])
@pytest.mark.parametrize("has_tools", [True, False])
def test_a_closing_reminder_that_moves_on_every_call_keeps_the_cache_with_no_id(role, has_tools):
    talk, context, views = Talk("chat", tools=["run"] * has_tools), Context(12_000), []
    for number in range(32):
        talk.work(1) if has_tools else talk.reply(bulk(40, number)).say("Go on.")
        reminder = {"role": role, "content": "Follow the edit format."}
        prepared = context.curate({**talk.body, "messages": [*talk.items, reminder]})
        views.append(prepared.body["messages"][:-1])
    assert 0 < sum(after[: len(before)] != before for before, after in pairwise(views)) == prepared.account.cuts <= 4
