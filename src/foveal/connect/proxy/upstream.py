"""Where requests go, and the call that takes them there. Only the proxy's own command may name an upstream."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Self
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from msgspec import Struct
from msgspec.structs import astuple
from yarl import URL

from foveal.connect.headers import credentials_in, is_own_header
from foveal.connect.proxy import detour
from foveal.connect.proxy.guard import RefusalError, is_loopback, read_body
from foveal.connect.transport import Response, Send
from foveal.errors import InputError
from foveal.wire.fields import encode
from foveal.wire.formats import dialect_at
from foveal.wire.model import Json

_HOP_BY_HOP = frozenset(
    ("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "trailer")
) | {"transfer-encoding", "upgrade", "host", "expect"}
_VARIABLES = {
    "ANTHROPIC_BASE_URL": "anthropic",
    "OPENAI_API_BASE": "openai",
    "OPENAI_BASE_URL": "openai",
    "GOOGLE_GEMINI_BASE_URL": "google",
}
"""Where the SDKs look for their base URLs. Of two for one maker, the later counts."""


class Upstreams(Struct, frozen=True):
    """Base URLs, each as its maker's SDK would take it."""

    anthropic: str = "https://api.anthropic.com"
    openai: str = "https://api.openai.com/v1"
    chatgpt: str = "https://chatgpt.com/backend-api/codex"
    google: str = "https://generativelanguage.googleapis.com"
    aws: str | None = None
    """Bedrock has an address for each region, so there is no default."""
    is_chosen: bool = False
    """Whether the user chose an upstream, which then stands in for the makers' own APIs."""
    takes_detours: bool = False
    """Whether the proxy started a command, which may say where a call was going."""

    @classmethod
    def chosen(cls, url: str) -> Self:
        """One upstream for every route."""
        return cls(url, url, url, url, url, is_chosen=True)

    @classmethod
    def for_proxy(cls, port: int, chosen: str | None, environment: Mapping[str, str]) -> Self:
        """Unless the user chose one, the SDKs' variables count: a key for a gateway must keep going to that gateway."""
        if chosen and _is_local_port(chosen, port):
            raise InputError(f"The upstream is the proxy itself, on port {port}. Choose another --port.")
        if chosen:
            return cls.chosen(chosen)
        found: dict[str, Any] = {maker: url for name, maker in _VARIABLES.items() if (url := environment.get(name))}
        return cls(**{maker: url for maker, url in found.items() if not _is_local_port(url, port)})

    def __post_init__(self) -> None:
        for base in (each for each in astuple(self) if isinstance(each, str)):
            try:
                url = URL(base)
            except ValueError:
                url = URL()
            if url.scheme not in ("http", "https") or not url.host or url.user or url.query_string or url.fragment:
                raise InputError(
                    "The upstream must be an http or https URL with no password or query, like http://localhost:8080."
                )

    def url_for(self, request: web.Request) -> URL:
        if not (self.takes_detours and request.path.startswith("/via/")):
            return self._url_by_maker(request)
        proof, _, target = request.rel_url.raw_path_qs.removeprefix("/via/").partition("/")
        if not detour.is_allowed(proof, target):
            raise RefusalError(403, "only the command that this proxy started may name its upstream.")
        url = target.replace("/", "://", 1)
        try:
            if self.is_chosen and "{0.scheme}://{0.netloc}".format(urlsplit(url)) in detour.MAKERS:
                return self._url_by_maker(request.clone(rel_url=URL(url, encoded=True).relative()))
            return URL(url, encoded=True)
        except ValueError:
            raise RefusalError(400, "the base URL in the agent's settings is not a URL.") from None

    def _url_by_maker(self, request: web.Request) -> URL:
        path, maker = request.rel_url.raw_path_qs, _maker_for(request)
        base = self.chatgpt if maker == "openai" and "chatgpt-account-id" in request.headers else getattr(self, maker)
        if base is None:
            raise RefusalError(400, "this route goes to Bedrock. Set --upstream to the address of your region.")
        others = _owners_of_keys(request) - {maker}
        if maker == "google" and any(key.startswith("sk-") for key in _keys_in(request)):
            others.add("openai")
        if base in astuple(_MAKERS) and others:
            whose = f"this route goes to {_NAMES[maker]}, but the key is {_NAMES[min(others)]}'s."
            raise RefusalError(400, f"{whose} Set --upstream.")
        base = base.rstrip("/")
        # OpenAI's base URLs include the version, and Anthropic's do not.
        if path.startswith("/v1/") and (urlsplit(base).path if maker == "openai" else base.endswith("/v1")):
            path = path.removeprefix("/v1")
        elif maker == "anthropic" and dialect_at("POST", "/".join(request.path.split("/")[:2])):
            path = path if base.endswith("/v1") else f"/v1{path}"
        return URL(base + path, encoded=True)


