"""Model calls in OpenTelemetry's spans, as JSON from OTLP, Tempo, Jaeger, Zipkin or an SDK's own exporters.

The GenAI conventions have changed several times, and OpenLLMetry, OpenInference, the AI SDK and Google's ADK each have
names of their own. A span often has several sets.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from foveal.logs.billing import inclusive, tier_of
from foveal.logs.builder import seconds
from foveal.logs.conversations import LoggedCall
from foveal.logs.decoding import Fields, as_object, decode, embedded, fields_of, first, objects, text_of
from foveal.logs.files import LogFile
from foveal.logs.loose import read_definitions, read_messages
from foveal.logs.recording import RecordedCall, Recording
from foveal.logs.telemetry import innermost, read_instructions, read_prompt, read_reply, recordings
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Json, Message, Tool, Usage

_SPAN_IDS = ("spanId", "spanID", "span_id")
_CONTEXTS = ("context", "_spanContext", "spanContext")
_CONTAINERS = (
    *("data", "batches", "spans", "resourceSpans", "scopeSpans", "instrumentationLibrarySpans"),
    *("resource_spans", "scope_spans", "resourceLogs", "scopeLogs", "logRecords"),
)
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time", "timestamp")
_OTLP_SCALARS = ("stringValue", "intValue", "doubleValue", "boolValue")
_USAGE = ("gen_ai.usage.", "llm.token_count.", "ai.usage.", "llm.usage.")
_COUNTS = {
    "input": ("input_tokens", "prompt_tokens", "prompt", "inputTokens", "promptTokens"),
    "output": ("output_tokens", "completion_tokens", "completion", "outputTokens", "completionTokens"),
    "cache_read": (
        *("cache_read.input_tokens", "cache_read_input_tokens", "cache_read_tokens", "cached_tokens"),
        *("details.cache_read_tokens", "input_tokens.cached", "prompt_details.cache_read", "cachedInputTokens"),
    ),
    "cache_write": (
        *("cache_creation.input_tokens", "cache_write.input_tokens", "cache_creation_input_tokens"),
        *("details.cache_write_tokens", "prompt_details.cache_write", "inputTokenDetails.cacheWriteTokens"),
    ),
    "reasoning": (
        *("reasoning.output_tokens", "reasoning_tokens", "details.reasoning_tokens", "completion_details.reasoning"),
        "reasoningTokens",
    ),
    "total": ("total_tokens", "total", "totalTokens"),
}
_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.response.model", "ai.model.id")
_PROMPTS = ("gen_ai.input.messages", "gen_ai.prompt", "ai.prompt.messages", "gcp.vertex.agent.llm_request")
_REPLIES = ("gen_ai.output.messages", "gen_ai.completion", "gcp.vertex.agent.llm_response")
_KINDS = ("gen_ai.operation.name", "openinference.span.kind", "llm.request.type", "ai.operationId")
_NOT_CALLS = ("embed", "tool", "rerank", "retriev")
_SUMS = ("agent", "chain", "workflow")
_WRAPPERS = ("message", "message_content", "tool_call", "tool")
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


class _OtelSpan(Struct):
    id: str
    """With its trace's, so that it is unique."""
    parent: str
    trace: str
    time: float | None
    attributes: Json
    events: list[tuple[str, Json]]
    is_log: bool
    """A log record, which adds an event to the span of the same id."""


def recognises(fields: Fields) -> bool:
    if not fields.keys().isdisjoint(("resourceSpans", "resource_spans")):
        return True
    if "attributes" in fields or "tags" in fields:
        ids = fields | fields_of(fields.get("context"))
        return not ids.keys().isdisjoint((*_SPAN_IDS, "_spanContext", "localEndpoint"))
    listed = b"".join(bytes(fields.get(name, b"")) for name in ("batches", "data", "spans"))
    return any(f'"{name}"'.encode() in listed for name in _SPAN_IDS)


def read(log: LogFile) -> list[Recording]:
    every = [span for record, _ in log.with_fields() for span in _spans_in(decode(record, object))]
    spans = {span.id: span for span in every if not span.is_log}
    for record in (each for each in every if each.is_log and each.id in spans):
        spans[record.id].events += record.events
    found = {key: generation for key, span in spans.items() if (generation := _generation(span))}
    parents = {key: span.parent for key, span in spans.items()}
    return recordings(log.name, "opentelemetry", innermost(found, parents))


def _generation(span: _OtelSpan) -> LoggedCall | None:
    fields = span.attributes
    for name, event in span.events:
        fields = event | fields if name.startswith(("gen_ai.content.", "gen_ai.client.inference")) else fields
    kind, model = text_of(first(fields, *_KINDS)).lower(), text_of(first(fields, *_MODELS))
    usage = _usage(fields)
    if any(word in kind for word in _NOT_CALLS) or not (usage or model):
        return None
    is_sum = any(word in kind for word in _SUMS)
    (prompt, tools), reply = (([], ()), []) if is_sum else (_prompt(fields, span.events), _reply(fields, span.events))
    if not (usage or reply):
        return None  # It failed, or says nothing.
    reply_id = text_of(first(fields, "gen_ai.response.id", "ai.response.id")) or span.id
    tier = first(fields, "openai.response.service_tier", "gen_ai.openai.response.service_tier")
    call = RecordedCall(0, 0, model, span.time, usage, reply_id, tier=tier_of({"service_tier": tier}))
    conversation = text_of(first(fields, "gen_ai.conversation.id", "session.id")) or span.trace
    return LoggedCall(call, prompt, reply, tools, conversation)


