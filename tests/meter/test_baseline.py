"""The bill of a client on its own, and the prices that it is worked out at."""

import pytest

from foveal import InputError
from foveal.meter.baseline import CLIENT_SUMMARY_TOKENS, SizedPrompt, Unaided, compacts_at, usage_of
from foveal.meter.models import CachePrices, model_named, price
from foveal.meter.tariffs import set_prices
from foveal.wire.model import Usage

SONNET, CACHE = "claude-sonnet-4-5", CachePrices(minimum=1_024)


@pytest.mark.parametrize(
    ("prompt", "read", "written"),
    [
        (SizedPrompt(9_000, 8_000, idle=299), 8_000, 1_000),
        (SizedPrompt(9_000, 8_000, idle=300), 0, 9_000),
        (SizedPrompt(9_000, 8_000, idle=300, warm=2_000), 2_000, 7_000),
        (SizedPrompt(9_000, 8_000, unmarked=9_000), 0, 0),
        (SizedPrompt(9_000, 8_000, unmarked=6_000), 3_000, 0),
        (SizedPrompt(1_000, 900), 0, 0),
        (SizedPrompt(2_000, 900), 0, 2_000),
    ],
)
def test_the_cache_serves_what_is_shared_marked_warm_and_long_enough(prompt, read, written):
    assert usage_of(prompt, CACHE) == Usage(prompt.tokens, 0, read, written)


def test_an_hours_cache_is_written_at_its_own_rate():
    assert usage_of(SizedPrompt(5_000), model_named(SONNET).cache_for(3_600)).cache_write_long == 5_000


def growing(calls, **fields):
    return [SizedPrompt(10_000 + 5_000 * n, 5_000 + 5_000 * n if n else 0, head=9_000, **fields) for n in calls]


def test_a_client_pays_for_a_summary_at_its_threshold_and_goes_on_from_it():
    client = Unaided()
    billed = [client.call(prompt, CACHE, 52_000) for prompt in growing(range(11))]
    assert billed[8] == [Usage(50_000, 0, 45_000, 5_000)]
    assert billed[9] == [Usage(50_000, CLIENT_SUMMARY_TOKENS, 50_000), Usage(17_000, 0, 9_000, 8_000)]
    assert billed[10] == [Usage(22_000, 0, 17_000, 5_000)]


@pytest.mark.parametrize("prompt", [SizedPrompt(900_000), SizedPrompt(900_000, 10_000), SizedPrompt(900_000, 899_000)])
def test_no_prompt_passes_the_threshold(prompt):
    assert max(usage.input for usage in Unaided().call(prompt, CACHE, 52_000)) <= 52_000


def test_a_conversation_first_seen_in_mid_work_has_compacted_before_and_is_warm():
    (usage,) = Unaided().call(growing([20])[0], CACHE, 52_000)
    assert (usage.input, usage.cache_write) == (30_000, 5_000)


def test_going_back_to_before_a_compaction_undoes_it():
    client = Unaided()
    billed = [client.call(prompt, CACHE, 52_000) for prompt in growing([*range(11), 3])]
    assert billed[-1] == [Usage(25_000, 0, 20_000, 5_000)]


@pytest.mark.parametrize(
    ("client", "model", "threshold"),
    [
        ("Claude Code", SONNET, 200_000),
        ("Claude Code", "claude-sonnet-4-6", 167_000),
        ("Claude Code", "claude-opus-5-6", 367_000),
        ("Codex", "gpt-6.3-astra", 244_800),
        ("", "gpt-4o", 128_000),
        ("", "homemade", None),
    ],
)
def test_each_client_has_its_threshold(client, model, threshold):
    assert compacts_at(client, model) == threshold


@pytest.fixture
def own_prices():
    yield set_prices
    set_prices({})


def test_the_users_own_prices_replace_the_lists(own_prices):
    usage = Usage(100_000, 1_000, cache_read=50_000)
    listed = price(SONNET, usage), price("claude-opus-4-6", usage)
    own = {"input": 1, "output": 2}
    own_prices({"*": {"discount": 0.5}, "claude-*": {"discount": 0.2}, "homemade": own, "gpt-5.5": own})
    assert (price(SONNET, usage), price("claude-opus-4-6", usage)) == pytest.approx([0.8 * each for each in listed])
    assert price("homemade", usage) == pytest.approx(0.1 + 0.002)
    assert price("gpt-5.5", usage) == pytest.approx(0.05 + 0.005 + 0.002)
    assert price("another", usage) is None


@pytest.mark.parametrize("terms", [{"input": 1}, {"discount": 20}, {"inptu": 1}, {"input": -1, "output": 1}, "cheap"])
def test_a_wrong_price_is_refused(own_prices, terms):
    with pytest.raises(InputError, match="A price is wrong"):
        own_prices({"*": terms})
