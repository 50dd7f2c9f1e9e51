"""From the last call's decision to this one's: the policy's plan, and what the engine adds to any plan."""

from msgspec.structs import replace

from foveal.context import deferral, toolbox
from foveal.context.draft import Draft
from foveal.context.faults import BrokenRuleError, check
from foveal.context.journal import Decision
from foveal.context.lineage import is_opening, is_young
from foveal.context.records import Pins, Record, Toolset
from foveal.curate.history import History
from foveal.curate.images import within_image_limits
from foveal.curate.pins import replaced
from foveal.curate.plan import Note, Plan
from foveal.curate.policies import wants_summary
from foveal.curate.regions import room_for_config
from foveal.curate.turn import Turn, check_plan
from foveal.meter.media import image_limits
from foveal.sources.base import Briefing, brief_all

_NOTE_FRAME = 8  # Tokens.
_LEAST_FOR_MESSAGES = 0.15
"""When tools leave less of the budget than this, the budget requires that they be deferred."""


def decide(last: Draft, pins: Pins, now: float) -> Decision:
    """The decision for a request. It is `last.decision` itself while that still serves.

    Raises `BrokenRuleError` if no view that the policy offers is valid.
    """
    old, conversation = last.decision, last.conversation
    if old.is_anothers and old.record.quotes_more:
        return _checked(_cut_again(last, pins), pins, now)
    if conversation.dialect.repeats_a_request(conversation.body) and not (old.is_anothers and pins != old.pins):
        return old
    if last.is_decided and is_opening(conversation.history, old):  # Settings and sources may have changed since.
        anew = replace(restarted(old).record, unbound=old.record.unbound, cuts=0)
        return _checked(last.under(Decision(anew)), pins, now)
    if last.wants_all and (old.plan.start or old.plan.shortens_more_than(Plan())):
        return _checked(_afresh(last), pins, now)
    is_settled = last.is_decided and pins == old.pins and last.withholds == old.record.withholds
    fits = is_settled and last.tokens <= last.budget and _with_images_that_fit(last, last.turn, old.plan) is old.plan
    if fits and _current(last, pins) == old.plan:
        return old
    new = _checked(last, pins, now)
    return old if is_settled and (new.plan, new.toolset) == (old.plan, old.toolset) else new


def restarted(last: Decision) -> Decision:
    """What a conversation keeps when its plan no longer applies, as after the provider has summarised it."""
    kept = ("gauge", "window", "limit", "most_bytes", "most_images", "takes_turns", "cuts", "lineage")
    return Decision(Record(**{name: getattr(last.record, name) for name in kept}), toolset=last.toolset, pins=last.pins)


def _checked(last: Draft, pins: Pins, now: float) -> Decision:
    old, history = last.decision, last.conversation.history
    new = _next(last, pins, now)
    # New messages alone break a view only if one is the late result of a call that was removed.
    is_late = old.plan.start and not all(old.plan.shows(at) for at in history.calls_answered(old.record.length))
    if new.plan.has_the_shape_of(old.plan) and new.toolset is old.toolset and not (is_late or old.is_carried):
        return new
    try:
        check(last.under(new))
    except BrokenRuleError:
        if not old.plan.start or new.plan.start != old.plan.start:
            raise
        check(last.under(new := _next(_afresh(last), pins, now)))
    return new


def _afresh(last: Draft) -> Draft:
    """The conversation with its plan given up, and with it all reasoning that was bound to that."""
    anew = restarted(last.decision)
    unbound = len(last.conversation.history) if last.turn.strips_reasoning else 0
    return last.under(replace(anew, record=replace(anew.record, unbound=unbound)))


def _cut_again(last: Draft, pins: Pins) -> Draft:
    """The last cut, made again from this request's own messages. Cutting now instead would do so on every call."""
    history, old = last.conversation.history, last.decision
    unbound = len(history) if last.turn.strips_reasoning else 0
    record = replace(old.record, quotes_more=False, unbound=unbound)
    bare = last.under(replace(old, record=record, plan=Plan(), pins=pins, is_carried=True))
    bare = bare if old.toolset.own else bare.with_toolset(_toolset(bare))
    if bare.tokens <= bare.budget or last.options.is_baseline or not old.plan.start:
        return last.under(replace(_afresh(bare).decision, written=old.written))
    then = History(history.entries[: record.cut_at], history, record.cut_at)
    turn = replace(bare.turn, history=then, sent=then.unanswered, is_cut_asked=True, summary=None, summarise=None)
    return last.under(replace(bare.decision, plan=last.options.policy(turn)))


