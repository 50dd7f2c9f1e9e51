"""Rates and means with their uncertainty. A rate never travels without its trial count."""

from collections.abc import Iterable, Sequence
from math import ceil, floor, sqrt
from statistics import NormalDist, fmean, stdev

from msgspec import Struct

from foveal.wire.model import Json

NOT_MEASURED = "not measured"
_Z = NormalDist().inv_cdf(0.975)
_STUDENT = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)  # Student's t at 95%, by degrees of freedom.


class Rate(Struct, frozen=True):
    hits: int = 0
    trials: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.hits <= self.trials:
            raise ValueError(f"{self.hits} of {self.trials} is not a rate")

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> "Rate":
        every = list(outcomes)
        return cls(sum(every), len(every))

    def __add__(self, other: "Rate") -> "Rate":
        return Rate(self.hits + other.hits, self.trials + other.trials)

    @property
    def value(self) -> float | None:
        """None without trials: what was not measured is not zero."""
        return self.hits / self.trials if self.trials else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% score interval, which stays honest for few trials and at 0% or 100%."""
        if not self.trials:
            return None
        misses, weight = self.trials - self.hits, self.trials + _Z**2
        centre = (self.hits + _Z**2 / 2) / weight
        reach = _Z * sqrt(self.hits * misses / self.trials + _Z**2 / 4) / weight
        return centre - reach if self.hits else 0.0, centre + reach if misses else 1.0

    def is_below(self, other: "Rate") -> bool:
        """Whether this is lower beyond noise: Newcombe's 95% interval for the difference excludes zero."""
        if not (self.interval and other.interval):
            return False
        low, high = self.hits / self.trials, other.hits / other.trials
        return high - low > sqrt((self.interval[1] - low) ** 2 + (high - other.interval[0]) ** 2)

    def to_json(self) -> Json:
        return {"hits": self.hits, "trials": self.trials, "rate": self.value, "interval": self.interval}

    def __str__(self) -> str:
        """The count, then the interval rounded outwards. A count cannot round a miss away, as a percentage can."""
        if self.interval is None:
            return NOT_MEASURED
        low, high = self.interval
        return f"{self.hits:,}/{self.trials:,} ({floor(100 * low)}–{ceil(100 * high)}%)"


def interval_of_mean(amounts: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval, which takes two amounts or more."""
    if not (freedom := len(amounts) - 1):
        return None
    student = _STUDENT[freedom - 1] if freedom <= len(_STUDENT) else 1.96 + 2.7 / freedom
    reach = student * stdev(amounts) / sqrt(len(amounts))
    return fmean(amounts) - reach, fmean(amounts) + reach
