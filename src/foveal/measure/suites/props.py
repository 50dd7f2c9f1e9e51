"""A fixture's records as what an agent can use: a memory, a folder of documents, or tools."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from foveal.sources.knowledge import Knowledge
from foveal.sources.memory import Memory
from foveal.wire.model import Tool


@contextmanager
def memory_of(notes: Mapping[str, str]) -> Iterator[Memory]:
    with Memory(scope="eval", clock=lambda: 1_767_225_600) as memory:  # Notes show their date.
        for key, text in notes.items():
            memory.save(text, key)
        yield memory


@contextmanager
def knowledge_of(documents: Mapping[str, str]) -> Iterator[Knowledge]:
    with TemporaryDirectory() as folder:
        for name, text in documents.items():
            Path(folder, f"{name}.md").write_text(text, encoding="utf-8")
        yield Knowledge(folder)


def tool_taking(name: str, description: str, fields: Iterable[str]) -> Tool:
    properties = {each: {"type": "string", "description": f"The {each.replace('_', ' ')}."} for each in fields}
    return Tool(name, description, {"type": "object", "properties": properties})


def described_tools(descriptions: Mapping[str, str]) -> list[Tool]:
    """The names in backticks in a description become the tool's parameters."""
    return [tool_taking(name, text, re.findall(r"`(\w+)`", text, re.ASCII)) for name, text in descriptions.items()]
