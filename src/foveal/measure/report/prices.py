"""What one call cost, at the list prices of its day."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from msgspec.structs import replace

from foveal.measure.report.profile import Moment
from foveal.meter.models import price
from foveal.wire.model import Usage

_LATEST = 2**32  # Seconds. A log's clock may be wrong, or count in another unit.


@dataclass
class Rates:
    """Dollars on one call. Only findings need the price of a token, so that is looked up when first asked for."""

    total: float
    _model: str
    _usage: Usage
    _at: datetime | None

    @cached_property
    def cached(self) -> float:
        """For a prompt token that the cache served."""
        size = max(self._usage.input, 1)
        return (price(self._model, Usage(size, cache_read=size), self._at) or 0) / size

    @cached_property
    def fresh(self) -> float:
        """For one that it did not."""
        prompt = replace(self._usage, input=max(self._usage.input, 1), output=0)
        if (missed := prompt.input - prompt.cache_read) <= 0:
            return self.cached
        return ((price(self._model, prompt, self._at) or 0) - self.cached * prompt.cache_read) / missed


def rates_of(moment: Moment) -> Rates | None:
    """None when the model is unknown."""
    model, time = moment.call.model, moment.call.time
    at = datetime.fromtimestamp(time, UTC) if time and 0 < time < _LATEST else None
    total = price(model, moment.usage, at)
    return None if total is None else Rates(total, model, moment.usage, at)
