"""A damaged log gives a report that adds up, or an `InputError`, and nothing else."""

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
from foveal.render.report.terminal import screen
from tests.logs.samples import DOCUMENTS, LINES, trace
from tests.support.mutations import fuzzing, garbled, mutated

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


@pytest.mark.parametrize("sample", SAMPLES)
@fuzzing
@given(data=st.data())
def test_a_damaged_log_is_reported_or_refused_cleanly(tmp_path, sample, data):
    log = data.draw(mutated(json.loads(json.dumps(SAMPLES[sample]))))
    text = "\n".join(map(json.dumps, [log] if sample in DOCUMENTS else log))
    (path := tmp_path / "log.json").write_bytes(data.draw(garbled(text.encode())))
    try:
        recordings = read_log(path)
        report = build_report("log", recordings, Options(items=True))
    except InputError:
        return
    assert all(call.prompt_end <= call.reply_end <= len(r.messages) for r in recordings for call in r.calls)
    assert all(sum(call.buckets.values()) == call.input_tokens for call in report.calls)
    assert all(tokens >= 0 for call in report.calls for tokens in call.buckets.values())
    json.dumps(msgspec.to_builtins(report), allow_nan=False)
    Console(file=io.StringIO()).print(screen(report, 80))