def _usage(fields: Json) -> Usage | None:
    given = {key.removeprefix(p): value for p in _USAGE[::-1] for key, value in fields.items() if key.startswith(p)}
    counts = {name: tokens_in({name: first(given, *spellings)}, name) for name, spellings in _COUNTS.items()}
    total = counts.pop("total")
    return inclusive(Usage(**counts), total)


def _prompt(fields: Json, events: list[tuple[str, Json]]) -> tuple[list[Message], tuple[Tool, ...]]:
    told = [{"role": _ROLES[name], **_body(event)} for name, event in events if name in _ROLES]
    listed = _numbered(fields, "gen_ai.prompt") or _numbered(fields, "llm.input_messages") or told
    messages, tools = read_prompt(first(fields, *_PROMPTS) or listed or fields.get("input.value"))
    if not any(message.role == "system" for message in messages[:1]):
        messages = read_instructions(embedded(fields.get("gen_ai.system_instructions"))) + messages
    defined = embedded(first(fields, "gen_ai.tool.definitions", "ai.prompt.tools"))
    schemas = [each.get("json_schema") for each in _numbered(fields, "llm.tools")]
    return messages, tools or read_definitions(defined or schemas or _numbered(fields, "llm.request.functions"))


def _reply(fields: Json, events: list[tuple[str, Json]]) -> list[Message]:
    told = [_body(event).get("message") for name, event in events if name == "gen_ai.choice"]
    listed = _numbered(fields, "gen_ai.completion") or _numbered(fields, "llm.output_messages") or told[:1]
    if given := first(fields, *_REPLIES) or list(map(_as_reply, listed)) or fields.get("output.value"):
        return read_reply(given)
    said = {"content": fields.get("ai.response.text"), "tool_calls": fields.get("ai.response.toolCalls")}
    return read_messages(said, "assistant")


def _as_reply(message: Any) -> Json:
    message = embedded(message)
    return {"role": "assistant", **(message if isinstance(message, dict) else {"content": message})}


def _body(event: Json) -> Json:
    return as_object(embedded(event.get("gen_ai.event.content"))) or event


def _numbered(fields: Json, prefix: str) -> list[Json]:
    """A list that was flattened into attributes such as `prefix.0.tool_calls.1.name`."""
    tree: Json = {}
    for key, value in fields.items():
        if key.startswith(f"{prefix}."):
            *steps, leaf = key[len(prefix) + 1 :].split(".")
            node = tree
            for step in (step for step in steps if step not in _WRAPPERS):
                node = node.setdefault(step, {}) if isinstance(node.get(step, {}), dict) else {}
            node[leaf] = _blocks(value) if leaf == "content" else value
    return objects(_listed(tree))


def _blocks(content: Any) -> Any:
    """Content that was a list of blocks is flattened to its JSON."""
    blocks = embedded(content)
    return blocks if isinstance(blocks, list) and blocks and all("type" in as_object(b) for b in blocks) else content


def _listed(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_listed(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {"content" if key == "contents" else key: _listed(value) for key, value in node.items()}


def _spans_in(value: Any) -> Iterator[_OtelSpan]:
    for record in objects(value if isinstance(value, list) else [value]):
        if any(name in record for name in _SPAN_IDS + _CONTEXTS) or {"traceId", "id"} <= record.keys():
            yield _span(record)
        else:
            for name in _CONTAINERS:
                yield from _spans_in(record.get(name))


def _span(record: Json) -> _OtelSpan:
    ids = record | as_object(first(record, *_CONTEXTS))
    trace = text_of(first(ids, "traceId", "traceID", "trace_id"))
    parent = first(record, "parentSpanId", "parentSpanID", "parent_span_id", "parent_id", "parentId")
    parent = parent or as_object(record.get("parentSpanContext")).get("spanId")
    parent = parent or next((each.get("spanID") for each in objects(record.get("references"))), None)
    is_log = "body" in record or "eventName" in record
    events = [record] if is_log else objects(first(record, "events", "logs"))
    return _OtelSpan(
        id=f"{trace} {text_of(first(ids, *_SPAN_IDS, 'id'))}",
        parent=f"{trace} {text_of(parent)}" if parent else "",
        trace=trace,
        time=_time(first(record, *_STARTS)),
        attributes=_attributes(first(record, "attributes", "tags")),
        events=list(map(_event, events)),
        is_log=is_log,
    )


def _event(event: Json) -> tuple[str, Json]:
    fields = _attributes(first(event, "attributes", "fields")) | as_object(_value(event.get("body")))
    return text_of(first(event, "eventName", "name") or first(fields, "event.name", "event")), fields


def _time(stamp: Any) -> float | None:
    match stamp:
        case [int(whole), int(nanoseconds)]:
            return seconds(whole * 10**9 + nanoseconds)
        case str() if stamp.isdecimal() and len(stamp) < 25:
            return seconds(int(stamp))
    return seconds(stamp)


def _attributes(listed: Any) -> Json:
    if isinstance(listed, dict):
        return listed
    return {text_of(each.get("key")): _value(each.get("value")) for each in objects(listed)}


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes(as_object(inner).get("values"))
        if kind in ("arrayValue", "array_value"):
            return list(map(_value, objects(as_object(inner).get("values"))))
        if kind.lower().endswith("value") and (len(value) == 1 or kind in _OTLP_SCALARS):
            return inner
    return value or None
