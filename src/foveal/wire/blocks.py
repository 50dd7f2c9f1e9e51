"""Content blocks and their cache markers. A block's `type` never clashes between formats, so one reader serves all."""

from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from foveal.wire.fields import FieldError, expect, optional, read_each, required, to_json, without
from foveal.wire.model import Call, Json, Media, MediaKind, Opaque, Part, Reasoning, Result, Text

TEXT_TYPES = ("text", "input_text", "output_text")
REASONING_TYPES = ("thinking", "redacted_thinking")
MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
PASSING_FIELDS = frozenset({"id", "status", *MARKER_KEYS})
"""What clients change in a block as they pass it along."""


def read_content(parent: Json, name: str) -> list[Part]:
    """One part for each block of a field that holds a string or a list of blocks."""
    content = parent.get(name)
    if content is None:
        return []
    if isinstance(content, str):
        return [Text(content)]
    if not isinstance(content, list | tuple):
        raise FieldError(name, "must be a string or a list of blocks")
    return read_each(content, name, read_block)


def read_result(call_id: str, parent: Json, name: str) -> Result:
    failed = bool(parent.get("is_error")) or (name == "content" and parent.get("status") == "failed")
    return as_result(call_id, read_content(parent, name), failed)


def as_result(call_id: str, parts: Sequence[Part], failed: bool) -> Result:
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    return Result(call_id, text, failed, tuple(part for part in parts if isinstance(part, Media | Opaque)))


def read_block(block: Json) -> Part:
    kind = optional(block, "type", str)
    if kind in TEXT_TYPES:
        return Text(required(block, "text", str))
    if kind == "tool_use":
        return Call(required(block, "id", str), required(block, "name", str), to_json(block.get("input", {})))
    if kind == "tool_result":
        return read_result(required(block, "tool_use_id", str), block, "content")
    if kind in REASONING_TYPES and isinstance(block.get("thinking", ""), str):
        return Reasoning(block.get("thinking", ""), optional(block, "signature", str) or optional(block, "data", str))
    return _read_media(kind, block) or Opaque(kind, block)


def write_block(part: Part) -> Json | None:
    """In Anthropic's form, which has a block for every kind of part."""
    match part:
        case Text(text) if text.strip():
            return {"type": "text", "text": text}
        case Call(call_id, name, arguments):
            return {"type": "tool_use", "id": call_id, "name": name, "input": arguments_of(arguments)}
        case Result(call_id, text, failed, extras):
            content = [block for extra in (Text(text), *extras) if (block := write_block(extra))] if extras else text
            flag = {"is_error": True} if failed else {}
            return {"type": "tool_result", "tool_use_id": call_id, "content": content, **flag}
        case Media("image" | "pdf" as kind, data, reference):
            inline = {"type": "base64", "media_type": media_type(part), "data": data}
            source = inline if data else {"type": "url", "url": reference}
            return {"type": "image" if kind == "image" else "document", "source": source}
        case Opaque("tool_reference", raw):
            return raw
    return None


def _read_media(kind: str, block: Json) -> Media | None:
    if kind in ("image", "document"):
        source = optional(block, "source", dict)
        if source.get("type") in ("text", "content"):
            return None  # A text document is priced by its text, as any unknown block is.
        reference = optional(source, "url", str) or optional(source, "file_id", str)
        return Media("image" if kind == "image" else "pdf", optional(source, "data", str), reference)
    nested = block.get(kind)
    fields = nested if isinstance(nested, dict) else block
    if kind in ("image_url", "input_image", "computer_screenshot"):
        return _located("image", fields, "url", "image_url", "file_id")
    if kind in ("file", "input_file"):
        return _located("pdf", fields, "file_data", "file_url", "file_id")
    if kind in ("video_url", "input_video", "audio_url"):
        return _located("audio" if kind == "audio_url" else "video", fields, "url", "video_url", "audio_url")
    return Media("audio", optional(fields, "data", str)) if kind == "input_audio" else None


