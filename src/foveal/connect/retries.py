"""Whether to send a request again, and when: the rules that the providers' own SDKs follow."""

import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime


def pause_before_retry(status: int, headers: Mapping[str, str], attempt: int) -> float | None:
    """The seconds to wait, or None if another try would not help. Header names are in lower case."""
    is_passing = status in (408, 409, 429) or status >= 500
    if status < 400 or not {"true": True, "false": False}.get(headers.get("x-should-retry", ""), is_passing):
        return None
    asked = _asked(headers)
    return asked if asked is not None and asked >= 0 else 0.5 * 2.0**attempt * random.uniform(0.75, 1)


def _asked(headers: Mapping[str, str]) -> float | None:
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1_000
    with suppress(ValueError):
        return float(headers.get("retry-after", ""))
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return None
