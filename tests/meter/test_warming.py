from math import inf

import pytest

from foveal.meter.models import CachePrices
from foveal.meter.warming import LONGEST, MOST_LOSS, SMALLEST_PROMPT, Warming

USUAL, CHEAP, PROMPT = CachePrices(), CachePrices(read=0.05), 80_000


def having_seen(*pauses):
    return Warming(pauses)


def test_each_request_comes_before_the_cache_would_expire():
    assert Warming().schedule(USUAL, PROMPT) == (270, 540, 810)


def test_cheaper_reads_are_worth_a_longer_wait():
    assert len(Warming().schedule(CHEAP, PROMPT)) == 6


def test_a_small_prompt_and_a_cache_with_free_writes_are_left_alone():
    assert Warming().schedule(USUAL, SMALLEST_PROMPT)
    assert not Warming().schedule(USUAL, SMALLEST_PROMPT - 1)
    assert not Warming().schedule(CachePrices(write=1), PROMPT)
    assert not Warming().schedule(CachePrices(lifetime=0), PROMPT)


def test_it_waits_for_someone_who_returns_after_forty_minutes():
    assert 2_400 - 300 < having_seen(2_400, 2_400, 2_400).schedule(CHEAP, PROMPT)[-1] < 2_400


def test_it_stops_for_someone_who_never_returns():
    assert not having_seen(*[inf] * 40).schedule(USUAL, PROMPT)


def test_a_pause_never_costs_more_than_half_of_what_it_could_save():
    late = having_seen(*[2_700] * 64)
    assert len(late.schedule(USUAL, PROMPT)) * USUAL.read <= (USUAL.write - USUAL.read) / 2


def test_nothing_is_sent_after_two_hours_even_if_reads_are_free():
    assert LONGEST - 300 < Warming().schedule(CachePrices(read=0), PROMPT)[-1] <= LONGEST
    assert not Warming().schedule(CachePrices(lifetime=43_200), PROMPT)


def test_a_scope_cannot_lose_more_than_the_cap():
    warming, prompt, spent = Warming(), 900_000, 0
    for _ in range(20):
        sent = len(warming.schedule(USUAL, prompt))
        warming, spent = warming.after(inf, sent, USUAL, prompt), spent + sent * USUAL.read * prompt
    assert 0.9 * MOST_LOSS < spent <= MOST_LOSS
    assert warming.balance == pytest.approx(-spent)


@pytest.mark.parametrize(
    ("pause", "sent", "balance"), [(100, 0, 0), (280, 1, -100), (720, 2, 950), (1_109, 3, 850), (1_110, 3, -300)]
)
def test_only_a_call_that_found_the_cache_kept_counts_as_a_saving(pause, sent, balance):
    assert Warming().after(pause, sent, USUAL, 1_000).balance == pytest.approx(balance)


def test_a_summary_in_a_pause_is_for_someone_who_tends_to_come_back():
    assert Warming().expects_return(USUAL, 0)
    assert having_seen(*[inf, 900] * 20).expects_return(USUAL, 0)
    assert not having_seen(*[inf] * 20).expects_return(USUAL, 0)
    assert not having_seen(*[inf, 900] * 20).expects_return(USUAL, 3)


@pytest.mark.parametrize("lifetime", [0, 86_400, inf])
def test_a_cache_that_does_not_expire_within_two_hours_gives_no_reason_for_one(lifetime):
    assert not Warming().expects_return(CachePrices(lifetime=lifetime), 0)
