"""Converse's replies, streamed in Amazon's binary frames. Only a call has an opening event, and usage comes last."""

import re
import struct
import zlib
from collections import defaultdict
from contextlib import suppress

from foveal.wire.fields import decode, encode, optional, without
from foveal.wire.model import Json
from foveal.wire.reply import BlockReply
from foveal.wire.sse import Event, Framer

_PRELUDE, _CHECKSUM, _STRING = 12, 4, 7
_TYPE = re.compile(rb":(?:event-type|exception-type|error-code)\x07(..)", re.DOTALL)
_IN_STOP = ("stopReason", "additionalModelResponseFields")
_PADDING = "p"


class BinaryFramer(Framer):
    """An event reads as an object with one key, its type, as the SDKs present it."""

    def feed(self, chunk: bytes) -> list[Event]:
        pending, events = self._pending, []
        pending += chunk
        while len(pending) >= _PRELUDE + _CHECKSUM <= (size := int.from_bytes(pending[:4])) <= len(pending):
            events.append(_event(bytes(pending[:size])))
            del pending[:size]
        if pending and not chunk:  # The client's SDK can say what is wrong with it.
            events.append(Event(bytes(pending), b""))
            pending.clear()
        return events


def _event(raw: bytes) -> Event:
    end = _PRELUDE + int.from_bytes(raw[4:8])
    found = _TYPE.search(raw, _PRELUDE, end)
    kind = raw[found.end() : found.end() + int.from_bytes(found[1])] if found else b""
    return Event(raw, b'{"%b":%b}' % (kind, raw[end:-_CHECKSUM] or b"{}"))


def frame(kind: str, payload: Json) -> bytes:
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


def blocks_of(response: Json) -> list[Json]:
    return optional(optional(optional(response, "output", dict), "message", dict), "content", list)


class ConverseReply(BlockReply):
    framer = BinaryFramer
    heartbeat = frame("ping", {})  # The SDKs pass over an event of a type that they do not know.
    total_field, lists_rounds = "totalTokens", False
    outputs = ("outputTokens",)
    in_total = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", *outputs)
    stop_field = "stopReason"

    def _call_in(self, block: Json) -> Json | None:
        return optional(block, "toolUse", dict)

    def _blocks_in(self, response: Json) -> list[Json]:
        return blocks_of(response)

    def _holding(self, response: Json, blocks: list[Json]) -> Json:
        return {**response, "output": {"message": {"role": "assistant", "content": blocks}}}

    def begin(self, own: frozenset[str]) -> None:
        super().begin(own)
        self._starts: dict[int, Json] = {}
        self._deltas: defaultdict[int, list[Json]] = defaultdict(list)

    def feed(self, event: Event) -> bytes:
        kind, data = next(iter((event.json() or {}).items()), ("", {}))
        if kind == "messageStart":
            return self._open(event)
        if kind in ("contentBlockStart", "contentBlockDelta", "contentBlockStop"):
            return self._block_event(kind, data, event.raw)
        if kind in ("messageStop", "metadata"):
            blocks = [block for at, start in self._starts.items() if (block := _block(start, self._deltas[at]))]
            self.response = self._holding(self.response | without(data, _PADDING), blocks)
            self.ended = {"stopReason", "usage"} <= self.response.keys()
            return self._hold(event)
        return self._hold(event, {kind: data}) if kind.endswith("Exception") else event.raw

    def _block_event(self, kind: str, data: Json, raw: bytes) -> bytes:
        index = data["contentBlockIndex"]
        if index not in self._starts:
            self._starts[index] = optional(data, "start", dict)
            self._number(index, self._starts[index])
        self._deltas[index].append(optional(data, "delta", dict))
        if (place := self._places.get(index)) is None:
            return b""
        return frame(kind, {**data, "contentBlockIndex": place}) if self.altered and place != index else raw

    def complete(self) -> bool:
        return "stopReason" in self.response

    def say(self, text: str) -> tuple[Json, bytes]:
        place = {"contentBlockIndex": self._shown}
        stream = frame("contentBlockDelta", {**place, "delta": {"text": text}}) + frame("contentBlockStop", place)
        return self._holding({}, [{"text": text}]), stream

    def close(self, joined: Json) -> bytes:
        stop = {name: joined[name] for name in _IN_STOP if name in joined}
        return frame("messageStop", stop) + frame("metadata", without(joined, "output", *_IN_STOP))

    def fail(self, error: Json) -> bytes:
        kind = "validationException" if error.get("type") == "invalid_request_error" else "modelStreamErrorException"
        return frame(kind, {"message": error.get("message")})


def _block(start: Json, deltas: list[Json]) -> Json | None:
    """A block as it would have come without streaming. None for a blank text, which no history may hold."""

    def whole(name: str, pieces: list[Json]) -> str:
        return "".join(piece.get(name) or "" for piece in pieces)

    if call := start.get("toolUse"):
        arguments = {}
        with suppress(ValueError):  # A call with no arguments has no JSON, and one that was cut short has half.
            arguments = decode(whole("input", [delta["toolUse"] for delta in deltas if "toolUse" in delta]))
        return {"toolUse": {**call, "input": arguments}}
    if result := start.get("toolResult"):
        return {"toolResult": {**result, "content": [each for delta in deltas for each in delta.get("toolResult", ())]}}
    if thoughts := [delta["reasoningContent"] for delta in deltas if "reasoningContent" in delta]:
        if redacted := whole("redactedContent", thoughts):
            return {"reasoningContent": {"redactedContent": redacted}}
        signed = {"signature": signature} if (signature := whole("signature", thoughts)) else {}
        return {"reasoningContent": {"reasoningText": {"text": whole("text", thoughts), **signed}}}
    return {"text": text} if (text := whole("text", deltas)).strip() else None
