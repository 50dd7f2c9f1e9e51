"""Loaded instructions: how their settings merge, how they read, and what gives way when room is short."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, Literal

import yaml
from msgspec import Struct

from foveal.errors import InputError
from foveal.meter.tokens import count_text
from foveal.sources.base import Briefing, Caller, OwnTool, typed_tool
from foveal.sources.paging import Paged, fitting, split_lines
from foveal.wire.model import Json

_RULE = "Instructions, from the most general to the most specific. Where they differ, the later one wins."


class Passage(Struct, frozen=True):
    """A run of prose from one file. An import parts its file into the runs before and after it."""

    source: str
    text: str

    def __str__(self) -> str:
        return f"[From {self.source}]\n{self.text}"


class Layer(Struct, frozen=True):
    """One instruction file with all that it imports."""

    source: str
    level: Literal["global", "project", "directory"]
    passages: tuple[Passage, ...]
    settings: Json = {}

    @property
    def text(self) -> str:
        return "\n\n".join(map(str, self.passages))


class _Reading(Paged, frozen=True):
    source: str


class Instructions(Struct, frozen=True):
    """The layers, least specific first. `str()` is the text to send."""

    layers: tuple[Layer, ...] = ()
    problems: tuple[str, ...] = ()
    """Each import that was not followed and each front matter that was not understood, with the reason."""

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, index: int) -> Layer:
        return self.layers[index]

    def __str__(self) -> str:
        return self._compose([layer.text for layer in self.layers])

    @property
    def settings(self) -> Json:
        """The most specific value of each setting. Lists are joined."""
        return reduce(merge, (layer.settings for layer in self.layers), {})

    def fit(self, room: int) -> Briefing:
        """The text in at most `room` tokens. The least specific layer gives way first, from its end."""
        texts = [layer.text for layer in self.layers]
        left_out: list[str] = []
        for index, layer in enumerate(self.layers):
            if count_text(self._compose(texts)) <= room:
                break
            if not (lines := split_lines(layer.text)):
                continue
            texts[index] = _gap(layer, len(lines), len(lines))  # As long as the notice can be.
            kept = fitting(lines, room - count_text(self._compose(texts)))[: len(lines) - 1]
            texts[index] = "\n".join([*kept, _gap(layer, len(kept) + 1, len(lines))])
            left_out.append(f"{layer.source} from line {len(kept) + 1}" if kept else layer.source)
        if count_text(text := self._compose(texts)) <= room:
            return Briefing(text, tuple(left_out))
        return Briefing("", tuple(layer.source for layer in self.layers))

    def brief(self, task: str, caller: Caller) -> Briefing:
        return self.fit(caller.room)

    def tools(self) -> Sequence[OwnTool]:
        description = "Read instructions that were left out for lack of room."
        return [typed_tool("read_instructions", description, _Reading, self._read)] if self.layers else []

    def _read(self, asked: _Reading, caller: Caller) -> str:
        for layer in self.layers:
            if layer.source == asked.source:
                return asked.page(split_lines(layer.text), caller.room)
        raise InputError(f"source must be one of: {', '.join(layer.source for layer in self.layers)}.")

    def _compose(self, texts: list[str]) -> str:
        parts = [text for text in texts if text]
        if settings := self.settings:
            parts.append(f"[Settings]\n{yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).rstrip()}")
        return "\n\n".join([_RULE, *parts]) if parts else ""


def merge(general: Any, specific: Any) -> Any:
    if isinstance(general, dict) and isinstance(specific, dict):
        return general | {key: merge(general.get(key), value) for key, value in specific.items()}
    if isinstance(general, list) and isinstance(specific, list):
        return general + [item for item in specific if item not in general]
    return specific


def _gap(layer: Layer, first: int, last: int) -> str:
    return f"[Lines {first}-{last} of {layer.source} are left out: see read_instructions]"
