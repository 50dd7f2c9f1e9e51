"""A ledger must not mislead the model that reads it."""

import base64
import random

import pytest

from foveal import Context, Pin
from tests.support.conversations import Talk, bulk, text_of

LINT_ERROR = "Exit code 1\nsrc/billing.py:12: error: the deadline argument must not be None"
SOURCE = "\n".join(f"total_{n} = charge_customer_{n}(account_ledger, amount_due)" for n in range(1, 41))


def ledger_of(talk, budget=8_000):
    talk.use("run", {"command": "wait"}, bulk(55, "last")).use("run", {"command": "wait more"}, "done")
    sent = Context(budget).prepare(talk.body)
    return next(item["content"] for item in sent["messages"] if str(item["content"]).startswith("[Foveal removed"))


def busy():
    return Talk("chat").work(10)


def line_with(words, text):
    return next(line for line in text.split("\n") if words in line)


def test_a_failure_is_told_once_with_no_claim_that_it_still_stands():
    talk = busy().use("run", {"command": "make lint"}, LINT_ERROR)
    talk.use("edit", {"path": "src/billing.py", "old": "None", "new": "today"}, "ok")
    ledger = ledger_of(talk)
    assert ledger.count("must not be None") == 1
    assert line_with("- run `make lint`", ledger).startswith("- run `make lint` failed")
    assert "run again" not in ledger


@pytest.mark.parametrize("is_recent", [False, True])
def test_a_failure_that_passed_when_run_again_is_not_told_as_standing(is_recent):
    talk = busy().use("run", {"command": "make lint", "description": "Lint"}, LINT_ERROR).work(3)
    talk.use("run", {"command": "make lint", "description": "Lint again", "timeout": 60}, "All clean.")
    ledger = text_of(Context(8_000).prepare(talk.body)) if is_recent else ledger_of(talk)
    assert "Foveal removed" in ledger
    told = [line for line in ledger.split("\n") if line.startswith("- run `make lint`")]
    assert [line for line in told if "failed" in line and "failed (run again since)" not in line] == []


@pytest.mark.parametrize(
    ("tool", "same", "differs"),
    [
        *(("run", {"command": "make lint"}, name) for name in ("workdir", "runtime", "start_time")),
        ("change_plan", {"plan": "gold"}, "line"),
    ],
)
def test_a_like_call_for_something_else_does_not_mend_a_failure(tool, same, differs):
    talk = busy().use(tool, {**same, differs: "one"}, LINT_ERROR).use(tool, {**same, differs: "two"}, "All clean.")
    ledger = ledger_of(talk)
    assert "must not be None" in ledger
    assert "(run again since)" not in ledger


def test_a_brief_failure_keeps_the_line_that_gives_its_cause():
    cause = "The root cause is that the volume was mounted read-only by the night job."
    assert cause in ledger_of(busy().use("run", {"command": "make deploy"}, f"Error: deploy stopped\n{cause}"))


def test_the_text_of_an_edit_that_failed_does_not_pass_for_the_file():
    talk = busy().use("edit", {"path": "src/billing.py", "new": SOURCE}, "Error: the text to replace was not found")
    ledger = ledger_of(talk)
    assert "edit `src/billing.py` failed, tool output: `Error: the text to replace was not found`" in ledger
    assert "total_2 = " not in ledger


def test_encoded_data_is_not_excerpted():
    encoded = base64.b64encode(random.Random(0).randbytes(1_500)).decode()
    ledger = ledger_of(busy().use("get_screenshot", {"page": "home"}, f"shot_id_48113 saved\n{encoded}"))
    assert "shot_id_48113" in ledger
    assert not [at for at in range(0, len(encoded) - 12, 4) if encoded[at : at + 12] in ledger]


def test_a_search_is_one_line_without_its_options():
    ledger = ledger_of(busy().use("grep", {"pattern": "mirror_host", "output_mode": "content"}, "none"))
    assert "- grep `pattern=mirror_host` → `none`" in ledger


