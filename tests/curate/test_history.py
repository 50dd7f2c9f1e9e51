import pytest

from foveal.curate.entry import digest_of
from foveal.wire.model import Call, Message, Reasoning, Text
from tests.curate.histories import call, history_of, result, said, work

TASK = said("Go.")


def test_a_key_names_the_whole_history_and_the_secret_is_not_the_key():
    ours, same, other = (history_of(said(task), *work(2))[-1] for task in ("Go.", "Go.", "Stop."))
    assert (ours.key, ours.secret) == (same.key, same.secret)
    assert len({ours.key, ours.secret.hex(), other.key, other.secret.hex()}) == 4


def test_a_digest_ignores_what_clients_change_in_passing():
    kept = Message("assistant", (Text("One two"), Call("c", "run", '{"a":1,"b":2}')))
    passed = Message("assistant", (Reasoning("Hm."), Text("One"), Text("two"), Call("c", "run", '{"b": 2, "a": 1}')))
    assert digest_of(kept) == digest_of(passed) != digest_of(Message("assistant", kept.parts[:1]))


def test_the_task_is_all_before_the_first_reply_to_the_user():
    assert history_of(said("Welcome.", "assistant"), TASK, said("Please."), *work(1)).opening == 3


def test_a_cut_may_fall_only_between_exchanges():
    history = history_of(TASK, said("Looking.", "assistant"), call("a"), call("b"), result("a"), result("b"), TASK)
    assert history.boundaries == [0, 1, 6]
    assert history.exchange(4) == (1, 6)


def test_a_prefill_is_no_reply_and_notes_stand_before_it():
    history = history_of(TASK, *work(1), said("{", "assistant"))
    assert (history.unanswered, history.prefill, history.end_for_notes) == (2, 3, 3)


def test_instructions_stand_once_unless_they_have_lapsed():
    rule, passing = said("Be brief.", "system"), said("For now.", "system", lapses=True)
    history = history_of(TASK, *work(1), rule, passing, said("Yes.", "assistant"), TASK, rule, *work(1))
    assert history.standing(8) == (0, 7)


@pytest.mark.parametrize(("ends", "cut_at", "stays"), [(False, 7, True), (True, 5, True), (True, 8, False)])
def test_an_open_call_stands_until_its_last_result_is_cut_too(ends, cut_at, stays):
    last = result("slow") if ends else said("Still?")
    history = history_of(TASK, call("slow"), result("slow", running=("slow",)), *work(2), last, said("So?"))
    assert 5 in history.boundaries
    assert history.standing(cut_at) == ((0, 1, 2) if stays else (0,))


def test_a_result_for_code_has_no_size_and_is_not_quoted():
    entry = history_of(TASK, call("a", from_code=("a",)), result("a", "row " * 500))[-1]
    assert (entry.sizes, entry.segments) == ((0,), [])


def test_a_history_that_extends_another_knows_the_same_as_one_read_whole():
    messages = [TASK, *work(3), said("Done.", "assistant"), said("More."), call("z"), result("z")]
    grown = history_of()
    for end, message in enumerate(messages, 1):
        grown, whole = history_of(message, earlier=grown), history_of(*messages[:end])
        assert (grown.boundaries, grown.total_tokens, grown.requests) == (
            whole.boundaries,
            whole.total_tokens,
            whole.requests,
        )
