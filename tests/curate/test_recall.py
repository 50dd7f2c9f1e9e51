"""`recall` answers in one call."""

import json

import pytest

from foveal import Context
from tests.support.conversations import HANDLE, Talk, bulk

TABLE = "\n".join(["tenant | shard | offset", *(f"tenant-{at} | s{at % 9} | {at * 1_000}" for at in range(100, 300))])
AMENDMENTS = json.dumps([{"tenant": f"tenant-{at}", "shard": f"s{at % 4 + 20}"} for at in range(200, 260)])
LETTER = "\n".join(
    [
        "Subject: the spring order",
        *["We went through the catalogue with some care. Most of it is as it was a\nyear ago. Nothing there is urgent."]
        * 30,
        "Please send the pallets to the north\ngate and never on a Friday. The rest can wait.",
        *["The weather has been poor. We hope that yours is better."] * 30,
    ]
)


@pytest.fixture
def recall():
    talk = Talk("chat").use("run", {"command": "export tenants"}, TABLE).use("run", {"command": "mail"}, LETTER)
    talk.use("run", {"command": "grep tenant-250 notes"}, "").use("run", {"command": "changes"}, AMENDMENTS).work(40)
    context = Context(12_000)
    assert context.curate(talk.body).account.cut
    return lambda **arguments: context.answer(talk.body, talk.call("recall", arguments))


def test_a_row_comes_whole_under_its_columns_and_its_later_correction_after_it(recall):
    found = recall(query="tenant-250")
    wanted = ["tenant | shard | offset", "tenant-250 | s7 | 250000", '{"tenant": "tenant-250", "shard": "s22"}']
    assert sorted(wanted, key=found.index) == wanted
    assert "tenant-251" not in found


def test_a_phrase_is_exact_runs_over_a_line_end_and_is_counted(recall):
    found = recall(query='"north gate"')
    assert "Please send the pallets to the north\ngate and never on a Friday." in found
    assert "Subject: the spring order" in found
    assert '"north gate" 1. All are shown' in found
    assert '"gate north" 0' in recall(query='"gate north"')


def test_several_phrases_are_each_answered(recall):
    for query in ('"tenant-101" "tenant-199"', ["tenant-101", "tenant-199"], "tenant-101 tenant-199 shard"):
        assert {"tenant-101 | s2 | 101000", "tenant-199 | s1 | 199000"} <= set(recall(query=query).split("\n"))


def test_matches_that_do_not_fit_are_said_to_be_missing_and_the_pages_hold_them_all(recall):
    pages = [recall(query='"tenant-"')]
    assert "All are shown" not in pages[0]
    while "ask for page" in pages[-1]:
        pages.append(recall(query='"tenant-"', page=len(pages) + 1))
    assert set(TABLE.split("\n")) <= set("\n".join(pages).split("\n"))
    assert "pages" in recall(query='"tenant-"', page=len(pages) + 1)


def test_a_command_is_answered_by_its_result(recall):
    assert "tenant | shard | offset" in recall(query="export tenants")


def test_a_search_stays_within_a_handle_and_several_handles_open_at_once(recall):
    table, amendments = (
        HANDLE.search(line)[0] for line in recall(query="tenant-251").split("\n") if HANDLE.search(line)
    )
    within = recall(query="tenant-250", handle=amendments)
    assert ("s22" in within, "250000" in within) == (True, False)
    both = recall(handle=f"{table}, {amendments} h000000001", lines="1")
    assert all(text in both for text in ("tenant | shard", "tenant-200", "Nothing has the handle h000000001"))
    assert "spring order" not in both


@pytest.mark.parametrize(
    ("query", "line"), [("客户表", "无论如何都不要删除客户表。"), ("таблицы", "Не удаляй таблицу клиентов.")]
)
def test_it_finds_other_scripts(query, line):
    talk = Talk("chat").use("run", {}, f"{bulk(50)}\n{line}\n{bulk(50, 1)}").work(2)
    assert line in Context().recall(talk.body, query)


def test_a_first_row_is_not_shown_as_a_heading():
    talk = Talk("chat").use("run", {}, "\n".join(f"b{at} linux release pass" for at in range(100, 300))).work(2)
    assert "b100" not in Context().recall(talk.body, "b250")


def test_matches_inside_a_longer_word_are_counted_apart():
    talk = Talk("chat").use("run", {}, "invoice_seq 7\ninvoice_seq_old 9").work(2)
    assert '"invoice_seq" 2 (1 inside a longer word)' in Context().recall(talk.body, '"invoice_seq"')


def test_a_text_keeps_its_source_after_it_has_been_recalled():
    talk = Talk("chat").use("run", {"command": "export"}, TABLE).work(2)
    handle = HANDLE.search(Context().recall(talk.body, "tenant-250"))[0]
    talk.use("recall", {"handle": handle}, TABLE)
    assert "run `export`" in Context().recall(talk.body, "tenant-250", handle=handle)


def test_a_correction_that_is_still_in_view_is_shown_too():
    talk = Talk("chat").use("run", {"command": "mail 1"}, "Zorbex pays to DE11.").work(30)
    context = Context(6_000)
    context.prepare(talk.use("run", {"command": "mail 2"}, "Correction: Zorbex pays to DE22.").body)
    assert "DE22" in context.recall(talk.body, '"Zorbex"').partition("DE11")[2]


def test_it_does_not_claim_to_show_more_matches_than_it_looked_at():
    talk = Talk("chat").use("run", {}, "status open, and odd").use("run", {"command": "b"}, "status open\n" * 2_500)
    assert "too many" in Context().recall(talk.body, '"status open"')


@pytest.mark.parametrize(
    ("query", "text"), [("Müller", json.dumps("MÜLLER GmbH")), ("İstanbul", "İSTANBUL"), ("Café", "Cafe\u0301 Noir")]
)
def test_a_word_is_found_however_it_is_encoded(query, text):
    assert text in Context().recall(Talk("chat").use("run", {}, text).body, f'"{query}"')
