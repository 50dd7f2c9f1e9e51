"""Whose conversations a request belongs with: a digest of who is calling, then the scope that the caller named.

An API key is the caller. An OAuth token is replaced every few hours, so something that outlasts it stands in.
Those claims are not verified here: a request with a forged token gets no reply from the provider.
"""

from base64 import urlsafe_b64decode
from collections.abc import Mapping
from hashlib import sha256

from foveal.connect.payload import decode, encode
from foveal.connect.routes import SCOPE, credentials_in
from foveal.wire.model import Json


def scope_of(headers: Mapping[str, str], body: Json) -> str:
    caller = [_lasting(credential, headers, body) or credential for credential in credentials_in(headers)]
    digest = sha256(encode(caller)).hexdigest()[:32]
    return f"{digest}/{name}" if (name := headers.get(SCOPE)) else digest


def _lasting(token: str, headers: Mapping[str, str], body: Json) -> list[object]:
    if token.startswith("sk-ant-oat"):
        metadata = body.get("metadata")
        user = _claims(str(metadata.get("user_id")) if isinstance(metadata, dict) else "")
        if user.get("device_id"):  # Random, and known only to this installation of Claude Code.
            return ["device", user["device_id"], user.get("account_uuid")]
        return ["session", session] if (session := headers.get("x-claude-code-session-id")) else []
    if token.count(".") == 2 and (claims := _jwt_claims(token)).get("sub") and claims.get("iss"):
        return ["subject", claims["iss"], claims["sub"], headers.get("chatgpt-account-id")]
    return []


def _jwt_claims(token: str) -> Json:
    try:
        return _claims(urlsafe_b64decode(token.split(".")[1] + "=="))
    except ValueError:
        return {}


def _claims(text: str | bytes) -> Json:
    try:
        claims = decode(text)
    except (ValueError, RecursionError):
        return {}
    return claims if isinstance(claims, dict) else {}
