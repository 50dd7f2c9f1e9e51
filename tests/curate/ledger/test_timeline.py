"""What happened, in order."""

import pytest

from foveal import Context
from tests.support.cases import in_turn
from tests.support.conversations import APIS, Talk, bulk, text_of
from tests.support.ledgers import module, numbered, view_after_a_cut

BOOKING = {"flight": "HAT170", "passengers": [{"name": "A"}], "payment": [{"id": "gift_card_77", "amount": 250}]}


@in_turn(api=APIS, tool=["book_reservation", "purchase", "open_ticket", "check_in", "mcp__shop__zap"])
def test_a_call_that_may_have_changed_the_world_is_told_with_how_it_was_paid(api, tool):
    view = view_after_a_cut(Talk(api).use(tool, BOOKING, '{"reservation": "ZFA04Y"}'), steps=200)
    (line,) = (line for line in view.split("\n") if line.startswith(f"- {tool} "))
    assert all(text in line for text in ("HAT170", "gift_card_77", "amount=250", "ZFA04Y"))


def test_the_agents_words_and_calls_stand_in_order_with_their_outcomes():
    talk = Talk("chat").use("run", {"command": "pytest"}, "FAILED test_tax.py::test_rate", text="The rate looks wrong.")
    talk.use("edit", {"path": "tax.py", "old": "7", "new": "19"}, "ok").use("run", {"command": "pytest -q"}, "3 passed")
    view = view_after_a_cut(talk.reply("The rate is now 19.\nIt was the reduced one.").say("Now the export."), steps=14)
    told = [
        "> The rate looks wrong.",
        "- run `pytest` failed",
        "test_rate",
        "- edit `tax.py`",
        "3 passed",
        "reduced one",
    ]
    assert sorted(told, key=view.index) == told


def test_older_stretches_get_coarser_before_they_go():
    talk = Talk("chat")
    for number in range(400):
        talk.use("run", {"command": f"./stage {number}"}, f"stage {number} left {number * 7} rows\n{bulk(4, number)}")
    view = text_of(Context(8_000).prepare(talk.body))
    with_output = [number for number in range(400) if f"stage {number} left" in view]
    with_a_line = [number for number in range(400) if f"./stage {number}`" in view]
    assert 0 < min(with_a_line) < min(with_output) - 20
    assert f"[… calls not shown: {min(with_a_line)} run; recall h" in view


def test_room_with_nothing_worth_keeping_is_left_empty():
    talk = Talk("chat")
    for number in range(60):
        talk.use("read", {"path": f"old/{number}.py"}, module(*(f"f{number}_{each}" for each in range(8))))
    for _ in range(60):
        talk.use("run", {"command": "sleep 1"}, "")
    assert Context(32_000).curate(talk.body).account.ledger_tokens < 2_500


def test_an_edit_is_quoted_as_a_call_and_no_file_is_put_together():
    old, new = "    refund_step_2 = work_on_refund(state, 2)", "    refund_step_2 = None  # For now."
    talk = Talk("chat").work(12).use("read", {"path": "src/pay.py"}, numbered(module("charge", "refund")))
    view = view_after_a_cut(talk.use("edit", {"path": "src/pay.py", "old": old, "new": new}, "ok"), steps=2)
    assert f"- edit `src/pay.py` gave no error\nThe text that you put in:\n```tool call\n{new}\n```" in view
    assert "def refund" not in view


@pytest.mark.parametrize(
    "odd",
    ["replica seven is read-only until the audit ends", "七号副本在审计结束前为只读", "реплика только для чтения"],
)
def test_an_unusual_line_among_rows_is_told_with_how_many_went(odd):
    rows = [f"12:{at:02} worker-{at % 7} copied {at * 31} rows in {at % 9}ms" for at in range(60)]
    talk = Talk("chat").use("run", {"command": "./copy"}, "\n".join([*rows[:31], odd, *rows[31:]]))
    view = view_after_a_cut(talk, steps=40)
    assert odd in view
    assert [row for row in rows if row in view] == [rows[0], rows[-1]]
    assert "[… 30 lines not shown]" in view


def test_a_tool_that_was_loaded_before_a_cut_is_not_said_to_be():
    view = view_after_a_cut(
        Talk("chat").work(10).use("search_tools", {"query": "refund"}, "Loaded:\n- refund: Pays."), steps=4
    )
    assert "Loaded" not in view
