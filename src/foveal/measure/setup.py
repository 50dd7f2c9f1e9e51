"""What a measurement runs the engine with."""

from msgspec import Struct
from msgspec.structs import replace

from foveal.curate.settings import DEFAULT_BUDGET, Shares, Tuning


class Setup(Struct, frozen=True):
    """What a replay runs with. Whatever is None follows the recorded model."""

    budget: int | None = None
    """As for a live call: it holds the client's system prompt and tools, whether or not a log shows them."""
    cache_read: float | None = None
    """The price of a cached token against an uncached one."""
    cache_lifetime: float | None = None
    shares: Shares = Shares()
    tuning: Tuning = Tuning()
    caps: bool = False
    keep_warm: bool = False
    summary: bool | None = None
    """Whether the model is asked for summaries. By default it is where a live call's would be."""

    def leaving(self, omitted: int) -> "Setup":
        """For requests that go to a real model without what their log omits: the budget less that, down to half."""
        budget = self.budget or DEFAULT_BUDGET
        return replace(self, budget=max(budget - omitted, budget // 2)) if omitted else self
