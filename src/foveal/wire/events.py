"""Streams of events: server-sent, or in Amazon's binary frames.

An event keeps its bytes, so one that needs no change is forwarded exactly as it came.
"""

import re
import struct
import zlib

from msgspec import Struct

from foveal.wire.fields import encode, object_in
from foveal.wire.model import Json

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_PRELUDE, _CHECKSUM, _STRING = 12, 4, 7
_TYPE = re.compile(rb":(?:event-type|exception-type|error-code)\x07(..)", re.DOTALL)


class Event(Struct, frozen=True):
    raw: bytes
    text: bytes
    """What its `data` lines hold."""

    def json(self) -> Json | None:
        """None for a comment, a sentinel such as `[DONE]`, or anything else that is no JSON object."""
        return object_in(self.text) or None


class Framer:
    """Cuts a byte stream into events, wherever its chunks happen to end."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes. The empty chunk ends the stream, and with it any last event."""
        pending, events, start = self._pending, [], 0
        searched = max(len(pending) - 2, 0)
        pending += chunk
        for blank in _BLANK_LINE.finditer(pending, searched):
            events.append(_event(bytes(pending[start : blank.end()])))
            start = blank.end()
        self._pending = pending[start:] if start else pending
        if not chunk and self._pending.strip():
            events.append(_event(bytes(self._pending) + b"\n\n"))
        return events


def _event(raw: bytes) -> Event:
    return Event(raw, b"\n".join(line[5:] for line in raw.splitlines() if line.startswith(b"data:")).strip())


def frame(data: Json) -> bytes:
    """An event, named after its `type` if it has one."""
    name = f"event: {data['type']}\n".encode() if "type" in data else b""
    return b"%bdata: %b\n\n" % (name, encode(data))


class BinaryFramer(Framer):
    """An event reads as an object with one key, its type, as the SDKs present it."""

    def feed(self, chunk: bytes) -> list[Event]:
        pending, events = self._pending, []
        pending += chunk
        while len(pending) >= _PRELUDE + _CHECKSUM <= (size := int.from_bytes(pending[:4])) <= len(pending):
            events.append(_binary_event(bytes(pending[:size])))
            del pending[:size]
        if pending and not chunk:  # The client's SDK can say what is wrong with it.
            events.append(Event(bytes(pending), b""))
            pending.clear()
        return events


def _binary_event(raw: bytes) -> Event:
    end = _PRELUDE + int.from_bytes(raw[4:8])
    found = _TYPE.search(raw, _PRELUDE, end)
    kind = raw[found.end() : found.end() + int.from_bytes(found[1])] if found else b""
    return Event(raw, b'{"%b":%b}' % (kind, raw[end:-_CHECKSUM] or b"{}"))


def binary_frame(kind: str, payload: Json) -> bytes:
    sort = "exception" if kind.endswith("Exception") else "event"
    named = ((f":{sort}-type", kind), (":content-type", "application/json"), (":message-type", sort))
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
        for name, value in named
    )
    content = headers + encode(payload)
    message = struct.pack(">II", _PRELUDE + len(content) + _CHECKSUM, len(headers))
    for piece in (content, b""):  # One checksum closes the prelude, and another the whole.
        message += zlib.crc32(message).to_bytes(_CHECKSUM) + piece
    return message
