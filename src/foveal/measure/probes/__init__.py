"""Probes: how position, length, decoys and cuts change what a model can find. docs/probes.md has the method."""

from collections.abc import Sequence

from msgspec import Struct

from foveal.measure.probes.handover import Handover
from foveal.measure.probes.lookups import LOOKUP_PROBES
from foveal.measure.probes.stories import Fact, Story
from foveal.measure.replay.values import BASELINE
from foveal.measure.trials import RunTotals, Scores


class Probed(Struct, frozen=True):
    """All that one run of `foveal probe` found."""

    model: str
    """Empty if there was none."""
    seed: int
    totals: RunTotals
    scores: Sequence[Scores] = ()
    stories: Sequence[Story] = ()
    """Those of the retention probe, one for each seed."""
    not_measured: Sequence[str] = ()
    needs_model: Sequence[str] = ()
    """Policies that were left out, because they summarise and there was no model."""
    handover: Handover | None = None

    def rows(self, probe: str) -> dict[str, Scores]:
        return {each.condition: each for each in self.scores if each.experiment == probe}

    @property
    def curves(self) -> dict[str, dict[str, Scores]]:
        return {probe: rows for probe in LOOKUP_PROBES if (rows := self.rows(probe))}

    @property
    def facts(self) -> list[Fact]:
        return list(dict.fromkeys(fact for story in self.stories for fact in story.facts))

    @property
    def budget(self) -> int:
        return max(row.rounded_mean("budget") or 0 for row in self.rows("retention").values())

    def against_full(self, row: Scores) -> float | None:
        """A condition's input tokens as a share of the full history's, if it replays the story."""
        own, full = row.rounded_mean("all calls"), self.rows("retention")[BASELINE].rounded_mean("all calls")
        return own / full if own and full and row.rounded_mean("budget") else None

    @property
    def is_sound(self) -> bool:
        """Whether every trial was answered, and a handover had questions and a grader that passed its controls."""
        is_void = self.handover is not None and (self.handover.grader_fails or not self.handover.facts)
        return self.totals.is_complete and not is_void
