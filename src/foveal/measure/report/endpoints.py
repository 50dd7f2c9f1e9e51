"""The counting endpoints of Anthropic, OpenAI and llama-server, as callables for `exact`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from foveal.agent.endpoint import PATHS, Endpoint, EndpointError
from foveal.measure.report.exact import Count
from foveal.wire.fields import repaired
from foveal.wire.formats import write_request
from foveal.wire.model import Api, Json, Request

Service: TypeAlias = Literal["anthropic", "openai", "llama"]
_ROUTES: dict[Service, tuple[Api, str]] = {
    "anthropic": ("messages", "/count_tokens"),
    "openai": ("responses", "/input_tokens"),
}


@contextmanager
def counter(service: Service, url: str, key: str = "", model: str = "") -> Iterator[Count]:
    """`model` stands in for the one that a request names."""

    def body(request: Request, api: Api) -> Json:
        return write_request(replace(request, model=model or request.model), api)

    if service == "llama":
        with (
            _Route(url, "chat", key, "/apply-template") as template,
            _Route(url, "chat", key, "/tokenize") as tokenizer,
        ):

            def count(request: Request) -> int:
                prompt = template.ask(body(request, "chat"), "prompt", str)
                return len(tokenizer.ask({"content": prompt, "add_special": True}, "tokens", list))

            yield count
    else:
        api, path = _ROUTES[service]
        with _Route(url, api, key, path) as route:
            yield lambda request: route.ask(body(request, api), "input_tokens", int)


class _Route(Endpoint):
    """A path beside a model's, with the same address rules, key and retries."""

    def __init__(self, url: str, api: Api, key: str, path: str) -> None:
        super().__init__(url, api, "", key, timeout=120)
        base = self._url.path
        if api == "chat":  # llama-server's own routes stand at its root.
            base = base.removesuffix(PATHS[api]).removesuffix("/v1")
        self._url = self._url.copy_with(path=base + path)

    def ask(self, body: Json, field: str, kind: type) -> Any:
        response = self._post(msgspec.json.encode(repaired(body)))
        try:
            answer = msgspec.json.decode(response.content, type=dict).get(field)
        except ValueError:
            answer = None
        if not (response.is_success and isinstance(answer, kind)):
            raise EndpointError(
                f"{self._shown} gave no count. It answered {response.status_code}: {response.text[:500]}"
            )
        return answer
