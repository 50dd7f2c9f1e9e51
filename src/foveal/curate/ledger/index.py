"""The index that follows a summary: a line and a handle for each long result, coarser for older stretches.

It also lists what changed the world outside the files, since a booking that the summary omits would be made again.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from foveal.curate.ledger.section import Line, Material, stretch, tokens_in
from foveal.curate.quoting import caption, inline
from foveal.curate.shaping import digest
from foveal.signals.exhibits import Exhibit

_LONG = 150  # Tokens.
_CAPTION, _RECEIPT = 80, 160  # Characters.
_MOST_STRETCHES, _STRETCH = 6, 40


def index(material: Material, room: int) -> list[Line]:
    history = material.history
    results = history.of_kind("result", history.opening, material.summarised)
    listed = [each for each in results if material.hides(each) and not each.only_fetches]
    events = [each for each in listed if material.is_event(each)]
    lines = _newest((Line.of(each, _event(each)) for each in reversed(events)), room // 2)
    long = [each for each in listed if history.size_of(each) >= _LONG and not material.is_event(each)]
    room = max(0, room - tokens_in(lines))
    stretches = min(_MOST_STRETCHES, room // (4 * _STRETCH) + 1)
    runs = ([*run][::-1] for _, run in groupby(reversed(long), key=lambda each: caption(each, _CAPTION)))
    parts = (run[max(0, end - 8) : end] for run in runs for end in range(len(run), 0, -8))
    newest = _newest(map(_results, parts), room - stretches * _STRETCH)
    older = [each for each in long if not newest or each.place < newest[-1].about.place]
    step = len(older) // stretches + 1
    return lines + newest + [stretch(older[at : at + step], handles=True) for at in range(0, len(older), step)]


def _newest(lines: Iterator[Line], room: int) -> list[Line]:
    kept = []
    for line in lines:
        if (room := room - line.tokens) < 0:
            break
        kept.append(line)
    return kept


def _results(run: Sequence[Exhibit]) -> Line:
    """Of one call, which may have been made several times in a row."""
    verdict = " (failed)" * all(each.failure for each in run)
    return Line.of(run[0], f"- {caption(run[0], _CAPTION)}{verdict} {' '.join(each.handle for each in run)}")


def _event(result: Exhibit) -> str:
    receipt = inline(result.failure or digest(result, _RECEIPT), _RECEIPT)
    handle = f" {result.handle}" * (len(result.body) > _RECEIPT)
    return f"- {caption(result, 3 * _CAPTION)}{' was refused' * bool(result.refusal)}{handle} → {receipt}"
