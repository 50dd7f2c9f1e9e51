"""JSON on the wire."""

import json
from typing import Any

import msgspec

from foveal.wire.fields import plain, to_json
from foveal.wire.model import Json


def decode(content: bytes | bytearray | str) -> Any:
    """Raises ValueError, or RecursionError for a value nested too deeply."""
    try:
        return msgspec.json.decode(content)
    except msgspec.DecodeError:
        return json.loads(content)  # Clients do send lone surrogates, which only the slower parser takes.


def object_in(content: bytes | str) -> Json:
    """The JSON object that the content holds. Empty if it holds anything else."""
    try:
        value = decode(content)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (UnicodeEncodeError, TypeError):  # A lone surrogate, or one of an SDK's own objects.
        return to_json(plain(value)).encode()
