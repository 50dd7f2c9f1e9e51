"""What a measurement runs the engine with."""

from msgspec import Struct
from msgspec.structs import replace

from foveal.curate.settings import DEFAULT_BUDGET, Shares, Tuning


class Setup(Struct, frozen=True):
    """What a replay runs with. Whatever is None follows the recorded model."""

    budget: int | None = None
    cache_read: float | None = None
    """The price of a cached token against an uncached one."""
    cache_lifetime: float | None = None
    shares: Shares = Shares()
    tuning: Tuning = Tuning()
    caps: bool = False

    def leaving(self, omitted: int) -> "Setup":
        """What these settings of a live call leave for the part of it that a log holds."""
        return replace(self, budget=room_left(self.budget or DEFAULT_BUDGET, omitted)) if omitted else self


def room_left(budget: int, omitted: int) -> int:
    """A live call must also fit what a log omits, so that comes off its budget, down to half of it."""
    return max(budget - omitted, budget // 2)
