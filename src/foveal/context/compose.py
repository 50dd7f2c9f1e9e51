"""Writing the request that a decision describes. The caller's own items go out wherever they are unchanged."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import TypeAlias

from foveal.context import deferral
from foveal.context.conversation import Conversation
from foveal.context.journal import Decision
from foveal.curate.plan import Note, Plan, Rewrite
from foveal.curate.turn import voided
from foveal.wire.codec import Unit
from foveal.wire.dialect import Edit, Marks
from foveal.wire.fields import plain
from foveal.wire.model import Json, Tool

_LEAST_CACHED = 1_024
_BRIDGE = "I have the results."
"""Said for the model between a result and a note. Inside the result, the note would pass for a tool's output."""
_Place: TypeAlias = int | Note | list[Json]
"""A message of the history, a note, or the stand-ins for messages that were removed."""


def compose(conversation: Conversation, decision: Decision, own: Sequence[Tool], state: deferral.Loaded) -> Json:
    dialect, body, plan, history = conversation.dialect, dict(conversation.body), decision.plan, conversation.history
    opening = conversation.opening
    if repairs := conversation.preamble.repairs:
        prompt, opening, tools = plain(repairs)
        body |= {dialect.system_key(body): prompt} if prompt else {}
        body = dialect.with_tools(body, tools) if tools else body
    layout = _layout(conversation, plan)
    shown = {at: conversation.units[at] for at in plan.kept}
    shown.update(enumerate(conversation.units.between(plan.start), plan.start))
    shown.update(_changed_units(conversation, decision, state))
    # What a provider's summary replaced goes out as it came, unless the provider has never been sent it so.
    head = [*opening, *([tuple(conversation.ignored)] if conversation.ignored and not decision.record.cuts else [])]
    units = [*head, *[shown[at] if isinstance(at, int) else _written(conversation, plan, at) for at in layout]]
    if history.numbered and (plan.start or plan.rewrites):
        units = dialect.without_dangling(units)
    definitions = [plain(dialect.write_tool(tool)) for tool in own]
    if state.hidden:
        body = dialect.with_tools(body, deferral.tool_list(conversation, state, definitions))
    elif definitions:
        body = dialect.with_tools(body, [*dialect.tools_in(body), *definitions])
    if own or decision.record.cuts:
        dialect.place_markers(body, units, _marks(conversation, decision, layout, len(head)))
    if decision.record.takes_turns and (plan.start or plan.notes):
        units[len(head) :] = _taking_turns(conversation, layout, units[len(head) :])
    items = [item for unit in units for item in unit]
    if isinstance(body[dialect.list_field], list | tuple) or items != dialect.items(body):
        body[dialect.list_field] = items
    return body


def _layout(conversation: Conversation, plan: Plan) -> Sequence[_Place]:
    history = conversation.history
    if not (plan.start or plan.notes):
        return range(len(history))
    layout: list[_Place] = [*plan.layout(len(history))]
    removed = [entry for entry in history.numbered if not plan.shows(entry.index)]
    for following, run in groupby(removed, lambda e: next((at for at in plan.kept if at > e.index), plan.start)):
        at = layout.index(following) if following in layout else len(layout)
        layout.insert(at, [block for entry in run for block in entry.traits.stand_ins])
    messages = [history.entries[at].message if isinstance(at, int) else None for at in layout]
    return [layout[at] for at in conversation.dialect.arrange(messages)]


def _written(conversation: Conversation, plan: Plan, place: Note | list[Json]) -> Unit:
    dialect = conversation.dialect
    if not isinstance(place, Note):
        return dialect.write_note(plain(place))
    return dialect.guarding(
        dialect.write_note(place.text), conversation.units.between(0, min(place.before, plan.start))
    )


def _changed_units(conversation: Conversation, decision: Decision, state: deferral.Loaded) -> dict[int, Unit]:
    dialect, plan, parsed = conversation.dialect, decision.plan, conversation.known.parsed
    rewrites: defaultdict[int, list[Rewrite]] = defaultdict(list)
    for rewrite in plan.rewrites:
        rewrites[rewrite.message].append(rewrite)
    stripped = {entry.index for entry in voided(conversation.history, plan, decision.record.unbound)}
    repaired = {at for at in plan.shown(len(parsed)) if parsed[at].is_repaired}
    found = state.found if deferral.loads_natively(conversation) else {}
    changed = {
        at: plain(parsed[at].message.items) for at in {*rewrites, *stripped, *repaired, *(at for at, _ in found)}
    }
    for at in stripped:
        changed[at] = dialect.without_reasoning(changed[at])
    for at, each in rewrites.items():
        # Later parts first, so that positions hold; within a part, its new text before anything appended.
        for rewrite in sorted(each, key=lambda rewrite: (-rewrite.part, rewrite.appends)):
            changed[at] = dialect.edit(changed[at], Edit(rewrite.part, rewrite.text, rewrite.replaces))
    for (at, call_id), names in found.items():
        by_name = {tool.name: tool for tool in conversation.preamble.tools}
        changed[at] = dialect.loading(changed[at], call_id, [by_name[name] for name in names])
    return changed


def _marks(conversation: Conversation, decision: Decision, layout: Sequence[_Place], first: int) -> Marks:
    """Carries a removed marker to the ledger, caches a client that set none, and lets the task outlive the next cut."""
    plan, history = decision.plan, conversation.history
    lost = [marker for at, marker in conversation.known.markers if not plan.shows(at)]
    notes, task = enumerate(layout if lost else (), first), history.opening - 1
    is_uncached = not conversation.markers and decision.record.counted >= _LEAST_CACHED
    return Marks(
        carried=[(at, lost[-1]) for at, each in notes if isinstance(each, Note) and each.before == plan.start][-1:],
        task=first + layout.index(task) if plan.start and task in layout else None,
        end=max(0, first + len(layout) - 1 - (len(history) - history.prefill)) if is_uncached else None,
        model=conversation.model.name,
    )


def _taking_turns(conversation: Conversation, layout: Sequence[_Place], units: Sequence[Unit]) -> list[Unit]:
    """The view for a server that wants roles to alternate. Only where Foveal made two messages meet is it changed."""
    dialect, entries = conversation.dialect, conversation.history.entries
    joined: list[Unit] = []
    last: _Place = -1
    last_role = ""
    for place, unit in zip(layout, units, strict=True):
        role = entries[place].role if isinstance(place, int) else "user"
        is_seam = role == "user" and not (isinstance(last, int) and place == last + 1)
        if is_seam and last_role == "user" and (both := dialect.joined(joined[-1], unit)):
            joined[-1] = both
        elif is_seam and last_role == "tool":
            joined += [dialect.write_note(_BRIDGE, "assistant"), unit]
        else:
            joined.append(unit)
        last, last_role = place, role
    return joined
