"""The errors that Foveal can do something about: reading each server's wording, and mending the cause."""

import re

from msgspec import Struct

from foveal.context import Context
from foveal.wire.model import Api, Json

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|(prompt|input) is too long|maximum context length"
    r"|exceeds? (the )?(available |model's )?context (limit|size|window)|input token count.{0,20} exceeds",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:\d(?: tokens)? > |context length (?:is|of) |context size \(|n_ctx\W+|limit of |tokens allowed \(?)(\d[\d,]*)"
)
_TOKENS = re.compile(
    r"(?:too long: |context limit: |resulted in |request \(|n_prompt_tokens\W+|request has |token count \("
    r"|requested \d+ tokens \()(\d[\d,]*)"
)
_ABOUT_THE_CALLER = (401, 403, 429)
"""Whatever their words, these are no fault of the request."""
DISCLOSURES = {
    "overflow": "The provider found the request too long. Foveal cut it further and sent it again.",
    "reasoning": "The provider rejected reasoning bound to an earlier view. Foveal removed it and sent the rest again.",
    "usage option": "The server cannot report usage in a stream. Foveal sent the request again without that option.",
}


class Overflow(Struct, frozen=True):
    """The prompt did not fit. The figures are the server's, where it gave them."""

    window: int | None = None
    tokens: int | None = None


def overflow_in(error: str) -> Overflow | None:
    return Overflow(_figure(_WINDOW, error), _figure(_TOKENS, error)) if _OVERFLOW.search(error) else None


def mend(context: Context, body: Json, status: int, error: str, *, scope: str, api: Api) -> str:
    """Changes what the context will send for `body`. Returns the name of the recovery, or nothing if none helps."""
    if status in _ABOUT_THE_CALLER:
        return ""
    if over := overflow_in(error):
        return "overflow" if context.overflowed(body, over.window, over.tokens, scope=scope, api=api) else ""
    is_bound = "bound to a different conversation" in error
    return "reasoning" if is_bound and context.unbind(body, scope=scope, api=api) else ""


def rejects_usage_option(status: int, error: str) -> bool:
    return status not in _ABOUT_THE_CALLER and ("stream_options" in error or "include_usage" in error)


def _figure(pattern: re.Pattern[str], text: str) -> int | None:
    return int(found[1].replace(",", "")) if (found := pattern.search(text)) else None
