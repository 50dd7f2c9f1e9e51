"""The errors that Foveal can do something about. Gateways pass a server's words on in any format.

No list of sentences would cover every server. So an overflow is known by its status, by the shape of the sentence, or,
in any language, by figures that match the size of the request.
"""

import re

from msgspec import Struct

ABOUT_THE_CALLER = (401, 402, 403, 429)
"""Whatever their words, these are no fault of the request."""
_SUBJECT = r"(?:context|prompt|input|conversation|history|messages|sequence|request|\btokens?\b)"
_EXCESS = r"(?:too[ _](?:long|large|big|many)|exceed|overflow|(?:longer|larger|greater|more) than|not fit|is full)"
_OVERFLOW = re.compile(
    rf"{_SUBJECT}[^.\n]{{0,80}}{_EXCESS}|{_EXCESS}[^.\n]{{0,60}}(?:context|tokens?\b|window|length limit)"
    r"|max\w* (?:context|prompt|input|sequence|model) (?:length|size|window)|input length should|reduce the length"
    r"|(?:prompt|input)\W[^.\n]{0,30}(?:must have less than|must be <=?) [\d,]+ tokens|reduce the input token",
    re.IGNORECASE,
)
_SURELY = re.compile(r"context[ _](?:length|size|limit|window)|(?:prompt|input)[ _](?:is )?(?:too|length|token)", re.I)
_OTHER_LIMIT = re.compile(
    r"max_\w*tokens|output tokens|budget_tokens|quota|credit|billing|rate.limit|deadline|timed? ?out"
    r"|tools?\b|schema|\bname\b|characters|string|pixels|dimension|pages",
    re.IGNORECASE,
)
_BULK = re.compile(r"(?:payload|body|entity|request size)[^.\n]{0,40}(?:too large|exceed)", re.IGNORECASE)
_MANY_IMAGES = re.compile(r"too (?:many|much) (?:imag|media)|number of images|at most \d+ image", re.IGNORECASE)
_MOST_IMAGES = re.compile(r"(?:> |at most |up to |limit\D{,8}|max\D{,30})(\d{1,4})\b", re.IGNORECASE)
_WINDOW = re.compile(
    r"(?:\d(?: tokens)? > |context length (?:is|of) |context size \(|n_ctx\W+|limit of |tokens allowed \(?"
    r"|supports up to )(\d[\d,]*)"
)
_TOKENS = re.compile(
    r"(?:too long: |context limit: |resulted in |request \(|n_prompt_tokens\W+|request has |token count (?:\(|is )"
    r"|requested \d+ tokens \()(\d[\d,]*)"
)
_FIGURE = re.compile(r"(?<![\w.-])(?<!by )(\d{1,3}(?:,\d{3}){1,2}|\d{4,8})(?![A-Za-z\d-])", re.ASCII)
_DISORDER = re.compile(
    r"(roles|turns|messages) (must|should) alternate|alternat(e|ing) between|role '?user'? after role"
    r"|(successive|consecutive) user"
)


class Overflow(Struct, frozen=True):
    """The request did not fit. The figures are the server's, where it gave them."""

    window: int | None = None
    tokens: int | None = None
    in_bytes: bool = False
    images: int | None = None
    """The most that a request may hold."""


def overflow_in(error: str, status: int = 400, sent: int = 0) -> Overflow | None:
    """`sent` is the estimated size of the request in tokens."""
    if "many-image request" in error:  # Claude takes large images only in a request with 20 or fewer.
        return Overflow(in_bytes=True, images=20)
    if _MANY_IMAGES.search(error):
        return Overflow(in_bytes=True, images=_figure(_MOST_IMAGES, error))
    figures = [int(figure.replace(",", "")) for figure in _FIGURE.findall(error)]
    # Windows are round numbers, and a count seldom is.
    windows = [n for n in figures if 2_000 <= n < 2 * sent and not (n % 1_000 and n % 1_024)]
    counts = [n for n in figures if 0.6 * sent < n < 1.8 * sent and any(window < n for window in windows)]
    is_worded = _OVERFLOW.search(error) and (_SURELY.search(error) or not _OTHER_LIMIT.search(error))
    is_sized = status in (400, 413, 422, 500) and counts and not _OTHER_LIMIT.search(error)
    if (status == 413 and not (is_sized or _SURELY.search(error))) or _BULK.search(error):
        return Overflow(in_bytes=True)
    if not (is_worded or is_sized):
        return None
    window = _figure(_WINDOW, error) or max((n for n in windows if n not in counts), default=None)
    return Overflow(window, _figure(_TOKENS, error) or (counts[0] if len(counts) == 1 else None))


def is_unbound(error: str) -> bool:
    """Whether reasoning was refused because the messages before it had changed."""
    return "bound to a different conversation" in error


def is_disordered(error: str) -> bool:
    """Whether the server wants the user and the model to take turns."""
    return bool(_DISORDER.search(error.lower()))


def _figure(pattern: re.Pattern[str], text: str) -> int | None:
    return int(found[1].replace(",", "")) if (found := pattern.search(text)) else None
