"""Foveal's own policies."""

from itertools import islice, takewhile

from foveal.curate import pins
from foveal.curate.ahead import bring_back
from foveal.curate.buffer import shape_large_results, squeeze
from foveal.curate.cut import config_notes, cut
from foveal.curate.plan import Plan, Rewrite
from foveal.curate.repeats import said_once
from foveal.curate.timing import forced_reason, saving_reason
from foveal.curate.turn import Turn

_CUT_IN_SIGHT = 0.25
_LOOK_BACK = 300  # Exhibits.
_LARGE_INPUT, _BATCH = 1_000, 8_000  # Tokens.


def foveal(turn: Turn) -> Plan:
    """Extends the last request while that fits and pays; otherwise cuts. Then adds what the new messages point at."""
    return _curated(turn, is_thrifty=True)


def lossless(turn: Turn) -> Plan:
    """Says everything once, from the first call, and takes nothing out of view until the budget forces it."""
    return _curated(turn, is_thrifty=False)


def _curated(turn: Turn, *, is_thrifty: bool) -> Plan:
    plan = turn.plan
    if turn.is_first and turn.brief:
        # Met in its middle, a conversation may go on with results, and nothing may part those from their calls.
        is_free = turn.sent in (0, *turn.history.boundaries)
        plan = plan.adding(*config_notes(turn, turn.sent if is_free else turn.history.end_for_notes))
    plan = plan.adding(*_first_shape(turn, plan, is_thrifty=is_thrifty))
    plan = plan.adding(*pins.between_cuts(turn, plan))  # After shaping, which may take a pin's text out of view.
    if reason := forced_reason(turn, plan):
        plan = cut(turn, reason)
    elif is_thrifty and turn.summary and turn.summary.length > turn.cut_at:
        plan = min(plan, cut(turn, "a summary had arrived"), key=turn.size)
    elif is_thrifty and (reason := saving_reason(turn, plan)):
        plan = min(plan, cut(turn, reason), key=turn.size)
    else:
        _study(turn)
    return bring_back(turn, plan)


def _study(turn: Turn) -> None:
    """Once a cut is in sight, spreads its reading over the calls before it, a batch at a time."""
    history = turn.history
    if not turn.plan.start and turn.size(turn.plan) < turn.share(_CUT_IN_SIGHT):
        return
    backlog = list(takewhile(lambda exhibit: not exhibit.is_studied, islice(history.newest_first(), _LOOK_BACK)))
    is_slow_anyway = history.tokens(history.unanswered) > _LARGE_INPUT or history[-1].role == "user"
    if not is_slow_anyway and sum(map(history.size_of, backlog)) < _BATCH:
        return
    room = _BATCH
    for exhibit in reversed(backlog):
        exhibit.study()
        if (room := room - history.size_of(exhibit)) <= 0:
            return


def _first_shape(turn: Turn, plan: Plan, *, is_thrifty: bool) -> list[Rewrite]:
    """For the results that have not been sent. Until the budget has pressed once, even a large one goes whole."""
    history, sent = turn.history, max(turn.sent, plan.start)
    if turn.caps:
        others = sum(entry.tokens for entry in history.entries[sent:] if entry.role != "tool")
        return squeeze(turn, sent, others + turn.share(turn.shares.buffer), results_only=True)
    is_untouched = is_thrifty and not (turn.cut_at or plan.rewrites) and turn.size(plan) <= turn.budget // 2
    once = [] if is_untouched else said_once(turn, plan)
    has_pressed = turn.cut_at or plan.shortens_more_than(Plan())
    if not (has_pressed and is_thrifty and turn.can_recall) and turn.size(plan.adding(*once)) <= turn.budget:
        return once
    # A result that is still too large without its repeats is shortened instead.
    large = {(each.message, each.part): each for each in shape_large_results(turn, sent)}
    small = {(each.message, each.part): each for each in once if each.tokens <= turn.share(turn.shares.buffer)}
    return list(({(each.message, each.part): each for each in once} | large | small).values())
