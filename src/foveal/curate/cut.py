"""Making a cut. It leaves what no cut removes, a handover for what went, and the newest messages."""

from bisect import bisect_left

from msgspec.structs import replace

from foveal.curate import pins
from foveal.curate.buffer import shape_answered_task, shape_large_results, squeeze
from foveal.curate.handover import handover
from foveal.curate.ledger.in_force import never_cut, without_lapsed_modes
from foveal.curate.ledger.words import open_request
from foveal.curate.plan import Note, Plan, Rewrite
from foveal.curate.regions import Room, just_sent, room_for_config
from foveal.curate.summary import summarise
from foveal.curate.turn import Summary, Turn


def cut(turn: Turn, reason: str) -> Plan:
    history = turn.history
    plan = Plan(len(history), never_cut(history, len(history)), reason=reason, summary_tokens=turn.plan.summary_tokens)
    plan = plan.adding(*config_notes(turn, 0), *(shape_answered_task(turn) or without_lapsed_modes(turn)))
    plan = plan.adding(*pins.after_a_cut(turn, plan))
    room = Room.of(turn, plan)
    summary = turn.summary if turn.summary and turn.summary.tokens <= room.summary else None
    start, rewrites = _newest(turn, room, summary)
    if start == history.opening:  # Nothing is old enough to remove, so shortening the newest had to do.
        return replace(plan, start=0, kept=()).adding(*rewrites)
    plan = replace(plan, start=start, kept=never_cut(history, start)).adding(*rewrites)
    plan = pins.without_repeats(turn, plan.adding(*_beside_provider_state(turn, plan)))
    plan = replace(plan, kept=tuple(sorted({*plan.kept, *_pictures(turn, start, (room.total - turn.size(plan)) // 3)})))
    spent = turn.summary.spent if turn.summary and turn.has_new_summary else 0
    if not summary and (summary := summarise(turn, start, room.summary // 3)):
        spent += summary.spent
    notes = handover(turn, plan, summary, room.for_handover(turn.size(plan)))
    return replace(plan, summary_tokens=plan.summary_tokens + spent).adding(*notes)


def config_notes(turn: Turn, before: int) -> list[Note]:
    text = turn.brief(room_for_config(turn)) if turn.brief else ""
    return [Note(before, text, "config")] if text else []


def _newest(turn: Turn, room: Room, summary: Summary | None) -> tuple[int, list[Rewrite]]:
    """Where the verbatim messages begin, and what must be shortened in them."""
    history = turn.history
    starts = history.boundaries[bisect_left(history.boundaries, history.opening) :]
    starts = starts[bisect_left(starts, turn.plan.start) :] or starts[-1:]
    # Neither a trailing system message nor a prefill is an exchange of its own. A prefill stays whatever else goes.
    newest = next((at for at in reversed(starts) if at < history.prefill and history[at].role != "system"), None)
    last_resort = starts[-1] if starts and history.prefill < len(history) else len(history)
    if newest is None:
        return last_resort, []
    recent = history.reach(room.recent + just_sent(turn) + 1)
    start = min([newest, *(at for at in starts if at > recent)])
    if summary and turn.has_new_summary and turn.can_recall:
        since = max((at for at in starts if at <= summary.length), default=start)
        if summary.length == len(history) and start == newest and _may_go_unanswered(turn, newest, room):
            return len(history), []
        start = since if since < start and _tokens(turn, since, []) <= room.summary else start
    rewrites = shape_large_results(turn, start) if turn.can_recall else []
    most = room.newest - (summary.tokens if summary else 0)
    if _tokens(turn, start, rewrites) <= most:
        return start, rewrites
    utmost = room.utmost if start > history.opening else room.free
    for limit, results_only in ((most * 3 // 4, True), (utmost, True), (utmost * 9 // 10, False), (utmost, False)):
        rewrites = squeeze(turn, start, limit + just_sent(turn), results_only=results_only)
        if _tokens(turn, start, rewrites) <= limit:
            return start, rewrites
    # The model's own last message is too large, and is never edited. The ledger tells of it and of its results.
    return (last_resort, []) if last_resort > start else (start, rewrites)


def _may_go_unanswered(turn: Turn, newest: int, room: Room) -> bool:
    """Whether the last exchange is only long results, which the model has read in order to write its summary."""
    history = turn.history
    is_plain = all(each.kind == "result" and not each.users_spans for each in history.segments_in(history.unanswered))
    is_closed = history.end_for_notes == len(history) and not any(entry.for_code for entry in history.entries[newest:])
    return is_plain and is_closed and history[-1].role == "tool" and history.tokens(newest) > room.recent


def _pictures(turn: Turn, start: int, room: int) -> list[int]:
    """The messages in which the user attached something to the request that is still open, as far as they fit."""
    history = turn.history
    attached = history.of_kind("media", max(history.opening, open_request(history)), start)
    places = {each.index for each in attached if history.exchange(each.index) == (each.index, each.index + 1)}
    newest_first = (history[at] for at in sorted(places, reverse=True) if history[at].role == "user")
    return [entry.index for entry in newest_first if (room := room - entry.tokens) >= 0]


def _beside_provider_state(turn: Turn, plan: Plan) -> list[Rewrite]:
    """Old results that stay only because their call shares a message with the provider's summary, shortened."""
    results = (at for at in plan.kept if turn.history[at].role == "tool")
    room = turn.share(turn.tuning.recent)
    return [rewrite for at in results for rewrite in squeeze(turn, at, room, at + 1, results_only=True)]


def _tokens(turn: Turn, start: int, rewrites: list[Rewrite]) -> int:
    """The newest messages' size, less what no cut removes: system messages, and what the user has just sent."""
    entries = [entry for entry in turn.history.entries[start:] if entry.role != "system"]
    reasoning = sum(entry.sealed for entry in entries) if turn.strips_reasoning and start > turn.history.opening else 0
    return sum(entry.tokens for entry in entries) + sum(map(turn.growth, rewrites)) - reasoning - just_sent(turn)
