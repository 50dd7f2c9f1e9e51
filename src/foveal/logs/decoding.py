"""Decoding JSON records as leniently as clients write them, and picking values out of loosely typed ones."""

import json
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from foveal.wire.fields import repaired, to_json
from foveal.wire.model import Json

T = TypeVar("T")

Fields = dict[str, Raw]
"""An object whose values are not decoded yet, which is enough to tell formats apart."""


def decode(record: bytes | Raw, shape: type[T]) -> T:
    decoder: msgspec.json.Decoder[T] = _decoder(shape)  # type: ignore[arg-type]
    try:
        return decoder.decode(record)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, UnicodeDecodeError):
        # Clients write what strict JSON forbids: half of an emoji where they cut a text short, and NaN.
        return decoder.decode(msgspec.json.encode(repaired(json.loads(bytes(record).decode(errors="replace")))))


def fields_of(record: bytes | Raw | None) -> Fields:
    """The fields of an object. Any other value has none."""
    try:
        return decode(record, Fields) if record else {}
    except msgspec.ValidationError:
        return {}


def items_of(value: Raw | None) -> list[Raw]:
    """The elements of an array, not decoded yet. Any other value has none."""
    try:
        return decode(value, list[Raw]) if value else []
    except msgspec.ValidationError:
        return []


def kind_of(fields: Fields, name: str = "type") -> str:
    """A field that names a kind of record, or nothing if it is not a string."""
    value = decode(fields[name], object) if name in fields else ""
    return value if isinstance(value, str) else ""


@cache
def _decoder(shape: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape, strict=False)


def is_json(line: bytes) -> bool:
    try:
        decode(line, Raw)
    except (ValueError, RecursionError):
        return False
    return True


def embedded(value: Any) -> Any:
    """The object or array that a string spells, for logs that keep JSON inside JSON. Any other value is returned."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        return decode(value.encode(), object)
    except (ValueError, RecursionError):
        return value


def first(fields: Json, *names: str) -> Any:
    """The first of these fields that is there."""
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
