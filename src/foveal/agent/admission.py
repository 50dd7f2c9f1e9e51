"""How many search results to admit, learnt from which of them earlier reports went on to cite."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path

import msgspec
from msgspec import Struct

from foveal.errors import InputError
from foveal.sources.files import MEGABYTE, read_text

UNTUNED = 10
_VERSION = 1
_RECALL = 0.95


class ResearchTrace(Struct, frozen=True):
    """Ids only: no text of the question, the passages or the report."""

    version: int = _VERSION
    admitted: int = UNTUNED
    searches: tuple[tuple[str, ...], ...] = ()
    """The passages that each search admitted, best first."""
    cited: tuple[str, ...] = ()


def tune_admission(traces: Sequence[ResearchTrace]) -> int:
    """The fewest results a search that would have shown 95% of the cited passages.

    Traces of tuned runs are passed over. They never saw the lower ranks, so they could only push the limit down.
    """
    ranks = sorted(
        min(found)
        for trace in traces
        if trace.admitted >= UNTUNED
        for passage in trace.cited
        if (found := [search.index(passage) + 1 for search in trace.searches if passage in search])
    )
    return ranks[ceil(_RECALL * len(ranks)) - 1] if ranks else UNTUNED


def read_trace(path: Path) -> ResearchTrace:
    try:
        fields = msgspec.json.decode(read_text(path, 16 * MEGABYTE), type=dict)
        if (version := fields.get("version")) != _VERSION:
            raise InputError(f"{path} has version {version}, but this Foveal reads research traces of {_VERSION}.")
        return msgspec.convert(fields, ResearchTrace)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a research trace: {error}.") from None
