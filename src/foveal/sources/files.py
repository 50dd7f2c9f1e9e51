"""Reading a user's text files, and keeping a path inside a folder."""

import os
from pathlib import Path

from foveal.errors import InputError

MEGABYTE = 1 << 20


def read_text(path: Path, limit: int) -> str:
    """The text of a UTF-8 file of at most `limit` bytes, with every line end as a newline."""
    try:
        if not path.is_file():  # A pipe or a device would never finish.
            raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}.")
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path} has {size:,} bytes, over the limit of {limit // MEGABYTE} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (see byte {error.start:,}). Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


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
    if "\0" in name:
        raise InputError("A path cannot hold a NUL character.")
    path = real(folder / name)
    # `real` gives up at a loop of links, and leaves the rest of the path unfollowed.
    if not path.is_relative_to(folder) or real(path) != path:
        raise InputError(f"{name} leads outside the folder that may be used. Give a path inside it.")
    return path
