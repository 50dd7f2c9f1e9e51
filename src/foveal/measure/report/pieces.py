"""Splits a recorded history into pieces, and says what kind of content each one is."""

import json
from collections.abc import Iterator
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from foveal.logs.recording import Recording
from foveal.meter.sizes import CALL_FRAME, MESSAGE_FRAME, count_part, count_tool
from foveal.meter.tokens import count_text
from foveal.signals.speakers import Kind, Reading, read_notice, speakers
from foveal.wire.fields import to_json
from foveal.wire.model import Call, Media, Message, Opaque, Part, Reasoning, Result, Text, Tool

Bucket: TypeAlias = Literal[
    "unlogged", "system", "instructions", "tools", "summary", "history",
    "user", "assistant", "reasoning", "arguments", "results", "media",
]  # fmt: skip
BUCKETS: tuple[Bucket, ...] = get_args(Bucket)
NO_TOOL = "(unnamed)"
"""The tool of a result whose call is not in the log, or was made in plain text, or that a trace cannot single out."""

_SLICES, _SLICE = 5, 200

_BY_KIND: dict[Kind, Bucket] = {
    "user": "user",
    "system": "system",
    "notice": "instructions",
    "reply": "assistant",
    "call": "arguments",
    "result": "results",
    "media": "media",
}
_OPAQUE: dict[str, Bucket] = {
    # By the last word of the type, as in `additional_tools` or `web_search_call`.
    "tools": "tools",
    "use": "arguments",
    "call": "arguments",
    "result": "results",
    "output": "results",
    "compaction": "summary",
    "document": "media",
}


class Piece(Struct, frozen=True):
    bucket: Bucket
    text: str
    counted: int
    """Its size in the counter's tokens."""
    message: int = -1
    """Its message's index, or -1 for a tool's definition."""
    tool: str = ""
    part: Part | None = None


class Splitter:
    """Splits the recordings of one log. What they share, as branches do, is counted once."""

    def __init__(self, *, sampling: bool = False) -> None:
        """With `sampling`, a long result is sized from a few slices of it."""
        self._sampling = sampling
        self._counts: dict[tuple[object, ...], int] = {}

    def split(self, recording: Recording) -> list[Piece]:
        model = recording.calls[0].model
        pieces = [self._definition(tool) for tool in recording.tools or () if not tool.deferred]
        names: dict[str, str] = {}
        for index, message in enumerate(recording.messages):
            names.update((call.id, call.name) for call in message.calls)
            frame = MESSAGE_FRAME
            for part, bucket in _bucketed(message, is_typed=bool(names)):
                if recording.summaries and isinstance(part, Text) and part.text in recording.summaries:
                    bucket = "summary"
                tool = _tool_of(part, names) if bucket in ("arguments", "results") else ""
                size = frame + self._count(part, model)
                pieces.append(Piece(bucket, _text_of(part), size, index, tool, part))
                frame = 0
        return pieces

    def _definition(self, tool: Tool) -> Piece:
        text = json.dumps(tool.raw or {"name": tool.name, "description": tool.description}, ensure_ascii=False)
        if (tool.name, text) not in self._counts:
            self._counts[tool.name, text] = count_tool(tool)
        return Piece("tools", text, self._counts[tool.name, text], tool=tool.name)

    def _count(self, part: Part, model: str) -> int:
        if isinstance(part, Opaque) or (isinstance(part, Result) and part.extras):  # These cannot be hashed.
            return count_part(part, model)
        if self._sampling and isinstance(part, Result) and len(part.text) > 2 * _SLICES * _SLICE:
            return CALL_FRAME + _sampled(part.text)
        if (count := self._counts.get((part, model))) is None:
            count = self._counts[part, model] = count_part(part, model)
        return count


def _sampled(text: str) -> int:
    starts = (index * (len(text) - _SLICE) // (_SLICES - 1) for index in range(_SLICES))
    return count_text("".join(text[start : start + _SLICE] for start in starts)) * len(text) // (_SLICES * _SLICE)


def _bucketed(message: Message, *, is_typed: bool) -> Iterator[tuple[Part, Bucket]]:
    """Each part with its kind of content. An image or a file is taken out of the result that carried it."""
    for part, (kind, reading) in zip(message.parts, speakers(message, is_typed=is_typed), strict=True):
        if isinstance(part, Result) and part.extras:
            opaque = tuple(extra for extra in part.extras if isinstance(extra, Opaque))
            yield Result(part.call_id, part.text, part.failed, opaque), "results"
            yield from ((extra, "media") for extra in part.extras if isinstance(extra, Media))
        else:
            yield part, _bucket_of(part, message, kind, reading)


def _bucket_of(part: Part, message: Message, kind: Kind, reading: Reading | None) -> Bucket:
    match part:
        case Reasoning():
            return "reasoning"
        case Opaque(name):
            return _OPAQUE.get(name.rpartition("_")[2], "user" if message.role == "tool" else message.role)
        case Text(text) if kind in ("notice", "system"):
            remarks = (reading or read_notice(text)).remarks
            if loaded := {remark.name for remark in remarks if remark.meaning == "instructions"}:
                return "summary" if "summary" in loaded else "instructions"
    return _BY_KIND[kind]


def _tool_of(part: Part, names: dict[str, str]) -> str:
    """The tool behind a call or a result, given the name for each call id."""
    match part:
        case Call(_, name):
            return name
        case Result(call_id):
            return names.get(call_id, NO_TOOL)
        case Opaque():
            return part.tool
    return NO_TOOL


def _text_of(part: Part) -> str:
    match part:
        case Call(_, _, arguments):
            return arguments
        case Media(kind, _, reference):
            return f"[{kind}] {reference}".strip()
        case Opaque(kind, raw):
            return to_json(raw) if part.ciphertext is None else f"[{kind}, encrypted]"
    return part.text
