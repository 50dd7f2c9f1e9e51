"""What each call cost, and what the calls add up to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from foveal.measure.report.pieces import BUCKETS
from foveal.measure.report.profile import Moment
from foveal.measure.report.values import Bill, CallRow, Spend
from foveal.meter.models import price
from foveal.wire.model import Usage

_LATEST = 2**32  # Seconds. A log's clock may be wrong, or count in another unit.


class Rates(Struct, frozen=True):
    """Dollars on one call: in all, and for a prompt token that the cache did or did not serve."""

    total: float
    cached: float
    fresh: float


def rates_of(moment: Moment) -> Rates | None:
    """At the list prices of the day. None when the model is unknown."""
    model, usage, time = moment.call.model, moment.usage, moment.call.time
    at = datetime.fromtimestamp(time, UTC) if time and 0 < time < _LATEST else None
    if (total := price(model, usage, at)) is None:
        return None
    size = max(usage.input, 1)
    cached = (price(model, Usage(size, cache_read=size), at) or 0) / size
    prompt = price(model, Usage(size, 0, usage.cache_read, usage.cache_write, usage.cache_write_long), at) or 0
    missed = size - usage.cache_read
    return Rates(total, cached, (prompt - cached * usage.cache_read) / missed if missed > 0 else cached)


def bill_of(calls: Sequence[CallRow]) -> Bill:
    spends = (
        Spend(c.model, 1, c.input_tokens, c.output_tokens, c.cache_read_tokens, c.cache_write_tokens, c.dollars)
        for c in calls
    )
    return _bill(spends, calls)


def combined(bills: Sequence[Bill]) -> Bill:
    return _bill((spend for bill in bills for spend in bill.by_model), bills)


def _bill(spends: Iterable[Spend], parts: Sequence[CallRow] | Sequence[Bill]) -> Bill:
    grouped = defaultdict(list)
    for spend in spends:
        grouped[spend.model].append(spend)
    by_model = sorted((_sum(*each) for each in grouped.items()), key=lambda s: (-(s.dollars or 0), -s.input_tokens))
    results: Counter[str] = Counter()
    for part in parts:
        results.update(part.results_by_tool)
    whole = _sum("", by_model)
    return Bill(
        calls=whole.calls,
        input_tokens=whole.input_tokens,
        output_tokens=whole.output_tokens,
        cache_read_tokens=whole.cache_read_tokens,
        cache_write_tokens=whole.cache_write_tokens,
        dollars=whole.dollars,
        estimated=any(part.estimated for part in parts),
        by_model=by_model,
        buckets={bucket: sum(part.buckets[bucket] for part in parts) for bucket in BUCKETS},
        results_by_tool=dict(results.most_common()),
    )


def _sum(model: str, spends: Sequence[Spend]) -> Spend:
    amounts = [spend.dollars for spend in spends if spend.dollars is not None]
    return Spend(
        model,
        sum(spend.calls for spend in spends),
        sum(spend.input_tokens for spend in spends),
        sum(spend.output_tokens for spend in spends),
        sum(spend.cache_read_tokens for spend in spends),
        sum(spend.cache_write_tokens for spend in spends),
        sum(amounts) if len(amounts) == len(spends) else None,
    )
