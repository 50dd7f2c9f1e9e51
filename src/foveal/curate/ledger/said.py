"""The user's own words. They stay verbatim; under pressure pasted bulk gives way, and then the oldest requests."""

from collections.abc import Sequence
from itertools import groupby

from foveal.curate.exhibits import Exhibit
from foveal.curate.history import History
from foveal.curate.ledger.story import Line
from foveal.curate.quoting import fenced
from foveal.curate.shaping import shorten

BULK = 400
"""Tokens beyond which a message is taken to hold pasted material."""
_STUB, _FRAME = 100, 8


def users_words(history: History, start: int, *, comfortable: int, most: int, handles: bool) -> list[Line]:
    """Bulk is shortened to stay within `comfortable` tokens. Whole messages go only to stay within `most`."""
    said = history.of_kind("user", history.opening, start)
    sizes = {exhibit: history.size_of(exhibit) for exhibit in said}
    is_open = bool(said) and not history.of_kind("user", start)
    limits = _limits(said, sizes, comfortable, most, is_open=is_open)
    lines: list[Line] = []
    for stays, group in groupby(said, key=limits.__contains__):
        run = list(group)
        if not stays:
            lines.append(_gap(run, handles=handles))
            continue
        for exhibit in run:
            whole = limits[exhibit] >= sizes[exhibit]
            text = exhibit.text if whole else shorten(exhibit, limits[exhibit], handles=handles)
            lines.append(Line(exhibit, fenced(text, "user"), limits[exhibit] + _FRAME))
    return lines


def least_for_words(history: History, end: int) -> int:
    """The tokens that keep every message before `end`, with bulk at its shortest."""
    said = history.of_kind("user", history.opening, end)
    return sum(_FRAME + (size if size <= BULK else _STUB) for size in map(history.size_of, said))


def _limits(
    said: Sequence[Exhibit], sizes: dict[Exhibit, int], comfortable: int, most: int, *, is_open: bool
) -> dict[Exhibit, int]:
    """The tokens that each message may keep. One that is missing gives way altogether."""
    limits = dict(sizes)
    total = sum(limits.values()) + _FRAME * len(limits)
    finished = said[:-1] if is_open else said
    bulky = [exhibit for exhibit in finished if sizes[exhibit] > BULK]
    steps = [(exhibit, limit, comfortable) for limit in (BULK, _STUB) for exhibit in bulky]
    if is_open and sizes[said[-1]] > BULK:
        steps.append((said[-1], max(min(BULK, most // 2), most * 2 // 3), most))
    # A message that lays down a rule outlasts newer ones that do not.
    steps += ((exhibit, 0, most) for exhibit in sorted(finished, key=lambda exhibit: exhibit.firmness >= 1))
    steps += ((exhibit, 0, most) for exhibit in said[len(finished) :])
    for exhibit, limit, allowed in steps:
        if total > allowed and limit < limits[exhibit]:
            total -= limits[exhibit] - limit + (0 if limit else _FRAME)
            limits[exhibit] = limit
    return {exhibit: limit for exhibit, limit in limits.items() if limit}


def _gap(run: Sequence[Exhibit], *, handles: bool) -> Line:
    what = "1 user message" if len(run) == 1 else f"{len(run)} user messages"
    span = run[0].handle if len(run) == 1 else f"{run[0].handle}..{run[-1].handle}"
    return Line(run[0], f"[… {what} not shown{f'; recall {span}' if handles else ''}]", 24)