def _located(kind: MediaKind, fields: Json, *names: str) -> Media:
    name, detail = next((name for name in names if fields.get(name)), ""), optional(fields, "detail", str)
    location = optional(fields, name, str)
    if not location.startswith("data:"):
        return Media(kind, location) if name == "file_data" else Media(kind, "", location, detail)
    header, _, data = location.partition(",")
    stated = media_kind(header.removeprefix("data:"))  # Gateways take any kind in an image's block.
    return Media(kind if stated == "file" and kind != "pdf" else stated, data, "", detail)


def media_kind(mime_type: str) -> MediaKind:
    kinds: tuple[MediaKind, ...] = ("image", "audio", "video")
    return next((kind for kind in kinds if mime_type.startswith(f"{kind}/")), "pdf" if "pdf" in mime_type else "file")


def without_encoded(value: Any, found: list[Media | Reasoning]) -> Any:
    """A block without the media and ciphertext inside it, which go into `found`. Neither is billed as text."""
    if isinstance(value, list | tuple):
        return [without_encoded(each, found) for each in value]
    if not isinstance(value, dict):
        return value
    with suppress(FieldError):
        if media := _read_media(str(value.get("type")), value):
            found.append(media)
            return None
    sealed = {
        name: text for name, text in value.items() if str(name).startswith("encrypted_") and isinstance(text, str)
    }
    found += (Reasoning("", text) for text in sealed.values())
    return {name: without_encoded(each, found) for name, each in value.items() if name not in sealed}


def as_blocks(content: Any, text_type: str) -> list[Json]:
    if isinstance(content, str):
        return [{"type": text_type, "text": content}] if content else []
    return list(content or ())


def with_text(content: Any, text: str, text_type: str, *, keep_media: bool) -> str | list[Json]:
    """The content with `text` in place of its own. A cache marker on a block that goes moves to the new one."""
    if not isinstance(content, list | tuple):
        return text
    kept: list[Json] = []
    markers: Json = {}
    for block in content:
        if block.get("type") == "tool_reference" or (keep_media and block.get("type") not in TEXT_TYPES):
            kept.append(block)
        else:
            markers |= {key: block[key] for key in MARKER_KEYS if key in block}
    return [{"type": text_type, "text": text, **markers}, *kept]


def plus_text(content: Any, text: str, text_type: str) -> str | list[Json]:
    if isinstance(content, list | tuple):
        return [*content, {"type": text_type, "text": text}]
    return f"{content}\n\n{text}" if content else text


def markers_in(values: Any) -> list[Json]:
    """The markers on a list of tools, items or blocks and on the blocks inside them, in the order they apply."""
    found: list[Json] = []
    for value in values if isinstance(values, list | tuple) else ():
        if isinstance(value, dict):
            if not isinstance(inner := value.get("content") or value.get("output") or "", str):
                found += markers_in(inner)
            if isinstance(marker := value.get("cache_control") or value.get("prompt_cache_breakpoint"), dict):
                found.append(marker)
    return found


def unmarked(block: Json) -> Json:
    return without(block, *MARKER_KEYS)


def image_type(data: str) -> str:
    """The media type of a base64 image, among the four that providers accept."""
    return "image/" + {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}.get(data[:4], "png")


def media_type(media: Media) -> str:
    return image_type(media.data) if media.kind == "image" else "application/pdf"


def data_url(media: Media) -> str:
    return f"data:{media_type(media)};base64,{media.data}" if media.data else media.reference


def base64_of(data: object) -> str:
    """In the standard alphabet, from bytes or from either alphabet."""
    if isinstance(data, bytes):
        return b64encode(data).decode()
    return expect(data or "", str).replace("-", "+").replace("_", "/")


def arguments_of(text: str) -> Json:
    """A call's arguments, for a format that takes only an object."""
    try:
        return msgspec.json.decode(text, type=dict)
    except (msgspec.DecodeError, UnicodeEncodeError):
        return {"input": text}