def test_an_abridged_reply_has_no_stray_fence_and_no_heading_without_its_text():
    code = "\n".join(f"step_{number}(a_long_list_of_arguments, that_fills_the_line)" for number in range(160))
    details = "## Details\n" + "These words go on " * 90 + "to the end."
    reply = f"The import is finished.\n{details}\n```python\n{code}\n```\nAll rows are in.\n```"
    quote = ledger_of(busy().reply(reply).say("Now look at the export, please.")).partition("assistant, in part")[2]
    quote = quote.partition("\n```user")[0].removesuffix("```")
    assert "The import is finished." in quote
    assert "All rows are in." in quote
    assert "```" not in quote
    assert "## Details" not in quote


def test_a_pinned_exchange_that_is_still_recent_is_shown_once():
    talk = busy().use("load_skill", {"name": "style"}, "Always write dates as 2027-01-02.")
    view = text_of(Context(4_000).prepare(talk.body, pins=[Pin(tool="load_skill")]))
    assert "Foveal removed" in view
    assert view.count("Always write dates") == 1


@pytest.mark.parametrize("place", ["start", "end"])
def test_a_pinned_result_beside_one_that_is_shortened_is_shown_once(place):
    talk, context = Talk("messages").work(12), Context(8_000)
    if place == "end":
        context.prepare(talk.body)
    talk.use_all([("load_skill", {}, f"Always write dates in full.\n{bulk(30)}"), ("run", {}, bulk(1_000, 1))])
    view = text_of(context.prepare(talk.body, pins=[Pin(tool="load_skill", at=place)]))
    assert view.count("Always write dates") == 1


def test_a_pinned_result_beside_the_providers_summary_stays_whole():
    talk = Talk("messages").work(2).use("load_skill", {}, skill := bulk(41, "skill"))
    talk.items[-2]["content"].insert(0, {"type": "compaction", "content": "So far, little."})
    assert skill in text_of(Context(8_000).prepare(talk.work(20).body, pins=[Pin(tool="load_skill")]))


@pytest.mark.parametrize(
    "line",
    [
        "**Total refund: $412.50**",
        "Total: 412.50",
        "## Refund of $412.50",
        "**Your total refund is $412.50**",
        "412.50 €",
    ],
)
def test_an_accepted_amount_survives_on_a_line_of_its_own(line):
    filler = " ".join(f"Segment {name} keeps its seat and its baggage allowance as it stands." for name in "ABC" * 50)
    proposal = f"I have looked at the booking. {filler}\n\n{line}\n\nIt goes back to the card.\nShall I go ahead?"
    ledger = ledger_of(busy().reply(proposal).say("yes"))
    assert "412.50" in ledger.partition("```assistant")[2].partition("```user")[0]


def test_a_change_to_a_customers_plan_is_an_event_and_not_the_agents_to_do_list():
    talk = busy().use("change_plan", {"line": "555-0101", "plan": "gold"}, "ok")
    ledger = ledger_of(talk.use("change_plan", {"line": "555-0202", "plan": "gold"}, "ok"))
    assert "- change_plan `line=555-0101 plan=gold`" in ledger
    assert "- change_plan `line=555-0202 plan=gold`" in ledger


def test_a_write_stands_when_writing_it_again_fails():
    write = {"path": "src/billing.py", "content": SOURCE}
    ledger = ledger_of(busy().use("write", write, "ok").use("write", write, "Error: the file exists"))
    assert "- write `src/billing.py` gave no error" in ledger
    assert "total_5 = " in ledger
    assert "run again since" not in ledger


def test_a_client_that_drops_old_reasoning_gets_the_same_cut_as_after_a_restart():
    talk = Talk("messages").work(10).use("edit", {"path": "src/billing.py", "new": SOURCE}, "Error: no match")
    (reply := talk.items[-2]["content"]).insert(0, {"type": "thinking", "thinking": "Try it.", "signature": "s"})
    (running := Context(12_000)).prepare(talk.body)
    del reply[0]
    sent = running.prepare(talk.work(3).body)
    assert "edit `src/billing.py` failed" in text_of(sent)
    assert sent == Context(12_000).prepare(talk.body)
