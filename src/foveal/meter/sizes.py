"""The size of each piece of a request, in the counter's tokens. `calibration` turns those into the model's."""

import json
from math import ceil

from foveal.meter.media import count_media
from foveal.meter.models import model_named
from foveal.meter.tokens import count_text
from foveal.wire.blocks import without_encoded
from foveal.wire.fields import to_json
from foveal.wire.model import Call, Media, Message, Opaque, Part, Reasoning, Request, Result, Text, Tool

MESSAGE_FRAME = 4
CALL_FRAME = 8
"""Tokens that a provider puts around a message, and around a call or a result, for its id and delimiters."""

_SEAL_OVERHEAD, _SEAL_CHARACTERS_PER_TOKEN = 400, 5


def count_part(part: Part, model: str = "") -> int:
    match part:
        case Text(text):
            return count_text(text)
        case Call(_, name, arguments):
            return CALL_FRAME + count_text(name) + count_text(arguments)
        case Result(_, text, _, extras):
            return CALL_FRAME + count_text(text) + sum(count_part(extra, model) for extra in extras)
        case Reasoning(text, seal):
            # The visible text may be only a summary. The seal holds the whole, encrypted.
            return max(count_text(text), (len(seal) - _SEAL_OVERHEAD) // _SEAL_CHARACTERS_PER_TOKEN)
        case Media():
            return ceil(count_media(part, model) / model_named(model).density)
        case Opaque(image=Media() as image):
            return CALL_FRAME + count_part(image, model)
        case Opaque(ciphertext=str(sealed)):
            return CALL_FRAME + len(sealed) // _SEAL_CHARACTERS_PER_TOKEN
        case Opaque(_, raw):
            encoded: list[Media | Reasoning] = []
            return count_text(to_json(without_encoded(raw, encoded))) + sum(count_part(each, model) for each in encoded)


def count_message(message: Message, model: str = "") -> int:
    return MESSAGE_FRAME + sum(count_part(part, model) for part in message.parts)


def count_tool(tool: Tool) -> int:
    """The cost of a definition in view. A deferred tool costs this only once it is loaded."""
    definition = tool.raw or {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return 2 + count_text(json.dumps(definition, ensure_ascii=False))


def count_request(request: Request) -> int:
    messages = sum(count_message(message, request.model) for message in (*request.system, *request.messages))
    return messages + sum(count_tool(tool) for tool in request.tools if not tool.deferred)
