"""What Foveal would have saved: the share that a replay saves, taken of what the input really cost.

A replay is many times slower than the rest of a report, so a folder's saving is estimated from a few of its logs. What
a log saves goes closely with its *excess*: what it paid for the tokens beyond a third of the budget, which is about
where a cut leaves a prompt. Every log's excess is known, and the sample shows how much of it is saved.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from statistics import fmean
from typing import TypeAlias

from msgspec import Struct

from foveal.curate.settings import DEFAULT_BUDGET
from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.replay_results import Score
from foveal.measure.report.timeline import Step, Timeline, Track
from foveal.measure.report.values import Cost, Evidence, Saving
from foveal.measure.setup import Setup

_FEWEST, _MOST, _ONE_IN = 5, 24, 60  # Logs in a sample.
_AFTER_A_CUT = 1 / 3
_TELLING = 0.005


class Exposure(Struct, frozen=True):
    """What can be told of a log's saving without a replay."""

    whole: Cost = Cost()
    excess: Cost = Cost()


Sampled: TypeAlias = tuple[Exposure, Saving]


def exposure(tracks: Iterable[Track], setup: Setup) -> Exposure:
    budget, whole, excess = setup.budget or DEFAULT_BUDGET, Cost(), Cost()
    for track in tracks:
        sizes = [step.moment.usage.input for step in track.steps]
        is_cut = _can_be_replayed(track.recording) and max(sizes) > setup.tuning.early * budget
        if any(call.curated for call in track.recording.calls):
            continue
        for step, size in zip(track.steps, sizes, strict=True):
            whole += (paid := _input(step))
            if is_cut and size > _AFTER_A_CUT * budget:
                excess += _part(paid, 1 - _AFTER_A_CUT * budget / size)
    return Exposure(whole, excess)


def sampled(recordings: Sequence[Recording], timeline: Timeline, setup: Setup, *, whole: bool) -> Sampled | None:
    """The saving of a log's long conversations, or just of the one that stands in the middle of their excess."""
    names = list(dict.fromkeys(track.recording.name for track in timeline.tracks))
    tracks = [[track for track in timeline.tracks if track.recording.name == name] for name in names]
    exposures = [exposure(each, setup) for each in tracks]
    chosen = _spaced(exposures, len(exposures) if whole else 1)
    found = saving([each for each in recordings if each.name in {names[at] for at in chosen}], timeline, setup)
    return (exposure((track for at in chosen for track in tracks[at]), setup), found) if found else None


def saving(recordings: Sequence[Recording], timeline: Timeline, setup: Setup) -> Saving | None:
    """None if the log has no text, went through Foveal, or holds a request that Foveal would refuse."""
    from foveal.measure.replay import Replayer

    if any(call.curated for recording in recordings for call in recording.calls):
        return None
    paid: defaultdict[str, Cost] = defaultdict(Cost)
    for step in timeline.steps:
        paid[step.track.recording.name] += _input(step)
    replayers = (Replayer(each) for each in recordings if each.name in paid and _can_be_replayed(each))
    try:
        scores = [
            (each.recording.name, each.run("foveal", setup).score, each.run("full", setup).score)
            for each in replayers
            if each.calls
        ]
    except InputError:  # The rest of the report does not need a valid request.
        return None
    if not scores:
        return None
    saved = sum((_part(paid[name], 1 - (ours.against(full) or 1)) for name, ours, full in scores), Cost())
    total = sum((ours for _, ours, _ in scores), Score())
    return Saving(
        setup.budget or DEFAULT_BUDGET, sum(paid.values(), Cost()), saved, total.quoting, total.starved, total.faults
    )


def sample(exposures: Sequence[Exposure]) -> list[int]:
    """Which logs to replay."""
    return _spaced(exposures, min(max(_FEWEST, long_among(exposures) // _ONE_IN), _MOST))


def long_among(exposures: Sequence[Exposure]) -> int:
    return sum(bool(each.excess.tokens) for each in exposures)


def _spaced(exposures: Sequence[Exposure], count: int) -> list[int]:
    """So many, evenly spaced through all the excess, so that each stands for as much of it."""
    ranked = sorted((each.excess.tokens, at) for at, each in enumerate(exposures) if each.excess.tokens)
    if len(ranked) <= count:
        return sorted(at for _, at in ranked)
    marks = list(accumulate(tokens for tokens, _ in ranked))
    return sorted({ranked[bisect_left(marks, (nth + 0.5) * marks[-1] / count)][1] for nth in range(count)})


def estimate(exposures: Sequence[Exposure], replayed: Sequence[Sampled], setup: Setup) -> Saving | None:
    """A log with no excess is taken to cost what it did. None if some have an excess, and none could be replayed."""
    whole, excess = sum((each.whole for each in exposures), Cost()), sum((each.excess for each in exposures), Cost())
    if (excess.tokens and not replayed) or not whole.tokens:
        return None
    among, savings = long_among(exposures), [found for _, found in replayed]
    if len(replayed) == among:
        saved = sum((found.saved for found in savings), Cost(0, whole.dollars and 0))
    else:
        saved = _part(excess, fmean(_saved_of_excess(*pair) for pair in replayed))
    quoting, starved = sum(found.quoting for found in savings), sum(found.starved for found in savings)
    faults = sum(found.faults for found in savings)
    return Saving(setup.budget or DEFAULT_BUDGET, whole, saved, quoting, starved, faults, len(replayed), among)


def saving_evidence(found: Saving | None) -> Iterator[tuple[str, Evidence]]:
    if found and found.share >= _TELLING:
        harm = f"{found.starved:,} of {found.quoting:,} calls lacked something that the reply quoted"
        note = f"{found.share:.0%} of the input bill at a budget of {found.budget:,}; {harm}"
        sampled = f" (from {found.replayed:,} of {found.among:,} logs)" * (found.replayed < found.among)
        yield "foveal", Evidence(note + sampled, found.saved)


def _saved_of_excess(exposed: Exposure, found: Saving) -> float:
    if exposed.excess.dollars and found.saved.dollars is not None:
        return found.saved.dollars / exposed.excess.dollars
    return found.saved.tokens / exposed.excess.tokens


def _can_be_replayed(recording: Recording) -> bool:
    return bool(recording.messages) and not any(call.curated for call in recording.calls)


def _input(step: Step) -> Cost:
    return step.holding(step.moment.usage.input)


def _part(cost: Cost, share: float) -> Cost:
    return Cost(round(share * cost.tokens), cost.dollars and share * cost.dollars)
