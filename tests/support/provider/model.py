"""The provider without its HTTP: judges a request, runs the script and keeps the log."""

import json
import time
from collections.abc import Callable, Mapping

from . import chat, converse, gemini, messages, responses
from .cache import Cache
from .prompt import Prompt, tokens
from .values import Exchange, Json, RejectedError, Reply, Request, Script, Usage, require

APIS = {"messages": messages, "chat": chat, "responses": responses, "gemini": gemini, "converse": converse}
SUMMARY = "So far the work has gone as planned."


class Model:
    def __init__(
        self,
        script: Script = lambda _: "Done.",
        *,
        summarise: Script = lambda _: SUMMARY,
        window: int = 200_000,
        clock: Callable[[], float] = time.time,
        most_bytes: int = 0,
        truncates: bool = False,
    ) -> None:
        """With `truncates`, a prompt over the window is answered, and reported as the size of the window."""
        self.most_bytes, self.truncates = most_bytes, truncates
        self.script, self.window, self.clock = script, window, clock
        self.log: list[Exchange] = []
        self.summarise = summarise
        self.summaries: list[Exchange] = []  # Foveal's requests for one. They are neither in the log nor numbered.
        self._cache = Cache()
        self._answered = 0

    @property
    def rejections(self) -> list[str]:
        return [f"{each.rejection.rule}: {each.rejection}" for each in (*self.log, *self.summaries) if each.rejection]

    @property
    def dropped(self) -> list[str]:
        """Reasoning that calls lost without failing."""
        return [name for each in self.log for name in each.dropped]

    def respond(self, api: str, body: Json, headers: Mapping[str, str] | None = None) -> Json:
        """The response to a request, or `RejectedError`."""
        exchange = self.exchange(self.request(api, body, headers or {}))
        if exchange.rejection:
            raise exchange.rejection
        return exchange.response

    def count(self, api: str, body: Json) -> int:
        return _read(self.request(api, body, {})).tokens

    def request(self, api: str, body: Json, headers: Mapping[str, str], path: str = "") -> Request:
        kind = getattr(APIS[api], "Request", Request)
        return kind(api, body, {name.lower(): value for name, value in headers.items()}, self._answered, path)

    def exchange(self, request: Request) -> Exchange:
        api = APIS[request.api]
        try:
            prompt = _read(request)
            require(not self.most_bytes or len(json.dumps(request.body)) <= self.most_bytes, "bytes", "No.")
            require(self.truncates or prompt.tokens <= self.window, "window", api.overflow(prompt.tokens, self.window))
        except RejectedError as rejection:
            status = 413 if rejection.rule == "bytes" else 400
            exchange = Exchange(request, status, rejection, response=api.error(status, str(rejection), rejection.rule))
        else:
            exchange = self._answer(request, prompt)
        return self._logged(exchange)

    def _logged(self, exchange: Exchange) -> Exchange:
        (self.summaries if exchange.request.asks_for_summary else self.log).append(exchange)
        return exchange

    def _answer(self, request: Request, prompt: Prompt) -> Exchange:
        api = APIS[request.api]
        is_prewarm = request.body.get("max_tokens") == 0 or request.body.get("prompt_cache_options", {}).get("prewarm")
        reply = Reply() if is_prewarm else (self.summarise if request.asks_for_summary else self.script)(request)
        reply = Reply(reply) if isinstance(reply, str) else reply
        self._answered += not (is_prewarm or request.asks_for_summary)
        cached, written = api.use_cache(self._cache, prompt, request.body, self.clock())
        output = tokens([reply.text, reply.reasoning, [[call.name, call.arguments] for call in reply.calls]])
        usage = Usage(reply.reported_input or min(prompt.tokens, self.window), cached, written, output)
        response = api.answer(request, prompt, reply, usage, self._answered)
        return Exchange(request, usage=usage, response=response, dropped=prompt.dropped)


def _read(request: Request) -> Prompt:
    try:
        return APIS[request.api].read(request)
    except (KeyError, TypeError, AttributeError) as error:
        raise RejectedError("shape", f"A field is missing or has the wrong type: {error!r}") from error
