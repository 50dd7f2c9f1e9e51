"""What Foveal would have saved. One log is replayed through the engine, and a folder's logs are estimated."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from foveal.curate.settings import DEFAULT_BUDGET
from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.hindsight import hindsight
from foveal.measure.replay.advice import choices_for, paid_for, saving_of, swept
from foveal.measure.replay.estimates import estimate
from foveal.measure.replay.sketch import Sketch, continued, sketch_of
from foveal.measure.replay.values import BASELINE, OFFERED, Comparison, Paid, Replayed, Saving, Setup
from foveal.measure.report.timeline import Timeline, Track
from foveal.measure.report.values import Evidence, Found


def saving(recordings: Sequence[Recording], setup: Setup) -> Saving | None:
    """None if the log has no text, went through Foveal, or holds a request that Foveal would refuse."""
    from foveal.measure.replay.replayer import replay_log

    def under(*policies: str) -> Saving | None:
        replays = replay_log(recordings, policies, setup, choices=choices_for(policies, setup))
        return saving_of(Comparison("", tuple(replays)))

    try:
        found = None if _went_through_foveal(recordings) else under(OFFERED[0])
        return under(*OFFERED) if found and not found.helps else found
    except InputError:  # The rest of the report does not need a valid request.
        return None


def estimates(recordings: Sequence[Recording], timeline: Timeline, setup: Setup, *, thorough: bool) -> list[Replayed]:
    """One for each conversation that has text, with its scores alone.

    To be `thorough` is to find what each reply quoted and to try other settings, which takes as long as the report.
    """
    if _went_through_foveal([track.recording for track in timeline.tracks]):
        return []
    choices = choices_for(OFFERED[:1], setup)[: None if thorough else 1]
    tracks = [track for track in timeline.tracks if track.recording.calls[0].prompt_end > track.recording.opening]
    found: list[Replayed] = []
    for track, is_continued in zip(tracks, continued([track.recording for track in tracks]), strict=True):
        budget = setup.budget_for(track.recording.calls[0].model) or DEFAULT_BUDGET
        sketch = _sketch(track, is_continued)
        sketch = sketch.quoting(hindsight(track.recording)) if thorough else sketch
        runs = {name: replace(estimate(sketch, name, setup, budget), steps=()) for name in (BASELINE, OFFERED[0])}
        scores, paid = swept(sketch, setup, DEFAULT_BUDGET, choices, runs), Paid() if found else paid_for(recordings)
        found.append(Replayed("", "", "", 0, runs, (), scores, sketch.client, paid=paid))
    return found


def saving_evidence(found: Saving | None) -> Iterator[Found]:
    if found and found.helps:
        note = f"{found.share:.0%} of the input bill at a budget of {found.budget:,}, with its own calls paid for"
        yield "foveal", Evidence(note, found.saved)


def _sketch(track: Track, is_continued: bool) -> Sketch:
    sizes, spoken = [0] * len(track.recording.messages), set()
    for piece, size in zip(track.pieces, track.sizes, strict=True):
        if piece.message >= 0:
            sizes[piece.message] += size
        if piece.bucket == "user":
            spoken.add(piece.message)
    prompts = [step.usage.input for step in track.steps]
    return sketch_of(track.recording, prompts, sizes, spoken, is_continued=is_continued)


def _went_through_foveal(recordings: Sequence[Recording]) -> bool:
    return any(call.curated for recording in recordings for call in recording.calls)
