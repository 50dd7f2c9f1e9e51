"""Exact sizes by subtraction: count a request, take one kind of content out, and count it again.

Each kind stays out once it has been taken, so the differences add up to the whole. A kind is charged for the framing
that goes with it, and what remains at the end (the user's words and the template around them) is `user`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import TypeAlias, TypeVar

from msgspec.structs import replace

from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.report.pieces import BUCKETS, Bucket, Piece
from foveal.measure.report.timeline import CallStep, Track
from foveal.wire.fields import repaired
from foveal.wire.formats import COUNTERS, write_request
from foveal.wire.model import Json, Message, Request, Result, Text, Usage

Count: TypeAlias = Callable[[Request], int]
"""A counting endpoint: the tokens that the model would read for a request."""
_T = TypeVar("_T")
_ORDER: tuple[Bucket, ...] = (
    "reasoning", "media", "assistant", "arguments", "summary", "instructions", "tools", "system",
)  # fmt: skip
_PLACEHOLDER = Message("user", (Text("."),))  # No endpoint counts a request without a message.


@contextmanager
def counter(service: str, url: str, key: str = "", model: str = "") -> Iterator[Count]:
    """The counting endpoint of one of the `COUNTERS`. `model` overrides that of each request."""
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


def count_steps(steps: Sequence[CallStep], count: Count) -> list[str]:
    """Puts exact buckets in place of the estimates. Returns a note for each count that could not be used."""
    notes = []
    for step in steps:
        buckets, results = _exact_buckets(step, count)
        total = sum(buckets.values())
        if not (step.call.usage or step.track.recording.total_usage):
            step.usage = Usage(total, step.usage.output)
        if total <= step.usage.input:
            step.buckets, step.results, step.is_exact = buckets | {"unlogged": step.usage.input - total}, results, True
        else:
            said = f"{total:,} tokens for call {step.number}, which was billed {step.usage.input:,}"
            notes.append(f"The endpoint counted {said}. Where it counts more, the estimate stands.")
    return notes


def _exact_buckets(step: CallStep, count: Count) -> tuple[dict[Bucket, int], dict[str, int]]:
    """The buckets, and `results` by tool."""
    buckets: dict[Bucket, int] = dict.fromkeys(BUCKETS, 0)
    results: dict[str, int] = {}
    request = request_of(step.track.recording, step.call)
    size = count(request)
    for bucket, tool, pieces in _peel(step.track.pieces[: step.end]):
        system, messages = _messages_of(pieces, step.track)
        smaller = replace(request, system=system, messages=messages, tools=() if bucket == "tools" else request.tools)
        if smaller != request:
            request, before, size = smaller, size, count(smaller)
            buckets[bucket] += before - size
            if tool:
                results[tool] = before - size
    buckets["user"] += size
    return buckets, results


def marginal_costs(step: CallStep, count: Count) -> dict[str, int]:
    """What each tool adds beside all the others. The history has no part in that, so it is not sent."""
    request = replace(request_of(step.track.recording, step.call), system=(), messages=(_PLACEHOLDER,))
    whole = count(request) if request.tools else 0
    return {
        tool.name: whole - count(replace(request, tools=tuple(other for other in request.tools if other is not tool)))
        for tool in request.tools
        if not tool.deferred
    }


def _peel(pieces: list[Piece]) -> Iterator[tuple[Bucket, str, list[Piece]]]:
    """Ever fewer pieces, each time with the bucket and tool that have just gone.

    The order keeps each request valid: reasoning goes before an edit can void it, and a result is only emptied until
    its call goes.
    """
    for bucket in _ORDER:
        if bucket == "arguments":
            for tool in dict.fromkeys(piece.tool for piece in pieces if piece.bucket == "results"):
                pieces = [_emptied(each) if (each.bucket, each.tool) == ("results", tool) else each for each in pieces]
                yield "results", tool, pieces
            pieces = [piece for piece in pieces if piece.bucket != "results"]
        pieces = [piece for piece in pieces if piece.bucket != bucket]
        yield bucket, "", pieces


def _emptied(result: Piece) -> Piece:
    return replace(result, part=Result(result.part.call_id, "") if isinstance(result.part, Result) else None)


def _messages_of(pieces: list[Piece], track: Track) -> tuple[tuple[Message, ...], tuple[Message, ...]]:
    """The opening system messages and the others. One that has lost nothing stays exactly as it was logged."""
    system, others = list[Message](), list[Message]()
    for at, group in groupby((piece for piece in pieces if piece.part), lambda piece: piece.message):
        message, kept = track.recording.messages[at], list(group)
        if kept != track.pieces[track.piece_at(at) : track.piece_at(at + 1)]:
            message = Message(message.role, tuple(piece.part for piece in kept if piece.part))
        (system if at < track.recording.opening else others).append(message)
    return tuple(system), tuple(others or [_PLACEHOLDER])
