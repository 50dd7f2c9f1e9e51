"""What Foveal knows about a model: its window, its prices, and how its tokens compare with the counter's."""

import math
import re
from datetime import datetime
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from foveal.meter.tariffs import list_price, listed_window, tariff
from foveal.wire.model import Usage

SHORT_LIFETIME, LONG_LIFETIME = 300, 3_600
_DAY = 86_400
_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d)(?!\d))?")
_GPT_VERSION = re.compile(r"gpt-(\d+)(?:\.(\d+))?")


class CachePrices(Struct, frozen=True):
    """What a prompt token costs against an uncached one, and for how many idle seconds the cache keeps it.

    The lifetime is infinite where it is unknown or unlimited, so that such a cache is never taken to be cold.
    """

    read: float = 0.1
    write: float = 1.25
    lifetime: float = SHORT_LIFETIME
    minimum: int = 0
    """A shorter prefix is not cached."""
    is_long: bool = False
    """Whether writes are billed at the rate for the longer lifetime."""


class Model(Struct, frozen=True):
    name: str
    window: int | None = None
    """As a price list has it, which may be out of date."""
    density: float = 1.0
    """The model's tokens for each of the counter's, until reported usage says better."""
    is_counted_exactly: bool = False
    binds_reasoning: bool = False
    """Whether an edit to the history voids the reasoning that follows it."""
    cache: CachePrices = CachePrices()
    long_write: float = 2.0
    loads_tools: bool = False
    """Whether a tool can be loaded in mid-conversation, without a new tool list."""
    tool_preface: int = 0
    """Counted tokens for the provider's own instructions on tool use."""
    is_hosted: bool = False
    """Whether only its maker's software serves it, which takes roles in any order and never truncates in silence."""
    needs_markers: bool = False
    """Whether its maker caches only what a request marks."""

    def cache_for(self, lifetime: float | None) -> CachePrices:
        """The prices when the request asks for a lifetime of its own."""
        if lifetime is None or lifetime == self.cache.lifetime:
            return self.cache
        paid_longer = lifetime > (SHORT_LIFETIME if math.isinf(self.cache.lifetime) else self.cache.lifetime)
        paid_longer &= self.cache.write > 1
        write = self.long_write if paid_longer else self.cache.write
        return replace(self.cache, write=write, lifetime=lifetime, is_long=paid_longer)


def claude_version(name: str) -> tuple[int, int] | None:
    if found := _CLAUDE_VERSION.search(name):
        return int(found[1]), int(found[2] or 0)
    return (5, 0) if "claude" in name else None


@lru_cache(maxsize=256)
def model_named(name: str) -> Model:
    """An unknown model has no window, and the commonest cache prices."""
    claude = claude_version(name) or (0, 0)
    gpt = (int(found[1]), int(found[2] or 0)) if (found := _GPT_VERSION.search(name)) else (0, 0)
    model = Model(
        name,
        density=1.55 if claude >= (4, 7) else 1.2 if any(claude) or "gemini" in name else 1.0,
        is_counted_exactly=gpt >= (4, 1) or "gpt-4o" in name,
        binds_reasoning=claude >= (5, 1) or gpt >= (5, 6),
        window=listed_window(name),
        loads_tools=claude >= (4, 5) or gpt >= (5, 4),
        is_hosted=any(claude) or any(gpt) or "gemini" in name or bool(re.match(r"(openai/)?o\d", name)),
        tool_preface=400 if any(claude) else 0,
        needs_markers=any(claude) or "amazon.nova" in name,
    )
    cache = CachePrices(lifetime=_lifetime(name.lower(), gpt), minimum=_least_cached(name, claude, gpt))
    if (listed := list_price(name)) is None:
        return replace(model, cache=cache)
    read, write, long_write = (
        round(rate / listed.input, 4) for rate in (listed.cache_read, listed.cache_write, listed.cache_write_long)
    )
    return replace(model, cache=replace(cache, read=read, write=write), long_write=long_write)


def price(name: str, usage: Usage, at: datetime | None = None) -> float | None:
    """US dollars for one call, or None when the model is unknown."""
    return found.of(usage) if (found := tariff(name, at, usage.input)) else None


def summary_pays(name: str, cache: CachePrices, *, is_cached: bool) -> bool:
    """Whether to ask for summaries by default. The request repeats the whole prompt, so it needs cheap cache reads.

    `is_cached` says that the conversation's calls do use the cache.
    """
    return is_cached and cache.read < 1 and model_named(name).is_hosted and list_price(name) is not None


def _least_cached(name: str, claude: tuple[int, int], gpt: tuple[int, int]) -> int:
    """By each provider's documentation. Other servers cache a prefix of any length."""
    if claude >= (5, 0):
        return 512
    if any(claude):
        is_large = claude >= (4, 5) and "sonnet" not in name
        return 4_096 if is_large else 2_048 if "haiku" in name else 1_024
    return 2_048 if "gemini" in name else 1_024 if any(gpt) else 0


def _lifetime(name: str, gpt: tuple[int, int]) -> float:
    """For how long a cache may still be warm when the request asks for nothing, by each provider's documentation."""
    if gpt >= (5, 6):
        return 1_800
    # OpenAI keeps these for up to a day unless an account retains no data, and Google says the same of all.
    if gpt >= (4, 1) or "gemini" in name:
        return _DAY
    if any(gpt) or re.search(r"claude|amazon\.nova|^(openai/)?o\d", name):
        return SHORT_LIFETIME
    return math.inf  # DeepSeek's lasts for hours or days, and a local server's until it needs the room.
