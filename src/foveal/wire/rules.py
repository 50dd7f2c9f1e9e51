"""The rules of a valid request, as far as a rewriter can break them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from foveal.wire.formats import DIALECTS
from foveal.wire.markers import MARKER_LIMIT, count_markers, markers_in
from foveal.wire.model import Api, Message, Reasoning, Request, Result, Text


def violations(request: Request) -> list[str]:
    """Each reason that the provider would have to refuse the request. Messages are numbered after the system prompt."""
    found = list(_unpaired(request.messages, request.api))
    if request.api == "messages":
        found += _messages_rules(request)
    if request.api == "responses":
        found += (
            f"message {index}: a reasoning item lacks the item that followed it"
            for index, message in enumerate(request.messages)
            if message.items and message.items[-1].get("type") == "reasoning"
        )
    return found


def _unpaired(messages: Sequence[Message], api: Api) -> Iterator[str]:
    strict = api != "responses"  # The others want results straight after their calls, not just somewhere later.
    merges = api == "messages"  # Neighbouring assistant messages count as one reply.
    waiting: dict[str, int] = {}
    for index, message in enumerate(messages):
        same_reply = merges and index > 0 and message.role == messages[index - 1].role == "assistant"
        if strict and message.role != "tool" and not same_reply:
            yield from (f"message {at}: call {call_id} has no result" for call_id, at in waiting.items())
            waiting = {}
        for result in message.results:
            if waiting.pop(result.call_id, None) is None:
                yield f"message {index}: result {result.call_id} has no call"
        if not (message.items and message.items[-1].get("async")):
            waiting |= {call.id: index for call in message.calls}
    yield from (f"message {at}: call {call_id} has no result" for call_id, at in waiting.items())


def _messages_rules(request: Request) -> Iterator[str]:
    for index, message in enumerate(request.messages):
        kinds = [isinstance(part, Result) for part in message.parts]
        if kinds != sorted(kinds, reverse=True):
            yield f"message {index}: a result comes after other content"
        if not message.parts or any(isinstance(part, Text) and not part.text.strip() for part in message.parts):
            yield f"message {index}: content is empty"
        if message.role != "assistant" and any(isinstance(part, Reasoning) for part in message.parts):
            yield f"message {index}: reasoning outside an assistant message"
    for index, (first, second) in enumerate(pairwise(request.messages)):
        if first.role == "system" and second.role in ("user", "tool"):
            yield f"message {index}: a system message stands directly before a user message"
    body, dialect = request.body, DIALECTS["messages"]
    items = [item for message in request.messages for item in message.items]
    if (count := count_markers(body, items, dialect)) > MARKER_LIMIT:
        yield f"{count} cache markers, over the limit of {MARKER_LIMIT}"
    places = (body.get("tools"), body.get("system"), items, [{"cache_control": body.get("cache_control")}])
    long_lived = [marker.get("ttl") == "1h" for place in places for marker in markers_in(place, "cache_control")]
    if long_lived != sorted(long_lived, reverse=True):
        yield "a one-hour cache marker follows a five-minute one"
