"""What Anthropic refuses."""

from collections.abc import Iterator

from foveal.wire.markers import MARKER_LIMIT, markers_in
from foveal.wire.model import Opaque, Reasoning, Request, Result, Text
from foveal.wire.rules import misplaced_system


def violations(request: Request) -> Iterator[str]:
    for index, message in enumerate(request.messages):
        if message.role == "system" and not message.parts:  # It only changes a setting.
            continue
        if index and any(
            isinstance(p, Opaque) and p.type == "compaction" and p.raw.get("signature") for p in message.parts
        ):
            yield f"message {index}: a signed summary is not first"
        if any(item.get("clear_at") and markers_in([item]) for item in message.items):
            yield f"message {index}: a system message that lapses has a cache marker"
        kinds = [isinstance(part, Result) for part in message.parts]
        if kinds != sorted(kinds, reverse=True):
            yield f"message {index}: a result comes after other content"
        if not message.parts or any(isinstance(part, Text) and not part.text.strip() for part in message.parts):
            yield f"message {index}: content is empty"
        if message.role != "assistant" and any(isinstance(part, Reasoning) for part in message.parts):
            yield f"message {index}: reasoning outside an assistant message"
    yield from misplaced_system(request.messages)
    body, items = request.body, [item for message in request.messages for item in message.items]
    places = (body.get("tools"), body.get("system"), items, [body])
    long_lived = [marker.get("ttl") == "1h" for place in places for marker in markers_in(place)]
    if len(long_lived) > MARKER_LIMIT:
        yield f"{len(long_lived)} cache markers, over the limit of {MARKER_LIMIT}"
    if long_lived != sorted(long_lived, reverse=True):
        yield "a one-hour cache marker follows a five-minute one"
