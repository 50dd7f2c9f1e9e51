"""Finding the few tools that a request needs in a large catalogue."""

import re
from collections.abc import Iterable, Iterator
from threading import Lock

from foveal.search.terms import terms
from foveal.sources.embedding import new_index
from foveal.wire.model import Json, Tool
from foveal.wire.tools import read_tools

_MOST_TO_EMBED = 1_000_000  # Characters: the names and first sentences of some 10,000 tools.
_NAME_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|[_.-]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n\s*\n")
_URL = re.compile(r"\bhttps?://(?:www\.)?([^/\s]+)\S*")
_PATH = re.compile(r"(?<!\S)(?:~|\.{1,2})?(?:/[\w.-]+)+/[\w-]+\.(\w+)")
_NAME = re.compile(r"[\w-]+")
_WRITING = re.compile(r"(?i)\b(?:create|draft|export|generate|make|saved?|store|write)\b")
_FORMATS = {  # Those that take a tool of their own. Any other is a plain file.
    "docx": "Word document",
    "jpg": "image",
    "pdf": "PDF",
    "png": "image",
    "pptx": "presentation",
    "xlsx": "spreadsheet workbook",
}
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
        self._tools, self._names = by_name, list(by_name)
        self._index, self._lock = new_index(semantic, _MOST_TO_EMBED), Lock()
        self._for_step: dict[str, list[str]] = {}
        for tool in by_name.values():
            self._index.add(f"{tool.name} {tool.name} {_other_verbs(tool.name)} {_documentation(tool)}", _gist(tool))

    def search(self, query: str, limit: int = 5) -> list[str]:
        """Names, best first. `limit` is a ceiling: weak matches are left out. A tool's exact name always finds it.

        The last places go to steps that the request implies: handling its files, and what the best tool says to call.
        """
        with self._lock:
            named = [query.strip()] if query.strip() in self._tools else []
            found = list(dict.fromkeys(named + self._ranked(_without_arguments(query), limit)))[: max(limit, 0)]
            implied = [name for step in _file_steps(query) for name in self._tool_for(step)]
        implied = list(dict.fromkeys(implied + self._mentioned_by(found[:1])))[: limit // 2]
        missing = [name for name in implied if name not in found]
        spare = [name for name in found if name not in implied][max(limit - len(implied), 0) :]
        return [name for name in found if name not in spare] + missing

    def _ranked(self, query: str, limit: int) -> list[str]:
        return [self._names[hit.position] for hit in self._index.search(query, limit)]

    def _tool_for(self, step: str) -> list[str]:
        """It must name the step's verb and its object, since a catalogue with no such tool still has a best match."""
        if step not in self._for_step:
            verb, *nouns = terms(step)
            found = (self._tools[name] for name in self._ranked(step, 3))
            fit = (
                tool for tool in found if verb in terms(_other_verbs(tool.name)) and {*nouns} & {*terms(_gist(tool))}
            )
            self._for_step[step] = [tool.name for tool in fit][:1]
        return self._for_step[step]

    def _mentioned_by(self, names: list[str]) -> list[str]:
        """As in "call `resolve_id` first". A name that is one plain word may be just that word."""
        words = (word for name in names for word in _NAME.findall(_documentation(self._tools[name])))
        return [word for word in words if word in self._tools and word not in names and _NAME_JOINT.search(word)]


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
    return _PATH.sub(lambda path: f"{path[1]} {_format(path)}", _URL.sub(r"\1 URL", query))


def _format(path: re.Match[str]) -> str:
    return _FORMATS.get(path[1].lower(), "file")


def _file_steps(query: str) -> Iterator[str]:
    """A request that names a file needs it read, or written if it speaks of writing first."""
    writing = _WRITING.search(query)
    for path in _PATH.finditer(query):
        if writing and writing.start() < path.start():
            yield "write file" if _format(path) == "file" else f"create {_format(path)}"
        else:
            yield f"read {_format(path)}"
