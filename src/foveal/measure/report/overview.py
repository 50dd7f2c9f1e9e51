"""Many logs side by side: one bill, and each kind of finding summed over the logs that have it."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from foveal.errors import InputError
from foveal.logs.recording import Recording
from foveal.measure.batch import Outcome
from foveal.measure.report.bill import combined
from foveal.measure.report.build import Options, build_report
from foveal.measure.report.findings import findings_of
from foveal.measure.report.values import VERSION, Evidence, Finding, LogRow, Overview, Unread


def log_row(find: str, recordings: list[Recording]) -> LogRow:
    """The job for one file. Each finding keeps only its dearest evidence, so that little crosses between processes."""
    report = build_report(recordings[0].name, recordings, Options(find=find, hindsight=False, quick=True))
    findings = [replace(finding, evidence=[_dearest(finding)]) for finding in report.findings]
    largest = max(call.input_tokens for call in report.calls)
    return LogRow(report.name, recordings[0].source, report.bill, largest, findings, report.search)


def _dearest(finding: Finding) -> Evidence:
    """One piece of evidence that stands for them all, and carries their whole cost."""
    first, *others = finding.evidence
    note = f"{first.note} (the dearest of {len(finding.evidence):,})" if others else first.note
    return replace(first, note=note, cost=finding.cost)


def build_overview(name: str, outcomes: Iterable[Outcome[LogRow]], folder: Path | None = None) -> Overview:
    """Files are named from `folder`, if they are all in one."""
    logs, unread = [], []
    for outcome in outcomes:
        file = str(outcome.path.relative_to(folder) if folder else outcome.path)
        if outcome.value:
            logs.append(replace(outcome.value, name=file))
        else:
            unread.append(Unread(file, outcome.problem, outcome.harmless))
    if not logs:
        raise InputError(f"No file in {name} could be read. {min(unread, key=lambda file: file.harmless).text}")
    logs.sort(key=lambda log: (-(log.bill.dollars or 0), -log.bill.input_tokens))
    evidence = ((finding.kind, replace(finding.evidence[0], name=log.name)) for log in logs for finding in log.findings)
    return Overview(VERSION, name, combined([log.bill for log in logs]), findings_of(evidence), logs, unread)
