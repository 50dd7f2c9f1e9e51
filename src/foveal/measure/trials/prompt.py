"""What a model is shown, and how to tell whether a fact is in it."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from unicodedata import normalize

from msgspec import Struct

from foveal.meter.sizes import count_message, count_request, count_tool
from foveal.wire.formats import read_request
from foveal.wire.model import Api, Call, Json, Message, Opaque, Request, Result, Text, Tool
from foveal.wire.tools import read_tools

# A number keeps its decimals, so 2.1 is not found in 2.1.3. Scripts without spaces go character by character.
_WORD = re.compile(r"[^\W\u0e00-\u0e7f\u3040-\u9fff]+(?:\.\d+)*|\w")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


class Words:
    """A text to look for phrases in, whatever their case, punctuation, line breaks or JSON quoting."""

    def __init__(self, text: str) -> None:
        plain = _THOUSANDS.sub("", normalize("NFKC", text).replace("\\n", " ").casefold())
        self._words = f" {' '.join(_WORD.findall(plain))} "

    def __bool__(self) -> bool:
        return not self._words.isspace()

    def __contains__(self, phrase: str) -> bool:
        return Words(phrase)._words in self._words

    def has_all(self, phrases: Iterable[str]) -> bool:
        return all(phrase in self for phrase in phrases)

    def shown(self, records: Mapping[str, str]) -> set[str]:
        """The records that have a line here. A first line with more below is a title, and does not count."""
        lines = {name: [line for line in text.split("\n") if _WORD.search(line)] for name, text in records.items()}
        bodies = {name: set(each[1:] or each) for name, each in lines.items()}
        uses = Counter(line for body in bodies.values() for line in body)
        own = {name: {line for line in body if uses[line] == 1} or body for name, body in bodies.items()}
        return {name for name, body in own.items() if any(line in self for line in body)}


class Prompt(Struct, frozen=True, dict=True):
    """A request as the model gets it."""

    body: Json
    api: Api

    @cached_property
    def request(self) -> Request:
        return read_request(self.body, self.api)

    @cached_property
    def words(self) -> Words:
        parts = [part for message in (*self.request.system, *self.request.messages) for part in message.parts]
        texts = [part.text for part in parts if isinstance(part, Text | Result)]
        return Words("\n".join(texts + [part.arguments for part in parts if isinstance(part, Call)]))

    @cached_property
    def tools(self) -> list[Tool]:
        """The definitions in view. A deferred one is in view once the history has loaded it."""
        parts = [part for message in self.request.messages for part in message.parts]
        blocks = [*parts, *(extra for part in parts if isinstance(part, Result) for extra in part.extras)]
        opaque = [block for block in blocks if isinstance(block, Opaque)]
        loaded = {block.loaded_tool for block in opaque}
        added = read_tools(tool for block in opaque for tool in block.definitions or ())
        return [*(tool for tool in self.request.tools if not tool.deferred or tool.name in loaded), *added]

    @property
    def schema_tokens(self) -> int:
        return sum(map(count_tool, self.tools))

    @property
    def message_tokens(self) -> int:
        return sum(map(count_message, self.request.messages))

    @property
    def tokens(self) -> int:
        return count_request(self.request) + sum(count_tool(tool) for tool in self.tools if tool.deferred)


def user(text: str) -> Message:
    return Message("user", (Text(text),))
