"""What a model is sent, and asking it for a reply of a given type."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from foveal.agent.endpoint import Endpoint
from foveal.errors import FovealError
from foveal.measure.trials.grading import Words
from foveal.meter.sizes import count_message, count_request, count_tool
from foveal.wire.formats import DIALECTS, read_request
from foveal.wire.model import Api, Call, Json, Message, Opaque, Request, Result, Text, Tool
from foveal.wire.tools import read_tools

T = TypeVar("T")
HOW_TO_REPLY = 'Reply in JSON, with only the exact value under "answer", or "unknown" if you were not given it.'
REPLY_TOKENS = 20
"""For estimates. A reasoning model writes more."""
_LONGEST_TEXT = 4_096  # Many models refuse a limit much above this.


class Answer(msgspec.Struct, frozen=True):
    answer: str


class ReplyError(FovealError):
    """The reply was cut short or ignored the schema, so there is no answer to grade."""


class SentView(msgspec.Struct, frozen=True, dict=True):
    """A request as the model gets it."""

    body: Json
    api: Api

    @cached_property
    def request(self) -> Request:
        return read_request(self.body, self.api)

    @cached_property
    def words(self) -> Words:
        parts = [part for message in (*self.request.system, *self.request.messages) for part in message.parts]
        texts = [part.text for part in parts if isinstance(part, Text | Result)]
        return Words("\n".join(texts + [part.arguments for part in parts if isinstance(part, Call)]))

    @cached_property
    def tools(self) -> list[Tool]:
        """The definitions in view. A deferred one is in view once the history has loaded it."""
        parts = [part for message in self.request.messages for part in message.parts]
        blocks = [*parts, *(extra for part in parts if isinstance(part, Result) for extra in part.extras)]
        opaque = [block for block in blocks if isinstance(block, Opaque)]
        loaded = {block.loaded_tool for block in opaque}
        added = read_tools(tool for block in opaque for tool in block.definitions or ())
        return [*(tool for tool in self.request.tools if not tool.deferred or tool.name in loaded), *added]

    @property
    def schema_tokens(self) -> int:
        return sum(map(count_tool, self.tools))

    @property
    def message_tokens(self) -> int:
        return sum(map(count_message, self.request.messages))

    @property
    def tokens(self) -> int:
        return count_request(self.request) + sum(count_tool(tool) for tool in self.tools if tool.deferred)


class Sampling(msgspec.Struct, frozen=True):
    max_tokens: int = 2_048
    temperature: float | None = None
    """None leaves it to the server, since reasoning models refuse any."""

    def allowing(self, length: int) -> int:
        """The limit for a text of `length` tokens, which get room beside what a short answer may take."""
        return self.max_tokens + min(length, _LONGEST_TEXT)

    def ask(self, endpoint: Endpoint, request: str | Json, kind: type[T]) -> T:
        return ask(endpoint, self._body(endpoint, request), kind)

    def write(self, endpoint: Endpoint, request: str | Json, length: int = 0) -> str:
        """A reply in free words."""
        return endpoint.text(endpoint.send(self._body(endpoint, request, length)))

    def _body(self, endpoint: Endpoint, request: str | Json, length: int = 0) -> Json:
        body = endpoint.body(request, max_tokens=self.allowing(length)) if isinstance(request, str) else request
        return body if self.temperature is None else body | {"temperature": self.temperature}


def user(text: str) -> Message:
    return Message("user", (Text(text),))


def ask(endpoint: Endpoint, body: Json, kind: type[T]) -> T:
    """The model's reply to `body` as a `kind`, which is a Struct."""
    if (reply := _parsed(endpoint.text(endpoint.send(with_schema(body, endpoint.api, kind))), kind)) is None:
        raise ReplyError(
            "The reply was cut short, or does not fit the JSON schema. Raise --max-tokens, or try another --api: "
            "llama-server enforces a schema only on Chat Completions."
        )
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
    return DIALECTS[api].forbidding_calls(body) if DIALECTS[api].tools_in(body) else body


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
