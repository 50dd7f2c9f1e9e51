"""What a call was billed, from the many ways in which logs count it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from msgspec.structs import astuple, replace

from foveal.logs.decoding import as_object
from foveal.logs.recording import RecordedCall, Recording, Tier
from foveal.wire.dialect import tokens_in
from foveal.wire.fields import FieldError
from foveal.wire.formats import read_usage
from foveal.wire.model import Json, Reasoning, Usage

_MOST_TOKENS = 10**12
_TIERS: dict[str, Tier] = {"fast": "fast", "priority": "priority", "flex": "flex", "batch": "batch"}
_ROUNDS_APART = {"advisor_message": "advisor", "compaction": "compaction"}
_LEAST_FALL_SHARE, _LEAST_FALL_TOKENS = 0.05, 2_000
_CHARACTERS_IN_TOKEN = 3


def counts_in(report: Json, *names: str, reasoning: str = "") -> Usage:
    """`names` are the report's fields for those of `Usage`, in order. A dot leads into an object.

    A count may be absent or null: clients in JavaScript write null for one that the server did not give.
    """
    counts = [_count_in(report, name) for name in names]
    return replace(Usage(*counts), reasoning=_count_in(report, reasoning) if reasoning else 0)


def _count_in(report: Json, name: str) -> int:
    if type(value := report.get(name)) is int:
        return value
    if "." in name:
        outer, _, rest = name.partition(".")
        return _count_in(as_object(report.get(outer)), rest)
    if isinstance(value, bool | list | dict):
        raise FieldError(name, f"must be a number, but is {str(value)[:40]}")
    return tokens_in(report, name)


def reported(usage: Usage | None) -> Usage | None:
    """None in place of zeros, which servers that do not count write. No real call is free."""
    check_counts(astuple(usage) if usage else ())
    return usage if usage and (usage.input or usage.output) else None


def check_counts(counts: Sequence[int]) -> None:
    if counts and (min(counts) < 0 or max(counts) >= _MOST_TOKENS):
        raise FieldError("A count of tokens", f"is negative, or {_MOST_TOKENS:,} or more")


def inclusive(
    counts: Usage, total: int = 0, *, cache_apart: bool = False, reasoning_apart: bool = False
) -> Usage | None:
    """Usage whose input includes the cache and whose output includes the reasoning, from counts that may not.

    Most clients have changed their convention, or pass on whichever the provider has. The log's own total settles it,
    and failing that the flags do. Either way, a part that is larger than its whole must have been counted apart.
    """
    check_counts(astuple(counts))
    cached, thought = counts.cache_read + counts.cache_write, counts.reasoning
    inputs = [counts.input + cached * apart for apart in (cache_apart, not cache_apart)]
    outputs = [counts.output + thought * apart for apart in (reasoning_apart, not reasoning_apart)]
    possible = [pair for pair in product(inputs, outputs) if pair[0] >= cached and pair[1] >= thought]
    tokens_in, tokens_out = next((pair for pair in possible if sum(pair) == total), possible[0])
    return reported(replace(counts, input=tokens_in, output=tokens_out))


def tier_of(*reports: Json) -> Tier:
    """From a usage report, a response or a client's settings."""
    named = (report.get(field) for report in reports for field in ("speed", "service_tier"))
    return next((_TIERS[name] for name in named if isinstance(name, str) and name in _TIERS), "")


class _CallInRounds(RecordedCall, frozen=True):
    """One request that was billed as several calls. The builder splits it, once it knows the call's place."""

    rounds: tuple[tuple[str, str, Usage], ...] = ()
    """Who made each one (empty for the agent itself), with what model, and its usage."""


def billed(call: RecordedCall, report: Json, response: Json | None = None) -> RecordedCall:
    """The call with a provider's usage report, if that counts anything."""
    if not (usage := reported(read_usage(report))) and not report.get("iterations"):
        return call
    call = replace(call, usage=usage or call.usage, tier=tier_of(report, response or {}))
    listed = report.get("iterations")
    if not isinstance(listed, list) or len(listed) < 1 + bool(usage):
        return call
    rounds = tuple(
        (_ROUNDS_APART.get(str(each.get("type")), ""), str(each.get("model") or ""), spent)
        for each in listed
        if isinstance(each, dict) and (spent := reported(read_usage(each)))
    )
    return replace(_CallInRounds(*astuple(call)), rounds=rounds)


def split_rounds(recording: Recording) -> list[Recording]:
    """The recording with a call for each round. An advisor or a compaction has another prompt, so those go apart."""
    if _CallInRounds not in map(type, recording.calls):
        return [recording]
    by_agent: dict[str, list[RecordedCall]] = {"": []}
    for call in recording.calls:
        for agent, each in _rounds(call) if isinstance(call, _CallInRounds) else [("", call)]:
            by_agent.setdefault(agent, []).append(each)
    own = replace(recording, calls=tuple(by_agent.pop("")))
    return [own, *(side_calls(recording, agent, calls) for agent, calls in by_agent.items())]


def side_calls(beside: Recording, agent: str, calls: Sequence[RecordedCall]) -> Recording:
    """Calls that were billed, but whose prompts the log does not hold."""
    bare = tuple(replace(call, prompt_end=0, reply_end=0, system=None, tools=None) for call in calls)
    return replace(
        beside, name=f"{beside.name}, {agent}", messages=(), calls=bare, tools=None, agent=agent, compacted_from=""
    )


def _rounds(whole: _CallInRounds) -> Iterator[tuple[str, RecordedCall]]:
    call = RecordedCall(*astuple(whole)[:-1])
    last = max((index for index, (agent, _, _) in enumerate(whole.rounds) if not agent), default=None)
    for index, (agent, model, usage) in enumerate(whole.rounds):
        each = replace(call, model=model or call.model, usage=usage, tier="" if agent == "advisor" else call.tier)
        if index != last:  # The reply is logged as one message, and goes to the round that finished it.
            each = replace(each, reply_end=call.prompt_end, id=call.id and f"{call.id} round {index + 1}")
        yield agent, each
    if last is None and call.usage:
        yield "", call


def with_unlogged_cuts(recording: Recording) -> Recording:
    """A client may clear old results and log nothing. Then the billed prompt shrinks while the logged history grows."""
    for index, (before, after) in enumerate(pairwise(recording.calls), 1):
        if (fall := _unexplained_fall(before, after)) and fall > _reasoning_before(recording, index):
            marked = (replace(call, after_unlogged_cut=True) for call in recording.calls[index:])
            return replace(recording, calls=(*recording.calls[:index], *marked))
    return recording


def _unexplained_fall(before: RecordedCall, after: RecordedCall) -> int:
    if not (before.usage and after.usage) or after.trace or before.prompt_end == after.prompt_end:
        return 0
    fall = before.usage.input - after.usage.input
    if fall < max(_LEAST_FALL_TOKENS, _LEAST_FALL_SHARE * before.usage.input):
        return 0
    return fall if (before.model, before.system, before.tools) == (after.model, after.system, after.tools) else 0


def _reasoning_before(recording: Recording, index: int) -> int:
    """The most that the provider could have dropped itself, since many stop reading earlier turns' reasoning."""
    parts = (part for message in recording.messages[: recording.calls[index].prompt_end] for part in message.parts)
    written = sum(len(part.text) for part in parts if isinstance(part, Reasoning)) // _CHARACTERS_IN_TOKEN
    return max(written, sum(call.usage.reasoning for call in recording.calls[:index] if call.usage))
