"""Converse's content blocks. Each is an object with one key, its kind. A cache point is a block, but says nothing."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from foveal.wire.blocks import arguments_of, as_result, base64_of, image_type, media_kind
from foveal.wire.dialect import Edit
from foveal.wire.fields import expect, inside, optional, required, to_json
from foveal.wire.model import Call, Json, Media, Opaque, Part, Reasoning, Result, Text

POINT, GUARD = "cachePoint", "guardContent"
_SHORTEST_EXCERPT = 20  # Characters.


def read_blocks(blocks: Any, path: str) -> list[Part]:
    """One part for each block that is not a cache point."""
    parts: list[Part] = []
    for index, block in enumerate(blocks if isinstance(blocks, tuple) else expect(blocks, list, path)):
        with inside(f"{path}[{index}]"):
            if POINT not in expect(block, dict):
                parts.append(_read_block(block))
    return parts


def _read_block(block: Json) -> Part:
    kind = next(iter(block), "")
    if kind in ("text", "json"):
        return Text(required(block, kind, str) if kind == "text" else to_json(block[kind]))
    if kind == GUARD:
        return _read_guarded(required(block, kind, dict)) or Opaque(kind, block)
    if kind not in ("toolUse", "toolResult", "reasoningContent", "image", "document", "audio", "video"):
        return Opaque(kind, block)
    fields = required(block, kind, dict)
    with inside(kind):
        if kind == "toolUse":
            arguments = to_json(fields.get("input", {}))
            call = Call(required(fields, "toolUseId", str), required(fields, "name", str), arguments)
            return Opaque("server_tool_use", block) if fields.get("type") == "server_tool_use" else call
        if kind == "toolResult":
            parts = read_blocks(fields.get("content"), "content")
            return as_result(required(fields, "toolUseId", str), parts, fields.get("status") == "error")
        if kind == "reasoningContent":
            thought = optional(fields, "reasoningText", dict)
            seal = optional(thought, "signature", str) or base64_of(fields.get("redactedContent"))
            return Reasoning(optional(thought, "text", str), seal)
        return _read_media(kind, fields) or Opaque(kind, block)


def _read_guarded(guard: Json) -> Part | None:
    """The user's own text or picture, unless it is a source against which the guardrail checks the reply."""
    with inside(GUARD):
        if not (text := optional(guard, "text", dict)):
            return _read_media("image", optional(guard, "image", dict))
        is_a_source = "grounding_source" in optional(text, "qualifiers", list)
        return None if is_a_source else Text(required(text, "text", str))


def _read_media(kind: str, fields: Json) -> Media | None:
    source = optional(fields, "source", dict)
    data, uri = base64_of(source.get("bytes")), optional(optional(source, "s3Location", dict), "uri", str)
    if not (data or uri):
        return None  # A document given as text is priced by its text.
    return Media(media_kind(f"{kind}/{fields.get('format')}"), data, uri)


def write_block(part: Part) -> Json | None:
    match part:
        case Text(text) if text.strip():
            return {"text": text}
        case Call(call_id, name, arguments):
            return {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments_of(arguments)}}
        case Result(call_id, text, _, extras):  # Most models refuse `status`.
            content = [{"text": text}, *filter(None, map(write_block, extras))]
            return {"toolResult": {"toolUseId": call_id, "content": content}}
        case Media("image", data) if data:
            return {"image": {"format": image_type(data).removeprefix("image/"), "source": {"bytes": data}}}
        case Media("pdf", data) if data:  # No two documents may share a name.
            name = "document " + "".join(filter(str.isalnum, data[len(data) // 2 :][:24]))
            return {"document": {"format": "pdf", "name": name, "source": {"bytes": data}}}
    return None


def edited(blocks: Sequence[Json], edit: Edit) -> list[Json]:
    at = [at for at, block in enumerate(blocks) if POINT not in block][edit.part]
    if result := blocks[at].get("toolResult"):
        new = [{"toolResult": {**result, "content": _with_text(result["content"], edit)}}]
    else:
        new = _with_text([blocks[at]], edit)
    return [*blocks[:at], *new, *blocks[at + 1 :]]


def _with_text(blocks: Sequence[Json], edit: Edit) -> list[Json]:
    if edit.replaces == "nothing":
        return [*blocks, {"text": edit.text}]
    if len(blocks) == 1 and guarded_text(blocks[0]):
        return [_guarded_as(blocks[0], edit.text)]
    media = (block for block in blocks if edit.replaces == "text" and block.keys().isdisjoint(("text", "json")))
    return [{"text": edit.text}, *media]


def guarded_text(block: Json) -> str:
    return optional(optional(optional(block, GUARD, dict), "text", dict), "text", str)


def with_guards(note: str, guarded: Sequence[Json]) -> list[Json]:
    """The note as blocks, with the lines that it quotes from guarded blocks under those blocks' guards."""
    texts = [(guarded_text(block), block) for block in guarded]
    whole = {line.strip(): block for text, block in texts for line in text.splitlines()}
    owners: list[Json | None] = []
    for line in map(str.strip, lines := note.splitlines(keepends=True)):
        excerpted = (block for text, block in texts if len(line) >= _SHORTEST_EXCERPT and line in text)
        owners.append(whole.get(line) or next(excerpted, None) if line else owners[-1] if owners else None)
    runs = groupby(zip(lines, owners, strict=True), key=lambda pair: pair[1])
    pieces = ((owner, "".join(line for line, _ in run)) for owner, run in runs)
    return [_guarded_as(owner, text) if owner else {"text": text} for owner, text in pieces if text.strip()]


def _guarded_as(block: Json, text: str) -> Json:
    return {GUARD: {"text": {**block[GUARD]["text"], "text": text}}}


def takes_point(block: Json) -> bool:
    """Whether a cache point may follow the block."""
    is_plain = block.keys().isdisjoint((POINT, "reasoningContent"))
    return is_plain and optional(block, "document", dict).get("format", "pdf") == "pdf"
