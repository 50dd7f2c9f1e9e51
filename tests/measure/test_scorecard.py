from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.measure.rates import Rate
from foveal.measure.scorecard import Scorecard, ScoredFigure, compare, read_scorecard, score
from foveal.measure.suites import SUITES
from foveal.measure.suites.suite import Scale
from foveal.measure.trials import RunTotals, TrialResult, scored
from foveal.render.scorecard import verdict
from tests.support.suites import condition_of

SAMPLE = Path(__file__).with_name("scorecard-format-1.json")
BLANK = ScoredFigure("Select", "select", "memory", "recall", "rate", "higher", True, "same")


def rate(hits, trials, **fields):
    found = Rate(hits, trials)
    return replace(BLANK, value=found.value, interval=found.interval, trials=trials, rate=found, **fields)


def tokens(mean, reach, **fields):
    interval = None if reach is None else (mean - reach, mean + reach)
    return replace(BLANK, unit="tokens", better="lower", value=mean, interval=interval, trials=4, **fields)


def card(*figures, model="a-model"):
    return Scorecard(system="foveal", model=model, budget=1, scale=Scale(), figures=figures)


def card_of(rows, results):
    """Without the marks that need no model, which these tests give or leave out."""
    conditions = [row.condition() for row in rows]
    conditions = [replace(each, trials=[replace(one, preview=None) for one in each.trials]) for each in conditions]
    return score(rows, scored(conditions, results), RunTotals.of(results), "a-model")


@pytest.mark.parametrize(
    ("before", "after", "verdicts"),
    [
        (rate(10, 10), rate(8, 10), []),
        (rate(4, 4), rate(0, 4), ["worse"]),
        (rate(95, 100), rate(80, 100), ["worse"]),
        (rate(2, 20), rate(18, 20), ["better"]),
        (rate(2, 20, better="lower"), rate(18, 20, better="lower"), ["worse"]),
        (rate(28, 28, needs_model=False), rate(27, 28, needs_model=False), ["worse"]),
        (rate(28, 28, needs_model=False), rate(27, 28, needs_model=False, fixtures="another seed"), []),
        (rate(4, 4), BLANK, ["lost"]),
        (rate(4, 4, better="neither"), rate(0, 4, better="neither"), []),
        (tokens(1_000, 200), tokens(1_300, 200), []),
        (tokens(1_000, 50), tokens(1_300, 50), ["worse"]),
        (tokens(1_000, None), tokens(1_300, None), []),
        (tokens(1_000, 0), tokens(1_040, 0), []),
        (tokens(1_000, 200, needs_model=False), tokens(1_100, 200, needs_model=False), ["worse"]),
    ],
)
def test_only_a_change_beyond_noise_counts(before, after, verdicts):
    assert [change.verdict for change in compare(card(before), card(after)).changes] == verdicts


def test_a_model_that_has_not_changed_is_seldom_failed():
    random = Random(0)

    def noisy():
        return card(*(rate(sum(random.random() < 0.8 for _ in range(10)), 10, metric=str(n)) for n in range(100)))

    assert sum(bool(compare(noisy(), noisy()).regressions) for _ in range(100)) <= 10


def test_a_run_without_a_model_skips_the_figures_that_need_one():
    comparison = compare(card(rate(4, 4)), card(BLANK, model=None))
    assert (comparison.compared, comparison.skipped, comparison.changes) == (0, 1, ())


def test_errors_and_trials_that_did_not_run_are_in_no_figure():
    outcomes = [
        TrialResult("end-to-end/naive/0", {"report passes": Rate(1, 1), "context tokens": 90.0}),
        TrialResult("end-to-end/naive/1", {"report passes": Rate(0, 1), "context tokens": 110.0}),
        TrialResult("end-to-end/naive/2", error="Overloaded"),
        TrialResult("end-to-end/naive/3"),
    ]
    found = card_of([condition_of("end-to-end", "naive")], outcomes)
    figures = {figure.metric: figure for figure in found.figures}
    assert (figures["report passes"].rate, found.errors, found.not_run) == (Rate(1, 2), {"Overloaded": 1}, 1)
    assert figures["context tokens"].interval == pytest.approx((100 - 127.1, 100 + 127.1))
    assert figures["cost"].value is None


