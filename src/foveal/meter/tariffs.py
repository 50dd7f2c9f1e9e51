"""What tokens cost: the list prices of `genai-prices`, unless the user has given their own."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, astuple, replace

from foveal.errors import InputError
from foveal.wire.model import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_REGIONAL = 1.1  # Anthropic's premium on tokens, for a call that is held to one region. Bedrock's are in the list.
_PERIOD = 1_800  # Seconds. Some prices change with the time of day, on the half hour.
_ON_BEDROCK = re.compile(r"([a-z-]+\.)?[a-z]+\.[a-z]")  # us.amazon.nova-pro-v1:0, qwen.qwen3-32b-v1:0
_Amount: TypeAlias = Annotated[float, Meta(ge=0, le=1e6)]


class Tariff(Struct, frozen=True):
    """US dollars for a million tokens of each kind, and for one search."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_long: float
    search: float

    def of(self, usage: Usage) -> float:
        tokens = (
            self.input * (usage.input - usage.cache_read - usage.cache_write)
            + self.cache_read * usage.cache_read
            + self.cache_write * (usage.cache_write - usage.cache_write_long)
            + self.cache_write_long * usage.cache_write_long
            + self.output * usage.output
        )
        return tokens / 1e6 * (_REGIONAL if usage.regional else 1) + self.search * usage.searches


class OwnPrice(Struct, frozen=True, forbid_unknown_fields=True):
    """A user's terms, in `Tariff`'s units. Cache rates that are left out keep their listed ratio to `input`."""

    input: _Amount | None = None
    output: _Amount | None = None
    cache_read: _Amount | None = None
    cache_write: _Amount | None = None
    cache_write_long: _Amount | None = None
    search: _Amount | None = None
    discount: Annotated[float, Meta(ge=-10, le=1)] = 0
    """The share taken off every rate. A negative one is a premium."""

    def __post_init__(self) -> None:
        if (self.input is None) != (self.output is None):
            raise ValueError("Give `input` and `output` together")

    def applied_to(self, listed: Tariff | None) -> Tariff | None:
        if self.input is not None:
            base = listed or Tariff(1, 1, 1, 1, 1, 0)
            listed = replace(_scaled(base, self.input / base.input), search=base.search)
        if listed is None:
            return None
        given = {name: rate for name, rate in asdict(self).items() if rate is not None and name != "discount"}
        return _scaled(replace(listed, **given), 1 - self.discount)


_own: dict[str, OwnPrice] = {}


def set_prices(prices: Mapping[str, OwnPrice | Mapping[str, float]]) -> None:
    """Use these prices in this process, by model name or pattern: `{"claude-*": {"discount": 0.2}}`."""
    try:
        checked = msgspec.convert(msgspec.to_builtins(prices), dict[str, OwnPrice])
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"A price is wrong: {error}.") from None
    _own.clear()
    _own.update(checked)
    _tariffs.cache_clear()


def own_prices() -> dict[str, OwnPrice]:
    return dict(_own)


def tariff(model: str, at: datetime | None = None, prompt: int = 0) -> Tariff | None:
    """What the user pays, or None when the model is unknown. Some charge more once the prompt passes a threshold."""
    for start, found in _tariffs(model, (at.timestamp() if at else time.time()) // _PERIOD):
        if prompt > start:
            return found
    return None


def list_price(model: str) -> Tariff | None:
    """Today's, for a short prompt."""
    return _listed(model, datetime.now(UTC))[-1][1]


def listed_window(model: str) -> int | None:
    return listing.context_window if (listing := _listing(model)) else None


@lru_cache(maxsize=4_096)
def _tariffs(model: str, period: float) -> list[tuple[int, Tariff | None]]:
    matching = [pattern for pattern in _own if fnmatchcase(model, pattern.replace("[", "[[]"))]
    terms = _own[max(matching, key=lambda pattern: (pattern == model, len(pattern)))] if matching else OwnPrice()
    return [
        (start, terms.applied_to(each)) for start, each in _listed(model, datetime.fromtimestamp(period * _PERIOD, UTC))
    ]


def _listed(model: str, at: datetime) -> list[tuple[int, Tariff | None]]:
    """Each tariff with the size of prompt above which it holds, from the largest."""
    rates = vars(listing.get_prices(at)) if (listing := _listing(model)) else {}
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    return [(start, _tariff_above(start, rates, model)) for start in sorted({-1, *starts}, reverse=True)]


def _tariff_above(start: int, rates: Mapping[str, Any], model: str) -> Tariff | None:
    def rate(field: str) -> float:
        listed: Any = rates.get(field) or 0
        if hasattr(listed, "tiers"):
            listed = next((tier.price for tier in reversed(listed.tiers) if start >= tier.start), listed.base)
        return float(listed)

    if not (fresh := rate("input_mtok")):
        return None
    long_write = rate("cache_write_1h_mtok") or fresh * (2.5 if "gpt-" in model else 2)
    read, write = rate("cache_read_mtok") or fresh, rate("cache_write_mtok") or fresh
    return Tariff(fresh, rate("output_mtok"), read, write, long_write, rate("web_searches_kcount") / 1_000)


@lru_cache(maxsize=256)
def _listing(model: str) -> "ModelInfo | None":
    if not (name := model.lower()):
        return None
    from genai_prices.data_snapshot import get_snapshot  # A quarter of a second, so only when first needed.

    # Gateways and clouds wrap the maker's name: openai/gpt-5, us.anthropic.claude-sonnet-4-5-v1:0, claude-opus-5[1m].
    name = re.sub(r"^.*/|\[\w+\]$", "", name)
    bare = re.sub(r"^.*(anthropic|openai)\.|-v\d+(:\d+)?$", "", name)
    for provider, spelling in [("aws", name)] * bool(_ON_BEDROCK.match(name)) + [(None, bare)]:
        try:
            return get_snapshot().find_provider_model(spelling, None, provider, None)[1]
        except LookupError:
            continue
    return None


def _scaled(rates: Tariff, factor: float) -> Tariff:
    return Tariff(*(factor * rate for rate in astuple(rates)))
