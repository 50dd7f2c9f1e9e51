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
from foveal.measure.batch import Outcome
from foveal.measure.replay.advice import saving_of
from foveal.measure.replay.values import Comparison, Replayed, Saving
from foveal.measure.report.build import Options, report_on
from foveal.measure.report.calls import billed
from foveal.measure.report.findings import findings_of
from foveal.measure.report.saving import estimates, saving_evidence
from foveal.measure.report.tables import bill_of, groups_of
from foveal.measure.report.values import VERSION, CutReason, Group, LogRow, Overview, ReportFinding, Traced, UnreadFile
from foveal.signals.speakers import read_text

MapLogs: TypeAlias = Callable[[Callable[[list[Recording]], Any], Sequence[Path]], Iterable[Outcome[Any]]]
_REQUEST_LENGTH = 200
_FEW_LOGS = 24
_USUAL_FETCHING = "With so many logs, the saving assumes the usual rate of extra calls. foveal replay finds each one."


class LogTotals(Struct, frozen=True):
    """What the overview needs of one file."""

    row: LogRow | None
    """None if it has no call in the period."""
    undated: int
    groups: list[Group] = []
    estimates: list[Replayed] = []
    traced: Traced | None = None
    other_names: frozenset[str] = frozenset()
    """If nothing in it has the name that was asked for, the names that it does have."""


def summarise(options: Options, recordings: list[Recording], *, thorough: bool = False) -> LogTotals:
    """The job for one file. Each finding keeps only its dearest evidence, so that little crosses between processes."""
    period = options.period
    undated = period.undated(recordings)
    if not (inside := period.of(recordings)) or not period.of(billed(recordings)):
        return LogTotals(None, undated, other_names=period.other_names(recordings))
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
    return LogTotals(row, undated, report.groups, estimated, report.traced)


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
    outcomes: list[Outcome[LogTotals]] = [*map_logs(partial(summarise, options, thorough=thorough), paths), *left_out]
    unread = [UnreadFile(_name(each.path, folder), each.problem, each.harmless) for each in outcomes if not each.value]
    summaries = {each.path: each.value for each in outcomes if each.value}
    if not summaries:
        raise InputError(f"No file in {name} could be read. {min(unread, key=lambda file: file.harmless).text}")
    if all(each.other_names for each in summaries.values()):
        raise options.period.unknown_name({name for each in summaries.values() for name in each.other_names})
    logs, bills, evidence = [], [], []
    for each in outcomes:
        if not (each.value and (counted := each.value.row)):
            continue
        # A log's row is about all its calls, though the totals have some of them from a fork.
        whole, log = (each.whole and each.whole.row) or counted, _name(each.path, folder)
        repeated = whole.bill.calls - counted.bill.calls
        logs.append(replace(whole, name=log, path=str(each.path), repeated_calls=repeated))
        bills.append(counted.bill)
        for finding in counted.findings:  # Its calls were numbered without the repeated ones, which stand first.
            calls = tuple(number + repeated for number in finding.evidence[0].calls)
            evidence.append((finding.kind, replace(finding.evidence[0], name=log, calls=calls)))
    saved = _saving(summaries.values())
    if saved and not (saved.helps or thorough):  # Only then does the verdict need other settings.
        again = map_logs(partial(summarise, replace(options, items=False), thorough=True), paths)
        saved, thorough = _saving(each.value for each in again if each.value), True
    logs.sort(key=lambda log: log.bill.dearest_first())
    clients = {log.name: log.client for log in logs} | {"": logs[0].client if logs else ""}
    return Overview(
        version=VERSION,
        name=name,
        bill=bill_of(bills),
        findings=findings_of(chain(evidence, saving_evidence(saved)), lambda each: clients[each.name]),
        logs=logs,
        unread=unread,
        saving=saved,
        groups=groups_of(astuple(group) for each in summaries.values() for group in each.groups),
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
    return replace(total, cuts=[CutReason(*each) for each in cuts.items()])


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


def _with_its_dearest(finding: ReportFinding) -> ReportFinding:
    """One piece of evidence stands for them all, and carries their whole cost."""
    first, *others = finding.evidence
    note = f"{first.note} (the dearest of {len(finding.evidence):,})" if others else first.note
    return replace(finding, evidence=[replace(first, note=note, cost=finding.cost)])


def _name(path: Path, folder: Path | None) -> str:
    return str(path.relative_to(folder) if folder else path)


def _saving(read: Iterable[LogTotals]) -> Saving | None:
    summaries = [each for each in read if each.row]
    replays = tuple(each for summary in summaries for each in summary.estimates)
    found = saving_of(Comparison("", replays)) if replays else None
    return found and replace(found, replayed=sum(bool(each.estimates) for each in summaries), among=len(summaries))


def _notes(summaries: Sequence[LogTotals], logs: Sequence[LogRow]) -> list[str]:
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
