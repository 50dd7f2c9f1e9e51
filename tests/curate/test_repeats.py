"""Saying it once takes nothing out of view."""

import re

import pytest

from foveal import Context, Pin
from tests.support.conversations import APIS, Talk, accepted, bulk, text_of
from tests.support.ledgers import module, numbered

SOURCE = module("charge", "refund", "settle")
EDITED = f"import tax\n{SOURCE.replace('work_on_refund(state, 2)', 'None')}"
POINTER = re.compile(r"\[… lines (\d+)-(\d+): the same as lines (\d+)-(\d+) of the result of read `path=pay.py[^\]]*\]")
READ = ("read", {"path": "pay.py"})


def sent_one_by_one(talk, context, *uses, **options):
    for use in uses:
        sent = context.prepare(talk.use(*use).body, **options)
    return sent


def followed(result, source):
    """The file as a reader would put it together from the pointers."""
    lines = {int(number): line for number, line in re.findall(r"(?m)^(\d+)\t(.*)$", result)}
    for first, last, start, end in (map(int, found) for found in POINTER.findall(result)):
        lines |= dict(zip(range(first, last + 1), source.split("\n")[start - 1 : end], strict=True))
    return "\n".join(lines[number] for number in range(1, len(lines) + 1))


@pytest.mark.parametrize("api", APIS)
def test_a_file_read_again_can_be_put_together_exactly(api):
    talk, context = Talk(api), Context(policy="lossless")
    sent = accepted(api, sent_one_by_one(talk, context, (*READ, numbered(SOURCE)), (*READ, numbered(EDITED))))
    result = text_of({"input": sent[talk.field][-1]})
    assert len(POINTER.findall(result)) == 2
    assert followed(result, SOURCE) == EDITED
    assert not context.curate(talk.body).account.shaped
    assert "repeats" in context.explain(talk.body).entries[-1].why


def test_without_numbers_the_lines_on_both_sides_stay():
    log = bulk(40)
    sent = sent_one_by_one(Talk("chat"), Context(policy="lossless"), *[("run", {"command": x}, log) for x in "ab"])
    first, pointer, last = sent["messages"][-1]["content"].split("\n")
    assert (first, last) == (log.split("\n")[0], log.split("\n")[-1])
    assert pointer == "[… 38 lines: the same as those after the previous line in the result of run `a` above]"


@pytest.mark.parametrize(
    ("tool", "arguments", "pins"),
    [
        ("run", {"command": "git diff"}, ()),
        ("compare_files", {}, ()),
        ("recall", {"handle": "h1"}, ()),
        ("notes", {}, [Pin(tool="notes")]),
    ],
)
def test_what_is_there_to_be_compared_or_was_asked_for_stays_whole(tool, arguments, pins):
    uses = (*READ, SOURCE), (tool, arguments, SOURCE)
    assert (
        sent_one_by_one(Talk("chat"), Context(policy="lossless"), *uses, pins=pins)["messages"][-1]["content"] == SOURCE
    )


def test_a_model_that_asks_again_at_once_gets_the_text():
    sent = sent_one_by_one(Talk("chat"), Context(policy="lossless"), *[(*READ, SOURCE)] * 3)
    assert ["the same as" in message["content"] for message in sent["messages"][3::2]] == [False, True, False]


def test_the_text_is_back_once_a_cut_removes_what_it_pointed_at():
    talk, context = Talk("chat"), Context(8_000, policy="lossless")
    sent_one_by_one(talk, context, (*READ, SOURCE), *[("run", {"command": f"j{n}"}, bulk(45, n)) for n in range(8)])
    assert "the same as" in text_of(sent_one_by_one(talk, context, (*READ, SOURCE)))
    assert context.overflowed(talk.body)
    assert context.prepare(talk.body)["messages"][-1]["content"] == SOURCE


def test_lossless_cuts_only_when_the_budget_forces_it():
    now, talk = [0], Talk("chat")
    context, accounts = Context(16_000, clock=lambda: now[0], policy="lossless"), []
    for _ in range(40):
        now[0] += 10_000
        accounts.append(context.curate(talk.work(1).body).account)
    assert {account.cut for account in accounts} == {"", "the request passed the budget"}
    assert 15_000 < max(account.tokens for account in accounts) <= 16_000


def test_the_default_policy_sends_repeats_as_they_came():
    talk, context = Talk("chat").work(40), Context(8_000)
    assert sent_one_by_one(talk, context, *[(*READ, numbered(SOURCE))] * 2)["messages"][-1]["content"] == numbered(
        SOURCE
    )


def test_no_pointer_leads_to_a_text_that_is_shortened():
    whole, talk = bulk(900), Talk("chat")
    part = "\n".join(whole.split("\n")[:60])
    talk.use_all([("run", {"command": "all"}, whole), ("run", {"command": "part"}, part)])
    assert Context(8_000, policy="lossless").prepare(talk.body)["messages"][-1]["content"] == part


def test_no_pointer_leads_to_one_of_two_calls_that_look_alike():
    uses = [("run", {"command": "pop"}, SOURCE), ("run", {"command": "pop"}, bulk(30)), (*READ, SOURCE)]
    assert sent_one_by_one(Talk("chat"), Context(policy="lossless"), *uses)["messages"][-1]["content"] == SOURCE


def test_no_pointer_stands_once_the_provider_may_clear_results():
    talk, context = Talk("messages"), Context(policy="lossless")
    assert "the same as" in text_of(sent_one_by_one(talk, context, *[(*READ, SOURCE)] * 2))
    edits = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}
    assert "the same as" not in text_of(context.prepare(talk.use("run", {}, SOURCE).body | edits))
