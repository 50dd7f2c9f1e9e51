"""The index that follows a summary: a line and a handle for each long result, coarser for older stretches.

It also lists what changed the world outside the files, since a booking that the summary omits would be made again.
"""

from collections import Counter

from foveal.curate.ledger.section import Line, Material, as_many_as_fit, stretch, tokens_in
from foveal.curate.quoting import caption, inline
from foveal.curate.search import heading_of
from foveal.curate.shaping import digest
from foveal.signals.segments import Segment

_LONG = 150  # Tokens.
_CAPTION, _OPENING, _RECEIPT = 80, 60, 160  # Characters.
_MOST_STRETCHES, _STRETCH = 6, 40


def index(material: Material, room: int) -> list[Line]:
    history = material.history
    results = history.of_kind("result", history.opening, material.summarised)
    listed = [each for each in results if material.hides(each) and not each.only_fetches]
    events = [each for each in listed if material.is_event(each) or _may_have_been_stopped(each)]
    lines = as_many_as_fit((Line.of(each, _event(each)) for each in reversed(events)), room // 2)
    lines += [stretch(events[: len(events) - len(lines)], handles=True)] if len(lines) < len(events) else []
    media = filter(material.hides, history.of_kind("media", history.opening, material.summarised))
    listed = sorted([*(each for each in listed if each.text), *media], key=lambda each: each.place)
    long = [each for each in listed if history.size_of(each) >= _LONG and not material.is_event(each)]
    long = [*{each.handle: each for each in reversed(long)}.values()][::-1]
    made = Counter(each.purpose for each in long)
    room = max(0, room - tokens_in(lines))
    stretches = min(_MOST_STRETCHES, room // (4 * _STRETCH) + 1)
    entries = (_result(each, made[each.purpose] > 1) for each in reversed(long))
    newest = as_many_as_fit(entries, room - stretches * _STRETCH)
    older = [each for each in long if not newest or each.place < newest[-1].about.place]
    step = len(older) // stretches + 1
    return lines + newest + [stretch(older[at : at + step], handles=True) for at in range(0, len(older), step)]


def _may_have_been_stopped(result: Segment) -> bool:
    """Some clients give the user's reason for stopping a change as a bare error."""
    return result.action.effect == "changes" and result.failure == result.body.strip() != ""


def _result(result: Segment, is_one_of_several: bool) -> Line:
    """Where the call does not say what the result is, its heading or its oddest line does."""
    is_vague = is_one_of_several or len(result.action.script) > _CAPTION
    spans = (heading_of(result) or result.unusual or [])[:1] if is_vague else []
    previews = (inline(f"{result.text[slice(*span)].strip()[:_OPENING]}…", _OPENING + 1) for span in spans)
    line = f"- {caption(result, _CAPTION)}{' (failed)' * result.has_failed} {result.handle}"
    return Line.of(result, " → ".join([line, *previews]))


def _event(result: Segment) -> str:
    receipt = inline(result.failure or digest(result, _RECEIPT), _RECEIPT)
    handle = f" {result.handle}" * (len(result.body) > _RECEIPT)
    return f"- {caption(result, 3 * _CAPTION)}{' was refused' * bool(result.refusal)}{handle} → {receipt}"