def test_every_figure_has_a_meaning_a_remedy_and_rests_on_one_that_exists():
    for suite in SUITES.values():
        names = [metric.name for metric in suite.metrics]
        for metric in suite.metrics:
            assert metric.meaning
            assert metric.rests_on in ("", *names)
            if metric.mark is not None and suite.name != "write":
                missed = rate(0, 1, dimension=metric.dimension, metric=metric.name, result="missed", blame="system")
                assert len(verdict(card(missed)).remedies) == 1


@pytest.mark.parametrize(
    ("answer", "control", "blame"),
    [(20, 20, None), (10, 20, "system"), (10, 12, "model"), (0, 0, "model"), (2, 16, "system")],
)
def test_a_wrong_answer_is_the_models_fault_if_its_control_is_no_better(answer, control, blame):
    marks = {"answer": Rate(answer, 20), "control": Rate(control, 20)}
    found = card_of([condition_of("stress", "clash")], [TrialResult("stress/clash/0", marks)])
    assert [each.blame for each in found.figures if each.metric == "answer"] == [blame]
    assert verdict(found).headline.startswith("The model, not foveal, is to blame") == (blame == "model")


def test_a_weak_model_is_blamed_for_its_replies_and_excuses_no_lost_fact():
    rows = [condition_of("compress", "tool results"), condition_of("end-to-end", "engineered")]
    results = [
        TrialResult("compress/tool results/0", {"kept": Rate(1, 7), "answer": Rate(1, 7), "control": Rate(2, 7)}),
        TrialResult("end-to-end/engineered/0", {"report passes": Rate(0, 1)}),
    ]
    found = verdict(card_of(rows, results))
    assert found.headline == (
        "The model, not foveal, is to blame for wrong replies in Correctness and Outcome. "
        "Apart from those, foveal fails Compress."
    )
    assert "2 of 7" in found.details[0]
    assert ("stronger --model" in found.remedies[0], "keep_tools" in found.remedies[1]) == (True, True)


def test_failures_that_share_a_remedy_are_given_it_once():
    missed = [rate(0, 1, metric=metric, result="missed", blame="system") for metric in ("recall", "precision")]
    (remedy,) = verdict(card(*missed)).remedies
    assert remedy.startswith("select, recall; select, precision: ")


def test_no_system_is_blamed_for_what_the_model_chooses_to_save():
    found = card_of([condition_of("write", "harder")], [TrialResult("write/harder/0", {"recall": Rate(1, 4)})])
    assert (verdict(found).passes, {each.blame for each in found.figures}) == (False, {None, "model"})


def test_misses_have_the_names_that_a_suite_gives_them():
    marks = {"topics covered": Rate(1, 2), "topics covered: graphs": Rate(0, 1), "topics covered: notes": Rate(1, 1)}
    outcomes = [TrialResult(f"end-to-end/engineered/{number}", marks) for number in range(2)]
    figures = {each.metric: each for each in card_of([condition_of("end-to-end", "engineered")], outcomes).figures}
    assert (figures["topics covered"].result, figures["topics covered"].misses) == ("missed", ("graphs ×2",))


def test_a_condition_that_is_built_to_do_worse_has_no_mark():
    outcomes = [TrialResult("end-to-end/naive/0", {"report passes": Rate(0, 1)})]
    assert not any(figure.result for figure in card_of([condition_of("end-to-end", "naive")], outcomes).figures)


def test_the_first_format_still_reads():
    kept, removed = read_scorecard(SAMPLE).figures
    assert (kept.key, kept.rate, removed.value) == (("compress", "user turns", "kept"), Rate(28, 28), 0.94)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"version": 1', '"version": 2', "version 2"),
        ("foveal-scorecard", "other", "is not a scorecard"),
        ('"hits": 28', '"hits": 29', "not a rate"),
        ("]", "", "not a scorecard that can be read"),
    ],
)
def test_a_newer_or_damaged_scorecard_is_refused(tmp_path, old, new, complaint):
    (path := tmp_path / "saved.json").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=complaint):
        read_scorecard(path)
