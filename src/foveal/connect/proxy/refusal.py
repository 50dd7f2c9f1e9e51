"""The proxy's own errors, in a shape that the SDKs of both makers read."""

from aiohttp import web

from foveal.connect.payload import encode
from foveal.wire.model import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 504: "timeout_error"}


class RefusalError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        kind = _TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        self.status = status
        self.error: Json = {"type": kind, "message": f"Foveal: {message}", "code": code, "param": None}

    def response(self) -> web.Response:
        body = encode({"type": "error", "error": self.error})
        return web.Response(status=self.status, body=body, content_type="application/json")
