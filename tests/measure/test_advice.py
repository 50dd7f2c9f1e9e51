import pytest

from foveal.measure.replay.advice import advise, choices_for, saving_of
from foveal.measure.replay.values import Choice, Comparison, PolicyRun, Replayed, Score, Setup
from foveal.render.saving import verdict

GIVEN, SMALL = Choice("foveal", None), Choice("foveal", 50_000)
WARM, HOUR = Choice("foveal", None, keep_warm=True), Choice("foveal", None, hour=True)


def score(bill, extra_calls=0, over=0, heads=0):
    return Score(calls=100, bill=bill, unpriced=100, quoting=100, extra_calls=extra_calls, over=over, heads=heads)


def comparison(choices, client="Claude Code"):
    runs = {
        name: PolicyRun(name, 100_000, each, ()) for name, each in (("full", score(100)), ("foveal", choices[GIVEN]))
    }
    return Comparison("logs", (Replayed("log", "test", "", 0, runs, (), choices, client),))


def test_each_budget_is_tried_with_each_cache_and_the_given_settings_come_first():
    choices = choices_for(["full", "mask", "foveal"], Setup())
    assert (choices[:4], len(choices)) == ([GIVEN, WARM, HOUR, SMALL], 12)
    assert choices_for(["foveal", "lossless"], Setup(keep_warm=True))[:2] == [WARM, Choice("lossless", None, True)]
    assert choices_for(["mask"], Setup()) == []


@pytest.mark.parametrize("cheap", [score(40, over=1), score(40, heads=100 * 26_000), score(79)])
def test_a_budget_that_cannot_be_held_or_barely_pays_is_not_advised(cheap):
    assert advise(comparison({GIVEN: score(80, extra_calls=1), SMALL: cheap})).choice == GIVEN


def test_another_budget_is_advised_only_if_it_is_clearly_cheaper():
    large = Choice("foveal", 150_000, keep_warm=True)
    assert advise(comparison({GIVEN: score(77, 9), WARM: score(74, 9), large: score(75.5)})).choice == WARM


def test_extra_calls_count_by_what_they_cost():
    assert advise(comparison({GIVEN: score(80), SMALL: score(70, extra_calls=20)})).choice == SMALL


def test_the_command_asks_for_the_choice():
    assert advise(comparison({GIVEN: score(80), HOUR: score(60)})).command.startswith("ENABLE_PROMPT_CACHING_1H=1 fo")
    tried = {GIVEN: score(80), Choice("lossless", 9_000, keep_warm=True): score(70)}
    assert (
        advise(comparison(tried, "Codex")).command
        == "foveal serve --policy lossless --budget 9000 --keep-warm -- codex"
    )


@pytest.mark.parametrize(
    ("given", "warm", "words"),
    [
        (80, 60, "would lower the input bill by 20%"),
        (101, 89, "--keep-warm -- claude saves about 11%"),
        (99, 104, "not help"),
    ],
)
def test_the_verdict_never_contradicts_the_advice(given, warm, words):
    found = comparison({GIVEN: score(given), WARM: score(warm)})
    assert words in verdict(saving_of(found)).headline
    assert (advise(found) is None) == (words == "not help")
