"""Exact sizes by subtraction: count a request, take one kind of content out, and count it again.

Each kind stays out once it has been taken, so the differences add up to the whole. A kind is charged for the framing
that goes with it, and what remains at the end (the user's words and the template around them) is `user`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias, TypeVar

from msgspec.structs import replace

from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.report.pieces import BUCKETS, Bucket, bucket_of, tool_of
from foveal.wire.fields import repaired
from foveal.wire.formats import COUNTERS, write_request
from foveal.wire.model import Json, Media, Message, Part, Request, Result, Text

Count: TypeAlias = Callable[[Request], int]
"""A counting endpoint: the tokens that the model would read for a request."""
Service: TypeAlias = Literal["anthropic", "openai", "llama"]
_T = TypeVar("_T")
_Change: TypeAlias = Callable[[Part, Message], Part | None]
_FIRST: tuple[Bucket, ...] = ("reasoning", "media", "assistant")
_LAST: tuple[Bucket, ...] = ("summary", "instructions", "tools", "system")
_PLACEHOLDER = Message("user", (Text("."),))  # No endpoint counts a request without a message.


@contextmanager
def counter(service: Service, url: str, key: str = "", model: str = "") -> Iterator[Count]:
    """The counting endpoint of Anthropic, OpenAI or llama-server. `model` overrides that of each request."""
    from foveal.agent.endpoint import Endpoint, EndpointError  # Slow, and most reports count nothing.

    api, route, answer_field = COUNTERS[service]
    with Endpoint(url, api, model, key, timeout=120) as endpoint:

        def ask(path: str, body: Json, field: str, kind: type[_T]) -> _T:
            if not isinstance(answer := endpoint.ask(path, repaired(body)).get(field), kind):
                raise EndpointError(f"The endpoint gave no count: the answer from {path} has no `{field}`.")
            return answer

        def count(request: Request) -> int:
            body = write_request(replace(request, model=model or request.model), api)
            if service != "llama":
                return ask(route, body, answer_field, int)
            prompt = ask(route, body, answer_field, str)
            return len(ask("/tokenize", {"content": prompt, "add_special": True}, "tokens", list))

        yield count


def request_of(recording: Recording, call: RecordedCall) -> Request:
    prompt, opening = recording.messages[: call.prompt_end], recording.opening
    return Request(recording.api, call.model, prompt[:opening], recording.tools or (), prompt[opening:])


def exact_buckets(request: Request, count: Count) -> tuple[dict[Bucket, int], dict[str, int]]:
    """The buckets, and `results` by tool."""
    buckets: dict[Bucket, int] = dict.fromkeys(BUCKETS, 0)
    results: dict[str, int] = {}
    size = count(request)
    for bucket, tool, smaller in _peel(request):
        if smaller != request:
            request, before, size = smaller, size, count(smaller)
            buckets[bucket] += before - size
            if tool:
                results[tool] = before - size
    buckets["user"] += size
    return buckets, results


def marginal_costs(request: Request, count: Count) -> dict[str, int]:
    """What each tool adds beside all the others. The history has no part in that, so it is not sent."""
    request = replace(request, system=(), messages=(_PLACEHOLDER,))
    whole = count(request) if request.tools else 0
    return {
        tool.name: whole - count(replace(request, tools=tuple(other for other in request.tools if other is not tool)))
        for tool in request.tools
        if not tool.deferred
    }


def _peel(request: Request) -> Iterator[tuple[Bucket, str, Request]]:
    """Ever smaller requests, each with the bucket and tool that it has just lost.

    The order keeps each valid: reasoning goes before an edit can void it, and a result stays until its call goes.
    """
    for bucket in _FIRST:
        request = _changed(request, _without(bucket))
        yield bucket, "", request
    names = {call.id: call.name for message in request.messages for call in message.calls}
    results = [part for message in request.messages for part in message.parts if bucket_of(part, message) == "results"]
    for tool in dict.fromkeys(tool_of(result, names) for result in results):
        request = _changed(request, _emptying(tool, names))
        yield "results", tool, request
    request = _changed(request, _without("arguments", "results"))
    yield "arguments", "", request
    for bucket in _LAST:
        request = _changed(replace(request, tools=()) if bucket == "tools" else request, _without(bucket))
        yield bucket, "", request


def _without(*buckets: Bucket) -> _Change:
    def change(part: Part, message: Message) -> Part | None:
        if "media" in buckets and isinstance(part, Result):
            return replace(part, extras=tuple(extra for extra in part.extras if not isinstance(extra, Media)))
        return None if bucket_of(part, message) in buckets else part

    return change


def _emptying(tool: str, names: dict[str, str]) -> _Change:
    def change(part: Part, message: Message) -> Part | None:
        if bucket_of(part, message) != "results" or tool_of(part, names) != tool:
            return part
        return Result(part.call_id, "") if isinstance(part, Result) else None

    return change


def _changed(request: Request, change: _Change) -> Request:
    def each(messages: tuple[Message, ...]) -> Iterator[Message]:
        for message in messages:
            parts = tuple(kept for part in message.parts if (kept := change(part, message)))
            if parts:
                yield message if parts == message.parts else Message(message.role, parts)

    return replace(
        request, system=tuple(each(request.system)), messages=tuple(each(request.messages)) or (_PLACEHOLDER,)
    )
