"""A model behind any of the APIs: a body goes in, a response comes out, and what it cost is added up."""

import copy
import time
from collections.abc import Sequence
from threading import Lock
from typing import Self

import httpx2
from msgspec import Struct

from foveal.connect.transport import pause_before_retry
from foveal.errors import FovealError, InputError
from foveal.meter.models import price
from foveal.wire.dialect import Dialect
from foveal.wire.fields import object_in, repaired, to_json
from foveal.wire.formats import DIALECTS, dialect_of
from foveal.wire.model import Api, Json, Message, Request, Text, Tool, Usage

_LONGEST_WAIT = 60.0


class EndpointError(FovealError):
    """A call failed for good. `status` is 0 when no response came."""

    def __init__(self, message: str, status: int = 0, content: bytes = b"") -> None:
        super().__init__(message)
        self.status, self.content = status, content


class SpendingLimitError(FovealError):
    """The limit has been reached, so the call was not made."""


class Tally(Struct, frozen=True):
    calls: int = 0
    usage: Usage = Usage()
    cost: float | None = 0.0
    """US dollars at list prices, or None once a call went to a model whose price is unknown."""

    def __add__(self, other: "Tally") -> "Tally":
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Tally(self.calls + other.calls, self.usage + other.usage, cost)

    def __str__(self) -> str:
        cost = "price unknown" if self.cost is None else f"${self.cost:.4f}"
        tokens = f"{self.usage.input:,} tokens in ({self.usage.cache_read:,} cached), {self.usage.output:,} out"
        return f"{self.calls:,} call{'s' * (self.calls != 1)}, {tokens}, {cost}"


