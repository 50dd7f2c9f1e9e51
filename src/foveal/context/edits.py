"""Clients that edit their own history, as those do that clear old results or drop old messages.

An edit changes the key of every later message, so the decisions stored under those keys are out of reach. A cut is
therefore also anchored to the model's newest tool calls, which such clients leave alone. Other conversations may make
the same calls, so an anchor holds only where the cut was, unless the caller's id proves whose it is.
"""

from bisect import bisect_left
from difflib import SequenceMatcher
from itertools import pairwise

from msgspec.structs import replace

from foveal.context.conversation import Conversation
from foveal.context.journal import Decision, Journal
from foveal.context.records import Anchor, Lineage, Record
from foveal.curate.entry import Entry
from foveal.curate.history import History
from foveal.store.vault import Place, Vault
from foveal.wire.model import Role


def anchor(vault: Vault, conversation: Conversation, record: Record) -> None:
    if not conversation.id_given:
        record = replace(record, pieces=(), lineage=Lineage(label=record.lineage.label))
    outline = [(entry.role, _short(entry)) for entry in conversation.history]
    for place in _places(conversation, 0)[-1:]:
        vault.write(place, Anchor(record, outline))


def anchored(vault: Vault, journal: Journal, conversation: Conversation, start: int) -> Decision | None:
    """The decision from before the client's edit, if one reaches past message `start`."""
    found = vault.fetch(places := _places(conversation, start))
    place = next((place for place in reversed(places) if place.key in found), None)
    held = place and place.open(found[place.key], Anchor)
    old = held and journal.with_texts(conversation.scope, held.record)
    return _carried_over(old, held.messages, conversation.history) if held and old else None


def _places(conversation: Conversation, start: int) -> list[Place]:
    """One for each reply with a call from `start` on, oldest first."""
    history = conversation.history
    replies = [history[0], *(entry for entry in history if entry.traits.opens)]
    whose = f"{conversation.id_given} {conversation.preamble.wording} {history[0].secret.hex()}"
    pairs = ((one.digest + two.digest).hex() for one, two in pairwise(replies) if two.index >= start)
    return [Place.named(conversation.scope, f"anchor {whose} {pair}") for pair in pairs]


def _carried_over(old: Decision, before: list[tuple[Role, str]], history: History) -> Decision | None:
    """None if the user's own words have changed in what was cut, which is no pruning."""
    while len(before) > 1 and before[-1][0] == "system":  # A closing reminder moves to the end of each new request.
        before = before[:-1]
    matcher = SequenceMatcher(None, [digest for _, digest in before], [*map(_short, history)], autojunk=False)
    same = {a + n: b + n for a, b, size in matcher.get_matching_blocks() for n in range(size)}
    places = dict(same)
    for kind, a, a_end, b, b_end in matcher.get_opcodes():
        roles = [entry.role for entry in history.entries[b:b_end]] if kind in ("replace", "insert") else []
        if "user" in roles and a < old.plan.start and b_end < len(history):
            return None
        if [role for role, _ in before[a:a_end]] == roles[: a_end - a]:
            places |= dict(zip(range(a, a_end), range(b, b_end), strict=False))
    known = sorted(places)
    length = places[known[-1]] + 1

    def moved(index: int) -> int:
        return index and (places[known[at]] if (at := bisect_left(known, index)) < len(known) else length)

    plan, record, start = old.plan, old.record, moved(old.plan.start)
    # A pointer may lead to what the client has taken out, so from the first edit on, results go whole again.
    edited = next((at for at in plan.shown(len(before)) if at not in same), len(before))
    rewrites = [each for each in plan.rewrites if not each.loses_nothing or each.message < edited]
    plan = replace(
        plan,
        start=start,
        kept=tuple(sorted({*history.standing(start), *(places[at] for at in plan.kept if at in places)})),
        notes=tuple(replace(note, before=moved(note.before)) for note in plan.notes),
        rewrites=tuple(replace(each, message=same[each.message]) for each in rewrites if each.message in same),
    )
    record = replace(record, length=length, cut_at=moved(record.cut_at), unbound=moved(record.unbound))
    record = replace(record, is_cut=False, quotes_more=True)
    return replace(old, record=record, plan=plan, written=None, is_carried=True)


def _short(entry: Entry) -> str:
    return entry.digest[:6].hex()
