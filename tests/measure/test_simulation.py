"""The bill of a replay: real cache warmth, summaries, fetching, and estimates from sizes against the engine."""

import pytest
from msgspec.structs import replace

from foveal.curate.plan import Plan
from foveal.logs.example import example
from foveal.logs.read import read_log
from foveal.measure.replay import Replayer, Setup
from foveal.measure.replay.advice import choices_for, saving_of
from foveal.measure.replay.estimates import estimate
from foveal.measure.replay.replayer import replay_log
from foveal.measure.replay.values import Comparison, Score
from foveal.meter.baseline import SUMMARY_TOKENS
from foveal.wire.model import Usage
from tests.support.diary import Diary, lines
from tests.support.outside import shared_data


def reading(files, density=1.2, **habits):
    diary = Diary(density=density, **habits).say("Go.")
    for number in range(files):
        diary.use("read", lines(250, f"file{number}"))
    return diary


def saving(*recordings):
    replays = replay_log(recordings, ["foveal"], Setup(), choices=choices_for(["foveal"], Setup()))
    return saving_of(Comparison("log", tuple(replays)))


def with_usage(recording, change):
    return replace(recording, calls=tuple(replace(call, usage=change(call.usage)) for call in recording.calls))


def test_the_cache_is_as_warm_as_it_really_was():
    diary = reading(6, hidden=5_000)
    diary.cached = 5_000  # A miss that the clock does not explain.
    diary.chat(2).reply("Back.", pause=900)
    last = diary.calls[-1]  # And a hit after the cache should have gone.
    diary.calls[-1] = replace(last, usage=Usage(last.usage.input, 50, last.usage.input - 20, 20))
    found = saving(diary.recording())
    assert (found.whole.dollars, found.gap) == (pytest.approx(found.paid.dollars, rel=0.02), "")
    assert found.paid_in_all == pytest.approx(found.paid.dollars + 9 * 50 * 15 / 1e6)


@pytest.mark.parametrize(("api", "helps"), [("messages", True), ("chat", False)])
def test_a_client_with_no_markers_has_no_cache_until_foveal_sets_them(api, helps):
    recording = with_usage(reading(8).chat(9).recording(), lambda usage: Usage(usage.input, usage.output))
    found = saving(replace(recording, api=api))
    assert found.whole.dollars == pytest.approx(found.paid.dollars, rel=0.03)
    assert (found.share > 0.5) == found.helps == helps


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tier": "batch"}, "other rates"),
        ({"curated": True}, "through Foveal"),
        ({"usage": None}, "no usage for 7 of its calls"),
    ],
)
def test_a_gap_to_the_real_bill_is_explained(change, words):
    recording = reading(8).recording()
    first, *others = recording.calls
    halved = [replace(call, usage=Usage(call.usage.input // 2, cache_read=9)) for call in others]
    later = [replace(call, **change) for call in (halved if "curated" in change else others)]
    assert words in saving(replace(recording, calls=(first, *later))).gap


def test_a_gap_in_the_counts_is_named():
    assert "more tokens" in saving(reading(8, density=1.6).recording()).gap


def test_a_history_that_only_foveal_let_grow_is_compacted_in_the_baseline():
    recording = reading(75, billed=False).recording(client="Claude Code")
    curated = replace(recording, calls=tuple(replace(call, curated=True) for call in recording.calls))
    whole, compacted = (Replayer(each).run("full").steps[-1] for each in (recording, curated))
    assert whole.tokens > 200_000
    assert compacted.bill < 0.7 * whole.bill


def test_what_was_fetched_stays_until_the_next_cut_and_is_paid_for():
    def cut_once(turn):
        return Plan(5, (0,)) if len(turn.history) > 5 else turn.plan

    diary = Diary(billed=False).say("Go.").use("read", lines(900)).use("read", lines(200, "other")).chat(1)
    run = Replayer(diary.reply("See row_11.").say("More.").reply("See row_12.").recording()).run(cut_once)
    assert (run.score.starved, run.score.extra_calls) == (2, 1)
    first, second = run.steps[-2:]
    assert first.bill > 1.25 * 4_000 > 0.2 * 4_000 > second.bill > 0.1 * 4_000


@pytest.mark.parametrize("run", [Replayer.run, Replayer.estimate])
def test_a_summary_is_paid_for_where_a_live_call_would_ask_for_one(run):
    def score(setup, **habits):
        return run(Replayer(reading(30, **habits).chat(1).recording(), is_continued=True), "foveal", setup).score

    asked, unasked = score(Setup()), score(Setup(summary=False))
    assert (asked.summaries, asked.summary_output, asked.cuts) == (1, SUMMARY_TOKENS, 1)
    assert asked.summary_tokens > 80_000
    assert unasked.summaries == score(Setup(), model="a-local-model").summaries == 0


def test_only_a_conversation_that_was_left_pays_for_a_summary_in_the_last_pause():
    first = reading(14).reply("Done.").recording("first")
    assert saving(first).summaries == 1
    assert saving(first, Diary().say("Go on.").chat(1).recording("next", compacted_from="first")).summaries == 0
    assert saving(replace(first, agent="helper")).summaries == 0


def ratios(replayers, policy, setup):
    """The estimate's bill against the engine's, in all and for each conversation."""
    pairs = [(each.estimate(policy, setup).score, each.run(policy, setup).score) for each in replayers]
    estimated, played = (sum(scores, Score()) for scores in zip(*pairs, strict=True))
    return estimated.against(played), [one.against(other) for one, other in pairs]


@pytest.mark.parametrize("policy", ["foveal", "clear"])
def test_an_estimate_is_close_to_the_engine(policy):
    """Over several budgets, since one cut more or less just before the end moves a single bill by a tenth."""
    replayers = [Replayer(example())]
    each = [ratios(replayers, policy, Setup(budget))[0] for budget in (24_000, 32_000, 40_000, 48_000)]
    assert sum(each) / len(each) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("setup", [Setup(), Setup(75_000, keep_warm=True), Setup(summary=False)])
def test_an_estimate_is_close_to_the_engine_on_real_conversations(setup):
    replayers = [Replayer(read_log(path)[0]) for path in sorted(shared_data("conversations/*"))[1::4]]
    whole, each = ratios(replayers, "foveal", setup)
    assert whole == pytest.approx(1, abs=0.04)
    unquoted = (
        estimate(replace(one.sketch, has_quotes=False), "foveal", setup, one.budget(setup)) for one in replayers
    )
    quoted = sum(one.estimate("foveal", setup).score.bill for one in replayers)
    assert sum(run.score.bill for run in unquoted) == pytest.approx(quoted, rel=0.05)
    assert each == pytest.approx([1] * len(each), abs=0.25)
