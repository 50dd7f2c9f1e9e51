"""The conversations to tune on, and their split into those that choose the settings and those that check them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.batch import Job, Outcome

T = TypeVar("T")
Runner: TypeAlias = Callable[[Job[Any], Sequence[Path]], Iterable[Outcome[Any]]]
"""Applies a job to each log, as `map_logs` does."""


class TuningLogs:
    """A log that fails is reported, and left out from then on."""

    def __init__(self, paths: Sequence[Path], run: Runner) -> None:
        self._run = run
        self.problems: list[str] = []
        self._held = dict(self._mapped(_census, paths))
        self.families = Counter[str]()
        """The calls in each. A family is a conversation with its forks and its continuations after a compaction."""
        for held in self._held.values():
            self.families.update(held)
        if not self.families:
            raise InputError(" ".join(["There is no conversation with its messages to tune on.", *self.problems[:1]]))
        if idle := len(paths) - len(self.problems) - sum(map(bool, self._held.values())):
            self.problems.append(f"{idle:,} of the files had no conversation of their own.")

    def each(self, job: Callable[[Recording], T], families: Set[str]) -> list[T]:
        """`job`, which must pickle, for every recording in these families."""
        paths = [path for path, held in self._held.items() if not families.isdisjoint(held)]
        done = dict(self._mapped(partial(_within, job, families), paths))
        for path in set(paths) - done.keys():
            del self._held[path]
        return [value for values in done.values() for value in values]

    def _mapped(self, job: Job[T], paths: Sequence[Path]) -> Iterator[tuple[Path, T]]:
        for outcome in self._run(job, paths):
            if outcome.value is not None:
                yield outcome.path, outcome.value
            elif not outcome.harmless:
                self.problems.append(outcome.problem)


def split(families: Counter[str], seed: int) -> tuple[frozenset[str], frozenset[str]]:
    """Those that choose, and the third set aside: one from each three of like length, so that both have long ones."""
    ranked = sorted(families, key=lambda family: (-families[family], family))
    groups = [ranked[at : at + 3] for at in range(0, len(ranked), 3)]
    aside = frozenset(min(group, key=lambda family: _digest(seed, family)) for group in groups if len(group) > 1)
    return frozenset(ranked) - aside, aside


def _census(recordings: Sequence[Recording]) -> Counter[str]:
    found = Counter[str]()
    for family, recording in _with_families(recordings):
        found[family] += len(recording.calls)
    return found


def _within(job: Callable[[Recording], T], families: Set[str], recordings: Sequence[Recording]) -> list[T]:
    return [job(recording) for family, recording in _with_families(recordings) if family in families]


def _with_families(recordings: Iterable[Recording]) -> Iterator[tuple[str, Recording]]:
    """A family is known by all up to its first reply, which its forks share in whichever file they are."""
    by_name: dict[str, str] = {}
    for recording in recordings:
        roles = [message.role for message in recording.messages]
        if "assistant" in roles:
            opening = [message.parts for message in recording.messages[: roles.index("assistant") + 1]]
            by_name[recording.name] = by_name.get(recording.compacted_from) or _digest(opening)
            yield by_name[recording.name], recording


def _digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()
