import pytest

from foveal.measure.report.build import Options, build_report
from tests.support.diary import Diary, compacted, lines


def search(text, *recordings):
    return build_report("log", recordings, Options(find=text, hindsight=False)).search


def test_a_fact_leaves_at_a_compaction_and_comes_back():
    first, after = compacted()
    found = search("ROW_42  has", first, after.chat(1).use("read", lines(50)).chat(1).recording(compacted_from="first"))
    assert found.in_view == [2, 3, 6]
    assert [(each.calls, each.note) for each in found.left] == [((4,), "a compaction dropped it")]
    assert [(each.first_call, each.tool) for each in found.sightings] == [(2, "read"), (6, "read")]


@pytest.mark.parametrize("text", ['say "café"', 'say "cafe\u0301"', "one two", '"path": "a.py"'])
def test_arguments_match_as_a_person_would_type_them(text):
    diary = Diary().say("Go.").use("write", "ok", path="a.py", content='say "café"\none\ntwo').chat(1)
    assert search(text, diary.recording()).in_view == [2]


def test_the_last_reply_was_in_no_prompt():
    assert search("farewell", Diary().say("Go.").reply("Farewell.").recording()).in_view == []


def test_after_a_silent_clearing_a_result_is_uncertain_but_the_users_words_are_not():
    diary = Diary().say("Mind the gap.").use("read", lines(900)).chat(1)
    diary.counted -= 8_000
    recording = diary.chat(2).recording()
    assert search("row_42", recording).uncertain == [3, 4]
    assert search("the gap", recording).uncertain == []
