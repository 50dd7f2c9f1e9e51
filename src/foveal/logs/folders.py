"""Searching a folder for logs. Every file in it is accounted for: as a likely log, as part of one, or as unread."""

import os
from pathlib import Path

from msgspec import Struct

from foveal.logs.files import log_name
from foveal.logs.unpack import PACKINGS

CLINE_SCREEN, CLINE_HISTORY, CLINE_METADATA = "ui_messages", "api_conversation_history", "task_metadata"

_KINDS = (".json", ".jsonl", ".ndjson", ".traj", ".eval", ".db", ".history.md")
_LOG_ENDINGS = tuple(kind + packing for kind in _KINDS for packing in ("", *PACKINGS))
_ARCHIVE_ENDINGS = (".zip", ".tar", ".tgz", ".7z", ".rar", ".bz2", ".lz4", ".br", *PACKINGS)


class Unread(Struct, frozen=True):
    """A file or folder that a search came upon and left."""

    path: Path
    reason: str
    """Completes a sentence that begins with the path, without the full stop."""
    harmless: bool = False
    """Nothing suggests that it holds a log, so a count of these is enough. Name each of the others to the user."""


class Survey(Struct, frozen=True):
    logs: tuple[Path, ...]
    """Files that may be logs. Only reading them tells."""
    unread: tuple[Unread, ...] = ()


def search(folder: Path) -> Survey:
    """To any depth, and through links. A folder that several links lead to is searched once."""
    logs: list[Path] = []
    unread: list[Unread] = []
    visited: set[str] = set()

    def refused(error: OSError) -> None:
        unread.append(Unread(Path(error.filename), f"cannot be opened: {error.strerror}"))

    for parent, folders, names in os.walk(folder, onerror=refused, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        for path in (Path(parent, name) for name in names):
            if left := _why_not(path):
                unread.append(left)
            else:
                logs.append(path)
    return Survey(tuple(sorted(logs)), tuple(sorted(unread, key=lambda each: each.path)))


def _why_not(path: Path) -> Unread | None:
    name = path.name.lower()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises where a folder may be listed but not entered)
        return Unread(path, "is a link to nothing, or cannot be opened")
    if name.endswith(_LOG_ENDINGS):
        return None if path.is_file() else Unread(path, "is not a regular file")
    if name.endswith(_ARCHIVE_ENDINGS):
        return Unread(path, "is an archive. If it holds logs, unpack it first")
    if any(f"{kind}." in name for kind in _KINDS):
        return Unread(path, "may be a copy of a log. To read it, name it")
    return Unread(path, "is not named as logs are", harmless=True)


def companions(path: Path) -> list[Path]:
    """The files that are read as part of this log, which a search must not list again."""
    if log_name(path) == CLINE_SCREEN:
        return [*beside(path, CLINE_HISTORY), *beside(path, CLINE_METADATA)]
    return claude_code_agents(path) + qwen_code_agents(path)


def beside(path: Path, name: str) -> list[Path]:
    """The JSON file of that name in the same folder, if there is one."""
    return [each for each in sorted(path.parent.glob(f"{name}.json*")) if log_name(each) == name][:1]


def claude_code_agents(path: Path) -> list[Path]:
    """Also the client's record of its own side calls, such as the one that writes a compaction's summary."""
    return sorted((path.parent / log_name(path) / "subagents").glob("**/*.jsonl*"))


def qwen_code_agents(path: Path) -> list[Path]:
    chats = path.absolute().parent
    return sorted((chats.parent / "subagents" / log_name(path)).glob("*.jsonl*")) if chats.name == "chats" else []
