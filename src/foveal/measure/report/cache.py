"""Cache breaks: calls that paid again for a prefix that the call before had already sent, and why."""

from collections.abc import Iterator

from foveal.measure.replay.sketch import shared_prefix
from foveal.measure.replay.values import Cost
from foveal.measure.report.timeline import CallStep, Timeline
from foveal.measure.report.values import Evidence, Found
from foveal.meter.models import LONG_LIFETIME, model_named

_LEAST_TOKENS, _LEAST_SHARE = 2_048, 0.05  # Caches keep whole blocks, so a little is always sent again.


def mark_cache_breaks(timeline: Timeline) -> list[Found]:
    """Sets `cache_break` on each step that had one, and returns the evidence.

    A model that never read from a cache in this log has none to break, and a cut is meant to break it.
    """
    # In a period, the call before the first is not among the steps.
    reported = [each.call for step in timeline.steps for each in (step, step.previous) if each]
    caching = {call.model for call in reported if call.usage and call.usage.cache_read}
    long_lived = any(call.usage and call.usage.cache_write_long for call in reported)
    found = []
    for step in timeline.steps:
        before, is_planned = step.previous, step.cut == "compaction" or (step.cut and step.call.curated)
        if is_planned or not (step.call.usage and before and before.call.usage and before.call.model in caching):
            continue
        lost = _resent(step, before) - step.usage.cache_read
        if lost >= max(_LEAST_TOKENS, _LEAST_SHARE * step.usage.input):
            kind, step.cache_break = _cause(step, before, long_lived)
            note = f"{lost:,} tokens sent afresh: {step.cache_break}"
            found.append((kind, Evidence(note, _premium(step, lost), (step.number,))))
    return [*found, *_unused(timeline)]


def _unused(timeline: Timeline) -> Iterator[Found]:
    if any(step.usage.cache_read for step in timeline.steps):
        return
    missed = [
        (step.number, _premium(step, tokens))
        for step in timeline.steps
        if step.previous and step.call.usage and step.cached_rate < step.fresh_rate
        if (tokens := _resent(step, step.previous)) >= _LEAST_TOKENS and not _pause(step, step.previous, False)
    ]
    if len(missed) > 1:
        cost = sum((cost for _, cost in missed), Cost())
        note = f"{cost.tokens:,} tokens repeated the call before, at full price"
        yield "cache_unused", Evidence(note, cost, tuple(number for number, _ in missed))


def _resent(step: CallStep, before: CallStep) -> int:
    """The tokens that were old on this call, and that the call before could have cached."""
    track, earlier = step.track, before.usage
    start = before.end if before.track is track else _newest_turn(step)
    old = step.usage.input - sum(track.sizes[start : step.end])
    return min(old, earlier.cache_read + earlier.cache_write if earlier.cache_write else earlier.input)


def _newest_turn(step: CallStep) -> int:
    """The first piece of the last reply in the prompt."""
    messages = step.track.recording.messages
    replies = (at for at in reversed(range(step.call.prompt_end)) if messages[at].role == "assistant")
    return step.track.piece_at(next(replies, step.call.prompt_end))


def _premium(step: CallStep, tokens: int) -> Cost:
    return step.cost(tokens, step.fresh_rate - step.cached_rate)


def _pause(step: CallStep, before: CallStep, long_lived: bool) -> float:
    """The seconds between two calls, if that is longer than the cache lives."""
    now, then = step.call.time, before.call.time
    lifetime = LONG_LIFETIME if long_lived else model_named(step.call.model).cache.lifetime
    return now - then if now is not None and then is not None and now - then > lifetime else 0


def _cause(step: CallStep, before: CallStep, long_lived: bool) -> tuple[str, str]:
    if step.call.model != before.call.model:
        return "cache_broken", "the model changed"
    if pause := _pause(step, before, long_lived):
        return "cache_expired", f"idle for {pause / 60:.0f} min" if pause < 7_200 else f"idle for {pause / 3_600:.0f} h"
    if step.track is not before.track and (change := _change(step, before)):
        return "cache_broken", change
    if step.cut:
        return "cache_broken", "part of the history was cleared"
    if step.track is before.track and _explained_by_reasoning(step, before):
        return "cache_reasoning", "earlier reasoning left the prompt at a new user turn"
    read = step.usage.cache_read
    return "cache_missed", f"only the first {read:,} tokens matched" if read else "nothing matched"


def _explained_by_reasoning(step: CallStep, before: CallStep) -> bool:
    """Reasoning that leaves the prompt spoils the cache from where it stood, and no earlier."""
    track = step.track
    left = range(before.reasoning_from, min(step.reasoning_from, before.end))
    first = next((at for at in left if track.pieces[at].bucket == "reasoning"), None)
    if first is None:
        return False
    return step.usage.input - step.usage.cache_read <= 1.25 * sum(track.sizes[first : step.end]) + _LEAST_TOKENS


def _change(step: CallStep, before: CallStep) -> str:
    new, old = step.track.recording, before.track.recording
    if new.tools != old.tools:
        names, old_names = ([tool.name for tool in each.tools or ()] for each in (new, old))
        is_reordered = names != old_names and sorted(names) == sorted(old_names)
        return "the tools changed order" if is_reordered else "the tools changed"
    sent = [message.parts for message in old.messages[: before.call.prompt_end]]
    shared = shared_prefix(sent, [message.parts for message in new.messages])
    if shared == len(sent):
        return ""
    if old.messages[shared].role == "system":
        return "the system prompt changed"
    return f"the history was edited or rewound at message {shared + 1:,}"
