"""File tools that stay inside one folder, whatever `..`, an absolute path or a link says."""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import Annotated

from msgspec import Meta, Struct

from foveal.errors import InputError
from foveal.sources.artifacts import Artifacts
from foveal.sources.artifacts.matching import Pattern
from foveal.sources.base import Caller, OwnTool, typed_tool
from foveal.sources.files import MEGABYTE, read_text, real, version_of, visible_files, within
from foveal.sources.paging import Skip, page, split_lines

_LARGEST, _BULKY = 16 * MEGABYTE, 200_000
_MATCH_WIDTH = 200
_GENERATED = {"node_modules", "__pycache__"}
_RUNS_HOOKS = {".git", ".hg", ".jj"}


class _Listing(Struct, frozen=True):
    path: str = "."
    first: int = 1


class _Reading(Struct, frozen=True):
    path: str
    first: int = 1
    last: int = 0
    skip: Skip = 0


class _Searching(Struct, frozen=True):
    match: Annotated[str, Meta(description="A regex")]
    path: str = "."
    first: int = 1


class _Writing(Struct, frozen=True):
    path: str
    text: str


class _Editing(Struct, frozen=True):
    path: str
    old: Annotated[str, Meta(min_length=1, description="Text that occurs exactly once")]
    new: str


class Workspace(Mapping[str, str]):
    """A folder's texts by relative path, which lets them serve as a sub-agent's records.

    Given `artifacts`, a bulky file that the model reads whole becomes an artifact instead.
    """

    def __init__(self, folder: str | os.PathLike[str], artifacts: Artifacts | None = None) -> None:
        self.root, self._artifacts = real(folder), artifacts
        if not self.root.is_dir():
            raise InputError(f"The workspace {folder} is not a folder.")
        self._seen: dict[Path, object] = {}

    def __getitem__(self, name: str) -> str:
        path = within(self.root, name)
        if not os.path.lexists(path):
            raise KeyError(name)
        return read_text(path, _LARGEST)

    def __iter__(self) -> Iterator[str]:
        return self._names(".")

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def reading_tools(self) -> list[OwnTool]:
        return [
            typed_tool("list_files", "List the files under a folder of the workspace.", _Listing, self._list),
            typed_tool("read_file", "Read a file, or a range of its lines.", _Reading, self._read),
            typed_tool("search_files", "Find matching lines in a file or folder.", _Searching, self._search),
        ]

    def tools(self) -> list[OwnTool]:
        return [
            *self.reading_tools(),
            typed_tool("write_file", "Create a file, or replace one that you have read.", _Writing, self._write),
            typed_tool("edit_file", "Replace one piece of text in a file.", _Editing, self._edit),
        ]

    def _names(self, under: str) -> Iterator[str]:
        """Hidden and generated files are passed over unless named, and so are links."""
        top = within(self.root, under)
        if not os.path.lexists(top):
            raise InputError(f"{under} does not exist.")
        if top.is_file():
            yield top.relative_to(self.root).as_posix()
        paths = (top / name for name in visible_files(top, without=_GENERATED))
        yield from (path.relative_to(self.root).as_posix() for path in paths if not path.is_symlink())

    def _list(self, asked: _Listing, caller: Caller) -> str:
        return page(list(self._names(asked.path)), caller.room, asked.first, numbered=False)

    def _read(self, asked: _Reading, caller: Caller) -> str:
        path = within(self.root, asked.path)
        version = version_of(path)
        if self._artifacts and asked == _Reading(asked.path) and version and version[0] > _BULKY:
            return f"Too large to read whole, so it is now an artifact for read_artifact.\n{self._artifacts.add(path)}"
        lines = split_lines(read_text(path, _LARGEST))
        self._seen[path] = version
        return page(lines, caller.room, asked.first, asked.last, asked.skip)

    def _search(self, asked: _Searching, caller: Caller) -> str:
        pattern, hits, unread = Pattern(asked.match), [], 0
        for name in self._names(asked.path):
            try:
                lines = split_lines(read_text(self.root / name, _LARGEST))
            except InputError:
                unread += 1
                continue
            for index in pattern.find(lines):
                start = pattern.start(lines[index]) if len(lines[index]) > _MATCH_WIDTH else 0
                hits.append(f"{name}:{index + 1}: {lines[index][max(start - _MATCH_WIDTH, 0) : start + _MATCH_WIDTH]}")
        passed_over = f" {unread} files were passed over as binary, unreadable or too large." if unread else ""
        shown = f"\n{page(hits, caller.room, asked.first, numbered=False)}" if hits else ""
        return f"{len(hits):,} lines match.{passed_over}{shown}"

    def _write(self, asked: _Writing, _: Caller) -> str:
        path = self._writable(asked.path)
        if version_of(path) not in (None, self._seen.get(path)):
            raise InputError(f"{asked.path} holds what you have not seen. Read it before you replace it.")
        _replace(path, asked.text)
        self._seen[path] = version_of(path)
        return f"Wrote {asked.path}."

    def _edit(self, asked: _Editing, _: Caller) -> str:
        path = self._writable(asked.path)
        read_text(path, _LARGEST)  # For its checks. The bytes themselves keep the file's line ends and its BOM.
        text, old, new = path.read_bytes().decode(), asked.old, asked.new
        if text.count("\r\n") * 2 > text.count("\n"):
            old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
        if (count := text.count(old)) != 1:
            raise InputError(f"`old` must occur once in {asked.path}, but occurs {count} times.")
        _replace(path, text.replace(old, new))
        return f"Edited {asked.path}."

    def _writable(self, name: str) -> Path:
        path = within(self.root, name)
        if _RUNS_HOOKS & {part.lower() for part in path.relative_to(self.root).parts}:
            raise InputError(f"{name} cannot be written: a repository's own files can run commands without consent.")
        if version_of(path) and not path.stat().st_mode & stat.S_IWUSR:
            raise InputError(f"{name} is read-only.")
        return path


def _replace(path: Path, text: str) -> None:
    """All or nothing, and never through a hard link to a file elsewhere."""
    draft = path.with_name(f".{token_hex(8)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
