"""What Foveal did on a call, and why."""

from collections.abc import Iterator
from itertools import groupby
from typing import Literal, TypeAlias

from msgspec import Struct

from foveal.curate.plan import Note, Plan
from foveal.curate.turn import Turn

State: TypeAlias = Literal["verbatim", "shortened", "removed", "added"]
_ADDED = {
    "ledger": "the ledger of the removed messages",
    "summary": "a model's summary of the removed messages",
    "pins": "pinned by the caller",
    "config": "instructions and notes from the sources",
    "excerpts": "brought back because a new message points at it",
}


class Account(Struct, frozen=True):
    """One call in figures. Tokens are the model's, estimated from the usage that it last reported."""

    conversation: str = ""
    api: str = ""
    model: str = ""
    budget: int = 0
    tokens: int = 0
    original_tokens: int = 0
    new_tokens: int = 0
    """The part of `original_tokens` that came after the last call: the model's reply, and what followed it."""
    unmarked_tokens: int = 0
    """The part after the client's last cache marker, where only what is marked is cached."""
    excess: int = 0
    """By how much what could not be cut is over the budget."""
    regions: dict[str, int] = {}
    cut: str = ""
    """Why this call changed what had been sent, or empty if it extends the last."""
    cuts: int = 0
    ledger_tokens: int = 0
    """The part of the history region that stands for removed messages: the ledger, and any summary."""
    shaped: int = 0
    """Parts that are in view in shortened form."""
    brought_back: int = 0
    """Tokens of excerpts that this call brought back."""
    reasoning_removed: int = 0
    """Messages in view whose reasoning was taken out, because a cut had voided it."""
    summary_tokens: int = 0
    """What summarisers have read and written for this conversation so far."""
    wants_summary: bool = False
    """Whether now is the time to send `Context.summary_request`, beside this call."""
    left_out: tuple[str, ...] = ()
    """What the sources had no room for."""
    fault: str = ""


class Placement(Struct, frozen=True):
    index: int
    """The message's position after the system prompt. What Foveal added has that of the message it precedes."""
    role: str
    state: State
    tokens: int
    """Its size in view, or for a removed message the size it had."""
    handle: str
    why: str


class Explanation(Struct, frozen=True):
    account: Account
    entries: tuple[Placement, ...] = ()

    def __str__(self) -> str:
        account = self.account
        lines = [
            f"{account.tokens:,} of {account.original_tokens:,} tokens in view, for a budget of {account.budget:,}",
            ", ".join(f"{region} {tokens:,}" for region, tokens in account.regions.items()),
        ]
        remarks = {
            f"Cut on this call: {account.cut}": account.cut,
            f"Over the budget by {account.excess:,} tokens that could not be cut": account.excess,
            f"Left out: {', '.join(account.left_out)}": account.left_out,
            f"Fault: {account.fault}": account.fault,
        }
        lines += (remark for remark, applies in remarks.items() if applies)
        for (state, why), group in groupby(self.entries, key=lambda entry: (entry.state, entry.why)):
            run = list(group)
            span = "" if state == "added" else "-".join(dict.fromkeys(str(run[end].index) for end in (0, -1)))
            handles = "..".join(dict.fromkeys(run[end].handle for end in (0, -1) if run[end].handle))
            handles = f" ({handles})" if handles and state != "verbatim" else ""
            lines.append(f"{span:>11}  {state:<9} {sum(entry.tokens for entry in run):>9,}  {why}{handles}")
        return "\n".join(lines)


def entries(turn: Turn, plan: Plan, density: float) -> Iterator[Placement]:
    """Every message and every note, in order."""
    history = turn.history
    notes = sorted(plan.notes, key=lambda note: note.before)[::-1]
    growth: dict[int, int] = {}
    for rewrite in plan.rewrites:
        growth[rewrite.message] = growth.get(rewrite.message, 0) + turn.growth(rewrite)
    shortened = {rewrite.message for rewrite in plan.rewrites if rewrite.shortens}
    abridged = {rewrite.message for rewrite in plan.rewrites if rewrite.loses_nothing}
    for index, entry in enumerate(history):
        while notes and notes[-1].before <= index:
            yield _added(notes.pop(), density)
        state: State = "removed" if not plan.shows(index) else "shortened" if index in shortened else "verbatim"
        why = {"removed": f"cut because {plan.reason or 'the policy chose to'}", "shortened": "too large for its share"}
        kept = "the task" if index < history.opening else "pinned" if index < plan.start else "recent"
        kept = f"{kept}, without padding and repeats" if index in abridged else kept
        handle = max(entry.segments, key=lambda segment: len(segment.text)).handle if entry.segments else ""
        tokens = round(density * (entry.tokens + growth.get(index, 0)))
        yield Placement(index, entry.role, state, tokens, handle, why.get(state, kept))
    yield from (_added(note, density) for note in reversed(notes))


def _added(note: Note, density: float) -> Placement:
    return Placement(note.before, "user", "added", round(density * note.tokens), "", _ADDED[note.kind])
