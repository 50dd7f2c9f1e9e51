"""Gemini's parts. A field may be spelt in camelCase or in snake_case, and one request often has both.

A call may have no id, and its response may lack the one that it has. A response must name the function, and without ids
must stand in its call's place. So the id that Foveal gives a call holds all three: `name--place--id`.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from msgspec.structs import replace

from foveal.wire.blocks import arguments_of, base64_of, media_kind, media_type
from foveal.wire.dialect import Edit
from foveal.wire.fields import expect, inside, listed, optional, required, to_json, without
from foveal.wire.model import Call, Json, Media, Opaque, Part, Reasoning, Result, Text

T = TypeVar("T")
UNSIGNED = base64_of(b"skip_thought_signature_validator")
"""What Google asks for in place of a signature, on a call that never had one."""
_ID = re.compile(r"(.+?)--(\d+)--(.*)", re.DOTALL)
_NUMBER = re.compile(r"\d{1,9}(\.\d*)?")


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def key(parent: Json, name: str) -> str:
    """The field's name as this object spells it."""
    return _snake(name) if parent.get(name) is None and _snake(name) in parent else name


def field(parent: Json, name: str, kind: type[T]) -> T:
    return optional(parent, key(parent, name), kind)


def one_or_more(value: Any, path: str) -> Sequence[Json]:
    """A list of one may be given as that one."""
    return [value] if isinstance(value, dict) else listed([] if value is None else value, path)


def parts_of(content: Json) -> Sequence[Json]:
    return one_or_more(content.get("parts"), "parts")


def call_id(name: str, place: int, wire_id: str) -> str:
    return f"{name}--{place}--{wire_id}"


def split_id(given: str) -> tuple[str, int, str]:
    """The name, the place and the id on the wire. An id from another format has only the last."""
    return (found[1], int(found[2]), found[3]) if (found := _ID.fullmatch(given)) else ("", 0, given)


def read_parts(raw: Sequence[Json]) -> list[Part]:
    """One part for each, and one more for each signature."""
    parts: list[Part] = []
    place = 0
    for index, each in enumerate(raw):
        with inside(f"parts[{index}]"):
            seal = base64_of(expect(each, dict).get(key(each, "thoughtSignature")))
            parts += [Reasoning("", seal)] if seal else []
            parts.append(part := _read_part(each, place))
            place += isinstance(part, Call | Result)
    return parts


def _read_part(part: Json, place: int) -> Part:
    if part.get("text") is not None:
        text = required(part, "text", str)
        return Reasoning(text) if part.get("thought") else Text(text)
    if call := field(part, "functionCall", dict):
        return Call(_id_of(call, place), call["name"], to_json(optional(call, "args", dict)))
    if result := field(part, "functionResponse", dict):
        response = optional(result, "response", dict)
        extras = tuple(each for each in read_parts(parts_of(result)) if isinstance(each, Media | Opaque))
        return Result(_id_of(result, place), _text_of(response), bool(response.get("error")), extras)
    if source := field(part, "inlineData", dict) or field(part, "fileData", dict):
        return _read_media(part, source)
    data_only = without(part, key(part, "thoughtSignature"))
    return Opaque(min(data_only), data_only) if data_only else Text("")


def _read_media(part: Json, source: Json) -> Media:
    uri, clip = field(source, "fileUri", str), field(part, "videoMetadata", dict)
    # Only a video's address, such as one on YouTube, may come with no type.
    kind = media_kind(field(source, "mimeType", str) or "video/" * bool(clip or "youtu" in uri))
    level = optional(field(part, "mediaResolution", dict), "level", str).lower().removeprefix("media_resolution_")
    start, end, fps = (_number(clip, name) for name in ("startOffset", "endOffset", "fps"))
    return Media(kind, base64_of(source.get("data")), uri, level, max(0, end - start), fps or 1)


def _number(clip: Json, name: str) -> float:
    """An offset is written as `12.5s`, or as an object with `seconds`."""
    value = clip.get(key(clip, name)) or 0
    found = _NUMBER.match(str(value.get("seconds") if isinstance(value, dict) else value))
    return float(found[0]) if found else 0


def _id_of(function: Json, place: int) -> str:
    return call_id(required(function, "name", str), place, optional(function, "id", str))


def _text_field(response: Json) -> str | None:
    """A response is an object, but most only wrap a text, as `output`, `result` or `error`."""
    return next((name for name, value in response.items() if isinstance(value, str) and len(response) == 1), None)


def _text_of(response: Json) -> str:
    return str(response[name]) if (name := _text_field(response)) else to_json(response)


def paired(parts: Sequence[Part], calls: Sequence[Call]) -> tuple[Part, ...]:
    """The parts, with each result under the id of its call: the one with the same id, or else the next of that name."""
    waiting, matched = {call.id: split_id(call.id) for call in calls}, list(parts)
    for by_id in (True, False):
        for at, part in enumerate(parts):
            if isinstance(part, Result) and matched[at] is part:
                name, _, wire_id = split_id(part.call_id)
                for each, (called, _, called_id) in waiting.items():
                    if called == name and (not by_id or (wire_id and called_id == wire_id)):
                        matched[at] = replace(part, call_id=each)
                        del waiting[each]
                        break
    return tuple(matched)


def write_part(part: Part) -> Json | None:
    match part:
        case Text(text) if text:
            return {"text": text}
        case Call(given, name, arguments):
            return {"functionCall": {**_identity(given), "name": name, "args": arguments_of(arguments)}}
        case Result(given, text, failed):
            return {"functionResponse": {**_identity(given), "response": {"error" if failed else "output": text}}}
        case Media("image" | "pdf", data) if data:
            return {"inlineData": {"mimeType": media_type(part), "data": data}}
        case Media("image" | "pdf", _, reference):
            return {"fileData": {"mimeType": media_type(part), "fileUri": reference}}
    return None


def _identity(given: str) -> Json:
    name, _, wire_id = split_id(given)
    return {**({"id": wire_id} if wire_id else {}), "name": name or "tool"}


def edited(part: Json, edit: Edit) -> list[Json]:
    if result := field(part, "functionResponse", dict):
        response = optional(result, "response", dict)
        text = f"{_text_of(response)}\n\n{edit.text}".lstrip("\n") if edit.replaces == "nothing" else edit.text
        name = _text_field(response) or ("error" if response.get("error") else "output")
        kept = without(result, "parts") if edit.replaces == "all" else result
        return [{**part, key(part, "functionResponse"): {**kept, "response": {name: text}}}]
    stays = edit.replaces == "nothing" or (edit.replaces == "text" and part.get("text") is None)
    return [*[part] * stays, {"text": edit.text}]
