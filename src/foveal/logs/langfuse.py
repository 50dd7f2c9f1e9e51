"""Langfuse's observations: a trace downloaded from its page, its API's replies, or a table exported as JSON."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from foveal.logs.billing import inclusive, tier_of
from foveal.logs.builder import new_call
from foveal.logs.conversations import LoggedCall
from foveal.logs.decoding import Fields, as_object, embedded, fields_of, first, items_of, objects, text_of
from foveal.logs.files import LogFile
from foveal.logs.recording import Recording
from foveal.logs.telemetry import innermost, read_preamble, read_prompt, read_reply, recordings
from foveal.wire.dialect import tokens_in
from foveal.wire.model import Json, Usage

_PARENTS = ("parentObservationId", "parent_observation_id")
_DETAILS = ("usageDetails", "usage_details")
_OLD_COUNTS = {
    "input": ("inputUsage", "promptTokens"),
    "output": ("outputUsage", "completionTokens"),
    "total": ("totalUsage", "totalTokens"),
}


def recognises(fields: Fields) -> bool:
    if "type" in fields and not fields.keys().isdisjoint((*_PARENTS, *_DETAILS)):
        return True
    listed = (item for name in ("observations", "data") for item in items_of(fields.get(name))[:1])
    return any(recognises(fields_of(item)) for item in listed)


def read(log: LogFile) -> list[Recording]:
    found: dict[str, LoggedCall] = {}
    parents: dict[str, str] = {}
    for record in log.records(object, recognises):
        for each in _observations(record):
            trace = text_of(first(each, "traceId", "trace_id"))
            key = f"{trace} {text_of(each.get('id')) or len(parents)}"
            parents[key] = f"{trace} {text_of(first(each, *_PARENTS))}"
            if each.get("type") == "GENERATION" and (generation := _generation(each, key, trace)):
                found[key] = generation
    return recordings(log.name, "langfuse", innermost(found, parents))


def _observations(value: Any) -> Iterator[Json]:
    """A trace's own list of them, which may be there too, leaves out their content."""
    record = as_object(value)
    if "type" in record:
        yield record
    for each in objects(first(record, "observations", "data")):
        yield from _observations(each)


def _generation(observation: Json, key: str, trace: str) -> LoggedCall | None:
    usage, output = _usage(observation), embedded(observation.get("output"))
    (prompt, tools), reply = read_prompt(observation.get("input")), read_reply(output)
    if not usage and (not reply or observation.get("level") == "ERROR"):
        return None
    system, echoed = read_preamble(output)
    if prompt and prompt[0].role != "system":
        prompt = system + prompt
    model = text_of(first(observation, "model", "providedModelName", "provided_model_name"))
    call = new_call(model, first(observation, "startTime", "start_time"), usage, key)
    conversation = text_of(first(observation, "sessionId", "session_id")) or trace
    return LoggedCall(replace(call, tier=tier_of(as_object(output))), prompt, reply, tools or echoed, conversation)


def _usage(observation: Json) -> Usage | None:
    """Langfuse means each detail to be counted apart from `input` and `output`, but not every library does so."""
    details = as_object(embedded(first(observation, *_DETAILS)))
    if not details:
        old = as_object(observation.get("usage"))
        details = {name: old.get(name) or first(observation, *names) for name, names in _OLD_COUNTS.items()}
    counts = dict.fromkeys(("input", "output", "cache_read", "cache_write", "reasoning", "total"), 0)
    for name, value in details.items():
        if (kind := _kind(name.lower())) and not isinstance(value, dict):
            tokens = tokens_in(details, name)
            # Details of the cache overlap, as when writes are also given by their lifetime.
            counts[kind] = counts[kind] + tokens if kind in ("input", "output") else max(counts[kind], tokens)
    total = counts.pop("total")
    return inclusive(Usage(**counts), total, cache_apart=True, reasoning_apart=True)


def _kind(name: str) -> str:
    if "cache" in name:
        return "cache_write" if "creation" in name or "write" in name else "cache_read"
    if "reasoning" in name or "thought" in name:
        return "reasoning"
    if "details" in name or "modality" in name:
        return ""
    sides = {"input": ("input", "prompt"), "output": ("output", "completion", "candidates"), "total": ("total",)}
    return next((side for side, starts in sides.items() if name.startswith(starts)), "")
