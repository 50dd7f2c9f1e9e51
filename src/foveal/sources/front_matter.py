"""The YAML settings between two `---` lines at the top of a Markdown file."""

import json
import re
from typing import Any

import yaml

from foveal.errors import InputError
from foveal.wire.fields import well_formed
from foveal.wire.model import Json

_BLOCK = re.compile(r"\s*---[ \t]*\n(?=(?:[ \t]*(?:#.*)?\n)*[\w\"'./ -]+:\s)((?s:.*?)\n)---[ \t]*(?:\n|\Z)")
# People write `description: Use when: ...` without the quotes that YAML wants.
_UNQUOTED_COLON = re.compile(r"(?m)^([\w-]+:[ \t]+)([^\s\"'\[{|>#](?:(?! #).)*?:[ \t].*)$")
_LITERAL = re.compile(r"true|false|null|0|-?[1-9][0-9]{0,17}|-?(?:0|[1-9][0-9]{0,6})\.[0-9]{0,6}[1-9]")
_LONGEST, _DEEPEST = 64_000, 32


def split_front_matter(text: str) -> tuple[Json, str]:
    """The settings, and the text after them. Raises `InputError` when the YAML is malformed."""
    if not (block := _BLOCK.match(text)):
        return {}, text
    if len(block[1]) > _LONGEST:
        raise InputError(f"its front matter is longer than {_LONGEST:,} characters")
    source = block[1].replace("\xa0", " ")  # Pasted from a web page. YAML does not take it for a space.
    source = _UNQUOTED_COLON.sub(lambda line: line[1] + json.dumps(line[2].strip(), ensure_ascii=False), source)
    try:
        _check_shape(source)
        settings = _value(yaml.compose(source, yaml.BaseLoader))
    except InputError:  # It is a ValueError too.
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # The last two: an escape beyond Unicode.
        where = f" at line {mark.line + 2}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"its front matter is not valid YAML{where}") from None
    return (settings, text[block.end() :]) if isinstance(settings, dict) else ({}, text)


def _check_shape(source: str) -> None:
    """A few nested aliases can stand for gigabytes, and deep nesting is slow to read and overflows the stack."""
    depth = 0
    for event in yaml.parse(source, yaml.BaseLoader):
        if isinstance(event, yaml.AliasEvent):
            raise InputError("its front matter has a YAML alias; put quotes around a value that starts with *")
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise InputError(f"its front matter is nested more than {_DEEPEST} deep")


def _value(node: yaml.Node | None) -> Any:
    """A scalar is typed only where that keeps its spelling: YAML would make 3.1 of `3.10`, and false of `NO`."""
    if isinstance(node, yaml.MappingNode):
        return {str(_value(key)): _value(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [_value(item) for item in node.value]
    if not isinstance(node, yaml.ScalarNode):
        return None
    return json.loads(node.value) if node.style is None and _LITERAL.fullmatch(node.value) else well_formed(node.value)
