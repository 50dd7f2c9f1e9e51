"""Puts recordings in the form that a report counts: billed calls only, under one system prompt and tool list."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from foveal.logs.recording import Recording


def billed(recordings: Sequence[Recording]) -> list[Recording]:
    """Where a log records usage, a reply with none is left out, so that every total is the provider's own."""
    if any(call.usage for recording in recordings for call in recording.calls):
        recordings = [
            each if each.total_usage else replace(each, calls=tuple(call for call in each.calls if call.usage))
            for each in recordings
        ]
    return [stretch for recording in recordings for stretch in _by_head(recording)]


def _by_head(recording: Recording) -> Iterator[Recording]:
    """One recording for each run of calls that sent the same system prompt and tools."""
    messages, opening = recording.messages, recording.opening
    for (system, tools), run in groupby(recording.calls, lambda call: (call.system, call.tools)):
        head, calls = messages[:opening] if system is None else system, list(run)
        shift = len(head) - opening
        yield replace(
            recording,
            messages=head + messages[opening : None if calls[-1] is recording.calls[-1] else calls[-1].reply_end],
            calls=tuple(replace(c, prompt_end=c.prompt_end + shift, reply_end=c.reply_end + shift) for c in calls),
            tools=recording.tools if tools is None else tools,
            compacted_from=recording.compacted_from if calls[0] is recording.calls[0] else "",
        )
