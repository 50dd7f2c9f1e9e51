"""Finding and reading a user's files, and keeping a path inside a folder."""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from foveal.errors import InputError

MEGABYTE = 1 << 20


def read_bytes(path: Path, limit: int) -> bytes:
    """The content of a regular file of at most `limit` bytes."""
    _refuse_nul(str(path))
    try:
        status = path.stat()  # From Python 3.14, `is_file` hides why it cannot tell.
        if not stat.S_ISREG(status.st_mode):  # A pipe or a device would never finish.
            raise InputError(f"{path} is not a regular file.")
        if status.st_size > limit:
            raise InputError(f"{path} has {status.st_size:,} bytes, over the limit of {limit // MEGABYTE} MB.")
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path, limit: int) -> str:
    """The text of a UTF-8 file of at most `limit` bytes, with every line end as a newline."""
    try:
        return with_newlines(read_bytes(path, limit).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (see byte {error.start:,}). Save it as UTF-8.") from None


def with_newlines(text: str) -> str:
    """With the line ends of Windows and old Macs made newlines."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def visible_files(folder: Path, without: Collection[str]) -> Iterator[str]:
    """Every file that is not hidden or in a folder named in `without`, in order, by relative paths with slashes."""
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if name[0] != "." and name not in without)
        place = Path(parent).relative_to(folder)
        yield from ((place / name).as_posix() for name in sorted(names) if name[0] != ".")


def version_of(path: Path) -> tuple[int, int, int] | None:
    """The size first. It changes when the file does, and is None when there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


def real(path: str | os.PathLike[str]) -> Path:
    """With every link followed. Unlike `Path.resolve`, a loop of links does not raise."""
    return Path(os.path.realpath(path))


def within(folder: Path, name: str) -> Path:
    """The real path of `name` under a real folder. Refused if `..` or a link leads out of it."""
    _refuse_nul(name)
    path = real(folder / name)
    # `real` gives up at a loop of links, and leaves the rest of the path unfollowed.
    if not path.is_relative_to(folder) or real(path) != path:
        raise InputError(f"{name} leads outside the folder that may be used. Give a path inside it.")
    return path


def _refuse_nul(name: str) -> None:
    if "\0" in name:
        raise InputError("A path cannot hold a NUL character.")
