"""Many logs side by side: one bill, and each kind of finding summed over the logs that have it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple, replace

from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.advice import saving_of
from foveal.measure.batch import Outcome
from foveal.measure.replay_results import Comparison, Replayed
from foveal.measure.report.bill import combined, dearest_first
from foveal.measure.report.build import Options, report_on
from foveal.measure.report.findings import findings_of
from foveal.measure.report.findings.saving import estimates, saving_evidence
from foveal.measure.report.period import merged, names_in, unknown_name
from foveal.measure.report.selection import billed
from foveal.measure.report.values import (
    VERSION,
    Evidence,
    Finding,
    Group,
    LogRow,
    Overview,
    Reason,
    Saving,
    Traced,
    Unread,
)
from foveal.signals.speakers import read_text

MapLogs: TypeAlias = Callable[[Callable[[list[Recording]], Any], Sequence[Path]], Iterable[Outcome[Any]]]
_REQUEST_LENGTH = 200
_FEW_LOGS = 24
_USUAL_FETCHING = "With so many logs, the saving assumes the usual rate of extra calls. foveal replay finds each one."


class Summary(Struct, frozen=True):
    """What the overview needs of one file."""

    row: LogRow | None
    """None if it has no call in the period."""
    undated: int
    groups: list[Group] = []
    estimates: list[Replayed] = []
    traced: Traced | None = None
    other_names: frozenset[str] = frozenset()
    """If nothing in it has the name that was asked for, the names that it does have."""


def summarise(options: Options, recordings: list[Recording], *, thorough: bool = False) -> Summary:
    """The job for one file. Each finding keeps only its dearest evidence, so that little crosses between processes."""
    period = options.period
    undated = period.undated(recordings)
    if not any(period.names(each, call) for each in recordings for call in each.calls):
        return Summary(None, undated, other_names=frozenset(names_in(recordings)))
    if not (inside := period.of(recordings)) or not period.of(billed(recordings)):
        return Summary(None, undated)
    first = inside[0]
    report, timeline = report_on(first.name, recordings, replace(options, hindsight=False, quick=True))
    requests = (_users_words(piece.text) for piece in timeline.main[0].track.pieces if piece.bucket == "user")
    row = LogRow(
        name=first.name,
        path="",
        source=first.source,
        client=first.client,
        project=first.project,
        time=min(filter(None, (call.time for call in report.calls)), default=None),
        quote=next(filter(None, requests), "")[:_REQUEST_LENGTH],
        bill=report.bill,
        repeated_calls=0,
        largest_prompt=max(call.input_tokens for call in report.calls),
        findings=list(map(_with_its_dearest, report.findings)),
        search=report.search,
        detail=replace(report, findings=[]) if options.items else None,
    )
    estimated = estimates(inside, timeline, options.setup, thorough=thorough) if options.hindsight else []
    return Summary(row, undated, report.groups, estimated, report.traced)


def build_overview(
    name: str,
    paths: Sequence[Path],
    options: Options,
    map_logs: MapLogs,
    folder: Path | None = None,
    left_out: Sequence[Outcome[Any]] = (),
) -> Overview:
    """Files are named from `folder`, if they are all in one. `left_out` are those that a search did not try."""
    thorough = len(paths) <= _FEW_LOGS
    outcomes: list[Outcome[Summary]] = [*map_logs(partial(summarise, options, thorough=thorough), paths), *left_out]
    unread = [Unread(_name(each.path, folder), each.problem, each.harmless) for each in outcomes if not each.value]
    summaries = {each.path: each.value for each in outcomes if each.value}
    if not summaries:
        raise InputError(f"No file in {name} could be read. {min(unread, key=lambda file: file.harmless).text}")
    if all(each.other_names for each in summaries.values()):
        raise unknown_name(options.period.only, {name for each in summaries.values() for name in each.other_names})
    counted = {path: _placed(each.row, path, folder) for path, each in summaries.items() if each.row}
    logs = [_whole(counted[each.path], each.whole) for each in outcomes if each.path in counted]
    saved = _saving(summaries.values())
    if saved and not (saved.helps or thorough):  # Only then does the verdict need other settings.
        again = map_logs(partial(summarise, replace(options, items=False), thorough=True), paths)
        saved, thorough = _saving(each.value for each in again if each.value), True
    evidence = [
        (finding.kind, _in_log(finding.evidence[0], log))
        for row, log in zip(counted.values(), logs, strict=True)
        for finding in row.findings
    ]
    logs.sort(key=lambda log: dearest_first(log.bill))
    clients = {log.name: log.client for log in logs} | {"": logs[0].client if logs else ""}
    return Overview(
        version=VERSION,
        name=name,
        bill=combined([log.bill for log in counted.values()]),
        findings=findings_of(chain(evidence, saving_evidence(saved)), lambda each: clients[each.name]),
        logs=logs,
        unread=unread,
        saving=saved,
        groups=merged(group for each in summaries.values() for group in each.groups),
        notes=_notes(list(summaries.values()), logs) + [_USUAL_FETCHING] * bool(saved and not thorough),
        period=options.period.described(),
        traced=_summed([each.traced for each in summaries.values() if each.traced]),
    )


def _summed(traced: Sequence[Traced]) -> Traced | None:
    """A cut's calls are numbered within its own log. A holdout is compared only in a folder of traces."""
    if not traced:
        return None
    cuts = defaultdict[str, list[int]](list)
    for cut in (cut for each in traced for cut in each.cuts):
        cuts[cut.reason] += cut.calls
    total = reduce(_added, (replace(each, snapshot={}, holdout=None) for each in traced))
    return replace(total, cuts=[Reason(*each) for each in cuts.items()])


