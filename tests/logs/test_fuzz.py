"""A damaged log gives a report that adds up, or an `InputError` that names it. Harmless changes change nothing."""

import io
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from foveal.errors import InputError
from foveal.logs.read import read_log
from foveal.measure.report.build import Options, build_report
from foveal.render.report import report_document
from foveal.render.terminal import draw
from tests.logs.samples import DOCUMENTS, LINES, trace
from tests.support.logs import total
from tests.support.mutations import JUNK, fuzzing, garbled, mutated

FIGURES = {
    "model": "gpt-4o",
    "tokens": 90,
    "original_tokens": 300,
    "regions": {"system": 9, "history": 61, "buffer": 20},
}
EVENT = {"foveal_trace": 1, "kind": "event", "time": 150, "agent": "a"}
BARE_TRACES = [
    trace(100, **FIGURES, recalls=[{"name": "recall", "id": "c"}], latency=1.0),
    trace(200, **FIGURES, cut="budget", cuts=1, hidden=True, excess=5, ledger_tokens=9, observed=False),
    trace(300, **FIGURES, conversation="b", agent="a"),
    trace(400, error="529", usage=None),
    EVENT | {"name": "compact_boundary"},
    EVENT | {"name": "subagent_start", "data": {"subagent_type": "Explore"}},
    EVENT | {"name": "context_snapshot", "data": {"categories": {"Messages": 5}}},
]
SAMPLES = LINES | DOCUMENTS | {"bare traces": BARE_TRACES}


def saved(log, sample):
    return "\n".join(map(json.dumps, [log] if sample in DOCUMENTS else log)).encode()


def read_as(path, content):
    path.write_bytes(content)
    return read_log(path)


def figures(recordings):
    return [(call.prompt_end, call.reply_end, call.usage) for each in recordings for call in each.calls]


@pytest.mark.parametrize("sample", SAMPLES)
@fuzzing
@given(data=st.data())
def test_a_damaged_log_is_reported_or_refused_cleanly(tmp_path, sample, data):
    log = data.draw(mutated(json.loads(json.dumps(SAMPLES[sample]))))
    try:
        recordings = read_as(tmp_path / "log.json", data.draw(garbled(saved(log, sample))))
    except InputError as error:
        assert "log.json" in str(error)  # noqa: PT017 (either outcome is right)
        return
    if not recordings:
        return
    assert all(call.prompt_end <= call.reply_end <= len(r.messages) for r in recordings for call in r.calls)
    report = build_report("log", recordings, Options(items=True))
    assert all(sum(call.buckets.values()) == call.input_tokens for call in report.calls)
    assert all(tokens >= 0 for call in report.calls for tokens in call.buckets.values())
    json.dumps(msgspec.to_builtins(report), allow_nan=False)
    draw(report_document(report), Console(file=io.StringIO(), width=80))


@pytest.mark.parametrize("sample", LINES | DOCUMENTS)
def test_a_field_from_a_later_version_changes_nothing(tmp_path, sample):
    log = json.loads(json.dumps(SAMPLES[sample]))
    clean = read_as(tmp_path / "log.json", saved(log, sample))
    for record in log if isinstance(log, list) else [log]:
        record |= {f"added_later_{number}": junk for number, junk in enumerate(JUNK)}
    assert len(figures(clean)) == 2
    assert figures(read_as(tmp_path / "log.json", saved(log, sample))) == figures(clean)


@pytest.mark.parametrize("sample", LINES)
@fuzzing
@given(data=st.data())
def test_a_torn_write_before_any_line_loses_no_whole_record(tmp_path, sample, data):
    lines = saved(SAMPLES[sample], sample).splitlines(keepends=True)
    clean = read_as(tmp_path / "log.json", b"".join(lines))
    at = data.draw(st.integers(1, len(lines) - 1))
    fragment = lines[at][: data.draw(st.integers(1, len(lines[at]) - 2))]
    ending = data.draw(st.sampled_from([b"", b"\n", b"\0" * 9]))
    torn = read_as(tmp_path / "log.json", b"".join([*lines[:at], fragment + ending, *lines[at:]]))
    assert (figures(torn), total(torn)) == (figures(clean), total(clean))
    assert any(gap.too_low and f"line {at + 1}" in gap.reason for gap in torn[0].gaps)
