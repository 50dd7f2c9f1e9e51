"""What the files that measurements read have in common: fixtures, scorecards and saved trials."""

import tomllib
from pathlib import Path
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from msgspec import Meta

from foveal.errors import InputError
from foveal.sources.files import MEGABYTE, read_text

T = TypeVar("T")
Filled: TypeAlias = Annotated[str, Meta(pattern=r"\S")]


def read_toml(path: Path, kind: type[T], version: int) -> T:
    """`kind` has a field for all that the file may hold, except its version."""
    try:
        table = tomllib.loads(read_text(path, 16 * MEGABYTE))
        if "version" not in table:
            raise InputError(f"{path} has no version. Begin it with `version = {version}`.")
        check_version(path, table.pop("version"), version)
        return msgspec.convert(table, kind)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {str(error).replace('`$.', '`')}.") from None


def check_version(path: Path, found: object, version: int) -> None:
    if found != version:
        advice = " Upgrade." if isinstance(found, int) and found > version else ""
        raise InputError(f"{path} is of version {found!r}, and this Foveal reads {version}.{advice}")


def require(condition: bool, complaint: str) -> None:
    """For a Struct's `__post_init__`. msgspec adds where in the file the complaint applies."""
    if not condition:
        raise ValueError(complaint)
