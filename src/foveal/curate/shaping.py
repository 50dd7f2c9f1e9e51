"""Shortening one text. What is kept is never reworded, and every gap is marked."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, zip_longest

from foveal.curate.quoting import FENCE, fenced, handle_of, joined, merged
from foveal.meter.tokens import count_text
from foveal.signals import notable
from foveal.signals.passages import Passage, Span, passages, sentences
from foveal.signals.segments import Segment

_MARK, _SHORT_LINE, _LONG_RECORD, _SAMPLE = 70, 240, 4_000, 20_000  # Characters.
_LISTING = re.compile(r"^[^\n`]*\n(`{3,})[^\n]*\n.*?\1[ \t]*$", re.MULTILINE | re.DOTALL)
_LEAD_IN = re.compile(r"#+ .*|\*\*[^*]*\*\*:?|.*:")
_AMOUNT = re.compile(r"[$€£¥₹] ?\d|\d ?€|\d[.,]\d\d(?![\d.]|\w| ?%)|https?://")
_ENCODED = re.compile(r"[A-Za-z0-9+/]{100}")


def shorten(
    segment: Segment, limit: int, *, handles: bool, cues: Sequence[str] = (), within: Span | None = None
) -> str:
    """The text within `limit` tokens, or a bare mark if nothing fits.

    It keeps the first and last line, then failures, unusual lines and mentions of the cues, and then more of both ends.
    """
    start, end = within = within or (0, len(segment.text))
    text, limit = segment.text[start:end], max(0, limit)
    if len(text) <= 8 * limit and count_text(text) <= limit:
        return text
    characters = min(len(text) - 1, limit * len(text[:_SAMPLE]) // max(1, count_text(text[:_SAMPLE])))
    parts = passages(segment.text, within, max(_MARK, min(characters // 5, _LONG_RECORD)))
    notables = (span for span in _notable(segment, cues) if start <= span[0] and span[1] <= end)
    wanted = [*_passed_on(segment, within), (start, start + 1), (end - 1, end), *notables]
    while True:
        kept = _choose(parts, wanted, characters, mark=_MARK, last_first=False)
        shortened = _with_gaps(segment, parts, kept, handles=handles)
        if (tokens := count_text(shortened)) <= limit or characters == 0:
            return shortened
        characters = int(characters * min(0.95, limit / tokens))


def digest(result: Segment, characters: int, within: Span | None = None) -> str:
    """What an output comes to, for the ledger: its failures, its unusual lines, and then its two ends."""
    text, (start, end) = result.text, within or result.reading.body
    if end - start <= characters and not _ENCODED.search(text, start, end):
        return text[start:end].strip("\n")
    parts = passages(text, (start, end), max(_MARK, characters * 2 // 3))
    ends_with_it = result.action.effect == "runs"  # A list or a report leads with what matters.
    wanted = [] if within else [*_failures(result), *(result.unusual or ())]
    fills = not wanted or result.unusual is None  # Beside what stands out from rows, the rest is routine.
    first, last = [(start, start + 1)], [(end - 1, end)] * ends_with_it  # The first line says what the text is.
    wanted = [*wanted, *last, *first] if result.failure else [*first, *wanted, *last]
    kept = _choose(parts, wanted, characters, mark=_MARK // 4, last_first=ends_with_it, fills=fills)
    return _with_gaps(result, parts, {at for at in kept if not _ENCODED.search(text, *parts[at][:2])}, handles=False)


def abridge(reply: Segment, characters: int, *, handles: bool, in_passing: bool = False) -> str:
    """The model's reply, quoted. Of a long one: its first and last sentence, any amounts, and then as many as fit."""
    text = reply.text
    if len(text) <= characters:
        # A fence would cost as much as one line does.
        return (
            f"> {text.strip()}"
            if in_passing and len(text.strip().splitlines()) == 1
            else fenced(text.strip(), "assistant")
        )
    spans = [span for span in sentences(text) if span[0] < span[1] and not FENCE.match(text[slice(*span)])]
    amounts = [span for span in spans if _AMOUNT.search(text, *span)][:3]
    kept = []
    for start, end in dict.fromkeys([*amounts[:1], *spans[:1], *(reply.unusual or ())[:2], *spans[-1:], *amounts]):
        if end - start <= characters:
            kept.append((start, end))
            characters -= end - start + 8
    for start, end in (span for span in spans if span not in kept):  # Then from the top, without a gap.
        if (characters := characters - (end - start + 1)) < 0:
            break
        kept.append((start, end))
    # A heading or a lead-in is no use without what it introduces.
    alone = [span for span, following in pairwise(spans) if following not in kept and _LEAD_IN.fullmatch(text, *span)]
    kept = [span for span in kept if span not in alone or span in amounts] or kept or [(0, _SHORT_LINE)]
    return in_part(reply, kept, handles=handles)