class Endpoint:
    """One model at one address. Threads may share it. Called with a prompt, it returns the reply's text.

    `tally` is everything spent through it and its branches. `max_cost` is checked before each call, so the calls in
    flight when it is reached still finish.
    """

    def __init__(
        self,
        url: str,
        api: Api,
        model: str,
        key: str = "",
        *,
        max_cost: float | None = None,
        retries: int = 4,
        timeout: float = 600,
    ) -> None:
        self.dialect = dialect_of({}, api)
        self.api, self.model, self._retries = api, model, retries
        self._base = _base(url)
        self._lock = Lock()
        self._start_tally(max_cost, ())
        # Redirects are not followed, so the key goes to this address and no other.
        self._client = httpx2.Client(
            headers=_headers(self.dialect, key.strip()), timeout=httpx2.Timeout(timeout, connect=10)
        )

    def branch(self, max_cost: float | None = None) -> Self:
        """The same connection with a tally and a limit of its own. What it spends counts here too."""
        branch = copy.copy(self)
        branch._start_tally(max_cost, (self, *self._parents))
        return branch

    def body(
        self, messages: str | Sequence[Message], system: str = "", tools: Sequence[Tool] = (), max_tokens: int = 4_096
    ) -> Json:
        """A request in this endpoint's format."""
        turns = (Message("user", (Text(messages),)),) if isinstance(messages, str) else tuple(messages)
        prompt = (Message("system", (Text(system),)),) if system else ()
        fields = self.dialect.new_fields(max_tokens)
        return self.dialect.write(Request(self.api, self.model, prompt, tuple(tools), turns, fields))

    def send(self, body: Json) -> Json:
        """The response. Raises `EndpointError`, or `SpendingLimitError` without calling."""
        for payer in (self, *self._parents):
            payer._check_limit()
        body = {"model": self.model, **body}
        sent = self._post(self._address(body["model"]), self.dialect.posted(body))
        response = self._decode(sent, [each.reply_field for each in DIALECTS.values()])
        usage = self.usage(response)
        spent = Tally(1, usage, price(body["model"], usage) if self.dialect.usage_in(response) else None)
        with self._lock:
            for payer in (self, *self._parents):
                payer.tally += spent
        return response

    def ask(self, path: str, body: Json) -> Json:
        """The answer of a route that costs nothing, such as a token counter. Raises `EndpointError`.

        `path` goes after the model's own, as `count_tokens` does. With a leading slash, it goes after the server's.
        """
        base = self._address(self.model).path
        if path.startswith("/"):
            base = base.removesuffix(self.dialect.route).removesuffix("/v1")
        return self._decode(self._post(self._base.copy_with(path=f"{base}/{path.removeprefix('/')}"), body), ())

    def usage(self, response: Json) -> Usage:
        return self.dialect.usage_in(response) or Usage()

    def reply(self, response: Json) -> list[Message]:
        """What the response adds to the history."""
        return self.dialect.read_items(self.dialect.reply_items(response))

    def text(self, response: Json) -> str:
        return "\n".join(message.text for message in self.reply(response) if message.text)

    def __call__(self, prompt: str) -> str:
        return self.text(self.send(self.body(prompt)))

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_tally(self, max_cost: float | None, parents: tuple["Endpoint", ...]) -> None:
        if max_cost is not None and not is_priced(self.model):
            raise InputError(f"The price of {self.model!r} is unknown, so no spending limit can be kept. Leave it out.")
        self.tally, self._max_cost, self._parents = Tally(), max_cost, parents

    def _check_limit(self) -> None:
        if self._max_cost is None:
            return
        if self.tally.cost is None:
            raise EndpointError("A response had no usage, or no known price, so the spending limit cannot be kept.")
        if self.tally.cost >= self._max_cost:
            raise SpendingLimitError(f"The spending limit of ${self._max_cost:g} is reached: {self.tally}.")

    def _address(self, model: str) -> httpx2.URL:
        return self._base.copy_with(path=self.dialect.address(self._base.path.rstrip("/"), model))

    def _post(self, url: httpx2.URL, body: Json) -> httpx2.Response:
        content, attempt = to_json(body).encode(), 0
        while True:
            try:
                response = self._client.post(url, content=content)
            except httpx2.HTTPError as error:
                raise EndpointError(f"No response from {_shown(url)}: {error or type(error).__name__}") from None
            pause = pause_before_retry(response.status_code, response.headers, attempt)
            if pause is None or attempt >= self._retries:
                return response
            time.sleep(min(pause, _LONGEST_WAIT))
            attempt += 1

    def _decode(self, response: httpx2.Response, fields: Sequence[str]) -> Json:
        """The JSON object, which must have one of `fields` if there are any."""
        decoded: Json = repaired(object_in(response.content))
        error = decoded.get("error")
        if response.is_success and not error and decoded and (not fields or decoded.keys() & fields):
            return decoded
        reason = error.get("message") if isinstance(error, dict) else error
        said = str(reason or response.text or response.reason_phrase)[:500]
        if response.is_success and not error:
            said = f"this is not a model's response: {said}"
        message = f"{_shown(response.url)} answered {response.status_code}: {said}"
        raise EndpointError(message, response.status_code, response.content)


def is_priced(model: str) -> bool:
    return price(model, Usage()) is not None


def _base(url: str) -> httpx2.URL:
    """A host, a base URL as an SDK takes it, or the whole address."""
    try:
        base = httpx2.URL(url)
    except httpx2.InvalidURL as error:
        raise InputError(f"The model's URL is malformed: {error}") from None
    if base.scheme not in ("http", "https") or not base.host:
        raise InputError(f"The model's URL must start with http:// or https://, but is {url!r}.")
    return base


def _headers(dialect: Dialect, key: str) -> dict[str, str]:
    if not (key.isascii() and key.isprintable()):
        raise InputError("The API key holds a character that cannot be sent in a header.")
    return {"content-type": "application/json", **dialect.headers(key)}


def _shown(url: httpx2.URL) -> str:
    """An address for messages, without the parts that may hold a secret."""
    return str(url.copy_with(userinfo=b"", query=None))
