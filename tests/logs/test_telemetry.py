import json

import pytest

from foveal.errors import InputError
from foveal.logs import unpack
from foveal.logs.inspect_ai import zipfile
from foveal.logs.read import NotALogError, read_log
from foveal.wire.model import Usage
from tests.logs.agent_samples import ASK, OUTPUT
from tests.logs.telemetry_samples import (
    CHAT,
    DOCUMENTS,
    INSPECT,
    INSPECT_EVENTS,
    INSPECT_HEADER,
    LINES,
    PARTS,
    conventional,
    generation,
    inspect_sample,
    model_event,
    otlp,
    span,
    usage,
)
from tests.support.logs import inputs, prompt, total

FIRST, SECOND = (conventional(*call[1:]) for call in PARTS)


@pytest.mark.parametrize("sample", LINES | DOCUMENTS)
def test_every_convention_gives_the_same_words(read, sample):
    assert prompt(read((LINES | DOCUMENTS)[sample])[0]) == [ASK, "ls", OUTPUT]


def test_spans_around_a_call_do_not_count_it_again(read):
    agent = span(1, usage(300) | {"gen_ai.operation.name": "invoke_agent"})
    calls = [span(2, FIRST, 1), span(3, {}, 2), span(4, usage(100), 3), span(5, SECOND, 1), span(5, SECOND, 1)]
    (recording,) = read(otlp(agent, *calls))
    assert (inputs(recording), prompt(recording)) == ([100, 200], [ASK, "ls", OUTPUT])


def test_a_wrapper_has_the_usage_where_a_stream_did_not(read):
    (recording,) = read(otlp(span(1, usage(100)), span(2, FIRST | {"gen_ai.usage.input_tokens": 0}, 1)))
    assert (inputs(recording), prompt(recording)) == ([100], [ASK])


def test_embeddings_and_failures_are_not_calls(read):
    embedding = span(2, usage(9) | {"gen_ai.operation.name": "embeddings"})
    assert total(read(otlp(span(1, FIRST), embedding, span(3, {"gen_ai.request.model": "gpt-4o"})))).input == 100


def test_calls_without_content_are_grouped_by_conversation(read):
    spans = [span(at, usage(100 * at) | {"gen_ai.conversation.id": f"c{at % 2}"}) for at in (1, 2, 3)]
    assert list(map(inputs, read(otlp(*spans)))) == [[100, 300], [200]]


@pytest.mark.parametrize(("logged", "billed"), [(100, 100), (4, 74)])
def test_a_span_may_leave_the_cache_out_of_its_input(read, logged, billed):
    cache = {"gen_ai.usage.cache_read.input_tokens": 60, "gen_ai.usage.cache_creation_input_tokens": 10}
    assert total(read(otlp(span(1, usage(logged) | cache)))) == Usage(billed, 0, 60, 10)


def test_the_console_exporter_prints_one_document_after_another(tmp_path):
    (tmp_path / "spans.json").write_text("\n".join(json.dumps(each, indent=4) for each in LINES["span lines"]))
    assert inputs(read_log(tmp_path / "spans.json")[0]) == [100, 200]


@pytest.mark.parametrize(
    "fields",
    [
        {"usageDetails": {"input": 40, "input_cached_tokens": 60, "output": 2, "output_reasoning_tokens": 3}},
        {"usageDetails": {"input": 40, "cache_read_input_tokens": 60, "output": 2, "reasoning": 3, "total": 105}},
        {"usageDetails": {"input": 100, "prompt_details.cache_read": 60, "output": 5, "reasoning": 3, "total": 105}},
        {"usageDetails": None, "usage_details": '{"input": 40, "input_cache_read": 60, "output": 2, "reasoning": 3}'},
    ],
)
def test_langfuses_details_are_counted_once(read, fields):
    assert total(read({"data": [generation(*CHAT[0], **fields)]})) == Usage(100, 5, 60, reasoning=3)


def test_langfuse_before_details_and_with_langchains_tools(read):
    tool = {"role": "tool", "content": {"type": "function", "function": {"name": "ls"}}}
    old = generation(1, [*CHAT[0][1], tool], CHAT[0][2], 0, usageDetails=None, usage={"input": 100, "output": 5})
    (recording,) = read([old])
    assert (total([recording]), prompt(recording), recording.tools[0].name) == (Usage(100, 5), [ASK], "ls")


def write_eval(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, value in members.items():
            archive.writestr(name, json.dumps(value))
    return path


POOL = [*INSPECT[1][1]]
POOLED = [event | {"input": [], "input_refs": [[0, len(event["input"])]]} for event in INSPECT_EVENTS]
LAYOUTS = {
    "whole": {"samples/1_epoch_1.json": inspect_sample(*INSPECT_EVENTS)},
    "nested": {"samples/1_epoch_1.json": inspect_sample({"event": "subtask", "events": INSPECT_EVENTS})},
    "pooled": {"samples/1_epoch_1.json": inspect_sample(*POOLED, events_data={"messages": POOL})},
    "chunked": {
        "samples/1_epoch_1/sample.json": {"id": 1, "epoch": 1},
        "samples/1_epoch_1/events/1.json": POOLED[1:],
        "samples/1_epoch_1/events/0.json": POOLED[:1],
        "samples/1_epoch_1/events/stats.json": {},
        "samples/1_epoch_1/messages/0.json": POOL,
        "samples/1_epoch_1/attachments/0.json": [ASK],
    },
}


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_eval_file_reads_as_its_json_does(tmp_path, read, layout, compression):
    path = write_eval(tmp_path / "log.eval", {"_journal/start.json": INSPECT_HEADER, **LAYOUTS[layout]}, compression)
    assert read_log(path) == read(DOCUMENTS["inspect"])


def test_a_scorers_calls_are_named_and_cached_ones_are_free(read):
    scoring = [{"event": "span_begin", "id": "s", "type": "scorers"}, model_event(*INSPECT[0], span_id="s")]
    sample = inspect_sample(*INSPECT_EVENTS, model_event(*INSPECT[0], cache="read"), *scoring)
    found = read(INSPECT_HEADER | {"samples": [sample]})
    assert [(each.agent, inputs(each)) for each in found] == [("", [100, 200]), ("scorer", [100])]


@pytest.mark.parametrize(("output", "marked"), [(10, []), (25, [True])])
def test_totals_beyond_the_logged_samples_mark_the_cost(read, output, marked):
    (recording,) = read(DOCUMENTS["inspect"] | {"stats": {"model_usage": {"m": {"output_tokens": output}}}})
    assert [gap.too_low for gap in recording.gaps] == marked


def test_an_archive_that_is_foreign_damaged_or_too_large_says_so(tmp_path, monkeypatch):
    with pytest.raises(NotALogError, match="unpack it first"):
        read_log(write_eval(tmp_path / "a.zip", {"a.json": {}}))
    path = write_eval(tmp_path / "a.eval", {"header.json": {}, "samples/1_epoch_1.json": {"events": " " * 9_000}})
    with pytest.raises(InputError, match=r"samples/1_epoch_1\.json: Expected `array`"):
        read_log(path)
    monkeypatch.setattr(unpack, "SIZE_LIMIT", 5_000)
    with pytest.raises(InputError, match="over the limit"):
        read_log(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cannot be read"):
        read_log(path)
