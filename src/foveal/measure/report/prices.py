"""What one call cost, at the list prices of its day."""

from datetime import UTC, datetime

from foveal.logs.recording import RecordedCall
from foveal.meter.models import price
from foveal.wire.model import Usage

DEARER_TIERS = ("fast", "priority")
"""Their premium differs from model to model and is not listed, so they get the standard price, which is too low."""
_DISCOUNTS = {"batch": 0.5, "flex": 0.5}
_EARLIEST, _LATEST = 10**9, 2**32  # Seconds. A log's clock may be wrong, or count from its own start.


def day_of(time: float | None) -> datetime | None:
    """None where a log has no time, or one that is no date."""
    return datetime.fromtimestamp(time, UTC) if time and _EARLIEST < time < _LATEST else None


def price_of(call: RecordedCall, usage: Usage) -> float | None:
    """What that usage would have cost on this call. None if the model is unknown."""
    listed = price(call.model, usage, day_of(call.time))
    return listed and listed * _DISCOUNTS.get(call.tier, 1)
