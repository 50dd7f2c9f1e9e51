"""Replays whole logs under policies given by name, which is what can be sent to another process."""

import pkgutil
import sys
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from foveal.curate.policies import NEED_A_MODEL, policy_named
from foveal.curate.turn import Policy, Summariser
from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.replay import Progress, Replayer, Setup
from foveal.measure.replay_results import BASELINE, Replayed, Run, Shown


def find_policy(name: str) -> Policy:
    """A built-in policy, or `module:function`. The module may also be in the working folder."""
    if ":" not in name:
        return policy_named(name)
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # Last, so that no file here can stand in for an installed module.
    try:
        policy: Policy = pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"Cannot load the policy {name}. {type(error).__name__}: {error}") from None
    if not callable(policy):
        raise InputError(f"{name} is not a function. A policy takes a Turn and returns a Plan.")
    return policy


def replay_log(
    recordings: Sequence[Recording],
    policies: Sequence[str],
    setup: Setup,
    summarise: Summariser | None = None,
    progress: Progress | None = None,
) -> list[Replayed]:
    """Each recording under the baseline and each policy. Only the policies that need `summarise` are given it."""
    counter = count(1)
    found = []
    for recording in recordings:
        numbers = {id(call): next(counter) for call in recording.calls}
        if (replayer := Replayer(recording)).calls:
            names = dict.fromkeys((BASELINE, *policies))
            runs = {name: _run(replayer, name, setup, summarise, progress) for name in names}
            model, replayed = replayer.calls[-1].model, tuple(numbers[id(call)] for call in replayer.calls)
            found.append(Replayed(recording.name, recording.source, model, replayer.omitted, runs, replayed))
    if not found:
        raise InputError("There are no messages to replay. Traces hold them only if content is recorded.")
    return found


def show_call(
    recordings: Sequence[Recording], number: int, policy: str, setup: Setup, summarise: Summariser | None = None
) -> Shown:
    """Calls are numbered from 1, through the recordings in order."""
    calls = [(recording, call) for recording in recordings for call in recording.calls]
    if not 1 <= number <= len(calls):
        raise InputError(f"There is no call {number}. This log has calls 1 to {len(calls)}.")
    recording, call = calls[number - 1]
    replayer = Replayer(recording)
    if call not in replayer.calls:
        raise InputError(f"The log does not hold the prompt of call {number}.")
    summarise = summarise if policy in NEED_A_MODEL else None
    return replayer.show(replayer.calls.index(call), find_policy(policy), setup, summarise)


def _run(replayer: Replayer, name: str, setup: Setup, summarise: Summariser | None, progress: Progress | None) -> Run:
    if name not in NEED_A_MODEL or summarise is None:
        return replace(replayer.run(find_policy(name), setup, None, progress), policy=name)
    errors: list[Exception] = []

    def watched(prompt: str) -> str:
        try:
            return summarise(prompt)
        except Exception as error:
            errors.append(error)
            raise

    run = replayer.run(name, setup, watched, progress)
    if errors:  # The engine carries on without a summary, and that must not be scored as one.
        raise InputError(f"The model failed to summarise for the policy {name}: {errors[0]}")
    return run
