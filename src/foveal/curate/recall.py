"""Reading back what is out of view. It reads the history in the request itself, so a handle cannot expire."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from foveal.curate.history import History
from foveal.curate.quoting import LABELS, caption, fenced
from foveal.curate.search import MOST_PLACES, fitting, quoted, search
from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.signals.segments import RECALL, Segment
from foveal.wire.model import Json, Media, Tool

TOOL = Tool(
    RECALL,
    "Read earlier parts of this conversation that are no longer shown. A query finds whole rows and sentences, "
    "later mentions included. A handle opens a text. Give both to search within it.",
    {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": 'words to rank by, or "exact phrases", any of which may match'},
            "handle": {"type": "string", "description": "one or more, with spaces between"},
            "lines": {"type": "string", "description": "such as 40-90"},
            "page": {"type": "integer"},
        },
    },
)
AS_TEXT_ONLY = "That is an attachment, which cannot be shown as text."
SEARCH_ROOM = 2_500
_HANDLES = re.compile(r"h?(\d{6,})(?:\s*\.\.+\s*h?(\d{6,}))?")
_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:([-:–,])\s*(\d{1,9})?)?\s*")


def answer(history: History, arguments: Json, room: int, is_hidden: Callable[[Segment], bool]) -> str:
    """The result for a call to `TOOL`. Raises `InputError` to tell the model what to correct."""
    handle, query, page = arguments.get("handle"), arguments.get("query"), arguments.get("page") or 1
    if not isinstance(page, int) or page < 1:
        raise InputError("page must be a whole number from 1.")
    if isinstance(query, list):
        query = " ".join(f'"{phrase}"' for phrase in query)
    if query is not None and str(query).strip():
        room = min(room, SEARCH_ROOM)
        return find(history, str(query), is_hidden, handle=str(handle or ""), page=page, room=room)
    if not handle:
        raise InputError("Give a query, a handle or both.")
    text = open_handle(history, str(handle), arguments.get("lines"))
    is_media = any(segment.original == text for segment in history.of_kind("media"))
    return AS_TEXT_ONLY if is_media else page_of(text, page, room)


def open_handle(history: History, handle: str, lines: str | Sequence[int] | None = None) -> str:
    """The original, exactly. Several handles, or two joined by `..`, give each text under its call."""
    found, missing = _behind(history, handle)
    if len(found) == 1 and not missing:
        return _lines(found[0], lines) if lines else found[0].original
    texts = {each: each.text for each in found}
    for each in found if lines else ():
        with suppress(InputError):  # One that is too short for the range comes whole.
            texts[each] = _lines(each, lines or "")
    quotes = (f"{caption(each, 80)} {each.handle}\n{fenced(text, LABELS[each.kind])}" for each, text in texts.items())
    return "\n".join([*missing, *quotes])


def attachment(history: History, handle: str) -> Media | None:
    """The image or PDF behind a handle, if a result can carry it."""
    wanted = [f"h{first}{last}" for first, last in _HANDLES.findall(handle)]
    found = (each.source for each in history.of_kind("media") if [each.handle] == wanted)
    media = next((each for each in found if isinstance(each, Media) and each.kind in ("image", "pdf")), None)
    return media if media and (media.data or media.reference.startswith("http")) else None


def find(
    history: History,
    query: str,
    is_hidden: Callable[[Segment], bool],
    *,
    handle: str = "",
    page: int = 1,
    room: int = SEARCH_ROOM,
) -> str:
    """The passages that match, behind the handles if there are any, with how many there are."""
    within, missing = _behind(history, handle) if handle else ([e for e in history.segments if not e.is_recalled], [])
    terms, hits = search(within, query, is_hidden)
    if not hits:
        return "\n".join(
            [*missing, f"Nothing {'there' if handle else 'in this conversation'} matches {query[:200]!r}."]
        )
    before, shown = 0, hits[:0]
    for number in range(page):
        if (before := before + len(shown)) == len(hits):
            raise InputError(f"There {'is 1 page' if number == 1 else f'are {number} pages'}.")
        shown = list(fitting(hits[before:], room - 80)) or hits[before : before + 1]
    counts = ", ".join(term.tally() for term in terms)
    rest = len(hits) - before - len(shown)
    if rest:
        extent = (
            f"{len(shown)} of {len(hits)} passages are shown, the best; narrow the query or ask for page {page + 1}"
        )
    elif any(term.matches > MOST_PLACES for term in terms):
        extent = "There are too many, and the oldest are not shown; narrow the query"
    elif before:
        extent = "These are the last passages"
    else:
        is_all = len(terms) == 1 or all(term.is_exact for term in terms)
        extent = "All are shown, repeats once" if is_all else "Those that match best are shown"
    return "\n".join([*missing, f"Matches: {counts}. {extent}. Oldest first:", quoted(shown, handles=True)])


def page_of(text: str, page: int, room: int) -> str:
    """One page of at most `room` tokens. Pages end at a line's end where they can, and together are the whole text."""
    start, room = 0, max(room - 30, 30)
    for number in range(1, page + 1):
        if start >= len(text) and number > 1:
            raise InputError(f"There {'is 1 page' if number == 2 else f'are {number - 1} pages'}.")
        end = start + 6 * room
        while (tokens := count_text(text[start:end])) > room:
            end = start + max(1, int((min(end, len(text)) - start) * min(0.95, room / tokens)))
        if end < len(text) and (newline := text.rfind("\n", start, end)) > (start + end) // 2:
            end = newline + 1
        shown, start = text[start:end], end
    rest = len(text) - start
    return f"{shown}\n[… {rest:,} more characters not shown; ask for page {page + 1}]" if rest > 0 else shown


def _behind(history: History, handles: str) -> tuple[list[Segment], list[str]]:
    """The texts that the handles name, and a sentence for each that names none."""
    if not (wanted := _HANDLES.findall(handles)):
        raise InputError(f"{handles[:40]!r} is not a handle. A handle is h and nine digits.")
    found, missing = list[Segment](), list[str]()
    for pair in wanted:
        ends = [[each for each in history.segments if each.handle[1:] == digits] for digits in pair if digits]
        # A recalled copy has the same handle.
        ends = [[each for each in alike if not each.is_recalled] or alike for alike in ends]
        if not all(ends):
            name = "..".join(f"h{digits}" for digits in pair if digits)
            missing.append(f"Nothing has the handle {name}. If it had, the client itself has removed it.")
        elif len(ends) == 2:
            places = ends[0][0].index, ends[1][-1].index
            found += history.segments_in(min(places), max(places) + 1)
        else:  # More than one text only if two hashes collide.
            found += {each.original: each for each in ends[0]}.values()
    return list(dict.fromkeys(found)), missing


def _lines(segment: Segment, lines: str | Sequence[int]) -> str:
    asked = "-".join(map(str, lines)) if isinstance(lines, list | tuple) else str(lines)
    if not (found := _RANGE.fullmatch(asked)):
        raise InputError(f"lines must be a range such as 40-90, but is {asked[:40]!r}.")
    first, numbered = int(found[1]), segment.lines
    start, end = numbered.span(first, int(found[3] or (10**9 if found[2] else first)))
    if start > end:
        numbers = numbered.number_at(0), numbered.number_at(len(numbered.text))
        raise InputError(f"{segment.handle} has lines {numbers[0]}-{numbers[1]}, and none in {asked}.")
    return numbered.text[start:end]
