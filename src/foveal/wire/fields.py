"""JSON: to and from bytes, checked access to its fields, and copies that nobody else can change."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from foveal.errors import InputError
from foveal.wire.model import Json

T = TypeVar("T")
_NAMES = {str: "a string", list: "a list", dict: "an object", type(None): "null", bool: "a boolean"}


class FieldError(InputError):
    """A malformed field. Its path grows as the error passes out through each `inside`."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path or 'The value'} {self.problem}."

    def under(self, parent: str) -> "FieldError":
        return FieldError(f"{parent}.{self.path}".replace(".[", "[").rstrip("."), self.problem)


class inside:  # noqa: N801 (a context manager, named as the standard library's are)
    """Puts a field's name in front of the path of any `FieldError` raised within."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, FieldError):
            raise error.under(self._path) from None


def expect(value: object, kind: type[T], path: str = "") -> T:
    if isinstance(value, kind):
        return value
    found = "missing or null" if value is None else _NAMES.get(type(value), f"of type {type(value).__name__}")
    raise FieldError(path, f"must be {_NAMES.get(kind, 'a number')}, but is {found}")


def required(parent: Json, name: str, kind: type[T]) -> T:
    return expect(parent.get(name), kind, name)


def optional(parent: Json, name: str, kind: type[T]) -> T:
    """The field, or the empty value of its type when it is absent or null."""
    value = parent.get(name)
    return kind() if value is None else expect(value, kind, name)


def listed(value: object, path: str) -> Sequence[Any]:
    """A list, for which a caller in Python may give a tuple."""
    return value if isinstance(value, tuple) else expect(value, list, path)


def read_each(values: object, path: str, read: Callable[[Json], T]) -> list[T]:
    """What `read` makes of each object in a list. An error names the place of the one at fault."""
    objects = listed(values, path)
    found: list[T] = []
    try:
        for value in objects:
            found.append(read(expect(value, dict)))  # noqa: PERF401 (the length so far names the one at fault)
    except FieldError as error:
        raise error.under(f"{path}[{len(found)}]") from None
    return found


def without(parent: Json, *names: str) -> Json:
    return {name: value for name, value in parent.items() if name not in names}


def plain(value: object) -> Any:
    """A deep copy as plain JSON. Agents often put the SDK's own reply objects straight into their history.

    Bytes stay bytes, since an SDK that takes them would encode a text in base64 a second time.
    """
    try:
        return msgspec.to_builtins(value, enc_hook=_from_sdk, builtin_types=(bytes,))
    except RecursionError:
        raise FieldError("", "is nested too deeply, or contains itself") from None
    except TypeError as error:
        raise FieldError("", f"is not JSON: {error}") from None


def _from_sdk(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "to_dict"):
        return value.to_dict(mode="json")
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def well_formed(text: str) -> str:
    """The text with each lone surrogate replaced. JSON can carry them; UTF-8 cannot, and providers refuse them."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def repaired(value: Any) -> Any:
    """Plain JSON in which every string is well formed: the value itself, if it already is."""
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        return map_strings(well_formed, value)
    return value


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(change, key): map_strings(change, item) for key, item in value.items()}
    return type(value)(map_strings(change, item) for item in value) if isinstance(value, list | tuple) else value


def to_json(value: object) -> str:
    return encode(value).decode()


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (UnicodeEncodeError, TypeError):  # A lone surrogate, or one of an SDK's own objects.
        return msgspec.json.encode(repaired(plain(value)))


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


def objects_in(value: object) -> Iterator[Json]:
    """The objects in what may be a list."""
    return (item for item in value if isinstance(item, dict)) if isinstance(value, list | tuple) else iter(())
