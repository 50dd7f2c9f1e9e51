"""Asking for a reply of a given type, in each API's own way."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from foveal.agent.endpoint import Endpoint
from foveal.errors import FovealError
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Api, Json

T = TypeVar("T")


class Answer(msgspec.Struct, frozen=True):
    answer: str


class ReplyError(FovealError):
    """The reply was cut short or ignored the schema, so there is no answer to grade."""


def ask(endpoint: Endpoint, body: Json, kind: type[T]) -> T:
    """The model's reply to `body` as a `kind`, which is a Struct."""
    if (reply := _parsed(endpoint.text(endpoint.send(with_schema(body, endpoint.api, kind))), kind)) is None:
        hint = "" if endpoint.api == "chat" else " Some servers, such as llama-server, enforce it only with --api chat."
        raise ReplyError(f"The reply was cut short, or does not fit the JSON schema.{hint}")
    return reply


def ask_if_need_be(endpoint: Endpoint, sent: Json, answer: str, kind: type[T]) -> T:
    """A free reply as a `kind`. If it is not one, the same request goes again with the schema enforced.

    The schema cannot go with the first, because some servers then let the model call no tool.
    """
    return _parsed(answer, kind) or ask(endpoint, without_calls(sent, endpoint.api), kind)


def questionnaire(questions: Sequence[str]) -> tuple[str, str, type[msgspec.Struct]]:
    """The questions as one message, how to reply in words, and the reply's type, which has a field for each."""
    fields = [f"q{number}" for number in range(1, len(questions) + 1)]
    listed = "\n".join(["A few questions before we go on.", *map("{}: {}".format, fields, questions)])
    form = f"Reply with a JSON object that has a short answer under each of {', '.join(fields)}."
    return listed, form, msgspec.defstruct("Answers", [(field, str) for field in fields])


def without_calls(body: Json, api: Api) -> Json:
    return DIALECTS[api].forbidding_calls(body) if body.get("tools") else body


def with_schema(body: Json, api: Api, kind: type) -> Json:
    """`body`, asking for JSON that fits `kind`. Not every server shows the model the schema, so say it in words too."""
    _, definitions = msgspec.json.schema_components([kind], ref_template="{name}")
    return DIALECTS[api].with_schema(body, kind.__name__, _strict(definitions[kind.__name__], definitions))


def _parsed(text: str, kind: type[T]) -> T | None:
    try:
        # A server that does not enforce the schema lets the model put a fence or a sentence around the object.
        return msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1], type=kind)
    except (msgspec.DecodeError, UnicodeError):
        return None


def _strict(node: Any, definitions: Json) -> Any:
    """The form that providers enforce: no references or defaults, every field required and no other allowed."""
    if isinstance(node, list):
        return [_strict(each, definitions) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _strict(definitions[node["$ref"]], definitions)
    plain = {key: _strict(value, definitions) for key, value in node.items() if key not in ("default", "properties")}
    if "properties" in node:
        fields = {name: _strict(field, definitions) for name, field in node["properties"].items()}
        return plain | {"properties": fields, "required": list(fields), "additionalProperties": False}
    if "enum" in node and all(isinstance(choice, str) for choice in node["enum"]):
        return {"type": "string"} | plain
    return plain
