"""Writing the request that a decision describes. The caller's own items go out wherever they are unchanged."""

from collections import defaultdict
from collections.abc import Sequence

from foveal.context import deferral
from foveal.context.conversation import Conversation
from foveal.context.journal import Decision
from foveal.curate.plan import Note, Rewrite
from foveal.curate.turn import voided
from foveal.wire.dialect import Edit
from foveal.wire.fields import plain
from foveal.wire.markers import EPHEMERAL, MARKER_LIMIT, count_markers, marked, markers_in, takes_automatic_marker
from foveal.wire.messages import arrange
from foveal.wire.model import Json, Tool
from foveal.wire.units import Unit

_LEAST_CACHED = 1_024


def compose(conversation: Conversation, decision: Decision, own: Sequence[Tool], state: deferral.Loaded) -> Json:
    dialect, body = conversation.dialect, dict(conversation.body)
    opening = conversation.opening
    if repairs := conversation.preamble.repairs:
        prompt, opening, tools = plain(repairs)
        body |= {name: value for name, value in ((dialect.system_field, prompt), ("tools", tools)) if value}
    layout = decision.plan.layout(len(conversation.history))
    if dialect.api == "messages" and (decision.plan.start or decision.plan.notes):
        roles = [conversation.history.entries[at].role if isinstance(at, int) else "user" for at in layout]
        layout = [layout[at] for at in arrange(roles)]
    shown = {at: conversation.units[at] for at in decision.plan.kept}
    shown.update(enumerate(conversation.units.between(decision.plan.start), decision.plan.start))
    shown.update(_changed_units(conversation, decision, state))
    units = [shown[at] if isinstance(at, int) else ({"role": "user", "content": at.text},) for at in layout]
    definitions = [plain(dialect.write_tool(tool)) for tool in own]
    if state.hidden:
        body["tools"] = deferral.tool_list(conversation, state, definitions)
    elif definitions:
        body["tools"] = [*(body.get("tools") or ()), *definitions]
    if own or decision.step.cuts:
        _place_markers(conversation, decision, body, layout, units)
    items = [item for unit in (*opening, *units) for item in unit]
    if isinstance(body[dialect.list_field], list | tuple) or items != dialect.items(body):
        body[dialect.list_field] = items
    return body


def _changed_units(conversation: Conversation, decision: Decision, state: deferral.Loaded) -> dict[int, Unit]:
    dialect, plan, readings = conversation.dialect, decision.plan, conversation.thread.readings
    rewrites: defaultdict[int, list[Rewrite]] = defaultdict(list)
    for rewrite in plan.rewrites:
        rewrites[rewrite.message].append(rewrite)
    stripped = {entry.index for entry in voided(conversation.history, plan, decision.step.unbound)}
    repaired = {at for at in plan.shown(len(readings)) if readings[at].is_repaired}
    found = state.found if deferral.loads_natively(conversation) else {}
    changed = {
        at: plain(readings[at].message.items) for at in {*rewrites, *stripped, *repaired, *(at for at, _ in found)}
    }
    for at in stripped:
        changed[at] = dialect.without_reasoning(changed[at])
    for at, each in rewrites.items():
        # Later parts first, so that positions hold; within a part, its new text before anything appended.
        for rewrite in sorted(each, key=lambda rewrite: (-rewrite.part, rewrite.appends)):
            changed[at] = dialect.edit(changed[at], Edit(rewrite.part, rewrite.text, rewrite.replaces))
    for (at, call_id), names in found.items():
        changed[at] = deferral.loading(conversation, changed[at], call_id, names)
    return changed


def _place_markers(
    conversation: Conversation, decision: Decision, body: Json, layout: Sequence[int | Note], units: list[Unit]
) -> None:
    """Carries a removed marker to the ledger, caches a client that set none, and lets the task outlive the next cut."""
    dialect, plan, history = conversation.dialect, decision.plan, conversation.history
    wanted: list[tuple[int, Json | None]] = []
    if lost := [marker for at, marker in conversation.thread.markers if not plan.shows(at)]:
        ledgers = [at for at, each in enumerate(layout) if isinstance(each, Note) and each.before == plan.start]
        wanted += [(at, lost[-1]) for at in ledgers[-1:]]
    if dialect.api == "messages":
        if not conversation.markers and not body.get("cache_control") and decision.step.counted >= _LEAST_CACHED:
            if takes_automatic_marker(body):
                body["cache_control"] = dict(EPHEMERAL)
            else:
                wanted.append((len(units) - 1, EPHEMERAL))
        if plan.start and history.opening - 1 in layout:
            wanted.append((layout.index(history.opening - 1), None))
    for at, marker in wanted:
        items = [item for unit in (*conversation.opening, *units) for item in unit]
        if units[at] and count_markers(body, items, dialect) < MARKER_LIMIT:
            # Longer lifetimes must come first, so a marker of our own lives as long as the next one does.
            later = markers_in([*(item for unit in units[at:] for item in unit), body], dialect.marker_key)
            units[at] = (*units[at][:-1], marked(units[at][-1], marker or next(later, EPHEMERAL), dialect))
