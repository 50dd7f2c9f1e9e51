"""What a client would have done to its request, had it seen the hidden rounds."""

from collections.abc import Sequence

from foveal.wire.dialect import Dialect, unmarked
from foveal.wire.markers import marked
from foveal.wire.model import Json

_SAID = ("content", "tool_calls", "refusal", "audio")


def continued(body: Json, hidden: Sequence[Json], dialect: Dialect) -> Json:
    """The request with the hidden items appended.

    A cache marker at the end of the client's history moves to the new end. Left behind, it would have each hidden
    result paid for in full on every later round.
    """
    items, added = list(dialect.items(body)), list(hidden)
    blocks = items[-1].get("content") if items and dialect.api == "messages" else None
    if isinstance(blocks, list) and blocks and (marker := blocks[-1].get(dialect.marker_key)):
        items[-1] = {**items[-1], "content": [*blocks[:-1], unmarked(blocks[-1])]}
        added[-1] = marked(added[-1], marker, dialect)
    return {**body, dialect.list_field: items + added}


def in_container(body: Json, responses: Sequence[Json]) -> Json:
    """The request, naming the container in which the provider ran code, since otherwise it starts an empty one."""
    started = [each["container"]["id"] for each in responses if each.get("container")]
    if not started:
        return body
    asked = body.get("container")
    return {**body, "container": {**asked, "id": started[-1]} if isinstance(asked, dict) else started[-1]}


def sendable(items: Sequence[Json]) -> list[Json]:
    """A model may end its turn with nothing to say, and providers refuse a history that holds such a message."""
    return [item for item in items if item.get("role") != "assistant" or any(map(item.get, _SAID))]
