"""On which calls was a text in view, and when did it leave?"""

import unicodedata
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import accumulate

from foveal.measure.hindsight import readable
from foveal.measure.replay.values import Cost
from foveal.measure.report.pieces import Piece
from foveal.measure.report.timeline import CallStep, Timeline, Track, was_cut
from foveal.measure.report.values import Evidence, Sighting, TextSearch
from foveal.wire.model import Call, Message

_MARGIN = 40
_BULK = ("arguments", "results", "media")  # Of these, a ledger keeps only excerpts.
_CLEARABLE = ("assistant", "reasoning", *_BULK)


def find(timeline: Timeline, text: str) -> TextSearch:
    """Case, spacing, line breaks and the escapes of JSON arguments do not matter."""
    sought = _plain(text).casefold()
    sightings: dict[tuple[str, int, str], Sighting] = {}
    in_view: set[int] = set()
    uncertain: list[int] = []
    for track in timeline.tracks:
        hits = dict(_hits(track, sought))
        for index, excerpt in hits.items():
            piece = track.pieces[index]
            if (arrival := track.arrival(index)) < len(track.steps):
                sighting = Sighting(piece.bucket, piece.tool, excerpt, track.steps[arrival].number)
                sightings.setdefault((track.recording.agent, piece.message, piece.text), sighting)
        for step, certain in _views(track, deque(hits)):
            in_view.add(step.number)
            if not certain:
                uncertain.append(step.number)
    left = [
        Evidence(_why(step), Cost(), (step.number,))
        for step in timeline.steps
        if step.previous and step.previous.number in in_view and step.number not in in_view
    ]
    places = sorted(sightings.values(), key=lambda sighting: sighting.first_call)
    return TextSearch(text, sorted(in_view), sorted(uncertain), left, places)


def _hits(track: Track, sought: str) -> Iterator[tuple[int, str]]:
    for index, piece in enumerate(track.pieces):
        text = _plain(_words(piece))
        if (at := text.casefold().find(sought)) >= 0:
            start, end = max(0, at - _MARGIN), at + len(sought) + _MARGIN
            yield index, f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}"


def _views(track: Track, hits: deque[int]) -> Iterator[tuple[CallStep, bool]]:
    """The calls that held a hit, and whether that is certain."""
    newest: dict[str, int] = {}
    gone_to = doubtful_to = shaped = arrived_from = 0
    for step in track.steps:
        trace = step.call.trace
        while hits and hits[0] < step.end:
            newest[track.pieces[hits[0]].bucket] = hits[0]
            hits.popleft()
        if step.cut == "cleared" and step.previous:
            gone_to, doubtful_to = max(gone_to, _removed_to(step)), step.previous.end
        shortens = trace and not trace.observed and trace.shaped > (0 if step.cut else shaped)
        if shortens and newest.get("results", -1) >= arrived_from:
            doubtful_to = max(doubtful_to, newest["results"] + 1)
        shaped, arrived_from = trace.shaped if trace else shaped, step.end
        starts = {"reasoning": max(step.reasoning_from, gone_to), **dict.fromkeys(_BULK, gone_to)}
        if held := {bucket: at for bucket, at in newest.items() if at >= starts.get(bucket, 0)}:
            yield step, any(bucket not in _CLEARABLE or at >= doubtful_to for bucket, at in held.items())


def _removed_to(step: CallStep) -> int:
    """The pieces that Foveal's cut removed for certain: its trace shows too little history in view to reach them."""
    if not ((trace := step.call.trace) and was_cut(trace) and trace.ledger_tokens):
        return 0
    kept = trace.regions.get("history", 0) + trace.regions.get("buffer", 0) - trace.ledger_tokens
    sizes = step.track.sizes[: step.end]
    return max(0, len(sizes) - 1 - bisect_right(list(accumulate(reversed(sizes))), kept))


def _why(step: CallStep) -> str:
    if step.cut == "compaction":
        return "a compaction dropped it"
    if was_cut(step.call.trace):
        return "Foveal cut the message that held it. The ledger may quote it, and the model can recall it"
    if step.previous and step.previous.track is step.track:
        return "it was only in reasoning, which the provider stopped reading"
    return "the history was edited or rewound"


def _words(piece: Piece) -> str:
    """Arguments are searched as the values that they hold, and then as written."""
    if isinstance(piece.part, Call):
        return f"{readable(Message('assistant', (piece.part,)))} {piece.tool} {piece.text}"
    return piece.text


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
