"""Whose conversations a request belongs with: a digest of who is calling, then the scope that the caller named.

An API key is the caller. An OAuth token is replaced every few hours, so something that outlasts it stands in.
Those claims are not verified here: a request with a forged token gets no reply from the provider.
"""

from base64 import urlsafe_b64decode
from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import sha256

from aiohttp import web
from msgspec.structs import replace

from foveal.connect.headers import SCOPE, credentials_in
from foveal.connect.proxy.guard import RefusalError
from foveal.errors import InputError
from foveal.sources.base import Caller, Erasable, OwnTool, Source
from foveal.wire.fields import encode, object_in
from foveal.wire.model import Json

_OAUTH = "sk-ant-oat"


def with_query_key(request: web.Request) -> Mapping[str, str]:
    """The headers, as if a key in the URL, where Google takes one, had come among them. These never go upstream."""
    key, headers = request.query.get("key", ""), request.headers.copy()
    if key and key not in credentials_in(headers):
        # The header may hold a gateway's key, and then both count.
        headers["api-key" if "x-goog-api-key" in headers else "x-goog-api-key"] = key
    return headers


def scope_of(headers: Mapping[str, str], body: Json) -> str:
    caller = [_lasting(credential, headers, body) or credential for credential in credentials_in(headers)]
    digest = sha256(encode(caller)).hexdigest()[:32]
    if not (name := headers.get(SCOPE, "")).isprintable():
        raise RefusalError(400, "the Foveal-Scope header must be printable UTF-8 text.")
    return f"{digest}/{name}" if name else digest


def scope_of_key(key: str, name: str) -> str:
    """The scope of a caller who sends only this key, and `name` as its Foveal-Scope."""
    if key.startswith(_OAUTH):
        raise InputError("An OAuth token does not say whose it is. Pick its scope from `foveal memory list`.")
    if not name.isprintable():
        raise InputError("A scope behind the proxy is printable text.")
    return scope_of({"authorization": key, SCOPE: name}, {})


def proven_scope(headers: Mapping[str, str]) -> str:
    """The scope, for a request that no provider will check. Claims in a token prove nothing there."""
    for credential in credentials_in(headers):
        if credential.startswith(_OAUTH) or _lasting(credential, headers, {}):
            raise RefusalError(403, "the proxy cannot verify an OAuth token or a JWT. Erase its scope in the store.")
    return scope_of(headers, {})


class Shared:
    """A source behind the proxy. Many people can share one key, so a note about a user needs a named scope too."""

    def __init__(self, source: Source) -> None:
        self._source, self.brief = source, source.brief
        if isinstance(source, Erasable):
            self.erased = source.erased

    def tools(self) -> Sequence[OwnTool]:
        return [OwnTool(tool.definition, partial(_run, tool)) for tool in self._source.tools()]

    def forget(self, scope: str) -> None:
        if forget := getattr(self._source, "forget", None):
            forget(scope)


def _run(tool: OwnTool, arguments: Json, caller: Caller) -> str:
    is_nobody = arguments.get("about") == "user" and "/" not in caller.scope
    return tool.run(arguments, replace(caller, scope="") if is_nobody else caller)  # Memory then refuses, and says why.


def _lasting(token: str, headers: Mapping[str, str], body: Json) -> list[object]:
    if token.startswith(_OAUTH):
        metadata = body.get("metadata")
        user = object_in(str(metadata.get("user_id")) if isinstance(metadata, dict) else "")
        if user.get("device_id"):  # Random, and known only to this installation of Claude Code.
            return ["device", user["device_id"], user.get("account_uuid")]
        return ["session", session] if (session := headers.get("x-claude-code-session-id")) else []
    if token.count(".") == 2 and (claims := _jwt_claims(token)).get("sub") and claims.get("iss"):
        return ["subject", claims["iss"], claims["sub"], headers.get("chatgpt-account-id")]
    return []


def _jwt_claims(token: str) -> Json:
    try:
        return object_in(urlsafe_b64decode(token.split(".")[1] + "=="))
    except ValueError:
        return {}
