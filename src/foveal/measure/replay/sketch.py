"""A conversation without its text: the sizes, times and quotes from which its bill can be simulated."""

from collections.abc import Sequence, Set
from itertools import accumulate
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.hindsight import Quote
from foveal.meter.models import LONG_LIFETIME, SHORT_LIFETIME, model_named
from foveal.wire.formats import DIALECTS


class Caching(Struct, frozen=True):
    """What the provider's cache did on a call, by the log's usage."""

    read: int
    lost: int
    """Tokens that repeated the last prompt, and were not read."""
    unmarked: int
    """Those at the end that the client did not ask to have cached."""
    has_expired: bool


class SizedCall(Struct, frozen=True):
    recorded: RecordedCall
    tokens: int
    """The prompt as the client built it, in the model's tokens."""
    shared: int
    """How many of them repeat the last prompt."""
    pause: float
    """Seconds until the next call. Infinite if the user never came back."""
    is_users: bool
    """The user has spoken since the last call."""
    caching: Caching | None
    quotes: Sequence[Quote] = ()


class Sketch(Struct, frozen=True):
    calls: list[SizedCall]
    totals: list[int]
    """The tokens that stand before each message, and last those of them all."""
    results: list[int]
    """Which messages are tool results."""
    spoken: Set[int]
    """Which hold the user's words or the model's."""
    opening: int
    """How many messages come before the first reply."""
    head: int
    """The tokens of those, with the tools and whatever the log omits. No cut takes them."""
    client: str
    lifetime: int | None
    """The cache's, in seconds, where the log shows that it is not the model's default."""
    lacks_markers: bool
    """The client did not ask for caching, in a format where Foveal would have."""
    has_quotes: bool = False

    def quoting(self, quotes: Sequence[Sequence[Quote]]) -> "Sketch":
        """With what each call's reply quoted."""
        calls = [replace(call, quotes=each) for call, each in zip(self.calls, quotes, strict=True)]
        return replace(self, calls=calls, has_quotes=True)

    def size(self, message: int) -> int:
        return self.totals[message + 1] - self.totals[message]


def sketch_of(
    recording: Recording,
    prompts: Sequence[int],
    sizes: Sequence[int],
    spoken: Set[int],
    *,
    is_continued: bool,
) -> Sketch:
    """`prompts` are each call's, and `sizes` each message's. Another recording may continue this one."""
    calls, messages, totals = recording.calls, recording.messages, list(accumulate(sizes, initial=0))
    usages = [call.usage for call in calls if call.usage and not call.curated]
    is_cached = any(usage.cache_read or usage.cache_write for usage in usages)
    is_long = any(usage.cache_write_long for usage in usages)
    # With no model named, the usual lifetime is the best guess.
    lifetime = LONG_LIFETIME if is_long else None if calls[0].model else SHORT_LIFETIME
    reply = messages[calls[-1].prompt_end : calls[-1].reply_end]
    is_finished = is_continued or (bool(recording.agent) and not any(message.calls for message in reply))
    sized: list[SizedCall] = []
    for call, tokens, pause in zip(calls, prompts, _pauses(calls, is_finished), strict=True):
        before = sized[-1] if sized else None
        shared = min(tokens, before.tokens) if before and _same_head(before.recorded, call) else 0
        is_users = not spoken.isdisjoint(range(before.recorded.prompt_end if before else 0, call.prompt_end))
        # Without markers Claude caches nothing. Of other models, a log may just not say what was cached.
        is_told = is_cached or model_named(call.model).needs_markers
        caching = _caching(call, tokens, shared, before.pause if before else 0, lifetime) if is_told else None
        sized.append(SizedCall(call, tokens, shared, pause, is_users, caching))
    roles = [message.role for message in messages]
    opening = min(calls[0].prompt_end, roles.index("assistant") if "assistant" in roles else len(roles))
    return Sketch(
        calls=sized,
        totals=totals,
        results=[at for at, role in enumerate(roles) if role == "tool"],
        spoken={*spoken, *(at for at, role in enumerate(roles) if role == "assistant")},
        opening=opening,
        head=max(0, prompts[0] - totals[calls[0].prompt_end] + totals[opening]),
        client=recording.client,
        lifetime=lifetime,
        lacks_markers=not (is_cached or DIALECTS[recording.api].caches_unasked),
    )


def continued(recordings: Sequence[Recording]) -> list[bool]:
    """For each, whether its agent went straight on in another, as after a compaction or a rewind."""
    compacted = {each.compacted_from for each in recordings}
    latest: dict[str, float] = {}
    for each in recordings:
        latest[each.agent] = max(latest.get(each.agent, 0), each.calls[-1].time or 0)
    return [each.name in compacted or (each.calls[-1].time or 0) < latest[each.agent] for each in recordings]


def shared_prefix(one: Sequence[object], other: Sequence[object]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _pauses(calls: Sequence[RecordedCall], is_finished: bool) -> list[float]:
    """A call with no time follows at once, and none runs back."""
    now = next((call.time for call in calls if call.time is not None), 0.0)
    pauses = []
    for call in calls[1:]:
        pauses.append(max(0, (call.time or now) - now))
        now += pauses[-1]
    return [*pauses, 0 if is_finished else inf]


def _same_head(one: RecordedCall, other: RecordedCall) -> bool:
    return (one.model, one.system, one.tools) == (other.model, other.system, other.tools)


def _caching(call: RecordedCall, tokens: int, shared: int, idle: float, lifetime: int | None) -> Caching | None:
    if not (usage := call.usage) or not usage.input or call.curated:
        return None
    model, scale = model_named(call.model), tokens / usage.input
    read = round(scale * usage.cache_read)
    unmarked = round(scale * (usage.input - usage.cache_read - usage.cache_write)) if model.needs_markers else 0
    return Caching(read, max(0, shared - read), unmarked, idle >= (lifetime or model.cache.lifetime))
