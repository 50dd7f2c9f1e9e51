"""Replays whole logs under policies given by name, which is what can be sent to another process."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from foveal.curate.policies import NEED_A_MODEL
from foveal.curate.turn import Summariser
from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.policies import find_policy
from foveal.measure.replay import Progress, Replayer, Setup
from foveal.measure.replay_results import BASELINE, Replayed, Run, Shown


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
    return replayer.show(replayer.calls.index(call), find_policy(policy), setup, _summariser(policy, summarise))


def _run(replayer: Replayer, name: str, setup: Setup, summarise: Summariser | None, progress: Progress | None) -> Run:
    return replace(replayer.run(find_policy(name), setup, _summariser(name, summarise), progress), policy=name)


def _summariser(policy: str, summarise: Summariser | None) -> Summariser | None:
    if policy not in NEED_A_MODEL or summarise is None:
        return None

    def explained(prompt: str) -> str:
        try:
            return summarise(prompt)
        except Exception as error:
            raise InputError(f"The model failed to summarise for the policy {policy}: {error}") from None

    return explained
