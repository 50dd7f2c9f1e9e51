"""The policies in common use, for comparison. Each is as its users know it, and keeps only its own promises."""

from msgspec.structs import replace

from foveal.curate.handover import gap_mark
from foveal.curate.plan import Note, Plan, Rewrite
from foveal.curate.summary import note_of, summarise
from foveal.curate.turn import Turn
from foveal.errors import InputError

_CLEARED = "[cleared]"
_MASK_KEEPS, CLEAR_KEEPS, RECENT_TURNS = 10, 3, 4
_SUMMARY = "Summarise the conversation below in at most {words} words, so that the work can go on without it."
_NOTES = (
    f"{_SUMMARY} Begin with notes, one to a line: every standing rule, decision, fact, identifier and open task, "
    "copied exactly. Carry over every note of the earlier summary that still holds."
)


def full(turn: Turn) -> Plan:
    """Everything, whatever the budget."""
    return turn.plan


def window(turn: Turn) -> Plan:
    """The task, then the newest whole exchanges that fit."""
    history, plan = turn.history, turn.plan
    if turn.size(plan) <= turn.budget:
        return plan
    for start in (at for at in history.boundaries if at > max(plan.start, history.opening)):
        plan = Plan(start, history.standing(start), reason="the window slid")
        if turn.size(plan) <= turn.budget:
            break
    return plan


def mask(turn: Turn) -> Plan:
    """On every call, only the last ten results stay."""
    return _clearing(turn, _MASK_KEEPS, "an old result was masked")


def clear(turn: Turn) -> Plan:
    """On passing the budget, all results but the last three are cleared at once."""
    fits = turn.size(turn.plan) <= turn.budget
    return turn.plan if fits else _clearing(turn, CLEAR_KEEPS, "the request passed the budget")


def words(turn: Turn) -> Plan:
    """All the user's messages, and the last four turns."""
    history = turn.history
    if (start := _recent_start(turn)) <= history.opening:
        return turn.plan
    said = (index for index in range(start) if history[index].role == "user" and not history[index].traits.closes)
    return Plan(start, tuple(sorted({*history.standing(start), *said})), reason="a turn aged out")


def summary(turn: Turn) -> Plan:
    """On passing the budget, a model's summary replaces all but the last four turns."""
    return _summarising(turn, _SUMMARY)


def notes(turn: Turn) -> Plan:
    """As `summary`, with the model asked to carry a list of notes from one summary to the next."""
    return _summarising(turn, _NOTES)


def _clearing(turn: Turn, keep: int, reason: str) -> Plan:
    history = turn.history
    parts = ((each.index, each.part) for each in history.of_kind("result", 1))
    results = [part for part in dict.fromkeys(parts) if turn.editable(part[0])][:-keep]
    done = {(rewrite.message, rewrite.part) for rewrite in turn.plan.rewrites}
    fresh = [Rewrite(index, part, _CLEARED, "all") for index, part in results if (index, part) not in done]
    return replace(turn.plan, reason=reason).adding(*fresh) if fresh else turn.plan


def _recent_start(turn: Turn) -> int:
    history = turn.history
    oldest = history[-1].turn - RECENT_TURNS
    return next((at for at in history.boundaries if history[at].turn > oldest), 0) if oldest > 0 else 0


def _summarising(turn: Turn, instruction: str) -> Plan:
    if turn.summarise is None:
        raise InputError("This policy needs a model. Pass summarise=, a function from a prompt to its reply.")
    history, start = turn.history, _recent_start(turn)
    if turn.size(turn.plan) <= turn.budget or start <= max(history.opening, turn.plan.start):
        return turn.plan
    made = summarise(turn, start, turn.budget // 8, instruction)
    note = note_of(made, start) if made and made.text else Note(start, gap_mark(history, start, handles=False))
    spent = turn.plan.summary_tokens + (made.spent if made else 0)
    return Plan(start, history.standing(start), (note,), reason="the request passed the budget", summary_tokens=spent)