def _next(last: Draft, pins: Pins, now: float) -> Decision:
    before, history, prompt = last.decision, last.conversation.history, last.conversation.preamble.fingerprint
    was, length = before.record, len(history)
    if (current := _current(last, pins)) is not before.plan:
        shown_pins = pins if _drops_a_pin(before.pins, pins) else before.pins
        last = last.under(replace(before, plan=current, pins=shown_pins))
    draft = last.with_toolset(_toolset(last)) if _may_declare_at_once(last) else last
    plan, turn, left_out = _planned(draft, pins, now)
    is_cut = not plan.extends(before.plan, turn.sent)
    # The tool list heads the cache and binds all reasoning, so it changes only when a cut is due anyway.
    if (is_cut or plan.shortens_more_than(before.plan)) and (toolset := _toolset(last)) != draft.decision.toolset:
        draft, is_cut = last.with_toolset(toolset), turn.sent > 0
        plan, turn, left_out = _planned(draft, pins, now)
        plan = replace(plan, reason=plan.reason or "the tool list changed")
    if not is_cut and was.length and draft.withholds != was.withholds:
        plan, is_cut = replace(plan, reason="the tool list changed"), True
    toolset = draft.decision.toolset
    starts_over = is_cut or plan.start != before.plan.start or toolset.defers != before.toolset.defers
    # If the client does the same on its next call, a summary of this history could not be used.
    is_edited = before.is_carried or was.is_fallback or (before.is_anothers and was.prompt != prompt)
    record = replace(
        was if last.is_same_model else replace(was, gauge=last.gauge, window=0, limit=0),
        at=now,
        length=length,
        prompt=prompt,
        has_fallback=history[-1].role in ("assistant", "system") or was.is_fallback or plan is not before.plan,
        is_fallback=False,
        is_cut=is_cut,
        cuts=was.cuts + (is_cut and not (_drops_a_pin(before.pins, pins) and plan.extends(current, turn.sent))),
        cut_at=length if starts_over else was.cut_at,
        unbound=length if is_cut and turn.strips_reasoning else was.unbound,
        counted=turn.size(plan),
        # What has been sent keeps its form until the next cut.
        takes_turns=was.takes_turns or (last.wants_turns and (is_cut or not before.plan.notes)),
        withholds=draft.withholds,
        wants_summary=not (starts_over or is_edited) and wants_summary(last.options.policy, turn, plan),
        left_out=was.left_out if left_out is None else left_out,
    )
    if is_cut and not plan.reason:
        plan = replace(plan, reason="the policy chose to")
    decision = Decision(record, plan, toolset, pins, before.written)
    return _with_its_tools(last.under(decision), turn.sent) if is_cut or toolset.defers else decision


def _current(draft: Draft, pins: Pins) -> Plan:
    """The last plan, without what the caller no longer passes: dropped pins, erased notes, another's sources."""
    plan = _without_erased(draft, draft.decision.plan)
    if _may_have_other_sources(draft) and not draft.options.is_baseline:
        before = next((note.before for note in plan.notes if note.kind == "config"), 0)
        text = _briefing(draft, room_for_config(draft.turn)).text
        config = [Note(before, text, "config")] if text else []
        if config != [note for note in plan.notes if note.kind == "config"]:
            notes = (*config, *(note for note in plan.notes if note.kind != "config"))
            plan = replace(plan, notes=notes, reason="the sources had changed")
    if _drops_a_pin(draft.decision.pins, pins):
        plan = replace(
            replaced(replace(draft.turn, pins=draft.options.with_pins(pins.pins)), plan), reason="a pin was dropped"
        )
    return plan


def _may_have_other_sources(draft: Draft) -> bool:
    old, conversation = draft.decision, draft.conversation
    if not old.is_anothers:
        return False
    is_alike = old.record.owner == conversation.owner and not old.is_carried
    return not is_alike or is_young(conversation.history, old.record.length)


def _drops_a_pin(old: Pins, new: Pins) -> bool:
    return not set(old.pins) <= set(new.pins)


