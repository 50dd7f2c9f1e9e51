"""Which of a log's calls a report counts, and the day and the price of each. Days are those of the user's clock."""

import re
from collections.abc import Iterator, Sequence, Set
from datetime import UTC, datetime, timedelta, timezone
from difflib import get_close_matches
from itertools import chain, groupby
from math import inf, isinf

from msgspec import Struct
from msgspec.structs import replace

from foveal.errors import InputError
from foveal.logs.recording import RecordedCall, Recording, day_of

DEARER_TIERS = ("fast", "priority")
"""Their premium differs from model to model and is not listed, so they get the standard price, which is too low."""
_WORKTREES = re.compile(r"(?:^|[-_.])worktrees?$")
_NAMES_OFFERED = 8


def billed(recordings: Sequence[Recording]) -> list[Recording]:
    """Where a log records usage, a reply with none is left out, so that every total is the provider's own."""
    if any(call.usage for recording in recordings for call in recording.calls):
        recordings = [
            each if each.total_usage else replace(each, calls=tuple(call for call in each.calls if call.usage))
            for each in recordings
        ]
    return [part for recording in recordings for part in _split_by_head(recording)]


def _split_by_head(recording: Recording) -> Iterator[Recording]:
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


class Period(Struct, frozen=True):
    """What `--since`, `--until` and `--only` ask for."""

    since: float = -inf
    until: float = inf
    """Seconds since the epoch. A call at `until` is outside."""
    only: str = ""
    """A project, model or agent, by any name that a report shows for it."""

    @property
    def has_dates(self) -> bool:
        return (self.since, self.until) != (-inf, inf)

    def holds(self, recording: Recording, call: RecordedCall) -> bool:
        # A total cannot be divided, so it all falls to the day on which it began.
        call = recording.calls[0] if recording.total_usage else call
        is_in_time = not self.has_dates or (bool(day_of(call.time)) and self.since <= (call.time or 0) < self.until)
        return is_in_time and self._has_name(recording, call)

    def _has_name(self, recording: Recording, call: RecordedCall) -> bool:
        if not (sought := self.only.casefold().rstrip("/\\")):
            return not self.only or self.only == recording.project
        short = project_name(recording.project)
        known = (recording.project, short, *short.split("/"), call.model, recording.client, recording.source)
        return any(sought == name.casefold().rstrip("/\\") for name in known)

    def of(self, recordings: Sequence[Recording]) -> list[Recording]:
        """The recordings with only the calls inside, and without those that have none."""
        return list(recordings) if self == Period() else [r for r in map(self._trimmed, recordings) if r.calls]

    def undated(self, recordings: Sequence[Recording]) -> int:
        """The calls that are left out only because nobody can tell when they were made."""
        calls = (call for each in recordings for call in each.calls if self._has_name(each, call))
        return sum(not day_of(call.time) for call in calls) if self.has_dates else 0

    def other_names(self, recordings: Sequence[Recording]) -> frozenset[str]:
        """If no call has the name that was asked for, the names that could have been. Otherwise nothing."""
        if not self.only or any(self._has_name(each, call) for each in recordings for call in each.calls):
            return frozenset()
        names = ((project_name(r.project), r.client or r.source, *(call.model for call in r.calls)) for r in recordings)
        return frozenset(filter(None, chain.from_iterable(names)))

    def unknown_name(self, names: Set[str]) -> InputError:
        nearest = ", ".join(get_close_matches(self.only, sorted(names), n=_NAMES_OFFERED, cutoff=0))
        return InputError(f"--only {self.only}: no project, model or agent has that name. The nearest: {nearest}.")

    def _trimmed(self, recording: Recording) -> Recording:
        calls = tuple(call for call in recording.calls if self.holds(recording, call))
        asides = tuple(each for each in recording.asides if self.since <= each.time < self.until)
        return replace(recording, calls=calls, asides=asides)

    def described(self) -> str:
        """Its dates, with the time zone that they are in."""
        if not self.has_dates:
            return ""
        first, last = _moment(self.since, is_end=False), _moment(self.until, is_end=True)
        if first and last:
            return f"{first if first == last else f'{first} to {last}'} ({zone_at(self.since)})"
        return f"from {first} ({zone_at(self.since)})" if first else f"up to {last} ({zone_at(self.until)})"


def zone_at(time: float | None) -> str:
    """The user's time zone, as `UTC` or `UTC-05:00`."""
    return str(timezone((day_of(time) or datetime.now(UTC)).astimezone().utcoffset() or timedelta()))


def _moment(time: float, *, is_end: bool) -> str:
    """A midnight is named by the day that it begins or ends."""
    if isinf(time):
        return ""
    local = datetime.fromtimestamp(time)
    return f"{local:%Y-%m-%d %H:%M}" if local.hour or local.minute else str(local.date() - timedelta(is_end))


def project_name(folder: str) -> str:
    """The last part of the folder. A git worktree's says too little, so its repository is named with it."""
    parts = [part for part in re.split(r"[/\\]", folder) if part]
    if not any(map(_WORKTREES.search, parts[-3:-1])) and not (parts and parts[-1].isdecimal()):
        return "".join(parts[-1:])
    names = (_WORKTREES.sub("", part) for part in parts)
    return "/".join([name for name in names if name and not name.startswith(".")][-2:])
