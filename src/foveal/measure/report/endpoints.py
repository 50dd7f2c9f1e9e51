"""The counting endpoints of Anthropic, OpenAI and llama-server, as callables for `exact`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias, TypeVar

from msgspec.structs import replace

from foveal.agent.endpoint import Endpoint, EndpointError
from foveal.measure.report.exact import Count
from foveal.wire.fields import repaired
from foveal.wire.formats import write_request
from foveal.wire.model import Api, Json, Request

T = TypeVar("T")
Service: TypeAlias = Literal["anthropic", "openai", "llama"]
_ROUTES: dict[Service, tuple[Api, str]] = {
    "anthropic": ("messages", "count_tokens"),
    "openai": ("responses", "input_tokens"),
    "llama": ("chat", "/apply-template"),
}


@contextmanager
def counter(service: Service, url: str, key: str = "", model: str = "") -> Iterator[Count]:
    """`model` stands in for the one that a request names."""
    api, route = _ROUTES[service]
    with Endpoint(url, api, model, key, timeout=120) as endpoint:

        def ask(path: str, body: Json, field: str, kind: type[T]) -> T:
            if not isinstance(answer := endpoint.ask(path, repaired(body)).get(field), kind):
                raise EndpointError(f"The endpoint gave no count: the answer from {path} has no `{field}`.")
            return answer

        def count(request: Request) -> int:
            body = write_request(replace(request, model=model or request.model), api)
            if service != "llama":
                return ask(route, body, "input_tokens", int)
            prompt = ask(route, body, "prompt", str)
            return len(ask("/tokenize", {"content": prompt, "add_special": True}, "tokens", list))

        yield count
