"""A log file as a series of JSON records: its lines, the elements of its array, or the one document that it is."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from msgspec import Raw

from foveal.errors import InputError
from foveal.lazy import cached_property
from foveal.logs import torn
from foveal.logs.decoding import Fields, decode, fields_of, is_json, kind_of
from foveal.logs.recording import Gap
from foveal.logs.unpack import PACKINGS, unpack
from foveal.wire.fields import FieldError

T = TypeVar("T")

_LINES_TO_TRY = 20
_ARRAY, _INDENTED = re.compile(rb"\s*\["), re.compile(rb"\s*\{\s*[\r\n]")
_BETWEEN_DOCUMENTS = re.compile(rb"(?<=\n\})\s*(?=\{)")


class NotALogError(InputError):
    """The file is in no format that Foveal reads. In a folder, that is no fault."""


class Located:
    """A context that turns what a malformed record raises into an `InputError` that says where the record is."""

    def __init__(self, place: str) -> None:
        self._place, self._unit, self._number = place, "", 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        place = f"{self._place}, {self._unit} {self._number}" if self._unit and self._number else self._place
        if isinstance(error, json.JSONDecodeError):
            place += f", line {error.lineno}, column {error.colno}"
            raise InputError(f"{place}: not valid JSON ({error.msg}).") from None
        if isinstance(error, RecursionError):
            raise InputError(f"{place}: the JSON is nested too deeply.") from None
        if isinstance(error, FieldError | msgspec.DecodeError):
            raise InputError(f"{place}: {str(error).rstrip('.')}.") from None


class LogFile(Located):
    """Read it inside `with`, so that an error names the record.

    A torn line is no error: the whole records in it are read, and `gaps` tells of the rest.
    """

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        super().__init__(str(path))
        self.path, self.name = path, log_name(path)
        self._unit, self._records = _split(as_utf8(unpack(path) if data is None else data))
        self._torn: set[int] = set()

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[bytes]:
        """Each record as it was written, torn or not."""
        return (record for _, record in self._records)

    def with_fields(self) -> Iterator[tuple[bytes, Fields]]:
        """Each record, with its fields if it is an object."""
        return self._decoded(lambda record: (record, fields_of(record))) if self._unit else iter(self._document)

    def rows(self, shape: type[T], *kinds: str, holding: str = "") -> Iterator[T]:
        """The records that fit the shape. One of these `type`s, or holding that field, must. The rest need not."""
        return (row for row in self._decoded(partial(_row, shape, kinds, holding)) if row is not None)

    def records(self, shape: type[T], wanted: Callable[[Fields], bool]) -> Iterator[T]:
        return (decode(record, shape) for record, fields in self.with_fields() if wanted(fields))

    def documents(self, shape: type[T], wanted: Callable[[Fields], bool]) -> Iterator[tuple[str, T]]:
        """The same, where each record is a whole conversation, with a name for it."""
        chosen = [(self._number, record) for record, fields in self.with_fields() if wanted(fields)]
        for count, (self._number, record) in enumerate(chosen, 1):
            yield (f"{self.name}, conversation {count}" if len(chosen) > 1 else self.name), decode(record, shape)
        self._number = 0

    @property
    def gaps(self) -> list[Gap]:
        """The damage found in what has been read."""
        if not self._torn:
            return []
        others = f" and {len(self._torn) - 1:,} more" if len(self._torn) > 1 else ""
        place = f"{self.path.name}, {self._unit} {min(self._torn):,}{others}"
        return [Gap(f"Damaged text was skipped ({place}), so calls may be missing.", too_low=True)]

    def _decoded(self, read: Callable[[bytes], T]) -> Iterator[T]:
        for number, record in self._records:
            self._number = number
            try:
                value = read(record)
            except json.JSONDecodeError:
                if not self._unit:
                    raise
                yield from map(read, self._salvaged(number, record))
            else:
                yield value
        self._number = 0

    def _salvaged(self, number: int, line: bytes) -> list[bytes]:
        records, is_whole = torn.salvage(line, self._openings)
        is_being_written = number == self._records[-1][0] and not records and torn.is_cut_short(line)
        if not (is_whole or is_being_written):
            self._torn.add(number)
        return records

    @cached_property
    def _document(self) -> list[tuple[bytes, Fields]]:
        """The only record, if there is one. It may be large, so its fields are found once."""
        if self._records and self._records[0][1].lstrip().startswith(b"["):
            decode(self._records[0][1], list)  # An array that could not be split, so this says where it is broken.
        return [(record, fields_of(record)) for record in self]

    @cached_property
    def _openings(self) -> set[str]:
        return torn.openings(record for _, record in self._records)


def log_name(path: Path) -> str:
    return Path(path.stem if path.suffix.lower() in PACKINGS else path.name).stem


def as_utf8(data: bytes) -> bytes:
    encoding = json.detect_encoding(data)
    is_padded = data.startswith(bytes(4))  # No encoding begins so, but a torn file may.
    return data if encoding == "utf-8" or is_padded else data.decode(encoding, "replace").encode()


def _row(shape: type[T], kinds: tuple[str, ...], holding: str, record: bytes) -> T | None:
    try:
        return decode(record, shape)
    except msgspec.ValidationError:
        if kind_of(fields := fields_of(record)) in kinds or holding in fields:
            raise
        return None


def _split(data: bytes) -> tuple[str, list[tuple[int, bytes]]]:
    """What the records are called, if there are several, and each with its number."""
    if _ARRAY.match(data):
        try:
            return "item", list(enumerate(map(bytes, decode(data, list[Raw])), 1))
        except (ValueError, RecursionError):
            return "", [(1, data)]  # Whoever reads the document reports where it is broken.
    if _INDENTED.match(data):  # Some exporters print one indented document after another.
        documents = [data] if is_json(data) else _BETWEEN_DOCUMENTS.split(data)
        return "document" if len(documents) > 1 else "", list(enumerate(documents, 1))
    every = data.split(b"\n" if b"\n" in data else b"\r")  # Several times as fast as `splitlines`.
    lines = [(number, line) for number, line in enumerate(every, 1) if line and not line.isspace()]
    first = lines[0][1].strip() if lines else b""
    starts = (line for _, line in lines[:_LINES_TO_TRY] if line.startswith(b"{"))
    # The first lines may be torn. But a document's own lines may be objects too, if it is not indented.
    if len(lines) > 1 and (_starts_with_record(first) or (any(map(is_json, starts)) and not is_json(data))):
        return "line", lines
    return "", [(1, data)] if first.startswith(b"{") else []


def _starts_with_record(line: bytes) -> bool:
    return line.startswith(b"{") and (is_json(line) or bool(torn.salvage(line, set())[0]))
