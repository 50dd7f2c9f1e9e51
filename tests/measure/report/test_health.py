import pytest

from foveal.measure.report.build import Options, build_report
from tests.support.diary import Diary, compacted, lines


def signals(*recordings):
    return {signal.kind: signal for signal in build_report("log", recordings, Options(hindsight=False)).health}


def test_steady_growth_is_too_gentle():
    diary = Diary().say("Go.")
    for index in range(20):
        diary.use("read", lines(250, f"file{index}"))
    growth = signals(diary.recording())["growth"]
    assert growth.value == pytest.approx((diary.calls[-1].usage.input - diary.calls[0].usage.input) / 19)
    assert (growth.warning, growth.reading) == (True, "Too gentle: steady growth, never cut.")


def test_a_level_prompt_is_sound_and_an_uncut_log_has_no_other_signal():
    found = signals(Diary(hidden=60_000).say("Go.").chat(10).recording())
    assert found["growth"].reading.startswith("Level")
    assert [(each.value, each.warning) for each in (found["summary"], found["refetching"])] == [(None, False)] * 2


@pytest.mark.parametrize(("summary", "harsh"), [(lines(300, "note"), True), ("Short.", False)])
def test_a_summary_that_dominates_is_too_harsh(summary, harsh):
    first, after = compacted(summary)
    after.use("read", lines(40, "new")).chat(3)
    assert signals(first, after.recording("second", compacted_from="first"))["summary"].warning is harsh


@pytest.mark.parametrize(("word", "share"), [("row", 0.5), ("other", 0)])
def test_fetching_again_what_was_discarded(word, share):
    first, after = compacted()
    after.use("read", lines(40, word)).use("shell", "ok").chat(1)
    signal = signals(first, after.recording("second", compacted_from="first"))["refetching"]
    assert (signal.value, signal.warning) == (share, bool(share))


def test_recall_counts_what_a_cut_dropped():
    first, after = compacted("The fault is in row_11.")
    after.use("read", lines(30)).reply("Both row_11 and row_12 are wrong.")
    proxy = build_report("log", [first, after.recording("second", compacted_from="first")]).proxy
    assert (proxy.quotes, proxy.recall) == (2, 0.5)


def test_precision_is_the_share_of_history_that_was_yet_to_be_quoted():
    diary = Diary().say("Go.").use("read", lines(200, "used")).use("read", lines(200, "idle")).reply("It is used_7.")
    assert build_report("log", [diary.recording()]).proxy.precision == pytest.approx(2 / 3, abs=0.02)


def test_with_no_quotes_there_is_no_score():
    proxy = build_report("log", [Diary().say("Hi.").chat(2).recording()]).proxy
    assert (proxy.recall, proxy.precision) == (None, None)
