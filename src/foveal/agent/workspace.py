"""The agent's tools for working in one folder.

The file tools stay inside it, whatever `..`, an absolute path or a link says. A shell command can reach anything that
the user can, so each one needs consent.
"""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryFile
from typing import IO, Annotated

from msgspec import Meta

from foveal.errors import InputError
from foveal.sources.artifacts import Artifacts
from foveal.sources.base import Caller, OwnTool, typed_tool
from foveal.sources.files import MEGABYTE, read_text, real, version_of, visible_files, within
from foveal.sources.paging import Skip, page, split_lines
from foveal.sources.patterns import Pattern

_LARGEST, _BULKY = 16 * MEGABYTE, 200_000
_MOST_OUTPUT = 4 * MEGABYTE
_MATCH_WIDTH = 200
_GENERATED = {"node_modules", "__pycache__"}
_MODEL_SETTINGS = ("ANTHROPIC_", "OPENAI_", "GEMINI_", "AWS_BEARER_TOKEN_BEDROCK")
_RUNS_HOOKS = {".git", ".hg", ".jj"}
_Regex = Annotated[str, Meta(description="A regex")]
_OldText = Annotated[str, Meta(min_length=1, description="Text that occurs exactly once")]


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
            typed_tool("list_files", "List the files under a folder of the workspace.", self._list),
            typed_tool("read_file", "Read a file, or a range of its lines.", self._read),
            typed_tool("search_files", "Find matching lines in a file or folder.", self._search),
        ]

    def tools(self) -> list[OwnTool]:
        return [
            *self.reading_tools(),
            typed_tool("write_file", "Create a file, or replace one that you have read.", self._write),
            typed_tool("edit_file", "Replace one piece of text in a file.", self._edit),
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

    def _list(self, caller: Caller, path: str = ".", first: int = 1) -> str:
        return page(list(self._names(path)), caller.room, first)

    def _read(self, caller: Caller, path: str, first: int = 1, last: int = 0, skip: Skip = 0) -> str:
        file = within(self.root, path)
        version = version_of(file)
        if self._artifacts and (first, last, skip) == (1, 0, 0) and version and version[0] > _BULKY:
            return f"Too large to read whole, so it is now an artifact for read_artifact.\n{self._artifacts.add(file)}"
        lines = split_lines(read_text(file, _LARGEST))
        self._seen[file] = version
        return page(lines, caller.room, first, skip, last=last, numbered=True)

    def _search(self, caller: Caller, match: _Regex, path: str = ".", first: int = 1) -> str:
        pattern, hits, unread = Pattern(match), [], 0
        for name in self._names(path):
            try:
                lines = split_lines(read_text(self.root / name, _LARGEST))
            except InputError:
                unread += 1
                continue
            for index in pattern.find(lines):
                start = pattern.start(lines[index]) if len(lines[index]) > _MATCH_WIDTH else 0
                hits.append(f"{name}:{index + 1}: {lines[index][max(start - _MATCH_WIDTH, 0) : start + _MATCH_WIDTH]}")
        passed_over = f" {unread} files were passed over as binary, unreadable or too large." if unread else ""
        shown = f"\n{page(hits, caller.room, first)}" if hits else ""
        return f"{len(hits):,} lines match.{passed_over}{shown}"

    def _write(self, _: Caller, path: str, text: str) -> str:
        file = self._writable(path)
        if version_of(file) not in (None, self._seen.get(file)):
            raise InputError(f"{path} holds what you have not seen. Read it before you replace it.")
        _replace(file, text)
        self._seen[file] = version_of(file)
        return f"Wrote {path}."

    def _edit(self, _: Caller, path: str, old: _OldText, new: str) -> str:
        file = self._writable(path)
        read_text(file, _LARGEST)  # For its checks. The bytes themselves keep the file's line ends and its BOM.
        text = file.read_bytes().decode()
        if text.count("\r\n") * 2 > text.count("\n"):
            old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
        if (count := text.count(old)) != 1:
            raise InputError(f"`old` must occur once in {path}, but occurs {count} times.")
        _replace(file, text.replace(old, new))
        return f"Edited {path}."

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


def shell_tool(folder: Path, consent: Callable[[str], bool], timeout: float = 120) -> OwnTool:
    def run(_: Caller, command: str) -> str:
        if "\0" in command:
            raise InputError("A command cannot hold a NUL character.")
        if not consent(command):
            raise InputError("The user did not allow this command. Do not try to reach the same end another way.")
        return _execute(command, folder, timeout)

    shell = "cmd.exe" if sys.platform == "win32" else "shell"
    return typed_tool("run_command", f"Run a {shell} command in the workspace, if the user agrees.", run)


def _execute(command: str, folder: Path, timeout: float) -> str:
    # A command's output goes to the model, so it is not given the model's keys.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_MODEL_SETTINGS)}
    with TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            ending = _wait(process, output, timeout)
        finally:
            _end(process)
        output.seek(0)
        return f"{output.read(_MOST_OUTPUT).decode(errors='replace')}\n[{ending}]".lstrip("\n")


def _end(process: subprocess.Popen[bytes]) -> None:
    """Ends the command and what it started. Windows can find those only while the command itself still runs."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group that has ended.
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        # By its full path, since Windows would look in the current folder first.
        taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([taskkill, "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
        process.kill()
    process.wait()


def _wait(process: subprocess.Popen[bytes], output: IO[bytes], timeout: float) -> str:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.05)
        if os.fstat(output.fileno()).st_size > _MOST_OUTPUT:
            return f"cut off after {_MOST_OUTPUT // MEGABYTE} MB of output"
        if process.returncode is not None:
            return f"exit status {process.returncode}"
    return f"timed out after {timeout:g} seconds"
