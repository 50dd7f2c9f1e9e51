"""Shaping what is about to be sent for the first time. That is free: it breaks no cache and voids no reasoning."""

from collections.abc import Sequence

from foveal.curate.history import History
from foveal.curate.plan import Rewrite
from foveal.curate.regions import SMALLEST_HISTORY, just_sent
from foveal.curate.shaping import shorten
from foveal.curate.turn import Turn
from foveal.meter.sizes import CALL_FRAME
from foveal.meter.tokens import count_text
from foveal.signals.notable import cues_in
from foveal.signals.segments import Segment
from foveal.wire.model import Media, Result, Text

_STUB = 40
_MOST_FOR_TASK = 0.7


def shape_large_results(turn: Turn, start: int) -> list[Rewrite]:
    """Each result from `start` on that is too large to arrive whole."""
    if turn.history.tokens(start) <= turn.largest_result:
        return []
    limit = min(turn.largest_result, turn.share(turn.tuning.result_limit))
    large = (each for each in rewritable(turn, start) if turn.history.size_of(each) > turn.largest_result + CALL_FRAME)
    plain = (each for each in large if is_plain_output(turn, each))
    return [rewrite for each in plain if (rewrite := _shaped(turn, each, limit, keep_media=True))]


def shape_answered_task(turn: Turn) -> list[Rewrite]:
    """The task stays whole while it is the work in hand. Once answered, its pasted bulk gives way like any other."""
    history, room = turn.history, turn.budget - turn.fixed
    if history.tokens(0, history.opening) <= _MOST_FOR_TASK * room or history.requests == 1:
        return []
    return squeeze(turn, 0, max(SMALLEST_HISTORY, room // 3), history.opening)


def squeeze(turn: Turn, start: int, room: int, end: int | None = None, *, results_only: bool = False) -> list[Rewrite]:
    """Brings the messages from `start` within `room`, if it can, by lowering one ceiling over all their parts."""
    history = turn.history
    parts = [each for each in rewritable(turn, start, end) if each.kind == "result" or not results_only]
    if just_sent(turn):
        parts = [each for each in parts if not (each.is_sent_by_user and each.index >= history.unanswered)]
    excess = history.tokens(start, end) - room
    if excess <= 0:
        return []
    ceiling = max(_STUB, _ceiling([history.size_of(each) for each in parts], excess))
    large = (each for each in parts if history.size_of(each) > ceiling)
    return [rewrite for each in large if (rewrite := _shaped(turn, each, ceiling - CALL_FRAME, keep_media=False))]


def is_plain_output(turn: Turn, each: Segment) -> bool:
    """A result, and not a skill, a plan, the user's answer, or one that was recalled or is pinned."""
    is_framed = (bool(each.remarks) and not each.body) or each.is_sent_by_user
    is_wanted = (
        each.is_recalled or "SKILL.md" in each.file_names or any(pin.tool == each.tool != "" for pin in turn.pins)
    )
    return each.kind == "result" and not (is_framed or is_wanted)


def _ceiling(sizes: Sequence[int], excess: int) -> int:
    """The highest ceiling that takes `excess` off the sizes."""
    above = 0
    ordered = sorted(sizes, reverse=True)
    for count, (size, below) in enumerate(zip(ordered, [*ordered[1:], 0], strict=False), start=1):
        above += size
        if (ceiling := (above - excess) // count) >= below:
            return ceiling
    return 0


def rewritable(turn: Turn, start: int, end: int | None = None) -> list[Segment]:
    """One segment for each part that the wire format lets Foveal rewrite."""
    history = turn.history
    return [
        segment
        for segment in history.segments_in(start, end)
        if segment.source is history[segment.index].message.parts[segment.part]
        and isinstance(segment.source, Text | Result | Media)
        and turn.editable(segment.index)
    ]


def _shaped(turn: Turn, segment: Segment, limit: int, *, keep_media: bool) -> Rewrite | None:
    source, handles = segment.source, turn.can_recall
    if isinstance(source, Media):
        remedy = f"; recall {segment.handle}" if handles else ""
        return Rewrite(
            segment.index, segment.part, f"[… {source.kind} not shown: too large for the budget{remedy}]", "all"
        )
    media = (
        turn.history.size_of(segment) - count_text(segment.text) if isinstance(source, Result) and source.extras else 0
    )
    cues = _cues(turn.history, segment)
    if keep_media or media <= limit // 2:
        text = shorten(segment, limit if keep_media else limit - media, handles=handles, cues=cues)
        return Rewrite(segment.index, segment.part, text) if text != segment.text else None
    mark = "[… attachments not shown: too large for the budget]"
    text = shorten(segment, limit - count_text(mark) - 1, handles=handles, cues=cues)
    return Rewrite(segment.index, segment.part, f"{text}\n{mark}".lstrip("\n"), "all")


def _cues(history: History, segment: Segment) -> list[str]:
    """What the agent was after, going by what it last said and by the user's request."""
    replies = history.of_kind("reply", max(0, segment.index - 4), segment.index)[-1:]
    request = [each for each in history.of_kind("user")[-2:] if each is not segment][-1:]
    return [cue for each in (*replies, *request) for cue in cues_in(each.text)]
