"""What holds for every conversation: pins, and a budget for each model."""

import pytest

from foveal import Context, InputError, Pin
from tests.context.checked import sent
from tests.support.conversations import APIS, Talk, text_of

RULE = "Never touch production."


@pytest.mark.parametrize("api", APIS)
def test_a_contexts_pin_is_in_view_once_on_every_call_beside_the_conversations_own(api):
    talk, context = Talk(api), Context(6_000, pins=[RULE])
    assert text_of(sent(talk, context, pins=["Answer in French."], conversation="s")).count(RULE) == 1
    for _ in range(30):
        view = text_of(sent(talk.work(1), context, conversation="s"))
        assert (view.count(RULE), view.count("Answer in French.")) == (1, 1)
    assert context.curate(talk.body, conversation="s").account.cuts > 1


def test_a_pinned_tool_keeps_all_its_results_until_they_crowd_out_the_work():
    talk, context = Talk("chat"), Context(16_000, pins=[Pin(tool="ticket")])
    for number in range(20):
        talk.use("ticket", {"id": number}, f"Ticket {number} is about gadget_{number}.")
    view = text_of(sent(talk.work(60), context))
    assert all(f"```tool output\nTicket {number} is about" in view for number in range(20))
    for number in range(20, 900):
        talk.use("ticket", {"id": number}, f"Ticket {number} is about gadget_{number}.")
    prepared = context.curate(talk.work(10).body)
    assert "Ticket 899 is" in text_of(prepared.body)
    assert not prepared.account.excess


@pytest.mark.parametrize(
    ("model", "budget"),
    [("big", 1_000), ("my-small-2", 2_000), ("my-small-1", 3_000), ("my-large", 4_000), ("my[1m]", 5_000)],
)
def test_a_model_gets_the_budget_that_names_it_best(model, budget):
    budgets = {"my-*": 4_000, "my-small-*": 2_000, "my-small-1": 3_000, "my[1m]": 5_000}
    body = Talk("chat").body | {"model": model}
    assert Context(1_000, budgets=budgets).curate(body).account.budget == budget


@pytest.mark.parametrize("budgets", [{"a": 0}, {"a": "9k"}, [1], {1: 1}])
def test_a_wrong_budget_is_refused(budgets):
    with pytest.raises(InputError, match="budget"):
        Context(budgets=budgets)


@pytest.mark.parametrize("policy", ["foveal", "lossless"])
@pytest.mark.parametrize("exchanges", [0, 1, 30])
def test_a_cut_can_be_asked_for_once_there_is_something_to_remove(policy, exchanges):
    talk, context = Talk("messages"), Context(policy=policy)
    context.prepare(talk.body)
    session = context.session(talk.work(exchanges).body)
    session.ask_for_a_cut()
    account = session.curate().account
    assert account.cut == ("you asked for it" if exchanges > 1 else "")
    assert not context.curate(talk.work(1).body).account.cut
