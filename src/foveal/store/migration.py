"""Reading version 1 of decisions: the plain JSON of release 0.1, and the encrypted values of release 0.2.

Only a conversation's own messages open its values, so they cannot be converted when the store is opened. They stay
under their old keys until they expire, and each is converted when its conversation asks for it.
"""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b, shake_256
from hmac import compare_digest
from typing import Any

import msgspec

from foveal.store.decisions import VERSION_1_MARK, Store

_SEALED, _TAG_END = b"\x01", 17


def has_older_values(store: Store) -> bool:
    scope, key = VERSION_1_MARK
    return bool(store.get(scope, [key]))


def older_values(store: Store, scope: str, secrets: Mapping[str, bytes]) -> dict[str, Any]:
    """Takes keys of version 2 with their secrets, and returns the values of version 1 for them, converted."""
    places = [(key, *old) for key, secret in secrets.items() for old in _old_places(key, secret)]
    found, values = store.get(scope, [old_key for _, old_key, _ in places]), {}
    for key, old_key, secret in places:
        with suppress(KeyError, TypeError, ValueError):
            value = msgspec.json.decode(_opened(found[old_key], secret))
            values[key] = _record(dict(value), old_key) if key.startswith("2d") else value
    return values


def _old_places(key: str, secret: bytes) -> list[tuple[str, bytes]]:
    """The keys that older releases used for this value, oldest first, each with the secret that opens it."""
    match key[1]:
        case "d":
            return [(key[2:], secret)]
        case "x":
            return [(key[1:].partition("/")[0], secret)]
        case "n":
            name, digest = secret.decode(errors="surrogatepass"), blake2b(secret, digest_size=32).digest()
            return [(name, b""), (f"r{name}", b""), (f"s{digest[:16].hex()}", digest[16:])]
    return []


def _opened(stored: bytes, secret: bytes) -> bytes:
    if not stored.startswith(_SEALED):
        return stored
    tag, masked = stored[1:_TAG_END], stored[_TAG_END:]
    stream = shake_256(secret + tag).digest(len(masked))
    value = (int.from_bytes(masked) ^ int.from_bytes(stream)).to_bytes(len(masked))
    if not compare_digest(tag, blake2b(value, key=secret, digest_size=len(tag)).digest()):
        raise ValueError("the value does not match its seal")
    return value


def _record(old: dict[str, Any], key: str) -> dict[str, Any]:
    label = old.get("conversation", "")
    is_shared = any(old.get(mark) for mark in ("is_shared", "has_rival_pins", "sequel"))
    parent = "" if old.get("is_first") or old.get("length") == 1 else "unknown"
    return old | {"lineage": {"id": label or key, "label": label, "parent": parent, "is_shared": is_shared}}
