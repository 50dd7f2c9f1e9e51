"""The structure of a Markdown text: its headings, its blocks of code, and the YAML settings at its top."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from foveal.errors import InputError
from foveal.wire.fields import well_formed
from foveal.wire.model import Json

_HEADING = re.compile(r"(#{1,6})\s+(\S.*)")
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~~~)")  # Backticks that are closed on the same line are inline code.
_BLOCK = re.compile(r"\s*---[ \t]*\n(?=(?:[ \t]*(?:#.*)?\n)*[\w\"'./ -]+:\s)((?s:.*?)\n)---[ \t]*(?:\n|\Z)")
# People write `description: Use when: ...` without the quotes that YAML wants.
_UNQUOTED_COLON = re.compile(r"(?m)^([\w-]+:[ \t]+)([^\s\"'\[{|>#](?:(?! #).)*?:[ \t].*)$")
_LITERAL = re.compile(r"true|false|null|0|-?[1-9][0-9]{0,17}|-?(?:0|[1-9][0-9]{0,6})\.[0-9]{0,6}[1-9]")
_LONGEST, _DEEPEST = 64_000, 32


class OutlineLine(NamedTuple):
    number: int
    text: str
    fenced: bool
    """True from the line that opens a block of code, up to but not including the one that closes it."""
    level: int = 0
    """From 1 to 6 for a heading, which then has a `title`."""
    title: str = ""


def outline(text: str) -> Iterator[OutlineLine]:
    """A fence is closed by one of its own kind: by as many backticks or more, or by any row of tildes.

    The length of tildes is ignored because reStructuredText underlines its titles with them.
    """
    opening = ""
    for number, line in enumerate(text.split("\n"), 1):
        if (fence := _FENCE.match(line)) and fence[1].startswith(opening):
            opening = "" if opening else fence[1]
        if not opening and (heading := _HEADING.match(line)):
            yield OutlineLine(number, line, False, len(heading[1]), heading[2])
        else:
            yield OutlineLine(number, line, bool(opening))


def split_front_matter(text: str) -> tuple[Json, str]:
    """The settings between two `---` lines, and the text after them. Raises `InputError` when the YAML is malformed."""
    if not (block := _BLOCK.match(text)):
        return {}, text
    if len(block[1]) > _LONGEST:
        raise InputError(f"its front matter is longer than {_LONGEST:,} characters")
    source = block[1].replace("\xa0", " ")  # Pasted from a web page. YAML does not take it for a space.
    source = _UNQUOTED_COLON.sub(lambda line: line[1] + json.dumps(line[2].strip(), ensure_ascii=False), source)
    settings = _read_yaml(source)
    return (settings, text[block.end() :]) if isinstance(settings, dict) else ({}, text)


def _read_yaml(source: str) -> Any:
    """A few nested aliases can stand for gigabytes, and deep nesting is slow to read and overflows the stack."""
    import yaml  # Notes and documents need only `outline`.

    events = yaml.parse(source, yaml.BaseLoader)

    def values(depth: int) -> Iterator[Any]:
        """Those up to the end of the list or mapping that is being read."""
        if depth > _DEEPEST:
            raise InputError(f"its front matter is nested more than {_DEEPEST} deep")
        for event in events:
            match event:
                case yaml.AliasEvent():
                    raise InputError("its front matter has a YAML alias; put quotes around a value that starts with *")
                case yaml.ScalarEvent(value=text, style=style):
                    # Typed only where that keeps its spelling: YAML would make 3.1 of `3.10`, and false of `NO`.
                    yield json.loads(text) if style is None and _LITERAL.fullmatch(text) else well_formed(text)
                case yaml.SequenceStartEvent():
                    yield list(values(depth + 1))
                case yaml.MappingStartEvent():
                    items = values(depth + 1)
                    yield {str(key): next(items) for key in items}
                case yaml.CollectionEndEvent():
                    return

    try:
        (document,) = values(0)
    except InputError:  # It is a ValueError too.
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # The last two: an escape beyond Unicode.
        where = f" at line {mark.line + 2}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"its front matter is not valid YAML{where}") from None
    return document
