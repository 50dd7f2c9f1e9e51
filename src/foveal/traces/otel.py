"""Traces as OpenTelemetry spans, by its GenAI conventions. Content is never exported."""

import json
from typing import TYPE_CHECKING

from foveal.errors import FovealError
from foveal.traces.records import CallTrace, EventTrace, Trace
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Json

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

_OWN_FIELDS = (
    *("conversation", "observed", "budget", "tokens", "original_tokens", "excess", "cut", "cuts", "shaped"),
    *("brought_back", "reasoning_removed", "cost", "recovery"),
)


class OpenTelemetry:
    """Sends spans to an OTLP/HTTP collector's URL, or to a tracer provider (by default the application's)."""

    def __init__(self, to: "str | TracerProvider | None" = None) -> None:
        try:
            from opentelemetry import trace
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk import resources
            from opentelemetry.sdk import trace as sdk
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError as error:
            raise FovealError("Export to OpenTelemetry needs an extra: pip install 'foveal[otel]'") from error
        self._own_provider = None
        if isinstance(to, str):
            endpoint = to.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
            to = self._own_provider = sdk.TracerProvider(resource=resources.Resource.create({"service.name": "foveal"}))
            to.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
        self._tracer = trace.get_tracer("foveal", tracer_provider=to)

    def write(self, trace: Trace) -> None:
        from opentelemetry.trace import SpanKind, StatusCode

        attributes: Json = {"gen_ai.conversation.id": trace.session, "gen_ai.agent.id": trace.agent}
        if isinstance(trace, EventTrace):
            name, kind, latency = f"foveal {trace.name}", SpanKind.INTERNAL, 0.0
            attributes["foveal.data"] = json.dumps(trace.data)
        else:
            name, kind, latency = f"chat {trace.model}".strip(), SpanKind.CLIENT, trace.latency
            attributes |= _attributes(trace)
        present = {key: value for key, value in attributes.items() if value not in (None, "", [])}
        start = round(trace.time * 1e9)
        span = self._tracer.start_span(name, kind=kind, attributes=present, start_time=start)
        if "error.type" in present:
            span.set_status(StatusCode.ERROR)
        span.end(start + round(latency * 1e9))

    def close(self) -> None:
        if self._own_provider:
            self._own_provider.shutdown()


def _attributes(call: CallTrace) -> Json:
    attributes: Json = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": DIALECTS[call.api].maker if call.api in DIALECTS else call.api,
        "gen_ai.request.model": call.model,
        "gen_ai.conversation.id": call.session or call.conversation,
        "error.type": call.error,
        **{f"foveal.{name}": getattr(call, name) for name in _OWN_FIELDS},
        **{f"foveal.region.{name}": tokens for name, tokens in call.regions.items()},
        "foveal.tool_calls": [use.name for use in call.tool_calls],
        "foveal.recalls": len(call.recalls),
        "foveal.fault": call.fault.partition(":")[0],
    }
    if usage := call.usage:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input,
            "gen_ai.usage.output_tokens": usage.output,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning,
        }
    return attributes