def _without_erased(draft: Draft, plan: Plan) -> Plan:
    if not draft.options.erasable:
        return plan
    texts = [draft.options.without_erased(note.text, draft.conversation.scope) for note in plan.notes]
    if texts == [note.text for note in plan.notes]:
        return plan
    notes = tuple(replace(note, text=text) for note, text in zip(plan.notes, texts, strict=True) if text.strip())
    return replace(plan, notes=notes, reason="a note was erased")


def _with_its_tools(draft: Draft, sent: int) -> Decision:
    """The decision measured again, since which tools are loaded depends on the plan."""
    record, plan = replace(draft.decision.record, counted=draft.counted), draft.decision.plan
    if not record.is_cut and _loads_a_tool(draft, sent):
        record = replace(record, is_cut=True, cuts=record.cuts + 1)
        plan = replace(plan, reason="a deferred tool was loaded")
    return replace(draft.decision, record=record, plan=plan)


def _planned(draft: Draft, pins: Pins, now: float) -> tuple[Plan, Turn, tuple[str, ...] | None]:
    """The policy's plan, what it was given, and what the sources left out if it asked them."""
    left_out: tuple[str, ...] | None = None

    def brief(room: int) -> str:
        nonlocal left_out
        briefing = _briefing(draft, room)
        left_out = briefing.left_out
        return briefing.text

    record, every = draft.decision.record, draft.options.with_pins(pins.pins)
    is_retry = record.length == len(draft.conversation.history)
    turn = replace(
        draft.turn,
        warm=is_retry or not record.length or now - record.at < draft.cache.lifetime,
        pins=every,
        new_pins=tuple(pin for pin in every if not record.length or pin not in draft.turn.pins),
        brief=brief if draft.options.sources else None,
    )
    plan = _with_images_that_fit(draft, turn, draft.options.policy(turn))
    if plan is not turn.plan:
        plan = _without_erased(draft, plan)
        check_plan(plan, turn)
    return plan, turn, left_out


def _with_images_that_fit(draft: Draft, turn: Turn, plan: Plan) -> Plan:
    if draft.options.is_baseline or not turn.history.of_kind("media"):
        return plan
    return within_image_limits(
        turn, plan, image_limits(draft.conversation.model.name, draft.decision.record.most_images)
    )


def _briefing(draft: Draft, room: int) -> Briefing:
    said = [segment.text for segment in draft.conversation.history.of_kind("user")]
    task = "\n".join(dict.fromkeys(said[:1] + said[-1:]))
    return brief_all(draft.options.sources, task, draft.caller(room - _NOTE_FRAME))


def _may_declare_at_once(last: Draft) -> bool:
    """On first meeting a conversation, unless a new tool list would void reasoning that is already there."""
    conversation = last.conversation
    if last.decision.record.length:
        return False
    return not (conversation.model.binds_reasoning and any(entry.sealed for entry in conversation.history))


def _toolset(draft: Draft) -> Toolset:
    options, conversation, current = draft.options, draft.conversation, draft.decision.toolset
    wants_tools = conversation.preamble.has_tools or options.source_tools
    if options.is_baseline or not wants_tools or not conversation.dialect.leaves_tool_choice_free(conversation.body):
        return current
    turn, tools = draft.turn, draft.client_tool_tokens
    others = conversation.preamble.system_tokens + turn.history.tokens(0, turn.history.opening)
    is_over_share = tools > turn.share(options.shares.tools)
    must_defer = is_over_share and (options.caps or others + tools > turn.share(1 - _LEAST_FOR_MESSAGES))
    extra = [tool.definition for tool in options.source_tools.values()]
    plain = toolbox.toolset_for(conversation, extra, defers=False)
    is_pressed = options.caps or draft.counted_whole > turn.budget
    if not (options.defer_tools or current.defers or (must_defer and is_pressed)):
        return plain
    deferring = toolbox.toolset_for(conversation, extra, defers=True)
    return min(plain, deferring, key=lambda toolset: draft.with_toolset(toolset).tool_tokens)


def _loads_a_tool(draft: Draft, sent: int) -> bool:
    """Whether a search among the new messages lengthens the tool list."""
    found = draft.loaded.found
    if not found or deferral.loads_natively(draft.conversation):
        return False
    known = {name for (index, _), names in found.items() if index < sent for name in names}
    return any(name not in known for names in found.values() for name in names)