def _added(one: Any, other: Any) -> Any:
    if isinstance(one, Struct) and isinstance(other, Struct):
        return type(one)(*map(_added, astuple(one), astuple(other)))
    if isinstance(one, tuple):
        return tuple(dict.fromkeys(one + other))
    if isinstance(one, dict):
        return dict(Counter(one) + Counter(other))
    return other if one is None else one if other is None else one + other


def _users_words(text: str) -> str:
    reading = read_text(text)
    spans = [reading.body, *((remark.start, remark.end) for remark in reading.remarks if remark.is_users)]
    return " ".join(text[start:end] for start, end in spans).strip()


def _with_its_dearest(finding: Finding) -> Finding:
    """One piece of evidence stands for them all, and carries their whole cost."""
    first, *others = finding.evidence
    note = f"{first.note} (the dearest of {len(finding.evidence):,})" if others else first.note
    return replace(finding, evidence=[replace(first, note=note, cost=finding.cost)])


def _in_log(evidence: Evidence, log: LogRow) -> Evidence:
    """Its calls were numbered without those that a fork repeats, which stand first."""
    return replace(evidence, name=log.name, calls=tuple(number + log.repeated_calls for number in evidence.calls))


def _name(path: Path, folder: Path | None) -> str:
    return str(path.relative_to(folder) if folder else path)


def _placed(row: LogRow, path: Path, folder: Path | None) -> LogRow:
    return replace(row, name=_name(path, folder), path=str(path))


def _whole(counted: LogRow, whole: Summary | None) -> LogRow:
    """A log's row is about all its calls, though the totals have some of them from a fork."""
    if not (whole and whole.row):
        return counted
    repeated = whole.row.bill.calls - counted.bill.calls
    return replace(whole.row, name=counted.name, path=counted.path, repeated_calls=repeated)


def _saving(read: Iterable[Summary]) -> Saving | None:
    summaries = [each for each in read if each.row]
    replays = tuple(each for summary in summaries for each in summary.estimates)
    found = saving_of(Comparison("", replays)) if replays else None
    return found and replace(found, replayed=sum(bool(each.estimates) for each in summaries), among=len(summaries))


def _notes(summaries: Sequence[Summary], logs: Sequence[LogRow]) -> list[str]:
    counts = {
        "Logs with no call in what was asked for ({:,}) are not listed.": sum(not each.row for each in summaries),
        "Calls with no date ({:,}) are left out.": sum(each.undated for each in summaries),
        "Logs that show less than was billed ({:,}) are marked +. A log's own report says why.": sum(
            log.bill.too_low for log in logs
        ),
        "Calls that several logs hold ({:,}) are in each one's row, and once in the totals.": sum(
            log.repeated_calls for log in logs
        ),
    }
    return [note.format(count) for note, count in counts.items() if count]