_MAKERS = Upstreams()
_NAMES = {"anthropic": "Anthropic", "openai": "OpenAI", "google": "Google"}


def _is_local_port(url: str, port: int) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "") and urlsplit(url).port == port
    except ValueError:
        return False


def _maker_for(request: web.Request) -> str:
    """Whose API a request is for. Its path decides, unless several makers have it (/v1/models). Then its headers do."""
    steps, headers = request.path.split("/"), request.headers
    if dialect := next(filter(None, (dialect_at("POST", "/".join(steps[: at + 1])) for at in range(len(steps)))), None):
        return dialect.maker
    if "google" in (owners := _owners_of_keys(request)) or {"v1beta", "v1alpha"} & set(steps[1:3]):
        return "google"
    has_only_its_header = "x-api-key" in headers and "authorization" not in headers
    is_anthropic = steps[1] == "api" or "anthropic-version" in headers or has_only_its_header
    return "anthropic" if is_anthropic or "anthropic" in owners else "openai"


def _keys_in(request: web.Request) -> list[str]:
    return [*credentials_in(request.headers), *request.query.getall("key", ())]


def _owners_of_keys(request: web.Request) -> set[str]:
    """The makers whose keys the request holds, as far as their form or their place shows it."""
    keys, has_header = _keys_in(request), bool(credentials_in(request.headers))
    is_googles = "x-goog-api-key" in request.headers or ("key" in request.query and not has_header)
    signs = {
        "anthropic": any(key.startswith("sk-ant-") for key in keys),
        "google": is_googles or any(key.startswith(("AIza", "ya29.")) for key in keys),
    }
    return {maker for maker, is_there in signs.items() if is_there}


def open_session(timeout: float) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),  # One caller's cookies must not reach another's call.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=min(timeout, 30), sock_read=timeout),
        skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
    )


def end_to_end(headers: Iterable[tuple[str, str]], *without: str) -> list[tuple[str, str]]:
    """The headers that a proxy passes on."""
    return [
        (k, v) for k, v in headers if k.lower() not in _HOP_BY_HOP and k.lower() not in without and not is_own_header(k)
    ]


@lru_cache(maxsize=8)
def _outer_proxy(origin: URL) -> str | None:
    """The proxy that the environment names. aiohttp's `trust_env` would also send credentials from ~/.netrc."""
    host = origin.host or ""
    return None if is_loopback(host) or proxy_bypass(host) else getproxies().get(origin.scheme)


async def forward(session: aiohttp.ClientSession, url: URL, request: web.Request) -> aiohttp.ClientResponse:
    """Sends on a request that is not Foveal's business. The response stays as it came, compressed or not."""
    headers = end_to_end(request.headers.items())
    data: object = request.content if request.body_exists else None
    if "content-encoding" in request.headers:  # The server has decompressed it.
        data, headers = await read_body(request), end_to_end(headers, "content-encoding", "content-length")
    return await session.request(
        request.method,
        url,
        data=data,
        headers=headers,
        skip_auto_headers=("Accept-Encoding",),
        auto_decompress=False,
        allow_redirects=False,
        proxy=_outer_proxy(url.origin()),
    )


def sender(session: aiohttp.ClientSession, url: URL, request: web.Request, content: bytes) -> Send:
    """For the rounds of a call to a model, which came with this content."""
    headers = end_to_end(request.headers.items(), "content-length", "content-encoding", "accept-encoding")
    proxy = _outer_proxy(url.origin())

    async def send(body: Json | None) -> Response:
        nonlocal content
        data = content if body is None else encode(body)
        content = b""  # A reply may stream for minutes, and needs no copy of it.
        reply = await session.post(url, data=data, headers=headers, allow_redirects=False, proxy=proxy)
        # Releasing it closes the connection, unless it was read to its end.
        return Response(reply.status, end_to_end(reply.headers.items()), reply.content.iter_any(), reply.release)

    return send
