"""How each known agent is pointed at the proxy. Here is what they share: reading an agent's own settings."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

Table: TypeAlias = dict[str, Any]


def text_of(path: Path) -> str:
    """As leniently as the agents read it, since a file that only they could read would lead around the proxy."""
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content), errors="replace")


def table_in(path: Path, parse: Callable[[str], Any] = json.loads) -> Table:
    """Empty if the file is missing or malformed, which the agent will either pass over or report itself."""
    try:
        return table_at(parse(text_of(path))) if path.is_file() else {}
    except (OSError, ValueError, RecursionError):
        return {}


def table_at(value: Any, *keys: str) -> Table:
    if not isinstance(value, dict):
        return {}
    return table_at(value.get(keys[0]), *keys[1:]) if keys else value


def by_system(linux: str, mac: str, windows: str) -> Path:
    return Path({"darwin": mac, "win32": windows}.get(sys.platform, linux))


def repository(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)
