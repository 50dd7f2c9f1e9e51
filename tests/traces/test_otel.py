from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

from foveal.traces.finished import Finished
from foveal.traces.otel import OpenTelemetry
from foveal.traces.tracer import Tracer
from tests.support.provider import Call, Provider, Reply

BODY = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "A zebra."}]}


def test_calls_become_conventional_spans_under_the_callers(tmp_path):
    spans, application = InMemorySpanExporter(), TracerProvider()
    application.add_span_processor(SimpleSpanProcessor(spans))
    response = Provider(lambda _: Reply(calls=[Call("read", {"path": "zebra"})])).respond("messages", BODY)
    with (
        application.get_tracer("app").start_as_current_span("task") as task,
        Tracer(tmp_path, content=True, export=OpenTelemetry(application), clock=lambda: 100) as tracer,
    ):
        tracer.call(Finished(api="messages", body=BODY, response=response, latency=1.5, session="s", agent="a"))
        tracer.call(Finished(api="messages", body=BODY, error="429"))
        tracer.event("compact_boundary", {"pre_tokens": 9})
    call, failure, event, _ = spans.get_finished_spans()
    assert (call.name, call.kind) == ("chat claude-sonnet-4-6", SpanKind.CLIENT)
    assert (call.start_time, call.end_time) == (98_500_000_000, 100_000_000_000)
    assert call.parent.span_id == task.get_span_context().span_id
    assert call.attributes["gen_ai.usage.input_tokens"] == response["usage"]["input_tokens"]
    assert (call.attributes["gen_ai.agent.id"], call.attributes["foveal.tool_calls"]) == ("a", ("read",))
    conventional = {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    assert {name for name in call.attributes if not name.startswith("foveal.")} <= conventional
    assert "zebra" not in call.to_json()
    assert (failure.status.status_code, failure.attributes["error.type"]) == (StatusCode.ERROR, "429")
    assert event.name == "foveal compact_boundary"


def test_spans_are_posted_to_a_collector_by_the_time_of_closing(tmp_path):
    with Provider() as collector:
        with Tracer(tmp_path, export=OpenTelemetry(collector.url)) as tracer:
            tracer.call(Finished(api="messages", body=BODY))
        assert collector.other_requests == ["POST /v1/traces"]
