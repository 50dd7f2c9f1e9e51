import pytest

from foveal.measure.rates import Rate


@pytest.mark.parametrize(
    ("hits", "trials", "interval"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_the_interval_is_wilsons(hits, trials, interval):
    assert Rate(hits, trials).interval == pytest.approx(interval, abs=1e-4)


def test_no_trials_is_not_zero():
    nothing = Rate.of([])
    assert (nothing.value, nothing.interval, str(nothing)) == (None, None, "not measured")
    assert not nothing.is_below(Rate(9, 9))
    assert not Rate(0, 9).is_below(nothing)


def test_a_rate_reads_with_its_count():
    assert str(Rate.of([True, True, False]) + Rate(7, 9)) == "9/12 (46–92%)"
    assert str(Rate(999, 1_000)) == "999/1,000 (99–100%)"


def test_only_a_gap_beyond_noise_counts():
    assert Rate(48, 80).is_below(Rate(56, 70))
    assert not Rate(56, 70).is_below(Rate(48, 80))
    assert not Rate(7, 10).is_below(Rate(9, 10))


def test_more_hits_than_trials_is_refused():
    with pytest.raises(ValueError, match="not a rate"):
        Rate(3, 2)
