"""Pins: what the caller wants in view whatever happens. A pin keeps the authority of wherever it came from."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from msgspec.structs import replace

from foveal.curate.plan import Note, Plan
from foveal.curate.quoting import LABELS, caption, fenced
from foveal.curate.settings import Pin
from foveal.curate.turn import Turn
from foveal.signals.segments import Segment

_HEADING = "[Pinned, so that it stays in view]"
_SURE_EXCHANGES = 8
_MOST_OF_THE_ROOM = 1 / 3
"""What all pinned tools may fill before their older exchanges give way, so that the work can go on."""


def after_a_cut(turn: Turn, plan: Plan) -> list[Note]:
    history = turn.history
    first, last = ([pin for pin in turn.pins if pin.at == place] for place in ("start", "end"))
    return [*_note(turn, plan, first, history.opening), *_note(turn, plan, last, history.end_for_notes)]


def without_repeats(turn: Turn, plan: Plan) -> Plan:
    """Pins are sized before the recent tier is chosen. An exchange that it shows whole needs no quoting."""
    if not any(pin.tool for pin in turn.pins):
        return plan
    others = tuple(note for note in plan.notes if note.kind != "pins")
    return replace(plan, notes=others).adding(*after_a_cut(turn, plan))


def between_cuts(turn: Turn, plan: Plan) -> list[Note]:
    """New pins join the unsent end, so the cache holds. The next cut moves them to their place."""
    history = turn.history
    if not turn.pins:
        return []
    user_spoke = any(segment.kind == "user" for segment in history.segments_in(turn.sent))
    due = [pin for pin in turn.pins if pin in turn.new_pins or (pin.at == "end" and user_spoke)]
    return list(_note(turn, plan, due, history.end_for_notes))


def replaced(turn: Turn, plan: Plan) -> Plan:
    """The plan with no trace of earlier pins. The present ones stand where the first of those did."""
    before = min((note.before for note in plan.notes if note.kind == "pins"), default=turn.history.end_for_notes)
    plan = replace(plan, notes=tuple(note for note in plan.notes if note.kind != "pins"))
    return plan.adding(*_note(turn, plan, turn.pins, before))


def pin_of(segment: Segment) -> Pin:
    """The whole of a text. It is quoted already, since the client may clear the message that shows its source."""
    return Pin(segment.text if segment.kind == "user" else _quoted(segment, segment.text))


def _note(turn: Turn, plan: Plan, pins: Iterable[Pin], before: int) -> Iterator[Note]:
    if texts := [text for pin in pins for text in _texts(turn, plan, pin)]:
        yield Note(before, "\n".join([_HEADING, *texts]), "pins")


def _texts(turn: Turn, plan: Plan, pin: Pin) -> Iterator[str]:
    history, is_hidden = turn.history, turn.hides(plan)
    if pin.tool:
        yield from (_quoted(each, each.text) for each in _exchanges(turn, pin.tool) if is_hidden(each))
        return
    carriers = [segment for segment in history.segments if pin.text in segment.text or pin.text in segment.original]
    quoted = (each for each in history.segments if each.text in pin.text and each.text.strip() and pin_of(each) == pin)
    if pin.at == "start" and not all(map(is_hidden, carriers or quoted)):
        return
    trusted = not carriers or any(segment.kind in ("user", "system") for segment in carriers)
    yield pin.text if trusted else _quoted(carriers[0], pin.text)


def _exchanges(turn: Turn, tool: str) -> list[Segment]:
    """A to-do list is replaced by each call. Any other tool, such as a skill loader, keeps each distinct call."""
    history = turn.history
    results = [segment for segment in history.of_kind("result") if segment.tool == tool]
    newest = {"" if each.action.effect == "plans" else each.cause.text: each for each in results if each.cause}
    ordered = sorted(newest.values(), key=lambda result: (result.index, result.part))
    room = _MOST_OF_THE_ROOM * (turn.budget - turn.fixed) / sum(bool(pin.tool) for pin in turn.pins)
    sizes = (history.size_of(each) + history.size_of(each.cause or each) for each in reversed(ordered))
    kept = ordered[-max(_SURE_EXCHANGES, sum(total <= room for total in accumulate(sizes))) :]
    return [segment for result in kept for segment in (result.cause, result) if segment and segment.text]


def _quoted(segment: Segment, text: str) -> str:
    return f"{caption(segment, 80)}\n{fenced(text, LABELS[segment.kind])}"
