"""What the proxy refuses, and how: callers that are not its user, and bodies past its limits."""

import gc
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http import HttpProcessingError

from foveal.connect.headers import TOKEN
from foveal.wire.fields import decode, encode
from foveal.wire.model import Json

BODY_LIMIT = 128 * 2**20
DEPTH_LIMIT = 200
_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 504: "timeout_error"}


class RefusalError(Exception):
    """An error of the proxy's own, in a shape that both Anthropic's and OpenAI's SDKs read."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        kind = _TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        self.status = status
        self.error: Json = {"type": kind, "message": f"Foveal: {message}", "code": code, "param": None}

    def response(self) -> web.Response:
        body = encode({"type": "error", "error": self.error})
        return web.Response(status=self.status, body=body, content_type="application/json")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def admit(request: web.Request, token: str) -> None:
    """A web page can reach a loopback port, directly or under a name of its own. Origin and Host give it away."""
    refuse_other_origins(request)
    if token:
        if not compare_digest(request.headers.get(TOKEN, "").encode(errors="replace"), token.encode()):
            raise RefusalError(401, "this proxy needs its token in the Foveal-Token header.")
    elif not is_loopback(_hostname(request.headers.get("host", ""))):
        raise RefusalError(403, "the Host header must name this machine's loopback, unless FOVEAL_TOKEN is set.")
    if ".." in request.path.split("/"):
        raise RefusalError(400, "a path may not contain `..`.")
    if request.headers.get("upgrade", "").lower() == "websocket":
        raise RefusalError(426, "WebSockets are not served. Use HTTP.")


def refuse_other_origins(request: web.Request) -> None:
    host = request.headers.get("host", "")
    if request.headers.get("origin", f"http://{host}").partition("://")[2] != host:
        raise RefusalError(403, "requests from a web page of another origin are refused.")


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


async def read_body(request: web.Request) -> bytes:
    """The body, decompressed. Unlike `Request.read`, this leaves no copy behind for as long as a reply streams."""
    too_large = RefusalError(413, f"the request is over the limit of {BODY_LIMIT >> 20} MiB, counted uncompressed.")
    if (request.content_length or 0) > BODY_LIMIT:
        raise too_large
    chunks, size = [], 0
    try:
        while chunk := await request.content.readany():
            if (size := size + len(chunk)) > BODY_LIMIT:
                raise too_large
            chunks.append(chunk)
    except (web.RequestPayloadError, HttpProcessingError):
        raise RefusalError(400, "the body is incomplete, or does not match its Content-Encoding.") from None
    return b"".join(chunks)


def parse_body(content: bytes) -> Json:
    too_deep = RefusalError(400, f"the request is nested deeper than the limit of {DEPTH_LIMIT} levels.")
    try:
        body = decode(content)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise RefusalError(400, f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise RefusalError(400, "the body must be a JSON object.")
    level = [body]
    for _ in range(DEPTH_LIMIT + 1):
        if not (level := gc.get_referents(*level)):  # The members of a whole level, without a loop in Python.
            return body
    raise too_deep