def in_part(reply: Segment, spans: Iterable[Span], *, handles: bool) -> str:
    text = FENCE.sub("", joined(reply.text, (0, len(reply.text)), spans, " […] ")).strip()
    return fenced(text, f"assistant, in part{handle_of(reply, handles)}")


def _passed_on(segment: Segment, within: Span) -> list[Span]:
    """What the client passed on after a result, such as the user's words, is not the tool's to lose."""
    remarks = segment.remarks if segment.kind == "result" and segment.body else ()
    is_kept = any(remark.meaning != "passing" for remark in remarks) and segment.reading.body[1] < within[1]
    return [(max(within[0], segment.reading.body[1]), within[1])] * is_kept


def _failures(result: Segment) -> list[Span]:
    """The first and last few that differ in more than values, and then their neighbours, which tend to say why."""
    text, (start, end) = result.text, result.reading.body
    found = [] if result.shows_a_file and result.unusual is None else notable.failures(text)
    lines = [notable.line_at(text, at) for at, _ in found if start <= at < end]
    lines = list({notable.shape(text, span): span for span in reversed(lines)}.values())[::-1]
    lines = list(dict.fromkeys(lines[:3] + lines[-2:]))
    return [*lines, *((max(start, first - 1), min(end, last + 2)) for first, last in lines if result.has_failed)]


def _notable(segment: Segment, cues: Sequence[str]) -> Iterator[Span]:
    """One of each kind in turn, best first."""
    text, folded = segment.text, segment.folded
    kinds = [segment.unusual or []]
    if segment.kind != "result":
        # Pasted files are kept or left out whole. Those whose heading matches a cue come first, and then the last.
        yield from notable.typed_lines(text)
        headings = {
            each.span(): folded[slice(*notable.line_at(text, each.start()))] for each in _LISTING.finditer(text)
        }
        yield from sorted(headings, key=lambda span: (-sum(len(c) for c in cues if c in headings[span]), -span[0]))
    elif not (segment.shows_a_file and segment.lines.numbered):
        failures = notable.failures(text)
        kinds = [failures[:20], failures[:-21:-1], *kinds]
    kinds += (notable.mentions(cue, folded) for cue in cues)
    yield from (span for rank in zip_longest(*kinds) for span in rank if span)


def _choose(
    parts: Sequence[Passage],
    wanted: Iterable[Span],
    characters: int,
    *,
    mark: int,
    last_first: bool,
    fills: bool = True,
) -> set[int]:
    """The passages around each wanted span that fits, and then those from both ends. A gap costs `mark`."""
    starts, kept = [part.start for part in parts], set[int]()

    def keeps(new: Iterable[int], extra: int = 0) -> bool:
        nonlocal characters
        added = [at for at in new if at not in kept]
        if (cost := sum([parts[at].end - parts[at].start for at in added]) + extra * bool(added)) > characters:
            return False
        characters -= cost
        kept.update(added)
        return True

    for start, end in wanted:
        keeps(range(max(0, bisect_right(starts, start) - 1), bisect_left(starts, end)), mark)
    head, tail = iter(range(len(parts))), reversed(range(len(parts)))
    ends = [tail, head] if last_first else [head, head, tail]
    while fills and ends:
        if (at := next(side := ends.pop(0), None)) is not None and keeps([at]):
            ends.append(side)
        else:
            ends = [each for each in ends if each is not side]
    return kept


def _with_gaps(segment: Segment, parts: Sequence[Passage], kept: set[int], *, handles: bool) -> str:
    pieces, at = [], 0
    for first, last in (*merged((each, each) for each in kept), (len(parts), len(parts))):
        if at < first:
            pieces.append(_mark(segment, parts[at:first], handles=handles))
        if first < len(parts):
            pieces.append(segment.text[parts[first].start : parts[last].end].strip("\n"))
        at = last + 1
    return "\n".join(filter(None, pieces))


def _mark(segment: Segment, gone: Sequence[Passage], *, handles: bool) -> str:
    """How much is missing, and how to get it."""
    text, start, end = segment.text, gone[0].start, gone[-1].end
    end -= text[end - 1 : end] == "\n"
    are_lines = text[start - 1 : start] in ("", "\n") and text[end : end + 1] in ("", "\n")
    if len(units := {part.unit for part in gone}) == 1 and units <= {"record", "sentence"}:
        count, unit = len(gone), units.pop()
    else:
        count, unit = (text.count("\n", start, end) + 1, "line") if are_lines else (end - start, "character")
    numbers = "-".join(dict.fromkeys(str(segment.lines.number_at(at)) for at in (start, max(start, end - 1))))
    remedy = f"; recall {segment.handle}{f' lines {numbers}' * are_lines}" * handles
    return f"[… {count:,} {unit}{'s' * (count != 1)} not shown{remedy}]"
