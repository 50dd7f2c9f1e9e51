"""What the readers of tracing libraries share.

They record a prompt or a reply as a provider's whole body, as its messages alone, or as plain text.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from foveal.logs.conversations import Conversations, LoggedCall
from foveal.logs.decoding import as_object, embedded, first, objects
from foveal.logs.loose import read_definitions, read_messages
from foveal.logs.recording import Recording
from foveal.wire.model import Message, Tool

_LISTS = ("messages", "contents", "input", "prompt")
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "systemInstruction")


def read_prompt(value: Any) -> tuple[list[Message], tuple[Tool, ...]]:
    value = embedded(value)
    body = as_object(value)
    if "role" not in body and any(name in body for name in _LISTS):
        value = first(body, *_LISTS)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]  # A batch of one.
    # Langfuse lists LangChain's tools among the messages.
    declared = [each for each in objects(value) if each.get("role") == "tool" and _is_definition(each.get("content"))]
    if declared:
        value = [each for each in value if each not in declared]
    system, tools = read_preamble(body | as_object(body.get("config")))
    return system + read_messages(value), tools + read_definitions([each["content"] for each in declared])


def read_preamble(body: Any) -> tuple[list[Message], tuple[Tool, ...]]:
    """The system prompt and tools of a request, or of a response that repeats them."""
    fields = as_object(embedded(body))
    return read_instructions(first(fields, *_INSTRUCTIONS)), read_definitions(fields.get("tools"))


def read_instructions(value: Any) -> list[Message]:
    return read_messages(as_object(value).get("parts", value), "system")


def read_reply(value: Any) -> list[Message]:
    value = embedded(value)
    body = as_object(value)
    if choices := objects(first(body, "choices", "candidates")):
        value = first(choices[0], "message", "content", "text")
    elif body and "role" not in body and "tool_calls" not in body:
        value = first(body, "output", "message", "content") or value
    return [message for message in read_messages(value, "assistant") if message.role == "assistant"]


def _is_definition(content: Any) -> bool:
    return isinstance(content, dict) and ("function" in content or "input_schema" in content)


def innermost(found: Mapping[str, LoggedCall], parents: Mapping[str, str]) -> list[LoggedCall]:
    """Each call once, oldest first, from spans by their ids.

    A framework, its client library and a gateway may each wrap the same call in a span, and an agent's span may add up
    its calls. So the innermost span that has usage counts. Content comes from around it if it has none.
    """
    above = {key: list(_ancestors(key, parents)) for key in found}
    billed = {key for key, each in found.items() if each.call.usage}
    wrappers = {outer for key in billed for outer in above[key]}
    counted = billed - wrappers
    unbilled = {key for key in found.keys() - billed - wrappers if counted.isdisjoint(above[key])}
    counted |= unbilled - {outer for key in unbilled for outer in above[key]}
    twins: dict[str, LoggedCall] = {}  # For a counted span, another with content that stands for the same call.
    for key, each in found.items():
        for outer in (outer for outer in above[key] if outer in found):
            if key in counted and found[outer].prompt and found[outer].call.usage in (None, each.call.usage):
                twins.setdefault(key, found[outer])
            elif outer in counted and each.prompt:
                twins.setdefault(outer, each)
    calls: dict[object, LoggedCall] = {}
    for key in filter(counted.__contains__, found):
        each = found[key] if found[key].prompt or key not in twins else replace(twins[key], call=found[key].call)
        # Two libraries may also report one reply side by side, within moments.
        calls.setdefault((each.call.id, each.call.usage, parents.get(key), round(each.call.time or 0)), each)
    return sorted(calls.values(), key=lambda each: each.call.time or 0)


def recordings(name: str, source: str, calls: Iterable[LoggedCall]) -> list[Recording]:
    conversations = Conversations(name, source)
    for each in calls:
        if each.prompt or each.call.usage:
            conversations.add(replace(each, prompt=each.prompt or None))
    # That no tools were logged does not show that none were sent.
    return [replace(each, tools=each.tools or None) for each in conversations.recordings()]


def _ancestors(key: str, parents: Mapping[str, str]) -> Iterator[str]:
    seen = {key}
    while (key := parents.get(key, "")) and key not in seen:
        seen.add(key)
        yield key
