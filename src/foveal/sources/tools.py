"""Finding the few tools that a request needs in a large catalogue."""

import re
from collections.abc import Iterable
from threading import Lock

from foveal.search.terms import terms
from foveal.sources.embedding import new_index
from foveal.wire.model import Json, Tool
from foveal.wire.tools import read_tools

_PATIENCE = 1_000_000  # Characters: the gists of some 10,000 tools.
_NAME_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|[_.-]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n\s*\n")
_URL = re.compile(r"\bhttps?://(?:www\.)?([^/\s]+)\S*")
_PATH = re.compile(r"(?<!\S)(?:~|\.{1,2})?(?:/[\w.-]+)+/[\w-]+\.(\w+)")
_SAME_ACTION = (
    "add append include insert",
    "change edit modify update",
    "create generate make",
    "delete erase remove",
    "find lookup search",
    "list show",
    "load open read",
    "save store write",
)


class ToolIndex:
    """A searchable catalogue of MCP, Anthropic, Chat Completions or Responses tool definitions.

    `semantic` forces ranking by meaning on or off. By default it is on when the `semantic` extra is installed.
    """

    def __init__(self, tools: Iterable[Json | Tool], *, semantic: bool | None = None) -> None:
        given = list(tools)
        read = read_tools(tool for tool in given if not isinstance(tool, Tool))
        by_name = {tool.name: tool for tool in (*read, *(tool for tool in given if isinstance(tool, Tool)))}
        self._names = list(by_name)
        self._index, self._lock = new_index(semantic, _PATIENCE), Lock()
        for tool in by_name.values():
            self._index.add(f"{tool.name} {tool.name} {_other_verbs(tool.name)} {_documentation(tool)}", _gist(tool))

    def search(self, query: str, limit: int = 5) -> list[str]:
        """Names, best first. `limit` is a ceiling: weak matches are left out. A tool's exact name always finds it."""
        with self._lock:
            hits = self._index.search(_without_arguments(query), limit)
        named = [query.strip()] if query.strip() in self._names else []
        return list(dict.fromkeys(named + [self._names[hit.position] for hit in hits]))[: max(limit, 0)]


def _other_verbs(name: str) -> str:
    """A request to save a file is one for `write_file`."""
    parts = set(terms(name))
    return " ".join(verbs for verbs in _SAME_ACTION if parts.intersection(terms(verbs)))


def _documentation(tool: Tool) -> str:
    properties = tool.schema.get("properties")
    lines = [tool.description]
    for name, schema in properties.items() if isinstance(properties, dict) else ():
        lines.append(f"{name} {schema.get('description', '') if isinstance(schema, dict) else ''}")
    return "\n".join(lines)


def _gist(tool: Tool) -> str:
    """The name and first sentence. The rest of a description is about usage, and blurs what the tool is for."""
    return f"{_NAME_JOINT.sub(' ', tool.name)}: {_SENTENCE_END.split(tool.description.strip(), maxsplit=1)[0]}"


def _without_arguments(query: str) -> str:
    """A path or address tells what kind of thing the tool must take. The words inside it are no part of the need."""
    return _PATH.sub(r"\1 file", _URL.sub(r"\1 URL", query))
