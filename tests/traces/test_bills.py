"""The bill that was not paid, call by call."""

import pytest

from foveal.traces.bills import Net, TwoBills
from foveal.traces.records import CallTrace, from_json
from foveal.wire.model import Usage

READ, WRITE, PLAIN, OUTPUT = 0.3e-6, 3.75e-6, 3e-6, 15e-6
HEAD = 5_000


def call(time, tokens, read, original=0, **fields):
    known = {"model": "claude-sonnet-4-6", "new_tokens": 1_000, "regions": {"system": HEAD}}
    known["usage"] = Usage(tokens, 0, read, tokens - read)
    return CallTrace(time=time, api="messages", tokens=tokens, original_tokens=original or tokens, **known | fields)


def last(*calls):
    bills = TwoBills(calls[0].client)
    return [bills.add(each) for each in calls][-1]


EARLIER = call(0, 30_000, 29_000, 99_000)


@pytest.mark.parametrize("before", [[EARLIER], []], ids=["running", "restarted"])
@pytest.mark.parametrize(
    ("latest", "read"),
    [
        pytest.param(call(10, 31_000, 30_000, 100_000), 99_000, id="warm"),
        pytest.param(call(400, 31_000, 30_000, 100_000), 99_000, id="warm for longer than documented"),
        pytest.param(call(400, 31_000, 0, 100_000), 0, id="expired"),
        pytest.param(call(10, 31_000, HEAD, 100_000), HEAD, id="changed by the client"),
        pytest.param(call(10, 12_000, HEAD, 100_000, cut="budget"), 99_000, id="cut"),
        pytest.param(call(400, 12_000, 0, 100_000, cut="cold"), 0, id="cut when cold"),
    ],
)
def test_the_cache_is_as_warm_as_the_real_one_was(before, latest, read):
    assert last(*before, latest).without_foveal == pytest.approx(READ * read + WRITE * (100_000 - read))


def test_a_view_too_small_to_be_cached_is_no_sign_of_a_cold_cache():
    net = last(call(0, 500, 0, 99_000, cut="budget", usage=Usage(500)), call(10, 1_500, 0, 100_000))
    assert net.without_foveal == pytest.approx(READ * 99_000 + WRITE * 1_000)


def test_a_cache_that_takes_less_than_its_documented_minimum_would_have_without_foveal():
    net = last(call(0, 1_000, 0, 900), call(1, 2_000, 1_000, 1_900, regions={}))
    assert net.without_foveal == pytest.approx(READ * 900 + WRITE * 1_000)


def test_a_count_that_drifts_is_not_billed_as_a_write():
    drifted = last(EARLIER, call(10, 31_000, 30_000, 104_000))
    assert drifted.without_foveal == pytest.approx(READ * 103_000 + WRITE * 1_000)


def test_a_client_with_no_markers_has_no_cache_and_that_is_said():
    net = last(call(0, 30_000, 29_000, unmarked_tokens=30_000))
    assert net.without_foveal == pytest.approx(PLAIN * 30_000)
    assert "no cache markers" in net.assumptions[0]


def test_a_compaction_is_paid_for_and_said():
    calls = [call(n, 30_000, 29_000, size, client="Claude Code") for n, size in enumerate((167_000, 168_000))]
    net = last(*calls)
    assert net.without_foveal == pytest.approx(READ * (167_000 + HEAD) + OUTPUT * 3_000 + WRITE * 7_000)
    assert "Claude Code is taken to compact at 167,000" in net.assumptions[0]


def test_a_prompt_that_really_went_out_was_not_compacted():
    net = last(call(0, 300_000, 299_000, client="Claude Code"))
    assert (net.without_foveal, net.assumptions) == (pytest.approx(net.with_foveal), ())


def test_an_observer_pays_for_the_summary_that_it_assumes():
    plain, asking = (last(call(0, 80_000, 79_000, observed=True, assumes_summary=due)) for due in (False, True))
    assert asking.with_foveal - plain.with_foveal == pytest.approx(READ * 80_000 + OUTPUT * 2_000)
    assert (asking.without_foveal, "2,000 tokens" in asking.assumptions[0]) == (plain.without_foveal, True)


@pytest.mark.parametrize(("size", "is_refunded"), [(165_000, True), (90_000, False)])
def test_an_observer_leaves_out_a_compaction_that_foveal_would_have_spared(size, is_refunded):
    fields, bills = {"observed": True, "client": "Claude Code"}, TwoBills()
    compaction = bills.add(call(0, 40_000, 0, size, usage=Usage(size, 3_000, size), **fields))
    later = sum((bills.add(call(n, 20_000, 19_000, **fields)) for n in range(1, 10)), Net())
    assert later.without_foveal - later.with_foveal == pytest.approx(compaction.with_foveal * is_refunded)


def test_a_call_that_went_out_uncurated_saves_nothing():
    net = last(call(0, 10_000, 0, 90_000, observed=True, uncurated="it runs in the background"))
    assert net.with_foveal == net.without_foveal > 0


def test_searches_and_a_region_are_in_both_bills():
    net = last(call(0, 10_000, 0, usage=Usage(10_000, 100, 0, 10_000, searches=3, regional=1)))
    assert net.without_foveal == pytest.approx(net.with_foveal) == 1.1 * (WRITE * 10_000 + OUTPUT * 100) + 0.03


def test_a_trace_without_the_newer_fields_is_billed():
    def stored(time, tokens, original):
        usage = {"input": tokens, "cache_read": tokens - 1_000, "cache_write": 1_000}
        fields = {"api": "messages", "model": "claude-sonnet-4-6", "tokens": tokens, "original_tokens": original}
        return from_json({"foveal_trace": 1, "kind": "call", "time": time, "usage": usage, **fields})

    net = last(stored(0, 30_000, 99_000), stored(1, 31_000, 100_000))
    assert net.without_foveal == pytest.approx(READ * 99_000 + WRITE * 1_000)


def test_an_unknown_model_gets_no_figure():
    assert last(call(0, 10_000, 0, model="homemade")) == Net(unpriced=1)
